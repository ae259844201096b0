"""Sending the rows of a binned table down trees, between the rounds of an ensemble.

In a small tree, testing every row at every split costs less than following each row's path,
because one vector instruction tests 32 rows of a column.
"""

import numpy as np
from numba import uint64

from gputree.kernels.cpu.predict import Walkers, new_walkers, walk
from gputree.kernels.cpu.team import threads_for, together
from gputree.kernels.intrinsics import choose, fetch_add
from gputree.kernels.jit import inline, kernel, routine
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    LEAF,
    MISSING_LEFT,
    NODES_AT,
    SETS_AT,
    Bins,
    Trees,
)

_TILE = 4096
_SWEPT_NODES = 255  # so that a byte holds a row's place
_NO_SCORES, _NO_LEAVES = np.empty((0, 0)), np.empty(0, np.int32)


def route(bins: Bins, tree: Trees, n_threads: int) -> np.ndarray:
    leaves = np.empty(len(bins.by_row), np.int32)
    _run(bins, tree, _NO_SCORES, leaves, n_threads)
    return leaves


def add_scores(bins: Bins, trees: Trees, scores: np.ndarray, n_threads: int) -> None:
    _run(bins, trees, scores, _NO_LEAVES, n_threads)


def _run(bins: Bins, trees: Trees, scores: np.ndarray, leaves: np.ndarray, n_threads: int) -> None:
    meanings = bins.uppers.copy()
    meanings[np.arange(len(meanings)), bins.n_bins] = np.nan
    n_threads = threads_for(2 * len(bins.by_row) * (len(trees.starts) - 1), n_threads)
    together(n_threads, _route, bins, meanings, trees, scores, leaves)


@kernel
def _route(
    ticket: np.ndarray,
    bins: Bins,
    meanings: np.ndarray,
    trees: Trees,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    n_rows, row_length = bins.by_row.shape
    walkers, places, starts = new_walkers(_TILE), np.empty(_TILE, np.uint8), trees.starts
    by_row = bins.by_row.reshape(-1)
    while True:
        start = fetch_add(ticket, 0, _TILE)
        if start >= n_rows:
            break
        n = min(_TILE, n_rows - start)
        for t in range(len(starts) - 1):
            nodes = trees.nodes[starts[t, NODES_AT] : starts[t + 1, NODES_AT]]
            sets = trees.sets[starts[t, SETS_AT] : starts[t + 1, SETS_AT]]
            if len(nodes) <= _SWEPT_NODES and not len(sets):
                _sweep(bins, nodes, start, places[:n], walkers)
            else:
                source = by_row[start * row_length :], row_length, np.int64(1)
                if row_length == 0:
                    source = bins.by_column.reshape(-1)[start:], np.int64(1), n_rows
                walk(nodes, sets, source, meanings, walkers, n)
            if len(leaves):
                for i in range(n):
                    leaves[uint64(start + i)] = nodes[walkers.ends[i]].child
            else:
                out, output = scores[start : start + n], uint64(t % scores.shape[1])
                for i in range(n):
                    out[i, output] += nodes[walkers.ends[i]].number


@inline
def _bins_on_left(uppers: np.ndarray, n_bins: int, threshold: float) -> int:
    low, high = 0, n_bins
    while low < high:
        middle = (low + high) >> 1
        if uppers[middle] <= threshold:
            low = middle + 1
        else:
            high = middle
    return low


@routine
def _sweep(bins: Bins, nodes: np.ndarray, start: int, places: np.ndarray, walkers: Walkers) -> None:
    """Parents come first, so one pass over the splits brings every row to its leaf."""
    places[:] = 0
    narrow = bins.by_column.dtype.type
    for place in range(len(nodes)):
        node = nodes[place]
        if node.test & LEAF:
            continue
        feature = node.test >> INDEX_SHIFT
        column, missing = bins.by_column[feature, start:], bins.n_bins[feature]
        first_right = narrow(_bins_on_left(bins.uppers[feature], missing, node.number))
        last_right = narrow(missing - (node.test & MISSING_LEFT))
        here, left, right = np.uint8(place), np.uint8(node.child), np.uint8(node.child + 1)
        for i in range(len(places)):
            child = choose((column[i] >= first_right) & (column[i] <= last_right), right, left)
            places[i] = choose(places[i] == here, child, places[i])
    for i in range(len(places)):
        walkers.ends[i] = places[i]
