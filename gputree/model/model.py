"""``Model``: fitted trees, and everything else that is needed to predict with them."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import partial
from typing import Any, cast

import numpy as np

from gputree.criteria import criterion_named
from gputree.criteria.classification import GAIN_RATIO
from gputree.criteria.regression import SQUARED_ERROR
from gputree.kernels.backend import Backend, Predictor
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    LEAVES_AT,
    NO_WEIGHT,
    SUM_FRACTIONS,
    SUM_NUMBERS,
    SUM_VOTES,
    Array,
    PredictMode,
    Trees,
)
from gputree.model import trees as tree_arrays
from gputree.model.fractional import FractionalPredictor
from gputree.model.leaves import LeafKind
from gputree.model.schema import NO_CATEGORIES, Schema

EMPTY = np.empty(0)
C45 = "c4.5"  # the criterion of a tree in which a missing value goes down every branch


class Aggregation(StrEnum):
    """How the trees' leaves are combined into the raw scores of a row."""

    MEAN = "mean"  # of the values or class fractions: one tree, forests and bagging
    VOTE = "vote"  # each tree votes for its leaf's heaviest class: hard voting and AdaBoost
    SUM = "sum"  # tree t adds its value to output t % outputs of the baseline: gradient boosting
    MEDIAN = "median"  # the weighted median of the values: AdaBoost.R2


class Link(StrEnum):
    """The function that turns raw scores into values or probabilities."""

    IDENTITY = "identity"
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"
    EXP = "exp"
    SORT = "sort"  # puts the scores of several quantiles in order, so that they never cross


