"""The Huber loss: squared error up to ``delta``, and absolute error beyond."""

from dataclasses import replace
from typing import Self

import numpy as np

from gputree.data.labels.classes import count_true
from gputree.data.labels.record import Labels
from gputree.kernels.backend import Backend
from gputree.losses._base import Loss
from gputree.losses._quantiles import weighted_quantile
from gputree.losses._weights import cancellation_floor


class HuberLoss(Loss):
    """Beyond ``delta`` the hessian is ``delta / |error|``, as in reweighted least squares.

    A leaf's step is then a weighted mean of its errors, which reaches any distance.
    """

    name = "huber"
    option = "huber_delta"

    @staticmethod
    def derivatives(target: float, score: float, delta: float) -> tuple[float, float]:
        error = target - score
        return delta / max(abs(error), delta), min(max(error, -delta), delta)

    @staticmethod
    def row_loss(target: float, score: float, delta: float) -> float:
        error = abs(score - target)
        inner = min(error, delta)
        return inner * (error - 0.5 * inner)

    def adapted(self, backend: Backend, rows: Labels) -> Self:
        """The default ``delta`` is the median distance from the median, where it is not 0."""
        if self.parameter:
            return self
        left = rows.y if rows.offset is None else rows.y - rows.offset[:, 0]  # to be learnt
        distances = np.abs(left - float(self.baseline(backend, replace(rows, y=left))[0]))
        differs = distances > 0 if rows.weight is None else (distances > 0) & (rows.weight != 0)
        if not count_true(differs, rows.communicator):
            return type(self)(1.0)
        weights = None if rows.weight is None else rows.weight[differs]
        median = weighted_quantile(backend, distances[differs], weights, 0.5, rows.communicator)
        return type(self)(median[0])

    def min_hessian(self, backend: Backend, rows: Labels) -> float:
        """A leaf of distant rows has almost no hessian, and yet its step cannot overshoot."""
        return cancellation_floor(rows)

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        return weighted_quantile(backend, rows.y, rows.weight, 0.5, rows.communicator)
