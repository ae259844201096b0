"""Summaries of the rows' weights, from which the losses take their starts and their limits."""

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.statistics import order_free_mean, value_range
from gputree.kernels.layouts import Array

MIN_HESSIAN = 1e-3  # in rows of mean weight
_CANCELLING_ROWS = 200  # A leaf must outweigh the negative weight in this many average rows.
MIN_LEAVES = 8  # The least hessian leaves room for this many leaves in the first tree.


def are_equal(weights: Array | None) -> bool:
    """Whether all the rows that have any weight have the same."""
    return weights is None or weights.dtype == np.bool_


def has_weight(weights: Array | None) -> Array | None:
    return weights if are_equal(weights) else weights != 0


def has_negative(rows: Labels) -> bool:
    return not are_equal(rows.weight) and value_range(rows.weight, rows.communicator)[0] < 0


def mean_weight(rows: Labels) -> float:
    if are_equal(weights := rows.weight):
        return 1.0
    return order_free_mean(np.abs(weights[weights != 0]), None, rows.communicator)


def cancellation_floor(rows: Labels) -> float:
    """The least weight of a leaf. One whose signed weights almost cancel takes a huge step."""
    if not has_negative(rows):
        return 0.0
    weights, communicator = rows.weight[rows.weight != 0], rows.communicator
    negative = -order_free_mean(np.minimum(weights, 0.0), None, communicator)
    total = order_free_mean(weights, None, communicator) * communicator.total(len(weights))
    return min(_CANCELLING_ROWS * negative, total / MIN_LEAVES)
