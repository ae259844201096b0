"""Holding rows out for early stopping."""

from itertools import pairwise

import numpy as np

from gputree.kernels.arithmetic import RngStream, permute, random_bits, tree_keys
from gputree.kernels.jit import kernel


def hold_out(
    seed: int, strata: np.ndarray, size: float | int, weights: np.ndarray | None = None
) -> np.ndarray:
    """A mask of ``size`` rows, or of that share, drawn from each stratum in proportion.

    Every stratum keeps a row to train on. Rows of negative weight are drawn in proportion too, so
    that the weights are unlikely to cancel on either side.
    """
    if weights is None or weights.min() >= 0:
        return _draw(seed, strata, size)
    held = _draw(seed, _with_signs(strata, weights), size)
    _check_totals(held, weights)
    return held


def folds(
    seed: int, strata: np.ndarray, n_folds: int, weights: np.ndarray | None = None
) -> list[np.ndarray]:
    """Masks of about equal size that share no row. Every stratum keeps a row out of all of them."""
    if weights is not None and weights.min() < 0:
        masks = folds(seed, _with_signs(strata, weights), n_folds)
        for mask in masks:
            _check_totals(mask, weights)
        return masks
    sizes = [(len(strata) - 1) * k // n_folds for k in range(1, n_folds + 1)]
    drawn = [np.zeros(len(strata), np.bool_), *(_draw(seed, strata, size) for size in sizes)]
    masks = [larger & ~smaller for smaller, larger in pairwise(drawn)]
    return [mask for mask in masks if mask.any()]


def _with_signs(strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return strata.astype(np.int64) + (weights < 0) * (int(strata.max()) + 1)


def _check_totals(held: np.ndarray, weights: np.ndarray) -> None:
    for part, rows in (("held-out", held), ("remaining", ~held)):
        if (total := weights[rows].sum()) <= 0:
            raise ValueError(
                "Rows are held out to choose the number of rounds, but the signed weights of the "
                f"{part} rows add up to {total:g}. Pass a validation set of positive weight, or "
                "change validation_fraction."
            )


def _draw(seed: int, strata: np.ndarray, size: float | int) -> np.ndarray:
    key = tree_keys(seed, range(-1, 0), RngStream.ROWS)[0]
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
