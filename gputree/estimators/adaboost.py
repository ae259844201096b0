"""AdaBoost over any gputree tree."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from gputree.data.labels.weights import needs_positive_weights
from gputree.data.training_data import TrainingData
from gputree.ensemble.adaboost import Round, fit_adaboost, r2, samme
from gputree.ensemble.context import FitContext
from gputree.estimators._core.parameters import integers, one_of, parameter, parameters, reals
from gputree.estimators._core.tasks import Classifier, Regressor, scored_labels
from gputree.estimators._ensembles.member_tree import TreeEnsemble, base_tree, check_base_tree
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.growth.params import TreeParams
from gputree.kernels.layouts import Array
from gputree.model.checks import require
from gputree.model.model import Aggregation, Link
from gputree.prediction import outputs


@parameters
class _AdaBoost(TreeEnsemble):
    estimator: Any = parameter(object, default=None, kw_only=False)
    n_estimators: int = parameter(integers(1), default=50)
    learning_rate: float = parameter(reals(1e-100, 1e100, "both"), default=1.0)

    _default_depth: ClassVar[int]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_base_tree(self)

    @property
    def _template(self) -> DecisionTree:
        return base_tree(self, self._default_depth)

    def _tree_params(self, data: TrainingData) -> TreeParams:
        if data.is_signed:
            raise needs_positive_weights("AdaBoost")
        return self._template._tree_params(data)

    def _rounds(self, context: FitContext) -> Iterable[Round]:
        raise NotImplementedError

    def _train(self, context: FitContext, earlier: None) -> None:
        context = context.with_ordinal_categories()
        trees, weights, errors = fit_adaboost(context, self._rounds(context), self._n_rounds)
        self.estimator_weights_ = weights
        self.estimator_errors_ = errors
        self._keep(context, context.model_trees(trees), self._template._criterion_name)

    def _output_fields(self) -> dict[str, Any]:
        weights = np.ascontiguousarray(self.estimator_weights_[: len(self._fitted_model)], "f8")
        aggregation, link = Aggregation.MEDIAN, Link.IDENTITY
        if isinstance(self, Classifier):
            aggregation = Aggregation.VOTE
            link = Link.SOFTMAX if self._fitted_model.n_classes > 2 else Link.LOGISTIC
        return {"aggregation": aggregation, "link": link, "tree_weights": weights}

    def _check_state(self) -> None:
        super()._check_state()
        require(self.estimator_errors_.shape == self.estimator_weights_.shape, "wrong errors")

    def staged_score(self, X: Any, y: Any = None, sample_weight: Any = None) -> Iterator[float]:
        """``score`` after each round."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        return (self._measure(y, guess, sample_weight) for guess in self.staged_predict(X))


@parameters
class AdaBoostClassifier(Classifier, _AdaBoost):
    """AdaBoost (SAMME): each tree grows on weights that stress the mistakes of those before it.

    A perfect tree ends the fit. A tree no better than chance ends it too, and is dropped.

    Parameters
    ----------
    estimator : a gputree tree classifier, optional
        The tree whose parameters all members have; a tree of depth 1 by default.
    n_estimators : int, default=50
        The most trees to grow.
    learning_rate : float, default=1.0
        A factor for each tree's vote. A smaller one needs more trees.
    device, max_bins, categorical_features, missing_values, negative_weights, n_jobs, random_state
        As for ``DecisionTreeClassifier``. Left at its default, each is taken from ``estimator``.
    verbose, max_time
        As for ``HistGradientBoostingClassifier``.

    Attributes
    ----------
    estimator_weights_ : array of shape (n_estimators,)
        Each tree's vote. On scikit-learn's scale: with two classes, twice the textbook's
        1/2 ln((1 - e) / e).
    estimator_errors_ : array of shape (n_estimators,)
        Each tree's weighted error on the training rows.

    Examples
    --------
    >>> from gputree import AdaBoostClassifier
    >>> model = AdaBoostClassifier(n_estimators=3).fit([[0], [1], [2], [3]], [0, 1, 1, 0])
    >>> model.estimator_errors_.round(3)
    array([0.25 , 0.167, 0.2  ])
    """

    _default_depth: ClassVar[int] = 1

    def _rounds(self, context: FitContext) -> Iterable[Round]:
        factors = self._template._class_factors(context.data)
        return samme(context, self.n_estimators, float(self.learning_rate), factors)

    def decision_function(self, X: Any) -> Array:
        """The normalised vote: (n_rows, n_classes), or (n_rows,) for the second of two classes."""
        return self._predict(X, outputs.raw_scores)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """``predict`` after each round."""
        return map(self._labels, self._predict_input(X).staged(outputs.class_indices))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """``predict_proba`` after each round."""
        return self._predict_input(X).staged(outputs.probabilities)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """``decision_function`` after each round."""
        return self._predict_input(X).staged(outputs.raw_scores)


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

    loss: str = parameter(one_of("linear", "square", "exponential"), default="linear")

    _default_depth: ClassVar[int] = 3

    def _rounds(self, context: FitContext) -> Iterable[Round]:
        return r2(context, self.n_estimators, float(self.learning_rate), self.loss)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """``predict`` after each round."""
        return self._predict_input(X).staged(outputs.values)
