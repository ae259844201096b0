"""Each trainer's share of the training rows and of the validation sets.

The client decides who gets which partitions, and a trainer joins its own.
"""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Client, Future

from gputree.data.binning.binner import with_columns, with_rows
from gputree.data.cautions import check_row_order
from gputree.data.labels.record import Labels, check_labels, concatenate
from gputree.data.parts import Plan
from gputree.data.shard import WHOLE_TABLE, Shard
from gputree.data.training_data import TrainingData
from gputree.distributed._cluster import task_key
from gputree.distributed._partitions import (
    Partitions,
    check_lengths,
    equal_runs,
    join,
    labels_of,
    n_rows_of,
    partition,
    rows_of,
)
from gputree.estimators._boosting.eval_sets import ValidationRows, suffix_of
from gputree.kernels import devices
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array


class Share(NamedTuple):
    """Some partitions of a table. Dask turns the futures into their results for the trainer."""

    bounds: np.ndarray  # of all the table's partitions
    parts: list[int]
    X: list[Any]  # For the training rows, these are bins.
    labels: list[Any]

    def shard(self, communicator: Communicator) -> Shard:
        if not communicator.is_distributed:
            return WHOLE_TABLE
        return Shard(communicator, self.bounds, self.parts)

    def joined_labels(self, communicator: Communicator) -> Labels:
        labels = self.labels[0] if len(self.labels) == 1 else concatenate(self.labels)
        return Labels.of(labels.present(), self.shard(communicator))


def share_of(partitions: Partitions, parts: list[int]) -> Share:
    X, labels, bounds = partitions
    return Share(bounds, parts, [X[i] for i in parts], [labels[i] for i in parts])


def assign(
    client: Client, futures: list[Future], sizes: np.ndarray, addresses: list[str]
) -> dict[str, list[int]]:
    """Each worker's partitions. One stays where it is, unless that worker has enough.

    Every worker gets some rows, if there are enough partitions. One of size 0 goes to a worker
    that has others.
    """
    holders = client.who_has(futures)
    loads = dict.fromkeys(addresses, 0)
    fair = sizes.sum() / len(loads)
    parts: dict[str, list[int]] = {address: [] for address in addresses}
    n_filled = np.count_nonzero(sizes)
    for turn, i in enumerate(np.argsort(-sizes, kind="stable").tolist()):
        allowed = [at for at in loads if sizes[i] or loads[at]] or addresses
        # The last partitions that have rows go to the workers that still have none.
        if 0 < n_filled - turn <= len(idle := [at for at in loads if not loads[at]]):
            allowed = idle
        near = [at for at in holders.get(futures[i].key, ()) if at in allowed]
        with_room = [at for at in near if loads[at] + sizes[i] / 2 <= fair]
        address = min(with_room or allowed, key=loads.__getitem__)
        loads[address] += sizes[i]
        parts[address].append(i)
    return {address: sorted(own) for address, own in parts.items()}


class ValidationSet:
    """A Dask collection stays in its partitions. A table in memory is cut into equal runs."""

    def __init__(
        self, client: Client, name: str, rows: ValidationRows, keeps_queries: bool
    ) -> None:
        self._client = client
        self._keeps_queries = keeps_queries
        self._X, labels = rows
        if labels.y is None:
            raise ValueError(f"y{suffix_of(name)} is None. Pass a target for each row.")
        self.partitions = None
        if dask.is_dask_collection(self._X):
            self.partitions = partition(client, self._X, labels, keeps_queries, suffix_of(name))
        else:
            self._labels = labels.map(partial(in_memory, client))
            check_lengths(self._labels.present(), n_rows_of(self._X), suffix_of(name))
            check_row_order(self._X, **self._labels.arguments(suffix_of(name)))

    def shares(self, addresses: list[str]) -> list[Share]:
        """One for each trainer, which may have no rows."""
        if self.partitions is None:
            return self._scattered(addresses)
        client = self._client
        X, labels, bounds = self.partitions
        shares = []
        for parts in assign(client, X, np.diff(bounds), addresses).values():
            share = share_of(self.partitions, parts)
            if not parts:  # Its table of no rows still has the columns.
                share.X.append(client.submit(_no_rows, X[0], key=task_key("cut")))
                share.labels.append(client.submit(labels_of, labels[0], 0, 0, key=task_key("cut")))
            shares.append(share)
        return shares

    def _scattered(self, addresses: list[str]) -> list[Share]:
        bounds = equal_runs(self._labels, n_rows_of(self._X), len(addresses), self._keeps_queries)
        shares = []
        for i, (address, run) in enumerate(zip(addresses, pairwise(bounds.tolist()), strict=True)):
            rows = [rows_of(self._X, slice(*run)), labels_of(self._labels, *run)]
            X, labels = self._client.scatter(rows, [address], hash=False)
            shares.append(Share(bounds, [i], [X], [labels]))
        return shares


def _no_rows(table: Any) -> Any:
    return rows_of(table, slice(0, 0)).copy()


def in_memory(client: Client, value: Any) -> Any:
    return client.compute(value, sync=True) if dask.is_dask_collection(value) else value


def training_data(
    plan: Plan, share: Share, communicator: Communicator, negative_weights: str | None
) -> TrainingData:
    """A trainer's rows. ``negative_weights`` is None if their labels are checked already.

    Bins that were made on a GPU stay there.
    """
    labels = share.joined_labels(communicator)
    if negative_weights is not None:
        labels = check_labels(labels, None, len(labels), devices.cpu(1), negative_weights)
    filled = [part for part in share.X if part.shape[1]]
    gpu = devices.gpu_of(filled[0])
    if gpu is None:
        backend = devices.cpu()
        bins = with_columns(plan.blank, _side_by_side(list(map(devices.to_host, filled))))
    else:
        backend = devices.cuda(gpu)
        own = [backend.upload(p) if isinstance(p, np.ndarray) else backend.adopt(p) for p in filled]
        with backend.current():
            bins = with_rows(backend, with_columns(plan.blank, _side_by_side(own)))
    return TrainingData(plan.schema, bins, backend, labels)


def _side_by_side(columns: list[Array]) -> Array:
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)


def validation_rows(
    shares: Mapping[str, Share], communicator: Communicator
) -> dict[str, ValidationRows]:
    return {name: (join(own.X), own.joined_labels(communicator)) for name, own in shares.items()}
