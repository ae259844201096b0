"""Sending rows down fitted trees.

A block of rows goes down one tree a level at a time. The rows' steps do not wait for each other,
so their cache misses overlap, and those that reach a leaf leave the list without a branch.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.binning import as_strided
from gputree.kernels.cpu.partition import is_member
from gputree.kernels.cpu.team import threads_for, together
from gputree.kernels.intrinsics import choose, fetch_add
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import (
    FIND_LEAVES,
    FRACTIONS_AT,
    INDEX_SHIFT,
    LEAF,
    MISSING_LEFT,
    MIXED,
    NODES_AT,
    SET,
    SETS_AT,
    SUM_NUMBERS,
    SUM_VOTES,
    Query,
    Trees,
)

_BLOCK_BYTES = 256 << 10  # of values, which stay in the second-level cache from tree to tree
_NO_SUMS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)


class Walkers(NamedTuple):
    """A block of rows on their way down."""

    rows: np.ndarray  # uint32 [block]: those still walking
    places: np.ndarray  # uint32, beside it: the node that each has come to
    ends: np.ndarray  # uint32 [block], by row: its leaf's place among the nodes


@kernel
def new_walkers(n: int) -> Walkers:
    return Walkers(np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n, np.uint32))


class CpuPredictor:
    """See ``gputree.kernels.backend.Predictor``."""

    def __init__(self, trees: Trees, n_threads: int) -> None:
        self._trees, self._n_threads = trees, n_threads

    def __call__(self, values: np.ndarray, query: Query) -> np.ndarray:
        n_rows, n_trees = len(values), len(self._trees.starts) - 1
        sums, leaves = _NO_SUMS, _NO_LEAVES
        out: np.ndarray
        if query.mode == FIND_LEAVES:
            out = leaves = np.empty((n_rows, n_trees), np.int32)
        else:
            out = sums = np.empty((n_rows, len(query.initial)))
        n_threads = threads_for(8 * n_rows * n_trees, self._n_threads)
        fitting = max(256, _BLOCK_BYTES // (values.shape[1] * values.itemsize))
        block = max(1, min(fitting, 4096, -(-n_rows // n_threads)))
        together(n_threads, _predict, as_strided(values), self._trees, query, block, sums, leaves)
        return out


@kernel
def _predict(
    ticket: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    trees: Trees,
    query: Query,
    block: int,
    sums: np.ndarray,
    leaves: np.ndarray,
) -> None:
    flat, n_rows, row_step, column_step = table
    walkers, starts = new_walkers(block), trees.starts
    while True:
        start = fetch_add(ticket, 0, block)
        if start >= n_rows:
            break
        n = min(block, n_rows - start)
        source, out = (flat[start * row_step :], row_step, column_step), sums[start : start + n]
        for i in range(len(out)):
            for k in range(len(query.initial)):
                out[i, k] = query.initial[k]
        for t in range(len(starts) - 1):
            nodes = trees.nodes[starts[t, NODES_AT] :]
            sets = trees.sets[starts[t, SETS_AT] : starts[t + 1, SETS_AT]]
            walk(nodes, sets, source, None, walkers, n)
            if query.mode == FIND_LEAVES:
                for i in range(n):
                    leaves[start + i, t] = walkers.ends[i]
            else:
                fractions = trees.fractions[starts[t, FRACTIONS_AT] :]
                _add_leaves(query, t, nodes, fractions, walkers.ends[:n], out)


@inline
def goes_right(node: Record, x: float, sets: np.ndarray, has_sets: bool) -> bool:
    if has_sets and node.test & SET and x == x:
        return not is_member(sets[int64(node.number) :], int64(x))
    return (x > node.number) | ((x != x) & (node.test & MISSING_LEFT == 0))


@routine
def walk(
    nodes: np.ndarray,
    sets: np.ndarray,
    source: tuple[np.ndarray, int, int],
    meanings: np.ndarray | None,
    walkers: Walkers,
    n: int,
) -> None:
    """Find the leaves of the first ``n`` rows of ``source``: flat memory, and its two steps.

    With ``meanings``, the source holds bins, and that table their values.
    """
    values, row_step, column_step = source[0], uint64(source[1]), uint64(source[2])
    rows, places, ends = walkers
    for i in range(n):
        rows[i], places[i] = i, 0
    has_sets, n_walking = len(sets) > 0, uint64(n)
    while n_walking:
        n_kept = uint64(0)
        for i in range(n_walking):
            row, place = rows[i], places[i]
            node = nodes[place]
            walking = node.test & LEAF == 0
            feature = choose(walking, uint64(node.test >> INDEX_SHIFT), uint64(0))
            held = values[row * row_step + feature * column_step]
            x = np.float64(held) if meanings is None else meanings[feature, held]
            ends[row] = place
            rows[n_kept], places[n_kept] = row, node.child + goes_right(node, x, sets, has_sets)
            n_kept += uint64(walking)
        n_walking = n_kept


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
