"""One contestant's turn: fit on a split's training rows, predict its test rows, and score that."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from sklearn import metrics
from sklearn.utils import _safe_indexing

from gputree.comparison import contestants, machine
from gputree.comparison.contestants import OURS, Contestant, Task
from gputree.comparison.runner import Facts
from gputree.comparison.timer import timed
from gputree.data.labels.record import Labels
from gputree.data.tables.frames import SparseFrame

WARM_UP_ROWS = 2_000
WARM_UP_TREES = 2
SHORTEST_TIMING = 0.2  # seconds; quicker calls are repeated to fill it
_LEAST_PROBABILITY = 1e-15


def _log_loss(y: np.ndarray, probabilities: np.ndarray, sample_weight: Any) -> float:
    """scikit-learn's floor depends on the dtype, which would favour a library that uses float32."""
    own = probabilities[np.arange(len(y)), y].astype(np.float64)
    return -np.average(np.log(np.maximum(own, _LEAST_PROBABILITY)), weights=sample_weight)


# Each takes the targets, and the predicted values or the probability of each class.
METRICS: dict[str, Callable[..., float]] = {
    "log loss": _log_loss,
    "accuracy": lambda y, p, **w: metrics.accuracy_score(y, p.argmax(axis=1), **w),
    "AUC": lambda y, p, **w: metrics.roc_auc_score(y, p[:, 1], **w),
    "RMSE": metrics.root_mean_squared_error,
    "MAE": metrics.mean_absolute_error,
    "R^2": metrics.r2_score,
    "Poisson deviance": metrics.mean_poisson_deviance,
    "Tweedie deviance": partial(metrics.mean_tweedie_deviance, power=1.5),
}
_OF_CLASSES = ("log loss", "accuracy", "AUC")


@dataclass(frozen=True)
class Rows(Labels):
    """A table with its labels. Classes are numbered from 0."""

    X: Any = field(kw_only=True)

    def take(self, rows: Any) -> Self:
        return replace(super().take(rows), X=take(self.X, rows))


Split = tuple[Rows, Rows]  # to train on, and to test on


def take(X: Any, rows: np.ndarray | slice) -> Any:
    """Some rows of any kind of table, by their positions."""
    if isinstance(X, Mapping):
        return {name: take(column, rows) for name, column in X.items()}
    return X.take(rows) if isinstance(X, SparseFrame) else _safe_indexing(X, rows)


class Trial:
    """An entrant of the runner. Each turn has the next seed."""

    def __init__(
        self,
        contestant: Contestant,
        metrics: tuple[str, ...],
        threads: int,
        device: str = "cpu",
        seed: int = 0,
        last_steps: tuple[str, ...] = (),
    ) -> None:
        self.contestant = contestant
        self.library = contestant.library
        self.metrics = metrics
        self.threads = threads
        self.device = device
        self.seed = seed
        self.steps = ("fit", "predict", *last_steps, "release")
        self.is_classification = metrics[0] in _OF_CLASSES
        self.model: Any = None

    def is_installed(self) -> bool:
        return contestants.installed(self.library)

    def load(self, split: Split) -> Facts:
        self.train, self.test = (replace(r, X=self.contestant.as_input(r.X)) for r in split)
        return {}

    def warm_up(self) -> Facts:
        """A GPU gets all the rows, since the kernels that it compiles depend on their number."""
        few = self.train
        if self.device == "cpu" and len(few) > WARM_UP_ROWS:
            # Evenly spaced rows may lack a class, so the first two rows of each join them.
            classes = range(few.y.max() + 1 if self.is_classification else 0)
            firsts = [np.flatnonzero(few.y == label)[:2] for label in classes]
            spaced = np.arange(0, len(few), len(few) // WARM_UP_ROWS)
            few = few.take(np.unique(np.concatenate([spaced, *firsts])))
        self.model = contestants.at_most(WARM_UP_TREES, self._make(few))
        with machine.threads(self.threads):
            timing = timed(lambda: (self._fit(few), self._predict(few.X)), cold=True)
        facts = {
            "version": contestants.version(self.library),
            "device": self.contestant.device_of(self.model),
            "warm-up seconds": timing.median,
            "compile seconds": timing.compiling,
        }
        del self.train, self.test, self.model
        return facts

    def fit(self) -> Facts:
        self.model = self._make(self.train)
        return self._time("fit", partial(self._fit, self.train))[1]

    def predict(self) -> Facts:
        predicted, facts = self._time("predict", partial(self._predict, self.test.X))
        return facts | scores(self.metrics, self.test, predicted)

    def save(self) -> Facts:
        """The pickle of a peer holds its model in the library's own format."""
        if self.library != OURS:
            return {"file_bytes": len(pickle.dumps(self.model, protocol=5))}
        with TemporaryDirectory() as folder:
            self.model.save(path := Path(folder, "model.gputree"))
            return {"file_bytes": path.stat().st_size}

    def release(self) -> Facts:
        """Leave the memory to the next contestant."""
        del self.train, self.test, self.model
        self.seed += 1
        return {}

    def _make(self, rows: Rows) -> Any:
        classes = int(rows.y.max()) + 1 if self.is_classification else None
        return self.contestant.make(Task(rows.X, classes, self.device, self.threads, self.seed))

    def _fit(self, rows: Rows) -> Any:
        return self.model.fit(rows.X, rows.y, **self.contestant.fit_arguments(self.model, rows))

    def _predict(self, X: Any) -> Any:
        return self.model.predict_proba(X) if self.is_classification else self.model.predict(X)

    def _time(self, name: str, call: Callable[[], Any]) -> tuple[Any, Facts]:
        with machine.threads(self.threads):
            timing = timed(call, at_least=SHORTEST_TIMING, memory=True)
        return timing.result, {
            f"{name} seconds": timing.median,
            f"{name} bytes": timing.peak_bytes,
            f"{name} compile seconds": timing.compiling,
        }


def scores(names: tuple[str, ...], test: Rows, predicted: np.ndarray) -> dict[str, float]:
    return {n: float(METRICS[n](test.y, predicted, sample_weight=test.weight)) for n in names}
