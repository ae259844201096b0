"""The histograms of a level's nodes.

A task is a node and a range of its features. It passes over a tile of entries once for every few
features: their cells then stay in the first-level cache, and the tile's rows in the second. A
thread that runs out of tasks takes tiles from another's, and merges its sums with the owner's.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.entries import AHEAD, Entries, Table, is_sparse, ranked, span
from gputree.kernels.intrinsics import add_pair, add_to_run, copy_block, fetch_add, prefetch
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import GRADIENT_BITS, ROWS, TWO_CLASS_GINI, VALUE, WEIGHT, Rules

_TILE = 4096
_BLOCK = 32  # bytes; rows of bins are padded to a multiple of it
_SPARSE = 12

# With int32 pairs, the count of rows rides above the weight, and one vector addition updates a
# cell. This many entries cannot overflow either part.
_PACKED_RUN = 1 << 18
_COUNT_SHIFT = GRADIENT_BITS + 19
_ONE_ROW = 1 << _COUNT_SHIFT
_BYTE_CELLS = 260  # not 256, or equal bins of all features would compete for one cache set

_MOST_FEATURES = 32  # in a task
_SHARERS = 4  # threads planned for one task, since they merge one at a time
_WORTH_JOINING = 3 * _TILE  # unclaimed entries; a merge costs about as much as a thousand

# A task's node and features, then its counters: entries claimed, and merges begun and ended.
_NODE, _FIRST, _LAST, _CLAIMED, _BEGUN, _ENDED = range(6)


class _Desk(NamedTuple):
    """One thread's working memory."""

    lot: np.ndarray  # int64 [_MOST_FEATURES]: the columns of its task
    packed: np.ndarray  # int64 [features, cells, 2], zero between tasks; empty if not packing
    pairs: np.ndarray  # [_TILE, 2]: statistics that were looked up by row
    blocks: np.ndarray  # [_TILE * _BLOCK bytes]: a part of each row of a tile


# The rows of some entries, with AHEAD more after them, and their statistics.
_Tile = tuple[np.ndarray, np.ndarray]


@inline
def _packs(rules: Rules, entries: Entries) -> bool:
    return rules.criterion >= TWO_CLASS_GINI and entries.statistics.itemsize == 4


@kernel
def plan_tasks(
    rules: Rules, entries: Entries, nodes: np.ndarray, n_lot: int, n_threads: int
) -> np.ndarray:
    """Large nodes come first, and are cut by features. A task fills a cache line."""
    total, fewest = 0, (n_lot + _MOST_FEATURES - 1) // _MOST_FEATURES
    for node in nodes:
        total += node.stop - node.start
    n_teams = (n_threads + _SHARERS - 1) // _SHARERS if _packs(rules, entries) else n_threads
    most = max(min(n_teams, n_lot), fewest)
    tasks, n = np.zeros((len(nodes) * most, 8), np.int64), 0
    for large in (True, False):
        for i in range(len(nodes)):
            if ((nodes[i].stop - nodes[i].start) * 8 * n_threads > total) == large:
                parts = most if large else fewest
                for part in range(parts):
                    tasks[n, _NODE], tasks[n, _FIRST] = i, part * n_lot // parts
                    tasks[n, _LAST] = (part + 1) * n_lot // parts
                    n += 1
    return tasks[:n]


