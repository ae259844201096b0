"""``Estimator``: the parameters that all estimators have, and the steps of a fit."""

import copy
import math
import sys
import time
from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state, get_tags

from gputree.data.binned_table import BinnedTable
from gputree.data.labels.record import Labels
from gputree.data.labels.weights import WEIGHT_POLICIES
from gputree.data.observed import with_observations
from gputree.data.training_data import TrainingData
from gputree.ensemble.callbacks import Callback, Deadline, progress_bar
from gputree.ensemble.context import FitContext
from gputree.ensemble.covers import with_covers
from gputree.estimators._core import saving
from gputree.estimators._core.class_weights import class_factors, weights_times
from gputree.estimators._core.fit_data import bin_for_fit, continued
from gputree.estimators._core.parameters import (
    integers,
    is_fitted_name,
    one_of,
    parameter,
    parameters,
    reals,
)
from gputree.estimators._core.signed_weights import check_leaves
from gputree.estimators.summary import Summary, summarise
from gputree.growth.params import TreeParams
from gputree.kernels import costs, devices
from gputree.kernels.fit_path import UNKNOWN, FitPath, slowest
from gputree.kernels.layouts import MAX_BINS, Array, Trees
from gputree.kernels.numba.interrupts import interruptible
from gputree.model.checks import check_outputs, require
from gputree.model.file import VERSION, StrPath
from gputree.model.importances import gain_importances
from gputree.model.migrations import upgrade_estimator
from gputree.model.model import EMPTY, Aggregation, Link, Model
from gputree.model.schema import as_markers
from gputree.model.tree import feature_importances
from gputree.prediction import shap
from gputree.prediction.inputs import PredictInput, open_input


