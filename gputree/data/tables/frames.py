"""Tables whose columns have names: data frames, dicts, and a sparse matrix with names.

A column's name is the text of its label, whatever the label's type. The labels 0, 1, 2 and so on,
which pandas gives to columns that have none, are not names.
"""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gputree.data.cautions import is_reordered
from gputree.data.tables.columns import (
    GivenColumn,
    declared_categories,
    from_array,
    from_pandas,
    from_series,
    index_values,
)
from gputree.data.tables.device_columns import gpu_of_series, is_cudf_frame, read_feature
from gputree.data.tables.threads import for_each
from gputree.kernels import devices
from gputree.model.schema import Markers

Names = tuple[str, ...] | None


class Blocks(NamedTuple):
    """Numeric columns that lie in a few matrices, as those of a pandas frame do."""

    matrices: dict[int, np.ndarray]  # [rows, columns], by the block's number
    block_of: np.ndarray  # for each column of the table
    places: np.ndarray  # for each column of the table: its position in its block

    def column(self, j: int) -> np.ndarray:
        return self.matrices[self.block_of[j]][:, self.places[j]]

    def side_by_side(self, first: int) -> np.ndarray:
        """Each column's number, if those of one matrix after another count from ``first``."""
        starts = np.zeros(self.block_of.max() + 1, np.intp)
        for number, matrix in self.matrices.items():
            starts[number] = first
            first += matrix.shape[1]
        return starts[self.block_of] + self.places


class Frame(NamedTuple):
    """The wanted columns of a table, in their order."""

    values: Any  # a list of columns, or one numeric matrix, which may be sparse
    n_rows: int
    names: Names
    row_labels: Any = None  # a pandas index
    gpu: int | None = None  # the GPU that holds the columns, if any
    blocks: Blocks | None = None  # With them, ``values`` has only the other columns, by position.


@dataclass(frozen=True)
class SparseFrame:
    """A SciPy CSR matrix with column names. Its methods are those of an Arrow table."""

    matrix: Any
    column_names: list[str]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.column_names)}

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()

    @property
    def schema(self) -> Any:
        import pyarrow as pa

        return pa.schema([(name, pa.float64()) for name in self.column_names])

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, name: str) -> Any:
        import pyarrow as pa

        return pa.chunked_array([self._by_column[:, [self._positions[name]]].toarray().ravel()])

    def select(self, names: Sequence[str]) -> "SparseFrame":
        return SparseFrame(self.matrix[:, [self._positions[name] for name in names]], list(names))

    def rename_columns(self, names: Sequence[str]) -> "SparseFrame":
        return SparseFrame(self.matrix, list(names))

    def slice(self, start: int, length: int) -> "SparseFrame":
        return SparseFrame(self.matrix[start : start + length], self.column_names)

    def take(self, rows: Any) -> "SparseFrame":
        return SparseFrame(self.matrix[np.asarray(rows)], self.column_names)

    def filter(self, mask: Any) -> "SparseFrame":
        return self.take(np.flatnonzero(mask))

    def dense(self, absent_is_missing: bool = False) -> Any:
        """The same values as an Arrow table, with 0 or else NaN where none is stored."""
        import pyarrow as pa

        columns = np.full(self.matrix.shape[::-1], np.nan if absent_is_missing else 0.0)
        stored = self.matrix.tocoo()
        columns[stored.col, stored.row] = stored.data
        return pa.table(list(columns), names=self.column_names)


def open_frame(X: Any, wanted: Names, markers: Markers, n_jobs: int | None) -> Frame | None:
    """``X`` if it has labelled columns, or else None. ``wanted`` picks and orders them by name."""
    if isinstance(X, SparseFrame):
        positions, names = _pick(X.column_names, wanted)
        return Frame(X.matrix if positions is None else X.matrix[:, positions], len(X), names)
    if isinstance(X, Mapping):
        return _from_mapping(X, wanted, markers)
    if isinstance(X, np.ndarray):
        fields = X.dtype.names
        return None if fields is None else _from_mapping({n: X[n] for n in fields}, wanted, markers)
    if isinstance(X, list | tuple):
        are_records = len(X) > 0 and isinstance(X[0], Mapping)
        return _from_mapping(_by_label(X), wanted, markers) if are_records else None
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        return _from_pandas(X, wanted, markers, n_jobs)
    if pandas is not None and isinstance(X, pandas.Series):
        is_row = wanted is not None and set(wanted) <= set(map(str, X.index))
        return _from_mapping(X.to_dict(), wanted, markers) if is_row else None
    if is_cudf_frame(X):
        return _from_cudf(X, wanted)
    import narwhals as nw

    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy table. Collect it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    positions, names = _pick(frame.columns, wanted)
    parts = list((frame if positions is None else frame[:, positions]).iter_columns())
    columns = for_each(
        lambda part: from_series(part, repr(part.name), markers), parts, n_jobs, len(frame)
    )
    return Frame(columns, len(frame), names)


