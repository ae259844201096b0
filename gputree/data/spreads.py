"""Putting several numeric outputs on one scale, so that none decides a tree by its unit."""

import math
from functools import partial

import numpy as np

from gputree.criteria import Criterion
from gputree.data.statistics import greatest_size, order_free_mean, relative_weights

_LEAST_SCALE = 1e-300


def output_scales(
    targets: np.ndarray, weights: np.ndarray | None, criterion: Criterion
) -> np.ndarray:
    """What to divide each column of ``targets`` by, for all to have the same spread.

    That spread is the mean of their own, so outputs that are alike already keep their units.
    """
    shares = relative_weights(None if weights is None else np.abs(weights))
    spreads = np.array([_spread(column, shares, criterion) for column in targets.T])
    scales = np.ones(len(spreads))
    if not (varies := spreads > 0).any():
        return scales
    sizes = spreads[varies] / spreads.max()
    if criterion.gain_power == 2:
        mean = math.sqrt(order_free_mean(sizes * sizes, None))
    else:
        mean = order_free_mean(sizes, None)
    scales[varies] = np.maximum(sizes / mean, _LEAST_SCALE)
    return scales


def _spread(column: np.ndarray, shares: np.ndarray | None, criterion: Criterion) -> float:
    """It is in the unit of the column, and follows the impurity of a tree's root."""
    if column.min() == column.max():
        return 0.0
    unit = greatest_size(column)  # so that no square overflows
    values = column / unit
    mean = order_free_mean(values, shares)
    assert criterion.spread is not None
    average = partial(order_free_mean, weights=shares)
    return unit * criterion.spread(np.abs(values - mean), mean, average)
