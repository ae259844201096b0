"""Walks over the nodes of fitted trees, on the host.

A parent comes before its children. So one pass from the first node carries values down a tree, and
one from the last sums them up. ``nodes`` may hold several trees, end to end.
"""

import numpy as np
from numba import int64

from gputree.kernels.layouts import IS_JOINED, IS_LEAF
from gputree.kernels.numba.jit import kernel


@kernel
def parents_of(nodes: np.ndarray) -> np.ndarray:
    """The index of each node's parent, and -1 at a root."""
    parents = np.full(len(nodes), -1)
    root = 0
    for i in range(len(nodes)):
        root = i if parents[i] < 0 else root
        if not nodes[i].test & IS_LEAF:
            parents[root + nodes[i].child] = parents[root + nodes[i].child + 1] = i
    return parents


def leaf_nodes(nodes: np.ndarray) -> np.ndarray:
    """The index among the nodes of each leaf of one tree, in the order of the leaves' numbers."""
    leaves = np.flatnonzero(nodes["test"] & IS_LEAF)
    ordered = np.empty_like(leaves)
    ordered[nodes["child"][leaves]] = leaves
    return ordered


def at_nodes(nodes: np.ndarray, by_leaf: np.ndarray) -> np.ndarray:
    """Expand an array over the leaves of one tree to its nodes, with zeros at the splits."""
    by_node = np.zeros((len(nodes), *by_leaf.shape[1:]), by_leaf.dtype)
    by_node[leaf_nodes(nodes)] = by_leaf
    return by_node


def sum_subtrees(
    parents: np.ndarray, by_node: np.ndarray, shares: np.ndarray | None = None
) -> np.ndarray:
    """The sum of ``by_node``, [nodes] or [nodes, n], over each node and all the nodes below it.

    With ``shares``, a child's sum is multiplied by its share on the way up, which gives means. The
    result is int64 for integers and booleans, and otherwise float64.
    """
    table = by_node.reshape(len(parents), -1).astype(np.result_type(by_node, np.int64), "C")
    _sum_upwards(parents, table, np.ones(len(table), table.dtype) if shares is None else shares)
    return table.reshape(by_node.shape)


@kernel
def _sum_upwards(parents: np.ndarray, table: np.ndarray, shares: np.ndarray) -> None:
    below = np.zeros_like(table)  # Siblings are added first, so their order cannot matter.
    for i in range(len(parents) - 1, -1, -1):
        for k in range(table.shape[1]):
            table[i, k] += below[i, k]
            if parents[i] >= 0:
                below[parents[i], k] += shares[i] * table[i, k]


def shares_of_parents(parents: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each node's weight divided by its parent's; NaN where that is 0, and anything at a root."""
    with np.errstate(all="ignore"):
        return weights / weights[parents]


def sum_leaves(nodes: np.ndarray, by_leaf: np.ndarray) -> np.ndarray:
    """For each node of one tree, the sum of ``by_leaf`` over the leaves below it."""
    return sum_subtrees(parents_of(nodes), at_nodes(nodes, by_leaf))


@kernel
def depths_of(parents: np.ndarray) -> np.ndarray:
    """The number of nodes above each node."""
    depths = np.zeros(len(parents), np.int64)
    for i in range(len(parents)):
        if parents[i] >= 0:
            depths[i] = depths[parents[i]] + 1
    return depths


@kernel
def multiply_paths(parents: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The product of ``factors`` over the path from the root to each node."""
    products = factors.copy()
    for i in range(len(parents)):
        if parents[i] >= 0:
            products[i] *= products[parents[i]]
    return products


@kernel
def nearest_marked(parents: np.ndarray, is_marked: np.ndarray) -> np.ndarray:
    """Each node itself if it is marked, or else its nearest marked ancestor, or else its root."""
    nearest = np.arange(len(parents))
    for i in range(len(parents)):
        if parents[i] >= 0 and not is_marked[i]:
            nearest[i] = nearest[parents[i]]
    return nearest


@kernel
def depth_first(root: int, children: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A linked tree's nodes, depth first and left first, and the position of each one's parent.

    As in ``RawTrees``, a node is a split's index or else negative. ``children`` is [splits, 2].
    """
    visited = np.empty((2, 2 * len(children) + 1), np.int64)
    stack = [(root, -1)]
    n = 0
    while len(stack):
        node, parent = stack.pop()
        visited[0, n] = node
        visited[1, n] = parent
        if node >= 0:
            stack.append((int64(children[node, 1]), n))
            stack.append((int64(children[node, 0]), n))
        n += 1
    return visited[0, :n], visited[1, :n]


@kernel
def fold_multiway(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the nodes of one tree that are not IS_JOINED, breadth first.

    Returns the stored index, the first child and the number of children of each.
    """
    stored_indices = np.zeros(len(nodes), np.int64)
    firsts = np.zeros(len(nodes), np.int64)
    widths = np.zeros(len(nodes), np.int64)
    stack = np.empty(len(nodes), np.int64)
    i = 0
    n = 1
    while i < n:
        stack[0] = stored_indices[i]
        top = 0 if nodes[stored_indices[i]].test & IS_LEAF else 1
        firsts[i] = n
        while top:
            top -= 1
            at = stack[top]
            if at == stored_indices[i] or nodes[at].test & IS_JOINED:
                stack[top] = nodes[at].child + 1
                stack[top + 1] = nodes[at].child
                top += 2
            else:
                stored_indices[n] = at
                n += 1
        widths[i] = n - firsts[i]
        i += 1
    return stored_indices[:n], firsts[:n], widths[:n]
