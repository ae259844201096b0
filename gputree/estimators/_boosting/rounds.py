"""The rounds of a fitted booster: their scores, the best one, and cutting off the later ones."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from gputree.ensemble.callbacks import History
from gputree.estimators._boosting.eval_sets import named_metrics
from gputree.estimators._core.estimator import Estimator
from gputree.model.checks import require
from gputree.model.model import Model
from gputree.model.trees import TreeBuffer


class ScoreHistory(NamedTuple):
    """The scores of a fit, which may go on beyond the rounds that the model kept."""

    series: dict[str, np.ndarray]  # by set and then by metric, with the keys of ``History``
    metrics: list[str]
    last_round: int  # the round that the last score of each series belongs to
    first_comparable: int  # Earlier rounds were not scored, or on other rows or by another metric.

    @property
    def sets(self) -> list[str]:
        return list(self.series)[:: len(self.metrics)]

    def until(self, n_rounds: int) -> "ScoreHistory":
        n_dropped = self.last_round - n_rounds
        series = {
            key: scores[:n_kept]
            for key, scores in self.series.items()
            if (n_kept := len(scores) - n_dropped) > 0
        }
        return self._replace(series=series, last_round=n_rounds)

    def since(self, first_round: int) -> np.ndarray:
        """The first metric on the last set, from that round on, as far as it is known."""
        if not self.series or first_round > self.last_round:
            return np.empty(0)
        return self.series[self.sets[-1]][first_round - self.last_round - 1 :]


class Rounds(Estimator):
    """``_fitted_history`` holds the fields of a ``ScoreHistory``, unless nothing was scored."""

    scoring: Any
    train_score_: np.ndarray
    validation_score_: np.ndarray
    _fitted_folds: dict[str, Any]  # of ``held_out_predictions``; a model file leaves it out

    def _keep_history(self, scores: History, earlier: "Rounds | None" = None) -> None:
        """Store the scores of all the rounds so far. ``earlier`` is the fit of a warm start."""
        series = {key: np.array(values) for key, values in scores.items()}
        history = ScoreHistory(series, list(named_metrics(self.scoring)), self.n_iter_, 0)
        if earlier is not None:
            # A warm start scores the earlier model again. The same score shows the same test.
            start = earlier.n_iter_
            before = earlier._history.until(start)
            continues = np.array_equal(before.since(start), history.since(start)[:1])
            first = min(before.first_comparable, start) if continues else start
            history = history._replace(first_comparable=first)
        self._history = history

    @property
    def _history(self) -> ScoreHistory:
        if hasattr(self, "_fitted_history"):
            return ScoreHistory(**self._fitted_history)
        usual = {"train": self.train_score_, "validation": self.validation_score_}
        series = {name: scores for name, scores in usual.items() if len(scores)}
        return ScoreHistory(series, list(named_metrics(self.scoring))[:1], self.n_iter_, 0)

    @_history.setter
    def _history(self, history: ScoreHistory) -> None:
        sets = history.sets
        self.train_score_ = history.series.get("train", np.empty(0))
        self.validation_score_ = history.series[sets[-1]] if len(sets) > 1 else np.empty(0)
        if sets:
            self._fitted_history = history._asdict()
        elif hasattr(self, "_fitted_history"):
            del self._fitted_history

    def _history_until(self, n_rounds: int) -> dict[str, list[float]]:
        series = self._history.until(n_rounds).series
        return {key: scores.tolist() for key, scores in series.items()}

    def _check_state(self) -> None:
        super()._check_state()
        series, metrics, last_round, first_comparable = self._history
        arrays = self.train_score_, self.validation_score_, *series.values()
        require(all(a.ndim == 1 and a.dtype.kind == "f" for a in arrays), "wrong scores")
        require(len(metrics) > 0 and all(isinstance(m, str) for m in metrics), "wrong metrics")
        require(type(last_round) is type(first_comparable) is int, "wrong rounds of the scores")

    @property
    def n_trees_per_iteration_(self) -> int:
        """The trees of one round: one for each output, or for each of over two classes."""
        return self._model.trees_per_round

    @property
    def n_iter_(self) -> int:
        """The number of rounds that the model holds."""
        return len(self._model) // self.n_trees_per_iteration_

    @property
    def best_iteration_(self) -> int:
        """The number of rounds, from 1, that gave the best score.

        That is the best validation score, or failing that training score. If the fit scored
        nothing, it is ``n_iter_``.
        """
        self._require_fitted()
        history = self._history
        scores = history.since(max(1, history.first_comparable))  # A model has at least one round.
        if not len(scores):
            return self.n_iter_
        n_later = len(scores) - 1 - int(np.nan_to_num(scores, nan=-np.inf).argmax())
        return min(self.n_iter_, history.last_round - n_later)

    @property
    def evals_result_(self) -> dict[str, dict[str, np.ndarray]]:
        """The scores by evaluation set and then by metric, before the first round and after each.

        Higher is better, so the loss is negated.
        """
        self._require_fitted()
        history = self._history
        series = iter(history.series.values())
        return {name: dict(zip(history.metrics, series, strict=False)) for name in history.sets}

    @property
    def oof_prediction_(self) -> np.ndarray:
        """Each training row's prediction by a booster that held it out, or NaN if none did.

        It has the shape of ``predict_proba`` for a classifier, and otherwise of ``predict``. A row
        that several folds held out gets their mean. The same rows chose the number of rounds, so a
        score of these predictions is slightly optimistic. A model file does not keep them.

        An ordinary booster has them if ``cv`` is set. Without ``cv``, an automatic booster has them
        for the rows that its trials held out, which may be as few as a tenth. With ``cv=5`` every
        row of non-zero weight has one, except that the earliest of ``times`` are never held out.

        Examples
        --------
        >>> from gputree import AutoBoostingRegressor
        >>> X, y = [[x] for x in range(100)], [1.0] * 50 + [3.0] * 50
        >>> AutoBoostingRegressor(cv=5, random_state=0).fit(X, y).oof_prediction_[[3, 90]].round(1)
        array([1., 3.])
        """
        self._require_fitted()
        if "rows" not in getattr(self, "_fitted_folds", ()):
            raise AttributeError(
                "There is no oof_prediction_: the fit had no folds, the model came from a file or "
                "was truncated, or a cluster held out over a million rows. Fit in memory with cv=5."
            )
        known = self._fitted_folds
        predictions = np.full((known["n_rows"], *known["predictions"].shape[1:]), np.nan)
        predictions[known["rows"]] = known["predictions"]
        return predictions

    def truncate(self, n_rounds: int) -> Self:
        """A new fitted estimator that has only the first rounds of this one.

        Parameters
        ----------
        n_rounds : int
            From 1 to ``n_iter_``; for example, ``best_iteration_``.

        Examples
        --------
        >>> from gputree import HistGradientBoostingRegressor
        >>> model = HistGradientBoostingRegressor().fit([[x] for x in range(60)], range(60))
        >>> model.n_iter_, model.truncate(10).n_iter_
        (100, 10)
        """
        if not isinstance(n_rounds, Integral) or not 1 <= n_rounds <= self.n_iter_:
            raise ValueError(
                f"n_rounds={n_rounds!r}, but the model has {self.n_iter_} rounds. "
                f"Use 1 to {self.n_iter_}."
            )
        shorter = self._with_model(self._first_rounds(n_rounds).without_unused_values())
        shorter._history = self._history.until(int(n_rounds))
        if n_rounds < self.n_iter_:  # ``oof_prediction_`` would be that of all the rounds.
            vars(shorter).pop("_fitted_folds", None)
        return shorter

    def _cut(self, n_rounds: int) -> None:
        """Drop the later rounds from the model. Unlike ``truncate``, this keeps their scores."""
        self._fitted_model = self._first_rounds(n_rounds)

    def _first_rounds(self, n_rounds: int) -> Model:
        """They are copied, so that the memory of the later rounds can be freed."""
        first = self._model.take(0, n_rounds * self.n_trees_per_iteration_)
        return first.with_trees(TreeBuffer(first.trees).finish())
