"""The rows of the growing trees, and the binned table as the growth kernels read it.

Fast path BY_ROW: 1.63 x as fast for a deep tree on a large table.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from gputree.kernels.fast_paths import FastPath, mask_without, uses
from gputree.kernels.layouts import BinnedData, max_histogram_length
from gputree.kernels.numba.jit import Record, inline

PREFETCH_DISTANCE = np.uint64(48)  # how many rows ahead a loop asks for a row's bins


class RowBuffers(NamedTuple):
    """Two buffers of rows, end to end. A node at depth d has its rows in buffer d % 2."""

    row_indices: np.ndarray  # uint32 [2 * size + PREFETCH_DISTANCE]
    row_stats: np.ndarray  # int32 or int64 [2 * size, 2]: they move with their rows
    size: int


class BinnedView(NamedTuple):
    """``BinnedData`` as growth reads it, with both copies flat, so that one loop serves either."""

    by_row: np.ndarray
    by_column: np.ndarray
    n_rows: int
    row_length: int
    histogram_length: int
    n_bins: np.ndarray
    categorical: np.ndarray
    bin_centres: np.ndarray
    fast_paths: int  # the mask of those that the kernels may take


def binned_view(bins: BinnedData) -> BinnedView:
    n_rows, row_length = bins.by_row.shape
    flat = bins.by_row.reshape(-1), bins.by_column.reshape(-1)
    length = max_histogram_length(bins)
    columns = bins.n_bins, bins.categorical, bins.bin_centres
    return BinnedView(*flat, n_rows, row_length, length, *columns, mask_without())


@inline
def span(row_buffers: RowBuffers, node: Record) -> tuple[int, int]:
    """Where a node's rows start and stop, counting through both buffers."""
    offset = row_buffers.size * (node.depth & 1)
    return uint64(node.start + offset), uint64(node.stop + offset)


@inline
def reads_by_row(table: BinnedView, n_node_rows: int, one_in: int) -> bool:
    """Whether a node holds so few of the rows that it reads fewer cache lines row by row.

    A table that is kept by columns alone, to save memory, has rows of length 0.
    """
    has_rows = (table.row_length > 0) & uses(table.fast_paths, FastPath.BY_ROW)
    return has_rows & (n_node_rows * one_in < table.n_rows)
