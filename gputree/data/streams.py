"""Table files as one stream of rows, which can be read many times."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.data.binning.categories import asked_columns
from gputree.data.files import Kind, ReadOptions, Rows, TableFile, category_text, kind_of
from gputree.data.files._cells import as_text
from gputree.data.labels.record import Labels
from gputree.data.tables.columns import EXACT_INTEGERS
from gputree.model.file import StrPath

Batch = tuple[pa.Table, Labels]


def find_files(path_or_glob: StrPath) -> list[Path]:
    """The file of that name if there is one, or else a pattern's files in order of their names."""
    pattern = os.fspath(path_or_glob)
    if os.path.exists(pattern) or _is_plain(pattern):
        return [Path(pattern)]
    if not (paths := sorted(glob.glob(pattern, recursive=True))):
        raise FileNotFoundError(f"No file matches {pattern}.")
    return [Path(path) for path in paths]


def _is_plain(name: str) -> bool:
    return not any(mark in name for mark in "*?[")


class FileStream:
    """The first file names the columns. The others may hold them in any order."""

    def __init__(self, path_or_glob: StrPath, options: ReadOptions | None) -> None:
        paths = find_files(path_or_glob)
        pattern = Path(path_or_glob)
        root = None if paths == [pattern] else Path(*takewhile(_is_plain, pattern.parts))
        self.notations: dict[str, set[str]] = {}
        self.files = [
            TableFile(path, options, root=root, notations=self.notations) for path in paths
        ]
        self.first = self.files[0]
        self.weight = next((file.weight for file in self.files if file.weight), None)
        self.group = self.first.group if all(file.group for file in self.files) else None

    def batches(self, names: Iterable[str]) -> Iterator[Rows]:
        names = list(names)
        for file in self.files:
            yield from file.batches(names)
        pa.default_memory_pool().release_unused()

    def settle(self, kinds: Mapping[str, Kind | None]) -> dict[str, Kind]:
        """Fill in the kinds, each from the first batch in which its column has a value."""
        settled = dict(kinds)
        for rows in self.batches(kinds):
            for name in [name for name, kind in settled.items() if kind is None]:
                settled[name] = _shown_kind(rows, name)
            if all(settled.values()):
                break
        return {name: kind or "number" for name, kind in settled.items()}


def _shown_kind(rows: Rows, name: str) -> Kind | None:
    column = rows.column(name)
    if column.null_count == len(column):
        return None
    if (kind := kind_of(column.type)) == "category":
        with suppress(ValueError):  # A word such as "none" is missing, if numbers follow.
            if rows.column(name, "number").null_count == len(column):
                return None
    return kind


def _needs_text(stream: FileStream, names: list[str]) -> set[str]:
    """Those of some categorical columns whose codes are not all numbers in their usual spelling."""
    found: set[str] = set()
    kinds: dict[str, set[Kind | None]] = {name: set() for name in names}
    for rows in stream.batches(names) if names else ():
        for name in set(names) - found:
            try:
                column = rows.column(name)
            except ValueError:
                found.add(name)
                continue
            if column.null_count < len(column):
                kinds[name].add(kind_of(column.type))
            if len(kinds[name]) > 1 or _loses_spelling(rows, name, column):
                found.add(name)
    return found


def _loses_spelling(rows: Rows, name: str, column: pa.ChunkedArray) -> bool:
    """Whether text was read as numbers that do not give it back, as 007 and 1.10 do not."""
    if kind_of(column.type) != "number" or kind_of(rows.verbatim(name).type) != "category":
        return False
    texts = pc.unique(rows.column(name, "category").filter(column.is_valid())).to_pylist()
    numbers = pc.unique(column.drop_null()).to_pylist()
    is_large = max(map(abs, numbers), default=0) >= EXACT_INTEGERS
    return is_large or set(texts) != {category_text(repr(number)) for number in numbers}


def labelled_batches(
    stream: FileStream,
    columns: Labels,
    ignore: Iterable[str],
    categorical_features: Any = "from_dtype",
) -> Callable[[], Iterator[Batch]]:
    """For ``Dataset.from_batches``. ``columns`` has the name of each label's column.

    Rows that hold no value at all are left out.
    """
    find = stream.first.find
    columns = columns.map(find)
    stream.first.check_header(columns.y)
    columns = replace(
        columns, weight=columns.weight or stream.weight, group=columns.group or stream.group
    )
    target, *others = columns.present().values()
    ignored = set(map(find, [ignore] if isinstance(ignore, str) else ignore))
    features = [name for name in stream.first.names if name not in {target, *others, *ignored}]
    if target in others or not features:
        raise ValueError(f"{stream.first.path} needs a target, and other columns to predict it.")
    roles: list[tuple[str | None, Kind | None]] = [
        (target, None),
        (columns.group, "category"),
        (columns.time, None),
        (columns.weight, "number"),
    ]
    label_kinds = {name: kind for name, kind in roles if name is not None}
    asked = asked_columns(categorical_features, tuple(features), len(features))
    texts = _needs_text(stream, [features[j] for j in asked])
    given: dict[str, Kind | None] = {n: "category" if n in texts else None for n in features}
    kinds = stream.settle(given | label_kinds)

    def batches() -> Iterator[Batch]:
        for rows in stream.batches(kinds):
            table = rows.table(kinds)
            if any(table[name].null_count for name in label_kinds):
                table = _without_empty_rows(rows, table, list(label_kinds))
            yield table.select(features), columns.map(table.__getitem__).map(label_values)

    return batches


def label_values(column: pa.ChunkedArray) -> np.ndarray:
    return (as_text(column) if kind_of(column.type) == "category" else column).to_numpy()


def _without_empty_rows(rows: Rows, table: pa.Table, needed: list[str]) -> pa.Table:
    filled = reduce(pc.or_, map(pc.is_valid, table.columns))
    for name in needed:
        if (row := pc.index(pc.and_(filled, pc.is_null(table[name])), True).as_py()) >= 0:
            raise rows.error(name, row, "is not a value. Fill it in, or drop the row")
    return table.filter(filled)
