"""The rounds of a fitted booster: their scores, the best one, and cutting off the later ones."""

import copy
from numbers import Integral
from typing import Any, Self

import numpy as np

from gputree.estimators.base import Estimator
from gputree.estimators.eval_sets import named_metrics
from gputree.model.checks import require
from gputree.model.trees import TreeBuffer


class Rounds(Estimator):
    """``_fitted_history`` exists only where there are further validation sets or metrics."""

    scoring: Any
    train_score_: np.ndarray
    validation_score_: np.ndarray

    def _keep_history(self, history: dict[str, Any]) -> None:
        series = {key: np.array(scores) for key, scores in history.items()}
        sets = [key for key in series if "/" not in key or key.rpartition("/")[0] not in series]
        self.train_score_ = series.get("train", np.empty(0))
        self.validation_score_ = series[sets[-1]] if len(sets) > 1 else np.empty(0)
        if series.keys() - {"train", "validation"}:
            self._fitted_history = series

    def _history(self) -> dict[str, np.ndarray]:
        usual = {"train": self.train_score_, "validation": self.validation_score_}
        series = getattr(self, "_fitted_history", usual)
        return {key: scores for key, scores in series.items() if len(scores)}

    def _history_until(self, n_rounds: int) -> dict[str, list[float]]:
        """The history starts before the first round, unless a warm start began it later."""
        return {
            key: scores[: max(0, n_rounds + 1 - self._first_scored(scores))].tolist()
            for key, scores in self._history().items()
        }

    def _first_scored(self, scores: np.ndarray) -> int:
        return max(0, self.n_iter_ + 1 - len(scores))

    def _check_state(self) -> None:
        super()._check_state()
        require(self.train_score_.ndim == self.validation_score_.ndim == 1, "wrong scores")
        require(all(scores.ndim == 1 for scores in self._history().values()), "wrong scores")

    @property
    def n_trees_per_iteration_(self) -> int:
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
        n_rounds = self.n_iter_
        scores = self.validation_score_ if len(self.validation_score_) else self.train_score_
        if len(scores) < 2:
            return n_rounds
        first = self._first_scored(scores)
        skipped = int(first == 0)  # A model has at least one round.
        return min(
            n_rounds, first + skipped + int(np.nan_to_num(scores[skipped:], nan=-np.inf).argmax())
        )

    @property
    def evals_result_(self) -> dict[str, dict[str, np.ndarray]]:
        """The scores by evaluation set and then by metric, before the first round and after each.

        Higher is better, so the loss is negated.
        """
        first_metric = next(iter(named_metrics(self.scoring)))
        result: dict[str, dict[str, np.ndarray]] = {}
        for key, scores in self._history().items() if self.n_iter_ else ():
            name, _, metric = key.rpartition("/")
            if name in result:
                result[name][metric] = scores
            else:
                result[key] = {first_metric: scores}
        return result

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
        shorter = copy.copy(self)
        shorter.metadata_ = copy.deepcopy(self.metadata_)
        shorter._keep_history(self._history_until(n_rounds))
        shorter._cut(n_rounds)
        return shorter

    def _cut(self, n_rounds: int) -> None:
        first_rounds = self._model.take(0, n_rounds * self.n_trees_per_iteration_)
        self._fitted_model = first_rounds.with_trees(TreeBuffer(first_rounds.trees).finish())
