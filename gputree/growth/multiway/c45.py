"""How C4.5 (release 8) chooses a split. ``docs/textbook.md`` lists the rules.

Missing values are left out of the search, and marked with one branch more than the split has.
"""

import numpy as np

from gputree.growth.multiway.choice import SplitCandidates, column_of, sum_node
from gputree.growth.multiway.histograms import SparseHistograms
from gputree.growth.multiway.impurity import (
    NO_GAIN,
    Column,
    Columns,
    MultiwayParams,
    MultiwayScratch,
    add,
    set_difference,
    split_information,
    sum_branches,
    weight_of,
    weighted_impurity,
)
from gputree.kernels.layouts import COUNT
from gputree.kernels.numba.jit import inline, long_kernel, routine
from gputree.kernels.rules.arithmetic import LOG2_E, log

_SMALL = 1e-6  # gains and weights that differ by less are equal
_MAX_REQUIRED_ROWS = 25.0  # The required rows on each side of a cut never exceed this.
_NEAR_THE_MEAN = 1e-3


@inline
def _rows(params: MultiwayParams, bin_stats: np.ndarray) -> float:
    return weight_of(params, bin_stats) / params.row_weight


@routine
def _numeric_gain(
    params: MultiwayParams, column: Column, scratch: MultiwayScratch, known: np.ndarray
) -> float:
    """The best cut's gain, less the bits that it takes to name that cut."""
    weight = weight_of(params, scratch.total)
    required = min(0.1 * _rows(params, known) / params.c45_classes, _MAX_REQUIRED_ROWS)
    required = max(required, params.c45_rows)
    if known[COUNT] < 2 * required - _SMALL:
        return NO_GAIN
    scratch.left[:] = 0
    before = weighted_impurity(params, known, weight)
    best = 0.0
    best_end = 0
    n_cuts = 0
    for end in range(column.n_real - 1):
        add(scratch.left, column.stats[end])
        set_difference(scratch.right, known, scratch.left)
        if min(_rows(params, scratch.left), _rows(params, scratch.right)) > required - _SMALL:
            n_cuts += 1
            gain = before - weighted_impurity(params, scratch.left, weight)
            gain -= weighted_impurity(params, scratch.right, weight)
            if gain > best + _SMALL:
                best = gain
                best_end = end
    for i in range(len(column.bins)):
        column.branches[i] = (i > best_end) + (i == column.n_real)
    gain = best - log(float(max(n_cuts, 1))) * LOG2_E / _rows(params, scratch.total)
    return gain if gain > _SMALL else NO_GAIN


@routine
def _categorical_gain(
    params: MultiwayParams, column: Column, scratch: MultiwayScratch, known: np.ndarray
) -> float:
    weight = weight_of(params, scratch.total)
    n_filled = 0
    gain = weighted_impurity(params, known, weight)
    for i in range(column.n_real):
        gain -= weighted_impurity(params, column.stats[i], weight)
        n_filled += _rows(params, column.stats[i]) > params.c45_rows - _SMALL
    return max(gain, 0.0) if n_filled > 1 else NO_GAIN


@routine
def _pick(gains: np.ndarray, bits: np.ndarray, high_cardinality: np.ndarray) -> int:
    total = 0.0
    n_counted = 0
    for j in range(len(gains)):
        if gains[j] >= 0 and not high_cardinality[j]:
            total = total + gains[j]
            n_counted = n_counted + 1
    best = 0.0
    winner = -1
    for j in range(len(gains) if n_counted else 0):
        competes = gains[j] > 0 and gains[j] >= total / n_counted - _NEAR_THE_MEAN
        if competes and gains[j] / bits[j] > best + _SMALL:
            best = gains[j] / bits[j]
            winner = j
    return winner


@long_kernel
def choose_c45_splits(
    params: MultiwayParams,
    columns: Columns,
    histograms: SparseHistograms,
    keys: np.ndarray,
    scratch: MultiwayScratch,
    candidates: SplitCandidates,
) -> None:
    known = np.empty(len(scratch.total), np.int64)
    for node in range(len(keys)):
        weight = sum_node(params, column_of(histograms, columns, node, 0), scratch)
        heaviest = 0
        for k in range(1, len(known)):
            heaviest = max(heaviest, scratch.total[k])
        is_pure = (weight - heaviest) / params.row_weight < _SMALL
        if is_pure or _rows(params, scratch.total) < 2 * params.c45_rows - _SMALL:
            continue
        for j in range(len(columns.n_bins)):
            column = column_of(histograms, columns, node, j)
            known[:] = 0
            for i in range(column.n_real):
                add(known, column.stats[i])
            if columns.categorical[j]:
                gain = _categorical_gain(params, column, scratch, known)
                n = columns.arity[j]
                for i in range(len(column.bins)):
                    column.branches[i] = column.bins[i] if i < column.n_real else n
                parts = column.stats
            else:
                gain = _numeric_gain(params, column, scratch, known)
                n = 2
                parts = scratch.parts[:3]
                if gain > 0:
                    sum_branches(column, 3, scratch.parts)
            if gain >= 0:
                candidates.gains[node, j] = gain
                candidates.n_branches[node, j] = n
                candidates.bits[node, j] = split_information(params, parts, weight)
        candidates.winners[node] = _pick(
            candidates.gains[node], candidates.bits[node], columns.high_cardinality
        )
