"""Check the arrays that the metrics take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length, column_or_1d


def weighted_rows(
    y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[np.float64], NDArray[np.float64]]:
    """Labels, scores and weights as arrays, without the rows of weight 0."""
    labels = column_or_1d(y)
    scores = np.asarray(score, dtype=np.float64)
    if sample_weight is None:
        weights = np.ones(len(labels))
    else:
        weights = column_or_1d(sample_weight, dtype=np.float64)
    check_consistent_length(labels, scores, weights)

    if len(unlabelled := np.flatnonzero((labels != labels) | np.equal(labels, np.array(None)))):
        raise ValueError(f"Row {unlabelled[0]} has no label. Leave such rows out.")
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise ValueError(
            f"Row {bad[0]} has the weight {weights[bad[0]]}. Weights must be finite and 0 or more."
        )
    kept = weights > 0
    if not kept.any():
        raise ValueError("There is no row with a weight above 0.")
    return labels[kept], scores[kept], weights[kept]
