"""Fast prediction for many rows, on trees that are first packed for the table at hand.

A packed node has a threshold and one word, and a leaf is its own child. A block of rows is copied
with only the features that the trees use. A feature with missing values is copied twice: with the
least key in their place for the splits that send them left, and with the greatest for the others.

Numbers and thresholds become keys: unsigned integers as wide as the table's dtype, and in the order
of the numbers. So a numeric step is one comparison. The integers below the least key are left for
the codes of categories.

All rows of a block descend to the depth that most of them need, with no test for a leaf. Only the
rest are then tracked one by one.

Fast path PACKED_TREES: 4.2 x as fast for a forest's predictions.
Fast path COMMON_DEPTH: 1.37 x as fast for a forest's predictions.
Fast path NARROWED: 1.47 x as fast for a forest's predictions from float64.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from gputree.kernels.cpu.predict.walk import Source
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    LEAVES_AT,
    MISSING_LEFT,
    NODES_AT,
    SETS_AT,
    Trees,
)
from gputree.kernels.numba.intrinsics import choose, fetch_add, mask_of, sort_key
from gputree.kernels.numba.jit import inline, kernel, routine
from gputree.kernels.rules.splits import is_member

ROW_BLOCK = 128  # rows; with 28 features, they stay in the first-level cache
_MAX_DEPTH = 63
_NODES_PER_ROW = 5  # Packing a tree pays if there is a row for every so many of its nodes.
_CACHED_NODES = 2048  # A packed tree of more nodes may not stay in the first-level cache.
_CHECKED_ROWS = 2048  # rows that ``narrowed`` compares at a time
_MAX_SET_WORDS = 1 << 26  # of a tree, so that a 32-bit key holds the number of any bit
_LEAST_KEY = uint64((1 << 23) - 1)  # of any number; it is that of -inf as a float32
_KIND = MISSING_LEFT | IS_CATEGORICAL  # the flags that decide which copy of a feature is tested


class Packed(NamedTuple):
    """``Trees.nodes`` in the packed form, and the columns of the copied rows."""

    # ``word`` is ``child << bits | column``. At a categorical split, ``limit`` is the least key
    # plus the number of its set's first bit.
    nodes: np.ndarray
    common_depths: np.ndarray  # uint8 [trees]: 2/3 of the training rows are in a leaf by then
    bits: int
    features: np.ndarray  # int64 [columns]: the feature that each column copies
    missing_as: np.ndarray  # keys [columns]: the least key or the greatest
    first_categorical: int  # All columns from this one on are categorical.


@cache
def unpacked(dtype: np.dtype) -> Packed:
    """The value of no nodes, which tells the kernel to walk the trees as they are."""
    key = np.dtype(f"u{dtype.itemsize}")
    node = np.dtype([("limit", key), ("word", np.uint32)], align=True)
    return Packed(
        np.empty(0, node), np.empty(0, np.uint8), 0, np.empty(0, np.int64), np.empty(0, key), 0
    )


def _pays_to_pack(trees: Trees, values: np.ndarray) -> bool:
    n_rows, n_features = values.shape
    n_trees = len(trees.starts) - 1
    if n_features > 32 * n_trees or n_rows < ROW_BLOCK or not is_on(FastPath.PACKED_TREES):
        return False
    return n_rows * n_trees * _NODES_PER_ROW >= len(trees.nodes)


def narrowed(trees: Trees, values: np.ndarray) -> np.ndarray:
    """The table as float32, if that changes no value and large trees then pack to half the size."""
    are_small = len(trees.nodes) <= _CACHED_NODES * (len(trees.starts) - 1)
    if are_small or values.dtype == np.float32 or not is_on(FastPath.NARROWED):
        return values
    if not _pays_to_pack(trees, values):
        return values
    with np.errstate(all="ignore"):
        for first in range(0, len(values), _CHECKED_ROWS):
            rows = values[first : first + _CHECKED_ROWS]
            if ((rows.astype(np.float32) != rows) & (rows == rows)).any():
                return values
        return values.astype(np.float32)


def pack(trees: Trees, values: np.ndarray, n_threads: int) -> Packed:
    """Pack the trees, unless that is impossible or would not pay."""
    n_features = values.shape[1]
    n_trees = len(trees.starts) - 1
    nothing = unpacked(values.dtype)
    if not _pays_to_pack(trees, values):
        return nothing
    is_used = np.zeros((_KIND + 1, n_features), np.bool_)
    n_threads = threads_for(4 * len(trees.nodes), n_threads)
    parallel_run(n_threads, _mark_tests, trees, is_used)
    is_complete = ~np.isnan(values).any(axis=0) if np.isnan(values.min()) else True
    is_used[MISSING_LEFT::2] |= is_used[::2] & is_complete
    is_used[::2] &= np.logical_not(is_complete)
    is_used[MISSING_LEFT, 0] = True  # A leaf tests this column, which never holds a code.

    kinds, features = (np.ascontiguousarray(part) for part in np.nonzero(is_used))
    columns = np.zeros(is_used.shape, np.uint32)
    columns[kinds, features] = np.arange(len(features))
    columns[::2] = np.where(is_used[::2], columns[::2], columns[MISSING_LEFT::2])
    bits = (len(features) - 1).bit_length()
    largest = np.diff(trees.starts, axis=0).max(axis=0).tolist()
    if largest[NODES_AT] << bits > 1 << 32 or largest[SETS_AT] > _MAX_SET_WORDS:
        return nothing
    key = nothing.missing_as.dtype.type
    packed = Packed(
        np.empty(len(trees.nodes), nothing.nodes.dtype),
        np.empty(n_trees, np.uint8),
        bits,
        features,
        np.where(kinds & MISSING_LEFT, key(_LEAST_KEY), ~key(0)),
        int(np.count_nonzero(kinds < IS_CATEGORICAL)),
    )
    parallel_run(n_threads, _pack, trees, columns, packed, values.dtype.type(0))
    packed.common_depths[:] *= is_on(FastPath.COMMON_DEPTH)
    return packed


@kernel
def _mark_tests(task_counter: np.ndarray, trees: Trees, is_used: np.ndarray) -> None:
    while True:
        t = fetch_add(task_counter, 0, 1)
        if t >= len(trees.starts) - 1:
            break
        for i in range(trees.starts[t, NODES_AT], trees.starts[t + 1, NODES_AT]):
            test = trees.nodes[i].test
            test = choose(test & IS_LEAF == 0, test, uint32(MISSING_LEFT))
            if not is_used[test & _KIND, test >> INDEX_SHIFT]:
                is_used[test & _KIND, test >> INDEX_SHIFT] = True


@kernel
def _pack(
    task_counter: np.ndarray, trees: Trees, columns: np.ndarray, packed: Packed, zero: Any
) -> None:
    """Leaves and splits alternate at random, so both take the same steps, without a branch.

    ``zero`` has the table's dtype.
    """
    bits = uint64(packed.bits)
    while True:
        t = fetch_add(task_counter, 0, 1)
        if t >= len(packed.common_depths):
            break
        nodes = trees.nodes[trees.starts[t, NODES_AT] : trees.starts[t + 1, NODES_AT]]
        targets = packed.nodes[trees.starts[t, NODES_AT] :]
        leaf_rows = trees.leaf_rows[trees.starts[t, LEAVES_AT] :]
        n = uint64(len(nodes))
        depths = np.zeros(len(nodes) + 2, np.uint8)  # A leaf writes to the last two.
        rows_by_depth = np.zeros(_MAX_DEPTH + 1, np.int64)
        for i in range(n):
            test = nodes[i].test
            child = uint64(nodes[i].child)
            is_leaf = test & IS_LEAF != 0
            test = choose(is_leaf, uint32(MISSING_LEFT), test)
            number = nodes[i].number
            nearest = type(zero)(number)
            # Rounded down, a threshold divides float32 values exactly as before.
            limit = sort_key(nearest) - uint64(nearest > number)
            first_bit = _LEAST_KEY + uint64(32 * int64(number))
            limit = choose(test & IS_CATEGORICAL != 0, first_bit, limit)
            targets[i].limit = choose(is_leaf, ~uint64(0), limit)
            column = columns[test & _KIND, test >> INDEX_SHIFT]
            targets[i].word = choose(is_leaf, i, child) << bits | column
            depth = depths[i]
            rows_by_depth[depth] += leaf_rows[choose(is_leaf, child, uint64(0))] * is_leaf
            below = choose(is_leaf, n, child)
            depths[below] = min(depth + 1, _MAX_DEPTH)
            depths[below + uint64(1)] = depths[below]
        n_rows = rows_by_depth.sum()
        common_depth = 0
        n_arrived = rows_by_depth[0]
        while 3 * n_arrived < 2 * n_rows:
            common_depth += 1
            n_arrived += rows_by_depth[common_depth]
        packed.common_depths[t] = common_depth


@routine
def copy_rows(source: Source, packed: Packed, rows: np.ndarray) -> None:
    """Fill ``rows``, which is [rows, columns]."""
    values = source[0]
    row_step = uint64(source[1])
    column_step = uint64(source[2])
    for row in range(uint64(len(rows))):
        for column in range(uint64(rows.shape[1])):
            x = values[row * row_step + uint64(packed.features[column]) * column_step]
            key = uint64(int64(x)) if column >= uint64(packed.first_categorical) else sort_key(x)
            rows[row, column] = choose(x == x, key, uint64(packed.missing_as[column]))


@routine
def predict_packed(
    tree: tuple[np.ndarray, int],
    sets: np.ndarray | None,
    common_depth: int,
    rows: np.ndarray,
    leaf_nodes: np.ndarray,
    unfinished: np.ndarray,
) -> None:
    """Do what ``walk`` does, on a packed tree: its nodes and ``bits``.

    ``sets`` is None for a tree of numeric splits. ``unfinished`` is scratch, uint32 [ROW_BLOCK].
    """
    for first in range(0, len(rows), ROW_BLOCK):
        row_block = rows[first : first + ROW_BLOCK]
        positions = leaf_nodes[first : first + ROW_BLOCK]
        size = uint64(len(row_block))
        for row in range(size):
            positions[row] = 0
        _descend(tree, sets, row_block, positions, common_depth)
        for row in range(size):
            unfinished[row] = row
        n_unfinished = _keep_unfinished(tree, positions, unfinished[:size])
        while n_unfinished:
            _step_some(tree, sets, row_block, positions, unfinished[:n_unfinished])
            n_unfinished = _keep_unfinished(tree, positions, unfinished[:n_unfinished])


@routine
def _descend(
    tree: tuple[np.ndarray, int],
    sets: np.ndarray | None,
    rows: np.ndarray,
    positions: np.ndarray,
    n_steps: int,
) -> None:
    """Move every row down. As a function of its own, this loop keeps its state in registers."""
    for _ in range(n_steps):
        for row in range(uint64(len(rows))):
            positions[row] = _step(tree, sets, rows, row, positions[row])


@routine
def _step_some(
    tree: tuple[np.ndarray, int],
    sets: np.ndarray | None,
    rows: np.ndarray,
    positions: np.ndarray,
    listed: np.ndarray,
) -> None:
    """Move the listed rows down two levels, which halves the passes that shorten the list."""
    for _ in range(2):
        for i in range(uint64(len(listed))):
            row = listed[i]
            positions[row] = _step(tree, sets, rows, row, positions[row])


@inline
def _keep_unfinished(
    tree: tuple[np.ndarray, int], positions: np.ndarray, listed: np.ndarray
) -> int:
    """Move the rows that are not in a leaf to the front of a list, and return their number."""
    n_kept = uint64(0)
    for i in range(uint64(len(listed))):
        row = listed[i]
        position = positions[row]
        listed[n_kept] = row
        n_kept += uint64(tree[0][position].word >> uint64(tree[1]) != position)
    return n_kept


@inline
def _step(
    tree: tuple[np.ndarray, int],
    sets: np.ndarray | None,
    rows: np.ndarray,
    row: int,
    position: int,
) -> int:
    node = tree[0][position]
    bits = uint64(tree[1])
    column = uint64(node.word) & ((uint64(1) << bits) - uint64(1))
    key = uint64(rows[row, column])
    goes_right = uint64(key > node.limit)
    if sets is not None:
        # A code is never above the limit, so ``goes_right`` is still 0 where the set decides.
        is_code = mask_of(key < _LEAST_KEY)
        bit = (key + node.limit - _LEAST_KEY) & is_code
        goes_right += uint64(not is_member(sets, bit)) & is_code
    return uint32((uint64(node.word) >> bits) + goes_right)
