"""Summaries of the rows' weights, from which the losses take their starts and their limits."""

import math

import numpy as np

from gputree.data.statistics import order_free_mean, wide_weights
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array

MIN_HESSIAN = 1e-3  # in rows of mean weight
_CANCELLING_ROWS = 200  # A leaf must outweigh the negative weight in this many average rows.
MIN_LEAVES = 8  # The least hessian leaves room for this many leaves in the first tree.


def are_equal(weights: Array | None) -> bool:
    """Whether all the rows that have any weight have the same."""
    return weights is None or weights.dtype == np.bool_


def has_weight(weights: Array | None) -> Array | None:
    return weights if are_equal(weights) else weights != 0


def mean_weight(weights: Array | None) -> float:
    if weights is None or are_equal(weights):
        return 1.0
    return order_free_mean(np.abs(weights[weights != 0]), None)


def cancellation_floor(weights: Array | None) -> float:
    """The least weight of a leaf. One whose signed weights almost cancel takes a huge step."""
    if weights is None or are_equal(weights) or weights.min() >= 0:
        return 0.0
    weights = weights[weights != 0]
    negative = -order_free_mean(np.minimum(weights, 0.0), None)
    total = order_free_mean(weights, None) * len(weights)
    return min(_CANCELLING_ROWS * negative, total / MIN_LEAVES)


def weighted_quantile(
    backend: Backend, values: Array, weights: Array | None, share: float
) -> np.ndarray:
    """The least value at which the running weight reaches ``share`` of the total: float64 [1]."""
    if weights is None or are_equal(weights):
        values = values if weights is None else values[weights]
        rank = np.array([max(1, math.ceil(share * len(values)))])
        one_leaf = np.zeros_like(values, np.int32)
        return backend.leaf_quantiles(one_leaf, values, one_leaf + 1, rank) + 0.0
    order = np.argsort(values)
    cumulative = np.cumsum(wide_weights(np.abs(weights), len(values))[0][order])
    total = int(cumulative[-1])
    place = np.count_nonzero(cumulative < min(max(1, math.ceil(share * total)), total))
    return np.array([float(values[order[place]])]) + 0.0
