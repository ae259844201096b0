"""Scoring a boosted model after each round, for early stopping."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from gputree.data.statistics import relative_weights
from gputree.data.targets import check_weights, check_y
from gputree.ensemble.boosting import Booster, uploaded
from gputree.ensemble.early_stopping import has_stalled
from gputree.ensemble.job import Job
from gputree.ensemble.losses import mean_loss
from gputree.estimators.incoming import Incoming
from gputree.kernels.layouts import SUM_NUMBERS, Array, Objective, Query, Trees
from gputree.model.model import NO_VOTES
from gputree.model.trees import NO_TREES, Collector

_TRAINING_ROWS = 10_000  # enough for ``train_score_``, where it decides nothing


@dataclass
class _Exam:
    """Rows to score on: some of the binned table's, or those of another table."""

    X: Any  # for a scorer
    y: np.ndarray
    weights: np.ndarray | None
    objective: Objective
    rows: Array | None = None
    chunks: list[Array] = field(default_factory=list)
    scores: Array | None = None  # of the chunks
    results: list[float] = field(default_factory=list)
    comparable_from: int = 0  # results before a warm start may be for other rows or another scorer


class Examiner:
    """Does nothing until ``prepare`` has set its exams: training rows, then any for validation."""

    def __init__(self, draft: Any, job: Job, booster: Booster, trees: Collector, raw: Any) -> None:
        self._draft, self._job, self._booster, self._trees = draft, job, booster, trees
        self._raw = raw
        self._exams: list[_Exam] = []

    def prepare(
        self,
        targets: np.ndarray,
        weights: np.ndarray | None,
        held: np.ndarray | None,
        given: tuple[Any, Any, Any],
        earlier: Any,
    ) -> None:
        rows = np.arange(len(targets)) if held is None else np.flatnonzero(~held)
        if (held is not None or given[0] is not None) and len(rows) > _TRAINING_ROWS:
            rows = rows[np.arange(_TRAINING_ROWS) * len(rows) // _TRAINING_ROWS]
        self._exams = [self._binned_exam(rows, targets, weights)]
        if held is not None:
            self._exams.append(self._binned_exam(np.flatnonzero(held), targets, weights))
        elif given[0] is not None:
            self._exams.append(self._given_exam(*given))
        if earlier is None:
            self.sit(None)
            return
        if (exam := self._exams[-1]).scores is not None:
            exam.scores = self._sums(exam, earlier._model.trees, earlier._fitted_baseline)
        past = earlier.train_score_.tolist(), earlier.validation_score_.tolist()
        for exam, results in zip(self._exams, past, strict=False):
            exam.results = [*results[:-1], self._mark(exam)]
            if exam.results != results:
                exam.comparable_from = len(exam.results) - 1

    def _objective(self, targets: np.ndarray, weights: np.ndarray | None) -> Objective:
        return uploaded(
            self._job.backend, self._draft._objective(targets, relative_weights(weights))
        )

    def _binned_exam(self, rows: np.ndarray, targets: np.ndarray, weights: Any) -> _Exam:
        data, weights = self._job.data, None if weights is None else weights[rows]
        given_rows = rows if data.kept is None else data.kept[rows]
        X = (
            _safe_indexing(self._raw, given_rows)
            if callable(self._draft.scoring)
            else rows[:, None]
        )
        objective = self._objective(targets[rows], weights)
        return _Exam(X, data.all_y[given_rows], weights, objective, self._job.backend.upload(rows))

    def _given_exam(self, X: Any, y: Any, weights: Any) -> _Exam:
        backend, model = self._job.backend, self._snapshot(empty=True)
        table = model._open(X)
        if not table.n_rows:
            raise ValueError("X_val has no rows. Give it some, or leave it out.")
        y = check_y(y, table.n_rows, "y_val")
        weights = check_weights(weights, table.n_rows, "sample_weight_val")
        exam = _Exam(X, y, weights, self._objective(self._draft._encode(y, "y_val"), weights))
        exam.chunks = list(Incoming(model._model, table, backend).chunks(0))
        exam.scores = backend.upload(np.tile(self._draft._fitted_baseline, (table.n_rows, 1)))
        return exam

    def _snapshot(self, empty: bool) -> Any:
        """The estimator as fitted so far; without its trees if no one will walk them."""
        model = copy.copy(self._draft)
        trees = NO_TREES if empty or not len(self._trees) else self._trees.snapshot()
        model._keep(self._job, trees, model.loss, 0)
        return model

    def _sums(self, exam: _Exam, trees: Trees, initial: np.ndarray) -> Array:
        predictor, query = self._job.backend.predictor(trees), Query(SUM_NUMBERS, initial, NO_VOTES)
        return np.concatenate([predictor(values, query) for values in exam.chunks])

    def _advance(self, trees: Trees) -> None:
        if (exam := self._exams[-1]).scores is not None:
            exam.scores += self._sums(exam, trees, np.zeros(exam.scores.shape[1]))

    def _mark(self, exam: _Exam) -> float:
        backend, scoring = self._job.backend, self._draft.scoring
        scores = self._booster.scores[exam.rows] if exam.scores is None else exam.scores
        if scoring == "loss":
            return -mean_loss(backend, exam.objective, scores)
        from sklearn.metrics import check_scoring

        model = self._snapshot(empty=not callable(scoring))
        model._known_scores = exam.X, backend.read(scores)
        weighted = {} if exam.weights is None else {"sample_weight": exam.weights}
        return float(check_scoring(model, scoring)(model, exam.X, exam.y, **weighted))

    def sit(self, trees: Trees | None) -> float | None:
        """Score the model, to which ``trees`` were just added. Returns any validation score."""
        if trees is not None and self._exams:
            self._advance(trees)
        for exam in self._exams:
            exam.results.append(self._mark(exam))
        return self._exams[1].results[-1] if len(self._exams) > 1 else None

    def has_stalled(self) -> bool:
        if not self._exams:
            return False
        exam, draft = self._exams[-1], self._draft
        results = exam.results[exam.comparable_from :]
        return has_stalled(results, int(draft.n_iter_no_change), float(draft.tol))

    def results(self) -> tuple[np.ndarray, np.ndarray]:
        marks = [exam.results for exam in self._exams] + [[], []]
        return np.array(marks[0]), np.array(marks[1])
