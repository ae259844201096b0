"""One fitted tree, as arrays that a person can read."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gputree.kernels.jit import kernel
from gputree.kernels.layouts import INDEX_SHIFT, LEAF, MISSING_LEFT, MIXED, SET, Trees
from gputree.model.model import Model


class Tree:
    """The nodes of a fitted tree, as ``tree_``. Each array has an element for each node.

    Node 0 is the root, a parent comes before its children, and a right child follows its sibling.
    The arrays are worked out when first read; changing them does not change the model.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[1], [2], [6]], [5, 5, 8]).tree_
    >>> tree.threshold[0], tree.value[:, 0, 0]
    (np.float64(4.0), array([6., 5., 8.]))
    """

    def __init__(self, model: Model) -> None:
        self._model, self._nodes = model, model.trees.nodes
        self.node_count = len(self._nodes)
        self.n_leaves = len(model.trees.leaf_rows)
        self.n_features = model.schema.n_features

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return self._nodes["test"] & LEAF != 0

    @cached_property
    def is_categorical(self) -> np.ndarray:
        """Whether a node splits on a set of categories; see ``left_categories``."""
        return self._nodes["test"] & SET != 0

    @cached_property
    def children_left(self) -> np.ndarray:
        """-1 at a leaf."""
        return np.where(self.is_leaf, -1, self._nodes["child"].astype(np.intp))

    @cached_property
    def children_right(self) -> np.ndarray:
        """-1 at a leaf."""
        return np.where(self.is_leaf, -1, self.children_left + 1)

    @cached_property
    def feature(self) -> np.ndarray:
        """-2 at a leaf."""
        return np.where(self.is_leaf, -2, (self._nodes["test"] >> INDEX_SHIFT).astype(np.intp))

    @cached_property
    def threshold(self) -> np.ndarray:
        """``x <= threshold`` goes left. -2 at a leaf, and NaN at a categorical split."""
        numbers = np.where(self.is_categorical, np.nan, self._nodes["number"])
        return np.where(self.is_leaf, -2.0, numbers)

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return self._nodes["test"] & MISSING_LEFT != 0

    def left_categories(self, node: int) -> list[Any]:
        """The categories met in training that a categorical split sends left."""
        return self._categories(node, 1)

    def right_categories(self, node: int) -> list[Any]:
        """Those that it sends right. Categories that were never met count as missing."""
        return self._categories(node, 0)

    def _categories(self, node: int, bit: int) -> list[Any]:
        if not self.is_categorical[node]:
            raise ValueError(f"Node {node} does not split on categories.")
        words = self._model.trees.sets[int(self._nodes["number"][node]) :]
        pairs = zip(*self._model.schema.categories[self.feature[node]], strict=True)
        return [v for v, code in pairs if code >= 0 and words[code >> 5] >> (code & 31) & 1 == bit]

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return _sum_upwards(self._model.trees, self._model.n_classes)

    @property
    def depth(self) -> np.ndarray:
        return self._sums[0]

    @property
    def max_depth(self) -> int:
        return int(self.depth.max())

    @property
    def n_node_samples(self) -> np.ndarray:
        """Distinct training rows."""
        return self._sums[1]

    @property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self._sums[2]

    @property
    def value(self) -> np.ndarray:
        """Class fractions or the mean target, shaped [nodes, 1, classes or 1]."""
        return self._sums[3][:, None, :]

    @cached_property
    def gain(self) -> np.ndarray:
        """A split's decrease of impurity per unit of its node's weight; 0 at a leaf."""
        return self._gains(self._sums[3])

    def _gains(self, values: np.ndarray) -> np.ndarray:
        splits, weights = ~self.is_leaf, self.weighted_n_node_samples
        left = self.children_left[splits]
        to_left, to_right = weights[left] / weights[splits], weights[left + 1] / weights[splits]
        gains = np.zeros(self.node_count)
        if self._model.criterion in ("gini", "squared_error"):
            gains[splits] = to_left * to_right * ((values[left] - values[left + 1]) ** 2).sum(1)
        else:
            bits = -(values * np.log2(values, where=values > 0, out=np.zeros_like(values))).sum(1)
            gains[splits] = bits[splits] - to_left * bits[left] - to_right * bits[left + 1]
        return np.maximum(gains, 0.0)

    def paths_to(self, leaves: np.ndarray) -> sparse.csr_matrix:
        """A row for each of ``leaves``, marking the nodes from the root to it."""
        splits, parents = np.flatnonzero(~self.is_leaf), np.zeros(self.node_count, np.intp)
        parents[self.children_left[splits]] = parents[self.children_right[splits]] = splits
        bounds = np.append(0, np.cumsum(self.depth[leaves] + 1))
        nodes, at = np.empty(bounds[-1], np.intp), bounds[1:] - 1
        while len(leaves):
            nodes[at] = leaves
            leaves, at = parents[leaves[leaves > 0]], at[leaves > 0] - 1
        marks = np.ones(len(nodes), np.intp), nodes, bounds
        return sparse.csr_matrix(marks, (len(bounds) - 1, self.node_count))

    def compute_feature_importances(self) -> np.ndarray:
        """Each feature's share of the tree's decrease of impurity; zeros if there is none."""
        values, weights, splits = self._sums[3], self.weighted_n_node_samples, ~self.is_leaf
        if not self._model.n_classes:  # keeps the squares of huge or tiny targets in range
            values = values / (np.abs(values).max() or 1.0)
        decreases = self._gains(values) * (weights / weights[0])
        totals = np.bincount(self.feature[splits], decreases[splits], self.n_features)
        return totals / (totals.sum() or 1.0)


def view_of(model: Model) -> Tree:
    """The model's one tree, which keeps the arrays that it has worked out."""
    if "tree" not in model.derived:
        model.derived["tree"] = Tree(model.take(0, 1))
    return model.derived["tree"]


@kernel
def _sum_upwards(
    tree: Trees, n_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    nodes, n = tree.nodes, len(tree.nodes)
    depths, rows, weights = np.zeros(n, np.int64), np.empty(n, np.int64), np.empty(n)
    values = np.zeros((n, max(n_classes, 1)))
    for i in range(n):
        if not nodes[i].test & LEAF:
            depths[nodes[i].child] = depths[nodes[i].child + 1] = depths[i] + 1
    for i in range(n - 1, -1, -1):
        number, child, test = nodes[i].number, nodes[i].child, nodes[i].test
        if not test & LEAF:
            rows[i], weights[i] = rows[child] + rows[child + 1], weights[child] + weights[child + 1]
            left, right = weights[child] / weights[i], weights[child + 1] / weights[i]
            for k in range(values.shape[1]):
                values[i, k] = left * values[child, k] + right * values[child + 1, k]
            continue
        rows[i], weights[i] = tree.leaf_rows[child], tree.leaf_weights[child]
        if n_classes == 0:
            values[i, 0] = number
        elif n_classes == 2:
            values[i, 0], values[i, 1] = 1.0 - number, number
        elif test & MIXED:
            for k in range(n_classes):
                values[i, k] = tree.fractions[int(number), k]
        else:
            values[i, test >> INDEX_SHIFT] = 1.0
    return depths, rows, weights, values
