"""Fitting gradient-boosted trees: what the classifier and the regressor share."""

import math
from collections.abc import Iterator
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np

from gputree.data.dataset import Binned, Dataset
from gputree.data.statistics import order_free_mean, relative_weights
from gputree.data.tables import open_table
from gputree.ensemble import losses
from gputree.ensemble.boosting import Booster, Step
from gputree.ensemble.early_stopping import hold_out
from gputree.ensemble.job import ROWS, Job, keys
from gputree.estimators.base import Estimator
from gputree.estimators.declaring import integers, one_of, parameters, reals, shares
from gputree.estimators.examiner import Examiner
from gputree.estimators.growing import UNLIMITED_DEPTH, binding_leaf_limit
from gputree.estimators.incoming import Conclusion, Stage
from gputree.growth.recipe import Recipe
from gputree.kernels import devices
from gputree.kernels.layouts import NEWTON, SUM_NUMBERS, Array, Objective, Query, Rules
from gputree.model.checks import require
from gputree.model.model import NO_VOTES
from gputree.model.trees import Collector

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

    def _objective(self, targets: np.ndarray, weights: np.ndarray | None) -> Objective:
        raise NotImplementedError

    def _encode(self, y: np.ndarray, name: str) -> np.ndarray:
        """Checked targets, as ``Objective`` holds them."""
        raise NotImplementedError

    def _training_rows(self, data: Binned) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Targets, weights, and the strata from which rows are held out."""
        raise NotImplementedError

    @property
    def _n_outputs(self) -> int:
        return 1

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

    @property
    def _leaf_classes(self) -> int:
        return 0

    def _recipe(self, data: Binned) -> Recipe:
        n_drawn = math.ceil(self.max_features * data.schema.n_features)
        rules = Rules(
            criterion=NEWTON,
            width=3,
            max_depth=int(self.max_depth or UNLIMITED_DEPTH),
            min_rows_split=2,
            min_rows_leaf=int(self.min_samples_leaf),
            n_drawn=n_drawn,
            shuffled=n_drawn < data.schema.n_features,
            random_cuts=False,
            heavier_by_rows=True,
        )
        return Recipe(rules, binding_leaf_limit(self.max_leaf_nodes, rules, data.n_rows))

    def _train(self, job: Job, earlier: Any, raw: Any = None, given: Any = (None,) * 3) -> None:
        n_outputs = self._n_outputs
        targets, all_weights, strata = self._training_rows(job.data)
        automatic = job.data.n_rows > _AUTO_STOPPING_ABOVE or given[0] is not None
        self.do_early_stopping_ = bool(
            automatic if self.early_stopping == "auto" else self.early_stopping
        )
        held, weights = None, all_weights
        if self.do_early_stopping_ and given[0] is None and self.validation_fraction is not None:
            held = hold_out(keys(job.seed, range(-1, 0), ROWS)[0], strata, self.validation_fraction)
            weights = ~held * (1.0 if weights is None else weights)

        unit, weights = 1.0 if weights is None else float(weights.max()), relative_weights(weights)
        objective, step = self._objective(targets, weights), self._step(weights, unit)
        collector = self._begin(job, objective, earlier)
        booster = Booster(job, objective, self._fitted_baseline, step)
        if earlier is not None:
            self._resume(job, booster, earlier, raw)
        exams = Examiner(self, job, booster, collector, raw)
        if self.do_early_stopping_:
            exams.prepare(targets, all_weights, held, given, earlier)
        for number in range(len(collector) // n_outputs, self.max_iter):
            if len(collector) and (exams.has_stalled() or job.time_left < 0):
                break
            trees = booster.round(number)
            collector.add(trees)
            job.advance(1, exams.sit(trees))
        self.train_score_, self.validation_score_ = exams.results()
        self._keep(job, collector.finish(), self.loss, 0)

    def _step(self, weights: np.ndarray | None, unit: float) -> Step:
        mean = 1.0 if weights is None else order_free_mean(weights[weights > 0], None)
        rate, l2 = float(self.learning_rate), float(self.l2_regularization)
        return Step(rate, l2, unit, mean, float(self.subsample))

    def _begin(self, job: Job, objective: Objective, earlier: Any) -> Collector:
        if earlier is None:
            self._fitted_baseline = losses.baseline(objective, self._n_outputs)
            return Collector()
        if earlier.n_iter_ > self.max_iter or earlier._model.criterion != self.loss:
            raise ValueError(
                f"warm_start needs the earlier loss, and max_iter={self.max_iter} to be at least "
                f"the {earlier.n_iter_} rounds already grown."
            )
        self._fitted_baseline = earlier._fitted_baseline
        job.advance(earlier.n_iter_, None)
        return Collector(earlier._model.trees)

    def _resume(self, job: Job, booster: Booster, earlier: Any, raw: Any) -> None:
        """Another table has other bins, inside which the earlier thresholds may fall."""
        if isinstance(raw, Dataset):
            booster.resume(earlier._model.trees)
            return
        model, table = earlier._model, open_table(raw, earlier._model.schema.names)
        predictor = model.predictor(job.backend)
        query = Query(SUM_NUMBERS, self._fitted_baseline, NO_VOTES)
        columns, kept = range(table.n_columns), job.data.kept
        for first, values in table.chunks(job.backend, model.schema.categories, columns, kept):
            booster.scores[first : first + len(values)] = predictor(values, query)

    # The fitted model

    @property
    def n_trees_per_iteration_(self) -> int:
        return len(self._fitted_baseline)

    @property
    def n_iter_(self) -> int:
        return len(self._model) // self.n_trees_per_iteration_

    def _hashed(self) -> tuple[np.ndarray, ...]:
        return (self._fitted_baseline,)

    @property
    def _classes_match(self) -> bool:
        return super()._classes_match and len(self._fitted_baseline) == self._n_outputs

    def _check_state(self) -> None:
        super()._check_state()
        baseline, n = self._fitted_baseline, self._n_outputs
        require(baseline.dtype == np.float64 and baseline.shape == (n,), "a wrong baseline")
        require(np.isfinite(baseline).all(), "a wrong baseline")
        require(len(self._model) % n == 0, "an unfinished round")
        require(self.train_score_.ndim == self.validation_score_.ndim == 1, "wrong scores")

    def _ask(self, X: Any, conclude: Conclusion) -> Array:
        known = vars(self).get("_known_scores")
        if known is not None and known[0] is X:  # a scorer is asking, during the fit
            return conclude(devices.cpu(1), known[1].copy())
        incoming = self._receive(X)
        return incoming.predict(Query(SUM_NUMBERS, self._fitted_baseline, NO_VOTES), conclude)

    def _ask_in_stages(self, X: Any, conclude: Conclusion) -> Iterator[Array]:
        incoming, n = self._receive(X), self.n_trees_per_iteration_
        later = Query(SUM_NUMBERS, np.zeros(n), NO_VOTES)
        first = later._replace(initial=self._fitted_baseline)
        return incoming.staged(
            Stage(self._model.take(t, t + n), later if t else first, conclude)
            for t in range(0, len(self._model), n)
        )
