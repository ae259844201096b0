"""What the Poisson, gamma and Tweedie losses share."""

from dataclasses import replace

import numpy as np

from gputree.criteria.regression import COUNTS
from gputree.data.labels.classes import count_labels
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import refuse_targets
from gputree.data.statistics import order_free_mean
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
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

# Where most targets are 0, a leaf must expect this many events, which are positive targets.
_EVENTS_IN_A_LEAF = 10
_LEAVES_OF_EVENTS = 31  # That number is lowered, as far as 1, to leave room for this many leaves.


class LogLinkLoss(Loss):
    """The Tweedie family, in which the variance grows as the mean to the power ``parameter``.

    The hessian is the mean of the observed and the expected one, which are equal for Poisson.
    The observed one vanishes with the target, so trees would chase the smallest targets. With the
    expected one, they would descend too slowly to a group whose targets are all small.
    """

    link = Link.EXP
    has_events = True

    def check_targets(self, targets: Array, name: str, communicator: Communicator) -> None:
        need = f"loss={self.name!r} needs {COUNTS.words}"
        refuse_targets(need, COUNTS.is_outside(targets, communicator), targets, name)

    def min_hessian(self, backend: Backend, rows: Labels) -> float:
        counts = count_labels(rows.y > 0, 2, has_weight(rows.weight), rows.communicator)
        n_zeros, n_events = counts.tolist()
        n_rows = n_zeros + n_events
        at_start = self.typical_hessian(backend, rows)
        mean = mean_weight(rows)
        total = at_start * n_rows * mean
        usual = MIN_HESSIAN * mean * min(1.0, at_start)
        # A leaf that holds only zeros by chance would predict ever less, and the total with it.
        n_expected = min(max(n_events / _LEAVES_OF_EVENTS, 1), _EVENTS_IN_A_LEAF) * n_zeros / n_rows
        for_zeros = min(n_expected * total / max(1, n_events), total / MIN_LEAVES)
        return max(usual, cancellation_floor(rows) * at_start, for_zeros)

    def typical_hessian(self, backend: Backend, rows: Labels) -> float:
        baseline = self.baseline(backend, rows)
        return float(arithmetic.exps((2.0 - self.parameter) * baseline)[0])

    def least_value(self, backend: Backend, targets: Array) -> Array:
        return self.value(backend, targets, backend.log(targets)[:, None])

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        return arithmetic.logs(np.array([order_free_mean(rows.y, rows.weight, rows.communicator)]))

    def baseline_beside(self, backend: Backend, rows: Labels) -> np.ndarray:
        offset = rows.offset[:, 0]
        observed = replace(rows, y=rows.y * backend.exp((1.0 - self.parameter) * offset))
        expected = replace(rows, y=backend.exp((2.0 - self.parameter) * offset))
        return self.baseline(backend, observed) - self.baseline(backend, expected)
