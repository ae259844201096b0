"""Binning the partitions of a Dask collection where they are."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future

from gputree.data.binning.binner import with_columns
from gputree.data.dataset import Dataset
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import host_array
from gputree.data.parts import Part, Plan, joined_labels, own_bins, plan_bins, survey
from gputree.data.row_errors import RowError
from gputree.data.stored import Content
from gputree.data.training_data import BinningOptions
from gputree.distributed._cluster import released_on_error, results, task_key, workers
from gputree.distributed._partitions import Partitions, check_lengths, equal_runs, labels_of
from gputree.kernels import devices
from gputree.kernels.layouts import Array


class BinnedPartitions(NamedTuple):
    """A binned table in a cluster."""

    plan: Plan
    partitions: Partitions  # whose X are bins, [features, rows that have weight]
    n_outputs: int
    negative_weights: str | None  # None for the checked labels of a ``Dataset``


def bin_partitions(
    client: Client, partitions: Partitions, options: BinningOptions
) -> BinnedPartitions:
    X, labels, bounds = partitions

    def submit(function: Callable[[Part], Any], step: str) -> list[Future]:
        # Inside a ``partial``, Dask takes no text among the markers for the key of a task.
        task = partial(_on_part, function, options, bounds)
        return client.map(task, range(len(X)), X, labels, key=f"gputree_{step}", pure=False)

    def visit(summarise: Callable[[Part], Any]) -> Iterable[Any]:
        with released_on_error() as tasks:
            tasks += submit(summarise, "summarise")
            yield from results(client, tasks)

    with released_on_error() as futures:
        futures += X + labels
        surveyed = survey(visit, options)
        plan = plan_bins(visit, surveyed, options, devices.thread_count(None))
    binned = partitions._replace(X=submit(partial(_bin, plan), "bin"))
    return BinnedPartitions(plan, binned, surveyed.n_outputs, options.negative_weights)


def _on_part(
    function: Callable[[Part], Any],
    options: BinningOptions,
    bounds: np.ndarray,
    number: int,
    X: Any,
    labels: Labels,
) -> Any:
    try:
        part = Part(number, X, Labels(labels.y, labels.weight), options)
    except RowError as error:
        raise RowError(error.row + bounds[number], error.template) from None
    return function(part)


def _bin(plan: Plan, part: Part) -> Array:
    if part.n_kept != plan.starts[part.number + 1] - plan.starts[part.number]:
        raise changed_partition(part.number)
    return own_bins(part, plan)


def changed_partition(number: int, table: str = "") -> ValueError:
    return ValueError(
        f"Partition {number}{table} came out differently when Dask computed it again. Seed "
        "whatever is random in it."
    )


def checksum(labels: Labels, bins: Array | None = None) -> int:
    """Of a partition. Bins on a GPU stay there, and a weighted sum stands for each feature's."""
    arrays = list(labels.present().values())
    if bins is not None and (gpu := devices.gpu_of(bins)) is not None:
        backend = devices.cuda(gpu)
        with backend.current():
            odd = backend.upload(np.arange(1, 2 * bins.shape[1], 2))
            arrays.append(np.array([int((column * odd).sum()) for column in bins]))
    elif bins is not None:
        arrays.append(bins)
    total = 0
    for array in arrays:
        array = np.array(list(map(str, array.flat))) if array.dtype.kind in "OT" else array
        total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, total)
    return total


def whole_table(client: Client, binned: BinnedPartitions, options: BinningOptions) -> Future:
    """A task that joins the binned partitions into a ``Dataset``."""
    join = partial(_join, binned.plan, options)
    return client.submit(join, *binned.partitions[:2], key=task_key("table"))


def _join(plan: Plan, options: BinningOptions, columns: Any, labels: list[Labels]) -> Dataset:
    bins = with_columns(plan.blank, np.concatenate(list(map(devices.to_host, columns)), axis=1))
    return Dataset._of(Content(plan.schema, bins, joined_labels(labels, options)), options.max_bins)


def scatter_rows(client: Client, dataset: Dataset, keeps_queries: bool) -> BinnedPartitions:
    """Send a table that is binned already, as an equal run of rows for each worker."""
    data = dataset._binned
    bins, labels = data.columns(), data.given_on_host
    check_lengths(labels.present(), len(labels), "")  # Only a booster checks the offset.
    if labels.offset is not None:
        labels = replace(labels, offset=host_array(labels.offset))
    bounds = equal_runs(labels, len(labels), len(workers(client)), keeps_queries)
    starts = bounds if data.kept is None else np.searchsorted(data.kept, bounds)
    parts = [bins.by_column[:, start:stop].copy() for start, stop in pairwise(starts)]
    columns = client.scatter(parts, hash=False)
    holders = client.who_has(columns)
    own_labels = [
        client.scatter([labels_of(labels, *rows)], list(holders[part.key]), hash=False)[0]
        for part, rows in zip(columns, pairwise(bounds.tolist()), strict=True)
    ]
    plan = Plan(data.schema, with_columns(bins, bins.by_column[:, :0].copy()), starts)
    return BinnedPartitions(plan, Partitions(columns, own_labels, bounds), data.n_outputs, None)
