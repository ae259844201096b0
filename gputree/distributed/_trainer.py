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

from distributed import secede

from gputree.data.cautions import collecting_warnings
from gputree.data.dataset import Dataset
from gputree.data.labels.record import Labels
from gputree.data.parts import Plan
from gputree.data.shard import Shard
from gputree.distributed._channel import Channel
from gputree.distributed._cluster import RunningTask, on_worker
from gputree.distributed._communicator import DaskCommunicator
from gputree.distributed._links import Links
from gputree.distributed._shares import Share, training_data, validation_rows
from gputree.ensemble.callbacks import Deadline, History
from gputree.estimators._boosting.booster import Boosted, FitExtras
from gputree.estimators._core.estimator import Estimator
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
    """What a worker needs besides its rows."""

    estimator: Estimator
    has_callbacks: bool
    seconds_left: float | None  # of ``max_time``
    checkpoint: Checkpoint
    plan: Plan
    max_bins: int
    negative_weights: str | None  # as in ``BinnedPartitions``
    validation_names: list[str]
    is_alone: bool  # whether one worker is given the whole table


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
    warnings: list[Warning]


class _RecordedShard(Shard):
    """Replays the rounds of a checkpoint, and passes each later round to ``record``."""

    def __init__(
        self,
        communicator: Communicator,
        setup: Setup,
        parts: list[int],
        record: Callable[[Trees], None],
    ) -> None:
        super().__init__(communicator, None if setup.is_alone else setup.plan.starts, parts)
        self.unplayed = deque(setup.checkpoint.rounds)
        self.is_recording = not setup.is_alone  # A lone trainer starts afresh.
        self._record = record

    def grow_round(self, grow: Callable[[], Trees]) -> Trees:
        if self.unplayed:
            return copy.deepcopy(self.unplayed.popleft())
        trees = grow()
        if self.is_recording:
            self._record(copy.deepcopy(trees))
        return trees


def train_shard(name: str, rank: int, setup: Setup, *shares: tuple[Any, ...]) -> Outcome | None:
    """The task on each worker. ``name`` identifies the attempt, and rank 0 returns the outcome.

    ``shares`` are the fields of a ``Share`` of the training rows, and then of each validation set.
    """
    # The tasks wait for each other, so two fits that each held some workers' only thread would
    # never end. Besides, adaptive scaling never closes the worker of a task that has seceded.
    secede()
    task = RunningTask()
    with Channel(name, task) as channel, Links(name, rank, task) as links:
        addresses = channel.ask(links.listen())
        communicator = LOCAL if setup.is_alone else DaskCommunicator(links, addresses)
        rows, *validation = (Share(*fields) for fields in shares)
        trainer = _Trainer(setup, rows.parts, task, communicator, None if rank else channel)
        outcome = trainer.fit(rows, validation)
    return None if rank else outcome


class _Trainer:
    """The estimator's fit on one worker. Only rank 0 has a ``client`` to report to."""

    def __init__(
        self,
        setup: Setup,
        parts: list[int],
        task: RunningTask,
        communicator: Communicator,
        client: Channel | None,
    ) -> None:
        self._setup = setup
        self._task = task
        self._client = client
        self._shard = _RecordedShard(communicator, setup, parts, self._tell)
        self._earlier_answers = deque(setup.checkpoint.answers)
        self._progress: Progress | None = None
        self._deadline = None
        if setup.seconds_left is not None:
            self._deadline = Deadline(time.monotonic() + setup.seconds_left, communicator)

    def fit(self, rows: Share, validation: list[Share]) -> Outcome:
        setup, communicator = self._setup, self._shard.communicator
        data = training_data(setup.plan, rows, communicator, setup.negative_weights)
        data.shard = self._shard
        dataset = Dataset._wrap(data, setup.max_bins)
        estimator = on_worker(setup.estimator, self._after_round)
        if setup.has_callbacks:
            estimator.set_params(callbacks=[self._ask_client])
        options = {}
        if isinstance(estimator, Boosted):
            shares = dict(zip(setup.validation_names, validation, strict=True))
            options["extras"] = FitExtras(dataset, validation_rows(shares, communicator))
        with collecting_warnings() as warnings:
            estimator._fit(dataset, Labels(None), **options)
        fitted = setup.estimator._unfitted_copy()._take_over(estimator)
        return Outcome(fitted, self._progress, warnings)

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
