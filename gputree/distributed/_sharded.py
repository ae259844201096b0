"""The client's side of training with the rows apart: starting the trainers, and starting again.

The binned partitions stay in the cluster as ordinary results, so Dask computes a dead worker's
again. The client keeps the finished rounds, and calls the user's callbacks.
"""

import copy
import logging
import time
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from distributed import Client, Future

from gputree.data.cautions import warn
from gputree.distributed._binning import BinnedPartitions, changed_partition, checksum
from gputree.distributed._channel import LOSS_NOTICE_SECONDS, TaskGroup, WorkerDied, check_alive
from gputree.distributed._cluster import (
    MAX_ATTEMPTS,
    WorkerLostError,
    released_on_error,
    results,
    task_key,
    workers,
)
from gputree.distributed._shares import Share, ValidationSet, assign, share_of
from gputree.distributed._trainer import Checkpoint, Question, Setup, train_shard
from gputree.ensemble.callbacks import progress_bar
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._trees.one_tree import DecisionTree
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
        validation: dict[str, ValidationSet],
        callbacks: list[Callable[..., object]],
        on_one_worker: bool,
    ) -> None:
        self._client = client
        self._estimator = copy.copy(estimator)
        self._validation = validation
        self._callbacks = callbacks
        self._on_one_worker = on_one_worker
        self._checkpoint = Checkpoint()
        self._checksums: dict[tuple[int, str], int] = {}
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
        with released_on_error() as tasks:
            try:
                partitioned = partition()
                self._wait_for_bins(partitioned)
                assigned = self._shares(partitioned)
                addresses |= assigned.keys()
                setup = self._setup(partitioned, max_bins)
                for rank, (address, shares) in enumerate(assigned.items()):
                    tasks.append(self._start_trainer(name, rank, address, setup, shares))
            except Exception as error:  # Dask reports a death in many ways.
                raise_if_from_signal(error)
                check_alive(client, addresses, LOSS_NOTICE_SECONDS * isinstance(error, _SYMPTOMS))
                raise
            trainers = TaskGroup(client, name, dict(zip(assigned, tasks, strict=True)))
            _introduce(trainers, list(assigned))
            return self._follow(trainers, next(iter(assigned)))

    def _wait_for_bins(self, partitioned: BinnedPartitions) -> None:
        """A partition that Dask has computed again must have the rows that it had before."""
        tables: dict[str, tuple[list[Future], ...]] = {}
        if partitioned.negative_weights is not None:  # A Dataset's rows come from the client.
            tables[""] = partitioned.partitions.labels, partitioned.partitions.X
        for name, own in self._validation.items():
            if own.partitions is not None:
                tables[f" of the set {name!r}"] = (own.partitions.labels,)
        futures = {
            (number, table): self._client.submit(checksum, *part, key=task_key("checksum"))
            for table, parts in tables.items()
            for number, part in enumerate(zip(*parts, strict=True))
        }
        with released_on_error() as tasks:
            tasks += futures.values()
            for part, found in zip(futures, results(self._client, tasks), strict=True):
                if self._checksums.setdefault(part, found) != found:
                    raise changed_partition(*part)

    def _shares(self, partitioned: BinnedPartitions) -> dict[str, list[Share]]:
        """For each worker that trains, its training rows and then those of each validation set."""
        partitions, sizes = partitioned.partitions, np.diff(partitioned.plan.starts)
        addresses = list(workers(self._client))[: 1 if self._on_one_worker else None]
        assigned = assign(self._client, partitions.X, sizes, addresses)
        shares = {at: [share_of(partitions, parts)] for at, parts in assigned.items() if parts}
        for validation in self._validation.values():
            for own, share in zip(shares.values(), validation.shares(list(shares)), strict=True):
                own.append(share)
        return shares

    def _setup(self, partitioned: BinnedPartitions, max_bins: int) -> Setup:
        return Setup(
            estimator=self._estimator,
            has_callbacks=bool(self._callbacks),
            seconds_left=None if self._deadline is None else self._deadline - time.monotonic(),
            checkpoint=self._checkpoint,
            plan=partitioned.plan,
            max_bins=max_bins,
            negative_weights=partitioned.negative_weights,
            validation_names=list(self._validation),
            is_alone=self._on_one_worker,
        )

    def _start_trainer(
        self, name: str, rank: int, address: str, setup: Setup, shares: list[Share]
    ) -> Future:
        """The setup is lost with its worker, so Dask cancels the task rather than run it again."""
        sent = self._client.scatter(setup, [address], hash=False)
        options = {"key": task_key("train"), "workers": [address], "retries": 0}
        return self._client.submit(train_shard, name, rank, sent, *map(tuple, shares), **options)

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
        for warning in outcome.warnings:
            warn(str(warning), type(warning))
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
