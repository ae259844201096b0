"""Binning a table.

Edges come from a sample chosen by row number, and from the "strays" that one pass over all rows
finds: the values that the sample missed in a column with few of them, and the values beyond its
range in any other. So no rare flag or far tail is lost, and no chunking changes an edge.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gputree.data.edges import distinct, find_edges
from gputree.data.tables import Table
from gputree.kernels import arithmetic, devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array, Bins
from gputree.model.schema import Schema

_SAMPLE_ROWS = 1 << 17
_SAMPLE_VALUES = 1 << 24  # held at once; a wider table is summarised some columns at a time
_ROW_ALIGNMENT = 32

Edges = tuple[np.ndarray, np.ndarray, bool]  # one column's uppers and centres, and if lossless


def bin_table(
    backend: Backend,
    table: Table,
    schema: Schema,
    kept: np.ndarray | None,
    max_bins: int,
    n_threads: int,
) -> Bins:
    """Bin the ``kept`` rows, or all. ``n_threads`` is for the work on the host."""
    n_rows = table.n_rows if kept is None else len(kept)
    sample = sample_rows(n_rows, max_bins)
    complete, width = len(sample) == n_rows, max(1, _SAMPLE_VALUES // len(sample))
    rows = sample if kept is None else kept[sample]
    edges: list[Edges] = []
    for first in range(0, table.n_columns, width):
        columns = range(first, min(first + width, table.n_columns))
        chosen = slice(None) if len(rows) == table.n_rows else rows
        block = devices.to_host(table.block(chosen, columns, schema.categories))
        chunks = () if complete else table.chunks(backend, schema.categories, columns, kept)
        edges += _learn_edges(backend, block, chunks, max_bins, n_threads)
    for j, categories in schema.categories.items():
        codes = np.arange(max(categories.n_codes, 1), dtype=np.float64)
        edges[j] = codes, codes, True
    bins = empty_bins(backend, edges, schema, n_rows)
    for first, values in table.chunks(backend, schema.categories, range(table.n_columns), kept):
        backend.bin(values, bins, first)
    return bins


def sample_rows(n_rows: int, max_bins: int) -> np.ndarray:
    """One row, by a hash, from each of many equal runs of rows; or all the rows, if few."""
    n = min(n_rows, max(_SAMPLE_ROWS, 8 * max_bins))
    bounds = np.arange(n + 1) * n_rows // n
    offsets = arithmetic.stream(np.uint64(0), np.arange(n)) % np.diff(bounds).astype(np.uint64)
    return bounds[:-1] + offsets.astype(np.int64)


def _learn_edges(
    backend: Backend,
    sample: np.ndarray,
    chunks: Iterable[tuple[int, Array]],
    max_bins: int,
    n_threads: int,
) -> list[Edges]:
    ordered = _transposed(sample)
    n_columns = len(ordered)

    def sort(j: int) -> tuple[np.ndarray, bool]:
        ordered[j].sort()
        values = distinct(ordered[j].astype(np.float64))[0]
        return (values.copy(), True) if len(values) <= max_bins else (values[[0, -1]], False)

    def conclude(j: int) -> Edges:
        column = ordered[j].astype(np.float64)
        extra = np.sort(strays[bounds[j] : bounds[j + 1]])
        values, counts = distinct(np.insert(column, np.searchsorted(column, extra), extra))
        return *find_edges(values, counts, max_bins), 0 < len(values) <= max_bins

    with ThreadPoolExecutor(n_threads) as pool:
        each = pool.map if n_threads > 1 and sample.size > 1 << 18 else map
        seen, listed = zip(*each(sort, range(n_columns)), strict=True)
        known = _padded(seen, np.inf), np.array([len(s) for s in seen], np.int32), np.array(listed)
        found = [backend.strays(values, *known) for _, values in chunks]
        features = np.concatenate([np.empty(0, np.int32), *(pair[0] for pair in found)])
        strays = np.concatenate([np.empty(0), *(pair[1] for pair in found)])[np.argsort(features)]
        bounds = np.append(0, np.cumsum(np.bincount(features, None, n_columns)))
        return list(each(conclude, range(n_columns)))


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


def empty_bins(backend: Backend, edges: list[Edges], schema: Schema, n_rows: int) -> Bins:
    uppers, centres, lossless = zip(*edges, strict=True)
    n_bins = np.array([len(row) for row in uppers], np.int32)
    dtype = np.uint8 if n_bins.max() <= 255 else np.uint16
    row_length = len(edges) + -len(edges) % (_ROW_ALIGNMENT // np.dtype(dtype).itemsize)
    categorical = np.zeros(len(edges), np.bool_)
    categorical[list(schema.categories)] = True
    return Bins(
        backend.empty((n_rows, row_length), dtype),
        backend.empty((len(edges), n_rows), dtype),
        n_bins,
        categorical,
        np.array(lossless),
        _padded(uppers, np.inf),
        _padded(centres, 0.0),
    )
