"""Finding a node's best split from its running sums.

Every node gets only the best score of each run of features, from a vectorised loop. The split
itself is worked out by ``scan.py``, with all its rules, when the node is about to be expanded.
It is found again by its score, so a cut's score must have the same bits in both searches.

Fast path RANDOM_SUMS: 2.1 x as fast for a booster with random cuts.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.columns import column_histogram, score_column
from gputree.kernels.cpu.boosting.layout import position_of
from gputree.kernels.cpu.boosting.workspace import Team, Workspace
from gputree.kernels.cpu.search.histogram_scan import HistogramScan
from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.cpu.search.newton_cuts import best_cut, best_sparse_cut
from gputree.kernels.cpu.search.scan import random_bin, search_feature, write_split
from gputree.kernels.fast_paths import FastPath, uses
from gputree.kernels.layouts import COUNT, NEWTON, VALUE, WEIGHT
from gputree.kernels.numba.intrinsics import choose
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.numba.units import optional_unit, unit
from gputree.kernels.rules.arithmetic import FIRST_CUT, random_bits
from gputree.kernels.rules.constraints import direction_of
from gputree.kernels.rules.splits import NO_SCORE, NodeStats


@inline
def node_stats_of(ws: Workspace, team: Team, node: int) -> NodeStats:
    total = ws.totals[team.thread, node]
    own = ws.nodes[team.thread, node]
    return NodeStats(
        NEWTON,
        False,
        total[COUNT],
        total[WEIGHT],
        total[VALUE],
        0,
        0.0,
        ws.split_params.min_samples_leaf,
        own.min_weight,
        own.l2,
        True,
        ws.split_params.constraints.limits_values,
        own.l1,
        own.lower,
        own.upper,
        own.noise,
        own.depth == 0,
    )


@unit
def score_features(
    ws: Workspace, team: Team, output: int, node: int, first: int, stop: int, to_beat: float
) -> float:
    """The best score of features ``first..stop - 1``, which are a run or a part of one.

    Where that is below ``to_beat``, any lower score may be returned.
    """
    layout = ws.layout
    start = layout.offsets[first]
    end = layout.offsets[stop]
    if start == end:
        return NO_SCORE
    if ws.table.categorical[first] and layout.offsets[first + 1] == end:
        return scan_feature(ws, team, output, node, first, np.bool_(False))
    node_stats = node_stats_of(ws, team, node)
    if ws.split_params.random_cuts:
        best = NO_SCORE
        for feature in range(first, stop):
            best = max(best, _score_random_cut(ws, team, output, node, node_stats, feature))
        return best
    if layout.is_unbinned[first]:
        best = NO_SCORE
        for feature in range(first, stop):
            best = max(
                best, score_column(ws, team, output, node, node_stats, feature, max(best, to_beat))
            )
        return best
    if not uses(ws.table.fast_paths, FastPath.VECTOR_CUTS):
        best = NO_SCORE
        for feature in range(first, stop):
            if layout.offsets[feature] < layout.offsets[feature + 1]:
                best = max(best, scan_feature(ws, team, output, node, feature, np.bool_(False)))
        return best
    sums = ws.pool[team.first, ws.nodes[team.thread, node].slot]
    direction = direction_of(ws.split_params.constraints, first)  # Such a feature is a whole run.
    if direction and layout.default_bins[first] >= 0:
        return best_sparse_cut(node_stats, sums, start, end, layout.default_bins[first], direction)
    has_missing = layout.has_missing[first] and layout.offsets[first + 1] == end
    missing = end - 1 if has_missing else -1
    return _either_side(node_stats, sums, start, end - has_missing, missing, direction)


@routine
def _either_side(
    node_stats: NodeStats, sums: np.ndarray, start: int, stop: int, missing: int, direction: int
) -> float:
    """``best_cut``, with any rows at position ``missing`` on whichever side is better."""
    best = NO_SCORE
    for goes_left in range(2 if missing >= 0 and sums[COUNT, missing] else 1):
        on_left = missing if goes_left else -1
        best = max(best, best_cut(node_stats, sums, start, stop, on_left, direction))
    return best


@optional_unit
def _score_random_cut(
    ws: Workspace, team: Team, output: int, node: int, node_stats: NodeStats, feature: int
) -> float:
    """The score of the cut that ``scan.py`` draws. Running sums give most of them with no scan."""
    layout = ws.layout
    start = layout.offsets[feature]
    end = layout.offsets[feature + 1]
    if start == end:
        return NO_SCORE
    own = ws.nodes[team.thread, node]
    sums = ws.pool[team.first, own.slot]
    direction = direction_of(ws.split_params.constraints, feature)
    default = layout.default_bins[feature]
    uses_sums = uses(ws.table.fast_paths, FastPath.RANDOM_SUMS)
    if uses_sums and default >= 0 and ws.table.n_bins[feature] == 2:  # There is only one cut.
        return best_sparse_cut(node_stats, sums, start, end, default, direction)
    has_missing = layout.has_missing[feature]
    low = int64(0)
    high = int64(0)
    is_dense = default < 0 and not ws.table.categorical[feature]
    if is_dense and uses_sums:
        counts = sums[COUNT, start : end - has_missing]
        low = _first_at_least(counts, int64(1))
        high = _first_at_least(counts, counts[-1])
    if low >= high:
        return scan_feature(ws, team, output, node, feature, np.bool_(False))
    bits = random_bits(own.key, FIRST_CUT + feature)
    at = start + random_bin(ws.table.bin_centres[feature], low, high, bits)
    return _either_side(node_stats, sums, at, at + 1, end - 1 if has_missing else -1, direction)


@inline
def _first_at_least(ascending: np.ndarray, value: int) -> int:
    """The first position whose element reaches ``value``, or else the last position."""
    low = int64(0)
    n = len(ascending)
    while n > 1:
        half = n >> 1
        low = choose(ascending[uint64(low + half - 1)] < value, low + half, low)
        n -= half
    return low


@unit
def scan_feature(
    ws: Workspace, team: Team, output: int, node: int, feature: int, writes_split: bool
) -> float:
    """One feature's best score. With ``writes_split``, the split goes to the node table.

    The left child's totals then go to the table too, so the node must have its children.
    """
    thread = team.thread
    total = ws.totals[thread, node]
    histogram = ws.histograms[thread]
    sums = ws.pool[team.first, ws.nodes[thread, node].slot]
    order = ws.order[thread]
    if writes_split and _is_cut_by_sums(ws, feature):
        n = _merge_around_best_cut(ws, team, node, feature)
    else:
        if ws.layout.is_unbinned[feature]:
            column_histogram(ws, team, output, node, feature)
        elif ws.table.categorical[feature]:
            _copy_histogram(ws, sums, feature, histogram)
        else:
            _restore_histogram(ws, sums, total, feature, histogram)
        n = uint64(0)
        for at in range(uint64(ws.table.n_bins[feature] + 1)):
            order[n] = at
            n += uint64(histogram[at, COUNT] > 0)
    if n < 2:
        return NO_SCORE
    scratch = ScanScratch(
        order,
        ws.keys[thread],
        ws.short_keys[thread],
        ws.level_starts[thread],
        order[:0],
        total[:0],
        uses(ws.table.fast_paths, FastPath.SHORT_KEYS),
    )
    scan = HistogramScan(node_stats_of(ws, team, node), total, order[:n], histogram, scratch)
    found = search_feature(scan, ws.table, ws.split_params, feature, ws.nodes[thread, node].key)
    if writes_split:
        left = ws.totals[thread, ws.nodes[thread, node].left]
        target = ws.splits[thread, node], left, ws.sets[thread, node]
        write_split(scan, ws.table, feature, found, target)
    return found[0]


@inline
def _is_cut_by_sums(ws: Workspace, feature: int) -> bool:
    """Whether the feature's positions are the left sides of all its cuts, and were scored so."""
    if ws.table.categorical[feature] or ws.layout.default_bins[feature] >= 0:
        return False
    return uses(ws.table.fast_paths, FastPath.VECTOR_CUTS) and not ws.split_params.random_cuts


