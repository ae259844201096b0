"""The built-in metrics of a booster's rounds. Higher is better, so errors are negated.

A metric reads the raw scores where they are, and so a GPU sends the host only a few numbers. Its
sums are of integers, which gives both back ends the same bits and the same stopping round. In a
cluster each worker scores its own rows, and the workers add up those sums.

Each entry of ``METRICS`` prepares a metric for one evaluation set. It takes a model with no trees,
which knows the classes and the link, and the labels of the set's rows on their back end. It
returns None for a kind of model that it cannot judge, which leaves that to scikit-learn's scorer.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Literal, NamedTuple

import numpy as np

from gputree.data.cautions import warn
from gputree.data.exchange import look_up
from gputree.data.labels.record import Labels
from gputree.data.statistics import OrderFreeMean, greatest_size, relative_weights, wide_weights
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array
from gputree.kernels.rules.fixed_point import scaled, shift_for
from gputree.losses import loss_names
from gputree.losses._queries import Ndcg, check_grades
from gputree.losses._survival import Concordance
from gputree.model.model import Model
from gputree.prediction import outputs

Metric = Callable[[Array], float]  # It takes raw scores, float64 [rows, outputs].
MakeMetric = Callable[[Model, Backend, Labels], Metric | None]


def undefined(labels: Labels, problem: str, metric: str, need: str) -> Metric:
    """A metric that is always NaN, and so stops nothing."""
    warn(
        f"A set of {labels.n_rows:,} scored rows {problem}, so its {metric} is NaN. Early stopping "
        f"needs validation rows with {need}."
    )
    return lambda raw_scores: math.nan


def _has_classes(model: Model) -> bool:
    return model.classes is not None and model.n_outputs == 1 and len(model.classes) > 1


class _Sorted(NamedTuple):
    """The scores of one class, ascending, with the rows' integer weights or None."""

    scores: Array
    weights: Array | None
    communicator: Communicator

    def weights_below(self, thresholds: Array, *sides: Literal["left", "right"]) -> Array:
        """The weight under each threshold, or for the side "right" up to it; summed over sides."""
        running = weights = self.weights
        if weights is not None:
            running = np.concatenate([np.zeros_like(weights, shape=1), np.cumsum(weights)])

        def of_own_rows(asked: Array) -> Array:
            counts = (np.searchsorted(self.scores, asked, side) for side in sides)
            return reduce(add, counts if running is None else map(running.take, counts))

        return look_up(thresholds, of_own_rows, self.communicator)


class _Class:
    """The positive rows of a curve, or its negative ones. ``total`` is their weight."""

    def __init__(self, is_member: Array, weights: Array | None, communicator: Communicator) -> None:
        self._communicator = communicator
        self._rows = np.flatnonzero(is_member)
        self._weights = None if weights is None else weights.take(self._rows)
        self._n_rows = self.total = communicator.total(len(self._rows))
        if self._weights is not None:
            self.total = communicator.total(int(self._weights.sum()))

    def sort(self, scores: Array) -> _Sorted:
        own = scores.take(self._rows)
        if self._weights is None:  # A plain sort is several times as fast as ``argsort``.
            return _Sorted(np.sort(own), None, self._communicator)
        order = np.argsort(own)
        return _Sorted(own.take(order), self._weights.take(order), self._communicator)

    def mean(self, values: Array, rows: _Sorted) -> float:
        terms = values if rows.weights is None else values * rows.weights
        shift = shift_for.py_func(greatest_size(terms, self._communicator), self._n_rows)
        integer_sum = self._communicator.total(int(scaled(terms, shift).sum()))
        return math.ldexp(integer_sum / self.total, -shift)


class _Curve:
    """The ROC and precision-recall curves of one class against the others. Weights are int64."""

    def __init__(
        self, is_positive: Array, weights: Array | None, communicator: Communicator
    ) -> None:
        self._positive = _Class(is_positive, weights, communicator)
        self._negative = _Class(~is_positive, weights, communicator)
        self.is_defined = self._positive.total > 0 and self._negative.total > 0

    def area(self, scores: Array) -> float:
        """The mean share of the negative rows that a positive row beats. A tie counts as half."""
        positive, negative = self._positive.sort(scores), self._negative.sort(scores)
        twice_beaten = negative.weights_below(positive.scores, "left", "right")
        return self._positive.mean(twice_beaten / (2.0 * self._negative.total), positive)

    def average_precision(self, scores: Array) -> float:
        """The mean precision at the score of a positive row."""
        positive, negative = self._positive.sort(scores), self._negative.sort(scores)
        hits = self._positive.total - positive.weights_below(positive.scores, "left")
        selected = hits + self._negative.total - negative.weights_below(positive.scores, "left")
        return self._positive.mean(hits / np.where(selected == 0, 1, selected), positive)


