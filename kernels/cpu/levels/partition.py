"""Moving the rows of the nodes of a level into their children."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.layouts import COUNT, SplitInfo
from gputree.kernels.numba.intrinsics import choose, copy_pair, fetch_add
from gputree.kernels.numba.jit import Record, inline, kernel, routine
from gputree.kernels.rules.splits import (
    bin_goes_left,
    is_member,
)

_TILE = 8192


@inline
def move(row_buffers: RowBuffers, source: int, target: int) -> None:
    row_buffers.row_indices[target] = row_buffers.row_indices[source]
    copy_pair(row_buffers.row_stats, source + source, target + target)


@kernel
def partition_nodes(
    task_counter: np.ndarray,
    table: BinnedView,
    row_buffers: RowBuffers,
    nodes: np.ndarray,
    split_info: SplitInfo,
    child_sizes: np.ndarray,
) -> None:
    """A thread tests a tile of rows, reserves space in both children, and moves the rows there.

    ``child_sizes`` is int64 [nodes, 2] and starts at zero. It counts the rows for which space has
    been reserved in each child.
    """
    goes_left = np.empty(_TILE, np.bool_)
    gathered = np.empty(_TILE, table.by_column.dtype)
    i = 0
    first_task = 0
    while True:
        task = fetch_add(task_counter, 0, 1)
        while i < len(nodes):
            n_tiles = (nodes[i].stop - nodes[i].start + _TILE - 1) // _TILE
            if task < first_task + n_tiles:
                break
            i = i + 1
            first_task = first_task + n_tiles
        if i == len(nodes):
            return
        node = nodes[i]
        start, stop = span(row_buffers, node)
        start += uint64((task - first_task) * _TILE)
        rows = row_buffers.row_indices[start : min(stop, start + uint64(_TILE))]
        n_left = _test_rows(
            table, split_info.splits[i], split_info.sets[i], rows, gathered, goes_left
        )
        target = node.start + row_buffers.size * (~node.depth & 1)
        left = target + fetch_add(child_sizes, 2 * i, n_left)
        right_offset = fetch_add(child_sizes, 2 * i + 1, len(rows) - n_left)
        right = target + split_info.left[i, COUNT] + right_offset
        # The size of the left child is unknown, so the right child fills from the end.
        if split_info.left[i, COUNT] < 0:
            right = target + node.stop - node.start - right_offset - (len(rows) - n_left)
        _scatter(row_buffers, start, goes_left[: len(rows)], uint64(left), uint64(right))


@routine
def _test_rows(
    table: BinnedView,
    split: Record,
    members: np.ndarray,
    rows: np.ndarray,
    gathered: np.ndarray,
    goes_left: np.ndarray,
) -> int:
    """Fill ``goes_left`` and return its sum. Gathering the bins first lets the loops vectorise."""
    column = table.by_column[split.feature * table.n_rows :]
    for i in range(len(rows)):
        gathered[i] = column[rows[i]]
    if table.categorical[split.feature]:
        for i in range(len(rows)):
            goes_left[i] = is_member(members, int64(gathered[i]))
    else:
        threshold_bin = split.threshold_bin
        also_left = np.int32(table.n_bins[split.feature] * split.missing_left)
        for i in range(len(rows)):
            goes_left[i] = bin_goes_left(gathered[i], threshold_bin, also_left)
    n_left = np.uint16(0)
    for i in range(len(rows)):
        n_left = np.uint16(n_left + goes_left[i])
    return int64(n_left)


@routine
def _scatter(
    row_buffers: RowBuffers, start: int, goes_left: np.ndarray, left: int, right: int
) -> None:
    for i in range(uint64(len(goes_left))):
        is_left = goes_left[i]
        move(row_buffers, start + i, choose(is_left, left, right))
        left += uint64(is_left)
        right += uint64(not is_left)
