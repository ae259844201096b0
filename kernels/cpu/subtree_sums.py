"""Adding the rows of a node inside a subtree to the histograms of a group of features.

Most nodes have far fewer rows than a feature has bins. So the occupied bins are marked, and only
those are scanned, and cleared for the next node. In a small node, each row marks its bins. In a
large one, it costs less to find the occupied bins afterwards.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.views import PREFETCH_DISTANCE, BinnedView, RowBuffers, reads_by_row, span
from gputree.kernels.intrinsics import add_pair, prefetch
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import COUNT, WEIGHT

GROUP = 6  # features in one pass over the rows
MARK = 255
# What a row adds to: ``counts``, or in ``histograms`` its weight and value, or its class's weight.
TO_COUNTS, TO_PAIRS, TO_CLASSES = range(3)
_BY_ROW_RATIO = 32
_ONE = uint64(1)


class SubtreeScratch(NamedTuple):
    """One thread's histograms for a group of features. All are zero between searches."""

    group: np.ndarray  # uint64 [GROUP]: the features
    offsets: np.ndarray  # uint64 [GROUP]: where each one's bins start
    marks: np.ndarray  # uint8 [GROUP, bins padded to 64]
    histograms: np.ndarray  # int64 [GROUP, bins, width]
    # For ``search_counts``:
    counts: np.ndarray  # uint64 [GROUP, padded bins]: weight, and above it the weight of class 1
    prefixes: np.ndarray  # uint64 [GROUP * bins]: the left child's counts at each cut
    places: np.ndarray  # uint32, beside it: the cut's position in ``counts``
    scores: np.ndarray  # float64, beside it
    # For ``search_random``:
    columns: np.ndarray  # uint16 [GROUP, rows of the largest subtree]: the node's bins


@kernel
def new_subtree_scratch(histogram_length: int, width: int, n_node_rows: int) -> SubtreeScratch:
    padded = (histogram_length + 63) // 64 * 64
    return SubtreeScratch(
        np.empty(GROUP, np.uint64),
        np.zeros(GROUP, np.uint64),
        np.zeros((GROUP, padded), np.uint8),
        np.zeros((GROUP, histogram_length, width), np.int64),
        np.zeros((GROUP, padded), np.uint64),
        np.zeros(GROUP * histogram_length + 8, np.uint64),
        np.empty(GROUP * histogram_length + 8, np.uint32),
        np.empty(GROUP * histogram_length + 8),
        np.empty((GROUP, n_node_rows), np.uint16),
    )


@inline
def locate(table: BinnedView, node: Record) -> tuple[np.ndarray, int, int]:
    """The copy of the bins that a node reads, with its steps between rows and features."""
    if reads_by_row(table, node.stop - node.start, _BY_ROW_RATIO):
        return table.by_row, uint64(table.row_length), _ONE
    return table.by_column, _ONE, uint64(table.n_rows)


@routine
def add_rows(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    scratch: SubtreeScratch,
    n_group: int,
    target: int,
) -> None:
    """Add a node's rows for the first ``n_group`` features of the group, and mark their bins."""
    bins, row_step, feature_step = locate(table, node)
    n_bins = 0
    for j in range(n_group):
        scratch.offsets[j] = scratch.group[j] * feature_step
        n_bins += table.n_bins[scratch.group[j]]
    rows_mark = (node.stop - node.start) * n_group * 2 < n_bins
    work = bins, row_step, row_buffers, span(row_buffers, node), scratch, target, rows_mark
    # With a constant number of features, the compiler unrolls the loop over them.
    if n_group == 1:
        _add_group(int64(1), *work)
    elif n_group == 2:
        _add_group(int64(2), *work)
    elif n_group == 3:
        _add_group(int64(3), *work)
    elif n_group == 4:
        _add_group(int64(4), *work)
    elif n_group == 5:
        _add_group(int64(5), *work)
    else:
        _add_group(int64(GROUP), *work)
    if not rows_mark:
        for j in range(n_group):
            marks = scratch.marks[j]
            n = uint64(table.n_bins[scratch.group[j]] + 1)
            if target == TO_COUNTS:
                for at in range(n):
                    marks[at] = MARK * (scratch.counts[j, at] != 0)
            else:
                for at in range(n):
                    marks[at] = MARK * (scratch.histograms[j, at, COUNT] != 0)


@inline
def _add_group(
    n_group: int,
    bins: np.ndarray,
    row_step: int,
    row_buffers: RowBuffers,
    positions: tuple[int, int],
    scratch: SubtreeScratch,
    target: int,
    rows_mark: bool,
) -> None:
    """All bins of a row are read before any sum is written, since a write could alias a read."""
    a, b, c, d, e, f = (
        scratch.offsets[0],
        scratch.offsets[1],
        scratch.offsets[2],
        scratch.offsets[3],
        scratch.offsets[4],
        scratch.offsets[5],
    )
    for i in range(*positions):
        prefetch(bins, a + row_buffers.row_indices[i + PREFETCH_DISTANCE] * row_step)
        row = row_buffers.row_indices[i] * row_step
        held = (
            bins[row + a],
            bins[row + b],
            bins[row + c],
            bins[row + d],
            bins[row + e],
            bins[row + f],
        )
        weight = int64(row_buffers.row_stats[i, 0])
        value = int64(row_buffers.row_stats[i, 1])
        if target == TO_COUNTS:
            for j in range(n_group):
                scratch.counts[j, held[j]] += uint64(weight) | uint64(value) << uint64(32)
        elif target == TO_PAIRS:
            for j in range(n_group):
                bin_stats = scratch.histograms[j, held[j]]
                bin_stats[COUNT] += 1
                add_pair(bin_stats, WEIGHT, weight, value)
        else:
            for j in range(n_group):
                bin_stats = scratch.histograms[j, held[j]]
                bin_stats[COUNT] += 1
                bin_stats[uint64(1 + value)] += weight
        if rows_mark:
            for j in range(n_group):
                scratch.marks[j, held[j]] = MARK
