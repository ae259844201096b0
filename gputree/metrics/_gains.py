"""What a split would gain at every threshold of one feature."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from gputree.metrics._checks import Floats, check_choice, weighted_rows
from gputree.metrics._thresholds import midpoints

Criterion = Literal["gini", "entropy", "squared_error"]


class GainScan(NamedTuple):
    """The decrease of impurity per unit of weight, by rising threshold. Entropy is in bits."""

    threshold: Floats
    gain: Floats
    criterion: Criterion


def gain_scan(
    y: ArrayLike,
    feature: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    criterion: Criterion = "gini",
) -> GainScan:
    """Try a split midway between each two neighbouring values of a numeric feature.

    Rows whose value is missing go to the side that gains more, as in training. With negative
    weights, a split needs a positive weight on both sides; any other gains 0.

    Examples
    --------
    >>> gain_scan(["no", "no", "yes", "yes"], [1, 2, 4, 4], criterion="entropy").gain.round(3)
    array([0.311, 1.   ])
    """
    check_choice("criterion", criterion, Criterion)
    labels, x, weights = weighted_rows(y, feature, sample_weight)
    values, group = np.unique(x, return_inverse=True)  # NaN comes last, as one value
    n_known = np.count_nonzero(values == values)
    if x.ndim != 1 or n_known < 2:
        raise ValueError("feature must be one column with two different values or more.")

    # For each value, its share of the weight, then that of each class or its share of the mean.
    shares = weights / weights.sum()
    sums = [np.bincount(group, shares)]
    if criterion == "squared_error":
        targets = labels.astype(np.float64)
        sums.append(np.bincount(group, shares * (targets - targets @ shares)))
    else:
        sums += [np.bincount(group, shares * (labels == label)) for label in np.unique(labels)]
    known, missing = np.split(np.column_stack(sums), [n_known])
    left = known.cumsum(0)[:-1]
    right = known[::-1].cumsum(0)[-2::-1]
    missing = missing.sum(0)

    best = np.maximum(
        _purity(left + missing, criterion) + _purity(right, criterion),
        _purity(left, criterion) + _purity(right + missing, criterion),
    )
    gain = np.maximum(best - _purity(left[:1] + right[:1] + missing, criterion), 0.0)
    return GainScan(midpoints(values[:n_known]), gain, criterion)


def _purity(sums: Floats, criterion: Criterion) -> Floats:
    """Minus weight times impurity, but for a term that no split changes."""
    weight = sums[:, 0]
    means = sums[:, 1:] / np.where(weight > 0, weight, np.inf)[:, None]
    if criterion != "squared_error" and (means < 0).any():
        # As in a leaf, a class whose signed weight is negative has a probability of 0.
        means = means.clip(0)
        means /= np.where(weight > 0, means.sum(1), 1.0)[:, None]
    purity = weight * (-entr(means) / np.log(2) if criterion == "entropy" else means**2).sum(1)
    return np.where(weight > 0, purity, -np.inf)
