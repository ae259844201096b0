"""The gain formulas. ``kernels/cuda`` repeats each, operation for operation.

A score orders the splits of one node; ``gain_of`` turns the best one into a gain.
"""

import numpy as np

from gputree.kernels.arithmetic import LOG2_E, log
from gputree.kernels.intrinsics import cross_difference
from gputree.kernels.jit import inline
from gputree.kernels.layouts import ENTROPY, NEWTON, TWO_CLASS_GINI, VALUE, WEIGHT

NO_SCORE = -1.0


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
def gain_of(criterion: int, score: float, total: np.ndarray, weight: int, l2: float) -> float:
    """Weight times the decrease of impurity; negative where a split is not to be made."""
    if criterion == ENTROPY:
        return score * LOG2_E
    if criterion == NEWTON:
        parent_score = float(total[VALUE]) * float(total[VALUE]) / (float(weight) + l2)
        gain = score - parent_score
        # A smaller gain is only rounding error.
        return gain if gain > parent_score * 2.0**-48 else NO_SCORE
    if criterion == TWO_CLASS_GINI:
        return 2.0 * score / float(weight)
    return score / float(weight)
