"""What every kind of table offers: its rows in chunks, in the types that it stores them in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gputree.data.tables.columns import CategoricalColumn
from gputree.data.tables.lookups import rounded_category, whole_numbers
from gputree.data.tables.threads import for_each
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.chunks import Chunk, readable
from gputree.kernels.layouts import Array
from gputree.model.schema import Categories, Markers, Time, column_label

Rows = slice | np.ndarray
Reader = Callable[[Rows], Chunk]
ALL_ROWS = slice(None)
_EXACT_IN_FLOAT32 = 1 << 24  # float32 holds every whole number up to this


class SparseColumns(NamedTuple):
    """A sparse table, with its categories as codes and its markers as NaN."""

    columns: Any  # a SciPy CSC matrix of float64
    default_values: np.ndarray  # float64 [columns]: what stands for a zero that is not stored
    rows: Any  # a SciPy CSR matrix that stores the same places


class Table:
    """Kernels read ``stored_chunks`` where they lie, or ``chunks``, which are the same as floats.

    A kind of table need only provide ``reader``.
    """

    n_rows: int
    n_columns: int
    names: tuple[str, ...] | None = None
    index: Any = None  # the labels of a pandas frame's rows
    gpu: int | None = None  # the GPU that holds the table, if any
    n_jobs: int | None = 1  # for work on the host
    missing_values: Markers = ()  # They are read as NaN.
    times: Mapping[int, Time] = MappingProxyType({})  # the columns of dates or durations
    is_sparse = False
    absent_is_missing = False  # whether a sparse table has NaN, and not 0, where it stores nothing
    itemsize = 8  # of a value, stored or as a float, at most

    @cached_property
    def home(self) -> Backend:
        """The back end that can read the table where it is."""
        return devices.cpu(self.n_jobs) if self.gpu is None else devices.cuda(self.gpu)

    def reader(self, columns: range, categories: Mapping[int, Categories]) -> Reader:
        """A function that gives any rows of these columns, with lookups for the categories."""
        raise NotImplementedError

    def block_reader(self, categories: Mapping[int, Categories]) -> Reader:
        """As ``reader`` for all columns, but the chunks may have an ``order``."""
        return self.reader(range(self.n_columns), categories)

    def label(self, j: int) -> str:
        """A column, as messages name it."""
        return column_label(self.names, j)

    def labels(self, j: int) -> CategoricalColumn | None:
        """The column, if it is text or declared categories."""
        return None

    def keys(self, j: int) -> CategoricalColumn | None:
        """The column as categories, if it holds integers that floats could not tell apart."""
        return None

    def blank_columns(self) -> tuple[int, ...]:
        """The columns of numbers in which every value is missing. A CUDA array lists none."""
        return ()

    def ignore_text(self, columns: Sequence[int]) -> None:
        """Read any text in these columns as missing values."""

    def read_as_times(self, j: int, seconds: list[float], time: Time) -> None:
        """Give each text of a column its time."""
        raise NotImplementedError

    def sparse_columns(
        self, kept: np.ndarray | None, categories: Mapping[int, Categories]
    ) -> SparseColumns | None:
        """The ``kept`` rows, or all, if the table is sparse."""
        return None

    def sparse_rows(self) -> Any:
        """The table as a SciPy CSR matrix of floats, if it is sparse and 0 is no marker."""
        return None

    def chunk_rows(self, backend: Backend, n_columns: int, extra_bytes: int) -> int:
        return max(1, backend.chunk_bytes // (n_columns * self.itemsize + extra_bytes))

    def stored_chunks(
        self,
        backend: Backend,
        categories: Mapping[int, Categories],
        columns: range,
        kept: np.ndarray | None = None,
        extra_bytes: int = 0,
    ) -> Iterator[tuple[int, Chunk]]:
        """The ``kept`` rows in chunks for a back end, each with the number of its first row."""
        read = self.reader(columns, categories)
        n_rows = self.n_rows if kept is None else len(kept)
        step = self.chunk_rows(backend, len(columns), extra_bytes)
        is_foreign = self.gpu is not None and backend.name != self.home.name
        for first in range(0, max(n_rows, 1), step):
            rows = slice(first, first + step)
            chunk = read(rows if kept is None else kept[rows])
            yield first, chunk.map(backend.adopt) if is_foreign else chunk

    def chunks(
        self,
        backend: Backend,
        categories: Mapping[int, Categories],
        columns: range,
        kept: np.ndarray | None = None,
        extra_bytes: int = 0,
    ) -> Iterator[tuple[int, Array]]:
        """As ``stored_chunks``, but each is a matrix of floats on the back end."""
        for first, chunk in self.stored_chunks(backend, categories, columns, kept, extra_bytes):
            yield first, backend.floats(chunk)

    def block(self, rows: Rows, columns: range, categories: Mapping[int, Categories]) -> Array:
        """float32 or float64 [rows, columns], where the table is; perhaps a view of it."""
        return self.home.floats(self.reader(columns, categories)(rows))

    def is_blank(self, j: int) -> bool:
        """Whether every value of a column of numbers is missing."""
        with self._current():
            return bool(np.isnan(self.block(ALL_ROWS, range(j, j + 1), {})).all())

    def count_labels(self, column: CategoricalColumn, rows: Rows) -> np.ndarray:
        """How many of the rows have each of a column's values."""
        indices = self._take(Chunk([column.indices]), rows).values[0]
        if column.places is None:
            return self.home.count_indices(indices, len(column.values))
        by_index = self.home.count_indices(indices, len(column.places))
        counts = np.zeros(len(column.values) + 1, np.int64)
        np.add.at(counts, column.places, by_index)
        return counts[:-1]

    def count_numbers(self, j: int, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The distinct numbers of a column in order, and how many of the rows have each."""
        column = self.block(rows, range(j, j + 1), {})[:, 0]

        def count(part: Array) -> list[np.ndarray]:
            # Bits are compared, because CuPy takes a float32 subnormal for zero.
            with self._current():
                found = np.unique(part.view(f"i{part.itemsize}"), return_counts=True)
            return list(map(self.home.read, found))

        step = len(column) // self._n_threads + 1
        parts = [column[first : first + step] for first in range(0, len(column) + 1, step)]
        found = for_each(count, parts, self._n_threads, 8 * step)
        bits, counts = map(np.concatenate, zip(*found, strict=True))
        numbers = bits.view(column.dtype)
        is_number = numbers == numbers
        values, places = np.unique(numbers[is_number], return_inverse=True)
        totals = np.zeros(len(values), np.int64)
        np.add.at(totals, places, counts[is_number])
        return values, totals

    def _current(self) -> AbstractContextManager[object]:
        """A context in which NumPy's operators may be used on the table's arrays."""
        return nullcontext() if self.gpu is None else self.home.current()

    @property
    def _n_threads(self) -> int:
        return devices.thread_count(self.n_jobs) if self.gpu is None else 1

    def _take(self, whole: Chunk, rows: Rows) -> Chunk:
        """Some rows of a chunk of all rows, in types that kernels read."""
        with self._current():
            if isinstance(rows, slice):
                return whole.map(lambda array: readable(array[rows]))
            chosen = self.home.upload(rows)
            if not isinstance(whole.values, list):
                return whole.map(lambda matrix: readable(matrix[chosen]))
            columns = for_each(
                lambda column: readable(column[chosen]), whole.values, self._n_threads, len(rows)
            )
            return whole._replace(values=columns)

    def _numeric_categories(self, j: int, known: Categories) -> Categories:
        """The categories of training, for a column that now holds numbers."""
        if not known.are_text:
            if self.labels(j) is None:
                self._check_precision(j, known)
            return known
        numbers = whole_numbers(known)
        if not set(self.count_numbers(j, ALL_ROWS)[0].tolist()) <= set(numbers.values):
            raise ValueError(
                f"Column {self.label(j)} holds numbers, but in training it held text such as "
                f"{known.values[0]!r}. Pass it as text."
            )
        return numbers

    def _check_precision(self, j: int, known: Categories) -> None:
        """Refuse categories that differ from those of training by rounding alone."""
        numbers = np.array(known.values, np.float64)
        if ((np.abs(numbers) <= _EXACT_IN_FLOAT32) & (numbers == np.rint(numbers))).all():
            return
        dtype = self.block(slice(0, 0), range(j, j + 1), {}).dtype
        if pair := rounded_category(known, dtype, lambda: self.count_numbers(j, ALL_ROWS)[0]):
            raise ValueError(
                f"Column {self.label(j)} holds {pair[0]!r}, where training had the category "
                f"{pair[1]!r}. One of them has been rounded. Give the column its type of training."
            )
