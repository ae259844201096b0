"""Adding the rows of a node inside a subtree to the histograms of a group of features.

Most nodes have far fewer rows than a feature has bins. So the occupied bins are marked, and only
those are scanned, and cleared for the next node. In a small node, each row marks its bins. In a
large one, it costs less to find the occupied bins afterwards.

Fast path ROW_MARKS: 1.13 x as fast for a regression forest.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from gputree.kernels.cpu.subtree.unrolled_sums import GROUP, MARK, TO_COUNTS, add_unrolled
from gputree.kernels.cpu.views import BinnedView, RowBuffers, reads_by_row, span
from gputree.kernels.fast_paths import FastPath, uses
from gputree.kernels.layouts import COUNT
from gputree.kernels.numba.jit import Record, inline, kernel, routine

FEW_ROWS = 8  # A node of up to this many rows can be searched without histograms.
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
    prefixes: np.ndarray  # uint64 [2 * GROUP * bins]: the left child's counts at each cut
    places: np.ndarray  # uint32, beside it: the cut's feature and bin
    scores: np.ndarray  # float64, beside it
    # For ``search_random``:
    columns: np.ndarray  # uint16 [GROUP, rows of the largest subtree]: the node's bins
    # For ``search_few_rows``:
    few_rows: np.ndarray  # int64 [3, FEW_ROWS]: their bins, weights and values


@kernel
def new_subtree_scratch(histogram_length: int, width: int, n_node_rows: int) -> SubtreeScratch:
    padded = (histogram_length + 63) // 64 * 64
    return SubtreeScratch(
        np.empty(GROUP, np.uint64),
        np.empty(GROUP, np.uint64),
        np.zeros((GROUP, padded), np.uint8),
        np.zeros((GROUP, histogram_length, width), np.int64),
        np.zeros((GROUP, padded), np.uint64),
        np.zeros(2 * GROUP * histogram_length + 8, np.uint64),
        np.empty(2 * GROUP * histogram_length + 8, np.uint32),
        np.empty(2 * GROUP * histogram_length + 8),
        np.empty((GROUP, n_node_rows), np.uint16),
        np.empty((3, FEW_ROWS), np.int64),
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
    kind: int,
) -> None:
    """Add a node's rows for the first ``n_group`` features of the group, and mark their bins.

    ``kind`` is ``TO_COUNTS``, ``TO_PAIRS`` or ``TO_CLASSES``.
    """
    bins, row_step, feature_step = locate(table, node)
    start, stop = span(row_buffers, node)
    rows = row_buffers.row_indices[start:stop]
    stats = row_buffers.row_stats[start:stop]
    offsets = scratch.offsets[:n_group]
    marks = scratch.marks
    n_bins = 0
    for j in range(n_group):
        offsets[j] = scratch.group[j] * feature_step
        n_bins += table.n_bins[scratch.group[j]]
    rows_mark_bins = 2 * len(rows) * n_group < n_bins and uses(table.fast_paths, FastPath.ROW_MARKS)
    add_unrolled(
        bins,
        row_step,
        offsets,
        rows,
        stats,
        scratch.counts,
        scratch.histograms,
        marks,
        kind,
        rows_mark_bins,
    )
    if rows_mark_bins:
        return
    for j in range(n_group):
        n = uint64(table.n_bins[scratch.group[j]] + 1)
        if kind == TO_COUNTS:
            for at in range(n):  # Every row that is added to ``counts`` has a positive weight.
                marks[j, at] = MARK * (scratch.counts[j, at] != 0)
        else:
            for at in range(n):
                marks[j, at] = MARK * (scratch.histograms[j, at, COUNT] != 0)
