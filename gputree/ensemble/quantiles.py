"""The weighted quantiles of leaves, over the rows of all workers."""

import numpy as np

from gputree.ensemble.context import FitContext
from gputree.kernels.layouts import Array

_SIGN = np.uint64(1 << 63)


def leaf_quantiles(
    context: FitContext, leaves: Array, values: Array, weights: Array, ranks: np.ndarray
) -> np.ndarray:
    """``Backend.leaf_quantiles``. On a cluster, each all-reduce fixes one byte of every answer."""
    if not context.communicator.is_distributed:
        return context.backend.leaf_quantiles(leaves, values, weights, ranks)
    leaves, values, weights = map(context.backend.read, (leaves, values, weights))
    bits = values.view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # These sort as the floats do.
    answers = np.zeros(len(ranks), np.uint64)
    for shift in np.arange(56, -8, -8).astype(np.uint64):
        sums = np.zeros((len(ranks), 256), np.int64)
        np.add.at(sums, (leaves, (keys >> shift).astype(np.uint8)), weights.astype(np.int64))
        sums = context.communicator.sum(sums)
        is_below = np.cumsum(sums, axis=1) < ranks[:, None]
        ranks = ranks - (sums * is_below).sum(axis=1)
        answers |= is_below.sum(axis=1).astype(np.uint64) << shift
        matches = (keys ^ answers[leaves]) >> shift == 0
        leaves, keys, weights = (array[matches] for array in (leaves, keys, weights))
    return np.where(answers & _SIGN, answers ^ _SIGN, ~answers).view(np.float64)
