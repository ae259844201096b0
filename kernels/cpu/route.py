"""Sending the rows of a binned table down trees, between the rounds of an ensemble.

In a small tree, testing every row at every split costs less than following each row's path,
because one vector instruction tests 32 rows of a column.
"""

import numpy as np
from numba import uint64

from gputree.kernels.cpu.binning import bin_values
from gputree.kernels.cpu.thread_pool import parallel_run, threads_for
from gputree.kernels.cpu.walk import walk
from gputree.kernels.intrinsics import choose, fetch_add
from gputree.kernels.jit import inline, kernel, routine
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_LEAF,
    MAX_BINS,
    MISSING_LEFT,
    NODES_AT,
    SETS_AT,
    BinnedData,
    Trees,
)

_TILE = 4096
_SWEPT_NODES = 255  # One byte can then hold the index of a row's node.
_NO_SCORES = np.empty((0, 0))
_NO_LEAVES = np.empty(0, np.int32)


def route(bins: BinnedData, tree: Trees, n_threads: int) -> np.ndarray:
    leaves = np.empty(len(bins.by_row), np.int32)
    _run(bins, tree, _NO_SCORES, leaves, n_threads)
    return leaves


def add_scores(bins: BinnedData, trees: Trees, scores: np.ndarray, n_threads: int) -> None:
    _run(bins, trees, scores, _NO_LEAVES, n_threads)


def can_sweep(trees: Trees, values: np.ndarray) -> bool:
    """Whether there are enough rows and small trees that it pays to bin the rows first."""
    n_rows, n_features = values.shape
    n_trees = len(trees.starts) - 1
    if n_rows < 2048 or n_trees < max(8, n_features // 2) or len(trees.sets):
        return False
    few = len(trees.nodes) < 2 * MAX_BINS - 2
    return few and np.diff(trees.starts[:, NODES_AT]).max() <= _SWEPT_NODES


def sweep_values(
    trees: Trees, values: np.ndarray, initial: np.ndarray, n_threads: int
) -> np.ndarray:
    """Predict under SUM_NUMBERS, after binning the rows with the trees' thresholds as edges."""
    n_rows, n_features = values.shape
    splits = trees.nodes[trees.nodes["test"] & IS_LEAF == 0]
    # Complex numbers sort by feature, then by threshold.
    pairs = np.empty(len(splits), np.complex128)
    pairs.real = splits["test"] >> INDEX_SHIFT
    pairs.imag = splits["number"]
    pairs = np.unique(pairs[pairs.imag < np.inf])
    features = pairs.real.astype(np.intp)
    n_bins = np.bincount(features, minlength=n_features).astype(np.int32) + 1
    bin_upper_bounds = np.full((n_features, 1 << int(n_bins.max()).bit_length()), np.inf)
    bin_upper_bounds[features, np.arange(len(features)) - np.searchsorted(features, features)] = (
        pairs.imag
    )
    dtype = np.uint8 if n_bins.max() <= 255 else np.uint16
    unused = np.zeros(n_features, np.bool_)
    copies = np.empty((n_rows, 0), dtype), np.empty((n_features, n_rows), dtype)
    bins = BinnedData(*copies, n_bins, unused, unused, bin_upper_bounds, bin_upper_bounds)
    sums = np.tile(initial, (n_rows, 1))
    bin_values(values, bins, 0, n_threads)
    add_scores(bins, trees, sums, n_threads)
    return sums


def _run(
    bins: BinnedData, trees: Trees, scores: np.ndarray, leaves: np.ndarray, n_threads: int
) -> None:
    bin_values = bins.bin_upper_bounds.copy()
    bin_values[np.arange(len(bin_values)), bins.n_bins] = np.nan
    n_threads = threads_for(2 * len(bins.by_row) * (len(trees.starts) - 1), n_threads)
    parallel_run(n_threads, _route, bins, bin_values, trees, scores, leaves)


@kernel
def _route(
    task_counter: np.ndarray,
    bins: BinnedData,
    bin_values: np.ndarray,
    trees: Trees,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    n_rows, row_length = bins.by_row.shape
    leaf_nodes = np.empty(_TILE, np.uint32)
    positions = np.empty(_TILE, np.uint8)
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
            if len(nodes) <= _SWEPT_NODES and not len(sets):
                _sweep(bins, nodes, start, positions[:n], leaf_nodes)
            else:
                source = by_row[start * row_length :], row_length, np.int64(1)
                if row_length == 0:
                    source = bins.by_column.reshape(-1)[start:], np.int64(1), n_rows
                walk(nodes, sets, source, bin_values, leaf_nodes[:n])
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
def _sweep(
    bins: BinnedData, nodes: np.ndarray, start: int, positions: np.ndarray, leaf_nodes: np.ndarray
) -> None:
    """Test every row at every split. Parents come first, so one pass is enough."""
    positions[:] = 0
    narrow = bins.by_column.dtype.type
    for position in range(len(nodes)):
        node = nodes[position]
        if node.test & IS_LEAF:
            continue
        feature = node.test >> INDEX_SHIFT
        column = bins.by_column[feature, start:]
        missing = bins.n_bins[feature]
        first_right = narrow(_bins_on_left(bins.bin_upper_bounds[feature], missing, node.number))
        last_right = narrow(missing - (node.test & MISSING_LEFT))
        here = np.uint8(position)
        left = np.uint8(node.child)
        right = np.uint8(node.child + 1)
        for i in range(len(positions)):
            child = choose((column[i] >= first_right) & (column[i] <= last_right), right, left)
            positions[i] = choose(positions[i] == here, child, positions[i])
    for i in range(len(positions)):
        leaf_nodes[i] = positions[i]
