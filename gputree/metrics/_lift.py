"""The table of deciles, by which lenders, insurers and marketers judge a score."""

from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gputree.metrics._checks import (
    Floats,
    check_count,
    check_one_score,
    quotient,
    weighted_rows,
)


class LiftTable(NamedTuple):
    """Groups of equal weight, from the highest scores to the lowest. The result of `lift_table`.

    A figure is NaN where the weight or the total that it divides by is not positive. Lifts and
    ``captured`` are also NaN if the target has negative values.

    Attributes
    ----------
    highest, lowest : ndarray
        The range of each group's scores.
    predicted, observed : ndarray
        Its mean score, and its mean target or its share of the positive class.
    lift : ndarray
        ``observed``, divided by the same figure for all rows.
    captured : ndarray
        The share of the target's total, or of the positive class, in this group and those above.
    cumulative_lift : ndarray
        The lift of this group and those above together.
    """

    highest: Floats
    lowest: Floats
    predicted: Floats
    observed: Floats
    lift: Floats
    captured: Floats
    cumulative_lift: Floats


def lift_table(
    y: ArrayLike,
    score: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    positive: Any = None,
    n_groups: int = 10,
) -> LiftTable:
    """Sort rows by their score into groups of equal weight, and compare each group with all rows.

    Rows of one score that straddle two groups are shared between them in proportion. The table
    therefore does not depend on the order of the rows, and a constant score has a lift of 1.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Numbers, such as claims or 0 and 1, or else labels.
    score : array-like of shape (n_rows,)
    sample_weight : array-like of shape (n_rows,), optional
        They may be negative. Groups are then equal in the sizes of their weights.
    positive : label, optional
        The class to find. It is needed if ``y`` holds labels.
    n_groups : int, default=10

    Examples
    --------
    >>> table = lift_table([1, 1, 0, 0], [0.9, 0.5, 0.5, 0.1], n_groups=2)
    >>> table.lift, table.captured
    (array([1.5, 0.5]), array([0.75, 1.  ]))
    """
    labels, scores, weights = weighted_rows(y, score, sample_weight)
    check_one_score(scores)
    if not np.isfinite(scores).all():
        raise ValueError("The scores hold NaN or infinity. Leave such rows out.")
    check_count("n_groups", n_groups)
    targets = _targets(labels, positive)

    distinct, place = np.unique(-scores, return_inverse=True)

    def running_total(values: Floats) -> Floats:
        return np.r_[0, np.bincount(place, values).cumsum()]

    sizes = running_total(np.abs(weights))
    bounds = np.linspace(0, sizes[-1], n_groups + 1)
    weight, predicted, observed = (
        np.interp(bounds, sizes, running_total(weights * values)) for values in (1, scores, targets)
    )
    slack = 1e-12 * sizes[-1]  # for rounding, where a group ends exactly at the end of a score
    highest = -distinct[np.searchsorted(sizes, bounds[:-1] + slack) - 1]
    lowest = -distinct[np.searchsorted(sizes, bounds[1:] - slack) - 1]
    total = observed[-1] if observed[-1] > 0 and targets.min() >= 0 else nan
    rate = quotient(np.diff(observed), np.diff(weight))
    return LiftTable(
        highest=highest,
        lowest=lowest,
        predicted=quotient(np.diff(predicted), np.diff(weight)),
        observed=rate,
        lift=rate / (total / weight[-1]),
        captured=observed[1:] / total,
        cumulative_lift=quotient(observed[1:] / total, weight[1:] / weight[-1]),
    )


def _targets(labels: NDArray[Any], positive: Any) -> Floats:
    if positive is None and labels.dtype.kind in "biuf":
        return labels.astype(np.float64)
    classes = np.unique(labels).tolist()
    if positive not in classes:
        raise ValueError(f"Pass one of y's labels as positive, not {positive!r}: {classes[:20]}.")
    return (labels == positive).astype(np.float64)
