"""From raw trees to fitted trees: nodes in a canonical order, with thresholds and leaf values."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.layouts import (
    COUNT,
    FRACTIONS_AT,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    INDEXED_BY,
    IS_CATEGORICAL,
    IS_LEAF,
    LEAVES_AT,
    NEWTON,
    NO_WEIGHT,
    NODES_AT,
    SETS_AT,
    SPLIT,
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
from gputree.kernels.numba.intrinsics import choose, prefetch
from gputree.kernels.numba.jit import Record, inline, routine, standalone
from gputree.kernels.rules.arithmetic import between
from gputree.kernels.rules.constraints import clipped

_TILE = 1024
_AHEAD = 8  # Leaves and sets are prefetched this many places before their turn.
# A node's reference in the raw trees, and its index in its fitted tree.
_VISIT = np.dtype([("reference", np.int32), ("at", np.uint32)], align=True)
_SET = np.dtype([("reference", np.int32), ("n_words", np.int32)], align=True)  # of one split


class ColumnEdges(NamedTuple):
    n_bins: np.ndarray
    categorical: np.ndarray
    lossless: np.ndarray
    bin_upper_bounds: np.ndarray
    bin_centres: np.ndarray


def finish(raw_trees: RawTrees, bins: BinnedData, params: SplitParams, scales: np.ndarray) -> Trees:
    """The arrays start with room for all that ``raw_trees`` could hold, and are then cut."""
    columns = ColumnEdges(
        bins.n_bins, bins.categorical, bins.lossless, bins.bin_upper_bounds, bins.bin_centres
    )
    if not len(raw_trees.splits):  # ``_walk`` needs one to read.
        raw_trees = raw_trees._replace(splits=np.zeros(1, SPLIT))
    n_splits, (n_leaves, width) = len(raw_trees.splits), raw_trees.leaves.shape
    trees = Trees(
        np.zeros((len(raw_trees.roots) + 1, 4), np.int64),
        np.empty(n_splits + n_leaves, TREE_NODE),
        np.empty(n_leaves, np.float64),
        np.empty(n_leaves, np.uint32),
        np.empty(0, np.uint32),
        np.empty((n_leaves, width - 1) if width > 3 else (0, 0), np.float64),
    )
    scratch = tuple(np.empty(size, _VISIT) for size in (n_splits + 2, _TILE, _TILE))
    set_list = np.empty(n_splits, _SET)
    n_sets = _finish(raw_trees, columns, params, scales, scratch, set_list, trees)
    trees = trees._replace(sets=np.empty(trees.starts[-1, SETS_AT], np.uint32))
    if n_sets:
        _copy_sets(raw_trees.sets, set_list[:n_sets], trees.sets)
    for name, at in INDEXED_BY.items():
        array = getattr(trees, name)
        array.resize((trees.starts[-1, at], *array.shape[1:]), refcheck=False)
    return trees


@standalone
@lightly_optimised
def _finish(
    raw_trees: RawTrees,
    columns: ColumnEdges,
    params: SplitParams,
    scales: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    set_list: np.ndarray,
    trees: Trees,
) -> int:
    """Write each tree depth first, left first. Children take the next two free indices.

    Whether the next node is a leaf cannot be predicted. So a walk without branches lists some
    splits and some leaves, and each list then has a loop of its own. The sets of categories are
    only listed, in ``set_list``, and the result is their number.
    """
    stack, splits, leaves = scratch
    n_sets = int64(0)
    for t in range(len(raw_trees.roots)):
        start, end = trees.starts[t], trees.starts[t + 1]
        nodes = trees.nodes[start[NODES_AT] :]
        fractions = trees.fractions[start[FRACTIONS_AT] :]
        stack[1].reference, stack[1].at = raw_trees.roots[t], 0
        height, n_nodes = int64(1), int64(1)
        n_leaves = n_mixed = n_words = int64(0)
        while height:
            height, n_splits, n_listed = _walk(raw_trees, stack, height, n_nodes, splits, leaves)
            for i in range(n_splits):
                node = nodes[splits[i].at]
                node.child = n_nodes
                n_nodes += 2
                reference = splits[i].reference
                length = _write_test(columns, raw_trees.splits[uint64(reference)], node, n_words)
                set_list[n_sets].reference, set_list[n_sets].n_words = reference, length
                n_sets += length > 0
                n_words += length
            for i in range(n_listed):
                _prefetch_leaf(raw_trees, ~leaves[min(i + _AHEAD, n_listed - 1)].reference)
                node, leaf = nodes[leaves[i].at], uint64(~leaves[i].reference)
                leaf_stats = raw_trees.leaves[leaf]
                if params.stats.by_class:
                    weight = _class_leaf(leaf_stats, fractions, n_mixed, node)
                    n_mixed += node.test & HAS_FRACTIONS != 0
                else:
                    target = raw_trees.targets[leaf]
                    weight = _value_leaf(params.criterion, leaf_stats, target, scales[t], node)
                place = uint64(start[LEAVES_AT] + n_leaves)
                trees.leaf_weights[place] = max(weight * scales[t].weight_unit, NO_WEIGHT)
                trees.leaf_rows[place] = leaf_stats[COUNT]
                node.child = n_leaves
                n_leaves += 1
        end[NODES_AT] = start[NODES_AT] + n_nodes
        end[LEAVES_AT] = start[LEAVES_AT] + n_leaves
        end[SETS_AT] = start[SETS_AT] + n_words
        end[FRACTIONS_AT] = start[FRACTIONS_AT] + n_mixed
    return n_sets


@routine
def _walk(
    raw_trees: RawTrees,
    stack: np.ndarray,
    height: int,
    n_nodes: int,
    splits: np.ndarray,
    leaves: np.ndarray,
) -> tuple[int, int, int]:
    """List up to ``_TILE`` nodes. Return the new height, and the numbers of splits and leaves.

    The next node is ``stack[height]``, and ``n_nodes`` indices of the tree are taken.
    """
    n_splits = n_leaves = uint64(0)
    reference, at = int64(stack[height].reference), int64(stack[height].at)
    while height and n_splits + n_leaves < _TILE:
        splits[n_splits].reference, splits[n_splits].at = reference, at
        leaves[n_leaves].reference, leaves[n_leaves].at = reference, at
        is_split = reference >= 0
        n_splits += uint64(is_split)
        n_leaves += uint64(not is_split)
        split = raw_trees.splits[uint64(max(reference, 0))]  # A leaf reads one, and ignores it.
        prefetch(raw_trees.splits, max(split.right, 0))
        for ahead in (4, 8):  # A thread writes a split's descendants straight after it.
            prefetch(raw_trees.splits, max(reference, 0) + ahead)
        stack[uint64(height)].reference, stack[uint64(height)].at = split.right, n_nodes + 1
        below = stack[uint64(height - 1)]
        reference = choose(is_split, int64(split.left), int64(below.reference))
        at = choose(is_split, n_nodes, int64(below.at))
        n_nodes += 2 * is_split
        height += 2 * is_split - 1
    stack[height].reference, stack[height].at = reference, at
    return height, int64(n_splits), int64(n_leaves)


@inline
def _prefetch_leaf(raw_trees: RawTrees, leaf: int) -> None:
    width = raw_trees.leaves.shape[1]
    prefetch(raw_trees.targets, leaf)
    for k in range(0, width + 7, 8):
        prefetch(raw_trees.leaves, leaf * width + k)


@inline
def _write_test(columns: ColumnEdges, split: Record, node: Record, first_word: int) -> int:
    """Write a split's test, and return the words of its set, which starts at ``first_word``."""
    node.test = split.feature << INDEX_SHIFT | split.missing_left
    if not columns.categorical[uint64(split.feature)]:
        node.number = split_threshold(columns, split.feature, split.threshold_bin, split.next_bin)
        return int64(0)
    node.number = first_word
    node.test = node.test | IS_CATEGORICAL
    return int64(columns.n_bins[uint64(split.feature)] >> 5) + 1


