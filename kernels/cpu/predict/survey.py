"""One pass over fitted trees, which finds their distinct tests and the top of each tree.

A tree's *top* is the splits that ``sweep.py`` takes: all those of a small tree, and in a large one
those that many rows reach. Within the top, a row's position is one byte, its *place*. A left child
has its parent's place, and the right child of split ``s`` has place ``s + 1``.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    LEAVES_AT,
    NODES_AT,
    TREE_NODE,
    Trees,
)
from gputree.kernels.numba.intrinsics import bits_float, fetch_add, float_bits, mask_of
from gputree.kernels.numba.jit import inline, kernel, routine
from gputree.kernels.rules.arithmetic import GOLDEN

SMALL_TREE_NODES = 255
_MOST_SPLITS = 255  # of a top
_SPLITS_PER_STEP = 64  # A row is swept through about so many splits in the time of one step down.
_SLOT_BITS = 16
_SLOTS = 1 << _SLOT_BITS
_KEPT_FLAGS = ~np.uint64((1 << INDEX_SHIFT) - 1 - IS_CATEGORICAL)  # in a test, with its feature


class Tops(NamedTuple):
    """Nodes are numbered within their tree."""

    sizes: np.ndarray  # int64 [trees]: the number of splits
    splits: np.ndarray  # uint32 [trees, splits]: parents first
    places: np.ndarray  # uint8 [trees, splits]
    exits: np.ndarray  # uint32 [trees, splits + 1]: the node in which each place ends


def survey(trees: Trees, test_of: np.ndarray, n_threads: int) -> tuple[np.ndarray, Tops]:
    """Return the tests, as ``TREE_NODE``, and the tops. Write each node's test to ``test_of``.

    A test is a feature and a threshold, a categorical feature, or the flag of a leaf. The list may
    repeat a test.
    """
    n_trees = len(trees.starts) - 1
    width = min(int(np.diff(trees.starts[:, NODES_AT]).max()) // 2, _MOST_SPLITS)
    tops = Tops(
        np.empty(n_trees, np.int64),
        np.zeros((n_trees, width), np.uint32),
        np.zeros((n_trees, width), np.uint8),
        np.zeros((n_trees, width + 1), np.uint32),
    )
    tests = np.empty(len(trees.nodes) + 1, TREE_NODE)  # Few of its pages are ever touched.
    tests[0] = 0.0, 0, IS_LEAF
    n_tests = np.ones(1, np.int64)
    n_threads = threads_for(4 * len(trees.nodes), n_threads)
    parallel_run(n_threads, _survey, trees, tests, n_tests, test_of, tops)
    return tests[: n_tests[0]], tops


@kernel
def _survey(
    task_counter: np.ndarray,
    trees: Trees,
    tests: np.ndarray,
    n_tests: np.ndarray,
    test_of: np.ndarray,
    tops: Tops,
) -> None:
    """Leaves and splits alternate at random, so both take the same steps, with no branch."""
    slots = np.zeros(_SLOTS + 1, np.uint32)
    while True:
        t = fetch_add(task_counter, 0, 1)
        if t >= len(tops.sizes):
            break
        root = trees.starts[t, NODES_AT]
        nodes = trees.nodes[root : trees.starts[t + 1, NODES_AT]]
        leaf_rows = trees.leaf_rows[trees.starts[t, LEAVES_AT] :]
        rows = np.zeros(len(nodes) + 1, np.uint64)
        for i in range(len(nodes) - 1, -1, -1):
            node = nodes[uint64(i)]
            if_leaf = mask_of(node.test & IS_LEAF != 0)
            child = uint64(node.child)
            own = leaf_rows[child & if_leaf] + uint64(1)  # A model from XGBoost counts no rows.
            below = rows[child & ~if_leaf] + rows[(child & ~if_leaf) + uint64(1)]
            rows[uint64(i)] = own & if_leaf | below & ~if_leaf
        for i in range(uint64(len(nodes))):
            flags = uint64(nodes[i].test)
            test = flags & (mask_of(flags & uint64(IS_LEAF) == 0) & _KEPT_FLAGS | uint64(IS_LEAF))
            if_numeric = mask_of(flags & uint64(IS_LEAF | IS_CATEGORICAL) == 0)
            bits = uint64(float_bits(nodes[i].number)) & if_numeric
            test_of[uint64(root) + i] = _number_of(test, bits, slots, tests, n_tests)
        _choose_top(nodes, rows, tops, t)


@inline
def _number_of(
    test: int, bits: int, slots: np.ndarray, tests: np.ndarray, n_tests: np.ndarray
) -> int:
    """Find a test, whose threshold has these ``bits``, in a thread's hash table, or else add it.

    The table ends with its count, and is emptied when it is half full.
    """
    slot = ((bits ^ bits >> uint64(32)) + test) * GOLDEN >> uint64(64 - _SLOT_BITS)
    while True:
        at = slots[slot]
        if (uint64(float_bits(tests[at].number)) ^ bits) | (tests[at].test ^ test) == 0:
            return at
        if not at:
            break
        slot = (slot + uint64(1)) % uint64(_SLOTS)
    at = slots[slot] = uint32(fetch_add(n_tests, 0, 1))
    tests[at].test = test
    tests[at].number = bits_float(int64(bits))
    slots[_SLOTS] += 1
    if 2 * slots[_SLOTS] > _SLOTS:
        for k in range(len(slots)):
            slots[k] = 0
    return at


@routine
def _choose_top(nodes: np.ndarray, rows: np.ndarray, tops: Tops, t: int) -> None:
    """``rows`` has the training rows that reach each node."""
    least_rows = int64(rows[0]) // _SPLITS_PER_STEP if len(nodes) > SMALL_TREE_NODES else 0
    exits = tops.exits[t]
    size = place = 0
    while place <= size < tops.splits.shape[1]:
        at = exits[place]
        if nodes[at].test & IS_LEAF or int64(rows[at]) < least_rows:
            place += 1
            continue
        tops.splits[t, size] = at
        tops.places[t, size] = place
        size += 1
        exits[place] = nodes[at].child
        exits[size] = nodes[at].child + 1
    tops.sizes[t] = size
