"""Categorical columns as numeric columns of ordinals, which trees cut like any number.

An ordered categorical is replaced by its codes. And the automatic boosters give a column of many
categories three more beside it: the ordinals of the categories' names, of their counts, and of
their smoothed mean targets. A row must not gain from its own target. In training, a row of a rare
category therefore takes the ordinal that the other folds of rows would give its category's mean:

    category   rows   mean   ordinal     a training row gets
    Oslo       900    0.21   0           0
    Rome       3      0.34   1           the ordinal nearest to Rome's mean without the row's fold
    Lima       700    0.58   2           2

In a column of ids, all rows get the same ordinal, so no tree splits on it.
``model/ordinal_splits.py`` turns the cuts back into sets of categories. Sums are of integers, so
that every device and any number of workers find the same ordinals.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputree.data.binning.binner import blank_bins, with_columns, with_rows
from gputree.data.statistics import greatest_size, order_free_mean
from gputree.data.training_data import TrainingData
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array, BinnedData
from gputree.kernels.rules import arithmetic
from gputree.model.ordinal_splits import OrdinalColumn
from gputree.model.schema import Categories, Schema

_N_FOLDS = 5
_TRUSTED_ROWS = 100  # A category with this many rows keeps its own ordinal in every row.
_MAX_ORDINALS = 255
_POWER_ITERATIONS = 30


class OrdinalOptions(NamedTuple):
    max_exhaustive: int  # Columns of more categories count as having many.
    smoothing: float  # A category's mean includes this many rows of the overall mean.
    by_class: bool  # whether the targets are classes
    # With a seed for the folds, each column of many gets its three columns of ordinals.
    means_seed: int | None = None

    def many_columns(self, schema: Schema) -> list[int]:
        """The unordered columns of many categories."""
        unordered = sorted(schema.categories.keys() - schema.ordered)
        return [j for j in unordered if schema.categories[j].n_codes > self.max_exhaustive]


class OrdinalTable(NamedTuple):
    bins: BinnedData  # Its columns of ordinals are numeric. Any added ones follow the table's own.
    columns: dict[int, OrdinalColumn]  # by their position in ``bins``


def ordinal_table(
    backend: Backend,
    data: TrainingData,
    options: OrdinalOptions | None,
    held_out: Array | None = None,
    units: np.ndarray | None = None,
) -> OrdinalTable | None:
    """None if no column needs it. The targets of ``held_out`` rows, a mask, are not used.

    Rows with the same number in ``units``, such as a group or the copies of a row, share a fold.
    """
    if options is None:
        return None
    schema = data.schema
    many = [] if options.means_seed is None else options.many_columns(schema)
    if not many and not schema.ordered:
        return None
    bins = data.bins(backend)
    columns = {j: OrdinalColumn(j, np.arange(bins.n_bins[j])) for j in schema.ordered}
    row_ordinals: dict[int, np.ndarray] = {}
    if many:
        orderer = _Orderer(data, options, devices.to_host(held_out), units)
        for j in many:
            codes = backend.read(bins.by_column[j])
            n_codes = int(bins.n_bins[j])
            by_target = orderer.by_target(codes, n_codes, _shares_codes(schema.categories[j]))
            for ordinals, of_rows in (by_target, *orderer.by_count_and_code(codes, n_codes)):
                added = len(bins.n_bins) + len(row_ordinals)
                row_ordinals[added] = of_rows
                columns[added] = OrdinalColumn(j, ordinals)
    return OrdinalTable(_with_ordinals(backend, bins, columns, row_ordinals), columns)


def _shares_codes(categories: Categories) -> bool:
    """Whether a column has more categories than codes. None of them is then trusted."""
    return len(categories.codes) - categories.codes.count(-1) > categories.n_codes


class _Orderer:
    """The rows that one worker holds, with their folds, weights and targets."""

    def __init__(
        self,
        data: TrainingData,
        options: OrdinalOptions,
        held_out: np.ndarray | None,
        units: np.ndarray | None,
    ) -> None:
        self._communicator = communicator = data.communicator
        self._smoothing = options.smoothing
        self._n_rows = data.n_rows
        is_used = np.ones(data.n_own_rows, np.bool_) if held_out is None else ~held_out
        weights = is_used * 1.0
        if data.weights is not None:
            weights *= np.abs(data.weights) / greatest_size(data.weights, communicator)
            weights /= order_free_mean(weights[is_used], None, communicator)
            weights *= np.sign(data.weights)
        self._weights = weights
        self._is_used = is_used
        self._n_classes = data.leaf_classes if options.by_class else 0
        self._targets = (
            data.class_indices if options.by_class else _within_one(data.targets, communicator)
        )
        # Unused rows have a fold of their own, which has no weight.
        rows = data.shard.numbers(np.arange(data.n_own_rows)) if units is None else units
        folds = arithmetic.stream(np.uint64(options.means_seed or 0), rows) % np.uint64(_N_FOLDS)
        self._folds = np.where(is_used, folds.astype(np.int64), _N_FOLDS)

    def _sums(self, cells: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
        """Each cell's sum over all workers, of terms whose sizes add up to at most the rows."""
        scale = 2.0 ** (51 - self._n_rows.bit_length())  # Whole numbers then add up exactly.
        sums = np.bincount(cells, np.rint(terms * scale), size).astype(np.int64)
        return self._communicator.sum(sums) / scale

    def _counts(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        return self._communicator.sum(np.bincount(codes[self._is_used], None, n_codes + 1))[:-1]

    def by_count_and_code(
        self, codes: np.ndarray, n_codes: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each category's ordinal, and each row's: by its number of rows, and then by its code.

        Codes follow the order of the names, in which postcodes or part numbers have their like
        beside them.
        """
        counts = self._counts(codes, n_codes)
        for order in (np.unique(counts, return_inverse=True)[1], np.arange(n_codes)):
            ordinals = _merged(order, counts)
            yield ordinals, np.append(ordinals, ordinals.max() + 1).astype(np.uint8)[codes]

    def by_target(
        self, codes: np.ndarray, n_codes: int, shares_codes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each category's ordinal by its mean target, and the ordinal that each row trains with."""
        shape = n_codes + 1, _N_FOLDS + 1
        cells = codes.astype(np.int64) * shape[1] + self._folds
        targets = self._target_scores(codes, n_codes)
        weights = self._sums(cells, self._weights, shape[0] * shape[1]).reshape(shape)
        values = self._sums(cells, self._weights * targets, weights.size).reshape(shape)
        overall = values.sum() / (weights.sum() or 1.0)
        # Leave out each fold in turn. The last fold is empty, so its column has the full means.
        weights = weights.sum(axis=1, keepdims=True) - weights
        values = values.sum(axis=1, keepdims=True) - values
        means = (values - overall * weights) / (np.maximum(weights, 0.0) + self._smoothing)
        full = means[:-1, -1]

        counts = self._counts(codes, n_codes)
        is_trusted = (counts >= _TRUSTED_ROWS) & (not shares_codes)
        order = np.argsort(full, kind="stable")
        is_new = (np.diff(full[order]) > 0) | is_trusted[order][1:] | is_trusted[order][:-1]
        ordinals = np.empty(n_codes, np.int64)
        ordinals[order] = np.append(0, np.cumsum(is_new))
        ordinals = _merged(ordinals, counts)

        middles = 0.5 * (full[order][1:] + full[order][:-1])
        by_cell = ordinals[order][np.searchsorted(middles, means)]
        by_cell[:-1][is_trusted] = ordinals[is_trusted, None]
        by_cell[:-1, -1] = ordinals
        by_cell[-1] = ordinals.max() + 1  # Missing values stay missing.
        return ordinals, by_cell.astype(np.uint8).reshape(-1)[cells]

    def _target_scores(self, codes: np.ndarray, n_codes: int) -> np.ndarray:
        """One number of at most 1 in size for each row's target.

        Many classes or outputs are projected on the first principal axis of the categories' means.
        """
        if self._targets.ndim == 1 and self._n_classes <= 2:
            return self._targets
        sizes = np.abs(self._weights)
        outputs = np.atleast_2d(self._targets.T)
        if not self._n_classes:
            table = np.column_stack([self._sums(codes, sizes * y, n_codes + 1) for y in outputs])
            totals = self._sums(codes, sizes, n_codes + 1)[:, None]
            axis = self._principal_axis(table, totals, totals.sum())
            return np.cumsum(outputs * axis[:, None], axis=0)[-1] / len(outputs)
        shape = n_codes + 1, self._n_classes
        cells = codes.astype(np.int64) * self._n_classes + outputs
        tables = [self._sums(own, sizes, shape[0] * shape[1]).reshape(shape) for own in cells]
        totals = tables[0].sum(axis=1, keepdims=True)
        axis = self._principal_axis(np.hstack(tables), totals, tables[0].sum())
        by_output = np.take_along_axis(axis.reshape(len(outputs), -1), outputs, axis=1)
        return np.cumsum(by_output, axis=0)[-1] / len(outputs)

    def _principal_axis(self, table: np.ndarray, weights: np.ndarray, total: float) -> np.ndarray:
        """``table`` has each category's weighted sums in a row, and ``weights`` is [codes, 1]."""
        excess = table - weights * (table.sum(axis=0) / total)
        excess /= np.sqrt(weights + self._smoothing)
        axis = excess[np.abs(excess).max(axis=1).argmax()]
        for _ in range(_POWER_ITERATIONS):  # Unlike a matrix product, cumsum adds in a fixed order.
            loadings = np.cumsum(excess * axis, axis=1)[:, -1:]
            axis = np.cumsum(excess * loadings, axis=0)[-1]
            axis /= np.abs(axis).max() or 1.0
        return axis


def _within_one(targets: np.ndarray, communicator: Communicator) -> np.ndarray:
    low, high = communicator.min(targets.min(axis=0)), communicator.max(targets.max(axis=0))
    centred = targets - (0.5 * low + 0.5 * high)
    return centred / (greatest_size(centred, communicator) or 1.0)


def _merged(ordinals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Join neighbouring ordinals into groups of about equal rows, if a byte cannot hold them."""
    if ordinals.max() < _MAX_ORDINALS:
        return ordinals
    rows = np.bincount(ordinals, counts).astype(np.int64)
    groups = (np.cumsum(rows) - rows) * _MAX_ORDINALS // (rows.sum() + 1)
    return np.unique(groups, return_inverse=True)[1][ordinals]


def _with_ordinals(
    backend: Backend,
    bins: BinnedData,
    columns: dict[int, OrdinalColumn],
    row_ordinals: dict[int, np.ndarray],
) -> BinnedData:
    """A copy of the table in which ``columns`` are numeric, with their ordinals as values."""
    n_own, n_rows = bins.by_column.shape
    n_features = max(n_own, max(columns) + 1)
    edges = []
    for j in range(n_features):
        if j in columns:
            values = np.arange(columns[j].ordinals.max() + 1.0)
            edges.append((values, values, True))
        else:
            own = j, slice(bins.n_bins[j])
            edges.append((bins.bin_upper_bounds[own], bins.bin_centres[own], bins.lossless[j]))
    blank = blank_bins(edges, Schema(n_features, None, {}))
    blank.categorical[:n_own] = bins.categorical
    blank.categorical[list(columns)] = False
    if not row_ordinals:
        return blank._replace(by_row=bins.by_row, by_column=bins.by_column)
    by_column = backend.empty((n_features, n_rows), blank.by_column.dtype.type)
    by_column[:n_own] = bins.by_column.astype(by_column.dtype, copy=False)
    for j, ordinals in row_ordinals.items():
        by_column[j] = backend.upload(ordinals.astype(by_column.dtype, copy=False))
    if not bins.by_row.shape[1]:  # The table is kept by columns alone, to save memory.
        return with_columns(blank, by_column)
    return with_rows(backend, blank._replace(by_column=by_column))
