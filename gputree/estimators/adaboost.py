"""AdaBoost over any gputree tree."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gputree.data.dataset import Binned
from gputree.data.statistics import wide_weights
from gputree.ensemble.adaboost import Round, r2, samme, weighted_median
from gputree.ensemble.job import Job
from gputree.ensemble.losses import probabilities
from gputree.estimators.averaging import Importances
from gputree.estimators.declaring import integers, one_of, parameters, reals
from gputree.estimators.incoming import Stage
from gputree.estimators.over_tree import OverTree
from gputree.estimators.tasks import Classifier, Regressor, log_of
from gputree.estimators.tree import DecisionTree, Members
from gputree.growth.recipe import Recipe
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import SUM_NUMBERS, SUM_VOTES, Array, Query
from gputree.model.checks import require
from gputree.model.model import NO_VOTES
from gputree.model.trees import Collector

Verdict = Callable[[float, Backend, Array], Array]  # from all votes cast, and each class's


@parameters
class _AdaBoost(Importances, OverTree):
    n_estimators: int = field(default=50)
    learning_rate: float = 1.0

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OverTree._parameter_constraints,
        "estimator": "no_validation",
        "n_estimators": [integers(1)],
        "learning_rate": [reals(1e-100, 1e100, "both")],
    }

    @property
    def _n_rounds(self) -> int:
        return int(self.n_estimators)

    def _recipe(self, data: Binned) -> Recipe:
        return self._given_tree()._recipe(data)

    def _rounds(self, job: Job) -> Iterable[Round]:
        raise NotImplementedError

    def _train(self, job: Job, earlier: None) -> None:
        collector = Collector()
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        for t, (tree, vote, error) in enumerate(self._rounds(job)):
            collector.add(tree)
            self.estimator_weights_[t], self.estimator_errors_[t] = vote, error
            job.advance(1, None)
            if job.time_left < 0:
                break
        self._keep(job, collector.finish(), self._given_tree()._criterion_name, self._leaf_classes)

    def _tree_votes(self) -> np.ndarray:
        n = len(self._model)
        votes = np.ascontiguousarray(self.estimator_weights_[:n], np.float64)
        require(votes.shape == (n,), "estimator_weights_ must hold a vote for each tree")
        return votes

    def _hashed(self) -> tuple[np.ndarray, ...]:
        return (self._tree_votes(),)

    def _check_state(self) -> None:
        super()._check_state()
        require(((self._tree_votes() > 0) & (self._tree_votes() < 1e200)).all(), "impossible votes")
        require(self.estimator_errors_.shape == self.estimator_weights_.shape, "wrong errors")

    @property
    def estimator_(self) -> DecisionTree:
        return self.estimators_.template

    @property
    def estimators_(self) -> Members:
        return Members(self, self._given_tree())

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """``score`` after each round."""
        return (self._measure(y, guess, sample_weight) for guess in self.staged_predict(X))


@parameters
class AdaBoostClassifier(Classifier, _AdaBoost):
    """AdaBoost (SAMME): each tree grows on weights that stress the mistakes of those before it.

    A perfect tree ends the fit. A tree no better than chance ends it too, and is dropped.

    Parameters
    ----------
    estimator : a gputree tree classifier, optional
        A stump by default.
    n_estimators : int, default=50
    learning_rate : float, default=1.0
    device, max_bins, categorical_features, n_jobs, random_state, verbose
        As for ``DecisionTreeClassifier``. Left at its default, each is taken from ``estimator``.

    Attributes
    ----------
    estimator_weights_ : array of shape (n_estimators,)
        On scikit-learn's scale: with two classes, twice the textbook's 1/2 ln((1 - e) / e).
    estimator_errors_ : array of shape (n_estimators,)

    Examples
    --------
    >>> from gputree import AdaBoostClassifier
    >>> model = AdaBoostClassifier(n_estimators=3).fit([[0], [1], [2], [3]], [0, 1, 1, 0])
    >>> model.estimator_errors_.round(3)
    array([0.25 , 0.167, 0.2  ])
    """

    _default_depth: ClassVar[int | None] = 1

    def _rounds(self, job: Job) -> Iterable[Round]:
        factors = self._given_tree()._class_factors(job.data)
        return samme(job, self.n_estimators, float(self.learning_rate), factors)

    def _ask(self, X: Any, verdict: Verdict) -> Array:
        votes = self._tree_votes()
        query = Query(SUM_VOTES, np.zeros(self._model.n_classes), votes)
        return self._receive(X).predict(query, partial(verdict, np.cumsum(votes)[-1]))

    def _ask_in_stages(self, X: Any, verdict: Verdict) -> Iterator[Array]:
        model, votes = self._model, self._tree_votes()
        zeros = np.zeros(model.n_classes)
        return self._receive(X).staged(
            Stage(model.take(t, t + 1), Query(SUM_VOTES, zeros, votes[[t]]), partial(verdict, cast))
            for t, cast in enumerate(np.cumsum(votes))
        )

    def _winners(self, cast: float, backend: Backend, votes: Array) -> Array:
        return votes.argmax(1)

    def _margins(self, cast: float, backend: Backend, votes: Array) -> Array:
        n = len(self.classes_)
        if n <= 2:
            return 2.0 * (votes[:, 1] - votes[:, 0]) / cast
        return (votes - (cast - votes) / (n - 1)) / cast

    def _softened(self, cast: float, backend: Backend, votes: Array) -> Array:
        n, margins = len(self.classes_), self._margins(cast, backend, votes)
        if n == 1:
            return votes[:, :1] / cast
        return probabilities(backend, margins[:, None] if n == 2 else margins / (n - 1))

    def predict(self, X: Any) -> Array:
        """The class with the most weighted votes."""
        return self._name_classes(self._ask(X, self._winners))

    def decision_function(self, X: Any) -> Array:
        """The normalised vote: (n_rows, n_classes), or (n_rows,) for the second of two."""
        return self._ask(X, self._margins)

    def predict_proba(self, X: Any) -> Array:
        """The softmax of the vote. It ranks rows, but is not a calibrated probability."""
        return self._ask(X, self._softened)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of ``predict_proba``."""
        return log_of(self.predict_proba(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """``predict`` after each round."""
        return map(self._name_classes, self._ask_in_stages(X, self._winners))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """``decision_function`` after each round."""
        return self._ask_in_stages(X, self._margins)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """``predict_proba`` after each round."""
        return self._ask_in_stages(X, self._softened)


@parameters
class AdaBoostRegressor(Regressor, _AdaBoost):
    """AdaBoost.R2: each tree grows on rows drawn by weight, and the trees' median predicts.

    Its parameters are those of ``AdaBoostClassifier``, with a tree of depth 3 by default, and
    ``loss``: "linear" (the default), "square" or "exponential".

    Examples
    --------
    >>> from gputree import AdaBoostRegressor
    >>> X, y = [[x] for x in range(40)], [1.0] * 20 + [3.0] * 20
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[2], [38]])
    array([1., 3.])
    """

    loss: str = "linear"

    _default_depth: ClassVar[int | None] = 3
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_AdaBoost._parameter_constraints,
        "loss": [one_of("linear", "square", "exponential")],
    }

    def _rounds(self, job: Job) -> Iterable[Round]:
        return r2(job, self.n_estimators, float(self.learning_rate), self.loss)

    def _median_of_first(self, n: int, X: Any) -> Array:
        model, votes = self._model, wide_weights(self._tree_votes()[:n], 2 * n)[0]
        incoming = self._receive(X)
        if n < len(model):
            incoming = incoming._replace(model=model.take(0, n))
        query = Query(SUM_NUMBERS, np.zeros(n), NO_VOTES)
        return incoming.predict(query, lambda b, each: weighted_median(each, b.upload(votes)))

    def predict(self, X: Any) -> Array:
        """The weighted median of the trees' predictions."""
        return self._median_of_first(len(self._model), X)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """``predict`` after each round."""
        return (self._median_of_first(n + 1, X) for n in range(len(self._model)))