@dataclass(eq=False)
class Model:
    """A complete model as host arrays. Prediction, exports, metrics and plots read only this."""

    schema: Schema
    trees: Trees
    n_classes: int  # classes in a leaf; 0 if leaves hold numbers, as in all boosted trees
    criterion: str  # or the name of the loss
    classes: Any = None  # the labels, or a list of each output's; None for regression
    aggregation: Aggregation = Aggregation.MEAN
    link: Link = Link.IDENTITY
    baseline: np.ndarray = field(default_factory=lambda: EMPTY)  # float64 [outputs] under SUM
    tree_weights: np.ndarray = field(default_factory=lambda: EMPTY)  # float64 [trees] in AdaBoost
    n_outputs: int = 1  # the columns of ``y``, or the quantiles of one column
    output_scales: tuple[float, ...] = ()  # see ``LeafKind.scales``
    # In a boosted model whose rows had weights, their mean in each leaf: float64 [leaves].
    mean_weights: np.ndarray = field(default_factory=lambda: EMPTY)
    # What has been worked out from the trees and the schema. It is never saved.
    cache: dict[str, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return tree_arrays.count(self.trees)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, tuple(getattr(self, f.name) for f in fields(self) if f.name != "cache")

    @property
    def mixes_missing(self) -> bool:
        """Whether a missing value mixes a split's children by their weights, as in C4.5."""
        return self.criterion == C45

    @property
    def has_vector_leaves(self) -> bool:
        """Whether each leaf holds all of several outputs. A booster has a tree for each instead."""
        return self.n_outputs > 1 and self.aggregation != Aggregation.SUM

    @property
    def is_multilabel(self) -> bool:
        """Whether it is a booster of several labels. ``classes`` then numbers them."""
        is_boosted = self.aggregation == Aggregation.SUM
        return is_boosted and self.n_outputs > 1 and self.classes is not None

    @property
    def leaf_kind(self) -> LeafKind:
        if self.aggregation == Aggregation.SUM:
            return LeafKind(SQUARED_ERROR)
        criterion = GAIN_RATIO if self.mixes_missing else criterion_named(self.criterion)
        return LeafKind(criterion, self.n_classes, self.n_outputs, self.output_scales)

    @property
    def trees_per_round(self) -> int:
        return len(self.baseline) or 1

    @property
    def weights_or_ones(self) -> np.ndarray:
        return self.tree_weights if len(self.tree_weights) else np.ones(len(self))

    @property
    def is_bagged(self) -> bool:
        """Whether the trees are independent and count the same, as in a forest."""
        return self.aggregation != Aggregation.SUM and not len(self.tree_weights)

    @property
    def covers(self) -> np.ndarray:
        """The training weight in each leaf, in any unit within a tree: float64 [leaves]."""
        rows, weights = self.trees.leaf_rows, self.trees.leaf_weights
        if self.is_bagged:
            return np.where((weights == NO_WEIGHT) & (rows == 0), 0, weights)
        # A boosted tree's own weights are hessians, or those of its round.
        covers = rows * (self.mean_weights if len(self.mean_weights) else 1.0)
        # XGBoost counts no rows, and its own SHAP values average over the hessians.
        return np.where(rows, covers, weights) if self.aggregation == Aggregation.SUM else covers

    @property
    def leaf_numbers(self) -> np.ndarray:
        """All the numbers that the leaves of a regressor or of a booster hold."""
        if self.has_vector_leaves:
            return self.trees.fractions
        return self.trees.nodes["number"][self.trees.nodes["test"] & IS_LEAF != 0]

    @property
    def fingerprint(self) -> str:
        return tree_arrays.fingerprint(self.trees, self.baseline, self.tree_weights)

    def with_trees(self, trees: Trees, **changes: Any) -> "Model":
        return replace(self, trees=trees, cache={}, **changes)

    def with_schema(self, **changes: Any) -> "Model":
        return self.with_trees(self.trees, schema=replace(self.schema, **changes))

    def without_unused_values(self) -> "Model":
        """The model without the categories of the columns that no split uses, or that have no code.

        Those are often names or addresses, which must not travel with the model.
        """
        known = self.schema.categories
        if not any(categories.values for categories in known.values()):
            return self
        tests = self.trees.nodes["test"]
        used = set(np.unique(tests[tests & IS_CATEGORICAL != 0] >> INDEX_SHIFT).tolist())
        return self.with_schema(
            categories={j: known[j].only_coded() if j in used else NO_CATEGORIES for j in known}
        )

    def take(self, first: int, stop: int) -> "Model":
        """The model of trees ``first..stop - 1``. It shares their memory."""
        trees = tree_arrays.take(self.trees, first, stop)
        means = self.mean_weights[slice(*self.trees.starts[[first, stop], LEAVES_AT])]
        votes = self.tree_weights[first:stop]
        return self.with_trees(trees, tree_weights=votes, mean_weights=means)

    def scaled(self, factor: float) -> "Model":
        """A copy whose leaves hold ``factor`` times their values."""
        if self.has_vector_leaves:
            return self.with_trees(self.trees._replace(fractions=self.trees.fractions * factor))
        nodes = self.trees.nodes.copy()
        nodes["number"][nodes["test"] & IS_LEAF != 0] *= factor
        return self.with_trees(self.trees._replace(nodes=nodes))

    def predictor(self, backend: Backend) -> Predictor:
        """A back end keeps its form of the trees for as long as the model lives."""
        if backend.name == "cpu":
            name = f"cpu:{cast(Any, backend).n_threads}"
            if (plain := self.cache.get(name)) is None:
                plain = self.cache[name] = backend.predictor(self.trees)
        else:
            if backend.name not in self.cache:
                self.cache[backend.name] = backend.share(backend.predictor(self.trees))
            plain = partial(_predict_in_turn, self.cache[backend.name])
        return FractionalPredictor(backend, plain, self.trees) if self.mixes_missing else plain

    def predict_mode(self) -> PredictMode:
        """What the prediction kernels add up for this model's aggregation."""
        if self.aggregation == Aggregation.SUM:
            return PredictMode(SUM_NUMBERS, self.baseline, EMPTY)
        if self.aggregation == Aggregation.VOTE:
            return PredictMode(SUM_VOTES, np.zeros(self.n_classes), self.weights_or_ones)
        if self.aggregation == Aggregation.MEDIAN:  # Each tree gets an output of its own.
            return PredictMode(SUM_NUMBERS, np.zeros(len(self)), EMPTY)
        if self.n_classes > 2 or self.has_vector_leaves:
            return PredictMode(SUM_FRACTIONS, np.zeros(self.leaf_kind.width), EMPTY)
        return PredictMode(SUM_NUMBERS, np.zeros(1), EMPTY)  # With two classes, the second's share.


def _predict_in_turn(
    shared: AbstractContextManager[Predictor], values: Array, predict_mode: PredictMode
) -> Array:
    with shared as predictor:
        return predictor(values, predict_mode)


def model_of(estimator: Any) -> Model:
    """The model of a fitted estimator that a user has handed over."""
    if not hasattr(type(estimator), "_model"):
        raise TypeError(
            f"A fitted gputree estimator is needed, not a {type(estimator).__name__}. From a "
            "Pipeline pass its last step, and from a search its best_estimator_."
        )
    return estimator._model
