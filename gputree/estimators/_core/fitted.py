"""What every fitted estimator offers: its attributes, predictions, explanations and file."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from gputree.data.binned_table import BinnedTable
from gputree.estimators._core import saving
from gputree.estimators._core.parameters import is_fitted_name
from gputree.estimators.summary import Summary, summarise
from gputree.kernels import costs, devices
from gputree.kernels.fit_path import UNKNOWN, FitPath
from gputree.kernels.layouts import Array
from gputree.kernels.numba.interrupts import interruptible
from gputree.model.checks import check_outputs, require
from gputree.model.file import VERSION, StrPath
from gputree.model.importances import feature_importances
from gputree.model.migrations import upgrade_estimator
from gputree.model.model import EMPTY, Aggregation, Link, Model
from gputree.prediction import shap
from gputree.prediction.inputs import PredictInput, open_input
from gputree.prediction.one_row import predict_row
from gputree.prediction.outputs import OutputTransform


class FittedModel(BaseEstimator):
    """The attributes that a fit sets are named ``*_`` or ``_fitted_*``."""

    device_: str
    metadata_: dict[str, Any]
    classes_: Any
    _fitted_model: Model
    _fitted_seed: int
    _fitted_path: tuple[str, ...]

    # What a subclass defines

    def _setting(self, name: str) -> Any:
        raise NotImplementedError

    def _output_fields(self) -> dict[str, Any]:
        """The fields of ``Model`` that say how its trees are combined."""
        is_hard = getattr(self, "voting", None) == "hard"
        aggregation = Aggregation.VOTE if is_hard else Aggregation.MEAN
        return {"aggregation": aggregation, "link": Link.IDENTITY, "tree_weights": EMPTY}

    def _saved_parameters(self) -> dict[str, Any]:
        """Plain values for a model file, in place of parameters that hold the user's code."""
        return {}

    def _check_state(self) -> None:
        """Raise a ValueError unless the fitted attributes beside the model are valid."""
        require(isinstance(self.device_, str), "no device")
        require(isinstance(self.metadata_, dict), "no metadata")
        require(type(self._fitted_seed) is int and 0 <= self._fitted_seed < 2**64, "no seed")
        require(all(isinstance(text, str) for text in self.path_), "an impossible path")

    # The fitted state

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if is_fitted_name(name)}

    def _forget(self) -> None:
        for name in self._state():
            delattr(self, name)

    def _unfitted_copy(self) -> Self:
        unfitted = copy.copy(self)
        unfitted._forget()
        return unfitted

    def _with_model(self, model: Model) -> Self:
        """A copy of the fitted estimator that holds another model."""
        other = copy.copy(self)
        other._fitted_model = model
        other.metadata_ = copy.deepcopy(self.metadata_)
        return other

    def _take_over(self, fitted: "FittedModel") -> Self:
        self._forget()
        self.__dict__.update(fitted._state())
        self._fitted_model = self._fitted_model.without_unused_values()
        return self

    @property
    def _is_fitted(self) -> bool:
        return "_fitted_model" in vars(self)

    def _require_fitted(self) -> None:
        if not self._is_fitted:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        upgrade_estimator(state, type(self))
        super().__setstate__(state)

    @property
    def _model(self) -> Model:
        """The model. As in scikit-learn, it follows changes to attributes such as ``classes_``."""
        self._require_fitted()
        model = self._fitted_model
        fields = self._output_fields()
        fields["classes"] = self.classes_ if isinstance(self, ClassifierMixin) else None
        is_current = all(getattr(model, name) is value for name, value in fields.items())
        return model if is_current else replace(model, **fields)

    # What a user reads

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return self._model.schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those columns. It exists only if they had names."""
        if self._model.schema.names is None:
            raise AttributeError("There is no feature_names_in_: the training table had no names.")
        return np.array(self._model.schema.names, object)

    @property
    def is_categorical_(self) -> np.ndarray | None:
        """A mask of the categorical features, or None if there are none."""
        categorical = list(self._model.schema.categories)
        return np.isin(np.arange(self.n_features_in_), categorical) if categorical else None

    @property
    def n_outputs_(self) -> int:
        """The number of columns of ``y``, or of quantiles if the model predicts several."""
        return self._model.n_outputs

    @property
    def fingerprint_(self) -> str:
        """The hex SHA-256 of the fitted trees: equal on every device, for the same fit."""
        return self._model.fingerprint

    @property
    def path_(self) -> FitPath:
        """Which code the latest fit ran: its ``name``, and the ``reason`` for a slower path.

        If the trees took different paths, this is the slowest. ``str`` makes a sentence of it.

        Examples
        --------
        >>> from gputree import DecisionTreeRegressor
        >>> tree = DecisionTreeRegressor(criterion="absolute_error").fit([[0], [1]], [3, 5])
        >>> tree.path_.name
        'row_search'
        >>> print(tree.path_)
        The host searched the rows for the splits, because the criterion is the absolute error.
        """
        self._require_fitted()
        return FitPath(*vars(self).get("_fitted_path", UNKNOWN))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of what the splits achieved in training. The shares add up to 1.

        In gradient boosting, that is the total gain of its splits. In the other models it is its
        share of the decrease of impurity, averaged over the trees.
        """
        return feature_importances(self._model)

    def shap_values(self, X: Any) -> Array:
        """How much each feature adds to each row's output: exact, path-dependent TreeSHAP.

        A row's values and ``expected_value_`` add up to its output. For a boosted classifier that
        is ``decision_function``, and for other classifiers ``predict_proba``. For a regressor it
        is ``predict``, or in gradient boosting its logarithm under the Poisson, gamma and Tweedie
        losses, and its log odds under the cross-entropy. An offset is no part of it.

        With several quantiles, the outputs are those of each quantile's own trees. ``predict``
        gives the same numbers in ascending order, so the two differ in a row where they cross.

        Parameters
        ----------
        X : array, sparse matrix, data frame or CUDA array
            The rows to explain, as for ``predict``.

        Returns
        -------
        array of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
            The last axis is there if the output has several columns. For a classifier of several
            targets, it holds the classes of each target in turn, or in boosting the labels. The
            array is dense, and is on the same device as ``X``.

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
            return self._open_rows(X, costs.explaining).run(shap.shap_values)

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The output that SHAP values start from: that of a row of which nothing is known.

        It is a number, or an array of shape (n_outputs,) if ``shap_values`` has a last axis.
        """
        model = self._model
        check_outputs(model)
        means = shap.expected_values(model)
        return float(means[0]) if len(means) == 1 else means

    def apply(self, X: Any) -> Array:
        """The node index of each row's leaf in each tree: (n_rows, n_trees).

        The trees are in the order of training. Where a round of boosting has a tree for each class
        or output, tree ``t`` belongs to number ``t % n_trees_per_iteration_``.
        """
        return self._predict_input(X).leaves()

    def describe(self) -> Summary:
        """Sum the fitted model up, for a terminal or a notebook."""
        return summarise(self, self._model)

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, which ``gputree.load`` opens on any machine."""
        saving.save(self, path)

    def _predict(self, X: Any, transform: OutputTransform) -> Array:
        result = self._predict_row(X, transform)
        return self._predict_input(X).predict(transform) if result is None else result

    def _predict_row(self, X: Any, transform: OutputTransform) -> np.ndarray | None:
        """The result by the fast path for a single row, or None if that does not apply."""
        # ``n_jobs=0`` is an error, which the general path raises.
        if self._setting("device") in ("auto", "cpu") and self._setting("n_jobs") != 0:
            return predict_row(self._model, X, transform)
        return None

    def _predict_input(self, X: Any) -> PredictInput:
        return self._open_rows(X, costs.predicting)

    def _open_rows(self, X: Any, cost: Callable[..., costs.Work]) -> PredictInput:
        model = self._model
        table = open_input(model.schema, X, type(self).__name__, self._setting("n_jobs"))
        if isinstance(table, BinnedTable):
            table.check_thresholds(model.trees)
        check_outputs(model)
        device, n_jobs = self._setting("device"), self._setting("n_jobs")
        work = cost(table, len(model), len(model.trees.nodes))
        backend = devices.for_prediction(device, n_jobs, work, table.gpu)
        may_fall_back = backend.name != "cpu" and (device == "auto" or table.gpu is None)
        fallback = devices.cpu(n_jobs) if may_fall_back else None
        return PredictInput(model, table, backend, fallback=fallback)
