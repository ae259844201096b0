"""Binning a table.

Edges come from a sample of rows, chosen by row number, and from the values that one pass over all
rows finds the sample to lack. In a column with few distinct values, those are all the values that
the sample missed. In any other column, they are the values outside the sample's range. So no rare
flag or far tail is lost, and the edges do not depend on how the table is chunked.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from numbers import Integral

import numpy as np

from gputree.data.edges import distinct, find_edges
from gputree.data.tables import Table
from gputree.kernels import arithmetic, devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import MAX_BINS, MAX_FEATURES, MAX_ROWS, Array, BinnedData
from gputree.model.schema import Schema

_SAMPLE_ROWS = 1 << 17
SAMPLE_VALUES = 1 << 24  # held at once; a wider table is summarised some columns at a time
_ROW_ALIGNMENT = 32
_TRANSPOSED_ROWS = 4096  # This many rows are transposed at a time, so that they stay in the cache.

# One column's bin upper bounds, its bin centres, and whether each value has a bin of its own.
Edges = tuple[np.ndarray, np.ndarray, bool]
# The values of a sample, as ``Backend.unseen_values`` takes them: known, n_known and listed.
Known = tuple[np.ndarray, np.ndarray, np.ndarray]
UnseenValues = tuple[np.ndarray, np.ndarray]  # features and values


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
    complete = len(sample) == n_rows
    width = max(1, SAMPLE_VALUES // len(sample))
    rows = sample if kept is None else kept[sample]
    edges: list[Edges] = []
    for first in range(0, table.n_columns, width):
        columns = range(first, min(first + width, table.n_columns))
        chosen = slice(None) if len(rows) == table.n_rows else rows
        block = devices.to_host(table.block(chosen, columns, schema.categories))
        chunks = () if complete else table.chunks(backend, schema.categories, columns, kept)
        edges += learn_edges(
            block, partial(find_unseen_values, backend, chunks), max_bins, n_threads
        )
    bins = with_room(backend, blank_bins(edges, schema), n_rows)
    for first, values in table.chunks(backend, schema.categories, range(table.n_columns), kept):
        backend.bin(values, bins, first)
    return bins


def sample_rows(n_rows: int, max_bins: int) -> np.ndarray:
    """One row, by a hash, from each of many equal runs of rows; or all the rows, if few."""
    n = min(n_rows, max(_SAMPLE_ROWS, 8 * max_bins))
    bounds = np.arange(n + 1) * n_rows // n
    offsets = arithmetic.stream(np.uint64(0), np.arange(n)) % np.diff(bounds).astype(np.uint64)
    return bounds[:-1] + offsets.astype(np.int64)


def find_unseen_values(
    backend: Backend, chunks: Iterable[tuple[int, Array]], known: Known
) -> list[UnseenValues]:
    return [backend.unseen_values(values, *known) for _, values in chunks]


def learn_edges(
    sample: np.ndarray, search: Callable[[Known], list[UnseenValues]], max_bins: int, n_threads: int
) -> list[Edges]:
    """Find the edges of the sample's columns. ``search`` finds the values that the sample lacks."""
    ordered = _transposed(sample)
    n_columns = len(ordered)

    def sort(j: int) -> tuple[np.ndarray, bool]:
        ordered[j].sort()
        values = distinct(ordered[j].astype(np.float64))[0]
        return (values.copy(), True) if len(values) <= max_bins else (values[[0, -1]], False)

    def column_edges(j: int) -> Edges:
        column = ordered[j].astype(np.float64)
        extra = np.sort(unseen_values[bounds[j] : bounds[j + 1]])
        values, counts = distinct(np.insert(column, np.searchsorted(column, extra), extra))
        return *find_edges(values, counts, max_bins), 0 < len(values) <= max_bins

    with ThreadPoolExecutor(n_threads) as pool:
        each = pool.map if n_threads > 1 and sample.size > 1 << 18 else map
        seen, listed = zip(*each(sort, range(n_columns)), strict=True)
        known = _padded(seen, np.inf), np.array([len(s) for s in seen], np.int32), np.array(listed)
        found = search(known)
        features = np.concatenate([np.empty(0, np.int32), *(pair[0] for pair in found)])
        unseen_values = np.concatenate([np.empty(0), *(pair[1] for pair in found)])[
            np.argsort(features)
        ]
        bounds = np.append(0, np.cumsum(np.bincount(features, None, n_columns)))
        return list(each(column_edges, range(n_columns)))


def _transposed(sample: np.ndarray) -> np.ndarray:
    """A copy by columns, made in pieces that stay in the cache."""
    columns = np.empty(sample.shape[::-1], sample.dtype)
    for first in range(0, len(sample), 512):
        columns[:, first : first + 512] = sample[first : first + 512].T
    return columns


def _padded(rows: Iterable[np.ndarray], filler: float) -> np.ndarray:
    """Rows side by side, filled up to a power of two that exceeds the longest."""
    rows = list(rows)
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
    return bins._replace(by_row=no_rows, by_column=by_column)


def with_rows(backend: Backend, bins: BinnedData) -> BinnedData:
    """Make the copy by rows of a table whose columns are on a back end."""
    n_features, n_rows = bins.by_column.shape
    by_row = backend.empty((n_rows, _row_length(bins)), bin_dtype(bins.n_bins))
    step = _TRANSPOSED_ROWS if backend.name == "cpu" else n_rows
    with backend.current():
        by_row[:, n_features:] = 0
        for rows in (slice(first, first + step) for first in range(0, n_rows, step)):
            by_row[rows, :n_features] = bins.by_column[:, rows].T
    return bins._replace(by_row=by_row)
