"""Building the histograms of the nodes of a level.

A task is one node and a range of its features. It passes over a tile of rows once for every few
features, so that those histograms stay in the L1 cache and the tile stays in L2. A thread that runs
out of tasks takes tiles from another thread's task, and merges its sums into the same histogram.

Fast path CONTIGUOUS: 1.32 x as fast for a large tree of depth 6.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.levels.packed import ONE_ROW, PACKED_ROWS, unpack
from gputree.kernels.cpu.runtime.thread_pool import ABORTED
from gputree.kernels.cpu.views import PREFETCH_DISTANCE, BinnedView, RowBuffers, reads_by_row, span
from gputree.kernels.fast_paths import FastPath, uses
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT, SplitParams
from gputree.kernels.numba.intrinsics import add_pair, add_to_run, copy_block, fetch_add, prefetch
from gputree.kernels.numba.jit import Record, inline, kernel, routine
from gputree.kernels.rules.splits import (
    feature_at_turn,
)

_TILE = 4096
_BLOCK = 32  # bytes; rows of bins are padded to a multiple of it
_BY_ROW_RATIO = 12

# With a length of 256, the same bin of every feature would compete for one cache set.
_BYTE_HISTOGRAM_LENGTH = 260

_MAX_TASK_FEATURES = 32
_THREADS_PER_TASK = 4  # More threads on one task would queue, since they merge in turn.
# A thread joins another's task only if this many rows are unclaimed, because its merge costs about
# as much as a thousand rows.
_MIN_ROWS_TO_JOIN = 3 * _TILE

# The columns of a task: its node, its range of features, and three atomic counters, of the rows
# claimed, the merges begun and the merges ended.
_NODE, _FIRST, _LAST, _CLAIMED, _BEGUN, _ENDED = range(6)


class _HistogramScratch(NamedTuple):
    """One thread's working memory."""

    feature_batch: np.ndarray  # int64 [_MAX_TASK_FEATURES]: the columns of its task
    packed: np.ndarray  # int64 [features, bins, 2], zero between tasks; empty if not packing
    blocks: np.ndarray  # [_TILE * _BLOCK bytes]: a part of each row of a tile


# The row indices of a tile, followed by at least PREFETCH_DISTANCE more, and the rows' statistics.
_Tile = tuple[np.ndarray, np.ndarray]


@kernel
def plan_tasks(packs: bool, nodes: np.ndarray, n_batch_features: int, n_threads: int) -> np.ndarray:
    """Divide a level into tasks, int64 [tasks, 8], each of which fills one cache line.

    Large nodes come first, and are cut into more ranges of features than small ones.
    """
    total = 0
    fewest = (n_batch_features + _MAX_TASK_FEATURES - 1) // _MAX_TASK_FEATURES
    for node in nodes:
        total += node.stop - node.start
    n_thread_groups = (
        (n_threads + _THREADS_PER_TASK - 1) // _THREADS_PER_TASK if packs else n_threads
    )
    most = max(min(n_thread_groups, n_batch_features), fewest)
    tasks = np.zeros((len(nodes) * most, 8), np.int64)
    n = 0
    for large in (True, False):
        for i in range(len(nodes)):
            if ((nodes[i].stop - nodes[i].start) * 8 * n_threads > total) == large:
                parts = most if large else fewest
                for part in range(parts):
                    tasks[n, _NODE] = i
                    tasks[n, _FIRST] = part * n_batch_features // parts
                    tasks[n, _LAST] = (part + 1) * n_batch_features // parts
                    n += 1
    return tasks[:n]


