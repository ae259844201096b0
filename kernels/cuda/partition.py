"""Launching ``partition.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.entries import Batch
from gputree.kernels.layouts import Array, Found


class _Tests(NamedTuple):
    splits: Array
    sets: Array | None
    filled: Array


def partition_nodes(batch: Batch, nodes: np.ndarray, found: Found) -> Array:
    gpu = batch.gpu
    tiles, n_tiles = batch.tiles(nodes, tuning.BLOCK * tuning.ENTRIES_EACH)
    sets = gpu.upload(found.sets) if batch.set_words else None
    tests = _Tests(gpu.upload(found.splits), sets, gpu.zeros((len(nodes), 2), np.int64))
    launch = batch.kernel("partition", "partition_nodes", ENTRIES_EACH=tuning.ENTRIES_EACH)
    launch(n_tiles, tuning.BLOCK, batch.table, batch.entries, tiles, tests)
    return tests.filled
