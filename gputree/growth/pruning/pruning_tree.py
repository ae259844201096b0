"""A tree in the form in which it is pruned: every node has the values it would hold as a leaf.

Pruners work on the stored, binary nodes. The costs of a multi-way split add up over its binary
nodes in the usual way. An IS_JOINED node is only part of a split, and never becomes a leaf.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_JOINED,
    IS_LEAF,
    NO_WEIGHT,
    Trees,
)
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.arithmetic import add_columns
from gputree.kernels.spans import concatenate_ranges, offsets_of
from gputree.model.leaves import LeafKind, NodeMedians, leaf_values, node_medians, with_leaf_values
from gputree.model.schema import words_for
from gputree.model.traverse import (
    depth_first,
    leaf_nodes,
    nearest_marked,
    parents_of,
    sum_leaves,
    sum_subtrees,
)

_ROUNDING = 1e-12


class PruningTree(NamedTuple):
    nodes: np.ndarray  # TREE_NODE; a parent comes before its children
    sets: np.ndarray
    words: np.ndarray  # [features]: the 32-bit words in a set of that feature's categories
    values: np.ndarray  # float64 [nodes, kind.width]: class fractions, means or medians
    sums: np.ndarray  # float64: class weights in that shape, or [nodes, 1]; in units of rows
    rows: np.ndarray  # int64 [nodes]
    row_weight: float  # the sample weight that counts as one row
    kind: LeafKind
    deviations: np.ndarray | None  # float64 [nodes, outputs]: the impurities of the absolute error

    @property
    def weights(self) -> np.ndarray:
        return add_columns(self.sums[:, : max(self.kind.n_classes, 1)])

    @property
    def errors(self) -> np.ndarray:
        """The weight outside each node's heaviest class."""
        return self.weights - self.sums.max(1)

    @property
    def is_leaf(self) -> np.ndarray:
        return self.nodes["test"] & IS_LEAF != 0


