"""Random forests and extra trees."""

from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from gputree.data.statistics import whole_weights
from gputree.data.training_data import TrainingData
from gputree.ensemble.bagging import BaggingParams
from gputree.estimators._core.class_weights import class_factors, weights_times
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.parameters import integers, one_of, parameter, parameters
from gputree.estimators._core.tasks import Classifier, Regressor
from gputree.estimators._ensembles.independent_trees import Bagged
from gputree.estimators._ensembles.member_tree import tree_class
from gputree.estimators._trees.cart_parameters import NUMBER_CRITERIA, CartParameters
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.growth.params import TreeParams


@parameters
class _Forest(CartParameters, Bagged):
    n_estimators: int = parameter(integers(1), default=100, kw_only=False)

    _splitter: ClassVar[str] = "best"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples needs bootstrap=True. Set that, or max_samples=None.")

    @property
    def _template(self) -> DecisionTree:
        declared = fields(CartParameters) + fields(Estimator)
        shared = {each.name: getattr(self, each.name) for each in declared}
        del shared["max_time"]  # It limits the whole forest, and not each tree.
        return tree_class(self)(**shared, splitter=self._splitter)

    def _tree_params(self, data: TrainingData) -> TreeParams:
        return self._template._member_params(data, data.schema.n_features, shuffle_features=True)

    def _bagging_params(self, data: TrainingData) -> BaggingParams:
        rows = self._row_sampling(data.n_rows)
        class_weight = getattr(self, "class_weight", None)
        if rows is not None and class_weight == "balanced_subsample":
            return BaggingParams(data.weights, rows, balanced=True)
        factors = class_factors(class_weight, data, weighted=True)
        if rows is None or factors is None:
            return BaggingParams(weights_times(data.weights, factors), rows)
        cumulative = np.cumsum(whole_weights(factors, data.n_rows)[0], dtype=np.int64)
        return BaggingParams(data.weights, rows._replace(cumulative=cumulative))

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' ``decision_path`` side by side, and the column at which each starts."""
        paths = [tree.decision_path(X) for tree in self.estimators_]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])


@parameters
class _ForestClassifier(Classifier, _Forest):
    max_features: float | str | None = "sqrt"
    class_weight: Any = parameter(
        dict, list, one_of("balanced", "balanced_subsample"), default=None
    )
    voting: str = parameter(one_of("soft", "hard"), default="soft")


@parameters
class ForestRegressor(Regressor, _Forest):
    criterion: str = parameter(one_of(*NUMBER_CRITERIA), default="squared_error")
    max_features: float | str | None = 1.0


@parameters
class RandomForestClassifier(_ForestClassifier):
    """The mean of trees that each see a bootstrap of the rows, and some features at each node.

    The parameters that are not described here mean what they do in ``DecisionTreeClassifier``.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_features : int, float, {"sqrt", "log2", "third"} or None, default="sqrt"
        How many features each node draws. A float is a share of them, and None is all.
    bootstrap : bool, default=True
        Whether each tree grows on a sample of the rows, drawn with replacement. Rows are drawn
        uniformly, and weigh their multiplicity times their ``sample_weight``.
    max_samples : int or float, optional
        Draws for each tree; as many as there are rows by default.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", optional
        With ``bootstrap``, all but the last set the odds of drawing a row, so the rows of a rare
        class are seldom out of bag. "balanced_subsample" weighs each tree's sample instead.
    voting : {"soft", "hard"}, default="soft"
        Average the leaves' class fractions, or count each tree's class.
    oob_score : bool or callable, default=False
        Whether to score each row with the trees that did not draw it. Sets ``oob_score_`` and
        ``oob_decision_function_``. A callable takes ``(y, predicted)``.
    warm_start : bool, default=False
        Add trees to an earlier fit. The result is the same as that of one longer fit.

    Attributes
    ----------
    oob_score_ : float
        With ``oob_score``, the accuracy of the out-of-bag predictions; for a regressor, their R^2.
    oob_decision_function_ : array of shape (n_rows, n_classes)
        With ``oob_score``, each training row's out-of-bag probabilities, or NaN if every tree drew
        it. A regressor has ``oob_prediction_`` instead.

    Examples
    --------
    >>> from gputree import RandomForestClassifier
    >>> X, y = [[0], [1], [2], [10], [11], [12]], list("aaabbb")
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[1.5], [20]])
    array(['a', 'b'], dtype='<U1')
    """


@parameters
class RandomForestRegressor(ForestRegressor):
    """A random forest for numbers.

    Its parameters are those of ``RandomForestClassifier``, without ``class_weight`` and
    ``voting``. ``max_features`` is 1.0 by default; the classical choice is ``"third"``.

    Examples
    --------
    >>> from gputree import RandomForestRegressor
    >>> X, y = [[x] for x in range(40)], [1.0] * 20 + [3.0] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[2], [38]])
    array([1., 3.])
    """


@parameters
class ExtraTreesClassifier(_ForestClassifier):
    """A forest whose trees try one random cut for each drawn feature, within the node's range.

    Its parameters are those of ``RandomForestClassifier``, with ``bootstrap=False``.

    Examples
    --------
    >>> from gputree import ExtraTreesClassifier
    >>> ExtraTreesClassifier(random_state=0).fit([[0], [1], [5]], [0, 0, 1]).predict([[4]])
    array([1])
    """

    bootstrap: bool = False

    _splitter: ClassVar[str] = "random"


@parameters
class ExtraTreesRegressor(ForestRegressor):
    """Extra trees for numbers, with ``RandomForestRegressor``'s parameters and no bootstrap.

    Examples
    --------
    >>> from gputree import ExtraTreesRegressor
    >>> ExtraTreesRegressor(random_state=0).fit([[0], [1], [5]], [2, 4, 8]).predict([[1]])
    array([4.])
    """

    bootstrap: bool = False

    _splitter: ClassVar[str] = "random"
