"""A table binned once, with its targets and weights."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gputree.data import stored
from gputree.data.binning import (
    bin_table,
    check_max_bins,
    check_size,
    kept_rows,
    with_columns,
    with_rows,
)
from gputree.data.categories import learn_schema
from gputree.data.parts import bin_batches
from gputree.data.tables import Table, open_table
from gputree.data.targets import as_floats, check_weights, check_y, number_classes
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.interrupts import interruptible
from gputree.kernels.layouts import Bins
from gputree.model.file import StrPath
from gputree.model.schema import Schema

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions

# A table that came by columns alone gets its copy by rows, which deep trees read faster, only up
# to this size. Beyond it, memory is the reason why the table came that way.
_ROW_COPY_BYTES = 256 << 20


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
        self.schema, self.n_rows = schema, len(bins.by_row)
        self._y, self._y_type = all_y, all_y.dtype
        self.kept = kept_rows(all_weights)
        self.weights = None if all_weights is None else self._keep(all_weights)
        self.gpu = devices.gpu_of(bins.by_row)
        self._home, self._original = backend, bins
        self._bins: dict[str, Bins] = {}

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

    def bins(self, backend: Backend) -> Bins:
        """The bins on a back end, which keeps them for later fits."""
        if backend.name not in self._bins:
            at_home = backend.name == self._home.name and self._original.by_row.shape[1]
            bins = self._original if at_home else on_backend(backend, self.columns())
            self._bins[backend.name] = bins
        return self._bins[backend.name]

    def columns(self) -> Bins:
        """The bins on the host, by columns alone: as they are saved and sent."""
        return with_columns(self._original, self._home.read(self._original.by_column))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "gpu": None, "_home": None, "_original": self.columns(), "_bins": {}}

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


def on_backend(backend: Backend, columns: Bins) -> Bins:
    """Make a table that is on the host, by columns alone, ready for training."""
    bins = columns._replace(by_column=backend.upload(columns.by_column))
    too_large = backend.name == "cpu" and columns.by_column.nbytes > _ROW_COPY_BYTES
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
) -> Binned:
    """Check and bin a table. With ``schema``, its categories keep the codes of an earlier fit."""
    check_max_bins(max_bins)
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
        n_jobs: int | None = None,
    ) -> None:
        table = open_table(X)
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
        dataset, (schema, bins, y, weights) = cls.__new__(cls), content
        dataset.max_bins, dataset.metadata = max_bins, {}
        dataset._binned = Binned(schema, bins, devices.cpu(), y, weights)
        dataset._binned.own_y()
        return dataset

    def _backend(self, device: str, n_jobs: int | None, size: int) -> Backend:
        return devices.for_training(device, n_jobs, size, self._binned.gpu)

    def _content(self) -> stored.Content:
        data, weights = self._binned, self._binned.weights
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
        n_jobs: int | None = None,
    ) -> Self:
        """Bin a table that need not fit in memory. The result is that of the whole table.

        Parameters
        ----------
        batches : a function that returns an iterable, or a collection
            Of ``(X, y)`` or ``(X, y, sample_weight)``. It is read up to four times (more if the
            table is very wide), and must give the same rows in the same batches each time.
        max_bins, categorical_features, n_jobs
            As for ``Dataset``.

        Examples
        --------
        >>> Dataset.from_batches(lambda: (([[i], [-i]], [1, 0]) for i in range(1, 4)))
        <Dataset of 6 rows and 1 features, max_bins=255>
        """
        return cls._of(bin_batches(batches, max_bins, categorical_features, n_jobs), max_bins)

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
        max_bins, categorical_features, n_jobs
            As for ``Dataset``.

        Examples
        --------
        >>> Dataset.from_file("examples/penguins.csv", target="species", ignore=["year"])
        <Dataset of 344 rows and 6 features, max_bins=255>
        """
        from gputree.data.streams import FileStream, labelled_batches

        batches = labelled_batches(FileStream(path_or_glob, options), target, weight, ignore)
        return cls.from_batches(
            batches, max_bins, categorical_features=categorical_features, n_jobs=n_jobs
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
