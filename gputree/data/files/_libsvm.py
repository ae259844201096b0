"""The sparse text format of LIBSVM and SVMlight, read by scikit-learn's loader."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gputree.data.files._limits import MAX_COLUMNS, check_width
from gputree.data.files._lines import read_lines, take_lines
from gputree.data.files._options import ReadOptions
from gputree.data.files._source import BATCH_ROWS, Source
from gputree.data.tables.frames import SparseFrame

_MOST_DENSE_COLUMNS = 100  # If more are asked for, they stay a sparse matrix.
_PART_CHARACTERS = 1 << 22
_QUERY = "qid"
# scikit-learn's loader can return these too, but in quadratic time, and without their rows.
_QUERY_OF_LINE = re.compile(r"\s*[^\s#]+\s+qid:(-?[0-9]{1,15})(?![^\s#])")


def open_libsvm(path: Path, options: ReadOptions, keeps_sparse: bool) -> Source:
    """Read the file all at once. Its columns are "label", and "feature_N" for the index N.

    A feature that no row of the file mentions is 0, like any other that a row leaves out. If
    every row has a query, those are the implied column "qid".
    """
    parts = []
    queries: list[float] = []
    first_line = 1
    with closing(read_lines(path, options)) as lines:
        while part := take_lines(lines, BATCH_ROWS, _PART_CHARACTERS):
            parts.append(_parse(part, first_line))
            queries += [float(found[1]) for found in map(_QUERY_OF_LINE.match, part) if found]
            first_line += len(part)
    if not parts:
        raise ValueError("it is empty.")
    width = max(part.shape[1] for part in parts)
    for part in parts:
        part.resize(part.shape[0], MAX_COLUMNS + 2)
    matrix = sparse.vstack(parts, format="csr")
    first = 0 if (matrix.indices == 1).any() else 1  # Most files count their features from 1.
    names = ["label", *(f"feature_{index}" for index in range(first, width - 1))]
    # The label and the features of `names` are at the front, and index 0 is last if it is unused.
    columns = np.r_[0, first + 1 : MAX_COLUMNS + 2, 1 : first + 1, MAX_COLUMNS + 2]
    group = _QUERY if len(queries) == matrix.shape[0] else None
    if group:
        matrix = sparse.hstack([matrix, sparse.csr_array(np.array(queries)[:, None])], format="csr")

    def implied(name: str) -> int | None:
        if name == group:
            return MAX_COLUMNS + 2
        found = re.fullmatch(r"feature_(0|[1-9][0-9]{0,8})", name)
        if found is None or int(found[1]) > MAX_COLUMNS:
            return None
        return 1 + (int(found[1]) - first) % (MAX_COLUMNS + 1)

    def scan(positions: list[int]) -> Iterator[pa.Table]:
        chosen = SparseFrame(matrix[:, columns[positions]], list(map(str, positions)))
        if keeps_sparse or len(positions) > _MOST_DENSE_COLUMNS:
            yield chosen
            return
        for start in range(0, len(chosen), BATCH_ROWS):
            yield chosen.slice(start, BATCH_ROWS).dense()

    return Source(names, scan, implied=implied, group=group)


def _parse(lines: list[str], first_line: int) -> Any:
    """A CSR matrix with the label as column 0, and the feature of index N as column N + 1."""
    from sklearn.datasets import load_svmlight_file

    try:
        features, labels = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        if len(lines) == 1:
            raise ValueError(
                f"line {first_line} is not LIBSVM ({str(error).rstrip('.'):.200}). Write a number "
                "as the label, and then index:value pairs with rising indices."
            ) from None
        middle = len(lines) // 2  # The loader names no line, so search for the first bad one.
        _parse(lines[:middle], first_line)
        _parse(lines[middle:], first_line + middle)
        raise
    check_width(features.shape[1] - 1)
    return sparse.hstack([sparse.csr_array(labels[:, None]), features], format="csr")
