"""The kinds of table that a user brings: dense and sparse matrices, and frames of columns."""

from collections.abc import Mapping, Sequence, Sized
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array

from gputree.data.tables import lookups
from gputree.data.tables.columns import (
    EXACT_INTEGERS,
    CategoricalColumn,
    Column,
    NullableColumn,
    TimeColumn,
    from_array,
    large_integers,
)
from gputree.data.tables.device_columns import is_cudf_frame
from gputree.data.tables.frames import Frame, open_frame
from gputree.data.tables.table import ALL_ROWS, Reader, Rows, SparseColumns, Table
from gputree.kernels import devices
from gputree.kernels.chunks import Chunk, Lookup, exact_float, readable
from gputree.kernels.layouts import Array
from gputree.model.schema import Categories, Markers, Time, numeric_markers

_FIRST_ROWS = 64  # enough to rule out most columns, in a search for those with no value


class _Stored(Table):
    """A table whose values are the caller's own arrays."""

    def __init__(self, frame: Frame, markers: Markers, n_jobs: int | None) -> None:
        _, self.n_rows, self.names, self.index, self.gpu, _ = frame
        self.missing_values = markers
        self.n_jobs = n_jobs
        self._markers = numeric_markers(markers) if markers else ()
        self._keys: dict[int, CategoricalColumn | None] = {}

    def _column(self, j: int) -> Column:
        raise NotImplementedError

    def keys(self, j: int) -> CategoricalColumn | None:
        if j not in self._keys:
            with self._current():
                self._keys[j] = self._find_keys(self._column(j))
        return self._keys[j]

    def _find_keys(self, column: Column) -> CategoricalColumn | None:
        if isinstance(column, CategoricalColumn):
            return None
        integers, null = column if isinstance(column, NullableColumn) else (column, None)
        known = integers if null is None else np.where(integers == null, 0, integers)
        if not large_integers(known):
            return None
        distinct, indices = np.unique(integers, return_inverse=True)
        keys = CategoricalColumn(self.home.read(distinct).tolist(), indices)
        keys = keys.with_values([value for value in keys.values if value != null])
        return lookups.without_markers(keys, self.missing_values)

    def _by_columns(self, columns: Sequence[int], categories: Mapping[int, Categories]) -> Chunk:
        """All rows of some columns, as a list of arrays."""
        arrays: list[Array] = []
        nulls: dict[int, int] = {}
        found: dict[int, Lookup] = {}
        for at, j in enumerate(columns):
            column = self._column(j)
            known = categories.get(j)
            if known is not None and (keys := self.keys(j)):
                found[at] = lookups.codes_of_labels(keys, known)
                column = keys.indices
            elif isinstance(column, CategoricalColumn):
                found[at] = self._label_lookup(j, column, known)
                column = column.indices
            elif known is not None:
                found[at] = lookups.codes_of_numbers(self._numeric_categories(j, known))
            if isinstance(column, NullableColumn):
                column, null = column
                if column.dtype == object:  # integers beyond 64 bits
                    column = np.where(column == null, np.nan, column)
                else:
                    nulls[at] = null
            arrays.append(column)
        return Chunk(arrays, self._markers, nulls, found)

    def _label_lookup(self, j: int, column: CategoricalColumn, known: Categories | None) -> Lookup:
        if known is not None and not known.values:
            return Lookup(np.empty(0, np.float32))
        if column.complaint and not (known and known.are_text):
            raise TypeError(column.complaint)
        if column.texts and known and known.are_text:
            column = column.read_as([column.texts[value] for value in column.values])
        if not column.are_text:
            if known is None:
                return lookups.labels_as_numbers(column)
            return lookups.codes_of_labels(column, self._numeric_categories(j, known))
        if known is not None and known.are_text:
            return lookups.codes_of_labels(column, known)
        if (counts := self.count_labels(column, ALL_ROWS)).any():
            raise ValueError(
                f"Column {self.label(j)} holds text such as {column.values[counts.argmax()]!r}, "
                "but in training it held numbers. Convert it to numbers."
            )
        return Lookup(np.empty(0, np.float32))


