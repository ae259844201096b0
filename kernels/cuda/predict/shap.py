"""Launching ``shap.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda.predict.values import strided
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import pieces, scratch_bytes
from gputree.kernels.layouts import Array
from gputree.kernels.shap import Paths

_THREADS = 64  # Small blocks spread a few thousand rows over all multiprocessors.
_ROWS_PER_MULTIPROCESSOR = 1024  # in one launch: enough to fill it


class _Paths(NamedTuple):
    edges: Array
    sets: Array | None
    rule: Array
    n_edges: np.int32
    n_points: np.int32
    mixes_missing: np.int32


class _Stack(NamedTuple):
    outcomes: Array
    reach: Array
    below: Array
    n_rows: np.int64
    n_points: np.int32


def add_shap_values(gpu: Gpu, values: Array, paths: Paths, rule: np.ndarray, sums: Array) -> None:
    n_points = np.int32(len(rule))
    on_device = _Paths(
        gpu.upload(paths.edges),
        gpu.upload(paths.sets) if len(paths.sets) else None,
        gpu.upload(rule),
        np.int32(len(paths.edges)),
        n_points,
        np.int32(paths.mixes_missing),
    )
    affordable = scratch_bytes(gpu) // (paths.max_depth * (1 + 16 * len(rule)))
    step = max(1, min(len(values), affordable, gpu.multiprocessors * _ROWS_PER_MULTIPROCESSOR))
    stack = _Stack(
        gpu.empty((paths.max_depth, step), np.uint8),
        gpu.empty((paths.max_depth, len(rule), step), np.float64),
        gpu.empty((paths.max_depth, len(rule), step), np.float64),
        np.int64(step),
        n_points,
    )
    launch = gpu.kernel("predict/shap", "add_shap_values", REAL=values.dtype)
    for first in range(0, len(values), step):
        arguments = strided(values), np.int64(first), on_device, stack, sums
        # Waiting for the launch before leaves no queue to finish after Ctrl-C. The last one runs
        # while the host lists the paths of the next trees.
        gpu.read(sums[0, :1])
        launch(pieces(step, _THREADS), _THREADS, *arguments)