@routine
def _merge_around_best_cut(ws: Workspace, team: Team, node: int, feature: int) -> int:
    """Make a histogram of at most three bins: each side of the node's best cut, and the missing.

    Each side takes the number of its bin that is nearest to the cut. Returns how many have rows.
    """
    own = ws.nodes[team.thread, node]
    node_stats = node_stats_of(ws, team, node)
    sums = ws.pool[team.first, own.slot]
    n_bins = int64(ws.table.n_bins[feature])
    start = ws.layout.offsets[feature]
    missing = start + n_bins if ws.layout.has_missing[feature] else -1
    direction = direction_of(ws.split_params.constraints, feature)
    counts = sums[COUNT, start : start + n_bins]
    low, high = _first_at_least(counts, int64(1)), n_bins
    while high - low > 1:  # The lowest cut that has the score is in ``low..high - 1``.
        middle = (low + high) >> 1
        score = _either_side(node_stats, sums, start + low, start + middle, missing, direction)
        low, high = (low, middle) if score == own.score else (middle, high)

    histogram = ws.histograms[team.thread]
    following = _first_at_least(counts, counts[low] + 1)
    for k in range(3):
        histogram[following, k] = sums[k, start + n_bins - 1] - sums[k, start + low]
        histogram[low, k] = sums[k, start + low]
        histogram[n_bins, k] = sums[k, missing] if missing >= 0 else 0
    order = ws.order[team.thread]
    order[0] = low
    order[1] = following
    n = uint64(1) + uint64(counts[low] < counts[-1])
    order[n] = n_bins
    return n + uint64(histogram[n_bins, COUNT] > 0)


@inline
def _copy_histogram(ws: Workspace, sums: np.ndarray, feature: int, histogram: np.ndarray) -> None:
    """The sums of a categorical feature are not running ones, and it has no default bin."""
    own = slice(ws.layout.offsets[feature], ws.layout.offsets[feature + 1])
    counts, hessians, gradients = sums[COUNT, own], sums[WEIGHT, own], sums[VALUE, own]
    for k in range(3):
        histogram[ws.table.n_bins[feature], k] = 0
    for at in range(uint64(len(counts))):
        histogram[at, COUNT] = counts[at]
        histogram[at, WEIGHT] = hessians[at]
        histogram[at, VALUE] = gradients[at]


@inline
def _restore_histogram(
    ws: Workspace, sums: np.ndarray, total: np.ndarray, feature: int, histogram: np.ndarray
) -> None:
    """Undo the running sums of one feature, and fill in its default bin."""
    layout = ws.layout
    offset = layout.offsets[feature]
    default = int64(layout.default_bins[feature])
    n_bins = int64(ws.table.n_bins[feature])
    continues = layout.continues[offset : layout.offsets[feature + 1]]
    for k in range(3):
        running = sums[k, offset:]
        histogram[n_bins, k] = 0
        rest = total[k]
        previous = 0
        for position in range(len(continues)):
            # ``position_of`` is its own inverse, except for the default bin.
            at = position if default < 0 else position_of(position, default, n_bins)
            own = running[uint64(position)] - (previous & continues[uint64(position)])
            previous = running[uint64(position)]
            histogram[uint64(at), k] = own
            rest -= own
        if default >= 0:
            histogram[default, k] = rest
