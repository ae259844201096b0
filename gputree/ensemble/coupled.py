"""The derivatives of a loss that couples rows, which are found before each round."""

import numpy as np

from gputree.kernels.layouts import Array
from gputree.losses._given import Derive


class CoupledDerivatives:
    """Two arrays for this worker's rows, which the gradient kernels read. Held-out rows stay 0."""

    def __init__(self, derive: Derive, raw_scores: Array) -> None:
        self._derive = derive
        self._raw_scores = raw_scores.reshape(-1)
        self.hessians = np.zeros_like(raw_scores)
        self.neg_gradients = np.zeros_like(self._raw_scores)

    def update(self) -> None:
        self._derive(self._raw_scores, self.hessians.reshape(-1), self.neg_gradients)
