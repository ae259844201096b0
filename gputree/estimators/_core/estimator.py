"""``Estimator``: the parameters that all estimators have, and the steps of a fit."""

import copy
import math
import sys
import time
from contextlib import ExitStack
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state, get_tags

from gputree.data.labels.record import Labels
from gputree.data.labels.weights import WEIGHT_POLICIES
from gputree.data.observed import with_observations
from gputree.data.training_data import TrainingData
from gputree.ensemble.callbacks import Callback, Deadline, progress_bar
from gputree.ensemble.context import FitContext
from gputree.ensemble.covers import with_covers
from gputree.estimators._core.class_weights import class_factors, weights_times
from gputree.estimators._core.fit_data import bin_for_fit, continued
from gputree.estimators._core.fitted import FittedModel
from gputree.estimators._core.parameters import integers, one_of, parameter, parameters, reals
from gputree.estimators._core.peer_names import advice
from gputree.estimators._core.signed_weights import check_leaves
from gputree.growth.params import TreeParams
from gputree.kernels import devices
from gputree.kernels.fit_path import FitPath, slowest
from gputree.kernels.layouts import MAX_BINS, Trees
from gputree.kernels.numba.interrupts import interruptible
from gputree.model.model import Aggregation, Model
from gputree.model.schema import as_markers


@parameters
class Estimator(FittedModel):
    """A subclass describes its trees in ``_tree_params``, and calls a fit loop in ``_train``."""

    device: str = parameter(str, default="auto")
    max_bins: int | None = parameter(integers(2, MAX_BINS), default=None)
    categorical_features: Any = parameter("array-like", str, set, None, default="from_dtype")
    missing_values: Any = parameter(object, default=None)
    negative_weights: str | None = parameter(one_of(*WEIGHT_POLICIES), default=None)
    n_jobs: int | None = parameter(Integral, default=None)
    random_state: Any = parameter("random_state", default=None)
    verbose: int = parameter("verbose", default=0)
    max_time: float | None = parameter(reals(0.0, None, "neither"), default=None)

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

    def _main_kernel(self, n_outputs: int, is_weighted: bool) -> str | None:
        """The CPU's kernel that will take longest to compile, by its name in ``rehearsals.py``."""
        return None

    def _classes(self, data: TrainingData) -> Any:
        """A classifier's ``classes_``."""
        return data.classes

    def _n_outputs(self, data: TrainingData) -> int:
        """The columns that the model will predict."""
        return data.n_outputs

    def _tree_params(self, data: TrainingData) -> TreeParams:
        raise NotImplementedError

    def _train(self, context: FitContext, earlier: Any) -> None:
        """Set the fitted attributes. ``earlier`` is the estimator of a warm start, or None."""
        raise NotImplementedError

    def _as_trained(self, data: TrainingData) -> TrainingData:
        """The binned table, with its ``y`` as this estimator understands it."""
        return data

    def _check_parameters(self) -> None:
        """Refuse combinations of parameters that are each valid alone."""
        devices.check_choice(self.device, self.n_jobs)
        as_markers(self.missing_values)

    def set_params(self, **params: Any) -> Self:
        """Set parameters by name, as in scikit-learn, and return the estimator."""
        known = self._get_param_names()
        for name in params:
            if name not in known and (remedy := advice(type(self), name)):
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}. {remedy}")
        return super().set_params(**params)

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
        with interruptible(), ExitStack() as scope:
            attempt = partial(self._fit_copy, (X, labels), earlier, seed, deadline, options, scope)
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
        scope: ExitStack,
        device: str,
    ) -> Self:
        backend, data = bin_for_fit(self, *given, earlier, device, scope)
        data = self._as_trained(data)
        self._check_outputs(data)
        working_copy = self._unfitted_copy()
        working_copy.device_ = backend.name
        working_copy.metadata_ = {}
        working_copy._fitted_seed = seed
        if isinstance(self, ClassifierMixin):
            working_copy.classes_ = copy.deepcopy(self._classes(data))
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
            tree = getattr(self, "estimator", None)  # AdaBoost's class weights are its tree's.
            class_weight = getattr(self if tree is None else tree, "class_weight", None)
            factors = class_factors(class_weight, data)
            weights = weights_times(data.weights, factors, data.communicator)
            model = with_covers(model, context, weights, earlier)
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
                f"y should be a 1d array, got shape {data.given.n_rows, data.n_outputs}. "
                f"{type(self).__name__} does not take several outputs: fit a model to each column, "
                "or use a forest."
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
            data.schema, trees, n_classes, criterion, n_outputs=self._n_outputs(data), **fields
        )
        self._fitted_model = self._model  # This adds the classes and the ``_output_fields``.
