"""Sending the rows of a binned table down trees, between the rounds of an ensemble.

In a small tree, testing every row at every split costs less than following each row's path,
because one vector instruction tests 32 rows of a column. A set of categories cannot be tested so.
One lookup for each row therefore answers up to eight splits on a categorical feature, a bit each.

Fast path SWEPT_ROUTES: 1.47 x as fast for a booster with the absolute error.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from gputree.kernels.cpu.predict.walk import WALKED_ROWS, walk
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MISSING_LEFT,
    NODES_AT,
    SETS_AT,
    BinnedData,
    Trees,
)
from gputree.kernels.numba.intrinsics import choose, fetch_add
from gputree.kernels.numba.jit import inline, kernel, routine
from gputree.kernels.rules.splits import value_goes_right

_TILE = 2048
LONG_VISITS = 1 << 23  # rows times trees; in deep trees, a few tenths of a second
SWEPT_NODES = 255  # One byte can then hold the index of a row's node.
_NO_SCORES = np.empty((0, 0))
_NO_LEAVES = np.empty(0, np.int32)


class _Answers(NamedTuple):
    """Which way the rows of a tile go at the categorical splits of one tree."""

    goes_right: np.ndarray  # uint8 [groups, rows]: a bit for each split of a group
    by_bin: np.ndarray  # uint8 [bins]: the same for each bin, while a group is worked out
    places: np.ndarray  # int64 [nodes]: 8 * group + bit


def route(bins: BinnedData, tree: Trees, n_threads: int) -> np.ndarray:
    leaves = np.empty(len(bins.by_row), np.int32)
    _run(bins, tree, _NO_SCORES, leaves, n_threads)
    return leaves


def add_scores(bins: BinnedData, trees: Trees, scores: np.ndarray, n_threads: int) -> None:
    _run(bins, trees, scores, _NO_LEAVES, n_threads)


def _run(
    bins: BinnedData, trees: Trees, scores: np.ndarray, leaves: np.ndarray, n_threads: int
) -> None:
    bin_values = bins.bin_upper_bounds.copy()
    bin_values[np.arange(len(bin_values)), bins.n_bins] = np.nan
    n_visits = len(bins.by_row) * (len(trees.starts) - 1)
    n_threads = threads_for(2 * n_visits, n_threads)
    arguments = bins, bin_values, trees, scores, leaves, is_on(FastPath.SWEPT_ROUTES)
    parallel_run(n_threads, _route, *arguments, long=n_visits > LONG_VISITS)


@kernel
def _route(
    task_counter: np.ndarray,
    bins: BinnedData,
    bin_values: np.ndarray,
    trees: Trees,
    scores: np.ndarray,
    leaves: np.ndarray,
    sweeps: bool,
) -> None:
    n_rows, row_length = bins.by_row.shape
    leaf_nodes = np.empty(_TILE, np.uint32)
    positions = np.empty(_TILE, np.uint8)
    unfinished = np.empty(WALKED_ROWS, np.uint32)
    answers = _Answers(
        np.empty((SWEPT_NODES // 2, _TILE), np.uint8),
        np.empty(bin_values.shape[1], np.uint8),
        np.empty(SWEPT_NODES, np.int64),
    )
    starts = trees.starts
    by_row = bins.by_row.reshape(-1)
    while True:
        start = fetch_add(task_counter, 0, _TILE)
        if start >= n_rows:
            break
        n = min(_TILE, n_rows - start)
        for t in range(len(starts) - 1):
            nodes = trees.nodes[starts[t, NODES_AT] : starts[t + 1, NODES_AT]]
            sets = trees.sets[starts[t, SETS_AT] : starts[t + 1, SETS_AT]]
            if sweeps and len(nodes) <= SWEPT_NODES:
                if len(sets):
                    _answer_categories(bins, bin_values, nodes, sets, start, n, answers)
                _sweep(bins, nodes, answers, start, positions[:n], leaf_nodes)
            else:
                source = by_row[start * row_length :], row_length, np.int64(1)
                if row_length == 0:
                    source = bins.by_column.reshape(-1)[start:], np.int64(1), n_rows
                walk(nodes, sets, source, bin_values, leaf_nodes[:n], unfinished)
            if len(leaves):
                for i in range(n):
                    leaves[uint64(start + i)] = nodes[leaf_nodes[i]].child
            else:
                out = scores[start : start + n]
                output = uint64(t % scores.shape[1])
                for i in range(n):
                    out[i, output] += nodes[leaf_nodes[i]].number


@inline
def _bins_on_left(bin_upper_bounds: np.ndarray, n_bins: int, threshold: float) -> int:
    low = 0
    n = n_bins + 1
    while n > 1:
        half = n >> 1
        low = choose(bin_upper_bounds[uint64(low + half - 1)] <= threshold, low + half, low)
        n -= half
    return low


@routine
def _answer_categories(
    bins: BinnedData,
    bin_values: np.ndarray,
    nodes: np.ndarray,
    sets: np.ndarray,
    start: int,
    n_rows: int,
    answers: _Answers,
) -> None:
    places = answers.places
    by_bin = answers.by_bin
    for position in range(len(nodes)):
        places[position] = -1
    group = 0
    for first in range(len(nodes)):
        if not nodes[first].test & IS_CATEGORICAL or places[first] >= 0:
            continue
        feature = nodes[first].test >> INDEX_SHIFT
        n_bins = uint64(bins.n_bins[feature] + 1)
        for at in range(n_bins):
            by_bin[at] = 0
        bit = 0
        for position in range(first, len(nodes)):
            node = nodes[position]
            if bit < 8 and node.test & IS_CATEGORICAL and node.test >> INDEX_SHIFT == feature:
                places[position] = 8 * group + bit
                for at in range(n_bins):
                    by_bin[at] |= value_goes_right(node, bin_values[feature, at], sets) << bit
                bit += 1
        column = bins.by_column[feature, start:]
        goes_right = answers.goes_right[group]
        for i in range(uint64(n_rows)):
            goes_right[i] = by_bin[column[i]]
        group += 1


@routine
def _sweep(
    bins: BinnedData,
    nodes: np.ndarray,
    answers: _Answers,
    start: int,
    positions: np.ndarray,
    leaf_nodes: np.ndarray,
) -> None:
    """Test every row at every split. Parents come first, so one pass is enough."""
    positions[:] = 0
    narrow = bins.by_column.dtype.type
    for position in range(len(nodes)):
        node = nodes[position]
        if node.test & IS_LEAF:
            continue
        here = np.uint8(position)
        left = np.uint8(node.child)
        right = np.uint8(node.child + 1)
        if node.test & IS_CATEGORICAL:
            goes_right = answers.goes_right[answers.places[position] >> 3]
            bit = np.uint8(1 << (answers.places[position] & 7))
            for i in range(len(positions)):
                child = choose(np.uint8(goes_right[i] & bit) != np.uint8(0), right, left)
                positions[i] = choose(positions[i] == here, child, positions[i])
            continue
        feature = node.test >> INDEX_SHIFT
        column = bins.by_column[feature, start:]
        missing = bins.n_bins[feature]
        first_right = narrow(_bins_on_left(bins.bin_upper_bounds[feature], missing, node.number))
        last_right = narrow(missing - (node.test & MISSING_LEFT))
        for i in range(len(positions)):
            child = choose((column[i] >= first_right) & (column[i] <= last_right), right, left)
            positions[i] = choose(positions[i] == here, child, positions[i])
    for i in range(len(positions)):
        leaf_nodes[i] = positions[i]
