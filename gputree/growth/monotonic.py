"""Clipping the leaves of fitted trees to the bounds of their monotonic splits."""

import numpy as np

from gputree.kernels.layouts import INDEX_SHIFT, IS_LEAF, Trees
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.constraints import clipped
from gputree.model.leaves import node_medians
from gputree.model.traverse import parents_of, shares_of_parents, sum_leaves, sum_subtrees
from gputree.model.trees import count, take


def clip_leaves(trees: Trees, directions: np.ndarray, has_classes: bool) -> None:
    """Make the trees monotonic in place, whatever their leaves hold.

    As in ``rules/constraints.py``, a monotonic split puts a bound midway between the means of its
    children. With ``has_classes``, a leaf holds the share of the second of two classes.
    """
    for t in range(count(trees)):
        _, nodes, leaf_weights, *_ = take(trees, t, t + 1)
        parents = parents_of(nodes)
        shares = shares_of_parents(parents, sum_leaves(nodes, leaf_weights))
        shares[2::2] = 1.0 - shares[1::2]  # These are the right children.
        means = sum_subtrees(parents, np.where(nodes["test"] & IS_LEAF, nodes["number"], 0), shares)
        _clip_downwards(nodes, means, directions, has_classes)


@kernel
def _clip_downwards(
    nodes: np.ndarray, means: np.ndarray, directions: np.ndarray, has_classes: bool
) -> None:
    lower = np.full(len(nodes), -np.inf)
    upper = np.full(len(nodes), np.inf)
    for i in range(len(nodes)):
        node = nodes[i]
        if node.test & IS_LEAF:
            node.number = clipped(node.number, lower[i], upper[i])
            node.test = IS_LEAF | (has_classes and node.number > 0.5) << INDEX_SHIFT
            continue
        left = node.child
        lower[left : left + 2] = lower[i]
        upper[left : left + 2] = upper[i]
        direction = directions[node.test >> INDEX_SHIFT]
        if direction:
            middle = clipped(0.5 * means[left] + 0.5 * means[left + 1], lower[i], upper[i])
            upper[left + (direction < 0)] = middle
            lower[left + (direction > 0)] = middle


def clip_medians(trees: Trees) -> None:
    """Hold each node's median between its children's, so that pruning keeps a tree monotonic."""
    for t in range(count(trees)):
        tree = take(trees, t, t + 1)
        _clip_upwards(tree.nodes, node_medians(tree).values.reshape(-1))


@kernel
def _clip_upwards(nodes: np.ndarray, medians: np.ndarray) -> None:
    for i in range(len(nodes) - 1, -1, -1):
        if nodes[i].test & IS_LEAF:
            medians[i] = nodes[i].number
        else:
            left = medians[nodes[i].child]
            right = medians[nodes[i].child + 1]
            medians[i] = clipped(medians[i], min(left, right), max(left, right))
