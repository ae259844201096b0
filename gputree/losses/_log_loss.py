"""What the log losses of two classes and of more share."""

import math

import numpy as np

from gputree.data.labels.classes import count_labels
from gputree.data.labels.record import Labels
from gputree.data.statistics import order_free_mean
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.kernels.rules import arithmetic
from gputree.losses._base import Loss
from gputree.losses._intercept import best_constant
from gputree.losses._weights import (
    MIN_HESSIAN,
    MIN_LEAVES,
    are_equal,
    cancellation_floor,
    has_weight,
    mean_weight,
)
from gputree.prediction.outputs import softmax

# With over two classes, a leaf's least hessian is this many mean weights, over n_classes - 1.
_CLASS_HESSIAN = 0.5
_RARE_SHARE = 0.1  # of the rows. Rarer events raise the least hessian of a leaf.
_SKEWED_WEIGHTS = 4  # It is raised too if the typical weight is this many times the mean.
_FEW_EVENTS = 25  # A class of fewer rows lowers the least hessian, by the square of the ratio.
_MIN_CLASS_SHARE = 1e-15  # so that a class with no weight still has a finite baseline


class LogLoss(Loss):
    def min_hessian(self, backend: Backend, rows: Labels) -> float:
        n_classes = max(2, self.n_outputs)
        shares = arithmetic.exps(_log_shares(rows, n_classes))
        rarest = float(shares[shares > 2 * _MIN_CLASS_SHARE].min())
        mean = mean_weight(rows)
        counts = count_labels(rows.y, n_classes, has_weight(rows.weight), rows.communicator)
        total = rarest * (1.0 - rarest) * int(counts.sum()) * mean
        # The noise in a sum of gradients comes from the heavy rows.
        sizes = None if rows.weight is None else np.abs(rows.weight)
        typical = 1.0 if sizes is None else order_free_mean(sizes, sizes, rows.communicator)
        for_skew = min(typical - _SKEWED_WEIGHTS * mean, total / MIN_LEAVES)
        # A handful of events must still be able to get a leaf of their own.
        fewness = min(1.0, int(counts[counts > 0].min()) / _FEW_EVENTS)
        one_event = typical * fewness * fewness
        floor = max(_event_floor(one_event, rarest, total), for_skew) / (n_classes - 1)
        for_signs = cancellation_floor(rows) * rarest * (1.0 - rarest)
        if n_classes > 2:  # Most leaves are then pure, and would go on raising their scores.
            for_classes = _CLASS_HESSIAN * mean * fewness * fewness / (n_classes - 1)
            floor = max(floor, min(for_classes, total / MIN_LEAVES))
        return max(MIN_HESSIAN * mean, floor, for_signs)

    def baseline(self, backend: Backend, rows: Labels) -> np.ndarray:
        logs = _log_shares(rows, max(2, self.n_outputs))
        return logs[1:] - logs[0] if len(logs) == 2 else logs - math.fsum(logs) / len(logs)

    def baseline_beside(self, backend: Backend, rows: Labels) -> np.ndarray:
        classes = np.arange(self.n_outputs) if self.n_outputs > 1 else np.array([1])
        observed = rows.y[:, None] == backend.upload(classes)

        def derivatives(constant: np.ndarray) -> tuple[Array, Array]:
            shares = softmax(backend, rows.offset + backend.upload(constant))[:, classes[0] :]
            return shares - observed, shares * (1.0 - shares)

        return best_constant(derivatives, rows, self.n_outputs)


def _log_shares(rows: Labels, n_classes: int) -> np.ndarray:
    if are_equal(rows.weight):
        totals = count_labels(rows.y, n_classes, rows.weight, rows.communicator)
    else:  # NumPy adds in row order, so these sums are the same on every machine. CuPy does not.
        classes, weights = map(devices.to_host, (rows.y, rows.weight))
        totals = rows.shard.sums_in_row_order(classes, weights, n_classes)
    return arithmetic.logs(np.maximum(totals / math.fsum(totals), _MIN_CLASS_SHARE))


def _event_floor(event_hessian: float, share: float, total_hessian: float) -> float:
    """Up to the hessian of one expected event, if that ``share`` of the rows is small.

    A leaf that expects far less than one event, and holds one by chance, takes a huge step.
    """
    return min(event_hessian * (1.0 - share / _RARE_SHARE), total_hessian / MIN_LEAVES)
