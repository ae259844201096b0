"""Fast prediction for many rows, on trees that are first packed for the table at hand.

A packed node has a threshold and one word, and a leaf is its own child. A block of rows is copied
with only the features that the trees use. A feature with missing values is copied twice: with the
least key in their place for the splits that send them left, and with the greatest for the others.

Numbers and thresholds become keys: unsigned integers as wide as the table's dtype, and in the order
of the numbers. So a numeric step is one comparison. The integers below the least key are left for
the codes of categories.

The copy is in tiles of 16 rows, so that a cache line holds one column of a tile. In a wide table,
rows that follow the same path then share the lines that they read.

Rows descend in 64 lanes, all by a common depth of a few levels, with no test for a leaf. Each lane
whose row has then arrived is given the next row, so that a deep path keeps no other row waiting.

Fast path PACKED_TREES: 3.6 x as fast for a forest's predictions.
Fast path COMMON_DEPTH: 1.21 x as fast for a forest's predictions.
Fast path NARROWED: 1.19 x as fast for a forest's predictions from float64.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from gputree.kernels.cpu.predict.walk import WALKED_ROWS, Source
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MISSING_LEFT,
    NODES_AT,
    SETS_AT,
    Trees,
)
from gputree.kernels.numba.intrinsics import choose, fetch_add, leading_zeros, prefetch, sort_key
from gputree.kernels.numba.jit import inline, kernel, routine

LANES = WALKED_ROWS  # 64, so that one word has a bit for each
_COMMON_DEPTH = 4
_MIN_ROWS = 128
_TILE_BITS = 4
_ROWS_AHEAD = 32  # how many rows ahead their keys are asked for
_FETCHED_ROW_BYTES = 256  # Of a longer row, a path reads too little to ask for it all.
_NODES_PER_ROW = 5  # Packing a tree pays if there is a row for every so many of its nodes.
_CACHED_NODES = 2048  # A packed tree of more nodes may not stay in the first-level cache.
_CHECKED_ROWS = 2048  # rows that ``narrowed`` compares at a time
_MAX_SET_WORDS = 1 << 26  # of a tree, so that a 32-bit key holds the number of any bit
_LEAST_KEY = uint64((1 << 23) - 1)  # of any number; it is that of -inf as a float32
_KIND = MISSING_LEFT | IS_CATEGORICAL  # the flags that decide which copy of a feature is tested


class Packed(NamedTuple):
    """``Trees.nodes`` in the packed form, and the columns of the copied rows."""

    # ``word`` is ``child << bits | column << tile_bits``. At a categorical split, ``limit`` is the
    # least key plus the number of its set's first bit.
    nodes: np.ndarray
    common_depth: int  # the levels between tests for a leaf
    bits: int
    tile_bits: int  # A tile has fewer rows if large trees leave too few bits in a word.
    features: np.ndarray  # int64 [columns]: the feature that each column copies
    missing_as: np.ndarray  # keys [columns]: the least key or the greatest
    first_categorical: int  # All columns from this one on are categorical.


@cache
def unpacked(dtype: np.dtype) -> Packed:
    """The value of no nodes, which tells the kernel to walk the trees as they are."""
    key = np.dtype(f"u{dtype.itemsize}")
    node = np.dtype([("limit", key), ("word", np.uint32)], align=True)
    return Packed(np.empty(0, node), 0, 0, 0, np.empty(0, np.int64), np.empty(0, key), 0)


def _pays_to_pack(trees: Trees, values: np.ndarray) -> bool:
    n_rows, n_features = values.shape
    n_trees = len(trees.starts) - 1
    if n_features > 32 * n_trees or n_rows < _MIN_ROWS or not is_on(FastPath.PACKED_TREES):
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
    tile_bits = min(_TILE_BITS, 32 - bits - (largest[NODES_AT] - 1).bit_length())
    if tile_bits < 0 or largest[SETS_AT] > _MAX_SET_WORDS:
        return nothing
    key = nothing.missing_as.dtype.type
    packed = Packed(
        np.empty(len(trees.nodes), nothing.nodes.dtype),
        _COMMON_DEPTH if is_on(FastPath.COMMON_DEPTH) else 1,
        bits + tile_bits,
        tile_bits,
        features,
        np.where(kinds & MISSING_LEFT, key(_LEAST_KEY), ~key(0)),
        int(np.count_nonzero(kinds < IS_CATEGORICAL)),
    )
    parallel_run(n_threads, _pack, trees, columns << tile_bits, packed, values.dtype.type(0))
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
        if t >= len(trees.starts) - 1:
            break
        nodes = trees.nodes[trees.starts[t, NODES_AT] : trees.starts[t + 1, NODES_AT]]
        targets = packed.nodes[trees.starts[t, NODES_AT] :]
        for i in range(uint64(len(nodes))):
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


class Lanes(NamedTuple):
    """One thread's scratch: each lane's state, in arrays of ``LANES``."""

    positions: np.ndarray  # uint32: its node
    rows: np.ndarray  # uint32
    first_keys: np.ndarray  # uint32: where its row's first key is
    questions: np.ndarray  # uint64, for each at a categorical split: a set's bit, and the lane


@routine
def copy_rows(source: Source, packed: Packed, n_rows: int, keys: np.ndarray) -> None:
    """Fill ``keys``, which is a flat [tiles, columns, rows of a tile]."""
    values, row_step, column_step = source
    tile = 1 << packed.tile_bits
    for first in range(0, n_rows, tile):
        for column in range(len(packed.features)):
            given = values[first * row_step + packed.features[column] * column_step :]
            own = keys[first * len(packed.features) + column * tile :]
            is_code = column >= packed.first_categorical
            missing = uint64(packed.missing_as[column])
            for row in range(uint64(min(tile, n_rows - first))):
                x = given[row * uint64(row_step)]
                own[row] = choose(x == x, uint64(int64(x)) if is_code else sort_key(x), missing)


@routine
def predict_packed(
    packed: Packed,
    first_node: int,
    sets: np.ndarray,
    keys: np.ndarray,
    leaf_nodes: np.ndarray,
    lanes: Lanes,
) -> None:
    """Do what ``walk`` does, on one packed tree."""
    tree = packed.nodes[first_node:], uint64(packed.bits)
    n_rows, n_columns = len(leaf_nodes), len(packed.features)
    n_lanes = next_row = min(n_rows, LANES)
    for first in range(n_lanes):
        _start(lanes, uint64(first), first, packed)
    n_fetched = 0 if n_columns * keys.itemsize <= _FETCHED_ROW_BYTES else len(keys)
    while n_lanes:
        while n_fetched < min((next_row + _ROWS_AHEAD) * n_columns, len(keys)):
            prefetch(keys, n_fetched)
            n_fetched += 64 // keys.itemsize
        positions = lanes.positions[:n_lanes]
        for _ in range(packed.common_depth):
            if len(sets):
                n_questions = _step(tree, keys, lanes.first_keys, positions, lanes.questions)
                _answer(sets, lanes.questions[:n_questions], positions)
            else:
                _step(tree, keys, lanes.first_keys, positions, None)
        arrived = _arrived(tree, positions)
        while arrived:
            lane = uint64(63) - leading_zeros(arrived)
            arrived ^= uint64(1) << lane
            leaf_nodes[lanes.rows[lane]] = positions[lane]
            if next_row < n_rows:
                _start(lanes, lane, next_row, packed)
                next_row += 1
            else:
                n_lanes -= 1
                for state in (lanes.positions, lanes.rows, lanes.first_keys):
                    state[lane] = state[uint64(n_lanes)]


@inline
def _start(lanes: Lanes, lane: int, row: int, packed: Packed) -> None:
    first_of_tile = row >> packed.tile_bits << packed.tile_bits
    lanes.positions[lane] = 0
    lanes.rows[lane] = row
    lanes.first_keys[lane] = first_of_tile * len(packed.features) + row - first_of_tile


@routine
def _step(
    tree: tuple[np.ndarray, int],
    keys: np.ndarray,
    first_keys: np.ndarray,
    positions: np.ndarray,
    questions: np.ndarray | None,
) -> int:
    """Move every lane down a level, and return the number of questions that are left to a set.

    A code is never above the limit, so such a lane goes left until ``_answer`` corrects it.
    """
    nodes, bits = tree
    n_questions = uint64(0)
    for lane in range(uint64(len(positions))):
        node = nodes[positions[lane]]
        word, limit = uint64(node.word), uint64(node.limit)
        key = uint64(keys[first_keys[lane] + (word & ((uint64(1) << bits) - uint64(1)))])
        child = (word >> bits) + uint64(key > limit)
        positions[lane] = child
        prefetch(nodes, child)
        if questions is not None:
            questions[n_questions] = (key + limit) << uint64(8) | lane
            n_questions += uint64(key < _LEAST_KEY)
    return n_questions


@routine
def _answer(sets: np.ndarray, questions: np.ndarray, positions: np.ndarray) -> None:
    """Large sets are seldom in the cache. In a loop this short, many misses overlap."""
    for i in range(uint64(len(questions))):
        bit = (questions[i] >> uint64(8)) - _LEAST_KEY
        goes_right = uint32(~sets[bit >> uint64(5)]) >> uint32(bit & uint64(31)) & uint32(1)
        positions[questions[i] & uint64(255)] += goes_right


@routine
def _arrived(tree: tuple[np.ndarray, int], positions: np.ndarray) -> int:
    """A bit for each lane that is in a leaf."""
    nodes, bits = tree
    arrived = uint64(0)
    for lane in range(uint64(len(positions))):
        arrived |= uint64(nodes[positions[lane]].word >> bits == positions[lane]) << lane
    return arrived
