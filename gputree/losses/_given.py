"""Losses whose derivatives are computed before each round, outside the gradient kernels."""

from collections.abc import Callable

import numpy as np

from gputree.data.labels.record import Labels
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.losses._base import Loss

# From raw scores, it writes unweighted hessians and negative gradients. All are float64 [rows].
Derive = Callable[[Array, Array, Array], None]


class GivenLoss(Loss):
    """The gradient kernels only weight and quantise its derivatives."""

    @staticmethod
    def derivatives(neg_gradient: float, hessian: float, _: float) -> tuple[float, float]:
        """The kernels get the known derivatives in place of the targets and the raw scores."""
        return hessian, neg_gradient


class CoupledLoss(GivenLoss):
    """A loss in which a row's derivatives depend on other rows.

    Only differences of raw scores matter, so they start at 0. They are logarithms of odds or of
    rates, whatever the link.
    """

    has_log_scores = True

    def deriver(self, backend: Backend, rows: Labels) -> Derive:
        """For the rows of the training table. Those of weight 0 are held out, and do not count."""
        raise NotImplementedError

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        return np.zeros(1)
