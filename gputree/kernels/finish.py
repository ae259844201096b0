"""From raw trees to fitted trees: nodes in a canonical order, with thresholds and leaf values."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import (
    COUNT,
    FRACTIONS_AT,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    LEAVES_AT,
    NEWTON,
    NO_WEIGHT,
    NODES_AT,
    SETS_AT,
    TREE_NODE,
    TWO_CLASS_GINI,
    VALUE,
    WEIGHT,
    BinnedData,
    RawTrees,
    SplitParams,
    Trees,
)
from gputree.kernels.numba.jit import Record, inline, kernel, routine
from gputree.kernels.rules.arithmetic import between
from gputree.kernels.rules.constraints import clipped


class ColumnEdges(NamedTuple):
    n_bins: np.ndarray
    categorical: np.ndarray
    lossless: np.ndarray
    bin_upper_bounds: np.ndarray
    bin_centres: np.ndarray


def finish(raw_trees: RawTrees, bins: BinnedData, params: SplitParams, scales: np.ndarray) -> Trees:
    columns = ColumnEdges(
        bins.n_bins, bins.categorical, bins.lossless, bins.bin_upper_bounds, bins.bin_centres
    )
    return _finish(raw_trees, columns, params, scales)


@kernel
def _finish(
    raw_trees: RawTrees, columns: ColumnEdges, params: SplitParams, scales: np.ndarray
) -> Trees:
    n_trees = len(raw_trees.roots)
    width = raw_trees.leaves.shape[1]
    # Only as much of the stack is touched as a tree is deep.
    stack = np.empty((len(raw_trees.splits) + 1, 2), np.int32)
    starts = np.zeros((n_trees + 1, 4), np.int64)
    for t in range(n_trees):
        for k in range(4):
            starts[t + 1, k] = starts[t, k]
        _count_sizes(raw_trees, columns, raw_trees.roots[t], stack, starts[t + 1])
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
        _write_tree(raw_trees, columns, params, scales[t], t, stack, trees)
    return trees


@inline
def _is_mixed(leaf_stats: np.ndarray) -> bool:
    n_present = 0
    for k in range(1, len(leaf_stats)):
        n_present += leaf_stats[k] > 0
    return len(leaf_stats) > 3 and n_present > 1


@inline
def _words(columns: ColumnEdges, feature: int) -> int:
    return columns.n_bins[feature] // 32 + 1 if columns.categorical[feature] else 0


@routine
def _count_sizes(
    raw_trees: RawTrees, columns: ColumnEdges, root: int, stack: np.ndarray, ends: np.ndarray
) -> None:
    """Add one tree's numbers of nodes, leaves, set words and mixed leaves to ``ends``."""
    stack[0, 0] = root
    top = 1
    while top:
        top -= 1
        reference = stack[top, 0]
        ends[NODES_AT] += 1
        if reference < 0:
            ends[LEAVES_AT] += 1
            if raw_trees.leaves.shape[1] > 3:
                ends[FRACTIONS_AT] += _is_mixed(raw_trees.leaves[~reference])
        else:
            split = raw_trees.splits[reference]
            ends[SETS_AT] += _words(columns, split.feature)
            stack[top, 0] = split.right
            stack[top + 1, 0] = split.left
            top += 2


