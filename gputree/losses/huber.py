"""The Huber loss: squared error up to ``delta``, and absolute error beyond."""

from typing import Self

import numpy as np

from gputree.data.labels.record import Labels
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.losses._base import Loss
from gputree.losses._weights import cancellation_floor, weighted_quantile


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
        weights = rows.weight
        distances = np.abs(left - float(self.baseline(backend, left, weights)[0]))
        differs = distances > 0 if weights is None else (distances > 0) & (weights != 0)
        if not differs.any():
            return type(self)(1.0)
        own_weights = None if weights is None else weights[differs]
        return type(self)(self.baseline(backend, distances[differs], own_weights)[0])

    def min_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        """A leaf of distant rows has almost no hessian, and yet its step cannot overshoot."""
        return cancellation_floor(weights)

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        return weighted_quantile(backend, targets, weights, 0.5)