class _Matrix(_Stored):
    """A numeric array on the host or a GPU."""

    def __init__(self, frame: Frame, markers: Markers, n_jobs: int | None) -> None:
        super().__init__(frame, markers, n_jobs)
        self._values = frame.values if self.gpu is None else self.home.adopt(frame.values)
        if self._values.ndim != 2 or self._values.dtype.kind not in "biuf":
            raise ValueError(
                f"X is a {self._values.ndim}D array of {self._values.dtype}. Reshape your data to "
                "real numbers in rows and columns."
            )
        self.n_rows, self.n_columns = self._values.shape
        self.itemsize = 4 if exact_float(self._values.dtype) is np.float32 else 8

    def _column(self, j: int) -> Array:
        return self._values[:, j]

    def blank_columns(self) -> tuple[int, ...]:
        if not isinstance(self._values, np.ndarray) or self._values.dtype.kind != "f":
            return ()
        candidates = np.flatnonzero(np.isnan(self._values[:_FIRST_ROWS]).all(axis=0))
        return tuple(j for j in candidates.tolist() if np.isnan(self._values[:, j]).all())

    def reader(self, columns: range, categories: Mapping[int, Categories]) -> Reader:
        if categories and any(self.keys(j) for j in categories if j in columns):
            return partial(self._take, self._by_columns(columns, categories))
        matrix = self._values[:, columns.start : columns.stop]
        found = self._lookups(columns, categories)
        return partial(self._take, Chunk(matrix, self._markers, {}, found))

    def _lookups(self, columns: range, categories: Mapping[int, Categories]) -> dict[int, Lookup]:
        return {
            j - columns.start: lookups.codes_of_numbers(self._numeric_categories(j, known))
            for j, known in categories.items()
            if j in columns
        }


class _SparseMatrix(_Matrix):
    """A SciPy CSR matrix."""

    is_sparse = True

    def __init__(self, frame: Frame, markers: Markers, n_jobs: int | None) -> None:
        if not frame.values.has_canonical_format:
            frame = frame._replace(values=frame.values.copy())
            frame.values.sum_duplicates()
        super().__init__(frame, markers, n_jobs)

    def keys(self, j: int) -> None:
        if large_integers(self._values.data) and large_integers(self._values[:, [j]].data):
            raise ValueError(
                f"Column {self.label(j)} holds categories beyond 2**53, which a sparse matrix "
                "cannot keep apart. Number them from 0, or pass a dense array."
            )

    def reader(self, columns: range, categories: Mapping[int, Categories]) -> Reader:
        found = self._lookups(columns, categories)

        def read(rows: Rows) -> Chunk:
            part = self._values[rows, columns.start : columns.stop]
            if self.absent_is_missing:
                dense = np.full(part.shape, np.nan, exact_float(part.dtype))
                stored = part.tocoo()
                dense[stored.row, stored.col] = stored.data
            else:
                dense = part.toarray()
            return Chunk(readable(dense), self._markers, lookups=found)

        return read

    def _masked(self, values: np.ndarray) -> np.ndarray:
        """Stored values as floats, with NaN for each marker."""
        return self.home.floats(Chunk(readable(values)[:, None], self._markers))[:, 0]

    def _masked_rows(self, rows: Any) -> Any:
        return csr_array((self._masked(rows.data), rows.indices, rows.indptr), rows.shape)

    def _zero(self) -> float:
        """What a zero that is not stored is read as."""
        if self.absent_is_missing:
            return np.nan
        return float(self._masked(np.zeros(1, self._values.dtype))[0])

    def sparse_columns(
        self, kept: np.ndarray | None, categories: Mapping[int, Categories]
    ) -> SparseColumns:
        rows = self._masked_rows(self._values if kept is None else self._values[kept])
        columns = rows.tocsc().astype(np.float64, copy=False)
        defaults = np.full(self.n_columns, self._zero())
        for j, lookup in self._lookups(range(self.n_columns), categories).items():
            stored = columns.data[columns.indptr[j] : columns.indptr[j + 1]]
            for values in (stored, defaults[j : j + 1]):
                values[:] = self.home.floats(Chunk([values], lookups={0: lookup}))[:, 0]
        return SparseColumns(columns, defaults, rows)

    def sparse_rows(self) -> Any:
        return None if np.isnan(self._zero()) else self._masked_rows(self._values)