def count_as_rows(weights: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Convert leaf weights to units of rows, and return them with the weight of one row.

    One row weighs 1, unless all rows weigh the same or their mean is under 1. Then it weighs the
    mean.
    """
    mean = float(np.cumsum(weights)[-1] / max(rows.sum(), 1))
    if np.allclose(weights / mean, rows, _ROUNDING * 1e3, _ROUNDING):
        return rows.astype(np.float64), mean
    return weights / min(mean, 1.0), min(mean, 1.0)


def to_pruning_tree(
    tree: Trees, kind: LeafKind, n_codes: np.ndarray, *, in_rows: bool = False
) -> PruningTree:
    """Work out the sums and values of every node of one fitted tree.

    ``n_codes`` is the number of categories of each feature. With ``in_rows``, the leaf weights are
    already in units of rows.
    """
    nodes = tree.nodes
    n_classes = kind.n_classes
    own_values = leaf_values(tree, kind)
    weights = np.where(tree.leaf_weights > NO_WEIGHT, tree.leaf_weights, 0.0)
    unit = 1.0
    if not in_rows:
        weights, unit = count_as_rows(weights, tree.leaf_rows)
    weights = weights[:, None]

    # Fractions times a weight may miss whole counts by a bit, which would decide a tied vote.
    sums = np.where(weights > 0, own_values * weights, 0.0) if n_classes else weights
    is_whole = np.abs(sums - sums.round()) <= _ROUNDING * sums
    sums = sum_leaves(nodes, np.where(is_whole, sums.round(), sums))
    with np.errstate(invalid="ignore"):
        if n_classes:
            values = sums / add_columns(sums[:, :n_classes])[:, None]
        elif kind.has_medians:
            values = node_medians(tree).values.copy()
        else:
            values = sum_leaves(nodes, own_values * (weights / sums[0])) / (sums / sums[0])
    values[leaf_nodes(nodes)] = own_values
    rows = sum_leaves(nodes, tree.leaf_rows)
    deviations = node_medians(tree).impurities if kind.has_medians else None
    words = words_for(n_codes)
    return PruningTree(nodes.copy(), tree.sets, words, values, sums, rows, unit, kind, deviations)


def assemble(pruning_tree: PruningTree, cut: np.ndarray | None = None) -> Trees:
    """The tree that is left when the splits in ``cut`` become leaves, in the canonical order.

    A leaf of no weight takes the values of the nearest split above it that has some.
    """
    is_end = pruning_tree.is_leaf
    weights = pruning_tree.weights
    is_joined = pruning_tree.nodes["test"] & IS_JOINED != 0
    if cut is not None:
        is_end |= cut & ~is_joined
    indices = np.arange(len(is_end))
    references = np.where(is_end, ~indices, indices).astype(np.int32)
    children = references.take(pruning_tree.nodes["child"][:, None] + [0, 1], mode="clip")
    visits, parents = depth_first(int(references[0]), children)
    is_leaf = visits < 0
    visits[is_leaf] = ~visits[is_leaf]
    nodes = pruning_tree.nodes[visits]
    leaves = visits[is_leaf]
    sources = nearest_marked(parents, ((weights > 0) & ~is_joined)[visits])
    values = pruning_tree.values[visits[sources[is_leaf]]]
    nodes["child"][~is_leaf] = 1 + 2 * np.arange(len(leaves) - 1)
    nodes["child"][is_leaf] = np.arange(len(leaves))
    nodes["test"][is_leaf] = IS_LEAF
    is_right = parents[1:] != indices[: len(parents) - 1]  # A left child follows its parent.
    new_indices = np.append(0, nodes["child"][parents[1:]] + is_right)

    with_set = nodes["test"] & IS_CATEGORICAL != 0
    sizes = pruning_tree.words[nodes["test"][with_set] >> INDEX_SHIFT]
    firsts = nodes["number"][with_set].astype(np.int64)
    sets = pruning_tree.sets[concatenate_ranges(firsts, firsts + sizes)]
    nodes["number"][with_set] = offsets_of(sizes)[:-1]

    nodes[new_indices] = nodes.copy()
    starts = np.array([[0] * 4, [len(nodes), len(leaves), len(sets), 0]], np.int64)
    leaf_weights = np.maximum(weights[leaves] * pruning_tree.row_weight, NO_WEIGHT)
    leaf_rows = pruning_tree.rows[leaves].astype(np.uint32)
    tree = Trees(starts, nodes, leaf_weights, leaf_rows, sets, np.empty((0, 0)))
    medians = None
    if pruning_tree.deviations is not None:
        kept = visits[np.argsort(new_indices)]
        medians = NodeMedians(pruning_tree.values[kept], pruning_tree.deviations[kept])
    return with_leaf_values(tree, pruning_tree.kind, values, medians)


def total_below(pruning_tree: PruningTree, amounts: np.ndarray) -> np.ndarray:
    """The sum of ``amounts`` over each node's subtree, itself included."""
    return sum_subtrees(parents_of(pruning_tree.nodes), amounts)


@kernel
def cheaper_as_leaves(
    nodes: np.ndarray, as_leaf: np.ndarray, as_split: np.ndarray, slack: float
) -> np.ndarray:
    """Bottom up, mark each split that as a leaf would cost at most ``slack`` more than its subtree.

    ``as_leaf`` is the cost of each node as a leaf, and ``as_split`` the cost of its own test.
    """
    costs = as_leaf.copy()
    cut = np.zeros(len(nodes), np.bool_)
    for i in range(len(nodes) - 1, -1, -1):
        if not nodes[i].test & IS_LEAF:
            kept = as_split[i] + costs[nodes[i].child] + costs[nodes[i].child + 1]
            cut[i] = as_leaf[i] <= kept + slack and not nodes[i].test & IS_JOINED
            costs[i] = as_leaf[i] if cut[i] else kept
    return cut
