"""What every estimator shares: its device and binning parameters, and the course of a fit."""

import copy
import math
import time
import warnings
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gputree.data.dataset import Binned, Dataset, bin_data
from gputree.data.tables import Table, open_table
from gputree.ensemble.job import Job
from gputree.estimators.declaring import integers, parameters, reals
from gputree.estimators.incoming import Incoming
from gputree.estimators.progress import progress
from gputree.estimators.summary import Summary, summarise
from gputree.estimators.tasks import Classifier
from gputree.growth.recipe import Recipe
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.interrupts import interruptible
from gputree.kernels.layouts import FIND_LEAVES, MAX_BINS, NODES_AT, Array, Query, Trees
from gputree.model import trees as runs
from gputree.model.checks import require
from gputree.model.file import StrPath
from gputree.model.model import NO_VOTES, Model
from gputree.model.tree import shown_indices


class _Fitted(BaseEstimator):
    """The attributes that ``fit`` sets. They stand apart, so as not to become parameters."""

    device_: str
    metadata_: dict[str, Any]
    classes_: np.ndarray
    _fitted_model: Model
    _fitted_seed: int


@parameters
class Estimator(_Fitted):
    """A subclass says how its trees grow in ``_recipe``, and grows them in ``_train``.

    What a fit leaves behind is named ``*_`` or ``_fitted_*``, and is saved.
    """

    device: str = "auto"
    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    max_time: float | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "device": [str],
        "max_bins": [integers(2, MAX_BINS)],
        "categorical_features": ["array-like", str, set, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "max_time": [reals(0.0, None, "neither"), None],
    }

    # Fitting

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on a table.

        Parameters
        ----------
        X : array, sparse matrix, data frame, CUDA array or Dataset
            NaN and null are missing values. Text and categorical columns are categories.
        y : array of shape (n_rows,)
            Left out with a ``Dataset``, which holds its own.
        sample_weight : array of shape (n_rows,), optional
            Rows of weight 0 act as if dropped.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, **extras: Any) -> Self:
        """Train a copy, and take its result over only once that has succeeded."""
        self._validate_params()
        self._check_parameters()
        deadline = time.monotonic() + (self.max_time or math.inf)
        attempt = partial(self._draft, X, y, sample_weight, deadline, extras)
        with interruptible():
            draft = devices.falling_back(self._setting("device"), attempt)
        self._forget()
        self.__dict__.update(draft._state())
        return self

    def _draft(
        self, X: Any, y: Any, weights: Any, deadline: float, extras: dict[str, Any], device: str
    ) -> Self:
        earlier = self if getattr(self, "warm_start", False) and self._is_fitted else None
        draft = copy.copy(self)
        draft._forget()
        backend, data = self._bin(X, y, weights, earlier, device)
        draft.device_, draft.metadata_, draft._fitted_seed = backend.name, {}, self._seed(earlier)
        if isinstance(self, Classifier):
            draft.classes_ = data.classes.copy()
        if earlier is not None:
            self._check_continues(data)
        with backend.current(), progress(self._setting("verbose"), self._n_rounds) as advance:
            job = Job(backend, data, self._recipe(data), draft._fitted_seed, advance, deadline)
            draft._train(job, earlier, **extras)
        return draft

    def _check_parameters(self) -> None:
        """Refuse what the constraints on single parameters cannot."""
        devices.check_choice(self.device, self.n_jobs)
        for name in ("monotonic_cst", "interaction_cst"):
            if getattr(self, name, None) is not None:
                raise ValueError(f"{name} is not supported. Leave it at None.")

    def _setting(self, name: str) -> Any:
        """One of the parameters that all estimators have, as it applies to this fit."""
        return getattr(self, name)

    def _is_default(self, name: str) -> bool:
        value, default = self._setting(name), getattr(type(self), name)
        return (value is None or np.isscalar(value)) and value == default

    @property
    def _n_rounds(self) -> int:
        return 1

    def _recipe(self, data: Binned) -> Recipe:
        raise NotImplementedError

    def _train(self, job: Job, earlier: Any) -> None:
        raise NotImplementedError

    def _bin(
        self, X: Any, y: Any, weights: Any, earlier: Self | None, device: str
    ) -> tuple[Backend, Binned]:
        n_jobs = self._setting("n_jobs")
        if isinstance(X, Dataset):
            self._check_dataset(X, y, weights)
            size = X.shape[0] * X.shape[1] * self._n_rounds
            return X._backend(device, n_jobs, size), X._binned
        table = open_table(X) if earlier is None else self._open(X)
        size = table.n_rows * table.n_columns * self._n_rounds
        backend = devices.for_training(device, n_jobs, size, table.gpu)
        return backend, bin_data(
            table,
            y,
            weights,
            backend,
            max_bins=self._setting("max_bins"),
            categorical_features=self._setting("categorical_features"),
            n_jobs=n_jobs,
            schema=None if earlier is None else earlier._model.schema,
        )

    def _check_dataset(self, dataset: Dataset, y: Any, weights: Any) -> None:
        if y is not None or weights is not None:
            raise ValueError("A Dataset holds its own y and sample_weight. Call fit(dataset).")
        if not self._is_default("max_bins") and self._setting("max_bins") != dataset.max_bins:
            raise ValueError(
                f"max_bins={self._setting('max_bins')}, but the Dataset was binned with "
                f"max_bins={dataset.max_bins}. Set it on the Dataset."
            )
        if not self._is_default("categorical_features"):
            raise ValueError("A Dataset is already binned. Set categorical_features on it instead.")

    def _check_continues(self, data: Binned) -> None:
        same_classes = not isinstance(self, Classifier) or np.array_equal(
            self.classes_, data.classes
        )
        if data.schema != self._model.schema or not same_classes:
            raise ValueError(
                "warm_start needs the columns, categories and classes of the earlier fit. "
                "Pass the same, or set warm_start=False."
            )

    def _seed(self, earlier: Self | None) -> int:
        state = self._setting("random_state")
        if isinstance(state, Integral):
            return int(state)
        if earlier is not None:
            return earlier._fitted_seed
        return int(check_random_state(state).randint(2**32, dtype=np.int64))

    def _keep(self, job: Job, trees: Trees, criterion: str, n_classes: int) -> None:
        self._fitted_model = Model(job.data.schema, trees, n_classes, criterion)

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if is_fitted_name(name)}

    def _forget(self) -> None:
        for name in self._state():
            delattr(self, name)

    def _check_state(self) -> None:
        """Raise a ValueError unless attributes that came from a file agree with each other."""
        require(isinstance(self.device_, str), "no device")
        require(isinstance(self.metadata_, dict), "no metadata")
        require(type(self._fitted_seed) is int and 0 <= self._fitted_seed < 2**64, "no seed")
        if isinstance(self, Classifier):
            require(isinstance(self.classes_, np.ndarray) and self.classes_.ndim == 1, "no classes")
            require(0 < len(set(self.classes_.tolist())) == len(self.classes_), "repeated classes")
        require(self._classes_match, "leaves and classes disagree")

    @property
    def _classes_match(self) -> bool:
        return self._model.n_classes == self._leaf_classes

    @property
    def _leaf_classes(self) -> int:
        """``Model.n_classes``. A lone class is held as the first of two."""
        return max(2, len(self.classes_)) if isinstance(self, Classifier) else 0

    # The fitted model

    @property
    def _is_fitted(self) -> bool:
        return "_fitted_model" in vars(self)

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        if not self._is_fitted:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted_model

    @property
    def n_features_in_(self) -> int:
        return self._model.schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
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
        check_is_fitted(self)
        return 1

    @property
    def fingerprint_(self) -> str:
        """The hex SHA-256 of the fitted trees: equal on every device, for the same fit."""
        return runs.fingerprint(self._model.trees, *self._hashed())

    def _hashed(self) -> tuple[np.ndarray, ...]:
        """What else decides the predictions."""
        return ()

    def describe(self) -> Summary:
        """Sum the fitted model up, for a terminal or a notebook."""
        return summarise(self, self._model)

    def save(self, path: StrPath) -> None:
        """Write the fitted model to one file, which ``gputree.load`` opens on any machine."""
        from gputree.estimators.saving import save

        save(self, path)

    # Predicting

    def _open(self, X: Any) -> Table:
        schema, name = self._model.schema, type(self).__name__
        if isinstance(X, Dataset):
            raise TypeError("A Dataset holds only bins, for fit. Pass the table itself.")
        table = open_table(X, schema.names)
        if table.n_columns != schema.n_features:
            raise ValueError(
                f"X has {table.n_columns} features, but {name} is expecting {schema.n_features} "
                "features as input. Pass the columns that it was trained on."
            )
        if table.names is None and schema.names is not None:
            message = f"X does not have valid feature names, but {name} was fitted with them."
            warnings.warn(f"{message} Columns are matched by position.", stacklevel=5)
        return table

    def _receive(self, X: Any) -> Incoming:
        table = self._open(X)
        require(self._classes_match, "classes_ no longer has a label for each class of the fit.")
        size = table.n_rows * table.n_columns * len(self._model)
        device, n_jobs = self._setting("device"), self._setting("n_jobs")
        return Incoming(self._model, table, devices.for_prediction(device, n_jobs, size, table.gpu))

    def _leaves(self, X: Any) -> Array:
        shown, starts = shown_indices(self._model), self._model.trees.starts[:-1, NODES_AT]

        def renumber(backend: Backend, leaves: Array) -> Array:
            if shown is None:
                return leaves.astype(np.int64)
            return backend.upload(shown)[leaves + backend.upload(starts)]

        return self._receive(X).predict(Query(FIND_LEAVES, NO_VOTES, NO_VOTES), renumber)


def is_fitted_name(name: str) -> bool:
    return name.startswith("_fitted_") or (name.endswith("_") and not name.startswith("_"))