@standalone
def _copy_sets(raw_sets: np.ndarray, set_list: np.ndarray, sets: np.ndarray) -> None:
    at = uint64(0)
    for i in range(len(set_list)):
        later = set_list[min(i + _AHEAD, len(set_list) - 1)]
        for word in range(0, later.n_words + 15, 16):
            prefetch(raw_sets, later.reference * raw_sets.shape[1] + word)
        source = raw_sets[set_list[i].reference]
        for word in range(uint64(set_list[i].n_words)):
            sets[at + word] = source[word]
        at += uint64(set_list[i].n_words)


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
    most, heaviest = leaf_stats[1], int64(0)
    for k in range(uint64(1), uint64(len(leaf_stats))):
        heaviest = choose(leaf_stats[k] > most, int64(k) - 1, heaviest)
        weight += leaf_stats[k]
        positive += max(leaf_stats[k], 0)
        n_present += leaf_stats[k] > 0
        most = max(most, leaf_stats[k])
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
    n_left = len(bounds)
    while n_left > 1:  # Further steps change nothing, and a fixed number of them is predictable.
        n_left = (n_left + 1) >> 1
        probe = (first + last) >> uint64(1)
        is_below = bounds[probe] <= middle
        first, last = choose(is_below, probe, first), choose(is_below, last, probe)
    is_nearer = bounds[last] - middle < middle - bounds[first]
    return bounds[choose(is_nearer, last, first)]
