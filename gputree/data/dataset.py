"""A table binned once, with its targets and weights."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gputree.data import stored
from gputree.data.binning import (
    bin_table,
    check_max_bins,
    check_size,
    dense_bins,
    kept_rows,
    with_columns,
    with_rows,
)
from gputree.data.categories import learn_schema
from gputree.data.parts import bin_batches
from gputree.data.shard import WHOLE_TABLE, Shard
from gputree.data.tables import Table, open_table
from gputree.data.targets import as_floats, check_weights, check_y, number_classes
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.interrupts import interruptible
from gputree.kernels.layouts import BinnedData
from gputree.model.file import StrPath
from gputree.model.format import markers_in_metadata
from gputree.model.schema import Schema, as_markers, marker_texts

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions

# A table that came by columns alone gets its copy by rows, which deep trees read faster, only up
# to this size. Beyond it, memory is the reason why the table came that way.
_ROW_COPY_BYTES = 256 << 20


class TrainingData:
    """What a fit reads. Rows of weight 0 are left out of every array here but ``all_y``.

    On a worker of a cluster, the bins are only those of its shard. All else is for all rows.
    """

    shard: Shard = WHOLE_TABLE

    def __init__(
        self,
        schema: Schema,
        bins: BinnedData,
        backend: Backend,
        all_y: np.ndarray,
        all_weights: np.ndarray | None,
    ) -> None:
        self.schema = schema
        self._y = all_y
        self._y_type = all_y.dtype
        self.kept = kept_rows(all_weights)
        self.n_rows = len(all_y if self.kept is None else self.kept)
        self.weights = None if all_weights is None else self._keep(all_weights)
        self.gpu = devices.gpu_of(bins.by_row)
        self._home = backend
        self._original = bins
        self._bins: dict[str, BinnedData] = {}

    @property
    def all_y(self) -> np.ndarray:
        return self._y.astype(self._y_type, copy=False)

    def own_y(self) -> None:
        """Keep a copy of the targets: in a byte each if they are small whole numbers."""
        y = self._y
        small = y.dtype.kind in "iuf" and y.min() >= -128 and y.max() < 128
        self._y = narrow if small and ((narrow := y.astype(np.int8)) == y).all() else y.copy()

    def _keep(self, array: np.ndarray) -> np.ndarray:
        return array if self.kept is None else array[self.kept]

    def bins(self, backend: Backend) -> BinnedData:
        """The bins on a back end, which keeps them for later fits."""
        if backend.name not in self._bins:
            bins = self._original
            if bins.sparse is not None:
                bins = _with_affordable_rows(backend, dense_bins(backend, bins))
            elif backend.name != self._home.name or not bins.by_row.shape[1]:
                bins = on_backend(backend, self.columns())
            self._bins[backend.name] = bins
        return self._bins[backend.name]

    def stored_bins(self, backend: Backend) -> BinnedData:
        """As ``bins``, except that on the CPU a sparse table keeps its sparse bins."""
        is_sparse = self._original.sparse is not None and backend.name == "cpu"
        return self._original if is_sparse else self.bins(backend)

    def columns(self) -> BinnedData:
        """The bins on the host, by columns alone: as they are saved and sent."""
        if self._original.sparse is not None:
            return dense_bins(devices.cpu(), self._original)
        return with_columns(self._original, self._home.read(self._original.by_column))

    def __getstate__(self) -> dict[str, Any]:
        bins = self.columns() if self._original.sparse is None else self._original
        return {**vars(self), "gpu": None, "_home": None, "_original": bins, "_bins": {}}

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
        return self._keep(check_y(as_floats(self.all_y, "y"), len(self._y)))


Binned = TrainingData  # Pickles of release 0.1 use this name.


def on_backend(backend: Backend, columns: BinnedData) -> BinnedData:
    """Make a table that is on the host, by columns alone, ready for training."""
    return _with_affordable_rows(
        backend, columns._replace(by_column=backend.upload(columns.by_column))
    )


def _with_affordable_rows(backend: Backend, bins: BinnedData) -> BinnedData:
    too_large = backend.name == "cpu" and bins.by_column.nbytes > _ROW_COPY_BYTES
    return bins if too_large else with_rows(backend, bins)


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
) -> TrainingData:
    """Check and bin a table. With ``schema``, its categories keep the codes of an earlier fit."""
    check_max_bins(max_bins)
    check_size(table.n_rows, table.n_columns)
    y = check_y(y, table.n_rows)
    weights = check_weights(sample_weight, table.n_rows)
    kept = kept_rows(weights)
    with backend.current():
        rows = slice(None) if kept is None else kept
        schema = schema or learn_schema(table, rows, categorical_features, int(max_bins))
        bins = bin_table(backend, table, schema, kept, int(max_bins), devices.thread_count(n_jobs))
    return TrainingData(schema, bins, backend, y, weights)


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
    missing_values : number, str or list, optional
        Values that mean "missing", such as -999. A model that is trained on the dataset keeps them.
    n_jobs : int, optional
        Threads for binning; all usable cores by default.

    Attributes
    ----------
    metadata : dict
        Any JSON data, which ``save`` keeps.

    Examples
    --------
    >>> from gputree import Dataset, DecisionTreeClassifier
    >>> data = Dataset([[0], [1], [2], [3]], [0, 1, 0, 1])
    >>> [DecisionTreeClassifier(max_depth=d).fit(data).get_n_leaves() for d in (1, 3)]
    [2, 4]
    """

    @interruptible()
    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        max_bins: int = 255,
        *,
        categorical_features: Any = "from_dtype",
        missing_values: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        table = open_table(X, markers=as_markers(missing_values))
        backend = devices.cpu(n_jobs) if table.gpu is None else devices.cuda(table.gpu)
        self.max_bins = max_bins
        self.metadata: dict[str, Any] = {}
        self._binned = bin_data(
            table,
            y,
            sample_weight,
            backend,
            max_bins=max_bins,
            categorical_features=categorical_features,
            n_jobs=n_jobs,
        )
        self._binned.own_y()  # the caller may change the original

    @classmethod
    def _of(cls, content: stored.Content, max_bins: int) -> Self:
        schema, bins, y, weights = content
        data = TrainingData(schema, bins, devices.cpu(), y, weights)
        data.own_y()
        return cls._wrap(data, max_bins)

    @classmethod
    def _wrap(cls, data: TrainingData, max_bins: int) -> Self:
        dataset = cls.__new__(cls)
        dataset.max_bins = max_bins
        dataset.metadata = {}
        dataset._binned = data
        return dataset

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        schema = self._binned.schema
        if "missing_values" not in vars(schema):  # a pickle of release 0.1
            self._binned.schema = replace(schema, missing_values=markers_in_metadata(self.metadata))

    def _backend(self, device: str, n_jobs: int | None, size: int) -> Backend:
        return devices.for_training(device, n_jobs, size, self._binned.gpu)

    def _content(self) -> stored.Content:
        data = self._binned
        weights = self._binned.weights
        if data.kept is not None:
            weights = np.zeros(self.shape[0])
            weights[data.kept] = data.weights
        return stored.Content(data.schema, data.columns(), data.all_y, weights)

    @classmethod
    @interruptible()
    def from_batches(
        cls,
        batches: Callable[[], Iterable[tuple[Any, ...]]] | Iterable[tuple[Any, ...]],
        max_bins: int = 255,
        *,
        categorical_features: Any = "from_dtype",
        missing_values: Any = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Bin a table that need not fit in memory. The result is that of the whole table.

        Parameters
        ----------
        batches : a function that returns an iterable, or a collection
            Of ``(X, y)`` or ``(X, y, sample_weight)``. It is read up to four times (more if the
            table is very wide), and must give the same rows in the same batches each time.
        max_bins, categorical_features, missing_values, n_jobs
            As for ``Dataset``.

        Examples
        --------
        >>> Dataset.from_batches(lambda: (([[i], [-i]], [1, 0]) for i in range(1, 4)))
        <Dataset of 6 rows and 1 features, max_bins=255>
        """
        markers = as_markers(missing_values)
        content = bin_batches(batches, max_bins, categorical_features, markers, n_jobs)
        return cls._of(content, max_bins)

    @classmethod
    @interruptible()
    def from_file(
        cls,
        path_or_glob: StrPath,
        target: str,
        weight: str | None = None,
        max_bins: int = 255,
        *,
        ignore: Iterable[str] = (),
        categorical_features: Any = "from_dtype",
        missing_values: Any = None,
        options: "ReadOptions | None" = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Bin CSV, TSV, Parquet, ARFF or ROOT files, a batch of rows at a time.

        Parameters
        ----------
        path_or_glob : path-like
            A pattern's files are read in the order of their names, as one table.
        target, weight : str
            Columns. All others are features, but for those that ``ignore`` names.
        options : gputree.data.files.ReadOptions, optional
            Its ``missing`` values count as ``missing_values``.
        max_bins, categorical_features, missing_values, n_jobs
            As for ``Dataset``.

        Examples
        --------
        >>> Dataset.from_file("examples/penguins.csv", target="species", ignore=["year"])
        <Dataset of 344 rows and 6 features, max_bins=255>
        """
        from gputree.data.files import ReadOptions
        from gputree.data.streams import FileStream, labelled_batches

        options = options or ReadOptions()
        markers = as_markers([*as_markers(missing_values), *options.missing])
        options = replace(options, missing=marker_texts(markers))
        batches = labelled_batches(FileStream(path_or_glob, options), target, weight, ignore)
        return cls.from_batches(
            batches,
            max_bins,
            categorical_features=categorical_features,
            missing_values=markers,
            n_jobs=n_jobs,
        )

    def save(self, path: StrPath) -> None:
        """Write one file, for ``Dataset.open``. An older one is replaced only once it is whole."""
        stored.write(path, self._content(), int(self.max_bins), self.metadata)

    @classmethod
    def open(cls, path: StrPath) -> Self:
        """Check a file that ``save`` wrote, and map it into memory. No code in it is run.

        Examples
        --------
        >>> import tempfile
        >>> path = tempfile.mkdtemp() + "/table.bins"
        >>> Dataset([[0], [1]], ["no", "yes"]).save(path)
        >>> Dataset.open(path).shape
        (2, 1)
        """
        content, max_bins, metadata = stored.read(path)
        dataset = cls._of(content, max_bins)
        dataset.metadata = metadata
        return dataset

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._binned._y), self._binned.schema.n_features

    def __repr__(self) -> str:
        n_rows, n_features = self.shape
        return f"<Dataset of {n_rows:,} rows and {n_features:,} features, max_bins={self.max_bins}>"
