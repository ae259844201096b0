"""How well a model does on rows whose target is known. Every figure is weighted.

Weights keep their signs. A figure that the rows do not define is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import is_classifier

from gputree.cli._models import Task
from gputree.cli.inputs.examples import Examples
from gputree.cli.inputs.streaming import Streamed
from gputree.cli.training.column_scores import (
    LabelScores,
    QuantileScores,
    label_scores,
    quantile_scores,
)
from gputree.kernels import devices
from gputree.losses._quantiles import weighted_quantile
from gputree.metrics import concordance, ndcg, roc_auc
from gputree.metrics._checks import Floats


@dataclass(frozen=True)
class ClassScores:
    """One class against all others. Efficiency is also called recall, and purity precision."""

    label: Any
    rows: int
    efficiency: float
    purity: float
    auc: float


@dataclass(frozen=True)
class ClassificationScores:
    """`confusion[i][j]` is the weight of class i's rows that were predicted as class j.

    `unseen` are labels that the model was not trained on. They count as mistakes, and leave the
    log loss undefined. `auc` is the plain mean over the classes that have one.
    """

    rows: int
    weighted: bool
    accuracy: float
    auc: float
    log_loss: float
    classes: list[ClassScores]
    confusion: list[list[float]]
    unseen: list[Any]


@dataclass(frozen=True)
class RegressionScores:
    """Root mean squared error, mean absolute error, and the share of variance explained."""

    rows: int
    weighted: bool
    rmse: float
    mae: float
    r2: float


@dataclass(frozen=True)
class RankingScores:
    """The mean NDCG of the queries' first 1, 5 and 10 rows."""

    rows: int
    weighted: bool
    queries: int
    ndcg_at_1: float
    ndcg_at_5: float
    ndcg_at_10: float


@dataclass(frozen=True)
class SurvivalScores:
    rows: int
    weighted: bool
    events: int
    concordance: float


Scores = (
    ClassificationScores
    | RegressionScores
    | RankingScores
    | SurvivalScores
    | QuantileScores
    | LabelScores
)


class Outputs(NamedTuple):
    """What a model says of some rows."""

    predicted: NDArray[Any]  # [rows], or [rows, quantiles or labels]
    proba: Floats  # [rows, classes or labels]; it has no columns in regression
    classes: NDArray[Any] | None  # None in regression, and for several labels
    quantiles: tuple[float, ...] = ()


def prediction_names(outputs: Sequence[Any], are_quantiles: bool) -> list[str]:
    """The names of the predicted columns in a file."""
    stem = "quantile" if are_quantiles else "prediction"
    return [stem] if len(outputs) == 1 else [f"{stem}_{output}" for output in outputs]


def predict(model: Any, X: Any) -> Outputs:
    """Predict a table, or features that are read in batches."""
    answers = []
    for rows in X if isinstance(X, Streamed) else [X]:
        proba = model._proba_matrix(rows) if is_classifier(model) else np.empty((len(rows), 0))
        answers.append((model.predict(rows), proba))
    predicted, proba = map(np.concatenate, zip(*answers, strict=True))
    classes = getattr(model, "classes_", None) if predicted.ndim == 1 else None
    return Outputs(predicted, proba, classes, tuple(map(float, getattr(model, "quantiles_", ()))))


def constant_outputs(
    training: Examples, classes: NDArray[Any] | None, n_rows: int, quantiles: tuple[float, ...] = ()
) -> Outputs:
    """The training rows' mean or quantiles, or their classes' shares, for each of `n_rows` rows."""
    weights = training.weights_or_ones()
    if quantiles:
        best = [weighted_quantile(devices.cpu(), training.y, training.weight, q) for q in quantiles]
        return Outputs(np.tile(np.ravel(best), (n_rows, 1)), np.empty((n_rows, 0)), None, quantiles)
    if training.y.ndim == 2:
        shares = np.tile((weights @ training.y / weights.sum()).clip(0, 1), (n_rows, 1))
        return Outputs(shares > 0.5, shares, None)
    if classes is None:
        mean = training.y @ weights / weights.sum()
        return Outputs(np.full(n_rows, mean), np.empty((n_rows, 0)), None)
    labels = _labels(classes, training.y)
    totals = np.bincount(_codes(training.y, labels), weights, len(labels))[: len(classes)].clip(0)
    proba = np.tile(totals / totals.sum(), (n_rows, 1))
    return Outputs(classes[proba.argmax(1)], proba, classes)


