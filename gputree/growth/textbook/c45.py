"""How C4.5 (release 8) chooses a split. ``docs/textbook.md`` lists the rules.

Missing values are left out of the search, and marked with one branch more than the split has.
"""

import numpy as np

from gputree.growth.textbook.cells import (
    NO_GAIN,
    Column,
    Columns,
    Desk,
    Terms,
    add,
    cost,
    set_difference,
    split_information,
    sum_branches,
    weight_of,
)
from gputree.growth.textbook.choice import Verdicts, column_of, sum_node
from gputree.growth.textbook.tallies import Tallies
from gputree.kernels.arithmetic import LOG2_E, log
from gputree.kernels.jit import inline, kernel, routine
from gputree.kernels.layouts import ROWS

_SMALL = 1e-6  # gains and weights that differ by less are equal
_MOST_REQUIRED = 25.0  # rows on each side of a cut
_NEAR_THE_MEAN = 1e-3


@inline
def _rows(terms: Terms, cell: np.ndarray) -> float:
    return weight_of(terms, cell) / terms.row_weight


@routine
def _numeric_gain(terms: Terms, column: Column, desk: Desk, known: np.ndarray) -> float:
    """The best cut's gain, less the bits that it takes to name that cut."""
    weight, n_classes = weight_of(terms, desk.total), terms.c45_classes
    required = max(min(0.1 * _rows(terms, known) / n_classes, _MOST_REQUIRED), terms.c45_rows)
    if known[ROWS] < 2 * required - _SMALL:
        return NO_GAIN
    desk.left[:] = 0
    before, best, best_end, n_cuts = cost(terms, known, weight), 0.0, 0, 0
    for end in range(column.n_real - 1):
        add(desk.left, column.cells[end])
        set_difference(desk.right, known, desk.left)
        if min(_rows(terms, desk.left), _rows(terms, desk.right)) > required - _SMALL:
            n_cuts += 1
            gain = before - cost(terms, desk.left, weight) - cost(terms, desk.right, weight)
            if gain > best + _SMALL:
                best, best_end = gain, end
    for i in range(len(column.bins)):
        column.branches[i] = (i > best_end) + (i == column.n_real)
    gain = best - log(float(max(n_cuts, 1))) * LOG2_E / _rows(terms, desk.total)
    return gain if gain > _SMALL else NO_GAIN


@routine
def _categorical_gain(terms: Terms, column: Column, desk: Desk, known: np.ndarray) -> float:
    weight, n_filled = weight_of(terms, desk.total), 0
    gain = cost(terms, known, weight)
    for i in range(column.n_real):
        gain -= cost(terms, column.cells[i], weight)
        n_filled += _rows(terms, column.cells[i]) > terms.c45_rows - _SMALL
    return max(gain, 0.0) if n_filled > 1 else NO_GAIN


@routine
def _pick(gains: np.ndarray, bits: np.ndarray, crowded: np.ndarray) -> int:
    total, n_counted = 0.0, 0
    for j in range(len(gains)):
        if gains[j] >= 0 and not crowded[j]:
            total, n_counted = total + gains[j], n_counted + 1
    best, winner = 0.0, -1
    for j in range(len(gains) if n_counted else 0):
        competes = gains[j] > 0 and gains[j] >= total / n_counted - _NEAR_THE_MEAN
        if competes and gains[j] / bits[j] > best + _SMALL:
            best, winner = gains[j] / bits[j], j
    return winner


@kernel
def choose_c45_splits(
    terms: Terms, columns: Columns, tallies: Tallies, keys: np.ndarray, desk: Desk, out: Verdicts
) -> None:
    known = np.empty(len(desk.total), np.int64)
    for node in range(len(keys)):
        weight, heaviest = sum_node(terms, column_of(tallies, columns, node, 0), desk), 0
        for k in range(1, len(known)):
            heaviest = max(heaviest, desk.total[k])
        is_pure = (weight - heaviest) / terms.row_weight < _SMALL
        if is_pure or _rows(terms, desk.total) < 2 * terms.c45_rows - _SMALL:
            continue
        for j in range(len(columns.n_bins)):
            column = column_of(tallies, columns, node, j)
            known[:] = 0
            for i in range(column.n_real):
                add(known, column.cells[i])
            if columns.categorical[j]:
                gain, n = _categorical_gain(terms, column, desk, known), columns.arity[j]
                for i in range(len(column.bins)):
                    column.branches[i] = column.bins[i] if i < column.n_real else n
                parts = column.cells
            else:
                gain, n, parts = _numeric_gain(terms, column, desk, known), 2, desk.parts[:3]
                if gain > 0:
                    sum_branches(column, 3, desk.parts)
            if gain >= 0:
                out.gains[node, j], out.n_branches[node, j] = gain, n
                out.bits[node, j] = split_information(terms, parts, weight)
        out.winners[node] = _pick(out.gains[node], out.bits[node], columns.crowded)
