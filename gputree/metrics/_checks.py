"""Check the arrays and options that the metrics take."""

from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length, column_or_1d

from gputree.kernels.devices import to_host

Floats = NDArray[np.float64]


def weighted_rows(
    y: ArrayLike, score: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[NDArray[Any], Floats, Floats]:
    """Labels, scores and signed weights as host arrays, without the rows of weight 0."""
    labels = column_or_1d(to_host(y))
    scores = np.asarray(to_host(score), dtype=np.float64)
    check_consistent_length(labels, scores)
    if len(unlabelled := np.flatnonzero((labels != labels) | np.equal(labels, np.array(None)))):
        raise ValueError(f"Row {unlabelled[0]} has no label. Leave such rows out.")
    weights = checked_weights(sample_weight, len(labels))
    kept = weights != 0
    return labels[kept], scores[kept], weights[kept]


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """A finite weight for each row, on the host. Their total is positive."""
    weights = np.ones(n_rows)
    if sample_weight is not None:
        weights = column_or_1d(to_host(sample_weight), dtype=np.float64)
        check_consistent_length(range(n_rows), weights)
    if len(bad := np.flatnonzero(~np.isfinite(weights))):
        raise ValueError(f"Row {bad[0]} has the weight {weights[bad[0]]}. Weights must be finite.")
    if not (weights > 0).any():
        raise ValueError("There is no row with a weight above 0.")
    check_total(weights.sum(), "the rows")
    return weights


def check_count(name: str, value: float) -> None:
    if not value >= 1:
        raise ValueError(f"{name} must be at least 1, not {value}.")


def check_choice(name: str, value: str, choices: Any) -> None:
    """``choices`` is a ``Literal`` type."""
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {get_args(choices)}, not {value!r}.")


def check_total(total: float, whose: str) -> None:
    """Refuse signed weights of which no share can be taken."""
    if not total > 0:
        raise ValueError(
            f"The weights of {whose} add up to {total:g}, and a positive total is needed. Check "
            "their signs, or use more rows."
        )


def quotient(part: Floats, whole: Floats) -> Floats:
    """NaN where signed weights leave a whole that is not positive."""
    return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 0)


def check_one_score(scores: Floats) -> None:
    """Refuse a matrix where a vector of scores is needed."""
    if scores.ndim != 1:
        raise ValueError("score must have one value per row, such as predict_proba(X)[:, 1].")


def signal_label(labels: NDArray[Any], signal: Any) -> Any:
    """The label that counts as signal: the given one, or the later of two."""
    classes = np.unique(labels).tolist()
    if len(classes) < 2:
        raise ValueError(f"Signal and background are needed, but y holds only {classes[0]!r}.")
    if signal is None and len(classes) == 2:
        return classes[1]
    if signal not in classes:
        raise ValueError(f"Pass one of y's labels as signal, not {signal!r}: {classes[:20]}.")
    return signal
