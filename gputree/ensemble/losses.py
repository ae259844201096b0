"""The losses of gradient boosting: where each starts, and its value. Kernels have the gradients."""

import math

import numpy as np

from gputree.data.statistics import order_free_mean, wide_weights
from gputree.kernels import arithmetic
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import (
    BINARY_LOSS,
    MULTICLASS_LOSS,
    POISSON_LOSS,
    QUANTILE_LOSS,
    SQUARED_LOSS,
    Array,
    Objective,
)

_LEAST_SHARE = 1e-15  # of a class, so that one with no weight still has a finite score


def baseline(objective: Objective, n_outputs: int) -> np.ndarray:
    """The best constant scores, for an objective on the host."""
    loss, quantile, targets, weights = objective
    if loss == QUANTILE_LOSS:
        if weights is None:
            rank = max(1, math.ceil(quantile * len(targets))) - 1
            return np.partition(targets, rank)[rank : rank + 1] + 0.0
        order = np.argsort(targets)
        reached = np.cumsum(wide_weights(weights, len(weights))[0][order])
        rank = min(max(1, math.ceil(quantile * int(reached[-1]))), int(reached[-1]))
        return targets[order[[np.searchsorted(reached, rank)]]] + 0.0
    if loss in (BINARY_LOSS, MULTICLASS_LOSS):
        if loss == BINARY_LOSS and weights is None:  # bincount would widen every label first
            n_second = np.count_nonzero(targets)
            totals = np.array([len(targets) - n_second, n_second])
        else:  # it adds in row order, so these sums are the same on every machine
            totals = np.bincount(targets.astype(np.intp), weights, max(n_outputs, 2))
        logs = arithmetic.logs(np.maximum(totals / math.fsum(totals), _LEAST_SHARE))
        return logs[1:] - logs[0] if loss == BINARY_LOSS else logs - math.fsum(logs) / n_outputs
    mean = np.array([order_free_mean(targets, weights)])
    return mean if loss == SQUARED_LOSS else arithmetic.logs(mean)


def mean_loss(backend: Backend, objective: Objective, scores: Array) -> float:
    """As scikit-learn's boosting reports it: halved where that does, and with no constant term."""
    loss, quantile, targets, weights = objective
    score = scores[:, 0].copy()
    if loss == SQUARED_LOSS:
        losses = 0.5 * (score - targets) * (score - targets)
    elif loss == QUANTILE_LOSS:
        losses = np.maximum(quantile * (targets - score), (quantile - 1.0) * (targets - score))
    elif loss == BINARY_LOSS:
        softened = backend.log(1.0 + backend.exp(-np.abs(score)))
        losses = softened + (np.maximum(score, 0.0) - targets * score)
    elif loss == MULTICLASS_LOSS:
        shifted = scores - scores.max(axis=1)[:, None]
        own = np.take_along_axis(shifted, targets.astype(np.int64)[:, None], 1)[:, 0]
        losses = backend.log(_row_sums(backend.exp(shifted))) - own
    elif loss == POISSON_LOSS:
        losses = backend.exp(score) - targets * score
    else:
        losses = score + targets * backend.exp(-score)
    return order_free_mean(losses, weights)


def _row_sums(table: Array) -> Array:
    """Column after column, which ``sum`` does not promise."""
    sums = table[:, 0].copy()
    for k in range(1, table.shape[1]):
        sums += table[:, k]
    return sums


def probabilities(backend: Backend, scores: Array) -> Array:
    """The softmax of each row. A single column is the log odds of the second of two classes."""
    if scores.shape[1] == 1:
        scores = np.concatenate([scores * 0.0, scores], axis=1)
    odds = backend.exp(scores - scores.max(axis=1)[:, None])
    return odds / _row_sums(odds)[:, None]
