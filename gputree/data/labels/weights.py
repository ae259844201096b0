"""Checking sample weights, and what ``negative_weights`` makes of them."""

from typing import Any

import numpy as np

from gputree.data.labels.targets import as_floats, as_rows
from gputree.data.row_errors import ROW, RowError
from gputree.data.shard import WHOLE_TABLE, Shard

WEIGHT_POLICIES = ("error", "keep", "drop", "absolute")
_LARGEST = np.finfo(np.float64).max


def check_weights(
    weights: Any,
    n_rows: int,
    name: str = "sample_weight",
    negative_weights: str = "error",
    shard: Shard = WHOLE_TABLE,
) -> np.ndarray | None:
    """float64 weights, after the policy ``negative_weights`` has been applied."""
    if weights is None:
        return None
    with shard.checking():
        floats = apply_weight_policy(_finite(weights, n_rows, name), negative_weights, name)
        sizes = np.abs(floats)
        if (largest := sizes.max(initial=0)) > _LARGEST / max(shard.total(n_rows), 1):
            raise RowError(
                int(sizes.argmax()),
                f"{name} is {floats[sizes.argmax()]} in row {ROW}, so large that sums of weights "
                "overflow. Scale them all down.",
            )
    if not shard.communicator.any(largest > 0):
        raise no_weight_error(name)
    if (total := sum(shard.communicator.gather(floats.sum()))) <= 0:
        raise ValueError(
            f"{name} adds up to {total:g}, and signed weights need a positive total. Check their "
            "signs, or use negative_weights='absolute'."
        )
    return floats


def no_weight_error(name: str) -> ValueError:
    return ValueError(f"{name} is zero in row 0 and all others. Give some row a non-zero weight.")


def _finite(weights: Any, n_rows: int, name: str) -> np.ndarray:
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    floats = as_floats(as_rows(weights, name, n_rows), name)
    if not (is_finite := np.isfinite(floats)).all():
        row = int(is_finite.argmin())
        raise RowError(
            row,
            f"{name} is {floats[row]} in row {ROW}. Weights must be finite; use 0 to leave a row "
            "out.",
        )
    return floats


def apply_weight_policy(weights: np.ndarray, policy: str, name: str) -> np.ndarray:
    """What ``negative_weights`` makes of some weights."""
    if policy not in WEIGHT_POLICIES:
        choices = ", ".join(map(repr, WEIGHT_POLICIES))
        raise ValueError(f"negative_weights={policy!r} is unknown. Use one of {choices}.")
    if policy == "keep" or not (is_negative := weights < 0).any():
        return weights
    if policy == "error":
        row = int(is_negative.argmax())
        raise RowError(
            row,
            f"{name} is {weights[row]} in row {ROW}. Weights must be finite and not negative, "
            "unless negative_weights is 'keep', 'drop' or 'absolute'.",
        )
    return np.abs(weights) if policy == "absolute" else np.where(is_negative, 0.0, weights)


def needs_positive_weights(subject: str) -> ValueError:
    return ValueError(
        f"{subject} has no meaning with negative weights. Use negative_weights='drop' or "
        "'absolute' in place of 'keep'."
    )
