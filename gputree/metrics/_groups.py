"""Weighted means over groups of rows with similar predictions."""

from typing import Any

import numpy as np

from gputree.metrics._checks import Floats


def group_means(
    predicted: Floats, values: Floats, weights: Floats, n_groups: int
) -> tuple[Floats, Floats, Floats]:
    """Each group's mean prediction, its mean value, and the statistical error of that mean.

    Groups hold about equal numbers of rows, and equal predictions stay together. A group whose
    weight is not positive is left out.
    """
    group = np.searchsorted(np.sort(predicted), predicted) * n_groups // len(predicted)
    totals = np.bincount(group, weights)
    kept = totals > 0
    shares = weights / np.where(kept, totals, np.inf)[group]
    means: Any = np.bincount(group, shares * values)
    errors = np.sqrt(np.bincount(group, (shares * (values - means[group])) ** 2))
    centres: Any = np.bincount(group, shares * predicted)
    return centres[kept], means[kept], errors[kept]
