"""One contestant's turn: fit on a split's training rows, predict its test rows, and score that."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from bench import contestants, machine
from bench.contestants import Contestant, Task
from bench.runner import Facts
from bench.timer import timed

WARM_UP_ROWS = 2_000
WARM_UP_TREES = 2
SHORTEST_TIMING = 0.2  # seconds; quicker calls are repeated to fill it

# Each takes the targets, and the predicted values or the probability of each class.
METRICS: dict[str, Callable[..., float]] = {
    "log loss": lambda y, p, **w: metrics.log_loss(y, p, labels=range(p.shape[1]), **w),
    "accuracy": lambda y, p, **w: metrics.accuracy_score(y, p.argmax(axis=1), **w),
    "AUC": lambda y, p, **w: metrics.roc_auc_score(y, p[:, 1], **w),
    "RMSE": metrics.root_mean_squared_error,
    "MAE": metrics.mean_absolute_error,
    "R^2": metrics.r2_score,
    "Poisson deviance": metrics.mean_poisson_deviance,
    "Tweedie deviance": partial(metrics.mean_tweedie_deviance, power=1.5),
}
_OF_CLASSES = ("log loss", "accuracy", "AUC")


class Rows(NamedTuple):
    X: Any  # an array, a sparse matrix or a pandas frame
    y: np.ndarray  # Classes are numbered from 0.
    weight: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Rows":
        weight = None if self.weight is None else self.weight[rows]
        return Rows(getattr(self.X, "iloc", self.X)[rows], self.y[rows], weight)


class Trial:
    """An entrant of the runner. Turn ``n`` has the rows ``split(n)`` and the seed ``n``."""

    steps: tuple[str, ...] = ("load", "fit", "predict", "release")

    def __init__(
        self,
        contestant: Contestant,
        split: Callable[[int], tuple[Rows, Rows]],
        metrics: tuple[str, ...],
        threads: int,
    ) -> None:
        self.contestant = contestant
        self.library = contestant.library
        self.split = split
        self.metrics = metrics
        self.threads = threads
        self.is_classification = metrics[0] in _OF_CLASSES
        self.turn = 0
        self.model: Any = None

    def is_installed(self) -> bool:
        return contestants.installed(self.library)

    def prepare(self) -> Facts:
        self.load()
        y = self.train.y
        # A slice may lack a class, so the first row of each joins it.
        firsts = np.unique(y, return_index=True)[1] if self.is_classification else [0]
        few = self.train.take(np.union1d(np.arange(min(len(y), WARM_UP_ROWS)), firsts))
        with machine.threads(self.threads):
            self.model = contestants.at_most(WARM_UP_TREES, self._make(few))
            self.model.fit(few.X, few.y, sample_weight=few.weight)
            self._predict(few.X)
        del self.train, self.test, self.model
        return {"version": contestants.version(self.library)}

    def load(self) -> Facts:
        """Put the rows in memory in the contestant's form, so that no timed call waits for that."""
        self.train, self.test = (
            rows._replace(X=self.contestant.as_input(rows.X)) for rows in self.split(self.turn)
        )
        return {}

    def fit(self) -> Facts:
        X, y, weight = self.train
        call = partial(self._make(self.train).fit, X, y, sample_weight=weight)
        self.model, facts = self._time("fit", call)
        return facts

    def predict(self) -> Facts:
        X, y, weight = self.test
        predicted, facts = self._time("predict", partial(self._predict, X))
        scores = {name: METRICS[name](y, predicted, sample_weight=weight) for name in self.metrics}
        return facts | {name: float(score) for name, score in scores.items()}

    def release(self) -> Facts:
        """Leave the memory to the next contestant."""
        del self.train, self.test, self.model
        self.turn += 1
        return {}

    def _make(self, rows: Rows) -> Any:
        classes = int(rows.y.max()) + 1 if self.is_classification else None
        return self.contestant.make(Task(rows.X, classes, "cpu", self.threads, self.turn))

    def _predict(self, X: Any) -> Any:
        return self.model.predict_proba(X) if self.is_classification else self.model.predict(X)

    def _time(self, name: str, call: Callable[[], Any]) -> tuple[Any, Facts]:
        with machine.threads(self.threads):
            timing = timed(call, at_least=SHORTEST_TIMING, memory=True)
        return timing.result, {f"{name} seconds": timing.median, f"{name} bytes": timing.peak_bytes}
