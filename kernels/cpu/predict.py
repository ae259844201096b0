"""Prediction: a block of rows goes down one tree after another."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.binning import as_strided
from gputree.kernels.cpu.predict_packed import (
    ROW_BLOCK,
    UNPACKED,
    Packed,
    copy_rows,
    pack,
    predict_packed,
)
from gputree.kernels.cpu.route import can_sweep, sweep_values
from gputree.kernels.cpu.thread_pool import parallel_run, threads_for
from gputree.kernels.cpu.walk import INTERLEAVED_ROWS, lay_out, walk, walk_tiles
from gputree.kernels.intrinsics import fetch_add
from gputree.kernels.jit import kernel, routine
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

_BLOCK_VALUES = 1 << 16  # A block of this many values stays in the L2 cache from tree to tree.
_NO_SUMS = np.empty((0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)


class CpuPredictor:
    """See ``gputree.kernels.backend.Predictor``."""

    def __init__(self, trees: Trees, n_threads: int) -> None:
        self._trees = trees
        self._n_threads = n_threads

    def __call__(self, values: np.ndarray, predict_mode: PredictMode) -> np.ndarray:
        n_rows = len(values)
        n_trees = len(self._trees.starts) - 1
        if predict_mode.mode == SUM_NUMBERS and can_sweep(self._trees, values):
            return sweep_values(self._trees, values, predict_mode.initial, self._n_threads)
        sums = _NO_SUMS
        leaves = _NO_LEAVES
        out: np.ndarray
        if predict_mode.mode == FIND_LEAVES:
            out = leaves = np.empty((n_rows, n_trees), np.int32)
        else:
            out = sums = np.empty((n_rows, len(predict_mode.initial)))
        n_threads = threads_for(8 * n_rows * n_trees, self._n_threads)
        n_features = values.shape[1]
        block = max(1, min(max(256, _BLOCK_VALUES // n_features), 4096, -(-n_rows // n_threads)))
        tiled = n_rows >= INTERLEAVED_ROWS and n_features <= min(
            32 * n_trees, _BLOCK_VALUES // INTERLEAVED_ROWS
        )
        shape = block, n_features if tiled else 0
        model = self._trees, pack(self._trees, values, n_threads) if tiled else UNPACKED
        parallel_run(
            n_threads, _predict, as_strided(values), model, predict_mode, shape, sums, leaves
        )
        return out


@kernel
def _predict(
    task_counter: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    model: tuple[Trees, Packed],
    predict_mode: PredictMode,
    shape: tuple[int, int],
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """A thread takes a block of rows at a time.

    ``shape`` is the number of rows in a block, and the number of features to copy into a local
    buffer, which is either all of them or 0.
    """
    flat, n_rows, row_step, column_step = table
    block, n_tiled = shape
    trees, packed = model
    starts = trees.starts
    uses_packed = len(packed.nodes) > 0
    n_groups = (block + INTERLEAVED_ROWS - 1) // INTERLEAVED_ROWS
    tile_size = INTERLEAVED_ROWS
    while tile_size < n_tiled * INTERLEAVED_ROWS:
        tile_size *= 2
    tiles = np.empty((n_groups, tile_size))
    leaf_nodes = np.empty(n_groups * INTERLEAVED_ROWS, np.uint32)
    rows = np.empty((block * uses_packed, n_tiled), flat.dtype)
    unfinished = np.empty(ROW_BLOCK, np.uint32)
    while True:
        start = fetch_add(task_counter, 0, block)
        if start >= n_rows:
            break
        n = min(block, n_rows - start)
        source = (flat[start * row_step :], row_step, column_step)
        out = sums[start : start + n]
        for i in range(len(out)):
            for k in range(len(predict_mode.initial)):
                out[i, k] = predict_mode.initial[k]
        if uses_packed:
            is_complete = copy_rows(source, rows[:n])
        else:
            is_complete = n_tiled > 0 and lay_out(source, n, n_tiled, tiles)
        for t in range(len(starts) - 1):
            nodes = trees.nodes[starts[t, NODES_AT] :]
            sets = trees.sets[starts[t, SETS_AT] : starts[t + 1, SETS_AT]]
            if not is_complete or len(sets):
                walk(nodes, sets, source, None, leaf_nodes[:n])
            elif uses_packed:
                tree = packed.nodes[starts[t, NODES_AT] :], packed.bits
                predict_packed(tree, packed.common_depths[t], rows[:n], leaf_nodes, unfinished)
            else:
                walk_tiles(
                    nodes,
                    tiles,
                    leaf_nodes[: (n + INTERLEAVED_ROWS - 1) // INTERLEAVED_ROWS * INTERLEAVED_ROWS],
                )
            if predict_mode.mode == FIND_LEAVES:
                for i in range(n):
                    leaves[start + i, t] = leaf_nodes[i]
            else:
                fractions = trees.fractions[starts[t, FRACTIONS_AT] :]
                _add_leaves(predict_mode, t, nodes, fractions, leaf_nodes[:n], out)


@routine
def _add_leaves(
    predict_mode: PredictMode,
    tree: int,
    nodes: np.ndarray,
    fractions: np.ndarray,
    leaf_nodes: np.ndarray,
    sums: np.ndarray,
) -> None:
    if predict_mode.mode == SUM_NUMBERS:
        output = uint64(tree % sums.shape[1])
        for i in range(len(leaf_nodes)):
            sums[i, output] += nodes[leaf_nodes[i]].number
        return
    vote = predict_mode.votes[tree] if predict_mode.mode == SUM_VOTES else 1.0
    for i in range(len(leaf_nodes)):
        leaf = nodes[leaf_nodes[i]]
        if predict_mode.mode == SUM_VOTES or not leaf.test & HAS_FRACTIONS:
            sums[i, uint64(leaf.test >> INDEX_SHIFT)] += vote
        else:
            shares = fractions[int64(leaf.number)]
            for k in range(len(shares)):
                sums[i, k] += shares[k]
