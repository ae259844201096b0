"""The best split of one node on one feature, from that feature's histogram.

Every kind of split is a prefix of an order of the node's occupied bins: ascending for a numeric
feature, and sorted, shuffled or picked for a categorical one. Cut ``2 p`` sends positions 0 to p
left; cut ``2 p + 1`` sends a numeric feature's missing rows with them. The lowest cut wins a tie.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.category_scan import search_corrected, search_exhaustively
from gputree.kernels.cpu.search.prefix_scan import ScanScratch, best_prefix
from gputree.kernels.cpu.search.scores import (
    NO_SCORE,
    gain_of,
    information,
    weight_of,
)
from gputree.kernels.cpu.search.sort_bins import sort_bins
from gputree.kernels.cpu.views import BinnedView
from gputree.kernels.layouts import (
    COUNT,
    ENTROPY,
    VALUE,
    SplitParams,
)
from gputree.kernels.numba.intrinsics import choose
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.rules.arithmetic import FIRST_CUT, below, random_bits, unit_interval
from gputree.kernels.rules.categories import is_corrected, noise_of
from gputree.kernels.rules.constraints import direction_of
from gputree.kernels.rules.splits import (
    NodeStats,
    missing_goes_left,
    random_point,
)


@inline
def describe_node(
    params: SplitParams, node: Record, total: np.ndarray, classes: np.ndarray
) -> NodeStats:
    weight = weight_of(params.stats.by_class, total)
    n_classes = 0
    nats = 0.0
    if params.stats.by_class:
        for k in range(1, len(total)):
            classes[n_classes] = k
            n_classes += (total[k] > 0) | params.stats.signed
        if params.criterion == ENTROPY:
            nats = information(total, weight)
    noise = 0.0
    if params.max_exhaustive:
        squares = node.squares, node.square_fractions
        noise = noise_of(params, total[COUNT], weight, total[VALUE], squares)
    return NodeStats(
        params.criterion,
        params.stats.by_class,
        total[COUNT],
        weight,
        total[VALUE],
        n_classes,
        nats,
        params.min_samples_leaf,
        node.min_weight,
        node.l2,
        params.missing_follows_count,
        params.constraints.limits_values,
        node.l1,
        node.lower,
        node.upper,
        noise,
        node.depth == 0,
    )


@inline
def random_bin(bin_centres: np.ndarray, low: int, high: int, bits: int) -> int:
    """The last of bins ``low..high - 1`` whose centre is at most a uniform point between them."""
    point = random_point(bin_centres[low], bin_centres[high], bits)
    n = high - low
    while n > 1:
        half = n >> 1
        low = choose(bin_centres[uint64(low + half)] <= point, low + half, low)
        n -= half
    return low


@inline
def search_feature(
    table: BinnedView,
    params: SplitParams,
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    n: int,
    feature: int,
    key: int,
) -> tuple[float, int, int]:
    """Score the splits of the ``n`` occupied bins, two or more, that ``scan_scratch.order`` lists.

    Returns the best score, its cut and, for a random cut, the last bin on the left, or else -1.
    """
    order = scan_scratch.order
    missing = int64(table.n_bins[feature])
    n_non_missing = n - (order[n - 1] == missing)
    categorical = table.categorical[feature]
    if is_corrected(params, categorical, missing):
        positions = int64(0), n - 1
        if params.random_cuts:
            drawn = below(random_bits(key, FIRST_CUT + feature), n - 1)
            positions = int64(drawn), int64(drawn) + 1
        score, position = search_corrected(
            params, node_stats, scan_scratch, histogram, total, n, positions
        )
        return score, 2 * position, -1
    if categorical and not params.random_cuts:
        score, position = search_exhaustively(
            node_stats, scan_scratch, histogram, total, n, n_non_missing
        )
        return score, 2 * position, -1

    first = int64(0)
    stop = n - 1
    drawn_bin = int64(-1)
    if params.random_cuts:
        bits = random_bits(key, FIRST_CUT + feature)
        if categorical:
            for at in order[:n]:
                scan_scratch.keys[at] = unit_interval(random_bits(bits, at))
            sort_bins(order[:n], scan_scratch.keys, scan_scratch.short_keys)
            first = below(bits, n - 1)
        elif n_non_missing > 1:
            low, high = int64(order[0]), int64(order[n_non_missing - 1])
            drawn_bin = random_bin(table.bin_centres[feature], low, high, bits)
            for position in range(1, n_non_missing):
                first += order[position] <= drawn_bin
        stop = first + 1

    best = NO_SCORE
    best_cut = 0
    direction = direction_of(params.constraints, feature)
    for side in range(1 if categorical or n_non_missing == n else 2):
        positions = (first, min(stop, n_non_missing - 1) if side else stop)
        extra = missing if side else int64(-1)
        score, position = best_prefix(
            node_stats, scan_scratch, histogram, total, positions, extra, direction
        )
        if score > best or (score == best and 2 * position + side < best_cut):
            best = score
            best_cut = 2 * position + side
    return best, best_cut, drawn_bin


@inline
def write_set(
    members: np.ndarray, missing: int, order: np.ndarray, n_left: int, missing_left: bool
) -> None:
    """The left bins are the first of ``order``. Bins that it lacks go where missing values go."""
    members[:] = 0
    if missing_left:
        members[: missing >> 5] = 0xFFFFFFFF
        members[missing >> 5] = (2 << (missing & 31)) - 1
    for at in order[n_left:] if missing_left else order[:n_left]:
        members[at >> 5] ^= 1 << (at & 31)


@inline
def write_split(
    table: BinnedView,
    params: SplitParams,
    node_stats: NodeStats,
    order: np.ndarray,
    histogram: np.ndarray,
    feature: int,
    found: tuple[float, int, int],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Write what ``search_feature`` found as a split, its left sums and its set of bins.

    ``order`` lists the occupied bins, and no others.
    The split's gain holds the score until ``score_to_gain``.
    """
    score, cut, drawn_bin = found
    split, left, members = best_split
    n_left = (cut >> 1) + 1
    missing = table.n_bins[feature]
    missing_left = cut & 1
    for k in range(len(left)):
        left[k] = histogram[missing, k] if missing_left else 0
    for at in order[:n_left]:
        missing_left |= at == missing
        for k in range(len(left)):
            left[k] += histogram[at, k]
    if histogram[missing, COUNT] == 0:
        missing_left = missing_goes_left(
            node_stats, left[COUNT], weight_of(node_stats.by_class, left)
        )

    split.gain = score
    split.feature = feature
    split.missing_left = missing_left
    if table.categorical[feature]:
        split.threshold_bin = 0
        split.next_bin = 0
        write_set(members, missing, order, n_left, missing_left)
    elif drawn_bin >= 0:
        split.threshold_bin = drawn_bin
        split.next_bin = drawn_bin + 1
    else:
        split.threshold_bin = order[n_left - 1]
        split.next_bin = order[n_left]


@inline
def score_to_gain(node_stats: NodeStats, split: Record) -> None:
    """Turn the best score into a gain."""
    if split.feature >= 0:
        split.gain = gain_of(node_stats, split.gain)
        if split.gain < 0:
            split.feature = -1
