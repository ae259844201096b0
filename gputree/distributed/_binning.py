"""Binning the partitions of a Dask collection where they are."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future

from gputree.data.binning.binner import with_columns
from gputree.data.dataset import Dataset
from gputree.data.labels.record import ARGUMENTS, Labels, concatenate
from gputree.data.parts import Part, Plan, bin_part, empty_columns, joined_labels, plan_bins
from gputree.data.stored import Content
from gputree.data.training_data import BinningOptions
from gputree.distributed._cluster import results, wait_for, workers
from gputree.kernels import devices
from gputree.kernels.layouts import BinnedData
from gputree.model.schema import Schema


class BinnedPartitions(NamedTuple):
    """A binned table in a cluster. Part ``i`` of the plan has its bins in ``columns[i]``."""

    plan: Plan
    columns: list[Future]  # of [features, rows]
    labels: list[Future]  # of each part's ``Labels``, from which Dask can start again


def bin_collection(
    client: Client, X: Any, given: Labels, options: BinningOptions
) -> BinnedPartitions:
    if not dask.is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
        raise TypeError(
            f"X must be a 2D Dask array, a Dask data frame or a Dataset, not this "
            f"{type(X).__name__}. For a table in memory, call the estimator's own fit."
        )
    if given.y is None:
        raise ValueError("y is None. Pass a target for each row of X.")
    blocks, sizes = _computed(client, X)
    fields = {
        name: _aligned(client, vector, sizes, ARGUMENTS[name])
        for name, vector in given.present().items()
    }
    labels = [
        client.submit(Labels, pure=False, **{name: parts[i] for name, parts in fields.items()})
        for i in range(len(blocks))
    ]

    def submit(function: Callable[[Part], Any]) -> list[Future]:
        # Inside a ``partial``, Dask takes no text among the markers for the key of a task.
        task = partial(_on_part, function, options)
        return client.map(task, range(len(blocks)), blocks, labels, pure=False)

    def visit(summarise: Callable[[Part], Any]) -> Iterable[Any]:
        return results(client, submit(summarise))

    plan = plan_bins(visit, options, devices.thread_count(None))
    columns = submit(partial(_bin, plan.schema, plan.blank, plan.starts))
    return BinnedPartitions(plan, columns, labels)


def _computed(client: Client, collection: Any) -> tuple[list[Future], list[int]]:
    """Each partition, and its rows."""
    if isinstance(collection, da.Array) and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    partitions = client.compute(list(np.ravel(np.array(collection.to_delayed(), object))))
    wait_for(client, sizes := client.map(lambda part: part.shape[0], partitions, pure=False))
    return partitions, client.gather(sizes)


def _aligned(client: Client, vector: Any, sizes: list[int], name: str) -> list[Future]:
    """A vector cut as X is. Dask may partition even two selections of one frame differently."""
    if not dask.is_dask_collection(vector):
        vector = da.from_array(np.atleast_1d(vector), chunks=-1, name=False)
    partitions, its_sizes = _computed(client, vector)
    if sum(its_sizes) != sum(sizes):
        raise ValueError(
            f"X has {sum(sizes):,} rows and {name} has {sum(its_sizes):,}. Give one for each row."
        )
    bounds = np.cumsum([0, *its_sizes])
    aligned = []
    for start, stop in pairwise(np.cumsum([0, *sizes]).tolist()):
        first = min(int(np.searchsorted(bounds, start, "right")), len(partitions)) - 1
        last = max(int(np.searchsorted(bounds, stop)), first + 1)
        rows = slice(start - int(bounds[first]), stop - int(bounds[first]))
        cut = partial(_cut, name, rows)
        aligned.append(client.submit(cut, *partitions[first:last], pure=False))
    return aligned


def _cut(name: str, rows: slice, *partitions: Any) -> np.ndarray:
    arrays = [devices.to_host(partition) for partition in partitions]
    if any(np.ma.is_masked(array) for array in arrays):
        raise ValueError(f"{name} has masked values. Drop those rows.")
    values = concatenate([Labels(np.asarray(array)) for array in arrays]).y[rows]
    return values[:, 0] if values.shape[1:] == (1,) else values


def _on_part(
    function: Callable[[Part], Any], options: BinningOptions, number: int, X: Any, labels: Labels
) -> Any:
    return function(Part(number, X, labels, options))


def _bin(schema: Schema, blank: BinnedData, starts: np.ndarray, part: Part) -> np.ndarray:
    if part.n_kept != starts[part.number + 1] - starts[part.number]:
        raise changed_partition(part.number)
    bins = empty_columns(blank, part.n_kept)
    bin_part(part, schema, bins, 0, n_jobs=1)
    return bins.by_column


def changed_partition(number: int) -> ValueError:
    return ValueError(
        f"Partition {number} came out differently when Dask computed it again. Seed whatever is "
        "random in it."
    )


def whole_table(client: Client, partitioned: BinnedPartitions, options: BinningOptions) -> Future:
    """A task that joins the binned partitions into a ``Dataset``."""
    join = partial(_join, partitioned.plan.schema, partitioned.plan.blank, options)
    return client.submit(join, partitioned.columns, partitioned.labels, pure=False)


def _join(
    schema: Schema, blank: BinnedData, options: BinningOptions, columns: Any, labels: list[Labels]
) -> Dataset:
    bins = with_columns(blank, np.concatenate(columns, axis=1))
    return Dataset._of(Content(schema, bins, joined_labels(labels, options)), options.max_bins)


def scatter_rows(client: Client, dataset: Dataset) -> BinnedPartitions:
    """Send a table that is binned already, as an equal run of rows for each worker."""
    data = dataset._binned
    bins = data.columns()
    n_workers = len(workers(client))
    starts = np.arange(n_workers + 1) * data.n_rows // n_workers
    parts = [bins.by_column[:, start:stop].copy() for start, stop in pairwise(starts)]
    columns = client.scatter(parts, hash=False)
    blank = with_columns(bins, bins.by_column[:, :0].copy())
    plan = Plan(data.schema, blank, data.given_on_host, starts)
    return BinnedPartitions(plan, columns, [])
