"""A model in the form that all exports share: trees whose leaves add up, and a link function."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gputree.export._binary_tree import BinaryTree
from gputree.export._inputs import labels_by_output
from gputree.model.checks import check_outputs
from gputree.model.model import Aggregation, Link, Model, model_of


@dataclass(frozen=True)
class Term:
    """A tree, and what its leaves add to the scores from ``first_score`` on."""

    tree: BinaryTree
    values: csr_array  # [leaves, 1 or all scores]
    first_score: int = 0


@dataclass(frozen=True)
class Additive:
    """A prediction is ``link((initial + the leaves' values) / divisor)``."""

    model: Model
    initial: np.ndarray  # [scores]
    divisor: float = 1
    votes: np.ndarray | None = None  # of each tree, if leaves vote for their heaviest class
    stacked: bool = False  # whether the trees serve one score each, in turn
    scale: float = 1  # of the leaves' values
    tree_of: Callable[[Model], BinaryTree] = BinaryTree  # takes a model of one tree

    @classmethod
    def of(cls, model: Model) -> "Additive":
        """The form of any model. For a median, only the terms hold."""
        if model.aggregation == Aggregation.SUM:
            return cls(model, model.baseline, stacked=True)
        if model.is_bagged or model.aggregation == Aggregation.MEDIAN:
            votes = model.weights_or_ones if model.aggregation == Aggregation.VOTE else None
            scale = _safe_scale(model)
            initial = np.zeros(model.leaf_kind.width)
            return cls(model, initial, len(model) * scale, votes, scale=scale)
        # In AdaBoost, a tree gives 1 to its class and -1 / (n - 1) to each of the others.
        n = model.n_classes
        initial = np.zeros(1) if n == 2 else np.full(n, -1 / (n - 1))
        return cls(model, initial, n - 1, model.tree_weights / model.tree_weights.sum())

    @property
    def labels(self) -> list[list[Any]]:
        return labels_by_output(self.model)

    @property
    def knows_one_class(self) -> bool:
        return [len(labels) for labels in self.labels] == [1]

    @property
    def link(self) -> Link:
        return self.model.link

    def trees(self) -> Iterator[BinaryTree]:
        return (self.tree_of(self.model.take(t, t + 1)) for t in range(len(self.model)))

    def terms(self) -> Iterator[Term]:
        for t, tree in enumerate(self.trees()):
            if self.votes is None:
                first_score = t % len(self.initial) if self.stacked else 0
                yield Term(tree, tree.leaf_values() * self.scale, first_score)
            else:
                yield Term(tree, self._vote_values(tree) * self.votes[t])

    def _vote_values(self, tree: BinaryTree) -> csr_array:
        chosen = tree.leaf_votes()
        if self.link == Link.IDENTITY:
            return chosen
        if len(self.initial) == 1:
            return chosen @ csr_array([[-2.0], [2.0]])
        return chosen * (1 + 1 / self.divisor)  # ``initial`` holds the part that all classes get.


def _safe_scale(model: Model) -> float:
    """1, or else the power of two that keeps a forest's sum of huge values from overflowing."""
    if model.aggregation != Aggregation.MEAN or model.n_classes:
        return 1
    scale = 2.0 ** -len(model).bit_length()
    return scale if np.abs(model.leaf_numbers).max() > scale * np.finfo(np.float64).max else 1


def exported_model(estimator: Any) -> Model:
    """The estimator's model, unless its predictions need more than an export is given."""
    model = model_of(estimator)
    if reason := getattr(estimator, "_reason_against_exports", ""):
        raise ValueError(reason)
    check_outputs(model)
    if model.schema.has_offset:
        raise ValueError(
            "The model was trained with an offset, and an export takes none. Export "
            "model.without_offset(), and apply the offset to its result."
        )
    return model.without_unused_values()  # A model of an earlier release has them.


def additive_form(estimator: Any, target: str) -> Additive:
    """Raises a ValueError, naming the format ``target``, if the model is not exactly such a sum."""
    model = exported_model(estimator)
    refusal = f"This {type(estimator).__name__} has no exact equivalent in {target}"
    others = "export it as a C header, or deploy the file that save() writes."
    form = Additive.of(model)
    if form.knows_one_class:
        raise ValueError(f"{refusal}: it knows one class only. Train on two or more.")
    if model.mixes_missing:
        raise ValueError(
            f"{refusal}, which sends a row down one branch: C4.5 mixes all branches where a value "
            f"is missing. Use another kind of tree, {others}"
        )
    if model.aggregation == Aggregation.MEDIAN:
        raise ValueError(
            f"{refusal}, which adds trees up: AdaBoost.R2 takes their weighted median. "
            f"Use a forest or gradient boosting, {others}"
        )
    return form