def compare(examples: Examples, outputs: Outputs) -> Scores:
    """Score a model's outputs for the examples."""
    if outputs.quantiles:
        return quantile_scores(examples, outputs.predicted, outputs.quantiles)
    if examples.y.ndim == 2:
        return label_scores(examples, outputs.predicted, outputs.proba)
    if outputs.classes is None:
        return _regression_scores(examples, outputs.predicted)
    return _classification_scores(examples, outputs, outputs.classes)


def order_scores(task: Task, examples: Examples, predicted: Floats) -> Scores:
    """Score a ranker, or a model of survival."""
    y, weight, groups = examples.y, examples.weight, examples.group
    if task is Task.SURVIVAL:
        score = concordance(y, predicted, weight)
        return SurvivalScores(len(y), weight is not None, int(y[:, 1].sum()), score)
    names, queries = np.unique(groups, return_inverse=True)
    at_1, at_5, at_10 = (ndcg(y, predicted, queries, k, weight) for k in (1, 5, 10))
    return RankingScores(len(y), weight is not None, len(names), at_1, at_5, at_10)


def _regression_scores(examples: Examples, predicted: Floats) -> RegressionScores:
    y = examples.y
    weights = examples.weights_or_ones()

    def mean_size(sizes: Floats) -> float:
        mean = _ratio(float(sizes @ weights), weights.sum())
        return mean if mean >= 0 else nan  # Negative weights can outweigh the others.

    squared_error = mean_size((y - predicted) ** 2)
    varies = np.ptp(y[weights != 0]) > 0
    variance = mean_size((y - _ratio(y @ weights, weights.sum())) ** 2) if varies else 0.0
    return RegressionScores(
        rows=len(y),
        weighted=examples.weight is not None,
        rmse=squared_error**0.5,
        mae=mean_size(np.abs(y - predicted)),
        r2=1 - _ratio(squared_error, variance),
    )


def _classification_scores(
    examples: Examples, outputs: Outputs, classes: NDArray[Any]
) -> ClassificationScores:
    y = examples.y
    weight = examples.weight
    predicted, proba = outputs[:2]
    labels = _labels(classes, y)
    truth = _codes(y, labels)
    guess = _codes(predicted, labels)
    n = len(labels)
    confusion: NDArray[Any] = np.bincount(truth * n + guess, weight, minlength=n * n).reshape(n, n)
    right = confusion.diagonal()
    actual = confusion.sum(axis=1)
    claimed = confusion.sum(axis=0)

    def of_class(i: int) -> ClassScores:
        is_member = truth == i
        auc = nan
        if i < len(classes) and actual[i] > 0 and np.delete(actual, i).sum() > 0:
            auc = roc_auc(is_member, proba[:, i], weight)
        efficiency = _ratio(right[i], actual[i])
        purity = _ratio(right[i], claimed[i])
        return ClassScores(labels[i], int(is_member.sum()), efficiency, purity, auc)

    per_class = [of_class(i) for i in range(n)]
    aucs = [scores.auc for scores in per_class if not np.isnan(scores.auc)]
    log_loss = nan
    if n == len(classes) > 1 and actual.sum() > 0:
        log_loss = float(metrics.log_loss(truth, proba, sample_weight=weight, labels=range(n)))
    return ClassificationScores(
        rows=len(y),
        weighted=weight is not None,
        accuracy=_ratio(right.sum(), actual.sum()),
        auc=_ratio(sum(aucs), len(aucs)),
        log_loss=log_loss,
        classes=per_class,
        confusion=confusion.tolist(),
        unseen=labels[len(classes) :],
    )


def _labels(classes: NDArray[Any], y: NDArray[Any]) -> list[Any]:
    """The classes, and then any other labels of `y`."""
    return list(dict.fromkeys([*classes.tolist(), *np.unique(y).tolist()]))


def _codes(values: NDArray[Any], labels: list[Any]) -> NDArray[np.intp]:
    distinct, inverse = np.unique(values, return_inverse=True)
    code_of = {label: code for code, label in enumerate(labels)}
    return np.array([code_of[value] for value in distinct.tolist()])[inverse]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else nan
