"""Sending the entries of a level's nodes to their children."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.intrinsics import choose, copy_pair, fetch_add
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import COUNT, SplitInfo
from gputree.kernels.split_rules import (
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
    filled: np.ndarray,
) -> None:
    """A thread takes a tile, tests it, claims room in both children, and moves it there.

    ``filled`` is int64 [nodes, 2], zero at first: the entries that each child has been promised.
    """
    sides = np.empty(_TILE, np.bool_)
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
        n_left = _test(table, split_info.splits[i], split_info.sets[i], rows, gathered, sides)
        target = node.start + row_buffers.size * (~node.depth & 1)
        left = target + fetch_add(filled, 2 * i, n_left)
        promised = fetch_add(filled, 2 * i + 1, len(rows) - n_left)
        right = target + split_info.left[i, COUNT] + promised
        if split_info.left[i, COUNT] < 0:  # not known, so the right child fills from the end
            right = target + node.stop - node.start - promised - (len(rows) - n_left)
        _scatter(row_buffers, start, sides[: len(rows)], uint64(left), uint64(right))


@routine
def _test(
    table: BinnedView,
    split: Record,
    members: np.ndarray,
    rows: np.ndarray,
    gathered: np.ndarray,
    sides: np.ndarray,
) -> int:
    """The bins are gathered first, so that the loops that test and count them are vectorised."""
    column = table.by_column[split.feature * table.n_rows :]
    for i in range(len(rows)):
        gathered[i] = column[rows[i]]
    if table.categorical[split.feature]:
        for i in range(len(rows)):
            sides[i] = is_member(members, int64(gathered[i]))
    else:
        low = split.threshold_bin
        also_left = np.int32(table.n_bins[split.feature] * split.missing_left)
        for i in range(len(rows)):
            sides[i] = bin_goes_left(gathered[i], low, also_left)
    n_left = np.uint16(0)
    for i in range(len(rows)):
        n_left = np.uint16(n_left + sides[i])
    return int64(n_left)


@routine
def _scatter(row_buffers: RowBuffers, start: int, sides: np.ndarray, left: int, right: int) -> None:
    rows = row_buffers.row_indices
    carried = len(row_buffers.row_stats) > 0
    for i in range(uint64(len(sides))):
        side = sides[i]
        if carried:
            move(row_buffers, start + i, choose(side, left, right))
        else:
            rows[choose(side, left, right)] = rows[start + i]
        left += uint64(side)
        right += uint64(not side)
