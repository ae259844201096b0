"""The losses of gradient boosting. Their gradients are kernels of the back ends."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gputree.data.statistics import order_free_mean, wide_weights
from gputree.ensemble.context import FitContext
from gputree.ensemble.quantiles import leaf_quantiles
from gputree.kernels import arithmetic, layouts
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import IS_LEAF, Array, LossInputs, Trees
from gputree.model.model import Link
from gputree.prediction.outputs import row_sums

_MIN_CLASS_SHARE = 1e-15  # so that a class with no weight still has a finite baseline


class Loss(ABC):
    """Targets are float64, and a class is its index. Weights are at most 1, or None."""

    kernel_id: ClassVar[int]  # which gradients the kernels compute
    link: ClassVar[Link] = Link.IDENTITY
    refits_leaves: ClassVar[bool] = False
    n_outputs = 1
    quantile = 0.0

    @property
    def max_step(self) -> float:
        """The largest size of a leaf's Newton step.

        Under a logarithmic link, a leaf whose rows are confidently wrong has almost no hessian.
        Its full step would overshoot, and later rounds would oscillate.
        """
        return math.inf if self.link == Link.IDENTITY else 100.0

    def kernel_inputs(
        self, backend: Backend, targets: np.ndarray, weights: np.ndarray | None
    ) -> LossInputs:
        """Upload some labels. Classes travel as small integers, and become floats on the device."""
        on_backend = backend.upload(targets).astype(np.float64, copy=False)
        uploaded = None if weights is None else backend.upload(weights)
        return LossInputs(self.kernel_id, self.quantile, on_backend, uploaded)

    def check_targets(self, targets: np.ndarray, name: str, rows: np.ndarray | None) -> None:  # noqa: B027
        """Raise if a target is outside the loss's domain. ``rows`` has the user's row numbers."""

    @abstractmethod
    def baseline(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The best constant raw scores, for labels on the host: float64 [outputs]."""

    @abstractmethod
    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        """Each row's loss, as scikit-learn's boosting defines it: halved, and with no constant."""

    def refit_leaves(
        self, context: FitContext, tree: Trees, residuals: Array, weights: Array, weight_unit: float
    ) -> np.ndarray | None:
        """Under ``refits_leaves``: a step for each leaf node, in place of its Newton step."""
        raise NotImplementedError


class SquaredError(Loss):
    kernel_id = layouts.SQUARED_LOSS

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.array([order_free_mean(targets, weights)])

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        errors = raw_scores[:, 0] - targets
        return 0.5 * errors * errors


class PinballLoss(Loss):
    """The quantile loss. At the median it is half the absolute error."""

    kernel_id = layouts.QUANTILE_LOSS
    refits_leaves = True

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if weights is None:
            rank = max(1, math.ceil(self.quantile * len(targets))) - 1
            return np.partition(targets, rank)[rank : rank + 1] + 0.0
        order = np.argsort(targets)
        cumulative = np.cumsum(wide_weights(weights, len(weights))[0][order])
        rank = min(max(1, math.ceil(self.quantile * int(cumulative[-1]))), int(cumulative[-1]))
        return targets[order[[np.searchsorted(cumulative, rank)]]] + 0.0

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        residuals = targets - raw_scores[:, 0]
        return np.maximum(self.quantile * residuals, (self.quantile - 1.0) * residuals)

    def refit_leaves(
        self, context: FitContext, tree: Trees, residuals: Array, weights: Array, weight_unit: float
    ) -> np.ndarray | None:
        """This loss has no curvature, so a leaf takes the quantile of its residuals."""
        totals = np.rint(tree.leaf_weights / weight_unit)
        if not totals.all():  # The subsample held no row of any weight.
            return None
        ranks = np.clip(np.ceil(self.quantile * totals), 1, totals).astype(np.int64)
        leaves = context.backend.route(context.bins, tree)
        quantiles = leaf_quantiles(context, leaves, residuals, weights, ranks)
        return quantiles[tree.nodes["child"][tree.nodes["test"] & IS_LEAF != 0]]


class _LogLinkLoss(Loss):
    link = Link.EXP

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return arithmetic.logs(np.array([order_free_mean(targets, weights)]))


def _refuse_targets(
    need: str, bad: np.ndarray, targets: np.ndarray, name: str, rows: np.ndarray | None
) -> None:
    if bad.any():
        raise ValueError(
            f"{need}, but {name} is {targets[bad][0]} in row "
            f"{bad.argmax() if rows is None else rows[bad][0]}. Use another loss."
        )


class PoissonLoss(_LogLinkLoss):
    kernel_id = layouts.POISSON_LOSS

    def check_targets(self, targets: np.ndarray, name: str, rows: np.ndarray | None) -> None:
        need = "loss='poisson' needs targets of at least 0, not all 0"
        _refuse_targets(need, targets < 0 if targets.any() else targets == 0, targets, name, rows)

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        return backend.exp(raw_scores)[:, 0] - targets * raw_scores[:, 0]


class GammaLoss(_LogLinkLoss):
    kernel_id = layouts.GAMMA_LOSS

    def check_targets(self, targets: np.ndarray, name: str, rows: np.ndarray | None) -> None:
        _refuse_targets("loss='gamma' needs targets above 0", targets <= 0, targets, name, rows)

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        return raw_scores[:, 0] + targets * backend.exp(-raw_scores[:, 0])


def _log_shares(targets: np.ndarray, weights: np.ndarray | None, n_classes: int) -> np.ndarray:
    if n_classes == 2 and weights is None:  # ``bincount`` would first widen every label.
        n_second = np.count_nonzero(targets)
        totals = np.array([len(targets) - n_second, n_second])
    else:  # It adds in row order, so these sums are the same on every machine.
        totals = np.bincount(targets.astype(np.intp), weights, n_classes)
    return arithmetic.logs(np.maximum(totals / math.fsum(totals), _MIN_CLASS_SHARE))


class BinaryLogLoss(Loss):
    kernel_id = layouts.BINARY_LOSS
    link = Link.LOGISTIC

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        logs = _log_shares(targets, weights, 2)
        return logs[1:] - logs[0]

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        scores = raw_scores[:, 0]
        softened = backend.log(1.0 + backend.exp(-np.abs(scores)))
        return softened + (np.maximum(scores, 0.0) - targets * scores)


class MultinomialLogLoss(Loss):
    kernel_id = layouts.MULTICLASS_LOSS
    link = Link.SOFTMAX

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def baseline(self, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        logs = _log_shares(targets, weights, self.n_outputs)
        return logs - math.fsum(logs) / self.n_outputs

    def value(self, backend: Backend, targets: Array, raw_scores: Array) -> Array:
        shifted = raw_scores - raw_scores.max(axis=1)[:, None]
        own = np.take_along_axis(shifted, targets.astype(np.int64)[:, None], 1)[:, 0]
        return backend.log(row_sums(backend.exp(shifted))) - own
