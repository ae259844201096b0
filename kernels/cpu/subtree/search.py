"""The best split of a node inside a subtree, straight from its rows.

Fast path COUNTS: 1.80 x as fast for a forest of two classes.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.histogram_scan import HistogramScan
from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.cpu.search.scan import search_feature, write_set, write_split
from gputree.kernels.cpu.search.sort_bins import sort_bins
from gputree.kernels.cpu.subtree.sums import SubtreeScratch, add_rows
from gputree.kernels.cpu.subtree.unrolled_sums import TO_CLASSES, TO_COUNTS, TO_PAIRS
from gputree.kernels.cpu.views import BinnedView, RowBuffers
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT, SplitParams
from gputree.kernels.numba.intrinsics import float_bits, take_marks, trailing_zeros
from gputree.kernels.numba.jit import Record, inline, routine
from gputree.kernels.numba.units import optional_unit, unit
from gputree.kernels.rules.splits import (
    NO_SCORE,
    NodeStats,
    category_key,
    missing_goes_left,
)

_ONE = uint64(1)
_HALF = uint64(32)
_LOW = uint64(0xFFFFFFFF)
# A cut's place holds its bin in 16 bits, then its feature's index in the group, then these flags.
_HAS_MISSING = 1 << 24
_MISSING_LEFT = 1 << 25


@inline
def note_constant(constant: np.ndarray, feature: int) -> None:
    constant[feature >> uint64(6)] |= _ONE << (feature & uint64(63))


@inline
def is_constant(constant: np.ndarray, feature: int) -> bool:
    return (constant[feature >> uint64(6)] >> (feature & uint64(63))) & _ONE != 0


@unit
def search_histograms(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    node_stats: NodeStats,
    params: SplitParams,
    total: np.ndarray,
    n_group: int,
    workspace: tuple[SubtreeScratch, ScanScratch, np.ndarray],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Improve on ``best_split`` with the first ``n_group`` features of ``scratch.group``.

    This is the general search, for any criterion and any limits.
    """
    scratch, _, constant = workspace
    kind = TO_CLASSES if params.stats.by_class else TO_PAIRS
    add_rows(table, row_buffers, node, scratch, n_group, int64(kind))
    for j in range(n_group):
        if search_marked(table, params, node, node_stats, total, j, workspace, best_split) == 1:
            note_constant(constant, scratch.group[j])


