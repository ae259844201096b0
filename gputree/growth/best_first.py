"""Best-first growth, in batches.

Replaying it on the nodes known so far names those that may still belong to the tree. Once all of
them have been expanded, the replay is the tree that a heap alone would have given.
"""

import numpy as np

from gputree.growth.ledger import EXPANDED, READY, Ledger
from gputree.kernels.jit import inline, kernel


@inline
def _comes_first(ledger: Ledger, queued: np.ndarray, a: int, b: int) -> bool:
    """The greater gain, then the one that joined the queue earlier."""
    first, second = ledger.splits[queued[a]].gain, ledger.splits[queued[b]].gain
    return first > second or (first == second and a < b)


@inline
def _push(ledger: Ledger, queued: np.ndarray, heap: np.ndarray, n: int, item: int) -> None:
    while n and _comes_first(ledger, queued, item, heap[(n - 1) >> 1]):
        heap[n] = heap[(n - 1) >> 1]
        n = (n - 1) >> 1
    heap[n] = item


@inline
def _drop_top(ledger: Ledger, queued: np.ndarray, heap: np.ndarray, n_left: int) -> None:
    at, item = 0, heap[n_left]
    while 2 * at + 1 < n_left:
        child = 2 * at + 1
        child += child + 1 < n_left and _comes_first(ledger, queued, heap[child + 1], heap[child])
        if _comes_first(ledger, queued, item, heap[child]):
            break
        heap[at], at = heap[child], child
    heap[at] = item


@kernel
def replay(
    ledger: Ledger, size: int, n_trees: int, max_leaves: int, speculation: float
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes to expand next, and a mask of all the nodes that the replay splits."""
    in_tree, chosen, n_chosen = np.zeros(size, np.bool_), np.empty(size, np.int64), 0
    queued, heap = np.empty(size, np.int64), np.empty(size, np.int64)
    for root in range(n_trees):
        n_queued = n_heap = 0
        first, stop, bar = root, root + 1, -1.0
        for _ in range(max_leaves - 1):
            for i in range(first, stop):
                if ledger.states[i] >= READY:
                    queued[n_queued] = i
                    _push(ledger, queued, heap, n_heap, n_queued)
                    n_queued, n_heap = n_queued + 1, n_heap + 1
            if n_heap == 0:
                break
            best, n_heap = queued[heap[0]], n_heap - 1
            _drop_top(ledger, queued, heap, n_heap)
            in_tree[best], split = True, ledger.splits[best]
            first = stop = 0
            if ledger.states[best] == EXPANDED:
                first, stop = split.left, split.right + 1
            elif split.gain >= bar:
                bar = max(bar, speculation * split.gain)
                chosen[n_chosen] = best
                n_chosen += 1
    return chosen[:n_chosen], in_tree
