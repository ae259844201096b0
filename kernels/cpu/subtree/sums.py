"""Adding the rows of a node inside a subtree to the histograms of a group of features.

Most nodes have far fewer rows than a feature has bins. So the occupied bins are marked, and only
those are scanned, and cleared for the next node. In a small node, each row marks its bins. In a
large one, it costs less to find the occupied bins afterwards.

Fast path ROW_MARKS: 1.30 x as fast for a monotonic forest.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from gputree.kernels.cpu.search.squares import node_squares
from gputree.kernels.cpu.subtree.unrolled_sums import GROUP, MARK, WORD_GROUP, add_unrolled
from gputree.kernels.cpu.views import BinnedView, RowBuffers, reads_by_row, span
from gputree.kernels.fast_paths import FastPath, uses
from gputree.kernels.layouts import COUNT, SplitParams
from gputree.kernels.numba.jit import Record, inline, kernel

NO_SQUARES = -1  # in a node whose sum of squares nothing has needed yet
_BY_ROW_RATIO = 32
_CACHED_CELLS = 1 << 18  # The columns of a table this small stay in a core's own cache.
_ONE = uint64(1)


class SubtreeScratch(NamedTuple):
    """One thread's histograms for a group of features. All are zero between searches."""

    group: np.ndarray  # uint64 [WORD_GROUP]: the features
    marks: np.ndarray  # uint8 [GROUP, bins padded to 64]
    histograms: np.ndarray  # int64 [GROUP, bins, width]
    # For ``search_random``:
    columns: np.ndarray  # uint16 [GROUP, rows of the largest subtree]: the node's bins
    ranges: np.ndarray  # uint32 [2 * GROUP]: each feature's lowest and highest bin


@kernel
def new_subtree_scratch(histogram_length: int, width: int, n_node_rows: int) -> SubtreeScratch:
    padded = (histogram_length + 63) // 64 * 64
    return SubtreeScratch(
        np.empty(WORD_GROUP, np.uint64),
        np.zeros((GROUP, padded), np.uint8),
        np.zeros((GROUP, histogram_length, width), np.int64),
        np.empty((GROUP, n_node_rows), np.uint16),
        np.empty(2 * GROUP, np.uint32),
    )


@inline
def note_constant(constant: np.ndarray, feature: int) -> None:
    constant[feature >> uint64(6)] |= _ONE << (feature & uint64(63))


@inline
def is_constant(constant: np.ndarray, feature: int) -> bool:
    return (constant[feature >> uint64(6)] >> (feature & uint64(63))) & _ONE != 0


@inline
def need_squares(
    params: SplitParams, row_buffers: RowBuffers, node: Record, total: np.ndarray
) -> tuple[int, int]:
    """The node's sum of squares. It takes a pass over the rows, which most nodes do without."""
    if node.squares == NO_SQUARES:
        node.squares, node.square_fractions = node_squares(params, row_buffers, node, total)
    return node.squares, node.square_fractions


@inline
def locate(table: BinnedView, node: Record) -> tuple[np.ndarray, int, int]:
    """The copy of the bins that a node reads, with its steps between rows and features."""
    if len(table.by_column) > _CACHED_CELLS and reads_by_row(
        table, node.stop - node.start, _BY_ROW_RATIO
    ):
        return table.by_row, uint64(table.row_length), _ONE
    return table.by_column, _ONE, uint64(table.n_rows)


@inline
def add_rows(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    scratch: SubtreeScratch,
    n_group: int,
    by_class: bool,
) -> None:
    """Add a node's rows for the first ``n_group`` features of the group, and mark their bins."""
    bins, row_step, feature_step = locate(table, node)
    start, stop = span(row_buffers, node)
    rows = row_buffers.row_indices[start:stop]
    stats = row_buffers.row_stats[start:stop]
    group, marks, histograms = scratch.group[:n_group], scratch.marks, scratch.histograms
    n_bins = 0
    for feature in group:
        n_bins += table.n_bins[feature]
    rows_mark_bins = 2 * len(rows) * n_group < n_bins and uses(table.fast_paths, FastPath.ROW_MARKS)
    steps = row_step, feature_step
    add_unrolled(bins, steps, group, rows, stats, histograms, marks, by_class, rows_mark_bins)
    if rows_mark_bins:
        return
    for j in range(n_group):
        for at in range(uint64(table.n_bins[group[j]] + 1)):
            marks[j, at] = MARK * (histograms[j, at, COUNT] != 0)