@parameters
class Estimator(BaseEstimator):
    """A subclass describes its trees in ``_tree_params``, and calls a fit loop in ``_train``.

    The attributes that a fit sets are named ``*_`` or ``_fitted_*``.
    """

    device: str = parameter(str, default="auto")
    max_bins: int | None = parameter(integers(2, MAX_BINS), default=None)
    categorical_features: Any = parameter("array-like", str, set, None, default="from_dtype")
    missing_values: Any = parameter(object, default=None)
    negative_weights: str | None = parameter(one_of(*WEIGHT_POLICIES), default=None)
    n_jobs: int | None = parameter(Integral, default=None)
    random_state: Any = parameter("random_state", default=None)
    verbose: int = parameter("verbose", default=0)
    max_time: float | None = parameter(reals(0.0, None, "neither"), default=None)

    if TYPE_CHECKING:  # At run time, these annotations would become parameters.
        device_: str = field(init=False)
        metadata_: dict[str, Any] = field(init=False)
        classes_: Any = field(init=False)
        _fitted_model: Model = field(init=False)
        _fitted_seed: int = field(init=False)
        _fitted_path: tuple[str, ...] = field(init=False)

    # What None stands for where neither an ensemble, its ``estimator`` nor a Dataset decides.
    _unless_set: ClassVar[dict[str, Any]] = {"max_bins": 255, "negative_weights": "error"}

    # A cluster sets these on a worker's copy, to follow its rounds.
    _loop_callbacks: ClassVar[tuple[Callback, ...]] = ()

    # What a subclass defines

    @property
    def _n_rounds(self) -> int:
        return 1

    def _steps_for_a_gpu(self, n_rows: int, n_columns: int, n_outputs: int) -> int:
        """The work that a GPU would take over from the CPU, in the steps of ``costs.py``."""
        return n_rows * n_columns * int(self._n_rounds)

    def _tree_params(self, data: TrainingData) -> TreeParams:
        raise NotImplementedError

    def _train(self, context: FitContext, earlier: Any) -> None:
        """Set the fitted attributes. ``earlier`` is the estimator of a warm start, or None."""
        raise NotImplementedError

    def _output_fields(self) -> dict[str, Any]:
        """The fields of ``Model`` that say how its trees are combined."""
        is_hard = getattr(self, "voting", None) == "hard"
        aggregation = Aggregation.VOTE if is_hard else Aggregation.MEAN
        return {"aggregation": aggregation, "link": Link.IDENTITY, "tree_weights": EMPTY}

    def _check_parameters(self) -> None:
        """Refuse combinations of parameters that are each valid alone."""
        devices.check_choice(self.device, self.n_jobs)
        as_markers(self.missing_values)

    def _saved_parameters(self) -> dict[str, Any]:
        """Plain values for a model file, in place of parameters that hold the user's code."""
        return {}

    def _check_state(self) -> None:
        """Raise a ValueError unless the fitted attributes beside the model are valid."""
        require(isinstance(self.device_, str), "no device")
        require(isinstance(self.metadata_, dict), "no metadata")
        require(type(self._fitted_seed) is int and 0 <= self._fitted_seed < 2**64, "no seed")
        require(all(isinstance(text, str) for text in self.path_), "an impossible path")

    # Fitting

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on a table.

        Parameters
        ----------
        X : array, sparse matrix, data frame, CUDA array or Dataset
            NaN and null are missing values. Text and categorical columns are categories.
        y : array of shape (n_rows,) or (n_rows, n_outputs)
            A ``Dataset`` holds its own ``y`` and ``sample_weight``, for any that is left out.
            AdaBoost, ID3 and C4.5 take only one output.
        sample_weight : array of shape (n_rows,), optional
            Rows of weight 0 act as if dropped.
        """
        return self._fit(X, Labels(y, sample_weight))

    def _fit(self, X: Any, labels: Labels, **options: Any) -> Self:
        """Train a copy, and take over its result only once that has succeeded."""
        self._validate_params()
        self._check_parameters()
        deadline = time.monotonic() + (self.max_time or math.inf)
        earlier = self if getattr(self, "warm_start", False) and self._is_fitted else None
        seed = self._seed(earlier)  # drawn once, so that a second attempt gives the same model
        attempt = partial(self._fit_copy, (X, labels), earlier, seed, deadline, options)
        with interruptible():
            self._take_over(devices.falling_back(self._setting("device"), attempt))
        self._show_path()
        return self

    def _show_path(self) -> None:
        if self.verbose:
            print(self.path_, file=sys.stderr)

    def _fit_copy(
        self,
        given: tuple[Any, Labels],
        earlier: Self | None,
        seed: int,
        deadline: float,
        options: dict[str, Any],
        device: str,
    ) -> Self:
        backend, data = bin_for_fit(self, *given, earlier, device)
        self._check_outputs(data)
        working_copy = self._unfitted_copy()
        working_copy.device_ = backend.name
        working_copy.metadata_ = {}
        working_copy._fitted_seed = seed
        if isinstance(self, ClassifierMixin):
            working_copy.classes_ = copy.deepcopy(data.classes)
        if earlier is not None:
            earlier = continued(earlier, data)
        callbacks = self._loop_callbacks
        if deadline < math.inf:
            callbacks += (Deadline(deadline, data.shard.communicator),)
        paths: set[FitPath] = set()
        with backend.current(), progress_bar(self.verbose, self._n_rounds) as bar:
            params = self._tree_params(data)
            context = FitContext(
                backend, data, params, seed, (*callbacks, bar), deadline, paths.add
            )
            working_copy._train(context, earlier, **options)
            working_copy._complete_model(context, None if earlier is None else earlier._model)
        working_copy._fitted_path = tuple(slowest(paths))
        check_leaves(working_copy._model, data)
        return working_copy

    def _complete_model(self, context: FitContext, earlier: Model | None) -> None:
        """Add what printing and explaining need to know of the training rows."""
        data = context.data
        model = with_observations(self._model, context.backend, data, earlier)
        if not model.is_bagged and model.aggregation != Aggregation.MEDIAN:
            factors = class_factors(getattr(self, "class_weight", None), data)
            model = with_covers(model, context, weights_times(data.weights, factors), earlier)
        self._fitted_model = model

    def _setting(self, name: str) -> Any:
        """The value to use for one of the parameters that all estimators have."""
        owner = self._owner(name)
        value = getattr(owner, name)
        return owner._unless_set.get(name) if value is None else value

    def _owner(self, name: str) -> "Estimator":
        """Whose parameter counts: an ensemble's own if that is set, or else its ``estimator``'s.

        An ensemble bins the table once for all its trees, so one value must serve.
        """
        tree = getattr(self, "estimator", None)
        return self if tree is None or self._is_set(name) else tree

    def _is_set(self, name: str) -> bool:
        """Whether a parameter differs from its default.

        A default that gives way to anything else must therefore be None or a word such as "auto",
        and never a value that a user could mean.
        """
        value = getattr(self, name)
        return not (value is None or np.isscalar(value)) or value != getattr(type(self), name)

    def _check_outputs(self, data: TrainingData) -> None:
        if data.n_outputs > 1 and not get_tags(self).target_tags.multi_output:
            raise ValueError(
                f"y should be a 1d array, got shape {data.all_y.shape}. {type(self).__name__} "
                "does not take several outputs: fit a model to each column, or use a forest."
            )

    def _seed(self, earlier: Self | None) -> int:
        state = self._setting("random_state")
        if isinstance(state, Integral):
            return int(state)
        if earlier is not None:
            return earlier._fitted_seed
        return int(check_random_state(state).randint(2**32, dtype=np.int64))

    def _keep(self, context: FitContext, trees: Trees, criterion: str, **fields: Any) -> None:
        """Store the fitted trees as a complete model."""
        has_classes = isinstance(self, ClassifierMixin) and "baseline" not in fields
        data = context.data
        n_classes = data.leaf_classes if has_classes else 0
        if (search := context.params.row_search) is not None:
            fields["output_scales"] = search.scales
        self._fitted_model = Model(
            data.schema, trees, n_classes, criterion, n_outputs=data.n_outputs, **fields
        )
        self._fitted_model = self._model  # This adds the classes and the ``_output_fields``.

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if is_fitted_name(name)}

    def _forget(self) -> None:
        for name in self._state():
            delattr(self, name)

    def _unfitted_copy(self) -> Self:
        unfitted = copy.copy(self)
        unfitted._forget()
        return unfitted

    def _take_over(self, fitted: "Estimator") -> Self:
        self._forget()
        self.__dict__.update(fitted._state())
        self._fitted_model = self._fitted_model.without_unused_values()
        return self

    # The fitted model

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
        """The number of columns of ``y``."""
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
        model = self._model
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
