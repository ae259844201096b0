"""Impurity from cells, and the working memory of a search.

Under a class criterion a cell is as in ``layouts``. For numbers it has two more sums, of each
row's distance from the middle of its node's targets and of that distance's square. The farthest
row is at distance 1, and the node's whole weight counts as ``WHOLE``.
"""

from typing import NamedTuple

import numpy as np

from gputree.growth.recipe import BITS, DEVIATION, GINI_INDEX, VARIANCE
from gputree.kernels.arithmetic import LOG2_E, log
from gputree.kernels.jit import inline, routine
from gputree.kernels.layouts import ROWS, WEIGHT

SQUARE, DISTANCE = 3, 4
WHOLE = 2.0**61
TIE = 1e-14  # gains that differ by less are equal, but for rounding
NO_GAIN = -1.0
MOST_STOPS = 256  # candidates among which several cuts are chosen together


class Terms(NamedTuple):
    """What the splits of one tree must meet. Weights are in the units of its cells."""

    impurity: int
    by_ratio: bool
    categorical_split: int
    n_intervals: int
    needs_gain: bool
    random_cuts: bool
    shuffled: bool
    n_drawn: int
    min_rows: int
    min_weight: int
    max_branches: int
    row_weight: float  # of one row, where a rule counts rows by weight
    c45_rows: float  # C4.5's M, or 0 under other rules
    c45_classes: int  # its K
    chi2_limits: np.ndarray  # float64, by degrees of freedom; empty for no test


class Columns(NamedTuple):
    """A tree's candidate features."""

    n_bins: np.ndarray
    categorical: np.ndarray
    arity: np.ndarray  # the branches of C4.5's categorical split
    crowded: np.ndarray  # bool: too many categories to count in C4.5's mean gain
    centres: np.ndarray


class Column(NamedTuple):
    """One feature in one node: its occupied bins, ascending, of which the last may be missing."""

    bins: np.ndarray  # int32 [n]
    cells: np.ndarray  # int64 [n, width]
    branches: np.ndarray  # int32 [n]: where the split that was last tried sends each
    n_real: int


class Desk(NamedTuple):
    total: np.ndarray  # int64 [width]: the node's cell
    left: np.ndarray
    right: np.ndarray
    parts: np.ndarray  # int64 [cells + 1, width]: branches' cells, or running sums
    order: np.ndarray  # int64 [cells]


def new_desk(n_cells: int, width: int) -> Desk:
    total, left, right = (np.empty(width, np.int64) for _ in range(3))
    return Desk(
        total, left, right, np.empty((n_cells + 1, width), np.int64), np.empty(n_cells, np.int64)
    )


@inline
def add(cell: np.ndarray, other: np.ndarray) -> None:
    for k in range(len(cell)):
        cell[k] += other[k]


@inline
def set_difference(cell: np.ndarray, whole: np.ndarray, part: np.ndarray) -> None:
    for k in range(len(cell)):
        cell[k] = whole[k] - part[k]


@inline
def weight_of(terms: Terms, cell: np.ndarray) -> int:
    if terms.impurity >= VARIANCE:
        return cell[WEIGHT]
    weight = 0
    for k in range(1, len(cell)):
        weight += cell[k]
    return weight


@inline
def is_enough(terms: Terms, cell: np.ndarray) -> bool:
    return cell[ROWS] >= terms.min_rows and weight_of(terms, cell) >= terms.min_weight


@inline
def surprise(share: float) -> float:
    """One term of an entropy, in bits."""
    return -share * log(share) * LOG2_E if 0 < share < 1 else 0.0


@routine
def cost(terms: Terms, cell: np.ndarray, node_weight: int) -> float:
    """A cell's impurity, times its share of the node's weight."""
    weight = weight_of(terms, cell)
    if weight == 0:
        return 0.0
    share, impurity = weight / node_weight, 0.0
    if terms.impurity == GINI_INDEX:
        for k in range(1, len(cell)):
            impurity += (cell[k] / weight) * ((weight - cell[k]) / weight)
    elif terms.impurity == BITS:
        for k in range(1, len(cell)):
            impurity += surprise(cell[k] / weight)
    else:
        mean = cell[DISTANCE] / WHOLE / share
        impurity = max(cell[SQUARE] / WHOLE / share - mean * mean, 0.0)
        if terms.impurity == DEVIATION:
            impurity = np.sqrt(impurity)
    return share * impurity


@routine
def sum_branches(column: Column, n_branches: int, parts: np.ndarray) -> None:
    parts[:n_branches] = 0
    for i in range(len(column.bins)):
        add(parts[column.branches[i]], column.cells[i])


@routine
def split_information(terms: Terms, parts: np.ndarray, node_weight: int) -> float:
    bits = 0.0
    for b in range(len(parts)):
        bits += surprise(weight_of(terms, parts[b]) / node_weight)
    return bits
