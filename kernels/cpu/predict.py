"""Prediction: a block of rows goes down one tree after another."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.binning import as_strided
from gputree.kernels.cpu.march import COMPANY, UNPACKED, Packed, line_up, march, pack
from gputree.kernels.cpu.route import can_sweep, sweep_values
from gputree.kernels.cpu.team import threads_for, together
from gputree.kernels.cpu.walk import LANES, lay_out, walk, walk_tiles
from gputree.kernels.intrinsics import fetch_add
from gputree.kernels.jit import kernel, routine
from gputree.kernels.layouts import (
    FIND_LEAVES,
    FRACTIONS_AT,
    INDEX_SHIFT,
    MIXED,
    NODES_AT,
    SETS_AT,
    SUM_NUMBERS,
    SUM_VOTES,
    Query,
    Trees,
)

_BLOCK_VALUES = 1 << 16  # they stay in the second-level cache from tree to tree
_NO_SUMS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)


class CpuPredictor:
    """See ``gputree.kernels.backend.Predictor``."""

    def __init__(self, trees: Trees, n_threads: int) -> None:
        self._trees, self._n_threads = trees, n_threads

    def __call__(self, values: np.ndarray, query: Query) -> np.ndarray:
        n_rows, n_trees = len(values), len(self._trees.starts) - 1
        if query.mode == SUM_NUMBERS and can_sweep(self._trees, values):
            return sweep_values(self._trees, values, query.initial, self._n_threads)
        sums, leaves = _NO_SUMS, _NO_LEAVES
        out: np.ndarray
        if query.mode == FIND_LEAVES:
            out = leaves = np.empty((n_rows, n_trees), np.int32)
        else:
            out = sums = np.empty((n_rows, len(query.initial)))
        n_threads = threads_for(8 * n_rows * n_trees, self._n_threads)
        n_features = values.shape[1]
        block = max(1, min(max(256, _BLOCK_VALUES // n_features), 4096, -(-n_rows // n_threads)))
        tiled = n_rows >= LANES and n_features <= min(32 * n_trees, _BLOCK_VALUES // LANES)
        shape = block, n_features if tiled else 0
        model = self._trees, pack(self._trees, values, n_threads) if tiled else UNPACKED
        together(n_threads, _predict, as_strided(values), model, query, shape, sums, leaves)
        return out


@kernel
def _predict(
    ticket: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    model: tuple[Trees, Packed],
    query: Query,
    shape: tuple[int, int],
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """``shape`` has the rows of a block, and the features to copy: all, or none."""
    (flat, n_rows, row_step, column_step), (block, n_tiled), (trees, packed) = table, shape, model
    starts, marches = trees.starts, len(packed.nodes) > 0
    n_groups, tile_size = (block + LANES - 1) // LANES, LANES
    while tile_size < n_tiled * LANES:
        tile_size *= 2
    tiles, ends = np.empty((n_groups, tile_size)), np.empty(n_groups * LANES, np.uint32)
    rows, late = np.empty((block * marches, n_tiled), flat.dtype), np.empty(COMPANY, np.uint32)
    while True:
        start = fetch_add(ticket, 0, block)
        if start >= n_rows:
            break
        n = min(block, n_rows - start)
        source, out = (flat[start * row_step :], row_step, column_step), sums[start : start + n]
        for i in range(len(out)):
            for k in range(len(query.initial)):
                out[i, k] = query.initial[k]
        if marches:
            plain = line_up(source, rows[:n])
        else:
            plain = n_tiled > 0 and lay_out(source, n, n_tiled, tiles)
        for t in range(len(starts) - 1):
            nodes = trees.nodes[starts[t, NODES_AT] :]
            sets = trees.sets[starts[t, SETS_AT] : starts[t + 1, SETS_AT]]
            if not plain or len(sets):
                walk(nodes, sets, source, None, ends[:n])
            elif marches:
                tree = packed.nodes[starts[t, NODES_AT] :], packed.bits
                march(tree, packed.leads[t], rows[:n], ends, late)
            else:
                walk_tiles(nodes, tiles, ends[: (n + LANES - 1) // LANES * LANES])
            if query.mode == FIND_LEAVES:
                for i in range(n):
                    leaves[start + i, t] = ends[i]
            else:
                fractions = trees.fractions[starts[t, FRACTIONS_AT] :]
                _add_leaves(query, t, nodes, fractions, ends[:n], out)


@routine
def _add_leaves(
    query: Query,
    tree: int,
    nodes: np.ndarray,
    fractions: np.ndarray,
    ends: np.ndarray,
    sums: np.ndarray,
) -> None:
    if query.mode == SUM_NUMBERS:
        output = uint64(tree % sums.shape[1])
        for i in range(len(ends)):
            sums[i, output] += nodes[ends[i]].number
        return
    vote = query.votes[tree] if query.mode == SUM_VOTES else 1.0
    for i in range(len(ends)):
        leaf = nodes[ends[i]]
        if query.mode == SUM_VOTES or not leaf.test & MIXED:
            sums[i, uint64(leaf.test >> INDEX_SHIFT)] += vote
        else:
            shares = fractions[int64(leaf.number)]
            for k in range(len(shares)):
                sums[i, k] += shares[k]
