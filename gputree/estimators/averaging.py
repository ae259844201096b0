"""Predicting with the mean of trees, for the single tree and for every bagged ensemble."""

from typing import Any

import numpy as np

from gputree.estimators.base import Estimator
from gputree.estimators.tasks import Classifier, Regressor, log_of
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import SUM_VOTES, Array, Query
from gputree.model.tree import Tree


class Importances(Estimator):
    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease of impurity, averaged over the trees."""
        model, totals = self._model, np.zeros(self.n_features_in_)
        for t, vote in enumerate(self._tree_votes()):
            totals += vote * Tree(model.take(t, t + 1)).compute_feature_importances()
        return totals / (totals.sum() or 1.0)

    def _tree_votes(self) -> np.ndarray:
        return np.ones(len(self._model))


class AveragingClassifier(Classifier, Importances):
    @property
    def _votes_hard(self) -> bool:
        return getattr(self, "voting", "soft") == "hard"

    def _query(self) -> Query:
        model = self._model
        if self._votes_hard:
            return Query(SUM_VOTES, np.zeros(model.n_classes), np.ones(len(model)))
        return model.sum_of_leaves()

    def _fractions(self, backend: Backend, sums: Array) -> Array:
        sums /= len(self._model)
        if sums.shape[1] == 1:
            sums = np.concatenate([1.0 - sums, sums], axis=1)
        return sums[:, : len(self.classes_)]

    def predict_proba(self, X: Any) -> Array:
        """Class fractions of the leaves, averaged over the trees: (n_rows, n_classes).

        Under ``voting="hard"``, each class's share of the votes.
        """
        return self._receive(X).predict(self._query(), self._fractions)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of ``predict_proba``."""
        return log_of(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row; the first, in a tie."""
        incoming = self._receive(X)
        places = incoming.predict(self._query(), lambda b, sums: self._fractions(b, sums).argmax(1))
        return self._name_classes(places)


class AveragingRegressor(Regressor, Importances):
    def predict(self, X: Any) -> Array:
        """The mean target of each row's leaf, averaged over the trees."""
        incoming, n = self._receive(X), len(self._model)
        query = self._model.sum_of_leaves()
        means = incoming.predict(query, lambda _, sums: sums[:, 0] / n)
        with incoming.backend.current():
            if bool(np.isfinite(means).all()):
                return means
            scale = 2.0 ** -n.bit_length()  # a sum overflowed, though no mean can
            shrunk = incoming._replace(model=self._model.scaled(scale))
            again = shrunk.predict(query, lambda _, sums: sums[:, 0] / n)
            return np.where(np.isfinite(means), means, again / scale)
