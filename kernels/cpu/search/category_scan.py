"""The best set of categories in one node: of a few, by exhaustive search, and of many, by a search
whose gain is corrected for noise."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.prefix_scan import (
    ScanScratch,
    add_classes,
    best_prefix,
    class_score,
)
from gputree.kernels.cpu.search.scores import (
    NO_SCORE,
    corrected_score,
    weight_of,
)
from gputree.kernels.cpu.search.sort_bins import sort_bins, sort_by_levels
from gputree.kernels.layouts import (
    COUNT,
    NEWTON,
    VALUE,
    SplitParams,
)
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.rules.categories import (
    boosting_share,
    excess_of,
    expected_term,
    prior_weight,
    reliability,
    smoothed,
    spread_term,
)
from gputree.kernels.rules.splits import (
    ALL_SUBSETS_UP_TO,
    NodeStats,
    category_key,
    is_allowed,
)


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
                weight += add_classes(node_stats, scan_scratch, histogram, order[i])
        if is_allowed(node_stats, rows, weight):
            score = class_score(node_stats, scan_scratch, total, weight)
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
def search_exhaustively(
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
        score, position = best_prefix(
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
def _class_spreads(
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    n: int,
    prior: float,
) -> tuple[float, int]:
    """The categories' spread over all classes, and the first class that has the most of it."""
    inverse_weight = 1.0 / float(max(node_stats.weight, 1))
    inverse_noise = 1.0 / node_stats.noise
    classes = scan_scratch.classes[: node_stats.n_classes]
    spreads = scan_scratch.running
    spreads[:] = 0
    for at in scan_scratch.order[:n]:
        weight = weight_of(True, histogram[at])
        for k in classes:
            excess = excess_of(histogram[at, k], weight, float(total[k]) * inverse_weight)
            spreads[k] += spread_term(excess, smoothed(excess, weight, prior), inverse_noise)
    spread = 0.0
    widest = classes[0]
    for k in classes:
        spread += float(spreads[k])
        widest = k if spreads[k] > spreads[widest] else widest
    return spread, int64(widest)


@inline
def _rate_categories(
    params: SplitParams,
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    n: int,
) -> float:
    """Write the categories' keys, and return the share of its gain that a cut in them keeps."""
    prior = prior_weight(params, node_stats.rows, node_stats.weight)
    all_classes, k = 0.0, int64(VALUE)
    if len(total) > 3:
        all_classes, k = _class_spreads(node_stats, scan_scratch, histogram, total, n, prior)
    inverse_weight = 1.0 / float(max(node_stats.weight, 1))
    inverse_noise = 1.0 / node_stats.noise
    mean = float(total[k]) * inverse_weight
    spread = int64(0)
    expected = int64(0)
    for i in range(uint64(n)):
        at = scan_scratch.order[i]
        weight = weight_of(node_stats.by_class, histogram[at])
        excess = excess_of(histogram[at, uint64(k)], weight, mean)
        key = smoothed(excess, weight, prior)
        scan_scratch.keys[at] = key
        spread += spread_term(excess, key, inverse_noise)
        expected += expected_term(weight, inverse_weight, prior)
    share = reliability(all_classes if len(total) > 3 else float(spread), expected)
    return boosting_share(share, node_stats.is_root, n) if params.criterion == NEWTON else share


@routine
def search_corrected(
    params: SplitParams,
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    n: int,
    positions: tuple[int, int],
) -> tuple[float, int]:
    """The best of ``positions`` in the order of the categories' means, with its corrected score.

    Outside boosting, the order of their codes is tried first. It owes nothing to the target, so its
    score needs no correction, and a node that can be split always is.
    """
    order = scan_scratch.order[:n]
    by_code = scan_scratch.short_keys
    best = NO_SCORE
    best_position = 0
    for by_mean in range(int64(params.criterion == NEWTON), 2):
        share = 1.0
        if by_mean:
            if n == 2 and params.criterion != NEWTON:
                break
            share = _rate_categories(params, node_stats, scan_scratch, histogram, total, n)
            if share == 0:
                break
            sort_by_levels(order, scan_scratch.keys, by_code, scan_scratch.level_starts)
        score, position = best_prefix(
            node_stats, scan_scratch, histogram, total, positions, int64(-1), int64(0)
        )
        score = corrected_score(node_stats, score, share) if by_mean else score
        if score > best:
            best = score
            best_position = position
        elif by_mean:
            for i in range(uint64(n)):
                order[i] = by_code[i]
    return best, best_position
