"""Gradients for boosting, and the quantiles of leaves."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.arithmetic import exp
from gputree.kernels.cpu.team import threads_for, together
from gputree.kernels.intrinsics import bits_float, fetch_add, float_bits
from gputree.kernels.jit import inline, kernel, routine
from gputree.kernels.layouts import (
    BINARY_LOSS,
    GAMMA_LOSS,
    POISSON_LOSS,
    QUANTILE_LOSS,
    SQUARED_LOSS,
    Array,
    Objective,
)

_TILE = 1024
_NO_WEIGHTS, _NO_DRAWS = np.empty(0), np.empty(0, np.uint32)
_NO_STATISTICS, _NO_SCALES = np.empty((0, 0, 2), np.int32), np.empty((0, 2))


def gradient_peaks(objective: Objective, scores: np.ndarray, n_threads: int) -> np.ndarray:
    peaks = _run(objective, scores, _NO_SCALES, _NO_DRAWS, _NO_STATISTICS, n_threads)
    return np.maximum.reduce(peaks).view(np.float64)


def gradients(
    objective: Objective,
    scores: np.ndarray,
    scales: np.ndarray,
    draws: np.ndarray | None,
    n_threads: int,
) -> np.ndarray:
    statistics = np.empty((*scores.shape[::-1], 2), np.int32)
    _run(objective, scores, scales, _NO_DRAWS if draws is None else draws, statistics, n_threads)
    return statistics


def _run(
    objective: Objective,
    scores: np.ndarray,
    scales: np.ndarray,
    draws: np.ndarray,
    statistics: np.ndarray,
    n_threads: int,
) -> list[np.ndarray]:
    if objective.weights is None:
        objective = objective._replace(weights=_NO_WEIGHTS)
    n_threads = threads_for(4 * scores.size, n_threads)
    return together(n_threads, _gradients, objective, scores, scales, draws, statistics)


@kernel
def _gradients(
    ticket: np.ndarray,
    objective: Objective,
    scores: np.ndarray,
    scales: np.ndarray,
    draws: np.ndarray,
    statistics: np.ndarray,
) -> np.ndarray:
    """Write the statistics or, without scales, return the bits of this thread's peaks."""
    n_rows, n_outputs = scores.shape
    peaks, flat = np.zeros((n_outputs, 2), np.int64), scores.reshape(-1)
    hessians, slopes = np.empty((n_outputs, _TILE)), np.empty((n_outputs, _TILE))
    ones, once = np.ones(_TILE), np.ones(_TILE, np.uint32)
    all_weights: Array = objective.weights  # empty, here, in place of None
    while True:
        start = fetch_add(ticket, 0, _TILE)
        if start >= n_rows:
            break
        stop = min(start + _TILE, n_rows)
        targets = objective.targets[start:stop]
        weights = all_weights[start:stop] if len(all_weights) else ones[: stop - start]
        if n_outputs == 1:
            _derive(objective, targets, flat[start:stop], hessians[0], slopes[0])
        else:
            _derive_softmax(targets, scores[start:stop], hessians, slopes)
        for k in range(n_outputs):
            if len(scales):
                counts = draws[start:stop] if len(draws) else once
                out = statistics[k, start:stop].reshape(-1)
                _quantise(hessians[k], slopes[k], weights, counts, scales[k], out)
            else:
                _raise_peaks(hessians[k], slopes[k], weights, peaks[k])
    return peaks


