"""The quantile or pinball loss. At the median it is half the absolute error."""

from typing import Self

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.labels.weights import needs_positive_weights
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.losses._base import GrownTree, Loss
from gputree.losses._weights import weighted_quantile

_SIGN = np.uint64(1 << 63)


class PinballLoss(Loss):
    name = "quantile"
    option = "quantile"
    refits_leaves = True
    reason_for_steps = "the loss sets each leaf to a quantile of its rows"

    @staticmethod
    def derivatives(target: float, score: float, quantile: float) -> tuple[float, float]:
        """A row that is predicted exactly pulls in neither direction."""
        return 1.0, quantile * (target > score) + (quantile - 1.0) * (target < score)

    @staticmethod
    def row_loss(target: float, score: float, quantile: float) -> float:
        return max(quantile * (target - score), (quantile - 1.0) * (target - score))

    def __init__(self, parameter: float | None = None) -> None:
        super().__init__(parameter)
        if not self.parameter:
            raise ValueError("loss='quantile' has quantile=None. Set it between 0 and 1.")

    def adapted(self, backend: Backend, rows: Labels) -> Self:
        if rows.weight is not None and rows.weight.min() < 0:
            raise needs_positive_weights(f"loss={self.name!r}")
        return self

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        return weighted_quantile(backend, targets, weights, self.parameter)

    def refit_leaves(
        self, backend: Backend, communicator: Communicator, grown: GrownTree
    ) -> np.ndarray | None:
        """This loss has no curvature, so a leaf takes the quantile of its residuals."""
        totals = grown.leaf_hessians
        if not totals.all():  # The subsample held no row of any weight.
            return None
        ranks = np.clip(np.ceil(self.parameter * totals), 1, totals).astype(np.int64)
        residuals = grown.labels.targets - grown.raw_scores[:, 0]
        return _leaf_quantiles(
            backend, communicator, grown.leaves, residuals, grown.hessians, ranks
        )


class AbsoluteError(PinballLoss):
    name = "absolute_error"
    option = ""
    parameter = 0.5


def _leaf_quantiles(
    backend: Backend,
    communicator: Communicator,
    leaves: Array,
    values: Array,
    weights: Array,
    ranks: np.ndarray,
) -> np.ndarray:
    """``Backend.leaf_quantiles``. On a cluster, each all-reduce fixes one byte of every answer."""
    if not communicator.is_distributed:
        return backend.leaf_quantiles(leaves, values, weights, ranks)
    leaves, values, weights = map(backend.read, (leaves, values, weights))
    bits = values.view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # These sort as the floats do.
    answers = np.zeros(len(ranks), np.uint64)
    for shift in np.arange(56, -8, -8).astype(np.uint64):
        sums = np.zeros((len(ranks), 256), np.int64)
        np.add.at(sums, (leaves, (keys >> shift).astype(np.uint8)), weights.astype(np.int64))
        sums = communicator.sum(sums)
        is_below = np.cumsum(sums, axis=1) < ranks[:, None]
        ranks = ranks - (sums * is_below).sum(axis=1)
        answers |= is_below.sum(axis=1).astype(np.uint64) << shift
        matches = (keys ^ answers[leaves]) >> shift == 0
        leaves, keys, weights = (array[matches] for array in (leaves, keys, weights))
    return np.where(answers & _SIGN, answers ^ _SIGN, ~answers).view(np.float64)