@routine
def _write_tree(
    raw_trees: RawTrees,
    columns: ColumnEdges,
    params: SplitParams,
    scales: Record,
    t: int,
    stack: np.ndarray,
    trees: Trees,
) -> None:
    """Write tree ``t`` depth first, left first. Children take the next two free indices."""
    start = trees.starts[t]
    nodes = trees.nodes[start[NODES_AT] :]
    sets = trees.sets[start[SETS_AT] :]
    fractions = trees.fractions[start[FRACTIONS_AT] :]
    n_nodes = 1
    n_leaves = 0
    n_words = 0
    n_mixed = np.int64(0)
    stack[0, 0] = raw_trees.roots[t]
    stack[0, 1] = 0
    top = 1
    while top:
        top -= 1
        reference = stack[top, 0]
        node = nodes[stack[top, 1]]
        if reference < 0:
            leaf_stats = raw_trees.leaves[~reference]
            if not params.stats.by_class:
                weight = _value_leaf(
                    params.criterion, leaf_stats, raw_trees.targets[~reference], scales, node
                )
            else:
                weight = _class_leaf(leaf_stats, fractions, n_mixed, node)
                n_mixed += node.test & HAS_FRACTIONS != 0
            trees.leaf_weights[start[LEAVES_AT] + n_leaves] = max(
                weight * scales.weight_unit, NO_WEIGHT
            )
            trees.leaf_rows[start[LEAVES_AT] + n_leaves] = leaf_stats[COUNT]
            node.child = n_leaves
            n_leaves = n_leaves + 1
            continue
        split = raw_trees.splits[reference]
        node.child = n_nodes
        node.test = split.feature << INDEX_SHIFT | split.missing_left
        if columns.categorical[split.feature]:
            node.number = n_words
            node.test = node.test | IS_CATEGORICAL
            for word in range(_words(columns, split.feature)):
                sets[n_words] = raw_trees.sets[reference, word]
                n_words += 1
        else:
            node.number = split_threshold(
                columns, split.feature, split.threshold_bin, split.next_bin
            )
        stack[top, 0] = split.right
        stack[top, 1] = n_nodes + 1
        stack[top + 1, 0] = split.left
        stack[top + 1, 1] = n_nodes
        top = top + 2
        n_nodes = n_nodes + 2


@inline
def _value_leaf(
    criterion: int, leaf_stats: np.ndarray, target: float, scales: Record, node: Record
) -> int:
    weight = leaf_stats[WEIGHT]
    value = leaf_stats[VALUE]
    node.test = IS_LEAF
    if criterion == TWO_CLASS_GINI:
        node.number = clipped(value / max(weight, 1), 0.0, 1.0)  # Signed sums may lie outside.
        node.test |= (value > weight - value) << INDEX_SHIFT
    elif criterion == NEWTON:
        node.number = leaf_value(target, scales)
    elif np.isnan(target):
        node.number = leaf_value(value / max(weight, 1), scales)
    else:
        node.number = target
    return weight


@inline
def leaf_value(step: float, scale: Record) -> float:
    """The mean target of a leaf, or its Newton step, in the user's units."""
    return scale.offset + step * scale.value_unit


@inline
def _class_leaf(leaf_stats: np.ndarray, fractions: np.ndarray, n_mixed: int, node: Record) -> int:
    """A class whose signed weights add up to less than 0 gets a share of 0."""
    weight = 0
    positive = 0
    heaviest = 0
    for k in range(len(leaf_stats) - 1):
        weight += leaf_stats[1 + k]
        positive += max(leaf_stats[1 + k], 0)
        heaviest = k if leaf_stats[1 + k] > leaf_stats[1 + heaviest] else heaviest
    node.test = heaviest << INDEX_SHIFT | IS_LEAF
    node.number = max(leaf_stats[2], 0) / max(positive, 1) if len(leaf_stats) == 3 else 0.0
    if _is_mixed(leaf_stats):
        node.number = n_mixed
        node.test = node.test | HAS_FRACTIONS
        for k in range(len(leaf_stats) - 1):
            fractions[n_mixed, k] = max(leaf_stats[1 + k], 0) / positive
    return weight


@inline
def split_threshold(columns: ColumnEdges, feature: int, low: int, high: int) -> float:
    """Midway between bins ``low`` and ``high``; where bins are lossy, the edge nearest to that."""
    bin_upper_bounds = columns.bin_upper_bounds[feature]
    if high == columns.n_bins[feature]:
        return np.inf  # all values go left, and only the missing go right
    if columns.lossless[feature]:
        return between(bin_upper_bounds[low], bin_upper_bounds[high])
    middle = 0.5 * columns.bin_centres[feature, low] + 0.5 * columns.bin_centres[feature, high]
    high -= 1
    while high - low > 1:
        probe = (low + high) >> 1
        low, high = (probe, high) if bin_upper_bounds[probe] <= middle else (low, probe)
    return (
        bin_upper_bounds[high]
        if bin_upper_bounds[high] - middle < middle - bin_upper_bounds[low]
        else bin_upper_bounds[low]
    )
