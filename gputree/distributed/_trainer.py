"""A worker's side of training with the rows apart.

Every worker runs the estimator's ordinary fit on its own rows, and all-reduces the histograms and
the few other sums that a round needs. So all workers choose the same splits, and end with the same
model, whichever rows each one holds. Rank 0 sends the client each round's trees.

To go on after a death, new trainers start the same fit again, but take the trees of the finished
rounds from a checkpoint. Raw scores, row weights and validation scores are then rebuilt by the
operations that first made them, so the rest of the fit has the same bits.
"""

import asyncio
import copy
import queue
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from distributed import Status, get_worker

from gputree.data.binning.binner import with_columns
from gputree.data.dataset import Dataset
from gputree.data.parts import Plan
from gputree.data.shard import Shard
from gputree.data.training_data import TrainingData
from gputree.distributed._cluster import POLL_SECONDS, on_worker
from gputree.distributed._communicator import DaskCommunicator, Mailbox
from gputree.ensemble.callbacks import Deadline, History
from gputree.estimators._core.estimator import Estimator
from gputree.kernels import devices
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.layouts import Trees

# These are dataclasses, because Dask would look inside a tuple.


@dataclass
class Checkpoint:
    """What the client keeps of a fit."""

    rounds: list[Trees] = field(default_factory=list)
    answers: list[bool] = field(default_factory=list)  # of the user's callbacks, a round each


@dataclass
class Setup:
    """What a worker needs besides its bins."""

    estimator: Estimator
    fit_params: dict[str, Any]
    has_callbacks: bool
    seconds_left: float | None  # of ``max_time``
    checkpoint: Checkpoint
    plan: Plan
    max_bins: int
    ranges: np.ndarray | None  # this worker's rows, or None if it is given the whole table


@dataclass
class Progress:
    n_rounds: int
    history: History


@dataclass
class Question:
    """The arguments for the user's callbacks. The fit waits for their answer."""

    round_number: int
    scores: dict[str, float]


Message = Trees | Progress | Question


class _RecordedShard(Shard):
    """Replays the rounds of a checkpoint, and passes each later round to ``record``."""

    def __init__(
        self, communicator: Communicator, setup: Setup, record: Callable[[Trees], None]
    ) -> None:
        super().__init__(communicator, setup.ranges)
        self.unplayed = deque(setup.checkpoint.rounds)
        self.is_recording = setup.ranges is not None  # A lone trainer starts afresh.
        self._record = record

    def grow_round(self, grow: Callable[[], Trees]) -> Trees:
        if self.unplayed:
            return copy.deepcopy(self.unplayed.popleft())
        trees = grow()
        if self.is_recording:
            self._record(copy.deepcopy(trees))
        return trees


class ShardTrainer:
    """The actor on each worker. Its methods are coroutines, so it can answer while it trains."""

    def __init__(self, setup: Setup, *columns: np.ndarray) -> None:
        self._setup = setup
        self._estimator = on_worker(setup.estimator)
        self._worker = get_worker()
        self._bins = with_columns(setup.plan.blank, np.concatenate(columns, axis=1))
        self._mailbox = Mailbox()
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[bool] = queue.SimpleQueue()

    async def deliver(self, sender: int, array: np.ndarray) -> None:
        self._mailbox.of(sender).put(array)

    async def messages(self) -> list[Message]:
        """All that has happened since the last call. It waits a while for the first."""
        found = []
        with suppress(queue.Empty):
            found.append(await asyncio.to_thread(self._outbox.get, timeout=POLL_SECONDS))
            while True:
                found.append(self._outbox.get_nowait())
        return [message for message in found if message is not None]

    async def answer(self, stops: bool) -> None:
        self._answers.put(stops)

    async def fit(self, rank: int, peers: Sequence[Any]) -> Estimator | None:
        try:
            fitted = await asyncio.to_thread(self._fit, rank, peers)
        finally:
            self._outbox.put(None)  # This ends the wait in ``messages``.
        return None if rank else fitted

    def _fit(self, rank: int, peers: Sequence[Any]) -> Estimator:
        setup = self._setup
        plan = setup.plan
        links = DaskCommunicator(rank, peers, self._mailbox, self._is_wanted)
        record = (lambda trees: None) if rank else self._outbox.put
        shard = _RecordedShard(LOCAL if setup.ranges is None else links, setup, record)
        data = TrainingData(plan.schema, self._bins, devices.cpu(), plan.labels)
        data.shard = shard
        deadline = None
        if setup.seconds_left is not None:
            deadline = Deadline(time.monotonic() + setup.seconds_left, shard.communicator)
        earlier_answers = deque(setup.checkpoint.answers)

        def after_round(n_rounds: int, history: History) -> bool:
            links.check_wanted()
            if shard.unplayed:  # No deadline may cost rounds that were finished in time.
                return False
            if not rank:
                latest = {name: scores[-1:] for name, scores in history.items()}
                self._outbox.put(Progress(n_rounds, latest))
            if deadline is None or not deadline(n_rounds, history):
                return False
            shard.is_recording = False  # A replay must run out of time at the same round.
            return True

        def ask_client(round_number: int, scores: dict[str, float]) -> bool:
            if rank:
                return False
            if earlier_answers:
                return earlier_answers.popleft()
            self._outbox.put(Question(round_number, scores))
            return links.take(self._answers)

        estimator = self._estimator
        vars(estimator)["_loop_callbacks"] = (after_round,)
        if setup.has_callbacks:
            estimator.set_params(callbacks=[ask_client])
        estimator.fit(Dataset._wrap(data, setup.max_bins), **setup.fit_params)
        return setup.estimator._unfitted_copy()._take_over(estimator)

    def _is_wanted(self) -> bool:
        """Dask drops an actor when its client releases it or disconnects, but not on closing."""
        is_closed = self._worker.status in (Status.closing, Status.closed, Status.failed)
        return not is_closed and self in list(self._worker.state.actors.values())
