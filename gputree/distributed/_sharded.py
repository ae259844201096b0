"""Training with the rows left on their workers.

Every worker runs the estimator's ordinary fit on its own rows, and all-reduces the histograms and
the few other sums that a round needs. So all workers choose the same splits, and end with the same
model, whichever rows each one holds.
"""

import asyncio
import copy
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future, get_worker

from gputree.data.binning import with_columns
from gputree.data.dataset import Dataset
from gputree.data.parts import Plan
from gputree.data.shard import Shard
from gputree.data.training_data import TrainingData
from gputree.distributed._binning import BinnedPartitions
from gputree.distributed._cluster import WorkerLostError, on_worker, results, wait_for, workers
from gputree.distributed._communicator import DaskCommunicator, Mailbox
from gputree.ensemble.callbacks import History, progress_bar
from gputree.estimators.base import Estimator
from gputree.kernels import devices

_POLL_SECONDS = 0.02
_LOSS_NOTICE_SECONDS = 5  # for the scheduler to report a dead worker, after a peer has missed it


class _Setup:
    """What a worker needs besides its bins. It is no tuple, because Dask would look inside one."""

    def __init__(self, estimator: Estimator, plan: Plan, max_bins: int, ranges: np.ndarray) -> None:
        self.estimator = estimator
        self.plan = plan
        self.max_bins = max_bins
        self.ranges = ranges


class Progress(NamedTuple):
    n_rounds: int
    history: History


class ShardTrainer:
    """The actor on each worker. Its methods are coroutines, so it can answer while it trains."""

    def __init__(self, setup: _Setup, *columns: np.ndarray) -> None:
        self._setup = setup
        self._estimator = on_worker(setup.estimator)
        self._worker = get_worker()
        self._bins = with_columns(setup.plan.blank, np.concatenate(columns, axis=1))
        self._mailbox = Mailbox()
        self._progress = Progress(0, {})

    async def deliver(self, sender: int, array: np.ndarray) -> None:
        self._mailbox.of(sender).put(array)

    async def progress(self) -> Progress:
        return self._progress

    async def fit(self, rank: int, peers: Sequence[Any]) -> Estimator | None:
        fitted = await asyncio.to_thread(self._fit, rank, peers)
        return None if rank else fitted

    def _fit(self, rank: int, peers: Sequence[Any]) -> Estimator:
        plan = self._setup.plan
        data = TrainingData(plan.schema, self._bins, devices.cpu(), plan.y, plan.weights)
        communicator = DaskCommunicator(rank, peers, self._mailbox, self._is_wanted)
        data.shard = Shard(communicator, self._setup.ranges)
        dataset = Dataset._wrap(data, self._setup.max_bins)
        return self._estimator._fit(dataset, None, None, callbacks=(self._note_progress,))

    def _is_wanted(self) -> bool:
        """Dask drops an actor when its client releases it, or disconnects."""
        return self in list(self._worker.state.actors.values())

    def _note_progress(self, n_rounds: int, history: History) -> None:
        self._progress = Progress(n_rounds, {name: scores[-1:] for name, scores in history.items()})


def fit_sharded(
    client: Client, estimator: Estimator, partitioned: BinnedPartitions, max_bins: int
) -> Estimator:
    plan = partitioned.plan
    # This checks the labels, and gives any warning about the columns to the caller.
    estimator._tree_params(
        TrainingData(plan.schema, plan.blank, devices.cpu(), plan.y, plan.weights)
    )
    ranges = np.stack([plan.starts[:-1], plan.starts[1:]], axis=1)
    futures = [
        client.submit(
            ShardTrainer,
            client.scatter(_Setup(estimator, plan, max_bins, ranges[own]), [address], hash=False),
            *(partitioned.columns[i] for i in own),
            actor=True,
            workers=[address],
            allow_other_workers=True,
            pure=False,
        )
        for address, own in _assign_partitions(client, partitioned).items()
    ]
    try:
        with client.as_current():  # An actor's handle talks through the current client.
            actors = [copy.copy(actor) for actor in results(client, futures)]
        partitioned.columns.clear()  # The actors have their own copies.
        return _run(estimator, futures, actors)
    finally:
        for future in futures:
            future.release()


def _run(estimator: Estimator, futures: list[Future], actors: list[Any]) -> Estimator:
    """Start every worker's fit, and wait. A dead worker never answers, so ask the scheduler too."""
    replies = [actor.fit(rank, actors) for rank, actor in enumerate(actors)]
    with progress_bar(estimator.verbose, estimator._n_rounds) as show:
        while True:
            _check_alive(futures, actors)
            finished = [reply for reply in replies if reply.done()]
            try:
                fitted = [reply.result() for reply in finished]
                if estimator.verbose:
                    show(*actors[0].progress().result(_LOSS_NOTICE_SECONDS))
            except TimeoutError:
                continue
            except OSError:
                _check_alive(futures, actors, _LOSS_NOTICE_SECONDS)
                raise
            if len(finished) == len(replies):
                return fitted[0]
            time.sleep(_POLL_SECONDS)


def _check_alive(futures: list[Future], actors: list[Any], watch_seconds: float = 0) -> None:
    deadline = time.monotonic() + watch_seconds
    while True:
        for future, actor in zip(futures, actors, strict=True):
            if future.status != "finished":
                raise WorkerLostError(
                    f"The worker at {actor._address} was lost, with its share of the rows. "
                    "Training has stopped, and the estimator is unchanged. Fit again: any number "
                    "of workers gives the same model."
                )
        if time.monotonic() >= deadline:
            return
        time.sleep(_POLL_SECONDS)


def _assign_partitions(client: Client, partitioned: BinnedPartitions) -> dict[str, list[int]]:
    """Each worker's partitions. One stays where it was binned, unless that worker has enough."""
    wait_for(client, partitioned.columns)
    sizes = np.diff(partitioned.plan.starts)
    holders = client.who_has(partitioned.columns)
    filled = np.flatnonzero(sizes)
    loads = dict.fromkeys(workers(client), 0)
    fair = sizes.sum() / len(loads)
    addresses = {}
    for i in filled[np.argsort(-sizes[filled], kind="stable")]:
        near = [
            address for address in holders.get(partitioned.columns[i].key, ()) if address in loads
        ]
        with_room = [address for address in near if loads[address] + sizes[i] / 2 <= fair]
        addresses[i] = min(with_room or loads, key=loads.__getitem__)
        loads[addresses[i]] += sizes[i]
    used = [address for address, load in loads.items() if load]
    return {address: [int(i) for i in filled if addresses[i] == address] for address in used}
