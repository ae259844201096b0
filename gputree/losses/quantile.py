"""The quantile or pinball loss. At the median it is half the absolute error."""

from typing import Self

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.labels.weights import needs_positive_weights
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.losses._base import GrownTree, Loss
from gputree.losses._quantiles import leaf_quantiles, weighted_quantile
from gputree.losses._weights import has_negative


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
        if has_negative(rows):
            raise needs_positive_weights(f"loss={self.name!r}")
        return self

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        return weighted_quantile(backend, rows.y, rows.weight, self.parameter, rows.communicator)

    def refit_leaves(
        self, backend: Backend, communicator: Communicator, grown: GrownTree
    ) -> np.ndarray | None:
        """This loss has no curvature, so a leaf takes the quantile of its residuals."""
        totals = grown.leaf_hessians
        if not totals.all():  # The subsample held no row of any weight.
            return None
        ranks = np.clip(np.ceil(self.parameter * totals), 1, totals).astype(np.int64)
        residuals = grown.labels.targets - grown.raw_scores[:, 0]
        return leaf_quantiles(backend, communicator, grown.leaves, residuals, grown.hessians, ranks)


class AbsoluteError(PinballLoss):
    name = "absolute_error"
    option = ""
    parameter = 0.5
