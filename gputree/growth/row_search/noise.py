"""The correction of ``kernels/rules/categories.py``, over all the columns of a node's sums."""

import numpy as np
from numba import int64

from gputree.growth.row_search.sides import FIRST_COLUMN, Sides
from gputree.kernels.layouts import ABSOLUTE_ERROR, COUNT, WEIGHT, SplitParams
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.rules.categories import (
    excess_of,
    expected_term,
    fraction_scale,
    noise_from_squares,
    prior_weight,
    reliability,
    smoothed,
    spread_term,
)


@inline
def _has_classes(sides: Sides) -> bool:
    return len(sides.total) > FIRST_COLUMN + len(sides.units)


@inline
def _excess(sides: Sides, k: int, amount: int, weight: int) -> float:
    """``excess_of`` in column ``k``, in a unit that all the columns share."""
    excess = excess_of(amount, weight, float(sides.total[k]) / float(max(sides.total[WEIGHT], 1)))
    if _has_classes(sides) or sides.criterion == ABSOLUTE_ERROR:
        return excess
    return excess * sides.units[k - FIRST_COLUMN]


@inline
def _row_square(sides: Sides, i: int) -> float:
    weight = sides.weights[i]
    per_output = (len(sides.total) - FIRST_COLUMN) // len(sides.units)
    square = 0.0
    for k in range(FIRST_COLUMN, len(sides.total)):
        j = (k - FIRST_COLUMN) // per_output
        if sides.criterion == ABSOLUTE_ERROR:
            amount = sides.signs[i, j]
        else:
            amount = sides.amounts[i, j] * (sides.columns[i, j] == k)
        square += _excess(sides, k, amount, weight) ** 2
    return square


@routine
def node_noise(params: SplitParams, sides: Sides) -> float:
    """Squares are added as integer shares of the greatest, so the rows' order cannot matter."""
    n = len(sides.weights)
    greatest = 0.0
    for i in range(n):
        greatest = max(greatest, _row_square(sides, i))
    scale = fraction_scale(n)
    total = int64(0)
    for i in range(n if greatest else 0):
        total += int64(_row_square(sides, i) / greatest * scale)
    return noise_from_squares(params, float(total) / scale * greatest, n, sides.total[WEIGHT])


@routine
def rate_categories(
    params: SplitParams,
    sides: Sides,
    noise: float,
    sums: np.ndarray,
    order: np.ndarray,
    keys: np.ndarray,
) -> float:
    """Write the categories' keys in the column where they differ most. Return their reliability."""
    prior = prior_weight(params, sides.total[COUNT], sides.total[WEIGHT])
    spread = 0.0
    widest, widest_spread = int64(FIRST_COLUMN), int64(-1)
    for k in range(FIRST_COLUMN, len(sides.total)):
        own = int64(0)
        for at in order:
            excess = _excess(sides, k, sums[at, k], sums[at, WEIGHT])
            own += spread_term(excess, smoothed(excess, sums[at, WEIGHT], prior), 1.0 / noise)
        spread += float(own)
        if own > widest_spread:
            widest, widest_spread = k, own
    expected = int64(0)
    for at in order:
        weight = sums[at, WEIGHT]
        mean = float(sides.total[widest]) / float(max(sides.total[WEIGHT], 1))
        keys[at] = smoothed(excess_of(sums[at, widest], weight, mean), weight, prior)
        expected += expected_term(weight, 1.0 / float(max(sides.total[WEIGHT], 1)), prior)
    return reliability(spread, expected)
