"""Prediction: rows walk the trees as they are, until enough have come to repay preparing them."""

from functools import cached_property, partial
from math import log2
from typing import Any

import numpy as np

from gputree.kernels.chunks import Chunk, readable
from gputree.kernels.cpu.binning.chunks import floats
from gputree.kernels.cpu.predict.leaves import record_leaves
from gputree.kernels.cpu.predict.prepared import PreparedTrees
from gputree.kernels.cpu.predict.route import LONG_VISITS
from gputree.kernels.cpu.predict.strided import as_strided
from gputree.kernels.cpu.predict.survey import SMALL_TREE_NODES
from gputree.kernels.cpu.predict.walk import WALKED_ROWS, walk
from gputree.kernels.cpu.predict.walk_sparse import (
    BLOCK_ROWS,
    Matrix,
    empty_block,
    fill_block,
    new_sparse_block,
    walk_sparse,
)
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.fast_paths import FastPath, is_on
from gputree.kernels.layouts import FIND_LEAVES, NODES_AT, SETS_AT, SUM_NUMBERS, PredictMode, Trees
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import kernel

# A visit is one row in one tree. Preparing trees takes as long as so many visits by walking, and
# one more for every few nodes.
_VISITS_TO_PREPARE = 40_000
_NODES_PER_VISIT = 8
_MIN_ROWS = 32  # Fewer would leave most of a tile empty.
_MIN_SPARSE_ROWS = 512
_ROWS_TO_PREPARE = 256  # in all calls, so that a first run on a tiny table compiles only the walk
_FEW_TREES = 8
_KEYS_PER_STEP = 1  # So many keys are found in the time of one step of a walk.
_BLOCK_VALUES = 1 << 16  # A block of this many values stays in the L2 cache from tree to tree.
_NO_SUMS = np.empty((0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class CpuPredictor:
    """See ``gputree.kernels.backend.Predictor``."""

    def __init__(self, trees: Trees, n_threads: int) -> None:
        self._trees = Trees(*map(_read_only, trees))
        self._n_trees = len(trees.starts) - 1
        self._n_threads = n_threads
        self._n_rows = 0  # in all batches so far

    @cached_property
    def _prepared(self) -> PreparedTrees:
        return PreparedTrees(self._trees, self._n_threads)

    @cached_property
    def _are_small(self) -> bool:
        return np.diff(self._trees.starts[:, NODES_AT]).max(initial=0) <= SMALL_TREE_NODES

    def __call__(self, values: Any, predict_mode: PredictMode) -> np.ndarray:
        """``values`` may also be a ``Chunk`` on the host, or a SciPy CSR matrix."""
        n_rows = values.shape[0]
        predict_mode = PredictMode(predict_mode.mode, *map(_read_only, predict_mode[1:]))
        sums, leaves = _NO_SUMS, _NO_LEAVES
        if predict_mode.mode == FIND_LEAVES:
            leaves = np.empty((n_rows, self._n_trees), np.int32)
        else:
            sums = np.empty((n_rows, len(predict_mode.initial)))
            sums[:] = predict_mode.initial
        if isinstance(values, np.ndarray):
            values = Chunk(readable(values))
        if not self._predict_prepared(values, predict_mode, sums, leaves):
            self._walk(values, predict_mode, sums, leaves)
        return leaves if predict_mode.mode == FIND_LEAVES else sums

    def _predict_prepared(
        self, values: Any, predict_mode: PredictMode, sums: np.ndarray, leaves: np.ndarray
    ) -> bool:
        """Predict with the prepared trees if that is quicker, and say whether it was."""
        n_rows, n_columns = values.shape
        n_trees, n_nodes = self._n_trees, len(self._trees.nodes)
        is_dense = isinstance(values, Chunk)
        if n_rows < (_MIN_ROWS if is_dense else _MIN_SPARSE_ROWS) or n_nodes == n_trees:
            return False
        self._n_rows += n_rows
        n_visits = _VISITS_TO_PREPARE + n_nodes // _NODES_PER_VISIT
        if self._n_rows < max(_ROWS_TO_PREPARE, n_visits / n_trees):
            return False
        sweeps = predict_mode.mode == SUM_NUMBERS and self._are_small and is_on(FastPath.SWEEP)
        if not is_dense:
            if sweeps := sweeps and n_trees >= _FEW_TREES and self._prepared.can_sweep_sparse:
                self._prepared.sweep_sparse(values, sums)
            return sweeps
        if not self._repays_keys(n_columns):
            return False
        if sweeps:
            self._prepared.sweep(values, sums)
        elif is_on(FastPath.PACKED_TREES) and self._prepared.can_descend:
            self._prepared.descend(values, predict_mode, sums, leaves)
        else:
            return False
        return True

    def _repays_keys(self, n_columns: int) -> bool:
        """Whether the trees take longer to walk than a row's keys take to find."""
        n_steps = self._n_trees * log2(1 + len(self._trees.nodes) / self._n_trees)
        if self._n_trees < _FEW_TREES:  # It would not pay to prepare them and count their features.
            return n_columns <= n_steps * _KEYS_PER_STEP
        # The more columns a table has, the more often a walk misses the cache.
        return len(self._prepared.features) <= 3 * n_steps * _KEYS_PER_STEP

    def _walk(
        self, values: Any, predict_mode: PredictMode, sums: np.ndarray, leaves: np.ndarray
    ) -> None:
        n_rows, n_columns = values.shape
        trees, n_visits = self._trees, n_rows * self._n_trees
        n_threads = threads_for(8 * n_visits, self._n_threads)
        steps_per_leaf = 1 + trees.fractions.shape[1] // 64
        run = partial(parallel_run, n_threads, long=n_visits * steps_per_leaf > LONG_VISITS)
        if isinstance(values, Chunk):
            table = as_strided(floats(values, self._n_threads))
            block = min(max(256, _BLOCK_VALUES // n_columns), 4096, n_rows // n_threads + 1)
            run(_predict, table, block, trees, predict_mode, sums, leaves)
        else:
            matrix = (
                values.indptr.astype(np.int64),
                values.indices.astype(np.uint32),
                values.data.astype(np.float64),
            )
            run(_predict_sparse, matrix, n_columns, trees, predict_mode, sums, leaves)


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view that has one type for Numba, whether or not the model was mapped from a file."""
    view = array.view()
    view.setflags(write=False)
    return view


@kernel
def _predict(
    task_counter: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    block: int,
    trees: Trees,
    predict_mode: PredictMode,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """A thread takes ``block`` rows at a time."""
    flat, n_rows, row_step, column_step = table
    starts = trees.starts
    leaf_nodes = np.empty(block, np.uint32)
    unfinished = np.empty(WALKED_ROWS, np.uint32)
    while True:
        start = fetch_add(task_counter, 0, block)
        if start >= n_rows:
            break
        n = min(block, n_rows - start)
        source = (flat[start * row_step :], row_step, column_step)
        for t in range(len(starts) - 1):
            sets = trees.sets[starts[t, SETS_AT] : starts[t + 1, SETS_AT]]
            walk(trees.nodes[starts[t, NODES_AT] :], sets, source, None, leaf_nodes[:n], unfinished)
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
