"""A worker's side of training with the rows apart.

Every worker runs the estimator's ordinary fit on its own rows, and all-reduces the histograms and
the few other sums that a round needs. So all workers choose the same splits, and end with the same
model, whichever rows each one holds. Rank 0 sends the client each round's trees.

To go on after a death, new trainers start the same fit again, but take the trees of the finished
rounds from a checkpoint. Raw scores, row weights and validation scores are then rebuilt by the
operations that first made them, so the rest of the fit has the same bits.
"""

import copy
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from distributed import secede

from gputree.data.binning.binner import with_columns
from gputree.data.dataset import Dataset
from gputree.data.parts import Plan
from gputree.data.shard import Shard
from gputree.data.training_data import TrainingData
from gputree.distributed._channel import Channel
from gputree.distributed._cluster import RunningTask, on_worker
from gputree.distributed._communicator import DaskCommunicator
from gputree.distributed._links import Links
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


@dataclass
class Outcome:
    fitted: Estimator
    progress: Progress | None  # after the last round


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


def train_shard(name: str, rank: int, setup: Setup, *columns: np.ndarray) -> Outcome | None:
    """The task on each worker. ``name`` identifies the attempt, and rank 0 returns the outcome."""
    # The tasks wait for each other, so two fits that each held some workers' only thread would
    # never end. Besides, adaptive scaling never closes the worker of a task that has seceded.
    secede()
    task = RunningTask()
    with Channel(name, task) as channel, Links(name, rank, task) as links:
        addresses = channel.ask(links.listen())
        communicator = LOCAL if setup.ranges is None else DaskCommunicator(links, addresses)
        outcome = _Trainer(setup, task, communicator, None if rank else channel).fit(columns)
    return None if rank else outcome


class _Trainer:
    """The estimator's fit on one worker. Only rank 0 has a ``client`` to report to."""

    def __init__(
        self, setup: Setup, task: RunningTask, communicator: Communicator, client: Channel | None
    ) -> None:
        self._setup = setup
        self._task = task
        self._client = client
        self._shard = _RecordedShard(communicator, setup, self._tell)
        self._earlier_answers = deque(setup.checkpoint.answers)
        self._progress: Progress | None = None
        self._deadline = None
        if setup.seconds_left is not None:
            self._deadline = Deadline(time.monotonic() + setup.seconds_left, communicator)

    def fit(self, columns: tuple[np.ndarray, ...]) -> Outcome:
        setup = self._setup
        plan = setup.plan
        bins = with_columns(plan.blank, np.concatenate(columns, axis=1))
        data = TrainingData(plan.schema, bins, devices.cpu(), plan.labels)
        data.shard = self._shard
        estimator = on_worker(setup.estimator, self._after_round)
        if setup.has_callbacks:
            estimator.set_params(callbacks=[self._ask_client])
        estimator.fit(Dataset._wrap(data, setup.max_bins), **setup.fit_params)
        return Outcome(setup.estimator._unfitted_copy()._take_over(estimator), self._progress)

    def _tell(self, message: Message) -> None:
        if self._client:
            self._client.tell(message)

    def _after_round(self, n_rounds: int, history: History) -> bool:
        self._task.check_wanted()
        if self._shard.unplayed:  # No deadline may cost rounds that were finished in time.
            return False
        self._progress = Progress(n_rounds, {name: scores[-1:] for name, scores in history.items()})
        self._tell(self._progress)
        if self._deadline is None or not self._deadline(n_rounds, history):
            return False
        self._shard.is_recording = False  # A replay must run out of time at the same round.
        return True

    def _ask_client(self, round_number: int, scores: dict[str, float]) -> bool:
        if self._client is None:
            return False
        if self._earlier_answers:
            return self._earlier_answers.popleft()
        return self._client.ask(Question(round_number, scores))
