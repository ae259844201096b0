"""The losses of gradient boosting. Their gradients are kernels of the back ends."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from gputree.data.labels.classes import count_labels
from gputree.data.statistics import order_free_mean, wide_weights
from gputree.ensemble.context import FitContext
from gputree.ensemble.intercept import best_constant
from gputree.ensemble.quantiles import leaf_quantiles
from gputree.kernels import devices, layouts
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array, LossInputs, Trees
from gputree.kernels.rules import arithmetic
from gputree.model.model import Link
from gputree.prediction.outputs import row_sums, softmax

_MIN_HESSIAN = 1e-3  # in rows of mean weight
_CLASS_HESSIAN = 0.5  # the same with over two classes, to be divided among all but one of them
_MAX_STEP = 100.0
_MAX_LEAF_VALUE = 2.0
_RARE_SHARE = 0.1  # of the rows. Rarer events raise the least hessian of a leaf.
_SKEWED_WEIGHTS = 4  # It is raised too if the typical weight is this many times the mean.
_CANCELLING_ROWS = 200  # A leaf must outweigh the negative weight in this many average rows.
_FEW_EVENTS = 25
_EVENTS_IN_A_LEAF = 10  # that it must expect, under a log link, where most targets are 0
_LEAVES_OF_EVENTS = 31  # With fewer events than this many such leaves need, a leaf needs fewer.
_MIN_LEAVES = 8  # The least hessian leaves room for this many leaves in the first tree.
_MIN_CLASS_SHARE = 1e-15  # so that a class with no weight still has a finite baseline


class GrownTree(NamedTuple):
    """A tree of one output whose leaves may still change, and the rows that it grew on."""

    tree: Trees
    steps: np.ndarray  # float64 [leaves]: their Newton steps, before the learning rate
    labels: LossInputs
    raw_scores: Array  # float64 [rows, 1], without this tree
    hessians: Array  # int32 [rows], weighted and quantised; 0 for the rows that took no part
    weight_unit: float  # of those hessians


class Loss(ABC):
    """Targets are float64, and a class is its index. Weights are at most 1, a mask, or None.

    The arrays of rows are on the back end that a method is given.
    """

    kernel_id: ClassVar[int]  # which gradients the kernels compute
    link: ClassVar[Link] = Link.IDENTITY
    refits_leaves = False
    keeps_total: ClassVar[bool] = False  # whether each round makes the predictions add up to y
    n_outputs = 1
    parameter = 0.0  # see ``LossInputs``
    reason_for_steps = ""  # why a back end's ``Booster`` cannot compute it, if it cannot

    def max_leaf_value(self, learning_rate: float) -> float:
        """The most that one tree may change a raw score.

        Under a logarithmic link, a leaf whose rows are confidently wrong has almost no hessian.
        Its full step would overshoot, and later rounds would oscillate.
        """
        if self.link == Link.IDENTITY:
            return math.inf
        return min(_MAX_STEP * learning_rate, _MAX_LEAF_VALUE)

    def kernel_inputs(self, targets: Array, weights: Array | None) -> LossInputs:
        """Classes and masks are small integers until here, and become floats on the back end."""
        floats = None if weights is None else weights.astype(np.float64, copy=False)
        targets = targets.astype(np.float64, copy=False)
        return LossInputs(self.kernel_id, self.parameter, targets, floats)

    def derivative_inputs(
        self, backend: Backend, labels: LossInputs, raw_scores: Array
    ) -> list[tuple[LossInputs, Array]]:
        """The arguments of the gradient kernels. The outputs of all the pairs are joined."""
        return [(labels, raw_scores)]

    def min_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        """The least hessian of a leaf, where the user has set no ``min_child_weight``."""
        return max(_MIN_HESSIAN * _mean_weight(weights), cancellation_floor(weights))

    def typical_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        """A row's hessian at the start, if that depends on the unit of y; and otherwise 1."""
        return 1.0

    def least_value(self, backend: Backend, targets: Array) -> Array:
        """Each row's loss if it were predicted exactly."""
        return np.zeros_like(targets, np.float64)

    @abstractmethod
    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        """The best constant raw scores: float64 [outputs], on the host."""

    def baseline_beside(
        self, backend: Backend, offset: Array, targets: Array, weights: Array | None
    ) -> np.ndarray:
        """The best constant to add to an offset [rows, outputs]."""
        return self.baseline(backend, targets - offset[:, 0], weights)

    @abstractmethod
    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        """Each row's loss, as scikit-learn's boosting defines it: halved, and with no constant."""

    def refit_leaves(self, context: FitContext, grown: GrownTree) -> np.ndarray | None:
        """Under ``refits_leaves``: a new step for each leaf, or None to keep their own."""
        raise NotImplementedError


def _are_equal(weights: Array | None) -> bool:
    """Whether all the rows that have any weight have the same."""
    return weights is None or weights.dtype == np.bool_


def _has_weight(weights: Array | None) -> Array | None:
    return weights if _are_equal(weights) else weights != 0


