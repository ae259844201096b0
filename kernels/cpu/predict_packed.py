"""Fast prediction for many rows, on trees that are first packed for the table at hand.

A packed node has a threshold in the table's dtype and one word, and a leaf is its own child. A
block of rows is copied with only the features that the trees use. A feature with missing values is
copied twice: with -inf in their place for the splits that send them left, and unchanged for the
others. So a numeric step is one comparison. All rows of a block descend to the depth that most of
them need, with no test for a leaf. Only the rest are then tracked one by one.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from gputree.kernels.cpu.thread_pool import parallel_run, threads_for
from gputree.kernels.cpu.walk import Source
from gputree.kernels.intrinsics import bits_float, choose, fetch_add, float_bits
from gputree.kernels.jit import inline, kernel, routine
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
from gputree.kernels.split_rules import is_member

ROW_BLOCK = 128  # rows; with 28 features, they stay in the first-level cache
_MAX_DEPTH = 63
_NODES_PER_ROW = 5  # Packing a tree pays if there is a row for every so many of its nodes.
_MAX_SET_WORDS = 1 << 19  # of a tree, so that a float32 holds the number of any bit
_KIND = MISSING_LEFT | IS_CATEGORICAL  # the flags that decide which copy of a feature is tested


class Packed(NamedTuple):
    """``Trees.nodes`` in the packed form, and the columns of the copied rows."""

    # ``word`` is ``child << bits | column``. At a categorical split, ``limit`` is its first bit.
    nodes: np.ndarray
    common_depths: (
        np.ndarray
    )  # uint8 [trees]: by this depth, 2/3 of the training rows are in a leaf
    bits: int
    features: np.ndarray  # int64 [columns]: the feature that each column copies
    missing_as: np.ndarray  # [columns]: -inf or NaN
    first_categorical: int  # All columns from this one on are categorical.


@cache
def unpacked(dtype: np.dtype) -> Packed:
    """The value of no nodes, which tells the kernel to walk the trees as they are."""
    node = np.dtype([("limit", dtype), ("word", np.uint32)], align=True)
    return Packed(
        np.empty(0, node), np.empty(0, np.uint8), 0, np.empty(0, np.int64), np.empty(0, dtype), 0
    )


def pack(trees: Trees, values: np.ndarray, n_threads: int) -> Packed:
    """Pack the trees, unless that is impossible or would not pay."""
    n_rows, n_features = values.shape
    n_trees = len(trees.starts) - 1
    nothing = unpacked(values.dtype)
    if n_features > 32 * n_trees or n_rows < ROW_BLOCK:
        return nothing
    if n_rows * n_trees * _NODES_PER_ROW < len(trees.nodes):
        return nothing
    is_used = np.zeros((_KIND + 1, n_features), np.bool_)
    n_threads = threads_for(4 * len(trees.nodes), n_threads)
    parallel_run(n_threads, _mark_tests, trees, is_used)
    is_complete = ~np.isnan(values).any(axis=0) if np.isnan(values.min()) else True
    is_used[MISSING_LEFT::2] |= is_used[::2] & is_complete
    is_used[::2] &= np.logical_not(is_complete)
    is_used[MISSING_LEFT, 0] = True  # A leaf tests this column, which never holds NaN.

    kinds, features = (np.ascontiguousarray(part) for part in np.nonzero(is_used))
    columns = np.zeros(is_used.shape, np.uint32)
    columns[kinds, features] = np.arange(len(features))
    columns[::2] = np.where(is_used[::2], columns[::2], columns[MISSING_LEFT::2])
    bits = (len(features) - 1).bit_length()
    largest = np.diff(trees.starts, axis=0).max(axis=0).tolist()
    if largest[NODES_AT] << bits > 1 << 32 or largest[SETS_AT] > _MAX_SET_WORDS:
        return nothing
    packed = Packed(
        np.empty(len(trees.nodes), nothing.nodes.dtype),
        np.empty(n_trees, np.uint8),
        bits,
        features,
        np.where(kinds & MISSING_LEFT, -np.inf, np.nan).astype(values.dtype),
        int(np.count_nonzero(kinds < IS_CATEGORICAL)),
    )
    parallel_run(n_threads, _pack, trees, columns, packed)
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


@inline
def _rounded_down(limit: float, nearest: Any) -> float:
    """Rounded down, a threshold divides float32 values exactly as before."""
    if nearest > limit:
        return np.nextafter(nearest, type(nearest)(-np.inf))
    return nearest


@kernel
def _pack(task_counter: np.ndarray, trees: Trees, columns: np.ndarray, packed: Packed) -> None:
    """Leaves and splits alternate at random, so both take the same steps, without a branch."""
    narrow = packed.missing_as.dtype.type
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
            limit = nodes[i].number * choose(test & IS_CATEGORICAL != 0, 32.0, 1.0)
            limit = bits_float(choose(is_leaf, float_bits(np.inf), float_bits(limit)))
            targets[i].limit = _rounded_down(limit, narrow(limit))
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
            rows[row, column] = x if x == x else packed.missing_as[column]


@routine
def predict_packed(
    tree: tuple[np.ndarray, int, int],
    sets: np.ndarray | None,
    common_depth: int,
    rows: np.ndarray,
    leaf_nodes: np.ndarray,
    unfinished: np.ndarray,
) -> None:
    """Do what ``walk`` does, on a packed tree: its nodes, ``bits`` and ``first_categorical``.

    ``sets`` is None for a tree of numeric splits. ``unfinished`` is scratch, uint32 [ROW_BLOCK].
    """
    for first in range(0, len(rows), ROW_BLOCK):
        row_block = rows[first : first + ROW_BLOCK]
        positions = leaf_nodes[first : first + ROW_BLOCK]
        size = uint64(len(row_block))
        for row in range(size):
            positions[row] = 0
        _descend(tree, sets, row_block, positions, common_depth)
        n_unfinished = uint64(0)
        for row in range(size):
            unfinished[n_unfinished] = row
            n_unfinished += uint64(tree[0][positions[row]].word >> tree[1] != positions[row])
        while n_unfinished:
            size = n_unfinished
            n_unfinished = uint64(0)
            for i in range(size):
                unfinished_row = unfinished[i]
                unfinished[n_unfinished] = unfinished_row
                position = positions[unfinished_row]
                positions[unfinished_row] = _step(tree, sets, row_block, unfinished_row, position)
                n_unfinished += uint64(positions[unfinished_row] != position)


@routine
def _descend(
    tree: tuple[np.ndarray, int, int],
    sets: np.ndarray | None,
    rows: np.ndarray,
    positions: np.ndarray,
    n_steps: int,
) -> None:
    """Move every row down. As a function of its own, this loop keeps its state in registers."""
    for _ in range(n_steps):
        for row in range(uint64(len(rows))):
            positions[row] = _step(tree, sets, rows, row, positions[row])


@inline
def _step(
    tree: tuple[np.ndarray, int, int],
    sets: np.ndarray | None,
    rows: np.ndarray,
    row: int,
    position: int,
) -> int:
    node = tree[0][position]
    bits = uint64(tree[1])
    column = uint64(node.word) & ((uint64(1) << bits) - uint64(1))
    x = rows[row, column]
    goes_right = uint64(not x <= node.limit)
    if sets is not None:
        is_code = (column >= uint64(tree[2])) & (x >= 0)
        bit = choose(is_code, int64(x + node.limit), int64(0))
        goes_right = choose(is_code, uint64(not is_member(sets, bit)), goes_right)
    return uint32((uint64(node.word) >> bits) + goes_right)
