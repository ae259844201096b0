"""From the sums of a model's trees to what the user asked for, on either back end.

Each transform takes the sums that ``Model.predict_mode`` describes, and may overwrite them.
"""

from collections.abc import Callable

import numpy as np

from gputree.data.statistics import wide_weights
from gputree.kernels.backend import Backend
from gputree.kernels.cpu.predict.softmax import softmax as softmax_on_cpu
from gputree.kernels.layouts import Array
from gputree.model.model import Aggregation, Link, Model

OutputTransform = Callable[[Model, Backend, Array], Array]


def values(model: Model, backend: Backend, sums: Array) -> Array:
    """The predictions of a regression model: [rows], or [rows, outputs] for several."""
    if model.aggregation == Aggregation.MEDIAN:
        weights = wide_weights(model.tree_weights, 2 * len(model))[0]
        return _weighted_median(sums, backend.upload(weights))
    if model.aggregation == Aggregation.MEAN:
        sums /= len(model)
    elif model.link == Link.EXP:
        sums = backend.exp(sums)
    elif model.link == Link.LOGISTIC:
        sums = logistic(backend, sums)
    elif model.link == Link.SORT:
        sums = np.sort(sums, axis=1)
    return sums if model.n_outputs > 1 else sums[:, 0]


def raw_scores(model: Model, backend: Backend, sums: Array) -> Array:
    """The decision function of a boosted classifier: [rows, classes or labels], or else [rows]."""
    if model.aggregation == Aggregation.SUM:
        return sums if sums.shape[1] > 1 else sums[:, 0]
    total = np.cumsum(model.tree_weights)[-1]
    if model.link == Link.LOGISTIC:
        return 2.0 * (sums[:, 1] - sums[:, 0]) / total
    return (sums - (total - sums) / (model.n_classes - 1)) / total


def probabilities(model: Model, backend: Backend, sums: Array) -> Array:
    """[rows, classes or labels], or for several outputs [rows, outputs, most classes of any]."""
    if model.is_multilabel:
        return logistic(backend, sums)
    if model.n_outputs > 1:
        return (sums / len(model)).reshape(len(sums), model.n_outputs, model.n_classes)
    n_classes = len(model.classes)
    if model.link == Link.IDENTITY:
        sums /= len(model)
        if sums.shape[1] == 1:
            sums = np.concatenate([1.0 - sums, sums], axis=1)
        return sums[:, :n_classes]
    if n_classes == 1:
        return sums[:, :1] * 0.0 + 1.0
    if model.aggregation == Aggregation.VOTE:
        scores = raw_scores(model, backend, sums)
        sums = scores[:, None] if n_classes == 2 else scores / (n_classes - 1)
    return softmax(backend, sums)


def class_indices(model: Model, backend: Backend, sums: Array) -> Array:
    """The likeliest class of each row, or the first in a tie: [rows], or [rows, outputs]."""
    if model.link == Link.IDENTITY:
        return probabilities(model, backend, sums).argmax(-1)
    if model.is_multilabel:
        return (sums > 0).astype(np.int64)
    if sums.shape[1] > 1:
        return sums.argmax(1)
    return (sums[:, 0] > 0).astype(np.int64) * (len(model.classes) - 1)


def softmax(backend: Backend, scores: Array) -> Array:
    """The softmax of each row. A single column is the log odds of the second of two classes."""
    if backend.name == "cpu":
        shares = np.empty((len(scores), max(scores.shape[1], 2)))
        softmax_on_cpu(np.ascontiguousarray(scores, np.float64), shares)
        return shares
    by_class = scores.T.copy()  # A reduction is slow along a short axis.
    if len(by_class) == 1:
        by_class = np.concatenate([by_class * 0.0, by_class])
    by_class -= by_class.max(axis=0)
    odds = backend.exp(by_class)
    odds /= row_sums(odds.T)
    return np.stack(list(odds), axis=1) if len(odds) == 2 else odds.T.copy()


def logistic(backend: Backend, scores: Array) -> Array:
    """The probability for each of some log odds, with the bits that ``softmax`` gives it."""
    return softmax(backend, scores.reshape(-1, 1))[:, 1].copy().reshape(scores.shape)


def row_sums(table: Array) -> Array:
    """Adds column after column, an order that ``sum`` does not promise."""
    sums = table[:, 0].copy()
    for k in range(1, table.shape[1]):
        sums += table[:, k]
    return sums


def _weighted_median(predictions: Array, weights: Array) -> Array:
    """The weighted median of each row of [rows, trees]. Integer weights keep the sums exact."""
    order = np.argsort(predictions, axis=1)
    cumulative = np.cumsum(weights[order], axis=1)
    middle = (2 * cumulative >= cumulative[:, -1:]).argmax(axis=1)[:, None]
    return np.take_along_axis(predictions, np.take_along_axis(order, middle, 1), 1)[:, 0]
