"""The client's side of training with the rows apart: starting the trainers, and starting again.

The binned partitions stay in the cluster as ordinary results, so Dask computes a dead worker's
again. The client keeps the finished rounds, and calls the user's callbacks.
"""

import copy
import logging
import time
import uuid
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Client, Future

from gputree.data.training_data import TrainingData
from gputree.distributed._binning import BinnedPartitions, changed_partition
from gputree.distributed._channel import LOSS_NOTICE_SECONDS, TaskGroup, WorkerDied, check_alive
from gputree.distributed._cluster import (
    MAX_ATTEMPTS,
    WorkerLostError,
    cancelled_at_exit,
    results,
    task_key,
    workers,
)
from gputree.distributed._trainer import Checkpoint, Question, Setup, train_shard
from gputree.ensemble.callbacks import progress_bar
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.kernels import devices
from gputree.kernels.layouts import Trees
from gputree.kernels.numba.interrupts import raise_if_from_signal

# What a call to a dead worker may raise before the scheduler has reported it.
_SYMPTOMS = (OSError, RuntimeError)
_log = logging.getLogger("gputree.distributed")


class ShardedFit:
    """One fit, over as many attempts as the deaths of workers make necessary.

    With ``on_one_worker``, a single trainer gets every partition.
    """

    def __init__(
        self,
        client: Client,
        estimator: Any,
        fit_params: dict[str, Any],
        callbacks: list[Callable[..., object]],
        on_one_worker: bool,
    ) -> None:
        self._client = client
        self._estimator = copy.copy(estimator)
        self._fit_params = fit_params
        self._callbacks = callbacks
        self._on_one_worker = on_one_worker
        self._checkpoint = Checkpoint()
        self._checksums: list[int] | None = None
        self._deadline = None
        # A fit in rounds has one deadline for all attempts. Any other starts afresh.
        if estimator.max_time and not (on_one_worker or isinstance(estimator, DecisionTree)):
            self._deadline = time.monotonic() + estimator.max_time
            self._estimator.max_time = None

    def run(self, partition: Callable[[], BinnedPartitions], max_bins: int) -> Estimator:
        """``partition`` is called for each attempt, since it may have to send the bins again."""
        rounds = self._checkpoint.rounds
        n_failures = 0
        while True:
            n_earlier = len(rounds)
            try:
                return self._attempt(partition, max_bins)
            except WorkerDied as death:
                address = death.args[0]
            n_failures = 1 if len(rounds) > n_earlier else n_failures + 1
            if n_failures == MAX_ATTEMPTS:
                raise WorkerLostError(
                    f"Workers were lost {n_failures} times with no round finished in between, "
                    f"lastly the one at {address}. The estimator is unchanged. Their logs should "
                    "say why; if they ran out of memory, add workers."
                )
            _log.warning("Lost the worker at %s. Training goes on without it.", address)

    def _attempt(self, partition: Callable[[], BinnedPartitions], max_bins: int) -> Estimator:
        client = self._client
        addresses = set(workers(client))
        name = uuid.uuid4().hex
        with cancelled_at_exit(client) as tasks:
            try:
                partitioned = partition()
                self._wait_for_bins(partitioned)
                assigned = _assign_partitions(client, partitioned, self._on_one_worker)
                addresses |= assigned.keys()
                for rank, (address, own) in enumerate(assigned.items()):
                    setup = self._setup(partitioned, max_bins, own)
                    columns = [partitioned.columns[i] for i in own]
                    tasks.append(self._start_trainer(name, rank, address, setup, columns))
            except Exception as error:  # Dask reports a death in many ways.
                raise_if_from_signal(error)
                check_alive(client, addresses, LOSS_NOTICE_SECONDS * isinstance(error, _SYMPTOMS))
                raise
            trainers = TaskGroup(client, name, dict(zip(assigned, tasks, strict=True)))
            _introduce(trainers, list(assigned))
            return self._follow(trainers, next(iter(assigned)))

    def _wait_for_bins(self, partitioned: BinnedPartitions) -> None:
        """A partition that Dask has computed again must have the bins that it had before."""
        if self._checksums is None:  # This checks the labels, and warns the caller about columns.
            schema, blank, labels, _ = partitioned.plan
            data = TrainingData(schema, blank, devices.cpu(), labels)
            self._estimator._check_outputs(self._estimator._as_trained(data))
            self._estimator._tree_params(data)
        if not partitioned.labels:  # The bins come from the client's Dataset.
            self._checksums = []
            return
        futures = self._client.map(_checksum, partitioned.columns, pure=False)
        checksums = list(results(self._client, futures))
        for number, checksum in enumerate(self._checksums or ()):
            if checksums[number] != checksum:
                raise changed_partition(number)
        self._checksums = checksums

    def _setup(self, partitioned: BinnedPartitions, max_bins: int, own: list[int]) -> Setup:
        starts = partitioned.plan.starts
        return Setup(
            estimator=self._estimator,
            fit_params=self._fit_params,
            has_callbacks=bool(self._callbacks),
            seconds_left=None if self._deadline is None else self._deadline - time.monotonic(),
            checkpoint=self._checkpoint,
            plan=partitioned.plan,
            max_bins=max_bins,
            ranges=None if self._on_one_worker else np.stack([starts[:-1], starts[1:]], 1)[own],
        )

    def _start_trainer(
        self, name: str, rank: int, address: str, setup: Setup, parts: list[Future]
    ) -> Future:
        """The setup is lost with its worker, so Dask cancels the task rather than run it again."""
        sent = self._client.scatter(setup, [address], hash=False)
        options = {"key": task_key("train"), "workers": [address], "retries": 0}
        return self._client.submit(train_shard, name, rank, sent, *parts, **options)

    def _follow(self, trainers: TaskGroup, first: str) -> Estimator:
        """Handle the messages of rank 0, which is at ``first``, until all have finished."""
        with progress_bar(self._estimator.verbose, self._estimator._n_rounds) as show:
            while not trainers.has_finished():
                for message in trainers.collect([first]).get(first, ()):
                    if isinstance(message, Trees):
                        self._checkpoint.rounds.append(message)
                    elif isinstance(message, Question):
                        self._checkpoint.answers.append(stops := self._call_back(message))
                        trainers.answer([first], stops)
                    else:
                        show(message.n_rounds, message.history)
            outcome = trainers.result(first)
            if outcome.progress:
                show(outcome.progress.n_rounds, outcome.progress.history)
        return outcome.fitted

    def _call_back(self, question: Question) -> bool:
        # Every callback is called, even after one has asked to stop.
        answers = [ask(question.round_number, dict(question.scores)) for ask in self._callbacks]
        return any(answers)