def _of_curves(
    measure: Callable[[_Curve, Array], float], model: Model, labels: Labels
) -> Callable[[Array], float]:
    """A metric of scores that have a column for each class, or one for the second of two."""
    n_classes = len(model.classes)
    positives = range(n_classes) if n_classes > 2 else [1]
    communicator = labels.communicator
    if (weights := relative_weights(labels.weight, communicator)) is not None:
        weights = wide_weights(weights, 2 * labels.n_rows, communicator)[0]
    curves = [_Curve(labels.y == k, weights, communicator) for k in positives]
    if not all(curve.is_defined for curve in curves):
        return undefined(
            labels, "lacks one of the classes", "AUC or average precision", "every class"
        )
    return lambda scores: math.fsum(map(measure, curves, scores.T)) / len(curves)


def _roc_auc(model: Model, backend: Backend, labels: Labels) -> Metric | None:
    if not _has_classes(model) or len(model.classes) > 2:
        return None
    return _of_curves(_Curve.area, model, labels)


def _roc_auc_ovr(model: Model, backend: Backend, labels: Labels) -> Metric | None:
    """Several classes are each scored by their probability, against all the others."""
    if not _has_classes(model) or len(model.classes) == 2:
        return _roc_auc(model, backend, labels)
    area = _of_curves(_Curve.area, model, labels)
    return lambda raw_scores: area(outputs.softmax(backend, raw_scores))


def _average_precision(model: Model, backend: Backend, labels: Labels) -> Metric | None:
    if not _has_classes(model):
        return None
    if len(model.classes) > 2 or model.classes[0] != 1:
        return _of_curves(_Curve.average_precision, model, labels)
    # As in scikit-learn, the label 1 is the positive one even if it comes first.
    swapped = _of_curves(_Curve.average_precision, model, replace(labels, y=1 - labels.y))
    return lambda raw_scores: swapped(-raw_scores)


def _mean_over(labels: Labels) -> OrderFreeMean:
    weights = relative_weights(labels.weight, labels.communicator)
    return OrderFreeMean(len(labels), weights, labels.communicator)


def _share_of_rows(
    are_right: bool, model: Model, backend: Backend, labels: Labels
) -> Metric | None:
    if model.classes is None or model.n_outputs > 1:
        return None
    mean = _mean_over(labels)

    def share(raw_scores: Array) -> float:
        is_right = outputs.class_indices(model, backend, raw_scores) == labels.y
        return mean((is_right == are_right).astype(np.float64))

    return share if are_right else lambda raw_scores: -share(raw_scores)


def _mean_error(
    of_row: Callable[[Array], Array],
    of_mean: Callable[[float], float],
    model: Model,
    backend: Backend,
    labels: Labels,
) -> Metric | None:
    """As in scikit-learn, each of several outputs has its own error, and they count the same."""
    targets = labels.y if labels.y.ndim == 2 else labels.y[:, None]
    if model.classes is not None or targets.shape[1] != len(model.baseline):
        return None
    mean = _mean_over(labels)

    def negated(raw_scores: Array) -> float:
        errors = outputs.values(model, backend, raw_scores).reshape(targets.shape) - targets
        by_output = [of_mean(mean(of_row(column))) for column in errors.T]
        return -math.fsum(by_output) / len(by_output)

    return negated


def _root(mean_square: float) -> float:
    return math.sqrt(max(mean_square, 0.0))  # Negative weights can take a mean below 0.


def _ndcg(k: int | None, model: Model, backend: Backend, labels: Labels) -> Metric | None:
    if len(model.baseline) > 1:
        return None
    if labels.group is None:
        raise ValueError(
            "NDCG needs the query of each scored row. Pass groups, and with a validation set also "
            "groups_val, or a tuple (X, y, sample_weight, offset, groups) in eval_set."
        )
    with labels.shard.checking():
        check_grades(labels.y, "The y that NDCG scores")
    ndcg = Ndcg(backend, labels, k)
    if not ndcg.is_defined:
        return undefined(labels, "has one grade only in each query", "NDCG", "several grades")
    return lambda raw_scores: ndcg(raw_scores.reshape(-1))


def _concordance(model: Model, backend: Backend, labels: Labels) -> Metric | None:
    if model.criterion not in loss_names("survival"):
        return None
    concordance = Concordance(labels)
    if math.isnan(concordance(np.zeros(len(labels)))):
        return undefined(labels, "has no event that a row outlasts", "concordance", "such an event")
    return lambda raw_scores: concordance(raw_scores.reshape(-1))


METRICS: dict[str, MakeMetric] = {
    "roc_auc": _roc_auc,
    "roc_auc_ovr": _roc_auc_ovr,
    "average_precision": _average_precision,
    "accuracy": partial(_share_of_rows, True),
    "error_rate": partial(_share_of_rows, False),
    "neg_root_mean_squared_error": partial(_mean_error, np.square, _root),
    "neg_mean_squared_error": partial(_mean_error, np.square, float),
    "neg_mean_absolute_error": partial(_mean_error, np.abs, float),
    "ndcg": partial(_ndcg, None),
    "concordance": _concordance,
}


def find_metric(name: object) -> MakeMetric | None:
    """One of ``METRICS``, or NDCG of the first K positions for a name such as "ndcg@10"."""
    if not isinstance(name, str):
        return None
    if cut_off := re.fullmatch(r"ndcg@([1-9][0-9]*)", name):
        return partial(_ndcg, int(cut_off[1]))
    return METRICS.get(name)
