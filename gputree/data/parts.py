"""Binning a table that comes in parts, with the result that the whole table would give.

Each pass takes a small summary of every part, and needs no two parts at once:

    summary  the numbers of rows, and the categories
    sample   the rows that ``sample_rows`` names
    unseen   the values that the sample lacks
    bin      nothing more: this pass writes the bins

The parts may be the batches of a stream, or the partitions of a Dask collection. A part that is
on a GPU is read there.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gputree.data.binning import binner
from gputree.data.binning.binner import Edges, Known, UnseenValues
from gputree.data.binning.categories import (
    CategoryCounter,
    CategoryCounts,
    count_categories,
    mixed_column,
)
from gputree.data.cautions import check_row_order
from gputree.data.labels.record import ARGUMENTS, Labels, check_labels, concatenate
from gputree.data.labels.targets import as_floats
from gputree.data.labels.weights import apply_weight_policy, no_weight_error
from gputree.data.stored import Content
from gputree.data.tables.kinds import open_table
from gputree.data.training_data import BinningOptions
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.chunks import Chunk
from gputree.kernels.layouts import Array, BinnedData
from gputree.model.schema import Schema, Time, described

Summary = TypeVar("Summary", covariant=True)
_BATCH = ("y", "weight", "group", "time")  # the labels that follow X in a user's batch


class Part:
    """Consecutive rows of a table."""

    def __init__(self, number: int, X: Any, given: Labels, options: BinningOptions) -> None:
        self.number = number
        self.table = open_table(X, markers=options.markers)
        check_row_order(X, **given.arguments())
        # The labels are checked once they are joined, so that an error can name the table's row.
        fields = {"y": given.y} | given.present()
        self.labels = Labels.of({name: self._by_row(name, fields[name]) for name in fields})
        self.kept = None
        if given.weight is not None:
            weights = as_floats(self.labels.weight, "sample_weight")
            policy = "drop" if options.negative_weights == "drop" else "keep"
            self.kept = binner.kept_rows(apply_weight_policy(weights, policy, "sample_weight"))
        self.n_kept = self.table.n_rows if self.kept is None else len(self.kept)

    def _by_row(self, field: str, values: Any) -> np.ndarray:
        name = ARGUMENTS[field]
        if np.ma.is_masked(values):
            raise ValueError(f"{name} has masked values in part {self.number}. Drop those rows.")
        array = np.asarray(devices.to_host(values))
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.shape[:1] != (self.table.n_rows,) or array.ndim > 1 + (name == "y"):
            raise ValueError(
                f"Part {self.number} of X has {self.table.n_rows} rows, but its {name} has shape "
                f"{array.shape}. Give one value for each row."
            )
        return array

    def chunks(
        self, backend: Backend, schema: Schema, columns: range
    ) -> Iterable[tuple[int, Chunk]]:
        if not self.n_kept:
            return ()
        return self.table.stored_chunks(backend, schema.categories, columns, self.kept)


class Visit(Protocol):
    def __call__(self, summarise: Callable[[Part], Summary], /) -> Iterable[Summary]:
        """Call a function on every part. The results come in the order of the parts."""


class Plan(NamedTuple):
    """Everything about a binned table except the bins of its rows."""

    schema: Schema
    blank: BinnedData
    starts: np.ndarray  # each part's first row, among those that have weight; then their number


class Survey(NamedTuple):
    """What the first pass finds."""

    schema: Schema
    starts: np.ndarray  # as in ``Plan``
    n_outputs: int


class _PartitionSummary(NamedTuple):
    number: int
    columns: tuple[int, tuple[str, ...] | None]  # how many, and their names
    counts_by_column: dict[int, CategoryCounts]
    blank: tuple[int, ...]
    times: dict[int, Time]
    first_row: Labels  # or none, if the part is empty
    n_kept: int


def survey(visit: Visit, options: BinningOptions) -> Survey:
    binner.check_max_bins(options.max_bins)
    return _merge(visit(partial(_summarise, options.categorical_features)), options)


def plan_bins(visit: Visit, surveyed: Survey, options: BinningOptions, n_threads: int) -> Plan:
    max_bins = int(options.max_bins)
    categorical_features = options.categorical_features
    schema, starts, _ = surveyed
    n_rows = int(starts[-1])
    n_columns = schema.n_features
    n_sampled = len(_sample_rows(n_rows, max_bins))
    # Each group of columns costs two passes, so the sample may use as much memory as the bins will
    # need later.
    width = max(1, max(binner.SAMPLE_VALUES, n_rows * n_columns // 24) // n_sampled)

    def search(columns: range, known: Known) -> list[UnseenValues]:
        found = visit(partial(_unseen_values, schema, columns, known)) if n_sampled < n_rows else ()
        return [unseen_values for of_part in found for unseen_values in of_part]

    edges: list[Edges] = []
    for first in range(0, n_columns, width):
        columns = range(first, min(first + width, n_columns))
        blocks = visit(partial(_sample, schema, columns, starts, max_bins, categorical_features))
        sample = np.concatenate([block for block in blocks if block is not None])
        categorical = [j in schema.categories for j in columns]
        find = partial(search, columns)
        edges += binner.learn_edges(sample, categorical, find, max_bins, n_threads)
    return Plan(schema, binner.blank_bins(edges, schema), starts)


def _summarise(categorical_features: Any, part: Part) -> _PartitionSummary:
    table = part.table
    rows = slice(None) if part.kept is None else part.kept
    counts = count_categories(table, rows, categorical_features) if table.n_rows else {}
    columns = table.n_columns, table.names
    first_row = part.labels.map(lambda values: values[:1].copy())
    blank, times = table.blank_columns(), dict(table.times)
    return _PartitionSummary(part.number, columns, counts, blank, times, first_row, part.n_kept)


def _compact_copy(y: np.ndarray) -> np.ndarray:
    """A copy, since a stream may reuse its buffers. Text gets one object for each value."""
    if y.dtype.kind != "O":
        return y.copy()
    first: dict[str, str] = {}
    shared = (first.setdefault(v, v) if isinstance(v, str) else v for v in y.flat)
    return np.fromiter(shared, object, y.size).reshape(y.shape)


def _merge(summaries: Iterable[_PartitionSummary], options: BinningOptions) -> Survey:
    counter = CategoryCounter()
    sizes = [0]
    filled = list[_PartitionSummary]()
    for summary in summaries:
        sizes.append(summary.n_kept)
        if len(summary.first_row):
            counter.add(summary.counts_by_column)
            filled.append(summary._replace(counts_by_column={}))
            _check_alike(filled[0], summary)
    if not filled:
        raise ValueError("The table has no rows. Give it some.")
    n_columns, names = filled[0].columns
    if not sum(sizes):
        raise no_weight_error("sample_weight")
    binner.check_size(sum(sizes), n_columns)
    schema = counter.schema(n_columns, names, options.categorical_features, int(options.max_bins))
    blank = tuple(sorted(set.intersection(*(set(summary.blank) for summary in filled))))
    times = _common_times(filled, schema)
    schema = replace(schema, missing_values=options.markers, blank=blank, times=times)
    return Survey(schema, np.cumsum(sizes), filled[0].first_row.y.size)


def joined_labels(parts: list[Labels], options: BinningOptions) -> Labels:
    labels = concatenate(parts)
    return check_labels(labels, None, len(labels), devices.cpu(1), options.negative_weights)


def _common_times(summaries: list[_PartitionSummary], schema: Schema) -> dict[int, Time]:
    """The kind of each column of times, on which all parts with a value in it must agree."""
    times = {}
    for j in sorted({j for summary in summaries for j in summary.times}):
        first, *others = [summary for summary in summaries if j not in summary.blank] or summaries
        usual = first.times.get(j)
        for other in (other for other in others if j not in other.blank):
            if described(found := other.times.get(j)) != described(usual):
                raise ValueError(
                    f"Column {schema.name(j)!r} holds {described(usual)} in part {first.number} of "
                    f"the table, but {described(found)} in part {other.number}. Make them alike."
                )
        if usual:
            times[j] = usual
    return times


def _check_alike(first: _PartitionSummary, other: _PartitionSummary) -> None:
    def traits(summary: _PartitionSummary) -> Iterator[str]:
        n_columns, names = summary.columns
        yield f"{n_columns} columns"
        yield "no column names" if names is None else "column names"
        yield from (f"{name!r} as column {j}" for j, name in enumerate(names or ()))
        for field, noun in (("weight", "weights"), ("group", "groups"), ("time", "times")):
            yield noun if field in summary.first_row.present() else f"no {noun}"
        first_row = summary.first_row.y.reshape(-1)
        yield f"{len(first_row)} column(s) of y"
        yield from ("text as y" if isinstance(v, str) else "no text as y" for v in first_row)

    for usual, found in zip(traits(first), traits(other), strict=True):
        if usual != found:
            raise ValueError(
                f"Part {first.number} of the table has {usual}, but part {other.number} has "
                f"{found}. Make them alike."
            )


_sample_rows = lru_cache(1)(binner.sample_rows)


def _sample(
    schema: Schema,
    columns: range,
    starts: np.ndarray,
    max_bins: int,
    categorical_features: Any,
    part: Part,
) -> np.ndarray | None:
    if not part.n_kept:
        return None
    if isinstance(categorical_features, str):
        # A part's column of plain numbers was not counted, so it may hold only missing values.
        for j in schema.categories:
            if j in columns and not part.table.labels(j) and not part.table.is_blank(j):
                raise mixed_column(part.table.label(j))
    sample = _sample_rows(int(starts[-1]), max_bins)
    bounds = starts[part.number :][:2]
    rows = sample[slice(*np.searchsorted(sample, bounds))] - bounds[0]
    rows = rows if part.kept is None else part.kept[rows]
    return devices.to_host(part.table.block(rows, columns, schema.categories))


def _unseen_values(schema: Schema, columns: range, known: Known, part: Part) -> list[UnseenValues]:
    home = part.table.home
    found = binner.find_unseen_values(home, part.chunks(home, schema, columns), known)
    return [(features.copy(), values.copy()) for features, values in found]  # of larger buffers


def bin_part(
    part: Part, schema: Schema, bins: BinnedData, first_row: int, backend: Backend
) -> None:
    for first, chunk in part.chunks(backend, schema, range(schema.n_features)):
        backend.bin(chunk, bins, first_row + first)


def own_bins(part: Part, plan: Plan) -> Array:
    """A part's bins, [features, rows], where the part is."""
    backend = part.table.home
    if part.table.gpu is None:
        bins = _empty_columns(plan.blank, part.n_kept)
    else:
        bins = binner.with_room(backend, plan.blank, part.n_kept)
    with backend.current():
        bin_part(part, plan.schema, bins, 0, backend)
        backend.read(bins.by_column[0, :1])  # This waits, since another stream may use them next.
    return bins.by_column