class _Columns(_Stored):
    """A data frame on the host or a GPU, or an array of objects."""

    def __init__(self, frame: Frame, markers: Markers, n_jobs: int | None) -> None:
        super().__init__(frame, markers, n_jobs)
        given = frame.values if frame.blocks else dict(enumerate(frame.values))
        self._blocks = frame.blocks
        self._columns: dict[int, Column] = dict(given)  # those that are in no block
        self.times: dict[int, Time] = {}
        for j, column in given.items():
            if isinstance(column, CategoricalColumn | TimeColumn) and column.time:
                self.times[j] = column.time
            if isinstance(column, CategoricalColumn):
                self._columns[j] = lookups.without_markers(column, markers)
            elif isinstance(column, TimeColumn):
                self._columns[j] = column.seconds
        self.n_columns = len(frame.blocks.places if frame.blocks else given)
        matrices = frame.blocks.matrices.values() if frame.blocks else ()
        dtypes = {_stored_array(column).dtype for column in (*self._columns.values(), *matrices)}
        self.itemsize = 4 if all(exact_float(dtype) is np.float32 for dtype in dtypes) else 8

    def _column(self, j: int) -> Column:
        if self._blocks and j not in self._columns:
            return self._blocks.column(j)
        return self._columns[j]

    def labels(self, j: int) -> CategoricalColumn | None:
        column = self._columns.get(j)
        return column if isinstance(column, CategoricalColumn) else None

    def blank_columns(self) -> tuple[int, ...]:
        numeric = [j for j in range(self.n_columns) if not self.labels(j)]
        if not numeric:
            return ()
        top = self.home.floats(self._take(self._by_columns(numeric, {}), slice(_FIRST_ROWS)))
        candidates = np.array(numeric)[np.isnan(self.home.read(top)).all(axis=0)]
        return tuple(filter(self.is_blank, candidates.tolist()))

    def ignore_text(self, columns: Sequence[int]) -> None:
        for j in columns:
            if labels := self.labels(j):
                with self._current():
                    self._columns[j] = np.full_like(labels.indices, np.nan, np.float32)

    def read_as_times(self, j: int, seconds: list[float], time: Time) -> None:
        texts = self._columns[j]
        assert isinstance(texts, CategoricalColumn)
        self._columns[j] = lookups.without_markers(texts.read_as(seconds), self.missing_values)
        self.times[j] = time

    def reader(self, columns: range, categories: Mapping[int, Categories]) -> Reader:
        return partial(self._take, self._by_columns(columns, categories))

    def block_reader(self, categories: Mapping[int, Categories]) -> Reader:
        if not self._blocks:
            return super().block_reader(categories)
        apart = sorted(self._columns.keys() | categories.keys())
        chunk = self._by_columns(apart, categories)
        order = self._blocks.side_by_side(len(apart))
        order[apart] = np.arange(len(apart))
        arrays = [*chunk.values, *self._blocks.matrices.values()]
        return partial(self._take, chunk._replace(values=arrays, order=order))


def _stored_array(column: Column) -> Array:
    if isinstance(column, CategoricalColumn):
        return column.indices
    return column.values if isinstance(column, NullableColumn) else column


def open_table(
    X: Any, wanted: tuple[str, ...] | None = None, markers: Markers = (), n_jobs: int | None = 1
) -> Table:
    """``X`` as a table. If it has column names, ``wanted`` picks and orders its columns."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
        frame = Frame(X, len(X), None)
    elif not is_cudf_frame(X) and (gpu := devices.gpu_of(X)) is not None:
        frame = Frame(X, 0, None, gpu=gpu)
    else:
        named = None if issparse(X) else open_frame(X, wanted, markers, n_jobs)
        frame = named or _open_array(devices.to_host(X), markers)
    if frame.blocks or isinstance(frame.values, list):
        return _Columns(frame, markers, n_jobs)
    return (_SparseMatrix if issparse(frame.values) else _Matrix)(frame, markers, n_jobs)


def _open_array(X: Any, markers: Markers) -> Frame:
    if isinstance(X, np.ma.MaskedArray):
        is_exact = X.dtype.kind in "biuf" and not large_integers(X.data)
        dtype = exact_float(X.dtype) if is_exact else object
        X = np.ma.filled(X.astype(dtype), np.nan)
    elif isinstance(X, list | tuple):
        X = _from_rows(X)
    elif isinstance(X, np.matrix):
        X = np.asarray(X)
    relaxed = {"ensure_all_finite": False, "ensure_min_samples": 0, "ensure_min_features": 0}
    X = check_array(X, accept_sparse="csr", dtype=None, input_name="X", **relaxed)
    if issparse(X) or X.dtype.kind in "biuf":
        return Frame(X, X.shape[0], None)
    return Frame([from_array(X[:, j], str(j), markers) for j in range(X.shape[1])], len(X), None)


def _from_rows(rows: Sequence[Any]) -> np.ndarray:
    lengths = [
        len(row) if isinstance(row, Sized) and not isinstance(row, str) else 1 for row in rows
    ]
    if odd := next((i for i, n in enumerate(lengths) if n != lengths[0]), 0):
        raise ValueError(
            f"Row {odd} of X has {lengths[odd]} values, and row 0 has {lengths[0]}. Give "
            "every row a value for each column, with None where it is missing."
        )
    # NumPy would make every value a text as wide as the longest, and round integers beside floats.
    types = {type(value) for row in rows if isinstance(row, list | tuple) for value in row}
    if any(issubclass(kind, str | bytes) for kind in types):
        return np.array(rows, object)
    array = np.asarray(rows)
    is_rounded = array.dtype.kind == "f" and (np.abs(array) >= EXACT_INTEGERS).any()
    return np.array(rows, object) if is_rounded or array.dtype.kind in "SU" else array
