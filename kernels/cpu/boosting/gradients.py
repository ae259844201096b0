"""Gradients for boosting, and the quantiles of leaves."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.layouts import (
    BINARY_LOSS,
    GAMMA_LOSS,
    GIVEN_LOSS,
    HUBER_LOSS,
    POISSON_LOSS,
    QUANTILE_LOSS,
    SQUARED_LOSS,
    TWEEDIE_LOSS,
    Array,
    LossInputs,
)
from gputree.kernels.numba.intrinsics import bits_float, fetch_add, float_bits
from gputree.kernels.numba.jit import inline, kernel, routine
from gputree.kernels.rules.arithmetic import exp

_TILE = 1024
_NO_WEIGHTS = np.empty(0)
_NO_SAMPLE_COUNTS = np.empty(0, np.uint32)


def gradients(
    loss_inputs: LossInputs,
    scores: np.ndarray,
    scales: np.ndarray,
    sample_counts: np.ndarray | None,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    if loss_inputs.weights is None:
        loss_inputs = loss_inputs._replace(weights=_NO_WEIGHTS)
    counts = _NO_SAMPLE_COUNTS if sample_counts is None else sample_counts
    row_stats = np.empty((*scores.shape[::-1], 2), np.int32)
    n_threads = threads_for(4 * scores.size, n_threads)
    max_abs = parallel_run(n_threads, _gradients, loss_inputs, scores, scales, counts, row_stats)
    return row_stats, np.maximum.reduce(max_abs).view(np.float64)


@kernel
def _gradients(
    task_counter: np.ndarray,
    loss_inputs: LossInputs,
    scores: np.ndarray,
    scales: np.ndarray,
    sample_counts: np.ndarray,
    row_stats: np.ndarray,
) -> np.ndarray:
    """Write the quantised statistics of each row.

    Returns the largest hessian and absolute gradient that this thread met, as the bits of float64
    values, which order as the values do.
    """
    n_rows, n_outputs = scores.shape
    max_abs = np.zeros((n_outputs, 2), np.int64)
    hessians = np.empty((n_outputs, _TILE))
    neg_gradients = np.empty((n_outputs, _TILE))
    ones = np.ones(_TILE)
    unit_counts = np.ones(_TILE, np.uint32)
    all_weights: Array = loss_inputs.weights  # An empty array stands for None.
    while True:
        start = fetch_add(task_counter, 0, _TILE)
        if start >= n_rows:
            break
        stop = min(start + _TILE, n_rows)
        targets = loss_inputs.targets[start:stop]
        weights = all_weights[start:stop] if len(all_weights) else ones[: stop - start]
        derive(loss_inputs, targets, scores[start:stop], hessians, neg_gradients)
        counts = sample_counts[start:stop] if len(sample_counts) else unit_counts
        for k in range(n_outputs):
            update_max_abs(hessians[k], neg_gradients[k], weights, max_abs[k])
            out = row_stats[k, start:stop].reshape(-1)
            quantise(hessians[k], neg_gradients[k], weights, counts, scales[k], out)
    return max_abs


@inline
def derive(
    loss_inputs: LossInputs,
    targets: np.ndarray,
    scores: np.ndarray,
    hessians: np.ndarray,
    neg_gradients: np.ndarray,
) -> None:
    """From raw scores [rows, outputs] to unweighted derivatives [outputs, at least rows]."""
    if scores.shape[1] == 1:
        _derivatives(loss_inputs, targets, scores.reshape(-1), hessians[0], neg_gradients[0])
    else:
        _softmax_derivatives(targets, scores, hessians, neg_gradients)


@routine
def _derivatives(
    loss_inputs: LossInputs,
    targets: np.ndarray,
    scores: np.ndarray,
    hessians: np.ndarray,
    neg_gradients: np.ndarray,
) -> None:
    """The hessian and the negative gradient. Each loss has its own loop, to be vectorised."""
    loss = loss_inputs.loss
    n = len(targets)
    if loss == BINARY_LOSS:
        for i in range(n):
            odds = exp(-scores[i])
            p = 1.0 / (1.0 + odds)
            q = odds * p
            hessians[i] = p * q
            neg_gradients[i] = q if targets[i] > 0 else -p
    elif loss == SQUARED_LOSS:
        for i in range(n):
            hessians[i] = 1.0
            neg_gradients[i] = targets[i] - scores[i]
    elif loss == QUANTILE_LOSS:
        above = loss_inputs.parameter
        under = above - 1.0
        for i in range(n):  # A row that is predicted exactly pulls in neither direction.
            hessians[i] = 1.0
            neg_gradients[i] = above * (targets[i] > scores[i]) + under * (targets[i] < scores[i])
    elif loss == HUBER_LOSS:
        delta = loss_inputs.parameter
        for i in range(n):
            error = targets[i] - scores[i]
            hessians[i] = delta / max(abs(error), delta)
            neg_gradients[i] = min(max(error, -delta), delta)
    elif loss == POISSON_LOSS:
        for i in range(n):
            mean = exp(scores[i])
            hessians[i] = mean
            neg_gradients[i] = targets[i] - mean
    elif loss == GAMMA_LOSS:
        for i in range(n):
            ratio = targets[i] * exp(-scores[i])
            hessians[i] = 0.5 * ratio + 0.5
            neg_gradients[i] = ratio - 1.0
    elif loss == TWEEDIE_LOSS:
        power = loss_inputs.parameter
        share = 0.5 * (power - 1.0)
        for i in range(n):
            observed = targets[i] * exp((1.0 - power) * scores[i])
            expected = exp((2.0 - power) * scores[i])
            hessians[i] = share * observed + (1.0 - share) * expected
            neg_gradients[i] = observed - expected
    elif loss == GIVEN_LOSS:
        for i in range(n):
            hessians[i] = scores[i]
            neg_gradients[i] = targets[i]


@routine
def _softmax_derivatives(
    targets: np.ndarray, scores: np.ndarray, hessians: np.ndarray, neg_gradients: np.ndarray
) -> None:
    n, n_classes = scores.shape
    for i in range(n):
        top = scores[i, 0]
        for k in range(n_classes):
            top = max(top, scores[i, k])
        for k in range(n_classes):
            neg_gradients[k, i] = scores[i, k] - top
    sums = hessians[n_classes - 1]  # This space is unused until the last class is written.
    sums[:] = 0.0
    for k in range(n_classes):
        odds = neg_gradients[k]
        for i in range(n):
            odds[i] = exp(odds[i])
            sums[i] += odds[i]
    for k in range(n_classes):
        for i in range(n):
            p = neg_gradients[k, i] / sums[i]
            hessians[k, i] = p * (1.0 - p)
            neg_gradients[k, i] = (1.0 if targets[i] == k else 0.0) - p


@routine
def update_max_abs(
    hessians: np.ndarray, neg_gradients: np.ndarray, weights: np.ndarray, max_abs: np.ndarray
) -> None:
    hessian = max_abs[0]
    neg_gradient = max_abs[1]
    for i in range(len(weights)):
        hessian = max(hessian, float_bits(abs(hessians[i] * weights[i])))
        neg_gradient = max(neg_gradient, float_bits(abs(neg_gradients[i] * weights[i])))
    max_abs[0] = hessian
    max_abs[1] = neg_gradient


@routine
def quantise(
    hessians: np.ndarray,
    neg_gradients: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    hessian_scale = scales[0]
    gradient_scale = scales[1]
    for i in range(len(weights)):
        size = np.int32(np.rint(hessians[i] * abs(weights[i]) * hessian_scale))
        size = max(size, np.int32(1))
        hessian = np.int32(-size) if weights[i] < 0 else np.int32(size)
        neg_gradient = np.int32(np.rint(neg_gradients[i] * weights[i] * gradient_scale))
        kept = (weights[i] != 0) & (counts[i] > 0)
        out[2 * i] = hessian if kept else 0
        out[2 * i + 1] = neg_gradient if kept else 0


@inline
def _flip(bits: int) -> int:
    """Map the bits of a float to an int64 that sorts as the float does, or back again."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@kernel
