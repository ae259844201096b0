"""Launching ``predict.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.grids import MAX_GRID_Y, row_blocks
from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.cuda.values import strided
from gputree.kernels.layouts import FIND_LEAVES, Array, PredictMode, Trees


class DeviceTrees(NamedTuple):
    starts: Array
    nodes: Array
    sets: Array | None
    fractions: Array | None
    n_trees: np.int32


class _PredictMode(NamedTuple):
    initial: Array
    votes: Array | None
    mode: np.int32
    n_outputs: np.int32


def _upload_any(gpu: Gpu, array: np.ndarray) -> Array | None:
    return gpu.upload(array) if array.size else None


def upload_trees(gpu: Gpu, trees: Trees) -> DeviceTrees:
    arrays = trees.starts, trees.nodes, trees.sets, trees.fractions
    uploaded = (_upload_any(gpu, array) for array in arrays)
    return DeviceTrees._make([*uploaded, np.int32(len(trees.starts) - 1)])


class CudaPredictor:
    """See ``gputree.kernels.backend.Predictor``."""

    def __init__(self, gpu: Gpu, trees: Trees) -> None:
        self._gpu = gpu
        self._trees = upload_trees(gpu, trees)

    def __call__(self, values: Array, predict_mode: PredictMode) -> Array:
        gpu = self._gpu
        n_blocks = row_blocks(len(values))
        n_trees = int(self._trees.n_trees)
        if predict_mode.mode == FIND_LEAVES:
            out = gpu.empty((len(values), n_trees), np.int32)
            launch = gpu.kernel("predict", "find_leaves", REAL=values.dtype)
            grid = n_blocks, min(n_trees, MAX_GRID_Y)
            launch(grid, tuning.BLOCK, strided(values), self._trees, out)
            return out
        out = gpu.empty((len(values), len(predict_mode.initial)), np.float64)
        arrays = gpu.upload(predict_mode.initial), _upload_any(gpu, predict_mode.votes)
        what = _PredictMode(
            *arrays, np.int32(predict_mode.mode), np.int32(len(predict_mode.initial))
        )
        launch = gpu.kernel("predict", "sum_leaves", REAL=values.dtype)
        launch(n_blocks, tuning.BLOCK, strided(values), self._trees, what, out)
        return out
