"""Launching ``sampling.cu`` and ``planting.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.entries import Batch
from gputree.kernels.cuda.grids import MOST_ALONG_Y, pieces, row_blocks
from gputree.kernels.cuda.runtime import Gpu
from gputree.kernels.layouts import Array, Planting, Sampling


class _Sampling(NamedTuple):
    keys: Array
    cumulative: Array | None
    n_rows: np.int64
    n_draws: np.int64


class _Planting(NamedTuple):
    statistics: Array
    draws: Array | None
    totals: Array
    n_rows: np.int64
    tree_step: np.int64
    n_tiles: np.int32
    width: np.int32


def draw(gpu: Gpu, sampling: Sampling, keys: np.ndarray) -> Array:
    n_rows, n_draws, replace, cumulative = sampling
    draws = gpu.zeros((len(keys), n_rows), np.uint32)
    if replace or cumulative is not None:
        launch, n_threads = gpu.kernel("sampling", "draw_with_replacement"), n_draws
    else:
        launch, n_threads = gpu.kernel("sampling", "draw_without_replacement"), n_rows
    for first in range(0, len(keys), MOST_ALONG_Y):
        some = keys[first : first + MOST_ALONG_Y]
        how = _Sampling(gpu.upload(some), cumulative, np.int64(n_rows), np.int64(n_draws))
        launch((row_blocks(n_threads), len(some)), tuning.BLOCK, how, draws[first:])
    return draws


def plant(batch: Batch, planting: Planting) -> np.ndarray:
    """Fill the first buffer, a range of ``n_rows`` for each tree, and return the roots' cells."""
    n_trees, (n_sources, n_rows, _) = len(planting.features), planting.statistics.shape
    n_tiles = pieces(n_rows, tuning.BLOCK * tuning.ENTRIES_EACH)
    totals = batch.gpu.zeros((n_trees, batch.rules.width), np.int64)
    argument = _Planting(
        planting.statistics,
        planting.draws,
        totals,
        np.int64(n_rows),
        np.int64(n_rows if n_sources > 1 else 0),
        np.int32(n_tiles),
        np.int32(batch.rules.width),
    )
    launch = batch.kernel("planting", "plant_roots", ENTRIES_EACH=tuning.ENTRIES_EACH)
    launch(n_trees * n_tiles, tuning.BLOCK, argument, batch.entries)
    return batch.gpu.read(totals)
