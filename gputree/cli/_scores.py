"""How well a model does on rows whose target is known. Every figure is weighted.

A figure that the rows do not define is NaN.
"""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import is_classifier

from gputree.cli._examples import Examples
from gputree.cli._streaming import Streamed

_Floats = NDArray[np.float64]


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


Scores = ClassificationScores | RegressionScores


def score(model: Any, examples: Examples) -> Scores:
    """Predict the examples, and compare."""
    methods = [model.predict, *([model.predict_proba] if is_classifier(model) else [])]
    batches = examples.X if isinstance(examples.X, Streamed) else [examples.X]
    answers = [[method(X) for method in methods] for X in batches]
    predicted, *proba = map(np.concatenate, zip(*answers, strict=True))
    if proba:
        return classification_scores(
            examples.y, predicted, proba[0], model.classes_, examples.weight
        )
    return regression_scores(examples.y, predicted, examples.weight)


def regression_scores(y: _Floats, predicted: _Floats, weight: _Floats | None) -> RegressionScores:
    """Compare predicted numbers with the true ones."""
    varies = np.ptp(y if weight is None else y[weight > 0]) > 0
    return RegressionScores(
        rows=len(y),
        weighted=weight is not None,
        rmse=float(metrics.root_mean_squared_error(y, predicted, sample_weight=weight)),
        mae=float(metrics.mean_absolute_error(y, predicted, sample_weight=weight)),
        r2=float(metrics.r2_score(y, predicted, sample_weight=weight)) if varies else nan,
    )


def classification_scores(
    y: NDArray[Any],
    predicted: NDArray[Any],
    proba: _Floats,
    classes: NDArray[Any],
    weight: _Floats | None,
) -> ClassificationScores:
    """Compare predicted labels, and probabilities of `classes`, with the true labels."""
    labels = list(dict.fromkeys([*classes.tolist(), *np.unique(y).tolist()]))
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
        if i < len(classes) and actual[i] > 0 and np.count_nonzero(actual) > 1:
            auc = float(metrics.roc_auc_score(is_member, proba[:, i], sample_weight=weight))
        efficiency = _ratio(right[i], actual[i])
        purity = _ratio(right[i], claimed[i])
        return ClassScores(labels[i], int(is_member.sum()), efficiency, purity, auc)

    per_class = [of_class(i) for i in range(n)]
    aucs = [scores.auc for scores in per_class if not np.isnan(scores.auc)]
    log_loss = nan
    if n == len(classes) > 1:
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


def _codes(values: NDArray[Any], labels: list[Any]) -> NDArray[np.intp]:
    distinct, inverse = np.unique(values, return_inverse=True)
    code_of = {label: code for code, label in enumerate(labels)}
    return np.array([code_of[value] for value in distinct.tolist()])[inverse]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else nan