@inline
def search_marked(
    table: BinnedView,
    params: SplitParams,
    node: Record,
    node_stats: NodeStats,
    total: np.ndarray,
    j: int,
    workspace: tuple[SubtreeScratch, ScanScratch, np.ndarray],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> int:
    """Search the marked bins of the group's feature ``j``, clear them, and return their number."""
    scratch, scan_scratch, _ = workspace
    feature = int64(scratch.group[j])
    histogram = scratch.histograms[j]
    order = scan_scratch.order
    n = int64(0)
    for word in range(0, table.n_bins[feature] + 1, 64):
        marked = take_marks(scratch.marks[j], word)
        while marked:
            order[uint64(n)] = uint64(word) + trailing_zeros(marked)
            marked &= marked - _ONE
            n += 1
    if n > 1:
        scan = HistogramScan(node_stats, total, order[:n], histogram, scan_scratch)
        best = search_feature(scan, table, params, feature, node.key)
        if best[0] > best_split[0].gain:
            write_split(scan, table, feature, best, best_split)
    for at in order[:n]:
        histogram[at, COUNT] = 0
        if not params.stats.by_class:
            histogram[at, WEIGHT] = 0
            histogram[at, VALUE] = 0
        else:
            for k in range(node_stats.n_classes):
                histogram[at, scan_scratch.classes[k]] = 0
    return n


@inline
def can_count(node: Record, total: np.ndarray) -> bool:
    """Whether a subtree's weights suit ``search_counts``, as in a default two-class forest.

    Below the limit, float64 holds products of counts exactly, so the scores equal those of
    ``variance_score``.
    """
    return node.min_weight == 1 and total[WEIGHT] < 1 << 26


@optional_unit
def search_counts(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    node_stats: NodeStats,
    n_group: int,
    workspace: tuple[SubtreeScratch, ScanScratch, np.ndarray],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """``search_histograms`` with both counts in one word, and the group's cuts scored in one loop.

    It leaves the left row count unset.
    """
    scratch, scan_scratch, constant = workspace
    add_rows(table, row_buffers, node, scratch, n_group, int64(TO_COUNTS))
    marks = scratch.marks
    counts = scratch.counts
    n = uint64(0)
    for j in range(n_group):
        feature = scratch.group[j]
        first = n
        left = uint64(0)
        missing = counts[j, uint64(table.n_bins[feature])]
        for word in range(0, table.n_bins[feature] + 1, 64):
            marked = take_marks(marks[j], word)
            while marked:
                at = uint64(word) + trailing_zeros(marked)
                marked &= marked - _ONE
                left += counts[j, at]
                counts[j, at] = 0
                scratch.prefixes[n] = left
                scratch.places[n] = uint64(j << 16) | at
                n += _ONE
        if n == first + _ONE:
            note_constant(constant, feature)
        elif table.categorical[feature]:
            _order_categories(
                scratch.prefixes[first:n], scratch.places[first:n], counts[j], scan_scratch
            )
        elif missing:
            n = first + _add_missing_left(
                scratch.prefixes[first:], scratch.places[first:], n - first - _ONE, missing
            )
    _record_best(table, scratch, scan_scratch.order, n, node_stats, best_split)


@inline
def _add_missing_left(prefixes: np.ndarray, places: np.ndarray, n: int, missing: int) -> int:
    """Add the cuts that also send the missing rows left, and return the new number of cuts.

    There are ``n`` bins of numbers, and then the missing bin M. Bins a, b, c, M become the cuts
    a, a + M, b, b + M, c, M. The last has all rows on its left, and is never chosen.
    """
    missing_place = places[n]
    for position in range(int64(n) - 1, -1, -1):
        at = uint64(position)
        prefix = prefixes[at]
        place = places[at] | _HAS_MISSING
        prefixes[at + at] = prefix
        places[at + at] = place
        prefixes[at + at + _ONE] = prefix + missing
        places[at + at + _ONE] = place | _MISSING_LEFT
    places[n + n - _ONE] = missing_place
    return n + n


@routine
def _order_categories(
    prefixes: np.ndarray, places: np.ndarray, counts: np.ndarray, scan_scratch: ScanScratch
) -> None:
    """Put one feature's cuts in the order of its categories' shares. ``counts`` stays zero."""
    order = scan_scratch.order[: len(places)]
    left = uint64(0)
    for i in range(uint64(len(places))):
        at = places[i] & uint64(0xFFFF)
        own = prefixes[i] - left
        left = prefixes[i]
        order[i] = at
        counts[at] = own
        scan_scratch.keys[at] = category_key(int64(own >> _HALF), int64(own & _LOW), 0.0)
    sort_bins(order, scan_scratch)
    left = uint64(0)
    for i in range(uint64(len(places))):
        left += counts[order[i]]
        counts[order[i]] = 0
        prefixes[i] = left
        places[i] = places[i] >> 16 << 16 | order[i]


@inline
def _record_best(
    table: BinnedView,
    scratch: SubtreeScratch,
    order: np.ndarray,
    n: int,
    node_stats: NodeStats,
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    weight = float(node_stats.weight)
    value = float(node_stats.value)
    top = float_bits(NO_SCORE)
    for i in range(n):
        left_weight = float(np.int32(scratch.prefixes[i] & _LOW))
        left_value = float(np.int32(scratch.prefixes[i] >> _HALF))
        excess = left_value * weight - value * left_weight
        spread = left_weight * (weight - left_weight)
        score = excess * excess / spread if spread > 0 else NO_SCORE
        scratch.scores[i] = score
        top = max(top, float_bits(score))  # as integers, which lets the loop be vectorised
    split, left, members = best_split
    if top > float_bits(split.gain):
        best = uint64(0)
        while float_bits(scratch.scores[best]) != top:
            best += _ONE
        left[WEIGHT] = scratch.prefixes[best] & _LOW
        left[VALUE] = scratch.prefixes[best] >> _HALF
        split.gain = scratch.scores[best]
        place = scratch.places[best]
        following = best + _ONE
        # The next bin comes after any second cut at this one.
        following += uint64(scratch.places[following] & _MISSING_LEFT != 0)
        split.feature = scratch.group[place >> 16 & 0xFF]
        split.threshold_bin = place & 0xFFFF
        split.next_bin = scratch.places[following] & 0xFFFF
        if place & _HAS_MISSING:
            split.missing_left = place & _MISSING_LEFT != 0
        else:
            split.missing_left = missing_goes_left(node_stats, 0, left[WEIGHT])
        if table.categorical[split.feature]:
            _record_set(table, scratch.places[:n], best, order, split, members)


@routine
def _record_set(
    table: BinnedView,
    places: np.ndarray,
    best: int,
    order: np.ndarray,
    split: Record,
    members: np.ndarray,
) -> None:
    """Turn the cut at position ``best`` into a set of categories."""
    missing = table.n_bins[split.feature]
    n = 0
    n_left = 0
    for i in range(uint64(len(places))):
        if places[i] >> 16 == places[best] >> 16:
            order[n] = places[i] & 0xFFFF
            if order[n] == missing:
                split.missing_left = i <= best
            n += 1
            n_left += i <= best
    split.threshold_bin = 0
    split.next_bin = 0
    write_set(members, missing, order[:n], n_left, split.missing_left)
