"""Launching ``sampling/draws.cu`` and ``init_roots.cu``."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import MAX_GRID_Y, pieces, row_blocks
from gputree.kernels.cuda.views import Batch
from gputree.kernels.layouts import Array, Sampling, TreeInputs

# With more tiles, summing their counts in order would take longer than reading their rows.
_MAX_TILES = 8192
_MIN_TILE_ROWS = 64
_MAX_PLACES = 1 << 24  # tiles times strata


class _Strata(NamedTuple):
    of_rows: Array
    counts: Array
    quotas: Array
    places: Array
    key: np.uint64
    n_rows: np.int64
    n_tiles: np.int32
    n_strata: np.int32


class _Sampling(NamedTuple):
    keys: Array
    cumulative: Array | None
    n_rows: np.int64
    n_draws: np.int64


class _RootInputs(NamedTuple):
    row_stats: Array
    sample_counts: Array | None
    totals: Array
    n_rows: np.int64
    tree_step: np.int64
    n_tiles: np.int32
    width: np.int32


def draw(gpu: Gpu, sampling: Sampling, keys: np.ndarray) -> Array:
    n_rows, n_draws, replace, cumulative = sampling
    sample_counts = gpu.zeros((len(keys), n_rows), np.uint32)
    replaces = replace or cumulative is not None
    name = "draw_with_replacement" if replaces else "draw_without_replacement"
    launch = gpu.kernel("sampling/draws", name)
    n_threads = n_draws if replaces else n_rows
    for first in range(0, len(keys), MAX_GRID_Y):
        some = keys[first : first + MAX_GRID_Y]
        how = _Sampling(gpu.upload(some), cumulative, np.int64(n_rows), np.int64(n_draws))
        launch((row_blocks(n_threads), len(some)), tuning.BLOCK, how, sample_counts[first:])
    return sample_counts


def draw_strata(gpu: Gpu, key: int, strata: Array, counts: np.ndarray, quotas: np.ndarray) -> Array:
    n_rows = len(strata)
    n_tiles = min(pieces(n_rows, _MIN_TILE_ROWS), _MAX_TILES, _MAX_PLACES // len(counts))
    with gpu.current():
        of_rows = strata.astype(np.int32)
    argument = _Strata(
        of_rows,
        gpu.upload(counts),
        gpu.upload(quotas),
        gpu.zeros((len(counts), n_tiles), np.int32),
        np.uint64(key),
        np.int64(n_rows),
        np.int32(n_tiles),
        np.int32(len(counts)),
    )
    held = gpu.empty(n_rows, np.bool_)
    kernel = partial(gpu.kernel, "sampling/draws")
    kernel("count_strata")(row_blocks(n_tiles), tuning.BLOCK, argument)
    kernel("sum_earlier_tiles")(row_blocks(len(counts)), tuning.BLOCK, argument)
    kernel("draw_strata")(row_blocks(n_tiles), tuning.BLOCK, argument, held)
    return held


def init_roots(batch: Batch, inputs: TreeInputs) -> Array:
    """Fill the first buffer, a range of ``n_rows`` for each tree, and return the roots' totals."""
    n_trees = len(inputs.features)
    n_sources, n_rows, _ = inputs.row_stats.shape
    n_tiles = pieces(n_rows, tuning.BLOCK * tuning.ROWS_PER_THREAD)
    totals = batch.gpu.zeros((n_trees, batch.split_params.stats.width), np.int64)
    argument = _RootInputs(
        inputs.row_stats,
        inputs.sample_counts,
        totals,
        np.int64(n_rows),
        np.int64(n_rows if n_sources > 1 else 0),
        np.int32(n_tiles),
        np.int32(batch.split_params.stats.width),
    )
    launch = batch.kernel(
        "sampling/init_roots", "init_roots", ROWS_PER_THREAD=tuning.ROWS_PER_THREAD
    )
    launch(n_trees * n_tiles, tuning.BLOCK, argument, batch.row_buffers)
    return totals
