"""Fitting an ensemble of independent trees: what forests and bagging share."""

import warnings
from dataclasses import field
from functools import partial
from itertools import chain
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gputree.data.dataset import Binned
from gputree.ensemble.bagging import Bag, grow_bagged, out_of_bag
from gputree.ensemble.job import Job
from gputree.estimators.base import Estimator
from gputree.estimators.declaring import integers, parameters, reals
from gputree.estimators.draws import Draws, check_draws
from gputree.estimators.tasks import Classifier
from gputree.estimators.tree import DecisionTree, Members
from gputree.kernels.layouts import Array, Sampling
from gputree.model.checks import require
from gputree.model.trees import Collector


@parameters
class Bagged(Estimator):
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False
    n_estimators: int = field(default=100, kw_only=False)

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "n_estimators": [integers(1)],
        "bootstrap": ["boolean"],
        "max_samples": [None, integers(1), reals(0.0, None, "neither")],
        "oob_score": ["boolean", callable],
        "warm_start": ["boolean"],
    }

    @property
    def _template(self) -> DecisionTree:
        """An unfitted tree with the members' parameters."""
        raise NotImplementedError

    def _bag(self, data: Binned) -> Bag:
        raise NotImplementedError

    @property
    def _n_rounds(self) -> int:
        return int(self.n_estimators)

    def _row_sampling(self, n_rows: int) -> Sampling | None:
        wanted = 1.0 if self.max_samples is None else self.max_samples
        n_draws = int(wanted) if isinstance(wanted, Integral) else max(1, int(wanted * n_rows))
        most = 2**31 - 1 if self.bootstrap else n_rows
        if n_draws > most:
            raise ValueError(
                f"max_samples={wanted} asks for {n_draws:,} rows. Use at most {most:,}."
            )
        if not self.bootstrap and n_draws == n_rows:
            if self.oob_score:
                raise ValueError("oob_score needs rows that a tree leaves out. Set bootstrap=True.")
            return None
        return Sampling(n_rows, n_draws, bool(self.bootstrap))

    def _train(self, job: Job, earlier: Any, grow: Any = grow_bagged) -> None:
        """A cluster passes a ``grow`` that hands over its workers' trees."""
        bag, criterion = self._bag(job.data), self._template._criterion_name
        collector = Collector(None if earlier is None else earlier._model.trees)
        if len(collector) > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {len(collector)} trees "
                "already grown when warm_start=True."
            )
        if len(collector) == self.n_estimators:
            warnings.warn("warm_start adds no trees unless n_estimators is raised.", stacklevel=6)
        job.advance(len(collector), None)
        first = len(collector)
        for trees in grow(job, bag, range(first, self.n_estimators)):
            collector.add(trees)
            del trees  # before the next ones grow
            if job.time_left < 0:
                break
        self._keep(job, collector.finish(), criterion, self._leaf_classes)
        self._fitted_draws = [] if earlier is None else earlier._draws
        if new := range(first, len(self._model)):
            self._fitted_draws.append(Draws.of(job, bag, new))
        if self.oob_score:
            self._score_out_of_bag(job)

    @property
    def _draws(self) -> list[Draws]:
        check_is_fitted(self)
        return list(map(Draws.from_plain, self._fitted_draws))

    def _score_out_of_bag(self, job: Job) -> None:
        data, draws = job.data, chain(*(fit.multiplicities(job) for fit in self._draws))
        means = out_of_bag(job, draws, self._model, getattr(self, "_votes_hard", False))
        scored = ~np.isnan(means[:, 0])
        if not scored.all():
            warnings.warn(
                f"{(~scored).sum():,} rows were drawn by every tree. Their out-of-bag predictions "
                "are NaN, and oob_score_ leaves them out. More trees would cover them.",
                stacklevel=7,
            )
        by_row = np.full((len(data.all_y), means.shape[1]), np.nan)
        by_row[slice(None) if data.kept is None else data.kept] = means
        if isinstance(self, Classifier):
            self.oob_decision_function_ = by_row[:, : len(data.classes)]
            truth, guess = data.classes[data.labels[scored]], data.classes[means[scored].argmax(1)]
        else:
            self.oob_prediction_ = by_row[:, 0]
            truth, guess = data.targets[scored], means[scored, 0]
        metric = (
            self.oob_score if callable(self.oob_score) else partial(self._measure, weights=None)
        )
        self.oob_score_ = float(metric(truth, guess)) if scored.any() else np.nan

    def _check_state(self) -> None:
        super()._check_state()
        check_draws(self._draws, len(self._model), self.n_features_in_)
        require(isinstance(getattr(self, "oob_score_", 0.0), float), "an impossible oob_score_")

    @property
    def estimator_(self) -> DecisionTree:
        return self.estimators_.template

    @property
    def estimators_(self) -> Members:
        return Members(self, self._template)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew: ascending, with repeats."""
        return [rows for fit in self._draws for rows in fit.row_indices()]

    def apply(self, X: Any) -> Array:
        """The index of each row's leaf in each tree: (n_rows, n_estimators)."""
        return self._leaves(X)
