"""The ``Scan`` of the back end's own histograms, whose sums ``layouts.py`` describes."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.cpu.search.scores import (
    class_score,
    corrected_score,
    gain_of,
    information,
    own_decrease,
    pair_score,
    weight_of,
)
from gputree.kernels.layouts import COUNT, ENTROPY, NEWTON, VALUE, WEIGHT, SplitParams
from gputree.kernels.numba.intrinsics import mask_of
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.numba.methods import with_methods
from gputree.kernels.numba.units import optional_unit, unit
from gputree.kernels.rules import categories
from gputree.kernels.rules.categories import excess_of, noise_of, smoothed, spread_term
from gputree.kernels.rules.constraints import keeps_order
from gputree.kernels.rules.splits import (
    NO_SCORE,
    NodeStats,
    category_key,
    is_allowed,
    missing_goes_left,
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
def score_to_gain(node_stats: NodeStats, split: Record) -> None:
    """Turn the best score into a gain."""
    if split.feature >= 0:
        split.gain = gain_of(node_stats, split.gain)
        if split.gain < 0:
            split.feature = -1


@with_methods
class HistogramScan(NamedTuple):
    node: NodeStats
    total: np.ndarray  # int64 [width]
    order: np.ndarray
    sums: np.ndarray
    scratch: ScanScratch

    @inline
    def best_cut(self, first: int, stop: int, missing: int, direction: int) -> tuple[float, int]:
        best = NO_SCORE
        best_cut = int64(0)
        for side in range(1 if missing < 0 else 2):
            extra = missing if side else int64(-1)
            if self.node.by_class:
                score, position = self._scan_classes(first, stop, extra, direction)
            else:
                score, position = self._scan_pairs(first, stop, extra, direction)
            if score > best or (score == best and 2 * position + side < best_cut):
                best = score
                best_cut = 2 * position + side
        return best, best_cut

    @unit
    def _scan_pairs(self, first: int, stop: int, extra: int, direction: int) -> tuple[float, int]:
        """The best of positions ``first..stop - 1``, with bin ``extra``, if any, on the left."""
        node, _, order, sums, _ = self
        own = own_decrease(node) if node.limits_values else 0.0
        rows = weight = value = int64(0)
        if extra >= 0:
            rows, weight, value = sums[extra, COUNT], sums[extra, WEIGHT], sums[extra, VALUE]
        best = NO_SCORE
        best_position = 0
        for position in range(stop):
            at = order[position]
            rows += sums[at, COUNT]
            weight += sums[at, WEIGHT]
            value += sums[at, VALUE]
            if position >= first and is_allowed(node, rows, weight):
                score = pair_score(node, own, direction, weight, value)
                best_position += (position - best_position) & int64(mask_of(score > best))
                best = score if score > best else best
        return best, best_position

    @optional_unit
    def _scan_classes(self, first: int, stop: int, extra: int, direction: int) -> tuple[float, int]:
        node, total, order, sums, scratch = self
        classes, left = scratch.classes, scratch.left
        left[:] = 0
        rows = weight = int64(0)
        if extra >= 0:
            rows = sums[extra, COUNT]
            weight = _add_classes(node, classes, left, sums, extra, int64(1))
        best = NO_SCORE
        best_position = 0
        for position in range(stop):
            at = int64(order[position])
            rows += sums[at, COUNT]
            weight += _add_classes(node, classes, left, sums, at, int64(1))
            is_cut = position >= first and is_allowed(node, rows, weight)
            if is_cut and keeps_order(node, direction, weight, left[VALUE]):
                score = class_score(node, classes, left, total, weight)
                best_position += (position - best_position) & int64(mask_of(score > best))
                best = score if score > best else best
        return best, best_position

    @inline
    def move(self, at: int, sign: int) -> None:
        """This and ``score`` serve only sums by class, since sorting is exact for the others."""
        node, _, _, sums, scratch = self
        scratch.left[COUNT] += sign * sums[at, COUNT]
        _add_classes(node, scratch.classes, scratch.left, sums, int64(at), sign)

    @inline
    def score(self) -> float:
        node, total, _, _, scratch = self
        weight = weight_of(node.by_class, scratch.left)
        if not is_allowed(node, scratch.left[COUNT], weight):
            return NO_SCORE
        return class_score(node, scratch.classes, scratch.left, total, weight)

    @inline
    def is_sorting_exact(self) -> bool:
        return len(self.total) == 3

    @inline
    def n_sort_keys(self) -> int:
        return 1 if len(self.total) == 3 else self.node.n_classes

    @inline
    def sort_key(self, at: int, k: int) -> float:
        node, total, _, sums, scratch = self
        column = int64(VALUE) if len(total) == 3 else int64(scratch.classes[k])
        return category_key(sums[at, column], weight_of(node.by_class, sums[at]), node.l2)

    @inline
    def rate_categories(self, params: SplitParams) -> float:
        node, total, order, sums, scratch = self
        prior = categories.prior_weight(params, node.rows, node.weight)
        inverse_weight = 1.0 / float(max(node.weight, 1))
        inverse_noise = 1.0 / node.noise
        all_classes, k = 0.0, int64(VALUE)
        if len(total) > 3:
            all_classes, k = self._class_spreads(prior, inverse_weight, inverse_noise)
        mean = float(total[k]) * inverse_weight
        spread = expected = int64(0)
        for i in range(uint64(len(order))):
            at = order[i]
            weight = weight_of(node.by_class, sums[at])
            excess = excess_of(sums[at, uint64(k)], weight, mean)
            key = smoothed(excess, weight, prior)
            scratch.keys[at] = key
            spread += spread_term(excess, key, inverse_noise)
            expected += categories.expected_term(weight, inverse_weight, prior)
        share = categories.reliability(all_classes if len(total) > 3 else float(spread), expected)
        if node.criterion == NEWTON:
            return categories.boosting_share(share, node.is_root, len(order))
        return share

    @optional_unit
    def _class_spreads(
        self, prior: float, inverse_weight: float, inverse_noise: float
    ) -> tuple[float, int]:
        """The categories' spread over all classes, and the first class that has the most of it."""
        node, total, order, sums, scratch = self
        classes = scratch.classes[: node.n_classes]
        spreads = scratch.left
        spreads[:] = 0
        for at in order:
            weight = weight_of(True, sums[at])
            for k in classes:
                excess = excess_of(sums[at, k], weight, float(total[k]) * inverse_weight)
                spreads[k] += spread_term(excess, smoothed(excess, weight, prior), inverse_noise)
        spread = 0.0
        widest = classes[0]
        for k in classes:
            spread += float(spreads[k])
            widest = k if spreads[k] > spreads[widest] else widest
        return spread, int64(widest)

    @inline
    def corrected(self, score: float, share: float) -> float:
        return corrected_score(self.node, score, share)

    @inline
    def missing_goes_left(self, left: np.ndarray) -> bool:
        return missing_goes_left(self.node, left[COUNT], weight_of(self.node.by_class, left))


@inline
def _add_classes(
    node: NodeStats, classes: np.ndarray, left: np.ndarray, sums: np.ndarray, at: int, sign: int
) -> int:
    """Add a bin's class weights to ``left``, or subtract them. Return the bin's weight."""
    weight = 0
    for i in range(node.n_classes):
        k = classes[i]
        weight += sums[uint64(at), k]
        left[k] += sign * sums[uint64(at), k]
    return weight
