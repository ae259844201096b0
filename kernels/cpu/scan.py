"""The best split of one node on one feature, from that feature's histogram.

Every kind of split is a prefix of an order of the node's occupied bins: ascending for a numeric
feature, and sorted, shuffled or picked for a categorical one. Cut ``2 p`` sends positions 0 to p
left; cut ``2 p + 1`` sends a numeric feature's missing rows with them. The lowest cut wins a tie.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.arithmetic import FIRST_CUT, below, random_bits, unit_interval
from gputree.kernels.constraints import direction_of, keeps_order
from gputree.kernels.cpu.scores import (
    NO_SCORE,
    bounded_score,
    gain_of,
    gini_term,
    information,
    newton_score,
    own_decrease,
    poisson_score,
    variance_score,
    weight_of,
    x_log_x,
)
from gputree.kernels.cpu.sort_bins import sort_bins
from gputree.kernels.cpu.views import BinnedView
from gputree.kernels.intrinsics import choose, mask_of
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import (
    COUNT,
    ENTROPY,
    NEWTON,
    POISSON,
    VALUE,
    WEIGHT,
    SplitParams,
)
from gputree.kernels.split_rules import (
    ALL_SUBSETS_UP_TO,
    NodeStats,
    category_key,
    is_allowed,
    missing_goes_left,
    random_point,
)


class ScanScratch(NamedTuple):
    """One thread's working memory."""

    order: np.ndarray  # uint32 [bins]: the occupied bins
    keys: np.ndarray  # float64 [bins]: what categories are sorted by
    short_keys: np.ndarray  # int32 [bins]: for ``sort_bins``
    classes: np.ndarray  # uint32 [width]: where the node's classes are in a bin's sums
    running: np.ndarray  # int64 [width]: the left child's sums during a scan


@kernel
def new_scan_scratch(histogram_length: int, width: int) -> ScanScratch:
    order = np.empty(histogram_length, np.uint32)
    classes = np.empty(width, np.uint32)
    short_keys = np.empty(histogram_length, np.int32)
    return ScanScratch(
        order, np.empty(histogram_length), short_keys, classes, np.empty(width, np.int64)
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
    )


@inline
def _pair_score(
    node_stats: NodeStats, own: float, direction: int, weight: int, value: int
) -> float:
    """The score of a cut whose left child has this weight and value."""
    if node_stats.criterion == NEWTON:
        h_right = float(node_stats.weight - weight)
        g_right = float(node_stats.value - value)
        if node_stats.limits_values:
            return bounded_score(
                node_stats, own, direction, float(weight), float(value), h_right, g_right
            )
        return newton_score(float(weight), float(value), h_right, g_right, node_stats.l2)
    if not keeps_order(node_stats, direction, weight, value):
        return NO_SCORE
    if node_stats.criterion == POISSON:
        return poisson_score(weight, value, node_stats.weight, node_stats.value)
    return variance_score(weight, value, node_stats.weight, node_stats.value)


@inline
def _scan_pairs(
    node_stats: NodeStats,
    histogram: np.ndarray,
    order: np.ndarray,
    first: int,
    stop: int,
    extra: int,
    direction: int,
) -> tuple[float, int]:
    """The best of positions ``first..stop - 1``, with bin ``extra``, if any, on the left."""
    own = own_decrease(node_stats) if node_stats.limits_values else 0.0
    rows = 0
    weight = 0
    value = 0
    if extra >= 0:
        rows = histogram[extra, COUNT]
        weight = histogram[extra, WEIGHT]
        value = histogram[extra, VALUE]
    best = NO_SCORE
    best_position = 0
    for position in range(stop):
        at = order[position]
        rows += histogram[at, COUNT]
        weight += histogram[at, WEIGHT]
        value += histogram[at, VALUE]
        if position >= first and is_allowed(node_stats, rows, weight):
            score = _pair_score(node_stats, own, direction, weight, value)
            best_position += (position - best_position) & int64(mask_of(score > best))
            best = score if score > best else best
    return best, best_position


@inline
def _add_classes(
    node_stats: NodeStats, scan_scratch: ScanScratch, histogram: np.ndarray, at: int
) -> int:
    """Add a bin to the running sums, and return its weight."""
    weight = 0
    for i in range(node_stats.n_classes):
        k = scan_scratch.classes[i]
        weight += histogram[at, k]
        scan_scratch.running[k] += histogram[at, k]
    return weight


