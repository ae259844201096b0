"""Launching ``histogram.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.grids import MAX_GRID_Y, pieces
from gputree.kernels.cuda.views import Batch
from gputree.kernels.layouts import Array

MAX_TILE_ROWS = 65_535  # rows are counted in 16 bits
BANKS = 32
_STATIC_BYTES = 128  # a bound on the shared memory that the kernels declare themselves


class FeatureGroups(NamedTuple):
    first_turn: np.int32
    group_size: np.int32
    n_groups: np.int32
    max_columns: np.int32
    per_load: np.int32
    words: np.int32


def build_histograms(batch: Batch, pool: Array, nodes: np.ndarray, first_turn: int) -> None:
    groups, shared = plan_groups(batch, first_turn)
    tiles, n_tiles = batch.tiles(nodes, _tile_size(batch, nodes, int(groups.n_groups)))

    def for_slots(name: str) -> None:
        grid = len(nodes), min(pieces(batch.slot_size, 8 * tuning.BLOCK), MAX_GRID_Y)
        launch = batch.kernel("levels/histogram", name, IN_SHARED_MEMORY=shared > 0)
        launch(grid, tuning.BLOCK, tiles.nodes, np.int64(batch.slot_size), pool)

    for_slots("clear_slots")
    arguments = batch.table, batch.device_params, batch.row_buffers, tiles, groups, pool
    launch = batch.kernel("levels/histogram", "build_histograms", IN_SHARED_MEMORY=shared > 0)
    launch(n_tiles * int(groups.n_groups), tuning.HISTOGRAM_THREADS, *arguments, shared=shared)
    if (nodes["sibling_slot"] >= 0).any():
        for_slots("subtract_slots")


def _tile_size(batch: Batch, nodes: np.ndarray, n_groups: int) -> int:
    """One block too many would cost a whole wave, and each node may round up by a tile."""
    most = max(1, batch.gpu.multiprocessors * tuning.HISTOGRAM_TILES_PER_SM // n_groups)
    n_tiles = max(most - (len(nodes) - 1), pieces(most, 2))
    size = pieces(int((nodes["stop"] - nodes["start"]).sum()), n_tiles)
    return min(max(size, tuning.HISTOGRAM_MIN_TILE), MAX_TILE_ROWS)


def plan_groups(batch: Batch, first_turn: int) -> tuple[FeatureGroups, int]:
    """Equal groups of features, and a block's shared memory: 0 if one feature would not fit."""
    width = batch.split_params.stats.width
    limit = batch.gpu.shared_limit - _STATIC_BYTES
    words = width if batch.row_stat_dtype == np.int32 else 2 * width - 1
    if batch.int32_sums:
        words = width - 1
    feature_bytes = 4 * words * batch.histogram_length
    if feature_bytes > limit:
        feature_bytes = 0
        fitting = BANKS
    else:
        fitting = max(1, min(min(tuning.HISTOGRAM_BYTES, limit) // feature_bytes, BANKS))
    n_features = batch.feature_batch_size(first_turn)
    are_in_order = batch.has_every_feature and n_features == batch.n_features
    per_load = 4 if are_in_order and batch.table.by_row.dtype == np.uint8 and fitting >= 4 else 1
    n_groups = pieces(n_features, fitting - fitting % per_load)
    group_size = per_load * pieces(n_features, n_groups * per_load)
    max_columns = BANKS if fitting == BANKS else group_size
    numbers = first_turn, group_size, n_groups, max_columns, per_load, words
    return FeatureGroups._make(map(np.int32, numbers)), max_columns * feature_bytes
