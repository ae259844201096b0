"""The parameters that all boosters share, and what they mean for the trees and for a file."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

from sklearn.base import is_classifier
from sklearn.utils._param_validation import HasMethods, Hidden

from gputree.data.training_data import TrainingData
from gputree.ensemble.boosted_target import BoostingOptions
from gputree.estimators._boosting.eval_sets import check_metrics, has_callable
from gputree.estimators._boosting.folds import USER_CV
from gputree.estimators._boosting.rounds import Rounds
from gputree.estimators._core.constraints import make_constraints
from gputree.estimators._core.many_categories import (
    CategoryParameters,
    limit_for_boosting,
    with_category_search,
)
from gputree.estimators._core.parameters import (
    integers,
    not_negative,
    one_of,
    parameter,
    parameters,
    reals,
    shares,
)
from gputree.estimators._trees.cart_parameters import UNLIMITED_DEPTH, binding_leaf_limit
from gputree.growth.params import TreeParams
from gputree.kernels.layouts import NEWTON, WEIGHT_AND_VALUE, SplitParams, TreeLimits

USER_LOSS = "custom"  # what a model and its file call a loss of the user's own
USER_LOSS_CONSTRAINTS = [HasMethods("gradients"), Hidden(one_of(USER_LOSS))]


@parameters
class BoostingParameters(CategoryParameters, Rounds):
    if TYPE_CHECKING:  # Each task declares it, with its own losses.
        loss: Any = parameter(default="", kw_only=False)

    learning_rate: float = parameter(reals(0.0, 1e100, "right"), default=0.1)
    max_iter: int = parameter(integers(1), default=100)
    max_leaf_nodes: int | None = parameter(integers(2), None, default=31)
    max_depth: int | None = parameter(integers(1), default=None)
    min_samples_leaf: int = parameter(integers(1), default=20)
    l2_regularization: float = parameter(not_negative(), default=0.0)
    l1_regularization: float = parameter(not_negative(), default=0.0)
    min_child_weight: float | None = parameter(not_negative(), default=None)
    min_split_gain: float = parameter(not_negative(), default=0.0)
    max_delta_step: float | None = parameter(not_negative(), default=None)
    max_features: float = parameter(shares("right"), default=1.0)
    max_features_per_tree: float = parameter(reals(0.0, 1.0, "right"), default=1.0)
    subsample: float = parameter(reals(0.0, 1.0, "right"), default=1.0)
    extra_trees: bool = parameter("boolean", default=False)
    monotonic_cst: Any = parameter("array-like", dict, default=None)
    interaction_cst: Any = parameter(
        list, tuple, one_of("pairwise", "no_interactions"), default=None
    )
    warm_start: bool = parameter("boolean", default=False)
    early_stopping: bool | str = parameter("boolean", default="auto")
    scoring: Any = parameter(str, callable, list, tuple, dict, None, default="loss")
    validation_fraction: float | None = parameter(shares("neither"), integers(1), None, default=0.1)
    cv: Any = parameter(integers(2), HasMethods("split"), Iterable, default=None)
    n_iter_no_change: int = parameter(integers(1), default=10)
    tol: float | None = parameter(not_negative(), default=None)
    keep_best: bool = parameter("boolean", default=False)
    callbacks: Any = parameter(list, tuple, default=None)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_metrics(self.scoring)
        if self.cv is not None and self._is_set("validation_fraction"):
            raise ValueError("cv and validation_fraction both choose rows to hold out. Set one.")

    @property
    def _loss_name(self) -> str:
        return self.loss if isinstance(self.loss, str) else USER_LOSS

    def _saved_parameters(self) -> dict[str, Any]:
        scoring = type(self).scoring if has_callable(self.scoring) else self.scoring
        cv = self.cv if isinstance(self.cv, Integral | None) else USER_CV
        return {"loss": self._loss_name, "scoring": scoring, "cv": cv, "callbacks": None}

    @property
    def _n_rounds(self) -> int:
        return int(self.max_iter)

    def _tree_params(self, data: TrainingData) -> TreeParams:
        n_features = data.schema.n_features
        max_features = math.ceil(self.max_features * n_features)
        n_tree_features = math.ceil(self.max_features_per_tree * n_features)
        n_classes = data.leaf_classes if is_classifier(self) else 0
        constraints = make_constraints(
            data.schema, n_classes, self.monotonic_cst, self.interaction_cst
        )
        constraints = constraints._replace(
            limits_values=bool(
                constraints.limits_values or self.l1_regularization or self.max_delta_step
            ),
            n_tree_features=n_tree_features if n_tree_features < n_features else 0,
        )
        split_params = SplitParams(
            criterion=NEWTON,
            stats=WEIGHT_AND_VALUE._replace(signed=data.is_signed),
            max_depth=int(self.max_depth or UNLIMITED_DEPTH),
            min_samples_split=2,
            min_samples_leaf=int(self.min_samples_leaf),
            max_features=max_features,
            shuffle_features=max_features < n_features,
            random_cuts=bool(self.extra_trees),
            missing_follows_count=True,
            constraints=constraints,
        )
        max_leaves = binding_leaf_limit(self.max_leaf_nodes, split_params, data.n_rows)
        params = TreeParams(split_params, TreeLimits(max_leaves))
        return with_category_search(params, self, data.schema, self._max_exhaustive(data))

    def _max_exhaustive(self, data: TrainingData) -> int | None:
        return limit_for_boosting(self.max_exhaustive_categories, data.n_rows)

    def _options(self) -> BoostingOptions:
        return BoostingOptions(
            learning_rate=float(self.learning_rate),
            l2=float(self.l2_regularization),
            l1=float(self.l1_regularization),
            min_gain=float(self.min_split_gain),
            max_step=float(self.max_delta_step or math.inf),
            min_hessian=None if self.min_child_weight is None else float(self.min_child_weight),
            subsample=float(self.subsample),
        )
