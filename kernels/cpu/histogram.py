"""The histograms of a level's nodes.

A task is a node and a range of its features, so no two threads write to one cell and nothing
needs merging. It passes over a tile of entries once for every few features: their cells then stay
in the first-level cache, and the tile's rows in the second.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.entries import AHEAD, Entries, Table, is_sparse, ranked, span
from gputree.kernels.intrinsics import add_pair, add_to_run, fetch_add, prefetch
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import GRADIENT_BITS, ROWS, TWO_CLASS_GINI, VALUE, WEIGHT, Rules

_TILE = 4096
_SPARSE = 12

# With int32 pairs, the count of rows rides above the weight, and one vector addition updates a
# cell. This many entries cannot overflow either part.
_PACKED_RUN = 1 << 18
_COUNT_SHIFT = GRADIENT_BITS + 19
_ONE_ROW = 1 << _COUNT_SHIFT
_BYTE_CELLS = 260  # not 256, or equal bins of all features would compete for one cache set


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
    n_threads: int,
) -> None:
    n_candidates = features.shape[1]
    n_lot = min(rules.n_drawn, n_candidates - first_rank)
    tasks = _tasks(nodes, n_lot, n_threads)
    packs = rules.criterion >= TWO_CLASS_GINI and entries.statistics.itemsize == 4
    lot = np.empty(n_lot, np.int64)
    packed = np.empty(
        (min(n_lot, 32) if packs else 0, max(table.n_cells, _BYTE_CELLS), 2), np.int64
    )
    while True:
        task = fetch_add(ticket, 0, 1)
        if task >= len(tasks):
            break
        node, first, last = nodes[tasks[task, 0]], tasks[task, 1], tasks[task, 2]
        for j in range(first, last):
            whole = rules.n_drawn == n_candidates
            index = j if whole else ranked(rules, node.key, first_rank + j, n_candidates)
            lot[j] = features[node.tree, index]
        cells = pool[node.slot, first:last]
        _fill(table, rules, entries, node, lot[first:last], packed, cells)
        if node.sibling_slot >= 0:
            _subtract(pool[node.sibling_slot, first:last].reshape(-1), cells.reshape(-1))


@kernel
def _tasks(nodes: np.ndarray, n_lot: int, n_threads: int) -> np.ndarray:
    """Rows of (node, first feature, last feature). Large nodes come first, and are shared."""
    total = 0
    for node in nodes:
        total += node.stop - node.start
    tasks, n = np.empty((len(nodes) * max(n_threads, (n_lot + 31) // 32), 3), np.int64), 0
    for large in (True, False):
        for i in range(len(nodes)):
            size = nodes[i].stop - nodes[i].start
            if (size * 8 * n_threads > total) == large:
                parts = max(min(n_threads, n_lot) if large else 1, (n_lot + 31) // 32)
                for part in range(parts):
                    tasks[n, 0] = i
                    tasks[n, 1], tasks[n, 2] = part * n_lot // parts, (part + 1) * n_lot // parts
                    n += 1
    return tasks[:n]


@routine
def _subtract(parent: np.ndarray, child: np.ndarray) -> None:
    for i in range(len(parent)):
        parent[i] -= child[i]


@routine
def _fill(
    table: Table,
    rules: Rules,
    entries: Entries,
    node: Record,
    lot: np.ndarray,
    packed: np.ndarray,
    cells: np.ndarray,
) -> None:
    start, stop = span(entries, node)
    if is_sparse(table, node.stop - node.start, _SPARSE):
        source = table.by_row, uint64(table.row_length), uint64(1)
    else:
        source = table.by_column, uint64(1), uint64(table.n_rows)
    in_a_row = rules.n_drawn == len(table.n_bins) and lot[-1] - lot[0] == len(lot) - 1
    in_a_row &= table.n_cells <= _BYTE_CELLS and table.row_length > 0
    for j in range(1, len(lot)):
        in_a_row &= lot[j] > lot[j - 1]
    cells[:] = 0
    for run in range(int64(start), int64(stop), _PACKED_RUN):
        run_stop = min(run + _PACKED_RUN, int64(stop))
        packed[: len(lot)] = 0
        for tile in range(run, run_stop, _TILE):
            bounds = uint64(tile), uint64(min(tile + _TILE, run_stop))
            if len(packed) and in_a_row:
                _add_neighbours(table, entries, bounds, lot, packed)
            elif len(packed):
                _add_packed(source, entries, bounds, lot, packed)
            else:
                _add_plain(source, entries, bounds, lot, rules.criterion >= TWO_CLASS_GINI, cells)
        for j in range(len(lot) if len(packed) else 0):
            for at in range(table.n_cells):
                cells[j, at, ROWS] += int64(uint64(packed[j, at, 0]) >> uint64(_COUNT_SHIFT))
                cells[j, at, WEIGHT] += packed[j, at, 0] & ((1 << _COUNT_SHIFT) - 1)
                cells[j, at, VALUE] += packed[j, at, 1]


@routine
def _add_neighbours(
    table: Table, entries: Entries, bounds: tuple[int, int], lot: np.ndarray, packed: np.ndarray
) -> None:
    """Features that stand side by side in a row, as in boosting: up to seven in a pass."""
    n_passes, first = (len(lot) + 6) // 7, 0
    while first < len(lot):
        work = table.by_row[lot[first] :], uint64(table.row_length), entries, bounds, packed[first:]
        n = (len(lot) - first + n_passes - 1) // n_passes if n_passes > 0 else 1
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
        n_passes -= 1


@routine
def _add_run(work: tuple[np.ndarray, int, Entries, tuple[int, int], np.ndarray], n: int) -> int:
    """Numba compiles it for each constant ``n``, so the loop over features is written out."""
    bins, row_length, (rows, statistics, _), (start, stop), packed = work
    for i in range(start, stop):
        prefetch(bins, rows[i + AHEAD] * row_length)
        add_to_run(packed, bins, statistics, (rows[i] * row_length, i), n, _BYTE_CELLS, _ONE_ROW)
    return n


@inline
def _add_packed(
    source: tuple[np.ndarray, int, int],
    entries: Entries,
    bounds: tuple[int, int],
    lot: np.ndarray,
    packed: np.ndarray,
) -> None:
    bins, row_step, feature_step = source
    rows, statistics, two = entries.rows, entries.statistics, uint64(2)
    for j in range(0, len(lot), 4):
        n, last = len(lot) - j, len(lot) - 1
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b = bins[uint64(lot[j]) * feature_step :], bins[uint64(lot[j1]) * feature_step :]
        c, d = bins[uint64(lot[j2]) * feature_step :], bins[uint64(lot[j3]) * feature_step :]
        to_a, to_b, to_c, to_d = packed[j], packed[j1], packed[j2], packed[j3]
        for i in range(bounds[0], bounds[1]):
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
    entries: Entries,
    bounds: tuple[int, int],
    lot: np.ndarray,
    paired: bool,
    cells: np.ndarray,
) -> None:
    bins, row_step, feature_step = source
    rows, statistics, width = entries.rows, entries.statistics, uint64(cells.shape[2])
    for j in range(len(lot)):
        column, histogram = bins[uint64(lot[j]) * feature_step :], cells[j]
        for i in range(bounds[0], bounds[1]):
            at = uint64(column[rows[i] * row_step])
            histogram[at, ROWS] += 1
            if paired:
                add_pair(histogram, at * width + uint64(1), statistics[i, 0], statistics[i, 1])
            else:
                histogram[at, uint64(1 + statistics[i, 1])] += statistics[i, 0]
