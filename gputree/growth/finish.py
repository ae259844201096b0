"""From grown nodes to fitted trees: one canonical order, thresholds for bins, values for sums."""

from typing import NamedTuple

import numpy as np

from gputree.data.edges import between
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import (
    FRACTIONS_AT,
    INDEX_SHIFT,
    LEAF,
    LEAVES_AT,
    MIXED,
    NODES_AT,
    ROWS,
    SET,
    SETS_AT,
    SQUARED_ERROR,
    TREE_NODE,
    TWO_CLASS_GINI,
    VALUE,
    WEIGHT,
    Bins,
    Grown,
    Rules,
    Trees,
)


class _Columns(NamedTuple):
    n_bins: np.ndarray
    categorical: np.ndarray
    lossless: np.ndarray
    uppers: np.ndarray
    centres: np.ndarray


def finish(grown: Grown, bins: Bins, rules: Rules, units: np.ndarray) -> Trees:
    columns = _Columns(bins.n_bins, bins.categorical, bins.lossless, bins.uppers, bins.centres)
    return _finish(grown, columns, rules.criterion, units)


@kernel
def _finish(grown: Grown, columns: _Columns, criterion: int, units: np.ndarray) -> Trees:
    n_trees, width = len(grown.roots), grown.leaves.shape[1]
    stack = np.empty((len(grown.splits) + 1, 2), np.int32)  # touched only as deep as a tree goes
    starts = np.zeros((n_trees + 1, 4), np.int64)
    for t in range(n_trees):
        for k in range(4):
            starts[t + 1, k] = starts[t, k]
        _measure(grown, columns, grown.roots[t], stack, starts[t + 1])
    ends = starts[n_trees]
    trees = Trees(
        starts,
        np.empty(ends[NODES_AT], TREE_NODE),
        np.empty(ends[LEAVES_AT], np.float64),
        np.empty(ends[LEAVES_AT], np.uint32),
        np.empty(ends[SETS_AT], np.uint32),
        np.empty((ends[FRACTIONS_AT], width - 1 if width > 3 else 0), np.float64),
    )
    for t in range(n_trees):
        _write(grown, columns, criterion, units[t], t, stack, trees)
    return trees


@inline
def _is_mixed(cell: np.ndarray) -> bool:
    n_present = 0
    for k in range(1, len(cell)):
        n_present += cell[k] > 0
    return len(cell) > 3 and n_present > 1


@inline
def _words(columns: _Columns, feature: int) -> int:
    return columns.n_bins[feature] // 32 + 1 if columns.categorical[feature] else 0


@routine
def _measure(
    grown: Grown, columns: _Columns, root: int, stack: np.ndarray, ends: np.ndarray
) -> None:
    stack[0, 0], top = root, 1
    while top:
        top -= 1
        reference = stack[top, 0]
        ends[NODES_AT] += 1
        if reference < 0:
            ends[LEAVES_AT] += 1
            if grown.leaves.shape[1] > 3:
                ends[FRACTIONS_AT] += _is_mixed(grown.leaves[~reference])
        else:
            split = grown.splits[reference]
            ends[SETS_AT] += _words(columns, split.feature)
            stack[top, 0], stack[top + 1, 0] = split.right, split.left
            top += 2


@routine
def _write(
    grown: Grown,
    columns: _Columns,
    criterion: int,
    units: Record,
    t: int,
    stack: np.ndarray,
    trees: Trees,
) -> None:
    """Depth first, left first; a split gives its children the next two free places."""
    start = trees.starts[t]
    nodes, sets = trees.nodes[start[NODES_AT] :], trees.sets[start[SETS_AT] :]
    fractions = trees.fractions[start[FRACTIONS_AT] :]
    n_nodes, n_leaves, n_words, n_mixed = 1, 0, 0, np.int64(0)
    stack[0, 0], stack[0, 1], top = grown.roots[t], 0, 1
    while top:
        top -= 1
        reference, node = stack[top, 0], nodes[stack[top, 1]]
        if reference < 0:
            cell = grown.leaves[~reference]
            if criterion >= TWO_CLASS_GINI:
                weight = _paired_leaf(criterion, cell, grown.targets[~reference], units, node)
            else:
                weight = _class_leaf(cell, fractions, n_mixed, node)
                n_mixed += node.test & MIXED != 0
            trees.leaf_weights[start[LEAVES_AT] + n_leaves] = max(
                weight * units.weight_unit, 5e-324
            )
            trees.leaf_rows[start[LEAVES_AT] + n_leaves] = cell[ROWS]
            node.child, n_leaves = n_leaves, n_leaves + 1
            continue
        split = grown.splits[reference]
        node.child, node.test = n_nodes, split.feature << INDEX_SHIFT | split.missing_left
        if columns.categorical[split.feature]:
            node.number, node.test = n_words, node.test | SET
            for word in range(_words(columns, split.feature)):
                sets[n_words] = grown.sets[reference, word]
                n_words += 1
        else:
            node.number = _threshold(columns, split.feature, split.low, split.high)
        stack[top, 0], stack[top, 1] = split.right, n_nodes + 1
        stack[top + 1, 0], stack[top + 1, 1] = split.left, n_nodes
        top, n_nodes = top + 2, n_nodes + 2


@inline
def _paired_leaf(
    criterion: int, cell: np.ndarray, target: float, units: Record, node: Record
) -> int:
    weight, value = cell[WEIGHT], cell[VALUE]
    node.test = LEAF
    if criterion == TWO_CLASS_GINI:
        node.number = value / weight
        node.test |= (value > weight - value) << INDEX_SHIFT
    elif criterion == SQUARED_ERROR and not np.isnan(target):
        node.number = target
    else:
        mean = value / (max(weight, units.min_weight) + units.l2)
        node.number = units.offset + mean * units.value_unit
    return weight


@inline
def _class_leaf(cell: np.ndarray, fractions: np.ndarray, n_mixed: int, node: Record) -> int:
    weight = heaviest = 0
    for k in range(len(cell) - 1):
        weight += cell[1 + k]
        heaviest = k if cell[1 + k] > cell[1 + heaviest] else heaviest
    node.test = heaviest << INDEX_SHIFT | LEAF
    node.number = cell[2] / weight if len(cell) == 3 else 0.0
    if _is_mixed(cell):
        node.number, node.test = n_mixed, node.test | MIXED
        for k in range(len(cell) - 1):
            fractions[n_mixed, k] = cell[1 + k] / weight
    return weight


@inline
def _threshold(columns: _Columns, feature: int, low: int, high: int) -> float:
    """Midway between bins ``low`` and ``high``; where bins are lossy, the edge nearest to that."""
    uppers = columns.uppers[feature]
    if high == columns.n_bins[feature]:
        return np.inf  # all values go left, and only the missing go right
    if columns.lossless[feature]:
        return between(uppers[low], uppers[high])
    middle = 0.5 * columns.centres[feature, low] + 0.5 * columns.centres[feature, high]
    high -= 1
    while high - low > 1:
        probe = (low + high) >> 1
        low, high = (probe, high) if uppers[probe] <= middle else (low, probe)
    return uppers[high] if uppers[high] - middle < middle - uppers[low] else uppers[low]
