"""The layout of a warp's working memory in a search: ``ScanScratch`` in ``scan.cuh``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda.runtime.grids import pieces
from gputree.kernels.cuda.views import Batch, Shapes
from gputree.kernels.layouts import Array
from gputree.kernels.rules.categories import MAX_LEVELS


class ScratchLayout(NamedTuple):
    memory: Array | None
    bytes: np.int64
    keys: np.int32
    total: np.int32
    running: np.int32
    classes: np.int32
    level_starts: np.int32
    members: np.int32
    order: np.int32
    histogram: np.int32


def lay_out(sizes: list[int]) -> list[int]:
    """Where parts of these sizes start when each is aligned to 16 bytes, then where they end."""
    return [0, *np.cumsum([16 * pieces(size, 16) for size in sizes]).tolist()]


def plan_scratch(batch: Shapes, with_histogram: bool) -> ScratchLayout:
    sum_bytes = 4 if batch.int32_sums else 8
    width = batch.split_params.stats.width
    classes = width if batch.split_params.stats.by_class else 0
    sizes = {
        "keys": 8 * batch.histogram_length if batch.set_words else 0,
        "total": sum_bytes * classes,
        "running": sum_bytes * classes,
        "classes": 4 * classes,
        "level_starts": 4 * MAX_LEVELS if batch.split_params.max_exhaustive else 0,
        "members": 4 * batch.set_words,
        "order": 2 * batch.histogram_length,
        "histogram": sum_bytes * batch.histogram_length * width if with_histogram else 0,
    }
    *starts, end = lay_out(list(sizes.values()))
    offsets = dict(zip(sizes, map(np.int32, starts), strict=True))
    return ScratchLayout(None, np.int64(end), **offsets)


def in_global_memory(batch: Batch, layout: ScratchLayout, n_warps: int) -> ScratchLayout:
    return layout._replace(memory=batch.gpu.empty(n_warps * int(layout.bytes), np.uint8))
