"""Weights and targets as integers, whose sums are the same in any order and on any device.

Scales are powers of two, found from minima and maxima alone. Functions that take an ``Array``
work on either back end. Given a ``Communicator``, they take one worker's rows, which may be none,
and their result is that of the rows of all workers.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.data.labels.classes import count_labels, count_true
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.layouts import Array
from gputree.kernels.rules.fixed_point import scaled, shift_for

_NARROW = 2**31
_GROUP_BITS = 31  # of each value in a sum of up to 2^31 of them
_BLOCK = 1 << 15  # values that the host converts at a time, so that they stay in the cache


class Statistics(NamedTuple):
    pairs: Array  # int32 or int64 [1, rows, 2], as ``layouts`` describes
    weight_unit: float
    value_unit: float = 1.0
    offset: float = 0.0


def wide_weights(
    weights: Array, n_terms: int, communicator: Communicator = LOCAL
) -> tuple[Array, float]:
    """int64 weights and their unit, for sums of ``n_terms``. None becomes 0 unless it was 0."""
    shift = shift_for.py_func(greatest_size(weights, communicator), n_terms)
    whole = scaled(weights, shift)
    return np.where(whole == 0, np.sign(weights).astype(np.int64), whole), 2.0**-shift


def relative_weights(weights: Array | None, communicator: Communicator = LOCAL) -> Array | None:
    """Weights as shares of the greatest in size; None if all are equal. A mask stays as it is."""
    if weights is None:
        return None
    if weights.dtype == np.bool_:
        return weights if count_labels(weights, 2, None, communicator).all() else None
    low, high = value_range(weights, communicator)
    if low == high:
        return None
    shares = weights / max(-low, high)
    return np.where((shares == 0) & (weights > 0), 5e-324, shares)


def value_range(values: Array, communicator: Communicator = LOCAL) -> tuple[float, float]:
    """The least and the greatest value. If there are none, they are infinity and its negative."""
    own = [-float(values.min()), float(values.max())] if len(values) else [-math.inf] * 2
    minus_low, high = communicator.max(np.array(own)).tolist()
    return -minus_low, high


def greatest_size(values: Array, communicator: Communicator = LOCAL) -> float:
    """The greatest absolute value; NaN if any value is, and 0 if there are none."""
    own = abs(float(np.maximum(values.max(), -values.min()))) if len(values) else 0.0
    return float(communicator.max(np.array(own)))


def _scaled_sum(values: Array, shift: int) -> int:
    step = _BLOCK if isinstance(values, np.ndarray) else len(values) or 1
    blocks = (values[first : first + step] for first in range(0, len(values), step))
    return sum(int(scaled(block, shift).sum()) for block in blocks)


class OrderFreeMean:
    """Takes means over the same rows of all workers. The weights are at most 1, or are a mask."""

    def __init__(self, n_own: int, weights: Array | None, communicator: Communicator) -> None:
        self._weights = weights
        self._communicator = communicator
        self._n = n = communicator.total(n_own)
        self._total = n if weights is None else order_free_mean(weights, None, communicator) * n

    def __call__(self, values: Array) -> float:
        communicator = self._communicator
        terms = values if self._weights is None else values * self._weights
        if terms.dtype == np.bool_:
            return count_true(terms, communicator) / self._total
        if not math.isfinite(max_abs := greatest_size(terms, communicator)):
            return max_abs
        shift = shift_for.py_func(max_abs, self._n)
        return math.ldexp(communicator.total(_scaled_sum(terms, shift)) / self._total, -shift)


def order_free_mean(
    values: Array, weights: Array | None, communicator: Communicator = LOCAL
) -> float:
    return OrderFreeMean(len(values), weights, communicator)(values)


def order_free_sums(
    values: np.ndarray, groups: np.ndarray, n_groups: int, communicator: Communicator
) -> np.ndarray:
    """Each group's sum over all workers, or NaN if any of its values is not finite.

    Every group has its own scale, so that large values in one leave the others precise.
    """
    is_finite = np.isfinite(values)
    max_abs = np.zeros(n_groups)
    np.maximum.at(max_abs, groups, np.where(is_finite, np.abs(values), np.inf))
    max_abs = communicator.max(max_abs)
    shifts = _GROUP_BITS - np.frexp(max_abs)[1]
    integers = np.ldexp(np.where(np.isfinite(max_abs)[groups], values, 0.0), shifts[groups])
    sums = np.zeros(n_groups, np.int64)
    np.add.at(sums, groups, np.rint(integers).astype(np.int64))
    return np.where(np.isfinite(max_abs), np.ldexp(communicator.sum(sums), -shifts), np.nan)


def whole_weights(
    weights: Array, n_terms: int, communicator: Communicator = LOCAL
) -> tuple[Array, float]:
    """The narrowest exact integers for some weights, and their unit."""
    low, high = value_range(weights, communicator)
    if low >= 0 and not count_true((weights != high) & (weights != 0), communicator):
        return (weights > 0).astype(np.int32), high
    fits = low >= 0 and high * n_terms < _NARROW
    if fits and not count_true(weights != np.rint(weights), communicator):
        return weights.astype(np.int32), 1.0
    return wide_weights(weights, n_terms, communicator)


def _row_weights(
    backend: Backend,
    weights: np.ndarray | None,
    n_rows: int,
    n_terms: int,
    communicator: Communicator,
) -> tuple[Array, float]:
    if weights is None:
        return np.broadcast_to(backend.upload(np.ones(1, np.int32)), (n_rows,)), 1.0
    return whole_weights(backend.upload(weights), n_terms, communicator)


def class_pairs(weights: Array, labels: Array, two_class_gini: bool) -> Array:
    """The (weight, value) pair of each row, [rows, 2], from integer weights and class indices."""
    values = weights * labels if two_class_gini else labels
    return np.stack([weights, values.astype(weights.dtype, copy=False)], axis=-1)


def class_statistics(
    backend: Backend,
    labels: Array,
    weights: np.ndarray | None,
    n_terms: int,
    two_class_gini: bool,
    communicator: Communicator = LOCAL,
) -> Statistics:
    """``labels`` are on the back end, and so only a byte a row has been sent in place of eight."""
    whole, unit = _row_weights(backend, weights, len(labels), n_terms, communicator)
    return Statistics(class_pairs(whole, labels, two_class_gini)[None], unit)


def target_statistics(
    backend: Backend,
    targets: Array,
    weights: np.ndarray | None,
    n_terms: int,
    centred: bool = True,
    communicator: Communicator = LOCAL,
) -> Statistics:
    """``targets`` are on the back end already, since the tree builder needs them too.

    The values are the targets minus their mid-range if ``centred``, and otherwise the targets.
    """
    whole, unit = _row_weights(backend, weights, len(targets), n_terms, communicator)
    low, high = value_range(targets, communicator)
    centre = 0.5 * low + 0.5 * high + 0.0  # which of two zeros is the least depends on the device
    centre = centre if centred else 0.0
    half_range = max(high - centre, centre - low)
    if whole.dtype == np.int32:  # then a row of weight 2 is exactly two rows
        heaviest = int(communicator.max(np.array(int(whole.max()))))
        shift = shift_for.py_func(half_range, heaviest * n_terms)
        values = whole * scaled(targets - centre, shift)
    else:
        shift = -min(math.frexp(half_range)[1], 1023)
        # Rounded towards 0, so that the mean of very light rows stays within the targets' range.
        values = (whole * np.ldexp(targets - centre, shift)).astype(np.int64)
    pairs = np.stack([whole.astype(np.int64), values], axis=-1)
    return Statistics(pairs[None], unit, 2.0**-shift, centre)
