"""A table binned once, with its targets and weights."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gputree.data import stored
from gputree.data.parts import bin_batches
from gputree.data.tables import open_table
from gputree.data.training_data import TrainingData, bin_data
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.interrupts import interruptible
from gputree.model.file import StrPath
from gputree.model.format import markers_in_metadata
from gputree.model.schema import as_markers, marker_texts

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions

Binned = TrainingData  # Pickles of release 0.1 use this name.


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
    negative_weights : {"error", "keep", "drop", "absolute"}, default="error"
        What to do with them. An estimator that trains on kept ones needs ``"keep"`` too.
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
        negative_weights: str = "error",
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
            negative_weights=negative_weights,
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
