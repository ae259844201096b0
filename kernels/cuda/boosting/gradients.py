"""Launching ``gradients.cu``, ``quantiles.cu`` and ``elementwise.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.booster import Formulas, LossInputs
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import resident_blocks, row_blocks
from gputree.kernels.layouts import Array

_BYTE_VALUES = 256
_QUANTILE_HISTOGRAMS = 2048  # copies times leaves; 4 MB, which stays in the second-level cache


class DeviceLossInputs(NamedTuple):
    targets: Array
    weights: Array | None
    scores: Array
    parameter: np.float64
    n_rows: np.int64
    n_outputs: np.int32


class _Selection(NamedTuple):
    sums: Array
    ranks: Array
    answers: Array
    n_leaves: np.int32
    n_copies: np.int32


def elementwise(gpu: Gpu, name: str, values: Array) -> Array:
    out = gpu.empty(values.shape, np.float64)
    launch = gpu.kernel("boosting/elementwise", name)
    launch(row_blocks(values.size), tuning.BLOCK, values, np.int64(values.size), out)
    return out


def loss_header(loss: type[Formulas]) -> str:
    """The value of the macro LOSS."""
    return f'"../losses/{loss.derivatives.__module__.rpartition(".")[2]}.cuh"'


def at_scores(loss_inputs: LossInputs, scores: Array) -> DeviceLossInputs:
    _, parameter, targets, weights = loss_inputs
    n_rows, n_outputs = scores.shape
    numbers = np.float64(parameter), np.int64(n_rows), np.int32(n_outputs)
    return DeviceLossInputs(targets, weights, scores, *numbers)


def gradients(
    gpu: Gpu,
    loss_inputs: LossInputs,
    scores: Array,
    scales: np.ndarray,
    sample_counts: Array | None,
) -> tuple[Array, np.ndarray]:
    n_rows, n_outputs = scores.shape
    n_warps = tuning.BLOCK // 32
    n_blocks = resident_blocks(gpu, n_warps, row_blocks(n_rows), 16 * n_outputs * n_warps)
    out = gpu.empty((n_outputs, n_rows, 2), np.int32)
    max_abs = gpu.zeros((n_blocks * n_warps, n_outputs, 2), np.uint64)
    arguments = at_scores(loss_inputs, scores), gpu.upload(scales), sample_counts, out, max_abs
    header = loss_header(loss_inputs.loss)
    gpu.kernel("boosting/gradients", "gradients", LOSS=header)(n_blocks, tuning.BLOCK, *arguments)
    fold = gpu.kernel("boosting/gradients", "reduce_max_abs", LOSS=header)
    fold(2 * n_outputs, 32, max_abs, np.int32(len(max_abs)), np.int32(2 * n_outputs))
    return out, gpu.read(max_abs[0]).view(np.float64)


def row_losses(gpu: Gpu, loss_inputs: LossInputs, scores: Array) -> Array:
    out = gpu.empty(len(scores), np.float64)
    launch = gpu.kernel("boosting/gradients", "row_losses", LOSS=loss_header(loss_inputs.loss))
    launch(row_blocks(len(scores)), tuning.BLOCK, at_scores(loss_inputs, scores), out)
    return out


def leaf_quantiles(
    gpu: Gpu, leaves: Array, values: Array, weights: Array, ranks: np.ndarray
) -> np.ndarray:
    n_leaves = len(ranks)
    n_blocks = row_blocks(len(leaves))
    n_copies = max(1, min(_QUANTILE_HISTOGRAMS // n_leaves, n_blocks, gpu.multiprocessors))
    sums = gpu.zeros((n_copies, n_leaves, _BYTE_VALUES), np.int64)
    answers = gpu.zeros(n_leaves, np.uint64)
    selection = _Selection(sums, gpu.upload(ranks), answers, np.int32(n_leaves), np.int32(n_copies))
    count = gpu.kernel("boosting/quantiles", "count_bytes")
    choose = gpu.kernel("boosting/quantiles", "choose_bytes")
    rows = leaves, values, weights, np.int64(len(leaves))
    for shift in np.arange(56, -8, -8, dtype=np.int32):
        count(n_blocks, tuning.BLOCK, *rows, selection, shift)
        choose(n_leaves, _BYTE_VALUES, selection, shift)
    return gpu.read(answers).view(np.float64)
