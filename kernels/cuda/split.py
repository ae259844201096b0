"""Launching ``split.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.desks import in_global_memory, plan_desks
from gputree.kernels.cuda.entries import Batch
from gputree.kernels.cuda.grids import pieces, resident_blocks
from gputree.kernels.layouts import SPLIT, SQUARED_ERROR, Array, Found

_WARPS = 4  # in a block; they share nothing


class _Level(NamedTuple):
    nodes: Array
    totals: Array
    pool: Array
    uniform: Array | None
    scores: Array
    n_nodes: np.int32
    first_rank: np.int32


def split_nodes(
    batch: Batch, pool: Array, nodes: np.ndarray, totals: np.ndarray, first_rank: int
) -> Found:
    gpu, n = batch.gpu, len(nodes)
    n_tasks, on_device = n * batch.lot_size(first_rank), gpu.upload(nodes)
    uniform = uniform_targets(batch, on_device) if batch.rules.criterion == SQUARED_ERROR else None
    arrays = on_device, gpu.upload(totals), pool, uniform, gpu.empty(n_tasks, np.float64)
    desks = plan_desks(batch, with_histogram=False)
    n_blocks = resident_blocks(gpu, _WARPS, pieces(n_tasks, _WARPS), _WARPS * int(desks.bytes))
    arguments = (
        batch.table,
        batch.kernel_rules,
        _Level(*arrays, np.int32(n), np.int32(first_rank)),
        in_global_memory(batch, desks, n_blocks * _WARPS),
    )
    batch.kernel("split", "score_features")(n_blocks, 32 * _WARPS, *arguments)

    # All that is found comes back in one read.
    width, words = batch.rules.width, batch.set_words
    row = np.dtype(
        [("splits", SPLIT), ("left", "i8", (width,)), ("sets", "u4", (words,))], align=True
    )
    found = gpu.zeros((n, row.itemsize // 8), np.int64)
    choose = batch.kernel("split", "choose_splits")
    choose(
        min(n_blocks, pieces(n, _WARPS)), 32 * _WARPS, *arguments, found, np.int32(found.shape[1])
    )
    rows = gpu.read(found).reshape(-1).view(row)
    return Found._make(rows[field].copy() for field in Found._fields)


def uniform_targets(batch: Batch, nodes: Array) -> Array:
    uniform = batch.gpu.empty(len(nodes), np.float64)
    launch = batch.kernel("split", "uniform_targets")
    launch(len(nodes), tuning.BLOCK, batch.table, batch.entries, nodes, uniform)
    return uniform
