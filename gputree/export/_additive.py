"""Any exportable model in one form: binary trees whose leaves add up, and a link function."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gputree.kernels.layouts import (
    HAS_FRACTIONS,
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MISSING_LEFT,
)
from gputree.model.checks import check_outputs
from gputree.model.model import Aggregation, Link, Model, model_of


class BinaryTree:
    """One tree as it is stored, in which a multi-way split is several binary ones.

    Each array has an element for each node, and a right child follows its sibling.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        nodes = model.trees.nodes
        self.is_leaf = nodes["test"] & IS_LEAF != 0
        self.is_set = ~self.is_leaf & (nodes["test"] & IS_CATEGORICAL != 0)
        self.missing_left = ~self.is_leaf & (nodes["test"] & MISSING_LEFT != 0)
        self.feature = np.where(self.is_leaf, -1, (nodes["test"] >> INDEX_SHIFT).astype(np.int32))
        self.threshold = np.where(self.is_leaf | self.is_set, 0.0, nodes["number"])
        self.left = np.where(self.is_leaf, -1, nodes["child"])
        self.right = np.where(self.is_leaf, -1, self.left + 1)
        self.default = np.where(self.missing_left, self.left, self.right)  # takes missing values

    @cached_property
    def _levels(self) -> list[np.ndarray]:
        """The splits of each depth."""
        levels = []
        nodes = np.zeros(1, np.intp)
        while len(splits := nodes[~self.is_leaf[nodes]]):
            levels.append(splits)
            nodes = np.append(self.left[splits], self.right[splits])
        return levels

    def summed(self, at_leaves: np.ndarray) -> np.ndarray:
        """For each node, the sum over the leaves below it."""
        sums = self.spread(at_leaves)
        for splits in reversed(self._levels):
            sums[splits] = sums[self.left[splits]] + sums[self.right[splits]]
        return sums

    def spread(self, at_leaves: np.ndarray) -> np.ndarray:
        """Expand an array over the leaves to one over all nodes, with zeros at the splits."""
        at_nodes = np.zeros((len(self.is_leaf), *at_leaves.shape[1:]), at_leaves.dtype)
        at_nodes[self.is_leaf] = at_leaves
        return at_nodes

    @cached_property
    def _leaves(self) -> np.ndarray:
        return self._model.trees.nodes[self.is_leaf]

    def rows(self) -> np.ndarray:
        return self.summed(self._model.trees.leaf_rows[self._leaves["child"]].astype(np.uint64))

    def weights(self) -> np.ndarray:
        return self.summed(self._model.trees.leaf_weights[self._leaves["child"]])

    def leaf_votes(self) -> np.ndarray:
        """[leaves, classes]: 1 for the heaviest class."""
        heaviest = self._leaves["test"] >> INDEX_SHIFT
        return (heaviest[:, None] == np.arange(self._model.n_classes)).astype(np.float64)

    def leaf_values(self) -> np.ndarray:
        """[leaves, classes or 1]: class fractions, or a number."""
        numbers = self._leaves["number"]
        if self._model.n_classes == 0:
            return numbers[:, None]
        if self._model.n_classes == 2:
            return np.column_stack([1.0 - numbers, numbers])
        values = self.leaf_votes()
        mixed = self._leaves["test"] & HAS_FRACTIONS != 0
        if mixed.any():
            values[mixed] = self._model.trees.fractions[numbers[mixed].astype(np.intp)]
        return values

    def members(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The codes that set splits send away from their default child, and how many each does.

        Listing this side lets any unknown code go the way of a missing value, as in ``predict``.
        """
        if not len(nodes):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        features, at = np.unique(self.feature[nodes], return_inverse=True)
        sizes = np.array([self._model.schema.categories[j].n_codes for j in features])[at]
        owner = np.repeat(np.arange(len(nodes)), sizes)
        codes = np.arange(len(owner)) - (sizes.cumsum() - sizes)[owner]
        first_word = self._model.trees.nodes["number"][nodes].astype(np.intp)
        goes_left = self._model.trees.sets[first_word[owner] + (codes >> 5)] >> (codes & 31) & 1
        listed = goes_left != self.missing_left[nodes][owner]
        return codes[listed], np.bincount(owner[listed], minlength=len(nodes))


@dataclass(frozen=True)
class Term:
    """A tree, and what its leaves add to the outputs from ``first_output`` on."""

    tree: BinaryTree
    values: np.ndarray  # [leaves, 1 or all outputs]
    first_output: int = 0


@dataclass(frozen=True)
class Additive:
    """A prediction is ``link((initial + the leaves' values) / divisor)``."""

    model: Model
    initial: np.ndarray  # [outputs]
    divisor: int = 1
    votes: np.ndarray | None = None  # of each tree, if leaves vote for their heaviest class
    stacked: bool = False  # whether the trees serve one output each, in turn

    @property
    def classes(self) -> np.ndarray | None:
        return self.model.classes

    @property
    def link(self) -> Link:
        return self.model.link

    def terms(self) -> Iterator[Term]:
        for t in range(len(self.model)):
            tree = BinaryTree(self.model.take(t, t + 1))
            if self.votes is None:
                yield Term(tree, tree.leaf_values(), t % len(self.initial) if self.stacked else 0)
            else:
                yield Term(tree, self.votes[t] * self._vote_values(tree))

    def _vote_values(self, tree: BinaryTree) -> np.ndarray:
        chosen = tree.leaf_votes()
        if self.link == "identity":
            return chosen
        if self.link == "logistic":
            return 2.0 * (chosen[:, 1:] - chosen[:, :1])
        return chosen - (1.0 - chosen) / self.divisor


def additive_form(estimator: Any, target: str) -> Additive:
    """Raises a ValueError, naming the format ``target``, if no such form is exact."""
    model = model_of(estimator)
    check_outputs(model)
    refusal = f"This {type(estimator).__name__} has no exact equivalent in {target}"
    if model.classes is not None and len(model.classes) == 1:
        raise ValueError(f"{refusal}: it knows one class only. Train on two or more.")
    if model.mixes_missing:
        raise ValueError(
            f"{refusal}, which sends a row down one branch: C4.5 mixes all branches where a value "
            "is missing. Use another kind of tree, or deploy the file that save() writes."
        )
    if model.aggregation == Aggregation.MEDIAN:
        raise ValueError(
            f"{refusal}, which adds trees up: AdaBoost.R2 takes their weighted median. "
            "Use a forest or gradient boosting, or deploy the file that save() writes."
        )
    if model.aggregation == Aggregation.SUM:
        return Additive(model, model.baseline, stacked=True)
    if model.is_bagged:
        votes = model.weights_or_ones if model.aggregation == Aggregation.VOTE else None
        return Additive(model, np.zeros(model.n_classes or 1), len(model), votes)
    n = model.n_classes
    return Additive(
        model, np.zeros(n - (n == 2)), n - 1, model.tree_weights / model.tree_weights.sum()
    )
