"""Drawing a quota of rows from each stratum.

A row's place in its stratum is the number of earlier rows in that stratum. The rows are cut into
tiles. One pass counts each tile's strata, and the running sums of those counts let a second pass
take the tiles in any order.
"""

import numpy as np
from numba import uint64

from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.arithmetic import permute, random_bits

_STEPS_PER_ROW = 10
_PADDING = 8  # counters after those of a tile, so that two threads share no cache line


def draw_strata(
    key: int, strata: np.ndarray, counts: np.ndarray, quotas: np.ndarray, n_threads: int
) -> np.ndarray:
    n_tiles = threads_for(_STEPS_PER_ROW * len(strata), n_threads)
    strata = strata.astype(np.int32, copy=False)
    bounds = np.arange(n_tiles + 1) * len(strata) // n_tiles
    earlier = np.zeros((n_tiles, len(counts) + _PADDING), np.int64)
    if n_tiles > 1:
        parallel_run(n_tiles - 1, _count_tiles, strata, bounds, earlier)
    held = np.empty(len(strata), np.bool_)
    arguments = key, strata, bounds, np.cumsum(earlier, axis=0), counts, quotas, held
    parallel_run(n_tiles, _draw_tiles, *arguments)
    return held


@kernel
def _count_tiles(
    task_counter: np.ndarray, strata: np.ndarray, bounds: np.ndarray, earlier: np.ndarray
) -> None:
    """Write the counts of each tile but the last to the next row of ``earlier``."""
    while True:
        tile = fetch_add(task_counter, 0, 1)
        if tile >= len(earlier) - 1:
            break
        for stratum in strata[bounds[tile] : bounds[tile + 1]]:
            earlier[tile + 1, uint64(stratum)] += 1


@kernel
def _draw_tiles(
    task_counter: np.ndarray,
    key: int,
    strata: np.ndarray,
    bounds: np.ndarray,
    earlier: np.ndarray,
    counts: np.ndarray,
    quotas: np.ndarray,
    held: np.ndarray,
) -> None:
    while True:
        tile = fetch_add(task_counter, 0, 1)
        if tile >= len(earlier):
            break
        places = earlier[tile]
        for row in range(uint64(bounds[tile]), uint64(bounds[tile + 1])):
            k = uint64(strata[row])
            held[row] = permute(random_bits(key, k), places[k], counts[k]) < quotas[k]
            places[k] += 1