def _from_cudf(frame: Any, wanted: Names) -> Frame:
    labels = frame.columns.tolist()
    positions, names = _pick(labels, wanted)
    if positions is not None:
        labels = [labels[j] for j in positions]
    if not labels:
        return Frame([], len(frame), names)
    gpu = gpu_of_series(frame[labels[0]])
    with devices.cuda(gpu).current():
        columns = [read_feature(frame[label], repr(label)) for label in labels]
    return Frame(columns, len(frame), names, gpu=gpu)


def _pick(labels: Sequence[Any], wanted: Names) -> tuple[list[int] | None, Names]:
    """The positions of the wanted columns, or None for all as they stand; and their names."""
    names = tuple(map(str, labels))
    if names == wanted:
        return None, names
    positions = {name: j for j, name in enumerate(names)}
    if len(positions) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"X has {count} columns named {name!r}. Give each its own name.")
    are_integers = all(isinstance(label, Integral) for label in labels)
    are_default = are_integers and list(labels) == list(range(len(labels)))
    if wanted is None:
        return None, None if are_default else names
    absent = [name for name in wanted if name not in positions]
    if not absent:
        return [positions[name] for name in wanted], wanted
    if are_default or (are_integers and len(absent) == len(wanted)):
        return None, None
    listed = ", ".join(map(repr, sorted(absent)[:10])) + (", ..." if len(absent) > 10 else "")
    raise ValueError(f"X lacks columns that the model was trained on: {listed}. Add them.")


def _by_label(records: Sequence[Any]) -> dict[Any, list[Any]]:
    """Rows as columns. A key that some rows lack is a missing value there."""
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"Row 0 of X is a dict, but row {row} is not. Give all rows one form.")
    labels = dict.fromkeys(label for record in records for label in record)
    return {label: [record.get(label) for record in records] for label in labels}


def _from_mapping(by_label: Mapping[Any, Any], wanted: Names, markers: Markers) -> Frame:
    """A dict of values is one row, and a dict of sequences is several."""
    labels = list(by_label)
    positions, names = _pick(labels, wanted)
    if positions is not None:
        labels = [labels[j] for j in positions]
    series_type = getattr(sys.modules.get("pandas"), "Series", ())
    given = {repr(label): by_label[label] for label in labels}
    series = {name: own for name, own in given.items() if isinstance(own, series_type)}
    for before, name in pairwise(series):
        if is_reordered(series[before], series[name]):
            raise ValueError(
                f"Columns {before} and {name} of X have the same index labels in different "
                "orders. To pair the rows by label, pass pandas.DataFrame(X)."
            )
    arrays = {name: own if name in series else _as_vector(own) for name, own in given.items()}
    first, n_rows = next(((name, len(array)) for name, array in arrays.items()), ("", 0))
    for name, array in arrays.items():
        if array.shape != (n_rows,):
            raise ValueError(
                f"Column {name} of X has shape {array.shape}, but column {first} has {n_rows} "
                "values. Give one value for each row."
            )
    columns = [
        (from_pandas if name in series else from_array)(array, name, markers)
        for name, array in arrays.items()
    ]
    return Frame(columns, n_rows, names)


def _as_vector(values: Any) -> np.ndarray:
    if isinstance(values, list | tuple | range):
        return np.fromiter(values, object, len(values))
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(object), np.nan)
    if hasattr(values, "__array__"):
        return np.atleast_1d(np.asarray(values))
    return np.fromiter([values], object, 1)


def _from_pandas(frame: Any, wanted: Names, markers: Markers, n_jobs: int | None) -> Frame:
    """It reads pandas' private blocks, because public calls take far longer for each column."""
    labels = index_values(frame.columns)
    positions, names = _pick(labels, wanted)
    arrays = [block.values for block in frame._mgr.blocks]
    block_of, places = frame._mgr.blknos, frame._mgr.blklocs
    if positions is not None:
        block_of, places = block_of[positions], places[positions]
    is_numeric = [isinstance(array, np.ndarray) and array.dtype.kind in "biuf" for array in arrays]
    if is_numeric == [True] and places.tolist() == list(range(len(arrays[0]))):
        return Frame(arrays[0].T, len(frame), names, frame.index)

    def convert(j: int) -> GivenColumn:
        at = j if positions is None else positions[j]
        return from_pandas(frame.iloc[:, at], repr(labels[at]), markers)

    columns: dict[int, GivenColumn] = {}
    others = []
    for j in np.flatnonzero(~np.array(is_numeric, np.bool_)[block_of]).tolist():
        if (array := arrays[block_of[j]]).dtype.name == "category":
            columns[j] = declared_categories(array.categories, array.codes, bool(array.ordered))
        else:
            others.append(j)
    columns.update(zip(others, for_each(convert, others, n_jobs, len(frame)), strict=True))
    used = np.flatnonzero(np.bincount(block_of)).tolist()
    matrices = {k: arrays[k].T for k in used if is_numeric[k]}
    blocks = Blocks(matrices, block_of.copy(), places.copy())
    return Frame(columns, len(frame), names, frame.index, blocks=blocks)
