"""What a fit reads: a binned table, with its labels."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gputree.data.binning.binner import (
    bin_table,
    check_max_bins,
    check_size,
    dense_bins,
    kept_rows,
    take_rows,
    with_columns,
    with_rows,
)
from gputree.data.binning.categories import learn_schema
from gputree.data.binning.continuing import changed_columns, joined_schema, recoded_bins
from gputree.data.labels.classes import among_all_classes, number_classes
from gputree.data.labels.device_y import DeviceY, on_host
from gputree.data.labels.indicators import check_indicators
from gputree.data.labels.record import Labels, check_labels
from gputree.data.labels.targets import as_floats, check_y, output_columns
from gputree.data.shard import WHOLE_TABLE, Shard, collective_property
from gputree.data.tables.table import Table
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array, BinnedData
from gputree.model.migrations import upgrade_training_data
from gputree.model.schema import Markers, Schema

# A table that came by columns alone gets its copy by rows, which deep trees read faster, only up
# to this size. Beyond it, memory is the reason why the table came that way.
_ROW_COPY_BYTES = 256 << 20


class BinningOptions(NamedTuple):
    max_bins: int
    categorical_features: Any = "from_dtype"
    markers: Markers = ()
    negative_weights: str = "error"


class TrainingData:
    """What a fit reads. Rows of weight 0 are left out of all arrays but ``given`` and ``all_y``.

    With several outputs, ``all_y``, ``targets`` and ``class_indices`` are [rows, outputs].
    Those three are on the host, and so are the weights. A ``y`` that came on a GPU is read only
    when one of them is asked for. ``class_indices_on`` and ``targets_on`` leave it there.

    On a worker of a cluster, every array has that worker's rows alone. ``shard`` places them among
    the rows that have weight, and ``given.shard`` in the user's table.
    """

    shard: Shard = WHOLE_TABLE
    is_one_target = False  # whether the columns of ``y`` belong together, as time and event do

    def __init__(self, schema: Schema, bins: BinnedData, backend: Backend, given: Labels) -> None:
        self.schema = schema
        self.given = given  # Its ``y`` may be on a GPU, or narrowed by ``own_y``.
        self._y_type = given.y.dtype
        self.kept = kept_rows(given.weight)
        self.weights = None if given.weight is None else self._keep(given.weight)
        self.gpu = devices.gpu_of(bins.by_row)
        self._home = backend
        self._original = bins
        self._shared = backend.share(bins)  # the same, for work on a stream
        self._bins: dict[str, AbstractContextManager[BinnedData]] = {}

    @property
    def n_own_rows(self) -> int:
        return len(self.given if self.kept is None else self.kept)

    @property
    def n_rows(self) -> int:
        """The rows of all workers."""
        return self.shard.total(self.n_own_rows)

    @property
    def communicator(self) -> Communicator:
        return self.shard.communicator

    def checking(self) -> AbstractContextManager[None]:
        """``Shard.checking``, for checks of the rows that have weight."""
        return self.given.shard.checking(self.kept)

    def of_kept_rows(self, labels: Labels) -> Labels:
        """From host arrays for the rows of ``given`` to those for the rows that have weight."""
        return replace(labels.map(self._keep), shard=self.shard)

    @property
    def _y(self) -> np.ndarray | DeviceY:
        return self.given.y

    @property
    def all_y(self) -> np.ndarray:
        return on_host(self._y).astype(self._y_type, copy=False)

    @property
    def given_on_host(self) -> Labels:
        return replace(self.given, y=self.all_y)

    @property
    def groups_and_times(self) -> Labels:
        """Those two fields alone, of the rows that have weight."""
        return self.of_kept_rows(Labels(None, group=self.given.group, time=self.given.time))

    @property
    def n_given_rows(self) -> int:
        """The length of ``given``, which has the rows of weight 0 too."""
        return len(self._y)

    @property
    def n_outputs(self) -> int:
        y = self._y
        return 1 if isinstance(y, DeviceY) or y.ndim == 1 or self.is_one_target else y.shape[1]

    def as_one_target(self) -> "TrainingData":
        other = self.relabelled(self.given)
        other.is_one_target = True
        return other

    def as_indicators(self) -> "TrainingData":
        """The same table, where each column of ``y`` has the classes 0 and 1, used or not."""
        other = self.relabelled(self.given)
        with self.given.shard.checking():
            indicators = check_indicators(self.all_y, "y")
        classes = [np.array([0, 1])] * self.n_outputs
        other._numbered = classes, self._keep(indicators)
        return other

    def by_output(self) -> list["TrainingData"]:
        """The same table with each column of ``y`` alone. All of them share the bins."""
        if self.n_outputs == 1:
            return [self]
        return [self.relabelled(replace(self.given, y=y)) for y in output_columns(self.all_y)]

    @collective_property
    def is_signed(self) -> bool:
        """Whether any row has a negative weight."""
        return self.weights is not None and self.communicator.any(self.weights.min(initial=0) < 0)

    @property
    def is_sparse(self) -> bool:
        return self._original.sparse is not None

    def own_y(self) -> None:
        """Keep a copy of the targets: in a byte each if they are small whole numbers."""
        y = self.given.y
        small = isinstance(y, np.ndarray) and y.dtype.kind in "iuf"
        small = small and y.min() >= -128 and y.max() < 128
        own = narrow if small and ((narrow := y.astype(np.int8)) == y).all() else y.copy()
        self.given = replace(self.given, y=own)

    def _keep(self, array: Array) -> Array:
        return array if self.kept is None else array[self.kept]

    def bins(self, backend: Backend) -> BinnedData:
        """The bins on a back end, which keeps them for later fits."""
        if backend.name not in self._bins:
            bins = self._original
            if bins.sparse is not None:
                bins = _with_affordable_rows(backend, dense_bins(backend, bins))
            elif backend.name != self._home.name or not bins.by_row.shape[1]:
                columns = self.columns()
                bins = columns._replace(by_column=backend.upload(columns.by_column))
                bins = _with_affordable_rows(backend, bins)
            is_original = bins is self._original
            self._bins[backend.name] = self._shared if is_original else backend.share(bins)
        with self._bins[backend.name] as bins:
            return bins

    def stored_bins(self, backend: Backend) -> BinnedData:
        """As ``bins``, except that on the CPU a sparse table keeps its sparse bins."""
        return self._original if self.is_sparse and backend.name == "cpu" else self.bins(backend)

    def columns(self) -> BinnedData:
        """The bins on the host, by columns alone: as they are saved and sent."""
        if self.is_sparse:
            return dense_bins(devices.cpu(), self._original)
        with self._shared as bins:
            return with_columns(bins, self._home.read(bins.by_column))

    def host_bins(self) -> BinnedData:
        """As ``columns``, except that a sparse table keeps its sparse bins."""
        return self._original if self.is_sparse else self.columns()

    def overridden(self, given: Labels, negative_weights: str) -> Labels:
        """These labels, with any that the user has ``given`` to ``fit`` in their place."""
        n_rows = self.n_given_rows
        return check_labels(given, None, n_rows, self._home, negative_weights, own=self.given)

    def relabelled(self, given: Labels, positions: np.ndarray | None = None) -> "TrainingData":
        """Other labels for the same bins, or for their rows at ``positions``."""
        with self._shared as bins:
            if positions is not None:
                bins = take_rows(self._home, bins, positions)
        other = TrainingData(self.schema, bins, self._home, given)
        if given.y is self._y:
            other._y_type = self._y_type
        if positions is None:
            other._shared = self._shared
            other._bins = self._bins
            other.shard = self.shard
        return other

    def continuing(self, earlier: Schema) -> "TrainingData":
        """The same rows for a warm start, coded with the categories of the earlier fit too."""
        schema = joined_schema(earlier, self.schema)
        if changed_columns(self.schema, schema):
            bins = recoded_bins(self.columns(), self.schema, schema)
            other = TrainingData(schema, bins, devices.cpu(), self.given_on_host)
            other.shard = self.shard
        else:
            other = self.relabelled(self.given)
            other.schema = schema
        return other

    def __getstate__(self) -> dict[str, Any]:
        bins = self.host_bins()
        state = vars(self) | dict.fromkeys(["gpu", "_home", "_shared"])
        state.pop("_numbered", None)
        state.pop("shard", None)
        given = replace(self.given, y=on_host(self._y))
        return state | {"given": given, "_original": bins, "_bins": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        upgrade_training_data(state, Labels)
        vars(self).update(state, _home=devices.cpu())
        self._shared = self._home.share(self._original)

    @collective_property
    def _numbered(self) -> tuple[Any, Array]:
        with self.given.shard.checking():
            if isinstance(self._y, DeviceY):
                own = [self._y.numbered()]
            else:
                y = self.all_y
                own = list(map(number_classes, [y] if self.n_outputs == 1 else output_columns(y)))
        numbered = [among_all_classes(*pair, self.communicator) for pair in own]
        if self.n_outputs > 1:
            by_output, columns = zip(*numbered, strict=True)
            return list(by_output), self._keep(np.stack(columns, axis=1))
        [(classes, indices)] = numbered
        with self._home.current():
            return classes, self._keep(indices)

    @property
    def classes(self) -> Any:
        """The sorted classes: an array, or a list of each output's."""
        return self._numbered[0]

    @property
    def leaf_classes(self) -> int:
        """The classes that a leaf tells apart: the most of any output, and at least two."""
        return max(2, *map(len, self.classes if self.n_outputs > 1 else [self.classes]))

    @property
    def class_indices(self) -> np.ndarray:
        """Each row's place among the classes."""
        return devices.to_host(self._numbered[1])

    @collective_property
    def targets(self) -> np.ndarray:
        with self.given.shard.checking():
            floats = check_y(as_floats(self.all_y, "y"), len(self._y), several_outputs=True)
        return self._keep(floats)

    def class_indices_on(self, backend: Backend) -> Array:
        own = self._numbered[1]
        return backend.upload(own) if isinstance(own, np.ndarray) else backend.adopt(own)

    def targets_on(self, backend: Backend) -> Array:
        if isinstance(self._y, DeviceY):
            return self._keep(backend.adopt(self._y.floats("y")))
        return backend.upload(self.targets)


def _with_affordable_rows(backend: Backend, bins: BinnedData) -> BinnedData:
    too_large = backend.name == "cpu" and bins.by_column.nbytes > _ROW_COPY_BYTES
    return bins if too_large else with_rows(backend, bins)


def bin_data(
    table: Table,
    given: Labels,
    backend: Backend,
    options: BinningOptions,
    n_jobs: int | None = None,
    earlier: Schema | None = None,
) -> TrainingData:
    """Check and bin a table. In a warm start, ``earlier`` has the columns of the earlier fit."""
    max_bins, categorical_features, _, negative_weights = options
    check_max_bins(max_bins)
    check_size(table.n_rows, table.n_columns)
    labels = check_labels(given, table, table.n_rows, backend, negative_weights)
    kept = kept_rows(labels.weight)
    with backend.current():
        rows = slice(None) if kept is None else kept
        if earlier is not None:
            categorical_features = [*earlier.categories, *filter(table.labels, earlier.blank)]
        schema = learn_schema(table, rows, categorical_features, int(max_bins))
        if earlier is not None:
            schema = joined_schema(earlier, schema)
        bins = bin_table(backend, table, schema, kept, int(max_bins), devices.thread_count(n_jobs))
    return TrainingData(schema, bins, backend, labels)
