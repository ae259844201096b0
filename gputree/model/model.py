"""Trees, with what is needed to read them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gputree.kernels.backend import Backend, Predictor
from gputree.kernels.layouts import LEAF, SUM_FRACTIONS, SUM_NUMBERS, Query, Trees
from gputree.model import trees as runs
from gputree.model.mixing import Mixer
from gputree.model.schema import Schema

NO_VOTES = np.empty(0)
C45 = "c4.5"  # the criterion of a tree in which a missing value goes down every branch


@dataclass(eq=False)
class Model:
    schema: Schema
    trees: Trees
    n_classes: int  # that a leaf tells apart; 0 where it holds a number, as in all boosted trees
    criterion: str
    derived: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # never saved

    def __len__(self) -> int:
        return runs.count(self.trees)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.schema, self.trees, self.n_classes, self.criterion)

    @property
    def mixes_missing(self) -> bool:
        """Whether a missing value mixes a split's children by their weights, as in C4.5."""
        return self.criterion == C45

    def take(self, first: int, stop: int) -> "Model":
        trees = runs.take(self.trees, first, stop)
        return Model(self.schema, trees, self.n_classes, self.criterion)

    def scaled(self, factor: float) -> "Model":
        """A copy whose leaves hold ``factor`` times their numbers."""
        nodes = self.trees.nodes.copy()
        nodes["number"][nodes["test"] & LEAF != 0] *= factor
        return Model(self.schema, self.trees._replace(nodes=nodes), self.n_classes, self.criterion)

    def predictor(self, backend: Backend) -> Predictor:
        """A GPU keeps its copy of the trees for as long as the model lives."""
        plain = self.derived.get(backend.name) or backend.predictor(self.trees)
        if backend.name != "cpu":
            self.derived[backend.name] = plain
        return Mixer(backend, plain, self.trees) if self.mixes_missing else plain

    def sum_of_leaves(self) -> Query:
        """Adds up the leaves' values or class fractions; with two classes, the second one's."""
        if self.n_classes > 2:
            return Query(SUM_FRACTIONS, np.zeros(self.n_classes), NO_VOTES)
        return Query(SUM_NUMBERS, np.zeros(1), NO_VOTES)


def model_of(estimator: Any) -> Model:
    """The model of a fitted estimator that a user has handed over."""
    if not hasattr(type(estimator), "_model"):
        raise TypeError(
            f"A fitted gputree estimator is needed, not a {type(estimator).__name__}. From a "
            "Pipeline pass its last step, and from a search its best_estimator_."
        )
    return estimator._model
