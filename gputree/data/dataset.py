"""A table binned once, with its targets and weights."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import issparse

from gputree.data import stored
from gputree.data.binned_table import BinnedTable, places_by_kind, values_of_rows
from gputree.data.binning.binner import kept_rows
from gputree.data.labels.record import Labels
from gputree.data.labels.weights import check_weights
from gputree.data.parts import bin_batches
from gputree.data.tables.kinds import open_table
from gputree.data.training_data import BinningOptions, TrainingData, bin_data
from gputree.kernels import devices
from gputree.kernels.numba.interrupts import interruptible
from gputree.model.file import StrPath
from gputree.model.migrations import dataset_schema
from gputree.model.schema import Reading, Schema, as_markers, marker_texts

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions

Binned = TrainingData  # Pickles of release 0.1 use this name.


class Dataset:
    """A table binned once, which any ``fit`` takes in place of ``X, y``.

    ``data[rows]`` selects rows without binning again, and ``predict`` and ``score`` take the
    result. So ``cross_val_score`` and ``GridSearchCV`` take a dataset as their ``X``.

    It keeps no reference to ``X``. A table on a GPU is binned there, and stays there.

    Parameters
    ----------
    X : array, sparse matrix or data frame
    y : array of shape (n_rows,) or (n_rows, n_outputs)
        Classes or numbers; the estimator decides which.
    sample_weight : array of shape (n_rows,), optional
    groups, times : array of shape (n_rows,), optional
        As for the ``fit`` of a booster, which then validates by them.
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
    >>> DecisionTreeClassifier().fit(data[:3]).predict(data[[3, 1]])
    array([0, 1])
    """

    # The features of the rows of weight 0, which have no bins. Files of release 0.1 lack them.
    _zero_weight_rows: Any = None

    @interruptible()
    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        max_bins: int = 255,
        *,
        groups: Any = None,
        times: Any = None,
        categorical_features: Any = "from_dtype",
        missing_values: Any = None,
        negative_weights: str = "error",
        n_jobs: int | None = None,
    ) -> None:
        markers = as_markers(missing_values)
        options = BinningOptions(max_bins, categorical_features, markers, negative_weights)
        table = open_table(X, markers=markers, n_jobs=n_jobs)
        backend = devices.cpu(n_jobs) if table.gpu is None else devices.cuda(table.gpu)
        self.max_bins = max_bins
        self.metadata: dict[str, Any] = {}
        labels = Labels(y, sample_weight, group=groups, time=times)
        self._binned = bin_data(table, labels, backend, options, n_jobs)
        self._binned.own_y()  # the caller may change the original
        if (kept := self._binned.kept) is not None:
            rows = np.delete(np.arange(table.n_rows), kept)
            self._zero_weight_rows = values_of_rows(table, self._binned.schema, rows)

    @classmethod
    def _of(cls, content: stored.Content, max_bins: int) -> Self:
        schema, bins, labels, zero_weight_rows = content
        data = TrainingData(schema, bins, devices.cpu(), labels)
        data.own_y()
        dataset = cls._wrap(data, max_bins)
        dataset._zero_weight_rows = zero_weight_rows
        return dataset

    @classmethod
    def _wrap(cls, data: TrainingData, max_bins: int) -> Self:
        dataset = cls.__new__(cls)
        dataset.max_bins = max_bins
        dataset.metadata = {}
        dataset._binned = data
        return dataset

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._binned.schema = dataset_schema(self._binned.schema, self.metadata)

    def _table(self, schema: Schema) -> BinnedTable:
        return BinnedTable(self._binned, self._zero_weight_rows, schema)

    def _training_data(self, given: Labels, negative_weights: str) -> TrainingData:
        """The bins, with any labels that are ``given`` to the fit in place of the dataset's own."""
        data = self._binned
        if not len(self):
            raise ValueError("The Dataset has no rows. Select some.")
        own_weights = data.given.weight
        if given.weight is None:  # A selection of rows may have no weight left.
            check_weights(own_weights, len(self), "sample_weight", "keep", data.given.shard)
        if not given.present():
            return data
        labels = data.overridden(given, negative_weights)
        if data.kept is not None and (revived := (own_weights == 0) & (labels.weight != 0)).any():
            raise ValueError(
                f"sample_weight is not 0 in row {revived.argmax()}, which has weight 0 in the "
                "Dataset and so has no bins. Make the Dataset without sample_weight."
            )
        weights = labels.weight if data.kept is None else labels.weight[data.kept]
        return data.relabelled(labels, kept_rows(weights))

    @classmethod
    @interruptible()
    def from_batches(
        cls,
        batches: Callable[[], Iterable[tuple[Any, ...]]] | Iterable[tuple[Any, ...]],
        max_bins: int = 255,
        *,
        categorical_features: Any = "from_dtype",
        missing_values: Any = None,
        negative_weights: str = "error",
        n_jobs: int | None = None,
    ) -> Self:
        """Bin a table that need not fit in memory. The result is that of the whole table.

        Parameters
        ----------
        batches : a function that returns an iterable, or a collection
            Of ``(X, y)`` or ``(X, y, sample_weight)``, which ``groups`` and then ``times`` may
            follow; any of those three may be None. It is read up to four times (more if the
            table is very wide), and must give the same rows in the same batches each time.
        max_bins, categorical_features, missing_values, negative_weights, n_jobs
            As for ``Dataset``.

        Examples
        --------
        >>> Dataset.from_batches(lambda: (([[i], [-i]], [1, 0]) for i in range(1, 4)))
        <Dataset of 6 rows and 1 features, max_bins=255>
        """
        markers = as_markers(missing_values)
        options = BinningOptions(max_bins, categorical_features, markers, negative_weights)
        return cls._of(bin_batches(batches, options, n_jobs), max_bins)

    @classmethod
    @interruptible()
    def from_file(
        cls,
        path_or_glob: StrPath,
        target: str,
        weight: str | None = None,
        max_bins: int = 255,
        *,
        group: str | None = None,
        time: str | None = None,
        ignore: Iterable[str] = (),
        categorical_features: Any = "from_dtype",
        missing_values: Any = None,
        negative_weights: str = "error",
        options: "ReadOptions | None" = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Bin CSV, TSV, Parquet, ARFF, LIBSVM or ROOT files, a batch of rows at a time.

        Parameters
        ----------
        path_or_glob : path-like
            A pattern's files are read in the order of their names, as one table.
        target, weight, group, time : str
            Columns. All others are features, but for those that ``ignore`` names. A LIBSVM file's
            target is ``"label"``, and its ``qid:`` the default ``group``. An ARFF file's own row
            weights are the default ``weight``.
        options : gputree.data.files.ReadOptions, optional
            Its ``missing`` values count as ``missing_values``.
        max_bins, categorical_features, missing_values, negative_weights, n_jobs
            As for ``Dataset``.

        Examples
        --------
        >>> Dataset.from_file("examples/penguins.csv", target="species", ignore=["year"])
        <Dataset of 344 rows and 6 features, max_bins=255>
        """
        from gputree.data.files import ReadOptions
        from gputree.data.files._numbers import markers_of
        from gputree.data.files._options import remembered
        from gputree.data.streams import FileStream, labelled_batches

        options = options or ReadOptions()
        markers = as_markers([*as_markers(missing_values), *markers_of(options)])
        options = replace(options, missing=marker_texts(markers))
        stream = FileStream(path_or_glob, options)
        columns = Labels(target, weight, group=group, time=time)
        dataset = cls.from_batches(
            labelled_batches(stream, columns, ignore, categorical_features),
            max_bins,
            categorical_features=categorical_features,
            missing_values=markers,
            negative_weights=negative_weights,
            n_jobs=n_jobs,
        )
        dataset._remember(remembered(options, stream.notations))
        return dataset

    def _remember(self, reading: Reading) -> None:
        """Keep how the file was read, for the models that are trained on the dataset."""
        self._binned.schema = replace(self._binned.schema, reading=reading)

    def save(self, path: StrPath) -> None:
        """Write one file, for ``Dataset.open``. An older one is replaced only once it is whole."""
        data, values = self._binned, self._zero_weight_rows
        values = values.toarray() if issparse(values) else values
        content = stored.Content(data.schema, data.columns(), data.given_on_host, values)
        stored.write(path, content, int(self.max_bins), self.metadata)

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
        """The numbers of rows, those of weight 0 included, and of features."""
        return self._binned.n_given_rows, self._binned.schema.n_features

    @property
    def y(self) -> np.ndarray:
        """A copy of the targets."""
        return self._binned.all_y.copy()

    @property
    def sample_weight(self) -> np.ndarray | None:
        """A copy of the weights, after ``negative_weights`` was applied; None if there are none."""
        return copy.copy(self._binned.given.weight)

    @property
    def groups(self) -> np.ndarray | None:
        """A whole number for each row's group, in place of its name; None if there are none."""
        return copy.copy(self._binned.given.group)

    @property
    def times(self) -> np.ndarray | None:
        """Whole numbers in the order of the rows' times; None if there are none."""
        return copy.copy(self._binned.given.time)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Self:
        """A dataset of some rows, with the same bin edges and categories.

        ``key`` is a slice, a boolean mask, or row numbers in any order, which may repeat.
        """
        rows = _row_numbers(key, len(self))
        data = self._binned
        labels = data.given_on_host.take(rows)
        positions = rows
        values = None
        if data.kept is not None:
            places = places_by_kind(data.given.weight != 0)[rows]
            positions = places[labels.weight != 0]
            if self._zero_weight_rows is not None and not labels.weight.all():
                values = self._zero_weight_rows[places[labels.weight == 0]]
        selected = self._wrap(data.relabelled(labels, positions), self.max_bins)
        selected.metadata = dict(self.metadata)
        selected._zero_weight_rows = values
        return selected

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise TypeError(
            "A Dataset holds bins, which only gputree's estimators can read. Pass the table itself."
        )

    def __repr__(self) -> str:
        n_rows, n_features = self.shape
        return f"<Dataset of {n_rows:,} rows and {n_features:,} features, max_bins={self.max_bins}>"


def _row_numbers(key: Any, n_rows: int) -> np.ndarray:
    """scikit-learn writes ``X[rows, ...]``."""
    if isinstance(key, tuple) and len(key) == 2 and _selects_all(key[1]):
        key = key[0]
    if isinstance(key, slice):
        return np.arange(n_rows)[key]
    rows = None if isinstance(key, tuple) else np.asarray(devices.to_host(key))
    if rows is None or rows.ndim != 1 or (rows.size and rows.dtype.kind not in "biu"):
        raise TypeError(
            f"A Dataset cannot be indexed by {key!r:.60}. Select rows with a slice, a boolean "
            "mask or a list of row numbers, as in data[[3]]. Its columns are fixed."
        )
    return np.arange(n_rows)[rows if rows.size else []]


def _selects_all(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))
