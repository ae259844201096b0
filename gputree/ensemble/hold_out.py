"""Holding rows out for early stopping."""

import numpy as np

from gputree.kernels.arithmetic import permute, random_bits
from gputree.kernels.jit import kernel


def hold_out(key: np.uint64, strata: np.ndarray, size: float | int) -> np.ndarray:
    """A mask of ``size`` rows, or of that share, drawn from each stratum in proportion.

    Every stratum keeps a row to train on.
    """
    counts = np.bincount(strata)
    n_held = size if isinstance(size, int | np.integer) else np.ceil(size * len(strata))
    quotas = np.diff(np.cumsum(counts) * int(n_held) // len(strata), prepend=0)
    held = _draw_strata(key, strata.astype(np.int64), counts, np.minimum(quotas, counts - 1))
    if n_held >= len(strata) or not held.any():
        raise ValueError(
            f"validation_fraction={size} cannot be met from {len(strata)} rows. Change it, pass "
            "X_val and y_val, or set early_stopping=False."
        )
    return held


@kernel
def _draw_strata(
    key: int, strata: np.ndarray, counts: np.ndarray, quotas: np.ndarray
) -> np.ndarray:
    held = np.empty(len(strata), np.bool_)
    seen = np.zeros(len(counts), np.int64)
    for row in range(len(strata)):
        k = strata[row]
        held[row] = permute(random_bits(key, k), seen[k], counts[k]) < quotas[k]
        seen[k] += 1
    return held
