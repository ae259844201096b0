"""Fitting an ensemble of independent trees: what forests and bagging share."""

from functools import partial
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags

from gputree.data.cautions import warn
from gputree.data.training_data import TrainingData
from gputree.ensemble.bagging import BaggingParams, fit_bagged, grow_bagged, out_of_bag
from gputree.ensemble.context import FitContext
from gputree.ensemble.sampling import SamplingRecord, check_records
from gputree.estimators._core.parameters import integers, parameter, parameters, reals
from gputree.estimators._core.tasks import Classifier
from gputree.estimators._ensembles.member_tree import TreeEnsemble
from gputree.kernels.layouts import Sampling
from gputree.model.checks import require

_OFTEN_DRAWN = 2.5  # A row that a tree draws this often is out of bag for only 1 tree in 12.


class _ImportedError(ValueError, AttributeError):
    """As an AttributeError, it lets ``hasattr`` answer False."""


@parameters
class Bagged(TreeEnsemble):
    bootstrap: bool = parameter("boolean", default=True)
    max_samples: float | None = parameter(integers(1), reals(0.0, None, "neither"), default=None)
    oob_score: Any = parameter("boolean", callable, default=False)
    warm_start: bool = parameter("boolean", default=False)

    def _bagging_params(self, data: TrainingData) -> BaggingParams:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_several = get_tags(self._template).target_tags.multi_output
        tags.target_tags.multi_output = takes_several and getattr(self, "voting", None) != "hard"
        return tags

    def _check_outputs(self, data: TrainingData) -> None:
        self._template._check_outputs(data)
        if data.n_outputs > 1 and getattr(self, "voting", None) == "hard":
            raise ValueError("voting='hard' is for one output. With several, use voting='soft'.")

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

    def _train(self, context: FitContext, earlier: Any, grow: Any = grow_bagged) -> None:
        """A cluster passes a ``grow`` that hands over its workers' trees."""
        bagging = self._bagging_params(context.data)
        criterion = self._template._criterion_name
        first = 0 if earlier is None else len(earlier._model)
        if first > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {first} trees "
                "already grown when warm_start=True."
            )
        if first == self.n_estimators:
            warn("warm_start adds no trees unless n_estimators is raised.")
        batches = grow(context, bagging, range(first, self.n_estimators))
        earlier_trees = None if earlier is None else earlier._model.trees
        trees = fit_bagged(context, batches, self.n_estimators, earlier_trees)
        self._keep(context, trees, criterion)
        self._fitted_sampling = [] if earlier is None else earlier._sampling_records
        if added := range(first, len(self._model)):
            self._fitted_sampling.append(bagging.record(context, added))
        if self.oob_score:
            self._score_out_of_bag(context, first)

    @property
    def _sampling_records(self) -> list[SamplingRecord]:
        self._require_fitted()
        return list(map(SamplingRecord.from_plain, self._fitted_sampling))

    def _records_of_all_trees(self, wanted: str) -> list[SamplingRecord]:
        records = self._sampling_records
        if not records or records[0].first:
            raise _ImportedError(
                f"{wanted} needs each tree's rows, which an imported forest lacks."
            )
        return records

    def _score_out_of_bag(self, context: FitContext, n_earlier: int) -> None:
        data = context.data
        records = self._records_of_all_trees("oob_score")
        sample_counts = chain(*(fit.sample_counts(context) for fit in records))
        means = out_of_bag(context, sample_counts, self._model, n_earlier)
        missed = np.isnan(means[:, 0])
        rows = records[-1].rows
        odds = None if rows.cumulative is None else np.diff(rows.cumulative, 1, 0, 0)
        scored = _scored_rows(missed, odds)
        if missed.any():
            warn(_never_out_of_bag(missed, odds, rows.n_draws, len(scored) > 0))
        by_row = np.full((data.n_given_rows, means.shape[1]), np.nan)
        by_row[slice(None) if data.kept is None else data.kept] = means
        if not isinstance(self, Classifier):
            self.oob_prediction_ = by_row.reshape(data.all_y.shape)
            truth = data.targets[scored]
            guess = means.reshape(data.targets.shape)[scored]
        elif data.n_outputs == 1:
            self.oob_decision_function_ = by_row[:, : len(data.classes)]
            truth = data.classes[data.class_indices[scored]]
            guess = data.classes[means[scored].argmax(1)]
        else:
            by_output = data.n_outputs, data.leaf_classes
            self.oob_decision_function_ = by_row.reshape(-1, *by_output).swapaxes(1, 2).copy()
            truth = self._labels(data.class_indices[scored])
            guess = self._labels(means[scored].reshape(-1, *by_output).argmax(2))
        metric = (
            self.oob_score if callable(self.oob_score) else partial(self._measure, weights=None)
        )
        self.oob_score_ = float(metric(truth, guess)) if len(scored) else np.nan

    def _check_state(self) -> None:
        super()._check_state()
        check_records(self._sampling_records, len(self._model), self.n_features_in_)
        require(isinstance(getattr(self, "oob_score_", 0.0), float), "an impossible oob_score_")

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew: ascending, with repeats."""
        records = self._records_of_all_trees("estimators_samples_")
        return [rows for fit in records for rows in fit.row_indices()]


def _scored_rows(missed: np.ndarray, odds: np.ndarray | None) -> np.ndarray:
    """The rows to score. ``missed`` marks those that every tree drew.

    Under the ``odds`` of class weights, most of those are of the heavy classes. Each class's other
    rows are then repeated in their place, and if a class has no others, there is no score.
    """
    if odds is None or not missed.any():
        return np.flatnonzero(~missed)
    _, groups, sizes = np.unique(odds, return_inverse=True, return_counts=True)
    known = [np.flatnonzero((groups == k) & ~missed) for k in range(len(sizes))]
    if not all(map(len, known)):
        return np.empty(0, np.intp)
    return np.concatenate(list(map(np.resize, known, sizes)))


def _never_out_of_bag(
    missed: np.ndarray, odds: np.ndarray | None, n_draws: int, has_score: bool
) -> str:
    """The warning about rows that every tree drew, with its cause."""
    score = "comes from the other rows" if has_score else "is NaN too"
    problem = (
        f"{missed.sum():,} rows were drawn by every tree. Their out-of-bag predictions are NaN, "
        f"and oob_score_ {score}."
    )
    share = 1 / len(missed) if odds is None else odds[missed].max() / odds.sum()
    if (n_times := share * n_draws) < _OFTEN_DRAWN:
        return f"{problem} More trees would cover them."
    if share * len(missed) < _OFTEN_DRAWN:
        return f"{problem} A tree draws each about {n_times:.0f} times. Lower max_samples."
    return (
        f"{problem} The cause is class_weight, which sets the odds of the bootstrap: a tree draws "
        f"a row of the heaviest class about {n_times:.0f} times. Use "
        "class_weight='balanced_subsample', which draws all rows with the same odds."
    )