@kernel
def build_histograms(
    ticket: np.ndarray,
    table: Table,
    rules: Rules,
    entries: Entries,
    features: np.ndarray,
    pool: np.ndarray,
    nodes: np.ndarray,
    first_rank: int,
    tasks: np.ndarray,
) -> None:
    n_packed = min(rules.n_drawn, _MOST_FEATURES) if _packs(rules, entries) else 0
    desk = _Desk(
        np.empty(_MOST_FEATURES, np.int64),
        np.zeros((n_packed, max(table.n_cells, _BYTE_CELLS), 2), np.int64),
        np.empty((_TILE, 2), entries.statistics.dtype),
        np.empty(_TILE * _BLOCK // table.by_row.itemsize, table.by_row.dtype),
    )
    n_candidates, number, n_visited = features.shape[1], 0, 0
    while n_visited < len(tasks):  # once all tasks have owners, each is visited once, to help
        number = number + 1 if n_visited else fetch_add(ticket, 0, 1)
        task = tasks[number % len(tasks)]
        node = nodes[task[_NODE]]
        if number >= len(tasks):
            n_visited += 1
            if not n_packed or node.stop - node.start - task[_CLAIMED] < _WORTH_JOINING:
                continue
        lot = desk.lot[: task[_LAST] - task[_FIRST]]
        for j in range(len(lot)):
            index = task[_FIRST] + j
            if rules.n_drawn < n_candidates:
                index = ranked(rules, node.key, first_rank + index, n_candidates)
            lot[j] = features[node.tree, index]
        if n_packed:
            _fill_packed(table, rules, entries, node, task, desk, pool)
        else:
            _fill_plain(table, rules, entries, node, task, desk, pool)


@inline
def _source(table: Table, node: Record) -> tuple[np.ndarray, int, int]:
    """The copy of the bins to read, with its steps between rows and between features."""
    if is_sparse(table, node.stop - node.start, _SPARSE):
        return table.by_row, uint64(table.row_length), uint64(1)
    return table.by_column, uint64(1), uint64(table.n_rows)


@routine
def _claim(entries: Entries, node: Record, task: np.ndarray, pairs: np.ndarray) -> _Tile:
    """The task's next tile, which is empty if there is none."""
    start, stop = span(entries, node)
    start = min(start + uint64(fetch_add(task, _CLAIMED, _TILE)), stop)
    stop = min(start + uint64(_TILE), stop)
    rows = entries.rows[start:]
    if not len(entries.by_row):
        return rows, entries.statistics[start:stop]
    by_row = entries.by_row[node.tree % len(entries.by_row)]
    for i in range(stop - start):
        pairs[i, 0], pairs[i, 1] = by_row[rows[i], 0], by_row[rows[i], 1]
    return rows, pairs[: stop - start]


@routine
def _fill_packed(
    table: Table,
    rules: Rules,
    entries: Entries,
    node: Record,
    task: np.ndarray,
    desk: _Desk,
    pool: np.ndarray,
) -> None:
    lot = desk.lot[: task[_LAST] - task[_FIRST]]
    in_a_row = rules.n_drawn == len(table.n_bins)
    in_a_row &= table.n_cells <= _BYTE_CELLS and table.row_length > 0
    for j in range(len(lot)):
        in_a_row &= lot[j] == lot[0] + j
    n_tiles = 0
    while True:
        tile = _claim(entries, node, task, desk.pairs)
        if in_a_row:
            _add_neighbours(table, tile, lot, desk)
        else:
            _add_packed(_source(table, node), tile, lot, desk.packed)
        n_tiles, is_last = n_tiles + 1, len(tile[1]) < _TILE
        if is_last or n_tiles % (_PACKED_RUN // _TILE) == 0:
            _merge(desk.packed, node, task, pool)
        if is_last:
            return


@routine
def _merge(packed: np.ndarray, node: Record, task: np.ndarray, pool: np.ndarray) -> None:
    """Empty ``packed`` into the node's histogram, and take as much from its sibling's."""
    turn = fetch_add(task, _BEGUN, 1)
    while fetch_add(task, _ENDED, 0) != turn:
        pass
    for j in range(task[_FIRST], task[_LAST]):
        sums, cells = packed[j - task[_FIRST]], pool[node.slot, j]
        sibling = pool[max(node.sibling_slot, 0), j]
        for at in range(uint64(len(cells))):
            rows = int64(uint64(sums[at, 0]) >> uint64(_COUNT_SHIFT))
            weight, value = sums[at, 0] & (_ONE_ROW - 1), sums[at, 1]
            sums[at, 0] = sums[at, 1] = 0
            if node.sibling_slot >= 0:
                sibling[at, ROWS] -= rows
                sibling[at, WEIGHT] -= weight
                sibling[at, VALUE] -= value
            if turn:
                rows, weight = rows + cells[at, ROWS], weight + cells[at, WEIGHT]
                value += cells[at, VALUE]
            cells[at, ROWS], cells[at, WEIGHT], cells[at, VALUE] = rows, weight, value
    fetch_add(task, _ENDED, 1)


@routine
def _fill_plain(
    table: Table,
    rules: Rules,
    entries: Entries,
    node: Record,
    task: np.ndarray,
    desk: _Desk,
    pool: np.ndarray,
) -> None:
    """Straight into the pool, so the task has one thread."""
    cells = pool[node.slot, task[_FIRST] : task[_LAST]]
    flat, paired = cells.reshape(-1), rules.criterion >= TWO_CLASS_GINI
    for i in range(len(flat)):
        flat[i] = 0
    while task[_CLAIMED] < node.stop - node.start:
        tile = _claim(entries, node, task, desk.pairs)
        _add_plain(_source(table, node), tile, desk.lot[: len(cells)], paired, cells)
    if node.sibling_slot >= 0:
        sibling = pool[node.sibling_slot, task[_FIRST] : task[_LAST]].reshape(-1)
        for i in range(len(flat)):
            sibling[i] -= flat[i]


@routine
def _add_neighbours(table: Table, tile: _Tile, lot: np.ndarray, desk: _Desk) -> None:
    """Features that stand side by side in a row, as in boosting: up to seven in a pass.

    The rows' bins are copied together first, a block at a time, so that passes read them in order.
    """
    rows, pairs = tile
    in_block, first, last = _BLOCK // table.by_row.itemsize, lot[0], lot[0] + len(lot)
    while first < last:
        block = first - first % in_block
        source, row_length = table.by_row[block:], uint64(table.row_length)
        for i in range(uint64(len(pairs))):
            prefetch(source, rows[i + AHEAD] * row_length)
            copy_block(source, rows[i] * row_length, desk.blocks, i * uint64(in_block))
        stop = min(block + in_block, last)
        while first < stop:
            work = desk.blocks[first - block :], pairs, desk.packed[first - lot[0] :]
            n_passes = (stop - first + 6) // 7
            n = (stop - first + n_passes - 1) // n_passes
            if n == 7:
                first += _add_run(work, 7)
            elif n == 6:
                first += _add_run(work, 6)
            elif n == 5:
                first += _add_run(work, 5)
            elif n == 4:
                first += _add_run(work, 4)
            else:
                first += _add_run(work, 1)


@routine
def _add_run(work: tuple[np.ndarray, np.ndarray, np.ndarray], n: int) -> int:
    """Numba compiles it for each constant ``n``, so the loop over features is written out."""
    blocks, pairs, packed = work
    in_block = uint64(_BLOCK // blocks.itemsize)
    for i in range(uint64(len(pairs))):
        add_to_run(packed, blocks, pairs, (i * in_block, i), n, _BYTE_CELLS, _ONE_ROW)
    return n


@inline
def _add_packed(
    source: tuple[np.ndarray, int, int],
    tile: _Tile,
    lot: np.ndarray,
    packed: np.ndarray,
) -> None:
    bins, row_step, feature_step = source
    (rows, statistics), two = tile, uint64(2)
    for j in range(0, len(lot), 4):
        n, last = len(lot) - j, len(lot) - 1
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b = bins[uint64(lot[j]) * feature_step :], bins[uint64(lot[j1]) * feature_step :]
        c, d = bins[uint64(lot[j2]) * feature_step :], bins[uint64(lot[j3]) * feature_step :]
        to_a, to_b, to_c, to_d = packed[j], packed[j1], packed[j2], packed[j3]
        for i in range(uint64(len(statistics))):
            prefetch(a, rows[i + AHEAD] * row_step)
            at = rows[i] * row_step
            weight, value = statistics[i, 0] + _ONE_ROW, int64(statistics[i, 1])
            add_pair(to_a, a[at] * two, weight, value)
            if n > 1:
                add_pair(to_b, b[at] * two, weight, value)
            if n > 2:
                add_pair(to_c, c[at] * two, weight, value)
            if n > 3:
                add_pair(to_d, d[at] * two, weight, value)


@inline
def _add_plain(
    source: tuple[np.ndarray, int, int],
    tile: _Tile,
    lot: np.ndarray,
    paired: bool,
    cells: np.ndarray,
) -> None:
    bins, row_step, feature_step = source
    (rows, statistics), width = tile, uint64(cells.shape[2])
    for j in range(len(lot)):
        column, histogram = bins[uint64(lot[j]) * feature_step :], cells[j]
        for i in range(uint64(len(statistics))):
            at = uint64(column[rows[i] * row_step])
            histogram[at, ROWS] += 1
            if paired:
                add_pair(histogram, at * width + uint64(1), statistics[i, 0], statistics[i, 1])
            else:
                histogram[at, uint64(1 + statistics[i, 1])] += statistics[i, 0]
