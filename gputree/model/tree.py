"""One fitted tree, as arrays that a person can read."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_JOINED,
    IS_LEAF,
    MISSING_LEFT,
    NO_WEIGHT,
)
from gputree.model.leaves import leaf_values, node_medians
from gputree.model.model import Model
from gputree.model.traverse import (
    at_nodes,
    depths_of,
    fold_multiway,
    parents_of,
    shares_of_parents,
    sum_leaves,
    sum_subtrees,
)


class Branch(NamedTuple):
    """A child, and the values of its parent's feature that lead to it.

    A number does if ``low < x <= high``, where None is no bound. ``low`` is infinite for a branch
    that takes only missing values.
    """

    child: int
    low: float | None
    high: float | None
    categories: list[Any] | None  # None where the feature is numeric
    missing: bool


class Tree:
    """The nodes of a fitted tree, as ``tree_``. Each array has an element for each node.

    Node 0 is the root, a parent comes before its children, and siblings follow each other. A split
    may have more than two children; ``branches`` gives the test of each. The arrays are worked out
    when first read; changing them does not change the model.

    Examples
    --------
    >>> from gputree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[1], [2], [6]], [5, 5, 8]).tree_
    >>> tree.threshold[0], tree.value[:, 0, 0]
    (np.float64(4.0), array([6., 5., 8.]))
    >>> tree.branches(0)[1]
    Branch(child=2, low=4.0, high=None, categories=None, missing=False)
    """

    def __init__(self, model: Model, *, as_stored: bool = False) -> None:
        self._model = model
        self._stored = model.trees.nodes
        self.is_multiway = not as_stored and bool((self._stored["test"] & IS_JOINED).any())
        # The index of each node among the stored ones. Pickles hold this attribute's name.
        self._places: Any = slice(None)
        self._nodes = self._stored
        if self.is_multiway:
            self._places, firsts, self.n_children = fold_multiway(self._stored)
            self._nodes = self._stored[self._places]
            self._nodes["child"] = firsts
        self.node_count = len(self._nodes)
        self.n_leaves = len(model.trees.leaf_rows)
        self.mixes_missing = model.mixes_missing  # if so, a branch's ``missing`` is for ``apply``
        self.n_features = model.schema.n_features

    @property
    def n_outputs(self) -> int:
        """The number of columns of ``y``."""
        return self._model.leaf_kind.n_outputs

    @property
    def binary(self) -> "Tree":
        """The same tree as it is stored: a multi-way split is a balanced subtree of binary ones."""
        return Tree(self._model, as_stored=True) if self.is_multiway else self

    @cached_property
    def from_binary(self) -> np.ndarray:
        """For each node of ``binary``, its index here; -1 inside a multi-way split."""
        indices = np.full(len(self._stored), -1)
        indices[self._places] = np.arange(self.node_count)
        return indices

    # Structure

    @cached_property
    def is_leaf(self) -> np.ndarray:
        """Whether each node is a leaf."""
        return self._nodes["test"] & IS_LEAF != 0

    @cached_property
    def n_children(self) -> np.ndarray:
        """Each node's number of children."""
        return np.where(self.is_leaf, 0, 2)

    @cached_property
    def children_left(self) -> np.ndarray:
        """The first child; -1 at a leaf."""
        return np.where(self.is_leaf, -1, self._nodes["child"].astype(np.intp))

    @cached_property
    def children_right(self) -> np.ndarray:
        """The last child; -1 at a leaf."""
        return np.where(self.is_leaf, -1, self.children_left + self.n_children - 1)

    def children(self, node: int) -> list[int]:
        """A node's children, in order; none at a leaf."""
        first = int(self.children_left[node])
        return list(range(first, first + self.n_children[node]))

    @cached_property
    def parent(self) -> np.ndarray:
        """-1 at the root."""
        splits = np.flatnonzero(~self.is_leaf)
        splits = splits[np.argsort(self.children_left[splits])]
        return np.append(-1, np.repeat(splits, self.n_children[splits]))

    def paths_to(self, leaves: np.ndarray) -> sparse.csr_matrix:
        """A row for each of ``leaves``, marking the nodes from the root to it."""
        bounds = np.append(0, np.cumsum(self.depth[leaves] + 1))
        nodes = np.empty(bounds[-1], np.intp)
        at = bounds[1:] - 1
        while len(leaves):
            nodes[at] = leaves
            at = at[leaves > 0] - 1
            leaves = self.parent[leaves[leaves > 0]]
        marks = np.ones(len(nodes), np.intp), nodes, bounds
        return sparse.csr_matrix(marks, (len(bounds) - 1, self.node_count))

    # Tests

    @cached_property
    def feature(self) -> np.ndarray:
        """-2 at a leaf."""
        return np.where(self.is_leaf, -2, (self._nodes["test"] >> INDEX_SHIFT).astype(np.intp))

    @cached_property
    def is_categorical(self) -> np.ndarray:
        """Whether a node splits on categories."""
        return self._nodes["test"] & IS_CATEGORICAL != 0

    @cached_property
    def threshold(self) -> np.ndarray:
        """``x <= threshold`` goes left. -2 at a leaf; NaN at a categorical or multi-way split."""
        numbers = self._nodes["number"]
        numbers = np.where(self.is_categorical | (self.n_children > 2), np.nan, numbers)
        return np.where(self.is_leaf, -2.0, numbers)

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        """For splits of two children."""
        return (self._nodes["test"] & MISSING_LEFT != 0) & (self.n_children == 2)

    def branches(self, node: int) -> list[Branch]:
        """Each child of a split with its test. Categories that none lists count as missing."""
        if self.is_leaf[node]:
            return []
        known = self._model.schema.categories.get(int(self.feature[node]))
        codes = np.array(known.codes if known else (), np.int64)
        first = int(self.children_left[node])
        found = list[Branch]()
        stored_index = int(self._places[node]) if self.is_multiway else node
        stack: list[Any] = [(stored_index, None, None, np.flatnonzero(codes >= 0), True)]
        while stack:
            at, low, high, held, missing = stack.pop()
            number, child, test = self._stored[at].item()
            if at != stored_index and not (self.is_multiway and test & IS_JOINED):
                values = [known.values[i] for i in held] if known else None
                found.append(Branch(first + len(found), low, high, values, missing))
                continue
            cut = None if known else number
            left = np.zeros(0, np.bool_)
            if known:
                words = self._model.trees.sets[int(number) + (codes[held] >> 5)]
                left = words >> (codes[held] & 31) & 1 == 1
            stack.append((child + 1, cut, high, held[~left], missing and not test & MISSING_LEFT))
            stack.append((child, low, cut, held[left], missing and test & MISSING_LEFT != 0))
        return found

    def left_categories(self, node: int) -> list[Any]:
        """The categories met in training that a categorical split sends to its first child."""
        return self._categories(node, 0)

    def right_categories(self, node: int) -> list[Any]:
        """Those that it sends to its last. Categories that were never met count as missing."""
        return self._categories(node, -1)

    def _categories(self, node: int, branch: int) -> list[Any]:
        if not self.is_categorical[node]:
            raise ValueError(f"Node {node} does not split on categories.")
        return self.branches(node)[branch].categories or []

    # What training saw

    @cached_property
    def _stored_weights(self) -> np.ndarray:
        return sum_leaves(self._stored, self._model.trees.leaf_weights)

    @cached_property
    def depth(self) -> np.ndarray:
        """The number of splits above each node."""
        return depths_of(self.parent)

    @property
    def max_depth(self) -> int:
        """The depth of the deepest leaf."""
        return int(self.depth.max())

    @cached_property
    def n_node_samples(self) -> np.ndarray:
        """Distinct training rows."""
        return sum_leaves(self._stored, self._model.trees.leaf_rows)[self._places]

    @cached_property
    def weighted_n_node_samples(self) -> np.ndarray:
        """The training weight in each node."""
        weights = self._stored_weights[self._places]
        return np.where((weights == NO_WEIGHT) & (self.n_node_samples == 0), 0.0, weights)

    @cached_property
    def value(self) -> np.ndarray:
        """Class fractions, or the mean or median target, shaped [nodes, outputs, classes or 1]."""
        parents = parents_of(self._stored)
        shares = shares_of_parents(parents, self._stored_weights)
        at_leaves = at_nodes(self._stored, leaf_values(self._model.trees, self._model.leaf_kind))
        values = sum_subtrees(parents, at_leaves, shares)[self._places]
        if self._model.leaf_kind.has_medians:
            values = np.where(self.is_leaf[:, None], values, node_medians(self._model.trees).values)
        return values.reshape(self.node_count, self.n_outputs, -1)

    @cached_property
    def gain(self) -> np.ndarray:
        """A split's decrease of impurity per unit of its node's weight; 0 at a leaf.

        For numbers, impurity is half the Poisson deviance or the mean absolute deviation under
        those criteria, and otherwise the variance. For classes it is Gini's under that criterion,
        and otherwise the entropy. With several outputs it is their mean, once numbers are scaled
        to the same spread.
        """
        return self._gains(1.0)

    def _gains(self, unit: float) -> np.ndarray:
        """The gains, if ``unit`` were the unit of a numeric target."""
        kind = self._model.leaf_kind
        values = kind.comparable(self.value.reshape(self.node_count, -1) / unit)
        parents = self.parent[1:]
        if kind.has_medians:
            impurities = kind.comparable(node_medians(self._model.trees).impurities / unit)
            decreases = impurities[parents] - impurities[1:]
        else:
            decreases = kind.criterion.decrease(values[1:], values[parents])
        weights = self._stored_weights[self._places]
        terms = weights[1:] / weights[parents] * decreases.sum(1) / kind.n_outputs
        return np.maximum(np.bincount(parents, terms, self.node_count), 0.0)

    def compute_feature_importances(self) -> np.ndarray:
        """Each feature's share of the tree's decrease of impurity; zeros if there is none."""
        weights = self.weighted_n_node_samples
        splits = ~self.is_leaf
        # This unit keeps the squares of huge or tiny targets in range.
        unit = 1.0 if self._model.n_classes else np.abs(self.value).max() or 1.0
        decreases = self._gains(unit) * (weights / weights[0])
        totals = np.bincount(self.feature[splits], decreases[splits], self.n_features)
        return totals / (totals.sum() or 1.0)


def view_of(model: Model) -> Tree:
    """The model's one tree, which keeps the arrays that it has worked out."""
    if "tree" not in model.cache:
        model.cache["tree"] = Tree(model.take(0, 1))
    return model.cache["tree"]


def shown_indices(model: Model) -> np.ndarray | None:
    """Every tree's ``from_binary``, end to end; None if all splits are binary."""
    if "shown" not in model.cache:
        views = (Tree(model.take(t, t + 1)) for t in range(len(model)))
        multiway = (model.trees.nodes["test"] & IS_JOINED).any()
        joined = np.concatenate([view.from_binary for view in views]) if multiway else None
        model.cache["shown"] = joined
    return model.cache["shown"]