def _mean_weight(weights: Array | None) -> float:
    if weights is None or _are_equal(weights):
        return 1.0
    return order_free_mean(np.abs(weights[weights != 0]), None)


def cancellation_floor(weights: Array | None) -> float:
    """The least weight of a leaf. One whose signed weights almost cancel takes a huge step."""
    if weights is None or _are_equal(weights) or weights.min() >= 0:
        return 0.0
    weights = weights[weights != 0]
    negative = -order_free_mean(np.minimum(weights, 0.0), None)
    total = order_free_mean(weights, None) * len(weights)
    return min(_CANCELLING_ROWS * negative, total / _MIN_LEAVES)


def _event_floor(event_hessian: float, share: float, total_hessian: float) -> float:
    """Up to the hessian of one expected event, if that ``share`` of the rows is small.

    A leaf that expects far less than one event, and holds one by chance, takes a huge step.
    """
    return min(event_hessian * (1.0 - share / _RARE_SHARE), total_hessian / _MIN_LEAVES)


def _quantile(backend: Backend, values: Array, weights: Array | None, share: float) -> np.ndarray:
    """The least value at which the running weight reaches ``share`` of the total: float64 [1]."""
    if weights is None or _are_equal(weights):
        values = values if weights is None else values[weights]
        rank = np.array([max(1, math.ceil(share * len(values)))])
        one_leaf = np.zeros_like(values, np.int32)
        return backend.leaf_quantiles(one_leaf, values, one_leaf + 1, rank) + 0.0
    order = np.argsort(values)
    cumulative = np.cumsum(wide_weights(np.abs(weights), len(values))[0][order])
    total = int(cumulative[-1])
    place = np.count_nonzero(cumulative < min(max(1, math.ceil(share * total)), total))
    return np.array([float(values[order[place]])]) + 0.0


class SquaredError(Loss):
    kernel_id = layouts.SQUARED_LOSS

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        return np.array([order_free_mean(targets, weights)])

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        errors = raw_scores[:, 0] - targets
        return 0.5 * errors * errors


class HuberLoss(Loss):
    """Squared error up to ``delta``, and absolute error beyond.

    Beyond ``delta`` the hessian is taken as ``delta / |error|``, as in iteratively reweighted least
    squares. A leaf's step is then a weighted mean of its errors, which reaches any distance.
    """

    kernel_id = layouts.HUBER_LOSS

    def __init__(self, delta: float) -> None:
        self.parameter = delta

    def min_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        """A leaf of distant rows has almost no hessian, and yet its step cannot overshoot."""
        return cancellation_floor(weights)

    @staticmethod
    def typical_deviation(backend: Backend, targets: Array, weights: Array | None) -> float:
        """The median distance from the median, among the targets that differ from it."""
        distances = np.abs(targets - float(_quantile(backend, targets, weights, 0.5)[0]))
        differs = distances > 0 if weights is None else (distances > 0) & (weights != 0)
        if not differs.any():
            return 1.0
        own_weights = None if weights is None else weights[differs]
        return float(_quantile(backend, distances[differs], own_weights, 0.5)[0])

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        return _quantile(backend, targets, weights, 0.5)

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        errors = np.abs(raw_scores[:, 0] - targets)
        inner = np.minimum(errors, self.parameter)
        return inner * (errors - 0.5 * inner)


class PinballLoss(Loss):
    """The quantile loss. At the median it is half the absolute error."""

    kernel_id = layouts.QUANTILE_LOSS
    refits_leaves = True
    reason_for_steps = "the loss sets each leaf to a quantile of its rows"

    def __init__(self, quantile: float) -> None:
        self.parameter = quantile

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        return _quantile(backend, targets, weights, self.parameter)

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        residuals = targets - raw_scores[:, 0]
        return np.maximum(self.parameter * residuals, (self.parameter - 1.0) * residuals)

    def refit_leaves(self, context: FitContext, grown: GrownTree) -> np.ndarray | None:
        """This loss has no curvature, so a leaf takes the quantile of its residuals."""
        totals = np.rint(grown.tree.leaf_weights / grown.weight_unit)
        if not totals.all():  # The subsample held no row of any weight.
            return None
        ranks = np.clip(np.ceil(self.parameter * totals), 1, totals).astype(np.int64)
        leaves = context.backend.route(context.bins, grown.tree)
        residuals = grown.labels.targets - grown.raw_scores[:, 0]
        return leaf_quantiles(context, leaves, residuals, grown.hessians, ranks)


class _LogLinkLoss(Loss):
    """The Tweedie family, in which the variance grows as the mean to the power ``parameter``.

    The hessian is the mean of the observed and the expected one, which are equal for Poisson.
    The observed one vanishes with the target, so trees would chase the smallest targets. With the
    expected one, they would descend too slowly to a group whose targets are all small.
    """

    link = Link.EXP

    def min_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        n_zeros, n_events = count_labels(targets > 0, 2, _has_weight(weights)).tolist()
        n_rows = n_zeros + n_events
        at_start = self.typical_hessian(backend, targets, weights)
        total = at_start * n_rows * _mean_weight(weights)
        usual = _MIN_HESSIAN * _mean_weight(weights) * min(1.0, at_start)
        # A leaf that holds only zeros by chance would predict ever less, and the total with it.
        n_expected = min(max(n_events / _LEAVES_OF_EVENTS, 1), _EVENTS_IN_A_LEAF) * n_zeros / n_rows
        for_zeros = min(n_expected * total / max(1, n_events), total / _MIN_LEAVES)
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