@inline
def _class_score(
    node_stats: NodeStats, scan_scratch: ScanScratch, total: np.ndarray, weight: int
) -> float:
    left = scan_scratch.running
    classes = scan_scratch.classes
    if node_stats.criterion == ENTROPY:
        on_left = 0.0
        on_right = 0.0
        for i in range(node_stats.n_classes):
            on_left += x_log_x(left[classes[i]])
            on_right += x_log_x(total[classes[i]] - left[classes[i]])
        remaining = (x_log_x(weight) - on_left) + (x_log_x(node_stats.weight - weight) - on_right)
        return max(node_stats.information - remaining, 0.0)
    left_weight = float(weight)
    right_weight = float(node_stats.weight - weight)
    terms = 0.0
    for i in range(node_stats.n_classes):
        terms += gini_term(left[classes[i]], total[classes[i]], left_weight, right_weight)
    return terms / (left_weight * right_weight)


@inline
def _scan(
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    positions: tuple[int, int],
    extra: int,
    direction: int,
) -> tuple[float, int]:
    first, stop = positions
    if not node_stats.by_class:
        return _scan_pairs(node_stats, histogram, scan_scratch.order, first, stop, extra, direction)
    scan_scratch.running[:] = 0
    rows = 0
    weight = 0
    if extra >= 0:
        rows = histogram[extra, COUNT]
        weight = _add_classes(node_stats, scan_scratch, histogram, extra)
    best = NO_SCORE
    best_position = 0
    for position in range(stop):
        at = scan_scratch.order[position]
        rows += histogram[at, COUNT]
        weight += _add_classes(node_stats, scan_scratch, histogram, at)
        is_cut = position >= first and is_allowed(node_stats, rows, weight)
        if is_cut and keeps_order(node_stats, direction, weight, scan_scratch.running[VALUE]):
            score = _class_score(node_stats, scan_scratch, total, weight)
            best_position += (position - best_position) & int64(mask_of(score > best))
            best = score if score > best else best
    return best, best_position


@inline
def _sort_by_share(
    node_stats: NodeStats, scan_scratch: ScanScratch, histogram: np.ndarray, n: int, k: int
) -> None:
    """Sort the categories by their sum number ``k``, divided by their weight."""
    for at in scan_scratch.order[:n]:
        weight = weight_of(node_stats.by_class, histogram[at])
        scan_scratch.keys[at] = category_key(histogram[at, k], weight, node_stats.l2)
    sort_bins(scan_scratch.order[:n], scan_scratch.keys, scan_scratch.short_keys)


@inline
def _best_subset(
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    n: int,
) -> tuple[float, int]:
    """Try every subset that leaves the last bin on the right; the lowest mask wins a tie."""
    order = scan_scratch.order
    best = NO_SCORE
    best_mask = 0
    for mask in range(1, 1 << (n - 1)):
        scan_scratch.running[:] = 0
        rows = 0
        weight = 0
        for i in range(n - 1):
            if mask >> i & 1:
                rows += histogram[order[i], COUNT]
                weight += _add_classes(node_stats, scan_scratch, histogram, order[i])
        if is_allowed(node_stats, rows, weight):
            score = _class_score(node_stats, scan_scratch, total, weight)
            if score > best:
                best = score
                best_mask = mask
    n_left = 0
    for i in range(n - 1):
        if best_mask >> i & 1:
            order[n_left], order[i] = order[i], order[n_left]
            n_left += 1
    return best, n_left - 1


@routine
def _scan_categories(
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    n: int,
    n_non_missing: int,
) -> tuple[float, int]:
    """Missing counts as a category here. The lowest class wins a tie between classes' orders."""
    two_classes = len(total) == 3
    if not two_classes and n_non_missing <= ALL_SUBSETS_UP_TO:
        return _best_subset(node_stats, scan_scratch, histogram, total, n)
    best = NO_SCORE
    best_position = 0
    best_stat = int64(VALUE)
    for i in range(node_stats.n_classes if node_stats.by_class and not two_classes else 1):
        stat = int64(VALUE) if two_classes else int64(scan_scratch.classes[i])
        _sort_by_share(node_stats, scan_scratch, histogram, n, stat)
        score, position = _scan(
            node_stats, scan_scratch, histogram, total, (int64(0), n - 1), int64(-1), int64(0)
        )
        if score > best:
            best = score
            best_position = position
            best_stat = stat
    if not two_classes:
        _sort_by_share(node_stats, scan_scratch, histogram, n, best_stat)
    return best, best_position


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
    if categorical and not params.random_cuts:
        score, position = _scan_categories(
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
        score, position = _scan(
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
