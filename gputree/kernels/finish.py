"""From raw trees to fitted trees: nodes in a canonical order, with thresholds and leaf values."""

from typing import NamedTuple

import numpy as np
from numba import uint64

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
from gputree.kernels.numba.compiler import lightly_optimised
from gputree.kernels.numba.intrinsics import choose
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
@lightly_optimised
def _finish(
    raw_trees: RawTrees, columns: ColumnEdges, params: SplitParams, scales: np.ndarray
) -> Trees:
    n_trees = len(raw_trees.roots)
    width = raw_trees.leaves.shape[1]
    # Only as much of these is touched as one tree has splits, and as it is deep.
    queue = np.empty(len(raw_trees.splits) + 2, np.uint32)
    stack = np.empty((len(raw_trees.splits) + 1, 2), np.int32)
    starts = np.zeros((n_trees + 1, 4), np.int64)
    for t in range(n_trees):
        for k in range(4):
            starts[t + 1, k] = starts[t, k]
        _count_sizes(raw_trees, columns, raw_trees.roots[t], queue, starts[t + 1])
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
    if len(leaf_stats) <= 3:
        return False
    n_present = 0
    for k in range(1, len(leaf_stats)):
        n_present += leaf_stats[k] > 0
    return n_present > 1


@inline
def _words(columns: ColumnEdges, feature: int) -> int:
    at = uint64(feature)
    return ((columns.n_bins[at] >> 5) + 1) * columns.categorical[at]


@routine
def _count_sizes(
    raw_trees: RawTrees, columns: ColumnEdges, root: int, queue: np.ndarray, ends: np.ndarray
) -> None:
    """Add one tree's numbers of nodes, leaves, set words and mixed leaves to ``ends``.

    The splits are visited breadth first, which needs no branch on whether a child is a leaf.
    """
    has_fractions = raw_trees.leaves.shape[1] > 3
    queue[0] = root
    n_splits = uint64(root >= 0)
    n_words = 0
    n_mixed = np.int64(root < 0 and _is_mixed(raw_trees.leaves[~root]))
    visited = uint64(0)
    while visited < n_splits:
        split = raw_trees.splits[queue[visited]]
        visited += uint64(1)
        n_words += _words(columns, split.feature)
        for child in (split.left, split.right):
            queue[n_splits] = child
            n_splits += uint64(child >= 0)
            if has_fractions and child < 0:
                n_mixed += _is_mixed(raw_trees.leaves[uint64(~child)])
    ends[NODES_AT] += 2 * n_splits + 1
    ends[LEAVES_AT] += n_splits + 1
    ends[SETS_AT] += n_words
    ends[FRACTIONS_AT] += n_mixed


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
    leaf_weights, leaf_rows = (
        trees.leaf_weights[start[LEAVES_AT] :],
        trees.leaf_rows[start[LEAVES_AT] :],
    )
    sets = trees.sets[start[SETS_AT] :]
    fractions = trees.fractions[start[FRACTIONS_AT] :]
    one = n_nodes = uint64(1)
    n_leaves = n_words = height = at = uint64(0)
    n_mixed = np.int64(0)
    reference = raw_trees.roots[t]
    while True:
        node = nodes[at]
        if reference >= 0:
            split = raw_trees.splits[uint64(reference)]
            node.child = n_nodes
            n_words = _write_test(raw_trees, columns, uint64(reference), node, sets, n_words)
            stack[height, 0], stack[height, 1] = split.right, n_nodes + one
            height += one
            reference, at = split.left, n_nodes
            n_nodes += one + one
            continue
        leaf = uint64(~reference)
        leaf_stats = raw_trees.leaves[leaf]
        if not params.stats.by_class:
            weight = _value_leaf(
                params.criterion, leaf_stats, raw_trees.targets[leaf], scales, node
            )
        else:
            weight = _class_leaf(leaf_stats, fractions, n_mixed, node)
            n_mixed += node.test & HAS_FRACTIONS != 0
        leaf_weights[n_leaves] = max(weight * scales.weight_unit, NO_WEIGHT)
        leaf_rows[n_leaves] = leaf_stats[COUNT]
        node.child = n_leaves
        n_leaves += one
        if not height:
            return
        height -= one
        reference, at = stack[height, 0], uint64(stack[height, 1])


@inline
def _write_test(
    raw_trees: RawTrees,
    columns: ColumnEdges,
    reference: int,
    node: Record,
    sets: np.ndarray,
    n_words: int,
) -> int:
    """Write a split's test. ``sets`` has ``n_words`` so far; return how many it has now."""
    split = raw_trees.splits[reference]
    node.test = split.feature << INDEX_SHIFT | split.missing_left
    if not columns.categorical[uint64(split.feature)]:
        node.number = split_threshold(columns, split.feature, split.threshold_bin, split.next_bin)
        return n_words
    node.number = n_words
    node.test = node.test | IS_CATEGORICAL
    length = uint64(_words(columns, split.feature))
    for word in range(length):
        sets[n_words + word] = raw_trees.sets[reference, word]
    return n_words + length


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
    weight = positive = n_present = 0
    most = leaf_stats[1]
    for k in range(1, len(leaf_stats)):
        weight += leaf_stats[k]
        positive += max(leaf_stats[k], 0)
        n_present += leaf_stats[k] > 0
        most = max(most, leaf_stats[k])
    heaviest = 0
    while leaf_stats[uint64(1 + heaviest)] < most:
        heaviest += 1
    node.test = heaviest << INDEX_SHIFT | IS_LEAF
    node.number = max(leaf_stats[2], 0) / max(positive, 1) if len(leaf_stats) == 3 else 0.0
    if len(leaf_stats) > 3 and n_present > 1:
        node.number = n_mixed
        node.test = node.test | HAS_FRACTIONS
        for k in range(len(leaf_stats) - 1):
            fractions[n_mixed, k] = max(leaf_stats[1 + k], 0) / positive
    return weight


@inline
def split_threshold(columns: ColumnEdges, feature: int, low: int, high: int) -> float:
    """Midway between bins ``low`` and ``high``; where bins are lossy, the edge nearest to that."""
    column, first, last = uint64(feature), uint64(low), uint64(high)
    bounds, centres = columns.bin_upper_bounds[column], columns.bin_centres[column]
    if high == columns.n_bins[column]:
        return np.inf  # all values go left, and only the missing go right
    if columns.lossless[column]:
        return between(bounds[first], bounds[last])
    middle = 0.5 * centres[first] + 0.5 * centres[last]
    last -= uint64(1)
    while last > first + uint64(1):
        probe = (first + last) >> uint64(1)
        is_below = bounds[probe] <= middle
        first, last = choose(is_below, probe, first), choose(is_below, last, probe)
    is_nearer = bounds[last] - middle < middle - bounds[first]
    return bounds[choose(is_nearer, last, first)]
