"""The methods that explain a fitted estimator. They read only the ``Model``."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gputree.kernels.interrupts import interruptible
from gputree.kernels.layouts import Array
from gputree.model.checks import check_outputs
from gputree.model.importances import gain_importances
from gputree.model.model import Aggregation, model_of
from gputree.model.tree import feature_importances
from gputree.prediction import shap
from gputree.prediction.inputs import PredictInput


class Explaining:
    _predict_input: Callable[..., PredictInput]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of what the splits achieved in training. The shares add up to 1.

        In gradient boosting, that is the total gain of its splits. In the other models it is its
        share of the decrease of impurity, averaged over the trees.
        """
        model = model_of(self)
        is_gradient_boosting = model.aggregation == Aggregation.SUM
        return gain_importances(model) if is_gradient_boosting else feature_importances(model)

    def shap_values(self, X: Any) -> Array:
        """How much each feature adds to each row's output: exact, path-dependent TreeSHAP.

        A row's values and ``expected_value_`` add up to its output. For a boosted classifier that
        is ``decision_function``, and for other classifiers ``predict_proba``. For a regressor it
        is ``predict``, or its logarithm under the Poisson, gamma and Tweedie losses of gradient
        boosting. An offset is no part of it.

        Parameters
        ----------
        X : array, sparse matrix, data frame or CUDA array
            The rows to explain, as for ``predict``.

        Returns
        -------
        array of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
            The last axis is there if the output has several columns. For a classifier of several
            targets, it holds the classes of each target in turn. The array is dense, and is on
            the same device as ``X``.

        Raises
        ------
        ValueError
            For ``AdaBoostRegressor``, which is neither a sum nor a mean of trees.

        Examples
        --------
        >>> from gputree import DecisionTreeRegressor
        >>> X = [[0, "red"], [0, "blue"], [1, "red"], [1, "blue"]]
        >>> model = DecisionTreeRegressor().fit(X, [10, 12, 18, 20])
        >>> model.expected_value_, model.shap_values([[1, "red"]]).round(6)
        (15.0, array([[ 4., -1.]]))
        """
        with interruptible():
            return shap.shap_values(self._predict_input(X))

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The output that SHAP values start from: that of a row of which nothing is known.

        It is a number, or an array of shape (n_outputs,) if ``shap_values`` has a last axis.
        """
        model = model_of(self)
        check_outputs(model)
        means = shap.expected_values(model)
        return float(means[0]) if len(means) == 1 else means