def _empty_columns(blank: BinnedData, n_rows: int) -> BinnedData:
    by_column = np.empty((len(blank.n_bins), n_rows), blank.by_column.dtype)
    return binner.with_columns(blank, by_column)


def bin_batches(batches: Any, options: BinningOptions, n_jobs: Any) -> Content:
    stream = _Stream(batches, options)
    surveyed = survey(stream, options)
    labels = joined_labels(stream.take_labels(), options)
    plan = plan_bins(stream, surveyed, options, devices.thread_count(n_jobs))
    bins = _empty_columns(plan.blank, int(plan.starts[-1]))
    columns = range(plan.schema.n_features)
    zero_weight_rows = []
    for part in stream.parts():
        bin_part(part, plan.schema, bins, int(plan.starts[part.number]), devices.cpu(n_jobs))
        if part.kept is not None:
            rows = np.delete(np.arange(part.table.n_rows), part.kept)
            block = part.table.block(rows, columns, plan.schema.categories)
            zero_weight_rows.append(devices.to_host(block))
    values = np.concatenate(zero_weight_rows) if zero_weight_rows else None
    return Content(plan.schema, bins, labels, values)


class _Stream:
    """Batches that are read again for each pass, and must not change."""

    def __init__(self, batches: Any, options: BinningOptions) -> None:
        self._options = options
        if isinstance(batches, Iterator):
            raise TypeError(
                "batches is an iterator, which can be read only once. Pass the function that "
                "makes it, as in from_batches(lambda: read(path)), or a list."
            )
        self._open = batches if callable(batches) else lambda: batches
        self._signatures: list[tuple[int, ...]] | None = None
        self._labels: list[Labels] = []

    def take_labels(self) -> list[Labels]:
        """Those of each batch, as the first pass found them."""
        labels, self._labels = self._labels, []
        return labels

    def __call__(self, summarise: Callable[[Part], Summary], /) -> Iterable[Summary]:
        return map(summarise, self.parts())

    def parts(self) -> Iterator[Part]:
        earlier = self._signatures
        signatures: list[tuple[int, ...]] = []
        for number, batch in enumerate(self._open()):
            if not isinstance(batch, tuple | list) or not 2 <= len(batch) <= 1 + len(_BATCH):
                raise TypeError(
                    f"Batch {number} must be (X, y) or (X, y, sample_weight), which groups and "
                    "then times may follow."
                )
            X, *given = batch
            labels = given[0]
            if not isinstance(labels, Labels):
                labels = Labels(**dict(zip(_BATCH, given, strict=False)))
            part = Part(number, devices.to_host(X), labels, self._options)
            if earlier is None:
                self._labels.append(part.labels.map(_compact_copy))
            # A few targets are enough to tell that a loader shuffles its rows.
            targets = hash(repr(part.labels.y[:: len(part.labels) // 64 + 1].tolist()))
            signatures.append((part.table.n_rows, part.table.n_columns, part.n_kept, targets))
            if earlier is not None and earlier[number : number + 1] != signatures[-1:]:
                raise _changed(number)
            yield part
        if earlier is not None and len(signatures) < len(earlier):
            raise _changed(len(signatures))
        self._signatures = signatures


def _changed(number: int) -> ValueError:
    return ValueError(
        f"Batch {number} changed between two passes over the table. Give the same rows in the same "
        "order each time: no shuffling, and no file that is still being written."
    )
