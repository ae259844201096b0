"""A table binned once, with its targets and weights."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from gputree.data.binning import bin_table
from gputree.data.categories import learn_schema
from gputree.data.tables import Table, open_table
from gputree.data.targets import as_floats, check_weights, check_y, number_classes
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import MAX_BINS, MAX_FEATURES, MAX_ROWS, Bins
from gputree.model.schema import Schema


class Binned:
    """What a fit reads. Rows of weight 0 are left out of every array here but ``all_y``."""

    def __init__(
        self,
        schema: Schema,
        bins: Bins,
        backend: Backend,
        all_y: np.ndarray,
        all_weights: np.ndarray | None,
    ) -> None:
        self.schema, self.all_y, self.n_rows = schema, all_y, len(bins.by_row)
        self.kept = kept_rows(all_weights)
        self.weights = None if all_weights is None else self._keep(all_weights)
        self.gpu = devices.gpu_of(bins.by_row)
        self._home, self._bins = backend, {backend.name: bins}

    def _keep(self, array: np.ndarray) -> np.ndarray:
        return array if self.kept is None else array[self.kept]

    def bins(self, backend: Backend) -> Bins:
        """The bins on a back end, which keeps them for later fits."""
        if backend.name not in self._bins:
            bins = self._bins[self._home.name]
            by_row, by_column = (backend.upload(self._home.read(copy)) for copy in bins[:2])
            self._bins[backend.name] = bins._replace(by_row=by_row, by_column=by_column)
        return self._bins[backend.name]

    def __getstate__(self) -> dict[str, Any]:
        return {
            **vars(self),
            "gpu": None,
            "_home": None,
            "_bins": {"cpu": self.bins(devices.cpu())},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _home=devices.cpu())

    @cached_property
    def _numbered(self) -> tuple[np.ndarray, np.ndarray]:
        classes, labels = number_classes(self.all_y)
        return classes, self._keep(labels)

    @property
    def classes(self) -> np.ndarray:
        return self._numbered[0]

    @property
    def labels(self) -> np.ndarray:
        """Each row's place among the classes."""
        return self._numbered[1]

    @cached_property
    def targets(self) -> np.ndarray:
        return self._keep(check_y(as_floats(self.all_y, "y"), len(self.all_y)))


def kept_rows(weights: np.ndarray | None) -> np.ndarray | None:
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def check_size(n_rows: int, n_columns: int) -> None:
    for n, most, noun in ((n_rows, MAX_ROWS, "sample"), (n_columns, MAX_FEATURES, "feature")):
        if n == 0:
            raise ValueError(
                f"Found array with 0 {noun}(s) (shape={n_rows, n_columns}) while a minimum of 1 "
                "is required."
            )
        if n > most:
            raise ValueError(f"X has {n:,} {noun}s, and the limit is {most:,}. Use fewer.")


def bin_data(
    table: Table,
    y: Any,
    sample_weight: Any,
    backend: Backend,
    *,
    max_bins: int,
    categorical_features: Any,
    n_jobs: int | None,
    schema: Schema | None = None,
) -> Binned:
    """Check and bin a table. With ``schema``, its categories keep the codes of an earlier fit."""
    if not isinstance(max_bins, Integral) or not 2 <= max_bins <= MAX_BINS:
        raise ValueError(f"max_bins={max_bins!r} is out of range. Use 2 to {MAX_BINS:,}.")
    check_size(table.n_rows, table.n_columns)
    y, weights = check_y(y, table.n_rows), check_weights(sample_weight, table.n_rows)
    kept = kept_rows(weights)
    with backend.current():
        rows = slice(None) if kept is None else kept
        schema = schema or learn_schema(table, rows, categorical_features, int(max_bins))
        bins = bin_table(backend, table, schema, kept, int(max_bins), devices.thread_count(n_jobs))
    return Binned(schema, bins, backend, y, weights)


class Dataset:
    """A table binned once, which any ``fit`` takes in place of ``X, y``.

    It keeps no reference to ``X``. A table on a GPU is binned there, and stays there.

    Parameters
    ----------
    X : array, sparse matrix or data frame
    y : array of shape (n_rows,)
        Classes or numbers; the estimator decides which.
    sample_weight : array of shape (n_rows,), optional
    max_bins : int, default=255
        The most bins that a feature gets, from 2 to 65,535. Missing values have one more.
    categorical_features : "from_dtype", None, or a list of names, positions or booleans
    n_jobs : int, optional
        Threads for binning; all usable cores by default.

    Examples
    --------
    >>> from gputree import Dataset, DecisionTreeClassifier
    >>> data = Dataset([[0], [1], [2], [3]], [0, 1, 0, 1])
    >>> [DecisionTreeClassifier(max_depth=d).fit(data).get_n_leaves() for d in (1, 3)]
    [2, 4]
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        max_bins: int = 255,
        *,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        table = open_table(X)
        backend = devices.cpu(n_jobs) if table.gpu is None else devices.cuda(table.gpu)
        self.max_bins = max_bins
        self._binned = bin_data(
            table,
            y,
            sample_weight,
            backend,
            max_bins=max_bins,
            categorical_features=categorical_features,
            n_jobs=n_jobs,
        )
        self._binned.all_y = self._binned.all_y.copy()  # the caller may change the original

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._binned.all_y), self._binned.schema.n_features

    def __repr__(self) -> str:
        n_rows, n_features = self.shape
        return f"<Dataset of {n_rows:,} rows and {n_features:,} features, max_bins={self.max_bins}>"
