"""What the Poisson, gamma and Tweedie losses share."""

import numpy as np

from gputree.data.labels.classes import count_labels
from gputree.data.labels.targets import check_counts
from gputree.data.statistics import order_free_mean
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.kernels.rules import arithmetic
from gputree.losses._base import Loss
from gputree.losses._weights import (
    MIN_HESSIAN,
    MIN_LEAVES,
    cancellation_floor,
    has_weight,
    mean_weight,
)
from gputree.model.model import Link

_EVENTS_IN_A_LEAF = 10  # that it must expect, under a log link, where most targets are 0
_LEAVES_OF_EVENTS = 31  # With fewer events than this many such leaves need, a leaf needs fewer.


class LogLinkLoss(Loss):
    """The Tweedie family, in which the variance grows as the mean to the power ``parameter``.

    The hessian is the mean of the observed and the expected one, which are equal for Poisson.
    The observed one vanishes with the target, so trees would chase the smallest targets. With the
    expected one, they would descend too slowly to a group whose targets are all small.
    """

    link = Link.EXP
    has_events = True

    def check_targets(self, targets: Array, name: str, rows: np.ndarray | None) -> None:
        check_counts(f"loss={self.name!r}", targets, name, rows)

    def min_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        n_zeros, n_events = count_labels(targets > 0, 2, has_weight(weights)).tolist()
        n_rows = n_zeros + n_events
        at_start = self.typical_hessian(backend, targets, weights)
        total = at_start * n_rows * mean_weight(weights)
        usual = MIN_HESSIAN * mean_weight(weights) * min(1.0, at_start)
        # A leaf that holds only zeros by chance would predict ever less, and the total with it.
        n_expected = min(max(n_events / _LEAVES_OF_EVENTS, 1), _EVENTS_IN_A_LEAF) * n_zeros / n_rows
        for_zeros = min(n_expected * total / max(1, n_events), total / MIN_LEAVES)
        return max(usual, cancellation_floor(weights) * at_start, for_zeros)

    def typical_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        baseline = self.baseline(backend, targets, weights)
        return float(arithmetic.exps((2.0 - self.parameter) * baseline)[0])

    def least_value(self, backend: Backend, targets: Array) -> Array:
        return self.value(backend, targets, backend.log(targets)[:, None])

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        return arithmetic.logs(np.array([order_free_mean(targets, weights)]))

    def baseline_beside(
        self, backend: Backend, offset: Array, targets: Array, weights: Array | None
    ) -> np.ndarray:
        observed = targets * backend.exp((1.0 - self.parameter) * offset[:, 0])
        expected = backend.exp((2.0 - self.parameter) * offset[:, 0])
        return self.baseline(backend, observed, weights) - self.baseline(backend, expected, weights)
