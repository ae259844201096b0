"""Binning a table.

Edges come from a sample of rows, chosen by row number, and from the values that one pass over all
rows finds the sample to lack. In a column with few distinct values, those are all the values that
the sample missed. In any other column, they are the values outside the sample's range. So no rare
flag or far tail is lost, and the edges do not depend on how the table is chunked.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, pairwise
from numbers import Integral
from typing import TypeVar

import numpy as np
from scipy.sparse import csc_array

from gputree.data.binning.edges import Edges, distinct, edges_of_columns, find_edges, with_unseen
from gputree.data.tables.table import SparseColumns, Table
from gputree.data.tables.threads import for_each
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.chunks import Chunk
from gputree.kernels.layouts import MAX_BINS, MAX_FEATURES, MAX_ROWS, BinnedData, SparseBins
from gputree.kernels.rules import arithmetic
from gputree.kernels.sparse import bin_sparse, dense_columns
from gputree.model.schema import Schema

_SAMPLE_ROWS = 1 << 17
SAMPLE_VALUES = 1 << 24  # held at once; a wider table is summarised some columns at a time
_ROW_ALIGNMENT = 32  # bytes, so that kernels can copy a row in whole vectors
_EXPANDED_BINS = 1 << 26  # at a time, when sparse bins are made dense

# The values of a sample, as ``Backend.unseen_values`` takes them: known, n_known and listed.
Known = tuple[np.ndarray, np.ndarray, np.ndarray]
UnseenValues = tuple[np.ndarray, np.ndarray]  # features and values
Result = TypeVar("Result")

_EVERY_VALUE = np.array([-np.inf, np.inf])  # a range outside which no value lies
_NO_EDGES: Edges = (np.empty(0), np.empty(0), True)


def kept_rows(weights: np.ndarray | None) -> np.ndarray | None:
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def check_size(n_rows: int, n_columns: int) -> None:
    for n, most, noun in ((n_rows, MAX_ROWS, "sample"), (n_columns, MAX_FEATURES, "feature")):
        if n == 0:
            raise ValueError(
                f"Found array with 0 {noun}(s) (shape={n_rows, n_columns}) while a minimum of 1 "
                "is required."
            )
        if n > most:
            raise ValueError(f"X has {n:,} {noun}s, and the limit is {most:,}. Use fewer.")


def check_max_bins(max_bins: int) -> None:
    if not isinstance(max_bins, Integral) or not 2 <= max_bins <= MAX_BINS:
        raise ValueError(f"max_bins={max_bins!r} is out of range. Use 2 to {MAX_BINS:,}.")


def bin_table(
    backend: Backend,
    table: Table,
    schema: Schema,
    kept: np.ndarray | None,
    max_bins: int,
    n_threads: int,
) -> BinnedData:
    """Bin the ``kept`` rows, or all. ``n_threads`` is for the work on the host."""
    n_rows = table.n_rows if kept is None else len(kept)
    sample = sample_rows(n_rows, max_bins)
    if (sparse := table.sparse_columns(kept, schema.categories)) is not None:
        return _bin_sparse_table(sparse, schema, sample, max_bins)
    # A table is searched where it is, so that it crosses the bus only once.
    home = table.home
    width = max(1, SAMPLE_VALUES // len(sample))
    rows = sample if kept is None else kept[sample]
    edges: list[Edges] = []
    for first in range(0, table.n_columns, width):
        columns = range(first, min(first + width, table.n_columns))
        chosen = slice(None) if len(rows) == table.n_rows else rows
        block = devices.to_host(table.block(chosen, columns, schema.categories))
        chunks = table.stored_chunks(home, schema.categories, columns, kept)
        search = None if len(sample) == n_rows else partial(find_unseen_values, home, chunks)
        categorical = [j in schema.categories for j in columns]
        edges += learn_edges(block, categorical, search, max_bins, n_threads)
    bins = with_room(backend, blank_bins(edges, schema), n_rows)
    if backend.name == "cpu" and block.shape == (n_rows, table.n_columns):
        backend.bin(Chunk(block), bins, 0)
        return bins
    columns = range(table.n_columns)
    for first, chunk in table.stored_chunks(backend, schema.categories, columns, kept):
        backend.bin(chunk, bins, first)
    return bins


def _bin_sparse_table(
    table: SparseColumns, schema: Schema, sample: np.ndarray, max_bins: int
) -> BinnedData:
    """Sparse bins on the host, with the edges that the same table would get if it were dense."""
    columns = table.columns
    n_rows = columns.shape[0]
    in_sample = np.zeros(n_rows, np.bool_)
    in_sample[sample] = True
    is_sampled = in_sample[columns.indices]
    edges = []
    for default, (start, stop) in zip(
        table.default_values.tolist(), pairwise(columns.indptr.tolist()), strict=True
    ):
        stored = columns.data[start:stop]
        sampled = stored[is_sampled[start:stop]]
        others = stored[~is_sampled[start:stop]]
        sampled.sort()
        others.sort()
        seen = distinct(sampled, default, len(sample) - len(sampled))
        rest = distinct(others, default, n_rows - len(sample) - len(others))
        edges.append(find_edges(*with_unseen(*seen, *rest, max_bins), max_bins))
    blank = blank_bins(edges, schema)
    sparse = bin_sparse(columns, table.default_values, blank)._replace(
        row_starts=table.rows.indptr.astype(np.int64),
        row_features=table.rows.indices.astype(np.int32),
    )
    return blank._replace(by_row=np.empty((n_rows, 0), blank.by_row.dtype), sparse=sparse)


def dense_bins(backend: Backend, bins: BinnedData) -> BinnedData:
    """Sparse bins in full, by columns alone, on a back end."""
    n_rows = len(bins.by_row)
    features = np.arange(len(bins.n_bins))
    step = max(1, _EXPANDED_BINS // n_rows)
    by_column = backend.empty((len(features), n_rows), bin_dtype(bins.n_bins))
    with backend.current():
        for part in (slice(first, first + step) for first in range(0, len(features), step)):
            by_column[part] = backend.upload(dense_columns(bins.sparse, features[part], n_rows))
    return bins._replace(by_column=by_column, sparse=None)


def sample_rows(n_rows: int, max_bins: int) -> np.ndarray:
    return spread_rows(n_rows, max(_SAMPLE_ROWS, 8 * max_bins))


def spread_rows(n_rows: int, most: int) -> np.ndarray:
    """One row, by a hash, from each of ``most`` equal runs of rows; or all the rows, if fewer."""
    n = min(n_rows, most)
    bounds = np.arange(n + 1) * n_rows // n
    offsets = arithmetic.stream(np.uint64(0), np.arange(n)) % np.diff(bounds).astype(np.uint64)
    return bounds[:-1] + offsets.astype(np.int64)


def find_unseen_values(
    backend: Backend, chunks: Iterable[tuple[int, Chunk]], known: Known
) -> list[UnseenValues]:
    return [backend.unseen_values(chunk, *known) for _, chunk in chunks]


def learn_edges(
    sample: np.ndarray,
    categorical: Sequence[bool],
    search: Callable[[Known], list[UnseenValues]] | None,
    max_bins: int,
    n_threads: int,
) -> list[Edges]:
    """Find the edges of the sample's columns. ``blank_bins`` adds those of categorical ones.

    ``search`` finds the values that the sample lacks. It is None if the sample is the whole table.
    """
    ordered = _transposed(sample, n_threads)
    n_columns = len(ordered)
    if search is None:
        return _edges_of_whole_columns(ordered, categorical, max_bins, n_threads)

    def each_column(work: Callable[[int], Result], for_categories: Result) -> list[Result]:
        def one(j: int) -> Result:
            return for_categories if categorical[j] else work(j)

        return for_each(one, range(n_columns), n_threads, 16 * len(sample))

    def count(j: int) -> tuple[np.ndarray, np.ndarray]:
        return distinct(ordered[j].astype(np.float64, copy=False), np.nan, 0)

    def summarise(j: int) -> tuple[np.ndarray, bool]:
        ordered[j].sort()
        values = count(j)[0]
        return (values.copy(), True) if len(values) <= max_bins else (values[[0, -1]], False)

    seen, listed = zip(*each_column(summarise, (_EVERY_VALUE, False)), strict=True)
    found = search(
        (_padded(seen, np.inf), np.array([len(s) for s in seen], np.int32), np.array(listed))
    )
    features = np.concatenate([np.empty(0, np.int32), *(pair[0] for pair in found)])
    unseen_values = np.concatenate([np.empty(0), *(pair[1] for pair in found)])
    unseen_values = unseen_values[np.argsort(features)]
    bounds = np.append(0, np.cumsum(np.bincount(features, None, n_columns)))

    def column_edges(j: int) -> Edges:
        unseen = distinct(np.sort(unseen_values[bounds[j] : bounds[j + 1]]), np.nan, 0)
        return find_edges(*with_unseen(*count(j), *unseen, max_bins), max_bins)

    return each_column(column_edges, _NO_EDGES)


def _edges_of_whole_columns(
    columns: np.ndarray, categorical: Sequence[bool], max_bins: int, n_threads: int
) -> list[Edges]:
    """Edges from all the rows. Short columns go in groups, so that threads seldom need the GIL."""
    numeric = [j for j, is_categorical in enumerate(categorical) if not is_categorical]
    size = max(1, min(_SAMPLE_ROWS // columns.shape[1], len(numeric) // (2 * n_threads)))

    def find(first: int) -> list[Edges]:
        block = columns[numeric[first : first + size]]
        block.sort()
        return edges_of_columns(block.astype(np.float64, copy=False), max_bins)

    steps = 16 * size * columns.shape[1]
    found = chain.from_iterable(for_each(find, range(0, len(numeric), size), n_threads, steps))
    return [_NO_EDGES if is_categorical else next(found) for is_categorical in categorical]


def _transposed(sample: np.ndarray, n_threads: int) -> np.ndarray:
    """A copy by columns, made in pieces that stay in the cache."""
    if sample.strides[0] <= sample.strides[1]:
        return sample.T.copy()
    columns = np.empty(sample.shape[::-1], sample.dtype)

    def copy(first: int) -> None:
        columns[:, first : first + 512] = sample[first : first + 512].T

    for_each(copy, range(0, len(sample), 512), n_threads, 512 * len(columns))
    return columns


def _padded(rows: Sequence[np.ndarray], filler: float) -> np.ndarray:
    """Rows side by side, filled up to a power of two that exceeds the longest."""
    table = np.full((len(rows), 1 << max(1, *map(len, rows)).bit_length()), filler)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def blank_bins(edges: list[Edges], schema: Schema) -> BinnedData:
    """A table of no rows, on the host. A categorical column's bins are its codes."""
    categorical = np.zeros(len(edges), np.bool_)
    edges = list(edges)
    for j, categories in schema.categories.items():
        codes = np.arange(max(categories.n_codes, 1), dtype=np.float64)
        edges[j] = (codes, codes, True)
        categorical[j] = True
    bin_upper_bounds, bin_centres, lossless = zip(*edges, strict=True)
    n_bins = np.array([len(row) for row in bin_upper_bounds], np.int32)
    return BinnedData(
        np.empty((0, 0), bin_dtype(n_bins)),
        np.empty((len(edges), 0), bin_dtype(n_bins)),
        n_bins,
        categorical,
        np.array(lossless),
        _padded(bin_upper_bounds, np.inf),
        _padded(bin_centres, 0.0),
    )


