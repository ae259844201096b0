"""Sending the entries of a level's nodes to their children."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.entries import Entries, Table, span
from gputree.kernels.intrinsics import choose, copy_pair, fetch_add
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import ROWS, Found

_TILE = 8192


@inline
def goes_left(at: int, low: int, also_left: int) -> bool:
    """The test of a numeric split. ``also_left`` is the missing bin if that goes left, or 0."""
    return (at <= low) | (at == also_left)


@inline
def is_member(members: np.ndarray, at: int) -> bool:
    return (members[uint64(at) >> uint64(5)] >> (at & 31)) & 1 != 0


@inline
def move(entries: Entries, source: int, target: int) -> None:
    entries.rows[target] = entries.rows[source]
    copy_pair(entries.statistics, source + source, target + target)


@kernel
def partition_nodes(
    ticket: np.ndarray,
    table: Table,
    entries: Entries,
    nodes: np.ndarray,
    found: Found,
    filled: np.ndarray,
) -> None:
    """A thread takes a tile, tests it, claims room in both children, and moves it there.

    ``filled`` is int64 [nodes, 2], zero at first: the entries that each child has been promised.
    """
    sides, held = np.empty(_TILE, np.bool_), np.empty(_TILE, table.by_column.dtype)
    i = first_task = 0
    while True:
        task = fetch_add(ticket, 0, 1)
        while i < len(nodes):
            n_tiles = (nodes[i].stop - nodes[i].start + _TILE - 1) // _TILE
            if task < first_task + n_tiles:
                break
            i, first_task = i + 1, first_task + n_tiles
        if i == len(nodes):
            return
        node = nodes[i]
        start, stop = span(entries, node)
        start += uint64((task - first_task) * _TILE)
        rows = entries.rows[start : min(stop, start + uint64(_TILE))]
        n_left = _test(table, found.splits[i], found.sets[i], rows, held, sides)
        target = node.start + entries.size * (~node.depth & 1)
        left = target + fetch_add(filled, 2 * i, n_left)
        promised = fetch_add(filled, 2 * i + 1, len(rows) - n_left)
        right = target + found.left[i, ROWS] + promised
        if found.left[i, ROWS] < 0:  # not known, so the right child fills from the end
            right = target + node.stop - node.start - promised - (len(rows) - n_left)
        _scatter(entries, start, sides[: len(rows)], uint64(left), uint64(right))


@routine
def _test(
    table: Table,
    split: Record,
    members: np.ndarray,
    rows: np.ndarray,
    held: np.ndarray,
    sides: np.ndarray,
) -> int:
    """The bins are gathered first, so that the loops that test and count them are vectorised."""
    column = table.by_column[split.feature * table.n_rows :]
    for i in range(len(rows)):
        held[i] = column[rows[i]]
    if table.categorical[split.feature]:
        for i in range(len(rows)):
            sides[i] = is_member(members, int64(held[i]))
    else:
        low, also_left = split.low, np.int32(table.n_bins[split.feature] * split.missing_left)
        for i in range(len(rows)):
            sides[i] = goes_left(held[i], low, also_left)
    n_left = np.uint16(0)
    for i in range(len(rows)):
        n_left = np.uint16(n_left + sides[i])
    return int64(n_left)


@routine
def _scatter(entries: Entries, start: int, sides: np.ndarray, left: int, right: int) -> None:
    rows, carried = entries.rows, len(entries.statistics) > 0
    for i in range(uint64(len(sides))):
        side = sides[i]
        if carried:
            move(entries, start + i, choose(side, left, right))
        else:
            rows[choose(side, left, right)] = rows[start + i]
        left += uint64(side)
        right += uint64(not side)
