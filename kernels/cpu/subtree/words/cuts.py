"""From a node's rows to one list of the cuts of a group of features, in the order that breaks ties.

The last cut of each feature has every row on its left, and is never chosen.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.subtree.short_loops import part
from gputree.kernels.cpu.subtree.sums import locate
from gputree.kernels.cpu.subtree.unrolled_sums import STRIDE, add_words, as_words
from gputree.kernels.cpu.subtree.vectors import bits_not_zero
from gputree.kernels.cpu.subtree.words.packing import (
    TILE,
    Packing,
    WordScratch,
    are_words,
    low_mask,
    pack_rows,
)
from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.numba.intrinsics import take_marks, trailing_zeros
from gputree.kernels.numba.jit import Record, inline

_ONE = uint64(1)
_MARKS_PER_TEST = 32  # So many marks take as long to write as 64 bins take to test for zero.


@inline
def add_row_words(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    group: np.ndarray,
    packing: Packing,
    by_class: bool,
    scratch: WordScratch,
) -> bool:
    """Add the node's rows to the histograms of ``group``. Return whether they marked their bins."""
    bins, row_step, feature_step = locate(table, node)
    start, stop = span(row_buffers, node)
    n_tests = 0
    for feature in group:
        n_tests += (table.n_bins[feature] >> 6) + 1
    marks_bins = int64(stop - start) * len(group) < _MARKS_PER_TEST * n_tests
    marks_bins |= packing.n_planes > 1
    while start < stop:
        end = min(start + uint64(TILE), stop)
        rows = part(row_buffers.row_indices, start, end)
        stats = part(row_buffers.row_stats, start, end)
        if node.stop - node.start > TILE:
            pack_rows(packing, by_class, stats, scratch)
        words = as_words(stats) if are_words(packing, by_class, stats) else scratch.row_words
        steps, planes = (row_step, feature_step), scratch.row_planes
        add_words(bins, steps, group, rows, words, planes, scratch.sums, scratch.marks, marks_bins)
        start = end
    return marks_bins


@inline
def list_cuts(
    packing: Packing, scratch: WordScratch, j: int, n_bins: int, are_marked: bool, first: int
) -> int:
    """List a cut after each occupied bin of the group's feature ``j``, and clear its histogram.

    The cuts are written from ``first`` on. Return where they stop.
    """
    sums, lefts, cut_bins = scratch.sums, scratch.lefts, scratch.cut_bins
    start = uint64(j * STRIDE)
    stop = uint64(first)
    left = int64(0)
    first_bin = uint64(0)
    while first_bin <= uint64(n_bins):
        at = start + first_bin
        occupied = take_marks(scratch.marks, at) if are_marked else bits_not_zero(sums, at)
        while occupied:
            offset = trailing_zeros(occupied)
            occupied &= occupied - _ONE
            left += sums[0, at + offset]
            sums[0, at + offset] = 0
            lefts[0, stop] = left
            cut_bins[stop] = first_bin + offset
            stop += _ONE
        first_bin += uint64(64)
    for plane in range(_ONE, uint64(packing.n_planes)):
        left = int64(0)
        for cut in range(uint64(first), stop):
            left += sums[plane, start + cut_bins[cut]]
            sums[plane, start + cut_bins[cut]] = 0
            lefts[plane, cut] = left
            lefts[0, cut] += left & low_mask(packing.low_bits)
    return int64(stop)


@inline
def try_missing_left(packing: Packing, scratch: WordScratch, first: int, stop: int) -> int:
    """Add the cuts that also send the missing rows left, and return where the cuts now stop.

    Bins a, b, c and the missing bin M give the cuts a, a + M, b, b + M, c, c + M, M.
    """
    last = stop - 1
    new_last = first + 2 * (last - first)
    for plane in range(packing.n_planes):
        lefts = scratch.lefts[plane]
        missing = lefts[last] - lefts[last - 1]
        lefts[new_last] = lefts[last]
        for cut in range(last - 1, first - 1, -1):
            left = lefts[uint64(cut)]
            lefts[uint64(2 * cut - first)] = left
            lefts[uint64(2 * cut - first + 1)] = left + missing
    for cut in range(new_last, first, -1):
        scratch.cut_bins[uint64(cut)] = scratch.cut_bins[uint64((cut + first) >> 1)]
    return new_last + 1