@routine
def _derive(
    objective: Objective,
    targets: np.ndarray,
    scores: np.ndarray,
    hessians: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """The hessian and the negative gradient. Each loss has its own loop, to be vectorised."""
    loss, n = objective.loss, len(targets)
    if loss == BINARY_LOSS:
        for i in range(n):
            odds = exp(-scores[i])
            p = 1.0 / (1.0 + odds)
            q = odds * p
            hessians[i], slopes[i] = p * q, q if targets[i] > 0 else -p
    elif loss == SQUARED_LOSS:
        for i in range(n):
            hessians[i], slopes[i] = 1.0, targets[i] - scores[i]
    elif loss == QUANTILE_LOSS:
        above, under = objective.quantile, objective.quantile - 1.0
        for i in range(n):
            hessians[i], slopes[i] = 1.0, above if targets[i] >= scores[i] else under
    elif loss == POISSON_LOSS:
        for i in range(n):
            mean = exp(scores[i])
            hessians[i], slopes[i] = mean, targets[i] - mean
    elif loss == GAMMA_LOSS:
        for i in range(n):
            ratio = targets[i] * exp(-scores[i])
            hessians[i], slopes[i] = ratio, ratio - 1.0


@routine
def _derive_softmax(
    targets: np.ndarray, scores: np.ndarray, hessians: np.ndarray, slopes: np.ndarray
) -> None:
    n, n_classes = scores.shape
    for i in range(n):
        top = scores[i, 0]
        for k in range(n_classes):
            top = max(top, scores[i, k])
        for k in range(n_classes):
            slopes[k, i] = scores[i, k] - top
    sums = hessians[n_classes - 1]  # free until the last class needs it
    sums[:] = 0.0
    for k in range(n_classes):
        odds = slopes[k]
        for i in range(n):
            odds[i] = exp(odds[i])
            sums[i] += odds[i]
    for k in range(n_classes):
        for i in range(n):
            p = slopes[k, i] / sums[i]
            hessians[k, i], slopes[k, i] = p * (1.0 - p), (1.0 if targets[i] == k else 0.0) - p


@routine
def _raise_peaks(
    hessians: np.ndarray, slopes: np.ndarray, weights: np.ndarray, peaks: np.ndarray
) -> None:
    hessian, slope = peaks[0], peaks[1]
    for i in range(len(weights)):
        hessian = max(hessian, float_bits(abs(hessians[i] * weights[i])))
        slope = max(slope, float_bits(abs(slopes[i] * weights[i])))
    peaks[0], peaks[1] = hessian, slope


@routine
def _quantise(
    hessians: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
) -> None:
    hessian_scale, slope_scale = scales[0], scales[1]
    for i in range(len(weights)):
        hessian = max(np.int32(np.rint(hessians[i] * weights[i] * hessian_scale)), np.int32(1))
        slope = np.int32(np.rint(slopes[i] * weights[i] * slope_scale))
        kept = (weights[i] > 0) & (counts[i] > 0)
        out[2 * i], out[2 * i + 1] = hessian if kept else 0, slope if kept else 0


@inline
def _flip(bits: int) -> int:
    """Between a float's bits and an int64 that sorts as the float does, either way."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@kernel
def leaf_quantiles(
    leaves: np.ndarray, values: np.ndarray, weights: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Radix selection: a pass settles a byte of each leaf's answer, and drops the other rows."""
    ranks, answers = ranks.copy(), np.zeros(len(ranks), np.int64)
    alive, n_alive = np.arange(len(leaves), dtype=np.uint32), len(leaves)
    sums, sign = np.empty((len(ranks), 256), np.int64), int64(-1) << 63
    for shift in range(56, -8, -8):
        sums[:] = 0
        for row in alive[:n_alive]:
            byte = ((_flip(float_bits(values[row])) ^ sign) >> shift) & 255
            sums[uint64(leaves[row]), uint64(byte)] += weights[row]
        for leaf in range(len(ranks)):
            byte = 0
            while byte < 255 and sums[leaf, byte] < ranks[leaf]:
                ranks[leaf] -= sums[leaf, byte]
                byte += 1
            answers[leaf] |= byte << shift
        n_kept = 0
        for row in alive[:n_alive]:
            alive[uint64(n_kept)] = row
            differing = _flip(float_bits(values[row])) ^ sign ^ answers[uint64(leaves[row])]
            n_kept += differing >> shift == 0
        n_alive = n_kept
    quantiles = np.empty(len(ranks))
    for leaf in range(len(ranks)):
        quantiles[leaf] = bits_float(_flip(answers[leaf] ^ sign))
    return quantiles