def leaf_quantiles(
    leaves: np.ndarray, values: np.ndarray, weights: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Find each leaf's weighted quantile by radix selection.

    Each pass fixes one more byte of every leaf's answer, and drops the rows that differ from it.
    """
    answers = np.zeros(len(ranks), np.int64)
    ranks = ranks.copy()
    candidates = np.arange(len(leaves), dtype=np.uint32)
    n_candidates = len(leaves)
    sums = np.empty((len(ranks), 256), np.int64)
    sign = int64(-1) << 63
    for shift in range(56, -8, -8):
        sums[:] = 0
        for row in candidates[:n_candidates]:
            byte = ((_flip(float_bits(values[row])) ^ sign) >> shift) & 255
            sums[uint64(leaves[row]), uint64(byte)] += weights[row]
        for leaf in range(len(ranks)):
            byte = 0
            while byte < 255 and sums[leaf, byte] < ranks[leaf]:
                ranks[leaf] -= sums[leaf, byte]
                byte += 1
            answers[leaf] |= byte << shift
        n_kept = 0
        for row in candidates[:n_candidates]:
            candidates[uint64(n_kept)] = row
            differing = _flip(float_bits(values[row])) ^ sign ^ answers[uint64(leaves[row])]
            n_kept += differing >> shift == 0
        n_candidates = n_kept
    quantiles = np.empty(len(ranks))
    for leaf in range(len(ranks)):
        quantiles[leaf] = bits_float(_flip(answers[leaf] ^ sign))
    return quantiles
