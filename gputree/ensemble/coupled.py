"""The derivatives of a loss that couples rows, which are found before each round."""

import numpy as np

from gputree.ensemble.context import FitContext
from gputree.kernels.layouts import Array
from gputree.losses._given import Derive


class CoupledDerivatives:
    """Two arrays for this worker's rows, which the gradient kernels read. Held-out rows stay 0.

    A query or a risk set may have rows on any worker. Each worker has the labels of all rows, so it
    gathers their raw scores too, and derives them all on its CPU.
    """

    def __init__(self, context: FitContext, derive: Derive, raw_scores: Array) -> None:
        self._context = context
        self._derive = derive
        self._raw_scores = raw_scores.reshape(-1)
        self.hessians = np.zeros_like(raw_scores)
        self.neg_gradients = np.zeros_like(self._raw_scores)

    def update(self) -> None:
        context = self._context
        if not context.communicator.is_distributed:
            self._derive(self._raw_scores, self.hessians.reshape(-1), self.neg_gradients)
            return
        scores, hessians, neg_gradients = np.zeros((3, context.data.n_rows))
        own = context.data.shard.select(np.arange(len(scores)))
        scores[own] = context.backend.read(self._raw_scores)
        # Each row is zero on all workers but one, so a sum of the bits gathers the rows.
        scores = context.communicator.sum(scores.view(np.int64)).view(np.float64)
        self._derive(scores, hessians, neg_gradients)
        self.hessians[:, 0] = context.upload_rows(hessians)
        self.neg_gradients[:] = context.upload_rows(neg_gradients)
