"""The weighted median of each side of a cut, and the absolute deviation from it, as rows move.

A node's distinct targets are ranked once. Each side keeps its weight at every rank, and a cursor.
Its balance is the sum over the rows at or above the cursor, minus the sum over those below:

    target     1   2   5   7   9
    weight     1   0   2   1   1       balance of the weights             (2 + 1 + 1) - 1 = 3
    cursor             ^               balance of weight times target   (10 + 7 + 9) - 1 = 25

With the cursor at the median, the deviation is 25 - 3 * 5 = 10. Moving a row takes constant time,
and the cursor then walks only as far as the median has moved.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.numba.jit import inline, kernel

LEFT, RIGHT = range(2)
_WEIGHT, _AMOUNT = range(2)  # An amount is a weight times a target.


class Medians(NamedTuple):
    """Weights are positive. An output has at most as many ranks as the node has rows."""

    targets: np.ndarray  # float64 [outputs, ranks], ascending
    sums: np.ndarray  # int64 [sides, outputs, ranks, 2]
    cursors: np.ndarray  # int64 [sides, outputs]
    balances: np.ndarray  # int64 [sides, outputs, 2]


@kernel
def new_medians(n_rows: int, n_outputs: int) -> Medians:
    return Medians(
        np.empty((n_outputs, n_rows)),
        np.zeros((2, n_outputs, n_rows, 2), np.int64),
        np.zeros((2, n_outputs), np.int64),
        np.zeros((2, n_outputs, 2), np.int64),
    )


@kernel
def rank_targets(medians: Medians, output: int, targets: np.ndarray, ranks: np.ndarray) -> None:
    """Fill column ``output`` of ``ranks``. Equal targets share one, whatever the rows' order."""
    rank = -1
    for i in np.argsort(targets):
        if rank < 0 or targets[i] != medians.targets[output, rank]:
            rank += 1
            medians.targets[output, rank] = targets[i]
        ranks[i, output] = rank


@inline
def add_row(
    medians: Medians, side: int, sign: int, weight: int, ranks: np.ndarray, amounts: np.ndarray
) -> None:
    """Add a row to a side if ``sign`` is 1, and take it away if it is -1."""
    for j in range(len(ranks)):
        medians.sums[side, j, ranks[j], _WEIGHT] += sign * weight
        medians.sums[side, j, ranks[j], _AMOUNT] += sign * amounts[j]
        signed = sign if ranks[j] >= medians.cursors[side, j] else -sign
        medians.balances[side, j, _WEIGHT] += signed * weight
        medians.balances[side, j, _AMOUNT] += signed * amounts[j]


@inline
def median(medians: Medians, side: int, output: int) -> float:
    """The least target at which a side, which must have rows, reaches half of its weight."""
    sums = medians.sums[side, output]
    cursor = medians.cursors[side, output]
    weight = medians.balances[side, output, _WEIGHT]
    amount = medians.balances[side, output, _AMOUNT]
    while weight <= 0:
        cursor -= 1
        weight += 2 * sums[cursor, _WEIGHT]
        amount += 2 * sums[cursor, _AMOUNT]
    while weight > 2 * sums[cursor, _WEIGHT]:
        weight -= 2 * sums[cursor, _WEIGHT]
        amount -= 2 * sums[cursor, _AMOUNT]
        cursor += 1
    medians.cursors[side, output] = cursor
    medians.balances[side, output, _WEIGHT] = weight
    medians.balances[side, output, _AMOUNT] = amount
    return medians.targets[output, cursor]


@inline
def deviation(medians: Medians, side: int, output: int) -> float:
    """The weighted sum of the distances of a side's targets from their median."""
    centre = median(medians, side, output)
    balance = medians.balances[side, output]
    return balance[_AMOUNT] - balance[_WEIGHT] * centre