def bin_dtype(n_bins: np.ndarray) -> type:
    return np.uint8 if n_bins.max() <= 255 else np.uint16


def _row_length(bins: BinnedData) -> int:
    n_features = len(bins.n_bins)
    return n_features + -n_features % (_ROW_ALIGNMENT // bins.by_column.dtype.itemsize)


def with_room(backend: Backend, bins: BinnedData, n_rows: int) -> BinnedData:
    """The same edges, with both copies of the table allocated but not yet filled."""
    dtype = bin_dtype(bins.n_bins)
    return bins._replace(
        by_row=backend.empty((n_rows, _row_length(bins)), dtype),
        by_column=backend.empty((len(bins.n_bins), n_rows), dtype),
    )


def with_columns(bins: BinnedData, by_column: np.ndarray) -> BinnedData:
    """The same edges, over a table that is kept by columns alone: its rows have length 0."""
    no_rows = np.empty((by_column.shape[1], 0), by_column.dtype)
    return bins._replace(by_row=no_rows, by_column=by_column, sparse=None)


def with_rows(backend: Backend, bins: BinnedData) -> BinnedData:
    """Make the copy by rows of a table whose columns are on a back end."""
    by_row = backend.empty((bins.by_column.shape[1], _row_length(bins)), bin_dtype(bins.n_bins))
    with backend.current():
        backend.transpose(bins.by_column, by_row)
    return bins._replace(by_row=by_row)


def take_rows(backend: Backend, bins: BinnedData, rows: np.ndarray) -> BinnedData:
    """The same edges, over some rows of a table that is on a back end, in any order."""
    if bins.sparse is not None:
        sparse = _take_sparse_rows(bins.sparse, len(bins.by_row), rows)
        return bins._replace(by_row=np.empty((len(rows), 0), bins.by_row.dtype), sparse=sparse)
    with backend.current():
        rows = backend.upload(rows)
        by_row = bins.by_row.take(rows, axis=0)
        return bins._replace(by_row=by_row, by_column=bins.by_column.take(rows, axis=1))


def _take_sparse_rows(sparse: SparseBins, n_rows: int, rows: np.ndarray) -> SparseBins:
    shape = n_rows, len(sparse.default_bins)
    # SciPy moves the stored bins without looking at them, so bin 0 stays stored.
    by_row = csc_array((sparse.bins, sparse.rows, sparse.starts), shape).tocsr()[rows]
    by_column = by_row.tocsc()
    return sparse._replace(
        starts=by_column.indptr.astype(np.int64),
        rows=by_column.indices.astype(np.uint32),
        bins=by_column.data,
        row_starts=by_row.indptr.astype(np.int64),
        row_features=by_row.indices.astype(np.int32),
    )
