"""Prediction: a block of rows goes down one tree after another."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.predict.packed import (
    ROW_BLOCK,
    Packed,
    copy_rows,
    narrowed,
    pack,
    predict_packed,
)
from gputree.kernels.cpu.predict.route import LONG_VISITS
from gputree.kernels.cpu.predict.small_trees import SmallTrees, can_sweep
from gputree.kernels.cpu.predict.strided import as_strided
from gputree.kernels.cpu.predict.walk import walk
from gputree.kernels.cpu.predict.walk_sparse import (
    BLOCK_ROWS,
    Matrix,
    empty_block,
    fill_block,
    new_sparse_block,
    walk_sparse,
)
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.layouts import (
    FIND_LEAVES,
    FRACTIONS_AT,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    NODES_AT,
    SETS_AT,
    SUM_NUMBERS,
    SUM_VOTES,
    PredictMode,
    Trees,
)
from gputree.kernels.numba.intrinsics import fetch_add, prefetch
from gputree.kernels.numba.jit import inline, kernel

_BLOCK_VALUES = 1 << 16  # A block of this many values stays in the L2 cache from tree to tree.
_LEAVES_AHEAD = 32  # how many rows ahead a leaf is asked for
_NO_SUMS = np.empty((0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class CpuPredictor:
    """See ``gputree.kernels.backend.Predictor``."""

    def __init__(self, trees: Trees, n_threads: int) -> None:
        self._trees = trees
        self._n_threads = n_threads

    @cached_property
    def _small_trees(self) -> SmallTrees:
        return SmallTrees(self._trees)

    def __call__(self, values: Any, predict_mode: PredictMode) -> np.ndarray:
        """``values`` may also be a SciPy CSR matrix."""
        n_rows, n_features = values.shape
        n_trees = len(self._trees.starts) - 1
        may_sweep = predict_mode.mode == SUM_NUMBERS and can_sweep(self._trees, n_rows)
        if may_sweep and self._small_trees.suits(values):
            return self._small_trees.predict(values, predict_mode.initial, self._n_threads)
        sums = _NO_SUMS
        leaves = _NO_LEAVES
        out: np.ndarray
        if predict_mode.mode == FIND_LEAVES:
            out = leaves = np.empty((n_rows, n_trees), np.int32)
        else:
            out = sums = np.empty((n_rows, len(predict_mode.initial)))
            sums[:] = predict_mode.initial
        n_threads = threads_for(8 * n_rows * n_trees, self._n_threads)
        outputs = predict_mode, sums, leaves
        steps_per_leaf = 1 + self._trees.fractions.shape[1] // 64
        run = partial(parallel_run, n_threads, long=n_rows * n_trees * steps_per_leaf > LONG_VISITS)
        if not isinstance(values, np.ndarray):
            matrix = (
                values.indptr.astype(np.int64),
                values.indices.astype(np.uint32),
                values.data.astype(np.float64),
            )
            run(_predict_sparse, matrix, n_features, self._trees, *outputs)
            return out
        values = narrowed(self._trees, values)
        packed = pack(self._trees, values, n_threads)
        cached = max(256, _BLOCK_VALUES // (len(packed.features) or n_features))
        # Every block reads each tree from memory again, so a large tree gets a row for each node.
        for_trees = min(len(packed.nodes) // max(n_trees, 1), 16 * cached)
        block = max(1, min(max(min(cached, 4096), for_trees), -(-n_rows // n_threads)))
        run(_predict, as_strided(values), block, self._trees, packed, *outputs)
        return out


@kernel
def _predict(
    task_counter: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    block: int,
    trees: Trees,
    packed: Packed,
    predict_mode: PredictMode,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """A thread takes ``block`` rows at a time."""
    flat, n_rows, row_step, column_step = table
    starts = trees.starts
    leaf_nodes = np.empty(block, np.uint32)
    rows = np.empty((block, len(packed.features)), packed.missing_as.dtype)
    unfinished = np.empty(ROW_BLOCK, np.uint32)
    while True:
        start = fetch_add(task_counter, 0, block)
        if start >= n_rows:
            break
        n = min(block, n_rows - start)
        source = (flat[start * row_step :], row_step, column_step)
        copy_rows(source, packed, rows[:n])
        for t in range(len(starts) - 1):
            sets = trees.sets[starts[t, SETS_AT] : starts[t + 1, SETS_AT]]
            tree = packed.nodes[starts[t, NODES_AT] :], packed.bits
            if not len(packed.nodes):
                walk(
                    trees.nodes[starts[t, NODES_AT] :],
                    sets,
                    source,
                    None,
                    leaf_nodes[:n],
                    unfinished,
                )
            elif len(sets):
                predict_packed(
                    tree, sets, packed.common_depths[t], rows[:n], leaf_nodes, unfinished
                )
            else:
                predict_packed(
                    tree, None, packed.common_depths[t], rows[:n], leaf_nodes, unfinished
                )
            record_leaves(predict_mode, trees, t, leaf_nodes[:n], sums[start:], leaves[start:])


@kernel
def _predict_sparse(
    task_counter: np.ndarray,
    matrix: Matrix,
    n_features: int,
    trees: Trees,
    predict_mode: PredictMode,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """A thread takes ``BLOCK_ROWS`` rows at a time."""
    n_rows = len(matrix[0]) - 1
    block = new_sparse_block(matrix[0], n_features)
    leaf_nodes = np.empty(BLOCK_ROWS, np.uint32)
    while True:
        start = fetch_add(task_counter, 0, BLOCK_ROWS)
        if start >= n_rows:
            break
        n = min(BLOCK_ROWS, n_rows - start)
        fill_block(block, matrix, start, n)
        for t in range(len(trees.starts) - 1):
            walk_sparse(trees.nodes[trees.starts[t, NODES_AT] :], block, leaf_nodes[:n])
            record_leaves(predict_mode, trees, t, leaf_nodes[:n], sums[start:], leaves[start:])
        empty_block(block, matrix, start, n)


@inline
def record_leaves(
    predict_mode: PredictMode,
    trees: Trees,
    tree: int,
    leaf_nodes: np.ndarray,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Write the leaves that some rows reach in one tree, or add their values to the sums."""
    nodes = trees.nodes[trees.starts[tree, NODES_AT] :]
    fractions = trees.fractions[trees.starts[tree, FRACTIONS_AT] :]
    if predict_mode.mode == FIND_LEAVES:
        for i in range(len(leaf_nodes)):
            leaves[i, tree] = leaf_nodes[i]
        return
    if predict_mode.mode == SUM_NUMBERS:
        output = uint64(tree % sums.shape[1])
        for i in range(len(leaf_nodes)):
            sums[i, output] += nodes[leaf_nodes[i]].number
        return
    vote = predict_mode.votes[tree] if predict_mode.mode == SUM_VOTES else 1.0
    for i in range(len(leaf_nodes)):
        prefetch(nodes, leaf_nodes[min(i + _LEAVES_AHEAD, len(leaf_nodes) - 1)])
        leaf = nodes[leaf_nodes[i]]
        if predict_mode.mode == SUM_VOTES or not leaf.test & HAS_FRACTIONS:
            sums[i, uint64(leaf.test >> INDEX_SHIFT)] += vote
        else:
            shares = fractions[int64(leaf.number)]
            for k in range(len(shares)):
                sums[i, k] += shares[k]
