"""Clipping the leaves of fitted trees to the bounds of their monotonic splits."""

import numpy as np

from gputree.kernels.layouts import INDEX_SHIFT, IS_LEAF, LEAVES_AT, NODES_AT, Trees
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.constraints import clipped
from gputree.model.leaves import node_medians
from gputree.model.trees import count, take


@kernel
def clip_leaves(trees: Trees, directions: np.ndarray, has_classes: bool) -> None:
    """Make the trees monotonic in place, whatever their leaves hold.

    As in ``kernels/constraints.py``, a monotonic split puts a bound midway between the means of its
    children. With ``has_classes``, a leaf holds the share of the second of two classes.
    """
    for t in range(len(trees.starts) - 1):
        nodes = trees.nodes[trees.starts[t, NODES_AT] : trees.starts[t + 1, NODES_AT]]
        weights = np.empty(len(nodes))
        means = np.empty(len(nodes))
        for i in range(len(nodes) - 1, -1, -1):
            left = nodes[i].child
            if nodes[i].test & IS_LEAF:
                weights[i] = trees.leaf_weights[trees.starts[t, LEAVES_AT] + left]
                means[i] = nodes[i].number
            else:
                weights[i] = weights[left] + weights[left + 1]
                share = weights[left] / weights[i]
                means[i] = share * means[left] + (1.0 - share) * means[left + 1]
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
