"""Scoring the cuts of one order of a node's occupied bins. A cut sends a prefix of it left."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gputree.kernels.cpu.search.scores import (
    NO_SCORE,
    bounded_score,
    gini_term,
    newton_score,
    own_decrease,
    poisson_score,
    variance_score,
    x_log_x,
)
from gputree.kernels.layouts import (
    COUNT,
    ENTROPY,
    NEWTON,
    POISSON,
    VALUE,
    WEIGHT,
)
from gputree.kernels.numba.intrinsics import mask_of
from gputree.kernels.numba.jit import inline, kernel
from gputree.kernels.rules.categories import (
    MAX_LEVELS,
)
from gputree.kernels.rules.constraints import keeps_order
from gputree.kernels.rules.splits import (
    NodeStats,
    is_allowed,
)


class ScanScratch(NamedTuple):
    """One thread's working memory."""

    order: np.ndarray  # uint32 [bins]: the occupied bins
    keys: np.ndarray  # float64 [bins]: what categories are sorted by
    short_keys: np.ndarray  # int32 [bins]: for ``sort_bins``
    level_starts: np.ndarray  # int32 [MAX_LEVELS]: for ``sort_by_levels``
    classes: np.ndarray  # uint32 [width]: where the node's classes are in a bin's sums
    running: np.ndarray  # int64 [width]: the left child's sums during a scan


@kernel
def new_scan_scratch(histogram_length: int, width: int) -> ScanScratch:
    return ScanScratch(
        np.empty(histogram_length, np.uint32),
        np.empty(histogram_length),
        np.empty(histogram_length, np.int32),
        np.empty(MAX_LEVELS, np.int32),
        np.empty(width, np.uint32),
        np.empty(width, np.int64),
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
def add_classes(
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
def class_score(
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
def best_prefix(
    node_stats: NodeStats,
    scan_scratch: ScanScratch,
    histogram: np.ndarray,
    total: np.ndarray,
    positions: tuple[int, int],
    extra: int,
    direction: int,
) -> tuple[float, int]:
    """The best score and its position, in the order that ``scan_scratch`` holds."""
    first, stop = positions
    if not node_stats.by_class:
        return _scan_pairs(node_stats, histogram, scan_scratch.order, first, stop, extra, direction)
    scan_scratch.running[:] = 0
    rows = 0
    weight = 0
    if extra >= 0:
        rows = histogram[extra, COUNT]
        weight = add_classes(node_stats, scan_scratch, histogram, extra)
    best = NO_SCORE
    best_position = 0
    for position in range(stop):
        at = scan_scratch.order[position]
        rows += histogram[at, COUNT]
        weight += add_classes(node_stats, scan_scratch, histogram, at)
        is_cut = position >= first and is_allowed(node_stats, rows, weight)
        if is_cut and keeps_order(node_stats, direction, weight, scan_scratch.running[VALUE]):
            score = class_score(node_stats, scan_scratch, total, weight)
            best_position += (position - best_position) & int64(mask_of(score > best))
            best = score if score > best else best
    return best, best_position
