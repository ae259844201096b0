"""The two sides of a cut in one node, and the score of that cut.

A search starts with all of the node's rows on the right, and moves them a bin at a time. Each row
adds an integer to one column of sums for each output:

    criterion                the column                      the integer
    gini, entropy            the output's class              the row's weight
    squared_error, poisson   the output                      its weight times its target
    absolute_error           the rank of the row's target    its weight times its target

The first four score a cut from the columns' sums, which a histogram collects for each bin. The
absolute error moves single rows, and follows each side's median as ``medians.py`` describes. Its
columns of sums serve only to sort many categories, and hold the weight above the node's median
minus the weight below it.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from gputree.growth.row_search import medians
from gputree.growth.row_search.medians import LEFT, RIGHT, Medians
from gputree.kernels.cpu.search.scores import gini_term, poisson_score, x_log_x
from gputree.kernels.layouts import (
    ABSOLUTE_ERROR,
    COUNT,
    ENTROPY,
    GINI,
    POISSON,
    SQUARED_ERROR,
    WEIGHT,
)
from gputree.kernels.numba.jit import inline, kernel, routine
from gputree.kernels.rules.arithmetic import LOG2_E

FIRST_COLUMN = 2  # Sums start with COUNT and WEIGHT.
NO_SCORE = -math.inf


class Targets(NamedTuple):
    """The training targets, and how to score them."""

    criterion: int
    are_centred: bool
    n_classes: int  # the most of any output; 0 for numbers
    values: np.ndarray  # float64 [rows, outputs]: class indices, or numbers of at most 1 in size


class Sides(NamedTuple):
    """One node. ``n`` is its number of rows, and ``width`` is FIRST_COLUMN plus its columns."""

    criterion: int
    weights: np.ndarray  # int64 [n]
    columns: np.ndarray  # int64 [n, outputs]
    amounts: np.ndarray  # int64 [n, outputs]: what each row adds to those columns
    signs: np.ndarray  # int64 [n, outputs], with medians: its weight, signed by the node's median
    units: np.ndarray  # float64 [outputs]: the size of 1 in an amount
    total: np.ndarray  # int64 [width]
    left: np.ndarray  # int64 [width]
    medians: Medians  # empty, except under ABSOLUTE_ERROR


class Histogram(NamedTuple):
    """The node's rows by their bins in one feature. It is all zeros between two features."""

    sums: np.ndarray  # int64 [bins, width]
    # Under ABSOLUTE_ERROR, each bin also has a linked list of its rows, which count from 1.
    last_rows: np.ndarray  # int64 [bins]
    earlier_rows: np.ndarray  # int64 [n]


@inline
def width_of(targets: Targets) -> int:
    return FIRST_COLUMN + targets.values.shape[1] * max(targets.n_classes, 1)


@inline
def is_pure(targets: Targets, rows: np.ndarray) -> bool:
    for row in rows:
        for j in range(targets.values.shape[1]):
            if targets.values[row, j] != targets.values[rows[0], j]:
                return False
    return True


@kernel
def new_sides(targets: Targets, rows: np.ndarray, weights: np.ndarray, left: np.ndarray) -> Sides:
    """A node with all its rows on the right. ``left`` is all zeros."""
    n_outputs = targets.values.shape[1]
    is_absolute = targets.criterion == ABSOLUTE_ERROR
    sides = Sides(
        targets.criterion,
        weights,
        np.empty((len(rows), n_outputs), np.int64),
        np.empty((len(rows), n_outputs), np.int64),
        np.empty((len(rows) * is_absolute, n_outputs), np.int64),
        np.ones(n_outputs),
        np.zeros(width_of(targets), np.int64),
        left,
        medians.new_medians(len(rows) * is_absolute, n_outputs * is_absolute),
    )
    scaled = np.empty(len(rows))
    for j in range(n_outputs):
        if targets.n_classes:
            for i in range(len(rows)):
                label = int(targets.values[rows[i], j])
                sides.columns[i, j] = FIRST_COLUMN + j * targets.n_classes + label
                sides.amounts[i, j] = weights[i]
            continue
        sides.units[j] = _scale_targets(targets, j, rows, weights, scaled)
        for i in range(len(rows)):
            sides.columns[i, j] = FIRST_COLUMN + j
            sides.amounts[i, j] = int(weights[i] * scaled[i])
        if is_absolute:
            medians.rank_targets(sides.medians, j, scaled, sides.columns)
    if is_absolute:
        _find_medians(sides)
    for i in range(len(rows)):
        add_row(sides, i, sides.total)
    return sides


@routine
def _find_medians(sides: Sides) -> None:
    """Put all rows on the right of the medians, and give them their signs."""
    weights = sides.weights
    for i in range(len(weights)):
        medians.add_row(sides.medians, RIGHT, 1, weights[i], sides.columns[i], sides.amounts[i])
    for j in range(len(sides.units)):
        centre = medians.median(sides.medians, RIGHT, j)
        for i in range(len(weights)):
            target = sides.medians.targets[j, sides.columns[i, j]]
            sides.signs[i, j] = weights[i] * (int(target > centre) - int(target < centre))


