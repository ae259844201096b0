"""Several quantiles in one model: the checks of their list, and their score."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from gputree.data.labels.targets import as_floats, check_y, host_array
from gputree.estimators._boosting.eval_sets import named_metrics
from gputree.kernels import devices
from gputree.kernels.layouts import Array


def listed_quantiles(quantile: Any) -> list[float]:
    """The parameter ``quantile`` as a checked list, which is empty for None."""
    if quantile is None:
        return []
    is_list = isinstance(quantile, Iterable) and getattr(quantile, "ndim", 1) > 0
    given = list(quantile) if is_list else [np.asarray(quantile).item()]
    if not given:
        raise ValueError("quantile is an empty list. Give one or more, such as [0.05, 0.5, 0.95].")
    for share in given:
        if not (isinstance(share, Real) and 0 < float(share) < 1):
            shown = share if isinstance(share, Real) else repr(share)
            raise ValueError(f"quantile holds {shown}. Use numbers between 0 and 1, such as 0.95.")
    shares = [float(share) for share in given]
    if repeated := [share for k, share in enumerate(shares) if share in shares[:k]]:
        raise ValueError(f"quantile holds {repeated[0]} twice. Give each quantile once.")
    if shares != sorted(shares):
        raise ValueError(
            f"quantile={shares} must ascend, as the predicted columns do. Use {sorted(shares)}."
        )
    return shares


def check_quantile_metrics(scoring: Any) -> None:
    """The named metrics all compare one column of predictions with ``y``."""
    for name in named_metrics(scoring).values():
        if isinstance(name, str) and name != "loss":
            raise ValueError(
                f"scoring={name!r} cannot judge several quantiles. Use 'loss', None for the method "
                "score, or a function."
            )


def mean_d2(y: Any, predicted: Array, weights: Any, quantiles: np.ndarray) -> float:
    """The mean share of a constant's pinball loss that the columns of ``predicted`` remove."""
    from sklearn.metrics import d2_pinball_score

    targets = as_floats(check_y(y, len(predicted)), "y")
    weights = None if weights is None else host_array(weights)
    scores = [
        d2_pinball_score(targets, column, sample_weight=weights, alpha=share)
        for column, share in zip(devices.to_host(predicted).T, quantiles, strict=True)
    ]
    return float(np.mean(scores))
