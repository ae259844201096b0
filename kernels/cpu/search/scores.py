"""The gain formulas. ``kernels/cuda`` repeats each, operation for operation.

A score orders the splits of one node; ``gain_of`` turns the best one into a gain.
"""

import numpy as np

from gputree.kernels.layouts import (
    ENTROPY,
    GINI,
    NEWTON,
    POISSON,
    SQUARED_ERROR,
    TWO_CLASS_GINI,
    WEIGHT,
)
from gputree.kernels.numba.intrinsics import cross_difference
from gputree.kernels.numba.jit import inline
from gputree.kernels.rules.arithmetic import LOG2_E, log
from gputree.kernels.rules.constraints import clipped, keeps_order, shrunk
from gputree.kernels.rules.splits import NO_SCORE, ROUNDING, NodeStats

_UNKNOWN = "scores.py does not know this criterion."


@inline
def variance_score(left_weight: int, left_value: int, weight: int, value: int) -> float:
    """(S_L W_R - S_R W_L)^2 / (W_L W_R). The exact difference keeps it sharp far from the mean."""
    high, low = cross_difference(left_value, weight, value, left_weight)
    excess = float(high) * 2.0**64 + float(low)
    return excess * excess / (float(left_weight) * float(weight - left_weight))


@inline
def newton_score(h_left: float, g_left: float, h_right: float, g_right: float, l2: float) -> float:
    """G_L^2 / (H_L + l2) + G_R^2 / (H_R + l2), with one division."""
    h_left = h_left + l2
    h_right = h_right + l2
    return (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)


@inline
def _decrease(hessian: float, gradient: float, step: float, l1: float) -> float:
    """Twice the fall of the second-order loss when a node takes ``step``."""
    return 2.0 * (gradient * step - l1 * abs(step)) - hessian * step * step


@inline
def own_decrease(node: NodeStats) -> float:
    """What the node achieves as a leaf, within its bounds."""
    hessian = float(node.weight) + node.l2
    gradient = float(node.value)
    step = clipped(shrunk(gradient, node.l1) / hessian, node.lower, node.upper)
    return _decrease(hessian, gradient, step, node.l1)


@inline
def bounded_score(
    node: NodeStats,
    own: float,
    direction: int,
    h_left: float,
    g_left: float,
    h_right: float,
    g_right: float,
) -> float:
    """The gain of a cut whose steps are shrunk and clipped. ``own`` is ``own_decrease(node)``."""
    h_left = h_left + node.l2
    h_right = h_right + node.l2
    inverse = 1.0 / (h_left * h_right)
    left = clipped(shrunk(g_left, node.l1) * h_right * inverse, node.lower, node.upper)
    right = clipped(shrunk(g_right, node.l1) * h_left * inverse, node.lower, node.upper)
    both = _decrease(h_left, g_left, left, node.l1) + _decrease(h_right, g_right, right, node.l1)
    gain = both - own
    is_ordered = (left != right) & ((right - left) * direction >= 0)
    return gain if is_ordered & (gain > abs(own) * ROUNDING) else NO_SCORE


@inline
def poisson_score(left_weight: int, left_value: int, weight: int, value: int) -> float:
    """The fall of half the Poisson deviance. Each side needs a positive mean."""
    right_value = value - left_value
    if left_value <= 0 or right_value <= 0:
        return NO_SCORE
    mean = float(value) / float(weight)
    left = float(left_value) * log(float(left_value) / float(left_weight) / mean)
    right = float(right_value) * log(float(right_value) / float(weight - left_weight) / mean)
    return max(left + right, 0.0)


@inline
def gini_term(left: int, total: int, left_weight: float, right_weight: float) -> float:
    """One class's part of the score's numerator; the denominator is W_L W_R."""
    excess = float(left) * right_weight - float(total - left) * left_weight
    return excess * excess


@inline
def x_log_x(count: int) -> float:
    return float(count) * log(float(count)) if count > 1 else 0.0


@inline
def weight_of(by_class: bool, bin_stats: np.ndarray) -> int:
    if not by_class:
        return bin_stats[WEIGHT]
    weight = 0
    for k in range(1, len(bin_stats)):
        weight += bin_stats[k]
    return weight


@inline
def information(bin_stats: np.ndarray, weight: int) -> float:
    """Weight times entropy, in nats."""
    terms = 0.0
    for k in range(1, len(bin_stats)):
        terms += x_log_x(bin_stats[k])
    return x_log_x(weight) - terms


@inline
def pair_score(node: NodeStats, own: float, direction: int, weight: int, value: int) -> float:
    """The score of a cut whose left child has this weight and value."""
    if node.criterion == NEWTON:
        h, g = float(weight), float(value)
        h_right, g_right = float(node.weight - weight), float(node.value - value)
        if node.limits_values:
            return bounded_score(node, own, direction, h, g, h_right, g_right)
        return newton_score(h, g, h_right, g_right, node.l2)
    if not keeps_order(node, direction, weight, value):
        return NO_SCORE
    if (node.criterion == SQUARED_ERROR) | (node.criterion == TWO_CLASS_GINI):
        return variance_score(weight, value, node.weight, node.value)
    if node.criterion == POISSON:
        return poisson_score(weight, value, node.weight, node.value)
    raise NotImplementedError(_UNKNOWN)


@inline
def class_score(
    node: NodeStats, classes: np.ndarray, left: np.ndarray, total: np.ndarray, weight: int
) -> float:
    """The score of a cut whose left child has these class weights, and this weight in all."""
    on_left = on_right = 0.0
    if node.criterion == GINI:
        left_weight = float(weight)
        right_weight = float(node.weight - weight)
        for i in range(node.n_classes):
            on_left += gini_term(left[classes[i]], total[classes[i]], left_weight, right_weight)
        return on_left / (left_weight * right_weight)
    if node.criterion == ENTROPY:
        for i in range(node.n_classes):
            on_left += x_log_x(left[classes[i]])
            on_right += x_log_x(total[classes[i]] - left[classes[i]])
        remaining = (x_log_x(weight) - on_left) + (x_log_x(node.weight - weight) - on_right)
        return max(node.information - remaining, 0.0)
    raise NotImplementedError(_UNKNOWN)


@inline
def _parent_score(node: NodeStats) -> float:
    return float(node.value) * float(node.value) / (float(node.weight) + node.l2)


@inline
def corrected_score(node: NodeStats, score: float, share: float) -> float:
    """The score of a cut that has only ``share`` of the gain that ``score`` stands for."""
    if score < 0:
        return NO_SCORE
    no_gain = _parent_score(node) if node.criterion == NEWTON and not node.limits_values else 0.0
    return no_gain + share * (score - no_gain)


@inline
def gain_of(node: NodeStats, score: float) -> float:
    """Weight times the decrease of impurity; negative where a split is not to be made."""
    criterion = node.criterion
    if criterion == ENTROPY:
        return score * LOG2_E
    if criterion == POISSON or (criterion == NEWTON and node.limits_values):
        return score
    if criterion == NEWTON:
        parent_score = _parent_score(node)
        gain = score - parent_score
        return gain if gain > parent_score * ROUNDING else NO_SCORE
    if criterion == TWO_CLASS_GINI:
        return 2.0 * score / float(node.weight)
    if (criterion == GINI) | (criterion == SQUARED_ERROR):
        return score / float(node.weight)
    raise NotImplementedError(_UNKNOWN)