class PoissonLoss(_LogLinkLoss):
    kernel_id = layouts.POISSON_LOSS
    parameter = 1.0

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        return backend.exp(raw_scores)[:, 0] - targets * raw_scores[:, 0]


class GammaLoss(_LogLinkLoss):
    kernel_id = layouts.GAMMA_LOSS
    parameter = 2.0
    keeps_total = True

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        return raw_scores[:, 0] + targets * backend.exp(-raw_scores[:, 0])


class TweedieLoss(_LogLinkLoss):
    kernel_id = layouts.TWEEDIE_LOSS
    keeps_total = True

    def __init__(self, power: float) -> None:
        self.parameter = power

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        one = 1.0 - self.parameter
        two = 2.0 - self.parameter
        expected = backend.exp(two * raw_scores)[:, 0]
        return expected / two - targets * backend.exp(one * raw_scores)[:, 0] / one


class _LogLoss(Loss):
    def min_hessian(self, backend: Backend, targets: Array, weights: Array | None) -> float:
        n_classes = max(2, self.n_outputs)
        shares = arithmetic.exps(_log_shares(targets, weights, n_classes))
        rarest = float(shares[shares > 2 * _MIN_CLASS_SHARE].min())
        mean = _mean_weight(weights)
        counts = count_labels(targets, n_classes, _has_weight(weights))
        total = rarest * (1.0 - rarest) * int(counts.sum()) * mean
        # The noise in a sum of gradients comes from the heavy rows.
        typical = 1.0 if weights is None else order_free_mean(np.abs(weights), np.abs(weights))
        for_skew = min(typical - _SKEWED_WEIGHTS * mean, total / _MIN_LEAVES)
        # A handful of events must still be able to get a leaf of their own.
        fewness = min(1.0, int(counts[counts > 0].min()) / _FEW_EVENTS)
        one_event = typical * fewness * fewness
        floor = max(_event_floor(one_event, rarest, total), for_skew) / (n_classes - 1)
        for_signs = cancellation_floor(weights) * rarest * (1.0 - rarest)
        if n_classes > 2:  # Most leaves are then pure, and would go on raising their scores.
            for_classes = _CLASS_HESSIAN * mean * fewness * fewness / (n_classes - 1)
            floor = max(floor, min(for_classes, total / _MIN_LEAVES))
        return max(_MIN_HESSIAN * mean, floor, for_signs)

    def baseline_beside(
        self, backend: Backend, offset: Array, targets: Array, weights: Array | None
    ) -> np.ndarray:
        classes = np.arange(self.n_outputs) if self.n_outputs > 1 else np.array([1])
        observed = targets[:, None] == backend.upload(classes)

        def derivatives(constant: np.ndarray) -> tuple[Array, Array]:
            shares = softmax(backend, offset + backend.upload(constant))[:, classes[0] :]
            return shares - observed, shares * (1.0 - shares)

        return best_constant(derivatives, weights, self.n_outputs)


def _log_shares(targets: Array, weights: Array | None, n_classes: int) -> np.ndarray:
    if _are_equal(weights):
        totals = count_labels(targets, n_classes, weights)
    else:  # NumPy adds in row order, so these sums are the same on every machine. CuPy does not.
        totals = np.bincount(devices.to_host(targets), devices.to_host(weights), n_classes)
    return arithmetic.logs(np.maximum(totals / math.fsum(totals), _MIN_CLASS_SHARE))


def log_loss(n_classes: int) -> Loss:
    return MultinomialLogLoss(n_classes) if n_classes > 2 else BinaryLogLoss()


class BinaryLogLoss(_LogLoss):
    kernel_id = layouts.BINARY_LOSS
    link = Link.LOGISTIC

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        logs = _log_shares(targets, weights, 2)
        return logs[1:] - logs[0]

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        scores = raw_scores[:, 0]
        softened = backend.log(1.0 + backend.exp(-np.abs(scores)))
        return softened + (np.maximum(scores, 0.0) - targets * scores)


class MultinomialLogLoss(_LogLoss):
    kernel_id = layouts.MULTICLASS_LOSS
    link = Link.SOFTMAX

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def baseline(self, backend: Backend, targets: Array, weights: Array | None) -> np.ndarray:
        logs = _log_shares(targets, weights, self.n_outputs)
        return logs - math.fsum(logs) / self.n_outputs

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        shifted = raw_scores - raw_scores.max(axis=1)[:, None]
        own = np.take_along_axis(shifted, targets.astype(np.int64)[:, None], 1)[:, 0]
        return backend.log(row_sums(backend.exp(shifted))) - own
