"""Launching ``predict.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.grids import MOST_ALONG_Y, row_blocks
from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.cuda.values import strided
from gputree.kernels.layouts import FIND_LEAVES, Array, Query, Trees


class DeviceTrees(NamedTuple):
    starts: Array
    nodes: Array
    sets: Array | None
    fractions: Array | None
    n_trees: np.int32


class _Query(NamedTuple):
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
        self._gpu, self._trees = gpu, upload_trees(gpu, trees)

    def __call__(self, values: Array, query: Query) -> Array:
        gpu, n_blocks, n_trees = self._gpu, row_blocks(len(values)), int(self._trees.n_trees)
        if query.mode == FIND_LEAVES:
            out = gpu.empty((len(values), n_trees), np.int32)
            launch = gpu.kernel("predict", "find_leaves", REAL=values.dtype)
            grid = n_blocks, min(n_trees, MOST_ALONG_Y)
            launch(grid, tuning.BLOCK, strided(values), self._trees, out)
            return out
        out = gpu.empty((len(values), len(query.initial)), np.float64)
        arrays = gpu.upload(query.initial), _upload_any(gpu, query.votes)
        what = _Query(*arrays, np.int32(query.mode), np.int32(len(query.initial)))
        launch = gpu.kernel("predict", "sum_leaves", REAL=values.dtype)
        launch(n_blocks, tuning.BLOCK, strided(values), self._trees, what, out)
        return out
