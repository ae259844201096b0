"""Gradients for boosting, and the quantiles of leaves."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.booster import LossInputs
from gputree.kernels.cpu.boosting.formulas import CpuLoss, call_loop, cpu_loss
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.numba.intrinsics import bits_float, fetch_add, float_bits
from gputree.kernels.numba.jit import inline, kernel, routine

_TILE = 1024
_NO_SAMPLE_COUNTS = np.empty(0, np.uint32)


def gradients(
    loss_inputs: LossInputs,
    scores: np.ndarray,
    scales: np.ndarray,
    sample_counts: np.ndarray | None,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    loss = cpu_loss(loss_inputs)
    counts = _NO_SAMPLE_COUNTS if sample_counts is None else sample_counts
    row_stats = np.empty((*scores.shape[::-1], 2), np.int32)
    n_threads = threads_for(4 * scores.size, n_threads)
    max_abs = parallel_run(n_threads, _gradients, loss, scores, scales, counts, row_stats)
    return row_stats, np.maximum.reduce(max_abs).view(np.float64)


@kernel
def _gradients(
    task_counter: np.ndarray,
    loss: CpuLoss,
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
    while True:
        start = fetch_add(task_counter, 0, _TILE)
        if start >= n_rows:
            break
        stop = min(start + _TILE, n_rows)
        rows = loss.targets[start:stop], scores[start:stop]
        weights = loss.weights[start:stop] if len(loss.weights) else ones[: stop - start]
        call_loop(loss.derivatives, (*rows, loss.parameter, hessians, neg_gradients))
        counts = sample_counts[start:stop] if len(sample_counts) else unit_counts
        for k in range(n_outputs):
            update_max_abs(hessians[k], neg_gradients[k], weights, max_abs[k])
            out = row_stats[k, start:stop].reshape(-1)
            quantise(hessians[k], neg_gradients[k], weights, counts, scales[k], out)
    return max_abs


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
