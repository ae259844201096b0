"""The leaves of trees that ``RowSplitter`` has grown: means, class fractions or medians.

They are worked out on the host, from the rows in the order of the table.
"""

import numpy as np

from gputree.kernels.backend import Backend
from gputree.kernels.layouts import TreeInputs, Trees
from gputree.kernels.numba.jit import long_kernel
from gputree.model.leaves import LeafKind, NodeMedians, with_leaf_values
from gputree.model.traverse import leaf_nodes, parents_of, sum_leaves
from gputree.model.trees import TreeBuffer, count, take


def with_leaves(
    backend: Backend, inputs: TreeInputs, trees: Trees, targets: np.ndarray, kind: LeafKind
) -> Trees:
    """The trees of a batch, with the values that their rows give them."""
    buffer = TreeBuffer()
    for t in range(count(trees)):
        tree = take(trees, t, t + 1)
        weights = backend.read(inputs.row_stats[t % len(inputs.row_stats)])[:, 0].astype(np.int64)
        if inputs.sample_counts is not None:
            weights *= backend.read(inputs.sample_counts[t])
        rows = np.flatnonzero(weights)
        leaves = backend.read(backend.route(inputs.bins, tree))[rows].astype(np.int64)
        buffer.add(_with_leaves(tree, kind, leaves, targets[rows], weights[rows]))
    return buffer.finish()


def _with_leaves(
    tree: Trees, kind: LeafKind, leaves: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> Trees:
    if not kind.has_medians:
        columns = [
            _fractions(leaves, column, weights, len(tree.leaf_rows), kind.n_classes)
            if kind.n_classes
            else _means(leaves, column, weights, len(tree.leaf_rows))
            for column in targets.T
        ]
        return with_leaf_values(tree, kind, np.column_stack(columns))
    ends = leaf_nodes(tree.nodes)
    parents = parents_of(tree.nodes)
    by_leaf = np.zeros(len(ends), np.int64)
    np.add.at(by_leaf, leaves, weights)
    totals = sum_leaves(tree.nodes, by_leaf)
    by_output = []
    for column in targets.T:
        order = np.argsort(column, kind="stable")
        rows = ends[leaves[order]], column[order], weights[order]
        by_output.append(_medians(parents, totals, rows))
    medians = NodeMedians(*np.stack(by_output, axis=-1))
    return with_leaf_values(tree, kind, medians.values[ends], medians)


def _fractions(
    leaves: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_leaves: int, n_classes: int
) -> np.ndarray:
    """A class whose signed weights add up to less than 0 gets a share of 0."""
    sums = np.zeros(n_leaves * n_classes, np.int64)
    np.add.at(sums, leaves * n_classes + labels.astype(np.int64), weights)
    table = np.maximum(sums, 0).reshape(n_leaves, n_classes)
    return table / table.sum(axis=1, keepdims=True)


def _means(leaves: np.ndarray, targets: np.ndarray, weights: np.ndarray, n: int) -> np.ndarray:
    """Measured from each leaf's least target, so that a leaf of equal targets is exact."""
    least = np.full(n, np.inf)
    np.minimum.at(least, leaves, targets)
    totals = np.zeros(n, np.int64)
    np.add.at(totals, leaves, weights)
    halves = np.bincount(
        leaves, weights / totals[leaves] * (0.5 * targets - 0.5 * least[leaves]), n
    )
    return least + halves + halves  # In halves, no step overflows.


@long_kernel
def _medians(parents: np.ndarray, totals: np.ndarray, rows: tuple) -> np.ndarray:
    """Each node's weighted median, and its mean absolute deviation: [2, nodes].

    The rows come in ascending order of their targets. As in scikit-learn, where exactly half of the
    weight is at or below a target, the median is midway between that target and the next.
    """
    row_nodes, targets, weights = rows
    result = np.zeros((2, len(parents)))
    medians = result[0]
    seen = np.zeros(len(parents), np.int64)
    for row in range(len(targets)):
        node = row_nodes[row]
        while node >= 0:
            if 2 * seen[node] < totals[node]:
                medians[node] = targets[row]
            elif 2 * seen[node] == totals[node] and medians[node] != targets[row]:
                medians[node] = 0.5 * medians[node] + 0.5 * targets[row]
            seen[node] += weights[row]
            node = parents[node]

    for row in range(len(targets)):
        node = row_nodes[row]
        while node >= 0:
            half_distance = abs(0.5 * targets[row] - 0.5 * medians[node])
            result[1, node] += weights[row] / totals[node] * half_distance * 2
            node = parents[node]
    return result