@routine
def _scale_targets(
    targets: Targets, output: int, rows: np.ndarray, weights: np.ndarray, scaled: np.ndarray
) -> float:
    """Write the node's targets as large as their weighted sum allows, and return their unit."""
    low = math.inf
    high = -math.inf
    total = 0
    for i in range(len(rows)):
        low = min(low, targets.values[rows[i], output])
        high = max(high, targets.values[rows[i], output])
        total += abs(weights[i])
    centre = 0.5 * (low + high) if targets.are_centred else 0.0
    shift = min(61 - math.frexp(float(total))[1] - math.frexp(high - centre)[1], 1000)
    factor = math.ldexp(1.0, shift)
    for i in range(len(rows)):
        scaled[i] = (targets.values[rows[i], output] - centre) * factor
    return 1.0 / factor


@inline
def add_row(sides: Sides, i: int, sums: np.ndarray) -> None:
    sums[COUNT] += 1
    sums[WEIGHT] += sides.weights[uint64(i)]
    for j in range(uint64(sides.columns.shape[1])):
        if sides.criterion == ABSOLUTE_ERROR:
            sums[uint64(FIRST_COLUMN) + j] += sides.signs[uint64(i), j]
        else:
            sums[uint64(sides.columns[uint64(i), j])] += sides.amounts[uint64(i), j]


@inline
def move_bin(sides: Sides, histogram: Histogram, at: int, sign: int) -> None:
    """Move a bin's rows to the left side if ``sign`` is 1, and back if it is -1."""
    for k in range(len(sides.left)):
        sides.left[k] += sign * histogram.sums[at, k]
    if sides.criterion == ABSOLUTE_ERROR:
        i = histogram.last_rows[at] - 1
        while i >= 0:
            row = sides.weights[i], sides.columns[i], sides.amounts[i]
            medians.add_row(sides.medians, LEFT, sign, *row)
            medians.add_row(sides.medians, RIGHT, -sign, *row)
            i = histogram.earlier_rows[i] - 1


@inline
def _is_squared(sides: Sides) -> bool:
    """Gini's index is the squared error of the classes' indicators, so one score serves both."""
    return (sides.criterion == GINI) | (sides.criterion == SQUARED_ERROR)


@inline
def score(sides: Sides) -> float:
    """Ranks the cuts of a node. Both sides need a positive weight."""
    left = sides.left
    total = sides.total
    left_weight = left[WEIGHT]
    right_weight = total[WEIGHT] - left_weight
    n_outputs = len(sides.units)
    result = 0.0
    if sides.criterion == ABSOLUTE_ERROR:
        for j in range(n_outputs):
            both = medians.deviation(sides.medians, LEFT, j)
            both += medians.deviation(sides.medians, RIGHT, j)
            result -= both * sides.units[j]
        return result
    if sides.criterion == ENTROPY:
        for k in range(FIRST_COLUMN, len(total)):
            result += x_log_x(left[k]) + x_log_x(total[k] - left[k])
        return result - n_outputs * (x_log_x(left_weight) + x_log_x(right_weight))
    if sides.criterion == POISSON:
        for j in range(n_outputs):
            k = FIRST_COLUMN + j
            fall = poisson_score(left_weight, left[k], total[WEIGHT], total[k])
            result += fall * sides.units[j] if fall >= 0 else NO_SCORE
        return result
    if not _is_squared(sides):
        raise NotImplementedError("The search by rows does not know this criterion.")
    has_classes = len(total) > FIRST_COLUMN + n_outputs
    for k in range(FIRST_COLUMN, len(total)):
        unit = 1.0 if has_classes else sides.units[k - FIRST_COLUMN]
        result += (
            gini_term(left[k], total[k], float(left_weight), float(right_weight)) * unit * unit
        )
    return result / (float(left_weight) * float(right_weight))


@routine
def own_score(sides: Sides) -> float:
    """The score of a cut that gains nothing. No row is on the left."""
    total = sides.total
    result = 0.0
    if sides.criterion == ABSOLUTE_ERROR:
        for j in range(len(sides.units)):
            result -= medians.deviation(sides.medians, RIGHT, j) * sides.units[j]
    elif sides.criterion == ENTROPY:
        for k in range(FIRST_COLUMN, len(total)):
            result += x_log_x(total[k])
        result -= len(sides.units) * x_log_x(total[WEIGHT])
    return result


@routine
def gain_of(sides: Sides, best_score: float) -> float:
    """Weight times the decrease of impurity, averaged over the outputs. No row is on the left."""
    gain = best_score - own_score(sides)
    if sides.criterion == ENTROPY:
        gain *= LOG2_E
    elif _is_squared(sides):
        gain /= sides.total[WEIGHT]
    return max(gain, 0.0) / len(sides.units)
