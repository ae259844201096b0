"""The client's side of training with the rows apart: starting the trainers, and starting again.

The binned partitions stay in the cluster as ordinary results, so Dask computes a dead worker's
again. The client keeps the finished rounds, and calls the user's callbacks.
"""

import copy
import logging
import time
import zlib
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker

from gputree.data.training_data import TrainingData
from gputree.distributed._binning import BinnedPartitions, changed_partition
from gputree.distributed._cluster import (
    MAX_ATTEMPTS,
    POLL_SECONDS,
    WorkerLostError,
    results,
    workers,
)
from gputree.distributed._trainer import Checkpoint, Message, Question, Setup, ShardTrainer
from gputree.ensemble.callbacks import Callback, progress_bar
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._trees.one_tree import DecisionTree
from gputree.kernels import devices
from gputree.kernels.layouts import Trees
from gputree.kernels.numba.interrupts import raise_if_from_signal

_LOSS_NOTICE_SECONDS = 5  # for the scheduler to report a dead worker, after a peer has missed it
# What a call to a dead worker may raise before the scheduler has reported it.
_SYMPTOMS = (OSError, RuntimeError, CancelledError, KilledWorker)
_log = logging.getLogger("gputree.distributed")


class _WorkerDied(Exception):
    """Its argument is the worker's address."""


class _CallbackFailed(Exception):
    """Carries the error of a user's callback past the checks for a dead worker."""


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
            except _CallbackFailed as failure:
                raise failure.args[0] from failure.args[0].__cause__
            except _WorkerDied as death:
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
        futures: list[Future] = []
        try:
            partitioned = partition()
            self._wait_for_bins(partitioned)
            assigned = _assign_partitions(client, partitioned, self._on_one_worker)
            addresses |= assigned.keys()
            for address, own in assigned.items():
                futures.append(self._start_trainer(partitioned, max_bins, address, own))
            with client.as_current():  # An actor's handle talks through the current client.
                actors = [copy.copy(actor) for actor in results(client, futures)]
            addresses = {actor._address for actor in actors}
            return self._follow(actors, addresses)
        except (_WorkerDied, _CallbackFailed):
            raise
        except Exception as error:  # Dask reports a lost actor in many ways, by version and moment.
            raise_if_from_signal(error)
            self._check_alive(addresses, _LOSS_NOTICE_SECONDS * isinstance(error, _SYMPTOMS))
            raise
        finally:
            client.cancel(futures)  # The trainers that are left then stop.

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

    def _start_trainer(
        self, partitioned: BinnedPartitions, max_bins: int, address: str, own: list[int]
    ) -> Future:
        starts = partitioned.plan.starts
        setup = Setup(
            estimator=self._estimator,
            fit_params=self._fit_params,
            has_callbacks=bool(self._callbacks),
            seconds_left=None if self._deadline is None else self._deadline - time.monotonic(),
            checkpoint=self._checkpoint,
            plan=partitioned.plan,
            max_bins=max_bins,
            ranges=None if self._on_one_worker else np.stack([starts[:-1], starts[1:]], 1)[own],
        )
        return self._client.submit(
            ShardTrainer,
            self._client.scatter(setup, [address], hash=False),
            *(partitioned.columns[i] for i in own),
            actor=True,
            workers=[address],
            allow_other_workers=True,
            pure=False,
        )

    def _follow(self, actors: list[Any], addresses: set[str]) -> Estimator:
        """Start every trainer, and handle the messages of rank 0 until all have finished."""
        replies = [actor.fit(rank, actors) for rank, actor in enumerate(actors)]
        with progress_bar(self._estimator.verbose, self._estimator._n_rounds) as show:
            while not all(reply.done() for reply in replies):
                self._handle(self._wait(actors[0].messages(), addresses), actors[0], show)
                for reply in replies:
                    if reply.done():
                        reply.result()  # The others would wait for ever for a trainer that failed.
                self._check_alive(addresses)
            self._handle(self._wait(actors[0].messages(), addresses), actors[0], show)
        fitted, *_ = [reply.result() for reply in replies]
        return fitted

    def _handle(self, messages: list[Message], first: Any, show: Callback) -> None:
        for message in messages:
            if isinstance(message, Trees):
                self._checkpoint.rounds.append(message)
            elif isinstance(message, Question):
                self._checkpoint.answers.append(stops := self._call_back(message))
                first.answer(stops)
            else:
                show(message.n_rounds, message.history)

    def _call_back(self, question: Question) -> bool:
        try:
            # Every callback is called, even after one has asked to stop.
            answers = [ask(question.round_number, dict(question.scores)) for ask in self._callbacks]
            return any(answers)
        except Exception as error:
            raise _CallbackFailed(error) from None

    def _wait(self, reply: Any, addresses: set[str]) -> Any:
        """A dead worker never answers, so ask the scheduler meanwhile."""
        while True:
            try:
                return reply.result(POLL_SECONDS)
            except TimeoutError as error:
                raise_if_from_signal(error)
                self._check_alive(addresses)

    def _check_alive(self, addresses: Collection[str], watch_seconds: float = 0) -> None:
        deadline = time.monotonic() + watch_seconds
        while not (lost := set(addresses) - self._client.nthreads().keys()):
            if time.monotonic() >= deadline:
                return
            time.sleep(POLL_SECONDS / 10)
        raise _WorkerDied(min(lost))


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
