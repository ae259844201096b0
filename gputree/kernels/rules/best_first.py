"""Best-first (leaf-wise) growth, with several nodes expanded in each level.

A replay runs the usual algorithm, with a heap of leaves, on the nodes that are known so far. It
names the nodes that it would split but that have no children yet. Once there are none, the replay
is exactly the tree that splitting one leaf at a time would have given.
"""

import numpy as np

from gputree.kernels.numba.jit import inline, kernel
from gputree.kernels.rules.node_table import EXPANDED, READY, NodeTable


@inline
def _comes_first(table: NodeTable, queued: np.ndarray, a: int, b: int) -> bool:
    """The greater gain, then the one that joined the queue earlier."""
    first = table.splits[queued[a]].gain
    second = table.splits[queued[b]].gain
    return first > second or (first == second and a < b)


@inline
def _push(table: NodeTable, queued: np.ndarray, heap: np.ndarray, n: int, item: int) -> None:
    while n and _comes_first(table, queued, item, heap[(n - 1) >> 1]):
        heap[n] = heap[(n - 1) >> 1]
        n = (n - 1) >> 1
    heap[n] = item


@inline
def _drop_top(table: NodeTable, queued: np.ndarray, heap: np.ndarray, n_left: int) -> None:
    at = 0
    item = heap[n_left]
    while 2 * at + 1 < n_left:
        child = 2 * at + 1
        child += child + 1 < n_left and _comes_first(table, queued, heap[child + 1], heap[child])
        if _comes_first(table, queued, item, heap[child]):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = item


@kernel
def replay(
    table: NodeTable, size: int, n_trees: int, max_leaves: int, speculation: float
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes to expand next, and a mask of all the nodes that the replay splits."""
    in_tree = np.zeros(size, np.bool_)
    chosen = np.empty(size, np.int64)
    n_chosen = 0
    queued = np.empty(size, np.int64)
    heap = np.empty(size, np.int64)
    for root in range(n_trees):
        n_queued = 0
        n_heap = 0
        first = root
        stop = root + 1
        min_gain = -1.0
        for _ in range(max_leaves - 1):
            for i in range(first, stop):
                if table.states[i] >= READY:
                    queued[n_queued] = i
                    _push(table, queued, heap, n_heap, n_queued)
                    n_queued = n_queued + 1
                    n_heap = n_heap + 1
            if n_heap == 0:
                break
            best = queued[heap[0]]
            n_heap = n_heap - 1
            _drop_top(table, queued, heap, n_heap)
            in_tree[best] = True
            split = table.splits[best]
            first = 0
            stop = 0
            if table.states[best] == EXPANDED:
                first, stop = split.left, split.right + 1
            elif split.gain >= min_gain:
                min_gain = max(min_gain, speculation * split.gain)
                chosen[n_chosen] = best
                n_chosen += 1
    return chosen[:n_chosen], in_tree
