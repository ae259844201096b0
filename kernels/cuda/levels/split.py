"""Launching ``split.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.grids import pieces, resident_blocks
from gputree.kernels.cuda.search.scratch import in_global_memory, plan_scratch
from gputree.kernels.cuda.views import Batch, Shapes
from gputree.kernels.layouts import SPLIT, Array, SplitInfo

SCAN_WARPS = 4  # in a block; they share nothing


class _Level(NamedTuple):
    nodes: Array
    totals: Array
    pool: Array
    scores: Array
    allowed: Array | None
    n_nodes: np.int32
    first_turn: np.int32


def split_record(batch: Shapes) -> np.dtype:
    """``SplitRecord`` in ``split.cuh``."""
    width = batch.split_params.stats.width
    fields = [("splits", SPLIT), ("left", "i8", (width,)), ("sets", "u4", (batch.set_words,))]
    return np.dtype(fields, align=True)


def split_nodes(
    batch: Batch,
    pool: Array,
    nodes: np.ndarray,
    totals: np.ndarray,
    first_turn: int,
    allowed: np.ndarray,
) -> SplitInfo:
    gpu = batch.gpu
    n = len(nodes)
    n_tasks = n * batch.feature_batch_size(first_turn)
    arrays = gpu.upload(nodes), gpu.upload(totals), pool, gpu.empty(n_tasks, np.float64)
    mask = gpu.upload(allowed) if len(allowed) else None
    level = _Level(*arrays, mask, np.int32(n), np.int32(first_turn))
    layout = plan_scratch(batch, with_histogram=False)
    wanted = pieces(n_tasks, SCAN_WARPS)
    n_blocks = resident_blocks(gpu, SCAN_WARPS, wanted, SCAN_WARPS * int(layout.bytes))
    layout = in_global_memory(batch, layout, n_blocks * SCAN_WARPS)
    arguments = batch.table, batch.device_params, level, layout
    batch.kernel("levels/split", "score_features")(n_blocks, 32 * SCAN_WARPS, *arguments)

    # All that is found comes back in one read.
    row = split_record(batch)
    split_info = gpu.zeros((n, row.itemsize // 8), np.int64)
    choose = batch.kernel("levels/split", "choose_splits")
    n_blocks = min(n_blocks, pieces(n, SCAN_WARPS))
    choose(n_blocks, 32 * SCAN_WARPS, *arguments, split_info, np.int32(split_info.shape[1]))
    rows = gpu.read(split_info).reshape(-1).view(row)
    return SplitInfo._make(rows[field].copy() for field in SplitInfo._fields)


def sum_squares(batch: Batch, nodes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    gpu = batch.gpu
    squares = gpu.zeros((len(nodes), 2), np.int64)
    n_rows = int((nodes["stop"] - nodes["start"]).sum())
    wanted = max(1, pieces(n_rows, tuning.BLOCK * tuning.ROWS_PER_THREAD))
    n_blocks = resident_blocks(gpu, tuning.BLOCK // 32, wanted)
    level = gpu.upload(nodes), gpu.upload(totals), np.int32(len(nodes))
    launch = batch.kernel("levels/split", "sum_squares")
    launch(n_blocks, tuning.BLOCK, batch.device_params, batch.row_buffers, *level, squares)
    return gpu.read(squares)


def uniform_targets(batch: Batch, nodes: Array) -> Array:
    uniform = batch.gpu.empty(len(nodes), np.float64)
    launch = batch.kernel("levels/split", "uniform_targets")
    launch(len(nodes), tuning.BLOCK, batch.table, batch.row_buffers, nodes, uniform)
    return uniform