def _introduce(trainers: TaskGroup, workers_by_rank: list[str]) -> None:
    """Wait until every trainer has started, and tell each one where the others listen."""
    addresses: dict[str, str] = {}
    while waiting := [worker for worker in workers_by_rank if worker not in addresses]:
        addresses |= {at: said[0] for at, said in trainers.collect(waiting).items() if said}
    trainers.answer(workers_by_rank, [addresses[worker] for worker in workers_by_rank])


def _checksum(bins: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(bins).reshape(-1).data)


def _assign_partitions(
    client: Client, partitioned: BinnedPartitions, on_one_worker: bool
) -> dict[str, list[int]]:
    """Each worker's partitions. One stays where it was binned, unless that worker has enough."""
    sizes = np.diff(partitioned.plan.starts)
    holders = client.who_has(partitioned.columns)
    filled = np.flatnonzero(sizes)
    loads = dict.fromkeys(list(workers(client))[: 1 if on_one_worker else None], 0)
    fair = sizes.sum() / len(loads)
    addresses = {}
    for i in filled[np.argsort(-sizes[filled], kind="stable")]:
        near = holders.get(partitioned.columns[i].key, ())
        with_room = [at for at in near if at in loads and loads[at] + sizes[i] / 2 <= fair]
        addresses[i] = min(with_room or loads, key=loads.__getitem__)
        loads[addresses[i]] += sizes[i]
    used = [address for address, load in loads.items() if load]
    return {address: [int(i) for i in filled if addresses[i] == address] for address in used}
