"""Judge a classifier's probabilities: how they rank rows, and whether they are true."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gputree.kernels.devices import to_host
from gputree.metrics._checks import (
    Floats,
    check_count,
    check_one_score,
    check_total,
    signal_label,
    weighted_rows,
)
from gputree.metrics._groups import group_means


def roc_auc(y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The area under the ROC curve. Unlike scikit-learn's, it takes negative weights.

    It is the weighted share of the pairs of a signal row and a background row in which the signal
    has the higher score. A tie counts as half.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    score : array-like of shape (n_rows,) or (n_rows, n_classes)
        The score of the later of two labels, or a column for each label in sorted order. Columns
        give the plain mean of each class's area against all the others.
    sample_weight : array-like of shape (n_rows,), optional

    Examples
    --------
    >>> roc_auc([0, 1, 0, 0], [1, 2, 3, 4], [3, 1, 2, -1])
    0.75
    """
    labels, scores, weights = weighted_rows(y, score, sample_weight)
    if np.isnan(scores).any():
        raise ValueError("The scores hold NaN. Leave such rows out.")
    if scores.ndim == 1 and len(np.unique(labels)) <= 2:
        return _area(labels == signal_label(labels, None), scores, weights)
    classes = np.unique(np.asarray(to_host(y)))
    if scores.shape[1:] != classes.shape:
        raise ValueError(
            f"y has {len(classes)} classes, so score needs a column for each, as predict_proba "
            f"gives, and not the shape {np.shape(score)}."
        )
    areas = [_area(labels == label, scores[:, k], weights) for k, label in enumerate(classes)]
    return float(np.mean(areas))


def _area(is_signal: NDArray[np.bool_], scores: Floats, weights: Floats) -> float:
    _, group = np.unique(scores, return_inverse=True)
    signal = np.bincount(group, weights * is_signal)
    background = np.bincount(group, weights * ~is_signal)
    check_total(signal.sum(), "the signal")
    check_total(background.sum(), "the background")
    beaten = background.cumsum() - background / 2
    return float((signal / signal.sum()) @ (beaten / background.sum()))


class Calibration(NamedTuple):
    """Groups of rows, by rising probability. The result of `calibration`.

    Attributes
    ----------
    predicted : ndarray
        Each group's mean probability of signal.
    observed : ndarray
        The share of its weight that is signal.
    error : ndarray
        The statistical error of that share.
    """

    predicted: Floats
    observed: Floats
    error: Floats


def calibration(
    y: ArrayLike,
    probability: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    signal: Any = None,
    n_bins: int = 10,
) -> Calibration:
    """Compare predicted probabilities with how often they come true.

    Parameters
    ----------
    y, sample_weight, signal
        As for `cut_scan`.
    probability : array-like of shape (n_rows,)
        The predicted probability of signal.
    n_bins : int, default=10
        The most groups. They hold about equal numbers of rows, and equal probabilities stay
        together. A group whose weight is not positive is left out.

    Examples
    --------
    >>> calibration([0, 0, 0, 1], [0.2, 0.2, 0.8, 0.8]).observed
    array([0. , 0.5])
    """
    labels, probabilities, weights = weighted_rows(y, probability, sample_weight)
    check_one_score(probabilities)
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise ValueError("probability must lie between 0 and 1, as predict_proba(X)[:, 1] does.")
    check_count("n_bins", n_bins)
    is_signal = labels == signal_label(labels, signal)
    return Calibration(*group_means(probabilities, is_signal.astype(np.float64), weights, n_bins))
