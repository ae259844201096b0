"""Launching ``statistics.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.grids import resident_blocks, row_blocks
from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.layouts import Array, Objective

_BYTE_VALUES = 256
_QUANTILE_HISTOGRAMS = 2048  # copies times leaves; 4 MB, which stays in the second-level cache


class _Objective(NamedTuple):
    targets: Array
    weights: Array | None
    scores: Array
    quantile: np.float64
    n_rows: np.int64
    n_outputs: np.int32
    loss: np.int32


class _Selection(NamedTuple):
    sums: Array
    ranks: Array
    answers: Array
    n_leaves: np.int32
    n_copies: np.int32


def elementwise(gpu: Gpu, name: str, values: Array) -> Array:
    out = gpu.empty(values.shape, np.float64)
    launch = gpu.kernel("statistics", name)
    launch(row_blocks(values.size), tuning.BLOCK, values, np.int64(values.size), out)
    return out


def _at_scores(objective: Objective, scores: Array) -> _Objective:
    (loss, quantile, targets, weights), (n_rows, n_outputs) = objective, scores.shape
    numbers = np.float64(quantile), np.int64(n_rows), np.int32(n_outputs), np.int32(loss)
    return _Objective(targets, weights, scores, *numbers)


def gradient_peaks(gpu: Gpu, objective: Objective, scores: Array) -> np.ndarray:
    (n_rows, n_outputs), n_warps = scores.shape, tuning.BLOCK // 32
    n_blocks = resident_blocks(gpu, n_warps, row_blocks(n_rows), 16 * n_outputs * n_warps)
    peaks = gpu.zeros((n_blocks * n_warps, n_outputs, 2), np.uint64)
    find, fold = (gpu.kernel("statistics", name) for name in ("gradient_peaks", "fold_peaks"))
    find(n_blocks, tuning.BLOCK, _at_scores(objective, scores), peaks)
    fold(2 * n_outputs, 32, peaks, np.int32(len(peaks)), np.int32(2 * n_outputs))
    return gpu.read(peaks[0]).view(np.float64)


def gradients(
    gpu: Gpu, objective: Objective, scores: Array, scales: np.ndarray, draws: Array | None
) -> Array:
    out = gpu.empty((*scores.shape[::-1], 2), np.int32)
    arguments = _at_scores(objective, scores), gpu.upload(scales), draws, out
    gpu.kernel("statistics", "gradients")(row_blocks(len(scores)), tuning.BLOCK, *arguments)
    return out


def leaf_quantiles(
    gpu: Gpu, leaves: Array, values: Array, weights: Array, ranks: np.ndarray
) -> np.ndarray:
    n_leaves, n_blocks = len(ranks), row_blocks(len(leaves))
    n_copies = max(1, min(_QUANTILE_HISTOGRAMS // n_leaves, n_blocks, gpu.multiprocessors))
    sums = gpu.zeros((n_copies, n_leaves, _BYTE_VALUES), np.int64)
    answers = gpu.zeros(n_leaves, np.uint64)
    selection = _Selection(sums, gpu.upload(ranks), answers, np.int32(n_leaves), np.int32(n_copies))
    count, settle = (gpu.kernel("statistics", name) for name in ("count_bytes", "settle_bytes"))
    for shift in np.arange(56, -8, -8, dtype=np.int32):
        count(
            n_blocks, tuning.BLOCK, leaves, values, weights, np.int64(len(leaves)), selection, shift
        )
        settle(n_leaves, _BYTE_VALUES, selection, shift)
    return gpu.read(answers).view(np.float64)
