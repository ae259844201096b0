"""The cross-entropy of targets that are probabilities. The raw score is the log odds."""

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.labels.targets import refuse_targets
from gputree.data.statistics import order_free_mean
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.kernels.rules.arithmetic import exp, log, logs
from gputree.losses._base import Loss
from gputree.losses._intercept import best_constant
from gputree.model.model import Link
from gputree.prediction.outputs import logistic

_MIN_SHARE = 1e-15  # so that targets which are all 0, or all 1, still have a finite baseline


class CrossEntropyLoss(Loss):
    name = "cross_entropy"
    link = Link.LOGISTIC
    has_events = True

    @staticmethod
    def derivatives(target: float, score: float, _: float) -> tuple[float, float]:
        """The gradient is ``p - target``, in a form that stays precise where ``p`` is near 1."""
        odds = exp(-score)
        p = 1.0 / (1.0 + odds)
        q = odds * p
        return p * q, target * q - (1.0 - target) * p

    @staticmethod
    def row_loss(target: float, score: float, _: float) -> float:
        return log(1.0 + exp(-abs(score))) + (max(score, 0.0) - target * score)

    def check_targets(self, targets: Array, name: str, communicator: Communicator) -> None:
        need = "loss='cross_entropy' needs targets from 0 to 1"
        refuse_targets(need, (targets < 0) | (targets > 1), targets, name)

    def min_hessian(self, backend: Backend, rows: Labels) -> float:
        usual = super().min_hessian(backend, rows)
        return usual * self.typical_hessian(backend, rows)

    def typical_hessian(self, backend: Backend, rows: Labels) -> float:
        """As a share of its greatest value. Small probabilities have small hessians."""
        return 4.0 * float(_shares(rows).prod())

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        return np.diff(logs(_shares(rows)))

    def baseline_beside(self, backend: Backend, rows: Labels) -> np.ndarray:
        def derivatives(constant: np.ndarray) -> tuple[Array, Array]:
            p = logistic(backend, rows.offset + backend.upload(constant))
            return p - rows.y[:, None], p * (1.0 - p)

        return best_constant(derivatives, rows, 1)


def _shares(rows: Labels) -> np.ndarray:
    """One minus the mean target, and the mean target."""
    mean = order_free_mean(rows.y, rows.weight, rows.communicator)
    return np.maximum([1.0 - mean, mean], _MIN_SHARE)
