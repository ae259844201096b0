"""Bagging over any gputree tree."""

from numbers import Integral
from typing import Any

import numpy as np

from gputree.data.training_data import TrainingData
from gputree.ensemble.bagging import BaggingParams
from gputree.estimators._core.class_weights import weights_times
from gputree.estimators._core.parameters import integers, one_of, parameter, parameters, shares
from gputree.estimators._core.tasks import Classifier, Regressor
from gputree.estimators._ensembles.independent_trees import Bagged
from gputree.estimators._ensembles.member_tree import base_tree, check_base_tree
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.growth.params import TreeParams
from gputree.kernels.layouts import Sampling


@parameters
class _Bagging(Bagged):
    estimator: Any = parameter(object, default=None, kw_only=False)
    n_estimators: int = parameter(integers(1), default=10, kw_only=False)
    max_features: float = parameter(integers(1), shares("right"), default=1.0)
    bootstrap_features: bool = parameter("boolean", default=False)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_base_tree(self)

    @property
    def _template(self) -> DecisionTree:
        return base_tree(self)

    def _feature_sampling(self, n: int) -> Sampling:
        wanted = self.max_features
        n_draws = int(wanted) if isinstance(wanted, Integral) else max(1, int(wanted * n))
        if not 0 < n_draws <= n:
            raise ValueError(f"max_features={wanted}, but X has {n} features. Use 1 to {n}.")
        return Sampling(n, n_draws, bool(self.bootstrap_features))

    def _tree_params(self, data: TrainingData) -> TreeParams:
        n_candidates = self._feature_sampling(data.schema.n_features).n_draws
        return self._template._member_params(data, n_candidates, shuffle_features=True)

    def _bagging_params(self, data: TrainingData) -> BaggingParams:
        weights = weights_times(data.weights, self._template._class_factors(data))
        features = self._feature_sampling(data.schema.n_features)
        return BaggingParams(weights, self._row_sampling(data.n_rows), features)

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The features that each tree could use. The trees themselves take all the columns."""
        return [features for fit in self._sampling_records for features in fit.feature_indices()]


@parameters
class BaggingClassifier(Classifier, _Bagging):
    """The mean of trees that each see their own draw of rows and of features.

    Parameters
    ----------
    estimator : a gputree tree classifier, optional
        The tree whose parameters all members have; ``DecisionTreeClassifier()`` by default.
    n_estimators : int, default=10
        The number of trees.
    max_samples : int or float, optional
        Rows drawn for each tree; as many as there are by default.
    max_features : int or float, default=1.0
        Features drawn for each tree.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether features are drawn with replacement.
    voting, oob_score, warm_start
        As for ``RandomForestClassifier``.
    device, max_bins, categorical_features, missing_values, negative_weights, n_jobs, random_state
        As for ``DecisionTreeClassifier``. Left at its default, each is taken from ``estimator``.
    verbose, max_time
        As for ``HistGradientBoostingClassifier``.

    Examples
    --------
    >>> from gputree import BaggingClassifier, DecisionTreeClassifier
    >>> stumps = BaggingClassifier(DecisionTreeClassifier(max_depth=1), 25, random_state=0)
    >>> stumps.fit([[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]).predict([[1], [8]])
    array([0, 1])
    """

    voting: str = parameter(one_of("soft", "hard"), default="soft")


@parameters
class BaggingRegressor(Regressor, _Bagging):
    """Bagging for numbers, with the parameters of ``BaggingClassifier`` but for ``voting``.

    Examples
    --------
    >>> from gputree import BaggingRegressor
    >>> X, y = [[x] for x in range(40)], [1.0] * 20 + [3.0] * 20
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([[2], [38]])
    array([1., 3.])
    """
