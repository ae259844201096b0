"""Launching ``route.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.predict.predictor import upload_trees
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import row_blocks
from gputree.kernels.layouts import Array, BinnedData, Trees


class _Binned(NamedTuple):
    by_row: Array
    bin_values: Array
    n_rows: np.int64
    row_length: np.int32
    n_bin_values: np.int32


def route(gpu: Gpu, bins: BinnedData, tree: Trees) -> Array:
    leaves = gpu.empty(len(bins.by_row), np.int32)
    _launch(gpu, "route_rows", bins, tree, leaves)
    return leaves


def add_scores(gpu: Gpu, bins: BinnedData, trees: Trees, scores: Array) -> None:
    _launch(gpu, "add_scores", bins, trees, scores, np.int32(scores.shape[1]))


def _launch(gpu: Gpu, name: str, bins: BinnedData, trees: Trees, *outputs: object) -> None:
    bin_values = bins.bin_upper_bounds.copy()
    bin_values[np.arange(len(bin_values)), bins.n_bins] = np.nan
    n_rows, row_length = bins.by_row.shape
    sizes = np.int64(n_rows), np.int32(row_length), np.int32(bin_values.shape[1])
    table = _Binned(bins.by_row, gpu.upload(bin_values), *sizes)
    launch = gpu.kernel("predict/route", name, BIN=bins.by_row.dtype)
    launch(row_blocks(n_rows), tuning.BLOCK, table, upload_trees(gpu, trees), *outputs)
