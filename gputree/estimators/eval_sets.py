"""The evaluation sets of a booster's early stopping, and scikit-learn's scorers on them."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from gputree.data.targets import check_weights, check_y
from gputree.ensemble.context import FitContext
from gputree.ensemble.evaluation import EvalSet, Scorer
from gputree.kernels import devices
from gputree.model.model import Model
from gputree.model.trees import NO_TREES, TreeBuffer
from gputree.prediction.inputs import open_input
from gputree.prediction.outputs import OutputTransform

# A sample of this size gives ``train_score_`` when early stopping does not use it.
_TRAINING_ROWS = 10_000


class KnownScores(NamedTuple):
    """Stands in for the ``PredictInput`` of a table whose raw scores the fit already has."""

    model: Model
    X: Any
    raw_scores: np.ndarray

    def predict(self, transform: OutputTransform) -> np.ndarray:
        return transform(self.model, devices.cpu(1), self.raw_scores.copy())


class EvalSets:
    """``booster`` is the estimator that is being fitted, and ``raw`` is the user's X."""

    def __init__(self, booster: Any, context: FitContext, baseline: np.ndarray, raw: Any) -> None:
        self._booster = booster
        self._context = context
        self._baseline = baseline
        self._raw = raw

    def build(
        self,
        targets: np.ndarray,
        weights: np.ndarray | None,
        held: np.ndarray | None,
        given: tuple[Any, Any, Any],
    ) -> dict[str, EvalSet]:
        """The training rows, and then any ``held`` rows or ``given`` validation table."""
        rows = np.arange(len(targets)) if held is None else np.flatnonzero(~held)
        if (held is not None or given[0] is not None) and len(rows) > _TRAINING_ROWS:
            rows = rows[np.arange(_TRAINING_ROWS) * len(rows) // _TRAINING_ROWS]
        eval_sets = {"train": self._of_rows(rows, targets, weights)}
        if held is not None:
            eval_sets["validation"] = self._of_rows(np.flatnonzero(held), targets, weights)
        elif given[0] is not None:
            eval_sets["validation"] = self._of_table(*given)
        return eval_sets

    def _of_rows(self, rows: np.ndarray, targets: np.ndarray, weights: Any) -> EvalSet:
        data = self._context.data
        weights = None if weights is None else weights[rows]
        scorer = None
        if (scoring := self._booster.scoring) != "loss":
            users_rows = rows if data.kept is None else data.kept[rows]
            # A named scorer only passes X on to the estimator, so any array of that length will do.
            X = _safe_indexing(self._raw, users_rows) if callable(scoring) else rows[:, None]
            scorer = partial(self._score, X, data.all_y[users_rows], weights)
        return EvalSet(rows, targets[rows], weights, scorer)

    def _of_table(self, X: Any, y: Any, weights: Any) -> EvalSet:
        table = open_input(self._context.data.schema, X, type(self._booster).__name__)
        if not table.n_rows:
            raise ValueError("X_val has no rows. Give it some, or leave it out.")
        y = check_y(y, table.n_rows, "y_val")
        weights = check_weights(weights, table.n_rows, "sample_weight_val")
        scorer: Scorer | None = None
        if self._booster.scoring != "loss":
            scorer = partial(self._score, X, y, weights)
        return EvalSet(table, self._booster._encode(y, "y_val"), weights, scorer)

    def _score(
        self, X: Any, y: np.ndarray, weights: Any, buffer: TreeBuffer, raw_scores: np.ndarray
    ) -> float:
        from sklearn.metrics import check_scoring

        so_far = copy.copy(self._booster)
        # Only a callable could predict on another table, and so need a copy of the trees.
        trees = buffer.snapshot() if callable(so_far.scoring) and len(buffer) else NO_TREES
        so_far._keep(self._context, trees, so_far.loss, baseline=self._baseline)
        so_far._known_scores = KnownScores(so_far._model, X, raw_scores)
        weighted = {} if weights is None else {"sample_weight": weights}
        return float(check_scoring(so_far, so_far.scoring)(so_far, X, y, **weighted))
