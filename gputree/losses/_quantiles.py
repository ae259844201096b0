"""Exact weighted quantiles, of all rows or of each leaf's, wherever those rows are."""

import math

import numpy as np

from gputree.data.statistics import wide_weights
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import LOCAL, Communicator
from gputree.kernels.layouts import Array
from gputree.losses._weights import are_equal

_SIGN = np.uint64(1 << 63)


def weighted_quantile(
    backend: Backend,
    values: Array,
    weights: Array | None,
    share: float,
    communicator: Communicator = LOCAL,
) -> np.ndarray:
    """The least value at which the running weight reaches ``share`` of the total: float64 [1]."""
    if weights is None or are_equal(weights):
        values = values if weights is None else values[weights]
        whole = np.ones_like(values, np.int32)
        total = communicator.total(len(values))
    else:
        whole = wide_weights(np.abs(weights), communicator.total(len(values)), communicator)[0]
        total = communicator.total(int(whole.sum()))
    rank = min(max(1, math.ceil(share * total)), total)
    if whole.dtype == np.int64 and not communicator.is_distributed:  # too wide for the kernels
        order = np.argsort(values)
        place = np.count_nonzero(np.cumsum(whole[order]) < rank)
        return np.array([float(values[order[place]])]) + 0.0
    one_leaf = np.zeros_like(values, np.int32)
    return leaf_quantiles(backend, communicator, one_leaf, values, whole, np.array([rank])) + 0.0


def leaf_quantiles(
    backend: Backend,
    communicator: Communicator,
    leaves: Array,
    values: Array,
    weights: Array,
    ranks: np.ndarray,
) -> np.ndarray:
    """``Backend.leaf_quantiles``. On a cluster, each all-reduce fixes one byte of every answer."""
    if not communicator.is_distributed:
        return backend.leaf_quantiles(leaves, values, weights, ranks)
    leaves, values, weights = map(backend.read, (leaves, values, weights))
    bits = values.view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # These sort as the floats do.
    answers = np.zeros(len(ranks), np.uint64)
    for shift in np.arange(56, -8, -8).astype(np.uint64):
        sums = np.zeros((len(ranks), 256), np.int64)
        np.add.at(sums, (leaves, (keys >> shift).astype(np.uint8)), weights.astype(np.int64))
        sums = communicator.sum(sums)
        is_below = np.cumsum(sums, axis=1) < ranks[:, None]
        ranks = ranks - (sums * is_below).sum(axis=1)
        answers |= is_below.sum(axis=1).astype(np.uint64) << shift
        matches = (keys ^ answers[leaves]) >> shift == 0
        leaves, keys, weights = (array[matches] for array in (leaves, keys, weights))
    return np.where(answers & _SIGN, answers ^ _SIGN, ~answers).view(np.float64)
