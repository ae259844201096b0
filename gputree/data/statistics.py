"""Weights and targets as integers, whose sums are the same in any order and on any device.

Scales are powers of two, found from minima and maxima alone. Functions that take an ``Array``
work on either back end.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array

_NARROW, _SUM_BITS = 2**31, 62


class Statistics(NamedTuple):
    pairs: Array  # int32 or int64 [1, rows, 2], as ``layouts`` describes
    weight_unit: float
    value_unit: float = 1.0
    offset: float = 0.0


def _scaled(values: Array, shift: int) -> Array:
    """``values * 2^shift`` for a shift that one float may not hold, rounded to int64."""
    half = shift // 2
    scaled = values * 2.0**half
    scaled *= 2.0 ** (shift - half)
    return np.rint(scaled, out=scaled).astype(np.int64)


def _shift_for(peak: float, n_terms: int) -> int:
    """The greatest shift at which ``n_terms`` numbers of size ``peak`` add up safely."""
    return min(_SUM_BITS - int(n_terms).bit_length() - math.frexp(peak)[1], 1074)


def wide_weights(weights: Array, n_terms: int) -> tuple[Array, float]:
    """int64 weights and their unit, for sums of ``n_terms``. None that is positive becomes 0."""
    shift = _shift_for(float(weights.max()), n_terms)
    return np.maximum(_scaled(weights, shift), (weights > 0).astype(np.int64)), 2.0**-shift


def relative_weights(weights: np.ndarray | None) -> np.ndarray | None:
    """Weights as shares of the greatest; None if all are equal."""
    if weights is None or weights.min() == weights.max():
        return None
    shares = weights / weights.max()
    shares[(shares == 0) & (weights > 0)] = 5e-324
    return shares


def order_free_mean(values: Array, weights: Array | None) -> float:
    """The mean, under weights of at most 1."""
    terms = values if weights is None else values * weights
    if not math.isfinite(peak := float(np.abs(terms).max())):
        return peak
    shift = _shift_for(peak, len(terms))
    total = len(terms) if weights is None else order_free_mean(weights, None) * len(terms)
    return math.ldexp(int(_scaled(terms, shift).sum()) / total, -shift)


def whole_weights(weights: Array, n_terms: int) -> tuple[Array, float]:
    """The narrowest exact integers for some weights, and their unit."""
    peak = float(weights.max())
    if ((weights == peak) | (weights == 0)).all():
        return (weights > 0).astype(np.int32), peak
    if peak * n_terms < _NARROW and (weights == np.rint(weights)).all():
        return weights.astype(np.int32), 1.0
    return wide_weights(weights, n_terms)


def _row_weights(
    backend: Backend, weights: np.ndarray | None, n_rows: int, n_terms: int
) -> tuple[Array, float]:
    if weights is None:
        return np.broadcast_to(backend.upload(np.ones(1, np.int32)), (n_rows,)), 1.0
    return whole_weights(backend.upload(weights), n_terms)


def class_pairs(weights: Array, labels: Array, two_class_gini: bool) -> Array:
    """[rows, 2], from integer weights."""
    values = weights * labels if two_class_gini else labels
    return np.stack([weights, values.astype(weights.dtype, copy=False)], axis=-1)


def class_statistics(
    backend: Backend, labels: np.ndarray, weights: np.ndarray | None, n_terms: int, paired: bool
) -> Statistics:
    """Built on the back end, so that a byte a row is sent in place of eight."""
    whole, unit = _row_weights(backend, weights, len(labels), n_terms)
    return Statistics(class_pairs(whole, backend.upload(labels), paired)[None], unit)


def target_statistics(
    backend: Backend, targets: Array, weights: np.ndarray | None, n_terms: int
) -> Statistics:
    """``targets`` are on the back end already, since a planting needs them too."""
    whole, unit = _row_weights(backend, weights, len(targets), n_terms)
    low, high = float(targets.min()), float(targets.max())
    centre = 0.5 * low + 0.5 * high + 0.0  # which of two zeros is the least depends on the device
    reach = max(high - centre, centre - low)
    if whole.dtype == np.int32:  # then a row of weight 2 is exactly two rows
        shift = _shift_for(reach, int(whole.max()) * n_terms)
        values = whole * _scaled(targets - centre, shift)
    else:
        shift = -min(math.frexp(reach)[1], 1023)
        # Rounded towards 0, so that the mean of very light rows stays within the targets' range.
        values = (whole * np.ldexp(targets - centre, shift)).astype(np.int64)
    pairs = np.stack([whole.astype(np.int64), values], axis=-1)
    return Statistics(pairs[None], unit, 2.0**-shift, centre)