@kernel
def build_histograms(
    task_counter: np.ndarray,
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    features: np.ndarray,
    pool: np.ndarray,
    nodes: np.ndarray,
    first_turn: int,
    tasks: np.ndarray,
    packs: bool,
) -> None:
    """Fill each node's slot in ``pool``, and subtract it from the node's sibling slot, if any."""
    n_packed = min(params.max_features, _MAX_TASK_FEATURES) if packs else 0
    scratch = _HistogramScratch(
        np.empty(_MAX_TASK_FEATURES, np.int64),
        np.zeros((n_packed, max(table.histogram_length, _BYTE_HISTOGRAM_LENGTH), 2), np.int64),
        np.empty(_TILE * _BLOCK // table.by_row.itemsize, table.by_row.dtype),
    )
    n_candidates = features.shape[1]
    number = 0
    n_visited = 0
    # Once every task has an owner, visit each task once more, to help with those that are
    # unfinished.
    while n_visited < len(tasks):
        number = number + 1 if n_visited else fetch_add(task_counter, 0, 1)
        if number >= ABORTED:
            break
        task = tasks[number % len(tasks)]
        node = nodes[task[_NODE]]
        if number >= len(tasks):
            n_visited += 1
            if not n_packed or node.stop - node.start - task[_CLAIMED] < _MIN_ROWS_TO_JOIN:
                continue
        feature_batch = scratch.feature_batch[: task[_LAST] - task[_FIRST]]
        for j in range(len(feature_batch)):
            index = task[_FIRST] + j
            if params.max_features < n_candidates:
                index = feature_at_turn(
                    params.shuffle_features, node.key, first_turn + index, n_candidates
                )
            feature_batch[j] = features[node.tree, index]
        if n_packed:
            _fill_packed(table, params, row_buffers, node, task, scratch, pool)
        else:
            _fill_plain(table, params, row_buffers, node, task, scratch, pool)


@inline
def _source(table: BinnedView, node: Record) -> tuple[np.ndarray, int, int]:
    """The copy of the bins to read, with its steps between rows and between features."""
    if reads_by_row(table, node.stop - node.start, _BY_ROW_RATIO):
        return table.by_row, uint64(table.row_length), uint64(1)
    return table.by_column, uint64(1), uint64(table.n_rows)


@routine
def _claim_tile(row_buffers: RowBuffers, node: Record, task: np.ndarray) -> _Tile:
    """The task's next tile, which is empty if there is none."""
    start, stop = span(row_buffers, node)
    start = min(start + uint64(fetch_add(task, _CLAIMED, _TILE)), stop)
    stop = min(start + uint64(_TILE), stop)
    return row_buffers.row_indices[start:], row_buffers.row_stats[start:stop]


@routine
def _fill_packed(
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    node: Record,
    task: np.ndarray,
    scratch: _HistogramScratch,
    pool: np.ndarray,
) -> None:
    feature_batch = scratch.feature_batch[: task[_LAST] - task[_FIRST]]
    is_contiguous = params.max_features == len(table.n_bins)
    is_contiguous &= uses(table.fast_paths, FastPath.CONTIGUOUS)
    is_contiguous &= table.histogram_length <= _BYTE_HISTOGRAM_LENGTH and table.row_length > 0
    for j in range(len(feature_batch)):
        is_contiguous &= feature_batch[j] == feature_batch[0] + j
    n_tiles = 0
    while True:
        tile = _claim_tile(row_buffers, node, task)
        if is_contiguous:
            _add_contiguous(table, tile, feature_batch, scratch)
        else:
            _add_packed(_source(table, node), tile, feature_batch, scratch.packed)
        n_tiles = n_tiles + 1
        is_last = len(tile[1]) < _TILE
        if is_last or n_tiles % (PACKED_ROWS // _TILE) == 0:
            _merge(scratch.packed, node, task, pool)
        if is_last:
            return


@routine
def _merge(packed: np.ndarray, node: Record, task: np.ndarray, pool: np.ndarray) -> None:
    """Move ``packed`` into the node's histogram, and subtract it from the sibling's."""
    turn = fetch_add(task, _BEGUN, 1)
    while fetch_add(task, _ENDED, 0) != turn:
        pass
    for j in range(task[_FIRST], task[_LAST]):
        sums = packed[j - task[_FIRST]]
        histogram = pool[node.slot, j]
        sibling = pool[max(node.sibling_slot, 0), j]
        for at in range(uint64(len(histogram))):
            rows, weight = unpack(sums[at, 0])
            value = sums[at, 1]
            sums[at, 0] = 0
            sums[at, 1] = 0
            if node.sibling_slot >= 0:
                sibling[at, COUNT] -= rows
                sibling[at, WEIGHT] -= weight
                sibling[at, VALUE] -= value
            if turn:
                rows = rows + histogram[at, COUNT]
                weight = weight + histogram[at, WEIGHT]
                value += histogram[at, VALUE]
            histogram[at, COUNT] = rows
            histogram[at, WEIGHT] = weight
            histogram[at, VALUE] = value
    fetch_add(task, _ENDED, 1)


@routine
def _fill_plain(
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    node: Record,
    task: np.ndarray,
    scratch: _HistogramScratch,
    pool: np.ndarray,
) -> None:
    """Add rows directly to the histogram in the pool. Only one thread may work on such a task."""
    histogram = pool[node.slot, task[_FIRST] : task[_LAST]]
    flat = histogram.reshape(-1)
    by_class = params.stats.by_class
    for i in range(len(flat)):
        flat[i] = 0
    while task[_CLAIMED] < node.stop - node.start:
        tile = _claim_tile(row_buffers, node, task)
        _add_plain(
            _source(table, node), tile, scratch.feature_batch[: len(histogram)], by_class, histogram
        )
    if node.sibling_slot >= 0:
        sibling = pool[node.sibling_slot, task[_FIRST] : task[_LAST]].reshape(-1)
        for i in range(len(flat)):
            sibling[i] -= flat[i]


@routine
def _add_contiguous(
    table: BinnedView, tile: _Tile, feature_batch: np.ndarray, scratch: _HistogramScratch
) -> None:
    """Add a tile for consecutive features, up to seven in one pass.

    The rows' bins are first gathered into one buffer, 32 bytes a row, so that each pass reads
    memory in order.
    """
    rows, pairs = tile
    in_block = _BLOCK // table.by_row.itemsize
    first = feature_batch[0]
    last = feature_batch[0] + len(feature_batch)
    while first < last:
        block = first - first % in_block
        source = table.by_row[block:]
        row_length = uint64(table.row_length)
        for i in range(uint64(len(pairs))):
            prefetch(source, rows[i + PREFETCH_DISTANCE] * row_length)
            copy_block(source, rows[i] * row_length, scratch.blocks, i * uint64(in_block))
        stop = min(block + in_block, last)
        while first < stop:
            work = (
                scratch.blocks[first - block :],
                pairs,
                scratch.packed[first - feature_batch[0] :],
            )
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
    """Add ``n`` features. Numba compiles this for each constant ``n``, which unrolls their loop."""
    blocks, pairs, packed = work
    in_block = uint64(_BLOCK // blocks.itemsize)
    for i in range(uint64(len(pairs))):
        add_to_run(packed, blocks, pairs, (i * in_block, i), n, _BYTE_HISTOGRAM_LENGTH, ONE_ROW)
    return n


@inline
def _add_packed(
    source: tuple[np.ndarray, int, int],
    tile: _Tile,
    feature_batch: np.ndarray,
    packed: np.ndarray,
) -> None:
    """Add a tile for any features, four in one pass."""
    bins, row_step, feature_step = source
    rows, row_stats = tile
    two = uint64(2)
    for j in range(0, len(feature_batch), 4):
        n = len(feature_batch) - j
        last = len(feature_batch) - 1
        j1 = min(j + 1, last)
        j2 = min(j + 2, last)
        j3 = min(j + 3, last)
        a = bins[uint64(feature_batch[j]) * feature_step :]
        b = bins[uint64(feature_batch[j1]) * feature_step :]
        c = bins[uint64(feature_batch[j2]) * feature_step :]
        d = bins[uint64(feature_batch[j3]) * feature_step :]
        to_a = packed[j]
        to_b = packed[j1]
        to_c = packed[j2]
        to_d = packed[j3]
        for i in range(uint64(len(row_stats))):
            prefetch(a, rows[i + PREFETCH_DISTANCE] * row_step)
            at = rows[i] * row_step
            weight = row_stats[i, 0] + ONE_ROW
            value = int64(row_stats[i, 1])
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
    feature_batch: np.ndarray,
    by_class: bool,
    histogram: np.ndarray,
) -> None:
    bins, row_step, feature_step = source
    rows, row_stats = tile
    width = uint64(histogram.shape[2])
    for j in range(len(feature_batch)):
        column = bins[uint64(feature_batch[j]) * feature_step :]
        sums = histogram[j]
        for i in range(uint64(len(row_stats))):
            at = uint64(column[rows[i] * row_step])
            sums[at, COUNT] += 1
            if by_class:
                sums[at, uint64(1 + row_stats[i, 1])] += row_stats[i, 0]
            else:
                add_pair(sums, at * width + uint64(1), row_stats[i, 0], row_stats[i, 1])
