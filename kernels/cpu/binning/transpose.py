"""Copying bins that are kept by columns into a matrix that is kept by rows."""

import numpy as np
from numba import uint64

from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import kernel

_TILE = 256  # rows


def transpose(columns: np.ndarray, chosen: np.ndarray, by_row: np.ndarray, n_threads: int) -> None:
    """Fill ``by_row`` with the ``chosen`` columns, and the rest of each row with zeros."""
    columns = np.ascontiguousarray(columns).view()
    # Columns from a file are read-only. Making all so saves Numba from compiling two variants.
    columns.setflags(write=False)
    parallel_run(threads_for(by_row.size, n_threads), _transpose, columns, chosen, by_row)


@kernel
def _transpose(
    task_counter: np.ndarray, columns: np.ndarray, chosen: np.ndarray, by_row: np.ndarray
) -> None:
    row_length = uint64(by_row.shape[1])
    while True:
        first = fetch_add(task_counter, 0, _TILE)
        if first >= len(by_row):
            break
        n = uint64(min(_TILE, len(by_row) - first))
        tile = by_row.reshape(-1)[first * by_row.shape[1] :]
        for i in range(n * row_length):
            tile[i] = 0
        for j in range(uint64(len(chosen))):
            column = columns[chosen[j], first:]
            for i in range(n):
                tile[i * row_length + j] = column[i]
