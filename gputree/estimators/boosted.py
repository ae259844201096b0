"""Fitting gradient-boosted trees: what the classifier and the regressor share."""

import math
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np

from gputree.data.dataset import Dataset, TrainingData
from gputree.data.tables import open_table
from gputree.ensemble.boosting import BoostingFit, BoostingOptions, WarmStart
from gputree.ensemble.context import FitContext
from gputree.ensemble.hold_out import hold_out
from gputree.ensemble.losses import Loss
from gputree.estimators.base import Estimator
from gputree.estimators.cart import UNLIMITED_DEPTH, binding_leaf_limit
from gputree.estimators.declaring import integers, one_of, parameters, reals, shares
from gputree.estimators.eval_sets import EvalSets, KnownScores
from gputree.growth.params import TreeParams
from gputree.kernels.arithmetic import RngStream, tree_keys
from gputree.kernels.layouts import NEWTON, WEIGHT_AND_VALUE, SplitParams, TreeLimits
from gputree.model.checks import require
from gputree.model.model import EMPTY, Aggregation, Link
from gputree.prediction.inputs import PredictInput

_AUTO_STOPPING_ABOVE = 10_000  # rows


@parameters
class Boosted(Estimator):
    loss: str = field(default="", kw_only=False)
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0
    subsample: float = 1.0
    monotonic_cst: Any = None
    interaction_cst: Any = None
    warm_start: bool = False
    early_stopping: bool | str = "auto"
    scoring: Any = "loss"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "learning_rate": [reals(0.0, 1e100, "right")],
        "max_iter": [integers(1)],
        "max_leaf_nodes": [integers(2), None],
        "max_depth": [integers(1), None],
        "min_samples_leaf": [integers(1)],
        "l2_regularization": [reals(0.0, None, "left")],
        "max_features": [shares("right")],
        "subsample": [reals(0.0, 1.0, "right")],
        "monotonic_cst": "no_validation",
        "interaction_cst": "no_validation",
        "warm_start": ["boolean"],
        "early_stopping": [one_of("auto"), "boolean"],
        "scoring": [str, callable, None],
        "validation_fraction": [shares("neither"), integers(1), None],
        "n_iter_no_change": [integers(1)],
        "tol": [reals(0.0, None, "left")],
    }

    # What the task decides

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _link(self) -> Link:
        """The link function of the loss that the model was trained with."""
        raise NotImplementedError

    def _encode(self, y: np.ndarray, name: str) -> np.ndarray:
        """Validation targets, checked, as a ``Loss`` takes them."""
        raise NotImplementedError

    def _training_rows(
        self, data: TrainingData
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Targets, weights, and the strata from which rows are held out."""
        raise NotImplementedError

    # Fitting

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on a table, as ``DecisionTreeClassifier.fit`` does.

        ``X_val``, ``y_val`` and ``sample_weight_val`` are rows for early stopping, in place of a
        held-out share.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val go together, and sample_weight_val needs both.")
        if X_val is not None and not self.early_stopping:
            raise ValueError(
                "X_val is for early stopping. Set early_stopping=True, or leave it out."
            )
        if isinstance(X, Dataset) and callable(self.scoring):
            raise ValueError(
                "A callable scoring needs X itself, not a Dataset. Use a scorer's name."
            )
        return self._fit(X, y, sample_weight, raw=X, given=(X_val, y_val, sample_weight_val))

    @property
    def _n_rounds(self) -> int:
        return int(self.max_iter)

    def _tree_params(self, data: TrainingData) -> TreeParams:
        max_features = math.ceil(self.max_features * data.schema.n_features)
        split_params = SplitParams(
            criterion=NEWTON,
            stats=WEIGHT_AND_VALUE,
            max_depth=int(self.max_depth or UNLIMITED_DEPTH),
            min_samples_split=2,
            min_samples_leaf=int(self.min_samples_leaf),
            max_features=max_features,
            shuffle_features=max_features < data.schema.n_features,
            random_cuts=False,
            missing_follows_count=True,
        )
        max_leaves = binding_leaf_limit(self.max_leaf_nodes, split_params, data.n_rows)
        return TreeParams(split_params, TreeLimits(max_leaves))

    def _train(
        self, context: FitContext, earlier: Any, raw: Any = None, given: Any = (None,) * 3
    ) -> None:
        """``raw`` is the user's X, and ``given`` holds X_val, y_val and sample_weight_val."""
        targets, all_weights, strata = self._training_rows(context.data)
        automatic = context.data.n_rows > _AUTO_STOPPING_ABOVE or given[0] is not None
        stops_early = bool(automatic if self.early_stopping == "auto" else self.early_stopping)
        held = None
        weights = all_weights
        if stops_early and given[0] is None and self.validation_fraction is not None:
            key = tree_keys(context.seed, range(-1, 0), RngStream.ROWS)[0]
            held = hold_out(key, strata, self.validation_fraction)
            weights = ~held * (1.0 if weights is None else weights)

        options = BoostingOptions(
            n_rounds=int(self.max_iter),
            learning_rate=float(self.learning_rate),
            l2=float(self.l2_regularization),
            subsample=float(self.subsample),
            patience=int(self.n_iter_no_change),
            tol=float(self.tol),
        )
        warm_start = None if earlier is None else self._warm_start(earlier, raw)
        fit = BoostingFit(context, self._loss(), targets, weights, options, warm_start)
        eval_sets = {}
        if stops_early:
            maker = EvalSets(self, context, fit.baseline, raw)
            eval_sets = maker.build(targets, all_weights, held, given)
        self._keep(context, fit.run(eval_sets), self.loss, baseline=fit.baseline)
        self.do_early_stopping_ = stops_early
        self.train_score_ = np.array(fit.history.get("train", []))
        self.validation_score_ = np.array(fit.history.get("validation", []))

    def _warm_start(self, earlier: Any, raw: Any) -> WarmStart:
        model = earlier._model
        if earlier.n_iter_ > self.max_iter or model.criterion != self.loss:
            raise ValueError(
                f"warm_start needs the earlier loss, and max_iter={self.max_iter} to be at least "
                f"the {earlier.n_iter_} rounds already grown."
            )
        history = {
            "train": earlier.train_score_.tolist(),
            "validation": earlier.validation_score_.tolist(),
        }
        table = None
        if raw is not None and not isinstance(raw, Dataset):
            table = open_table(raw, model.schema.names, model.schema.missing_values)
        return WarmStart(model, history, table)

    # The fitted model

    def _output_fields(self) -> dict[str, Any]:
        return {"aggregation": Aggregation.SUM, "link": self._link(), "tree_weights": EMPTY}

    @property
    def n_trees_per_iteration_(self) -> int:
        return self._model.trees_per_round

    @property
    def n_iter_(self) -> int:
        return len(self._model) // self.n_trees_per_iteration_

    def _check_state(self) -> None:
        super()._check_state()
        require(self.train_score_.ndim == self.validation_score_.ndim == 1, "wrong scores")

    def _predict_input(self, X: Any) -> PredictInput:
        known: KnownScores | None = vars(self).get("_known_scores")
        if known is not None and known.X is X:  # A scorer is asking, during the fit.
            return known  # type: ignore[return-value]
        return super()._predict_input(X)
