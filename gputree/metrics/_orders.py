"""How well scores order rows: within queries, or by the time until an event."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gputree.data.labels.groups import check_groups
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import as_floats, as_rows, check_y, host_array
from gputree.data.labels.weights import check_weights, needs_positive_weights
from gputree.kernels import devices
from gputree.losses._queries import Ndcg, check_grades
from gputree.losses._survival import Concordance, survival_codes


def ndcg(
    y: ArrayLike,
    score: ArrayLike,
    groups: ArrayLike,
    k: int | None = 10,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean over queries of the normalised discounted cumulative gain of their first k rows.

    A row's gain is ``2^y - 1``, and the discount at position p, from 1, is ``1 / log2(1 + p)``. A
    query of one grade only scores 1. Both are as in LightGBM and XGBoost. Rows of equal score share
    their mean gain, so that the order of the table does not matter.

    Parameters
    ----------
    y : array of shape (n_rows,)
        Grades of relevance: whole numbers from 0 to 31.
    score : array of shape (n_rows,)
        Within a query, a higher score comes first.
    groups : array of shape (n_rows,)
        The name or number of each row's query, in any order.
    k : int or None, default=10
        None takes all rows.
    sample_weight : array of shape (n_rows,), optional
        The weight of each row's query, or 0 to leave a row out.

    Examples
    --------
    >>> round(ndcg([1, 0, 0, 1], [0.9, 0.2, 0.7, 0.1], ["a", "a", "b", "b"]), 4)
    0.8155
    """
    if k is not None and not (isinstance(k, Integral) and k > 0):
        raise ValueError(f"k={k!r}, but it counts positions. Use 1 or more, or None for all.")
    scores, weights = _checked(score, "score", sample_weight)
    grades = as_floats(check_y(y, len(scores)), "y")
    check_grades(grades, "y")
    labels = Labels(grades, weights, group=check_groups(groups, len(scores)))
    if labels.group is None:
        raise ValueError("NDCG needs groups: the query of each row.")
    return Ndcg(devices.cpu(), labels, k)(scores)


def concordance(y: ArrayLike, risk: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Harrell's concordance: how often the row that fails first has the greater risk.

    It counts the pairs of an event and a row that is known to have lasted longer, which includes
    one that was censored at the same time. A tie of risks counts as half, so a constant scores 0.5.
    It is NaN if there is no such pair.

    Parameters
    ----------
    y : array of shape (n_rows, 2)
        The time, and then 1 for an event or 0 for a censored row.
    risk : array of shape (n_rows,)
    sample_weight : array of shape (n_rows,), optional
        A pair counts by the product of its weights.

    Examples
    --------
    >>> concordance([[1, 1], [2, 0], [3, 1], [4, 1]], [9.0, 5.0, 1.0, 2.0])
    0.75
    """
    risks, weights = _checked(risk, "risk", sample_weight)
    codes = survival_codes(check_y(y, len(risks), several_outputs=True), "y")
    return Concordance(Labels(codes, weights))(risks)


def _checked(values: Any, name: str, weights: Any) -> tuple[np.ndarray, np.ndarray | None]:
    array = np.atleast_1d(host_array(values))
    if not len(array):
        raise ValueError(f"{name} has no rows. Give it some.")
    floats = as_floats(as_rows(array, name, len(array)), name)
    if not (is_finite := np.isfinite(floats)).all():
        row = is_finite.argmin()
        raise ValueError(f"{name} is {floats[row]} in row {row}. It must be finite.")
    weights = check_weights(weights, len(floats), "sample_weight", "keep")
    if weights is not None and weights.min() < 0:
        raise needs_positive_weights("This metric")
    return floats, weights
