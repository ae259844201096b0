"""Random forests and extra trees."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from gputree.data.dataset import Binned
from gputree.data.statistics import whole_weights
from gputree.ensemble.bagging import Bag
from gputree.estimators.averaging import AveragingClassifier, AveragingRegressor
from gputree.estimators.bagged import Bagged
from gputree.estimators.declaring import one_of, parameters
from gputree.estimators.growing import CLASS_CRITERIA, NUMBER_CRITERIA, Growing
from gputree.estimators.tasks import Classifier, class_factors, weights_times
from gputree.estimators.tree import DecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from gputree.growth.recipe import Recipe


@parameters
class _Forest(Bagged, Growing):
    _splitter: ClassVar[str] = "best"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Bagged._parameter_constraints,
        **Growing._parameter_constraints,
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples needs bootstrap=True. Set that, or max_samples=None.")

    @property
    def _template(self) -> DecisionTree:
        kind = DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor
        shared = {name: getattr(self, name) for name in Growing._get_param_names()}
        del shared["max_time"]  # which is the whole forest's
        return kind(**shared, splitter=self._splitter)

    def _recipe(self, data: Binned) -> Recipe:
        return self._template._member_recipe(data, data.schema.n_features, shuffled=True)

    def _bag(self, data: Binned) -> Bag:
        rows, class_weight = self._row_sampling(data.n_rows), getattr(self, "class_weight", None)
        if rows is not None and class_weight == "balanced_subsample":
            return Bag(data.weights, rows, balanced=True)
        factors = class_factors(class_weight, data, weighted=True)
        if rows is None or factors is None:
            return Bag(weights_times(data.weights, factors), rows)
        odds = whole_weights(factors, data.n_rows)[0]
        return Bag(data.weights, rows._replace(cumulative=np.cumsum(odds, dtype=np.int64)))

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The trees' ``decision_path`` side by side, and the column at which each starts."""
        paths = [tree.decision_path(X) for tree in self.estimators_]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])


@parameters
class _ForestClassifier(AveragingClassifier, _Forest):
    max_features: float | str | None = "sqrt"
    class_weight: Any = None
    voting: str = "soft"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_Forest._parameter_constraints,
        "criterion": CLASS_CRITERIA,
        "class_weight": [dict, one_of("balanced", "balanced_subsample"), None],
        "voting": [one_of("soft", "hard")],
    }


@parameters
class _ForestRegressor(AveragingRegressor, _Forest):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_Forest._parameter_constraints,
        "criterion": NUMBER_CRITERIA,
    }


@parameters
class RandomForestClassifier(_ForestClassifier):
    """The mean of trees that each see a bootstrap of the rows, and some features at each node.

    It takes the parameters of ``DecisionTreeClassifier``, but for ``splitter``, and these.

    Parameters
    ----------
    n_estimators : int, default=100
    max_features : int, float, {"sqrt", "log2", "third"} or None, default="sqrt"
    bootstrap : bool, default=True
        Rows are drawn uniformly, and weigh their multiplicity times their ``sample_weight``.
    max_samples : int or float, optional
        Draws for each tree; as many as there are rows by default.
    class_weight : dict, "balanced" or "balanced_subsample", optional
        With ``bootstrap``, the first two set the odds of drawing a row.
    voting : {"soft", "hard"}, default="soft"
        Average the leaves' class fractions, or count each tree's class.
    oob_score : bool or callable, default=False
        Sets ``oob_score_`` and ``oob_decision_function_``. A callable takes ``(y, predicted)``.
    warm_start : bool, default=False
        Add trees to an earlier fit. The result is the same as that of one longer fit.

    Examples
    --------
    >>> from gputree import RandomForestClassifier
    >>> X, y = [[0], [1], [2], [10], [11], [12]], list("aaabbb")
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[1.5], [20]])
    array(['a', 'b'], dtype='<U1')
    """


@parameters
class RandomForestRegressor(_ForestRegressor):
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
class ExtraTreesRegressor(_ForestRegressor):
    """Extra trees for numbers, with ``RandomForestRegressor``'s parameters and no bootstrap.

    Examples
    --------
    >>> from gputree import ExtraTreesRegressor
    >>> ExtraTreesRegressor(random_state=0).fit([[0], [1], [5]], [2, 4, 8]).predict([[1]])
    array([4.])
    """

    bootstrap: bool = False

    _splitter: ClassVar[str] = "random"
