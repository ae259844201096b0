"""The scores of a model that predicts several quantiles, or several labels. All are weighted."""

from dataclasses import dataclass
from math import nan
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from gputree.cli.inputs.examples import Examples
from gputree.metrics import roc_auc


@dataclass(frozen=True)
class OneQuantile:
    quantile: float
    pinball_loss: float
    share_below: float  # of the targets, that are at most their prediction


@dataclass(frozen=True)
class QuantileScores:
    """`coverage` is the share of the targets from their first quantile to their last."""

    rows: int
    weighted: bool
    pinball_loss: float  # the mean over the quantiles
    coverage: float
    quantiles: list[OneQuantile]


@dataclass(frozen=True)
class OneLabel:
    rows: int  # in which it is 1
    accuracy: float
    auc: float
    log_loss: float


@dataclass(frozen=True)
class LabelScores:
    """`accuracy` counts the rows that have all their labels right. The next two are plain means."""

    rows: int
    weighted: bool
    accuracy: float
    auc: float  # of the labels that have one
    log_loss: float
    labels: list[OneLabel]


def quantile_scores(
    examples: Examples, predicted: NDArray[np.float64], quantiles: tuple[float, ...]
) -> QuantileScores:
    y, weights = examples.y, examples.weight
    each = [
        OneQuantile(
            share,
            float(metrics.mean_pinball_loss(y, column, sample_weight=weights, alpha=share)),
            _share(y <= column, weights),
        )
        for column, share in zip(predicted.T, quantiles, strict=True)
    ]
    coverage = _share((predicted[:, 0] <= y) & (y <= predicted[:, -1]), weights)
    loss = fmean(one.pinball_loss for one in each)
    return QuantileScores(len(y), weights is not None, loss, coverage, each)


def label_scores(
    examples: Examples, predicted: NDArray[Any], proba: NDArray[np.float64]
) -> LabelScores:
    y, weights = examples.y, examples.weight

    def of_label(truth: NDArray[Any], guess: NDArray[Any], p: NDArray[np.float64]) -> OneLabel:
        has_both = min(_share(truth == 0, weights), _share(truth == 1, weights)) > 0
        auc = roc_auc(truth == 1, p, weights) if has_both else nan
        loss = float(metrics.log_loss(truth, p, sample_weight=weights, labels=[0, 1]))
        return OneLabel(int(np.count_nonzero(truth)), _share(truth == guess, weights), auc, loss)

    each = list(map(of_label, y.T, predicted.T, proba.T))
    auc = fmean([one.auc for one in each if not np.isnan(one.auc)] or [nan])
    accuracy = _share((y == predicted).all(axis=1), weights)
    loss = fmean(one.log_loss for one in each)
    return LabelScores(len(y), weights is not None, accuracy, auc, loss, each)


def _share(mask: NDArray[np.bool_], weights: NDArray[np.float64] | None) -> float:
    return float(np.average(mask, weights=weights))
