"""Launching ``partition.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.views import Batch
from gputree.kernels.layouts import Array, SplitInfo


class _Tests(NamedTuple):
    splits: Array
    sets: Array | None
    filled: Array


def partition_nodes(batch: Batch, nodes: np.ndarray, split_info: SplitInfo) -> Array:
    gpu = batch.gpu
    tiles, n_tiles = batch.tiles(nodes, tuning.BLOCK * tuning.ROWS_PER_THREAD)
    sets = gpu.upload(split_info.sets) if batch.set_words else None
    tests = _Tests(gpu.upload(split_info.splits), sets, gpu.zeros((len(nodes), 2), np.int64))
    launch = batch.kernel(
        "levels/partition", "partition_nodes", ROWS_PER_THREAD=tuning.ROWS_PER_THREAD
    )
    launch(n_tiles, tuning.BLOCK, batch.table, batch.row_buffers, tiles, tests)
    return tests.filled
