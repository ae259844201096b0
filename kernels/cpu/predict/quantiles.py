"""The kernels of a quantile forest. They take the arrays of ``model/leaf_targets.py``.

A row's distribution is the mean, over the trees, of the distribution of the training targets in
its leaf (Meinshausen, 2006). Those are sorted, so a quantile is found by bisection: count the
weight of each leaf up to some target, and keep the side that holds the quantile. The cost hardly
depends on the size of the leaves, and a thread needs only a few numbers for each tree.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.layouts import LEAVES_AT, NODES_AT, Trees
from gputree.kernels.numba.intrinsics import choose, fetch_add
from gputree.kernels.numba.jit import inline, kernel, routine

Targets = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_BLOCK = 64  # rows
_ROUNDING = 1e-7  # A sum of float32 shares may be this far below a quantile that it reaches.

# A leaf's entries, and those of them that may still hold the quantile.
_RANGE = np.dtype([(name, np.int64) for name in ("start", "stop", "low", "middle", "high")])


@kernel
def sort_into_leaves(
    task_counter: np.ndarray,
    trees: Trees,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    starts: np.ndarray,
    entries: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill ``starts`` and ``shares``, and overwrite ``entries`` with the targets' indices.

    ``entries`` is int32 [trees, rows], and comes with each row's leaf. ``rows`` has the rows in the
    order of their targets, and beside them each one's index and weight, or no weights.
    """
    order, indices, weights = rows
    n_trees, n_rows = entries.shape
    leaves = np.empty(n_rows, np.int32)
    running = np.empty(len(weights))
    while True:
        t = fetch_add(task_counter, 0, 1)
        if t >= n_trees:
            break
        own_starts = starts[trees.starts[t, LEAVES_AT] : trees.starts[t + 1, LEAVES_AT]]
        free = np.zeros(len(own_starts), np.int64)
        for i in range(n_rows):
            leaves[i] = entries[t, order[i]]
            free[leaves[i]] += 1
        n_before = 0
        for leaf in range(len(free)):
            own_starts[leaf] = t * n_rows + n_before
            free[leaf], n_before = n_before, n_before + free[leaf]
        totals = np.zeros(len(free))
        for i in range(n_rows):
            leaf = leaves[i]
            entries[t, free[leaf]] = indices[i]
            if len(weights):
                totals[leaf] += weights[i]
                running[free[leaf]] = totals[leaf]
            free[leaf] += 1
        for leaf in range(len(free) if len(weights) else 0):
            for at in range(own_starts[leaf] - t * n_rows, free[leaf]):
                shares[t * n_rows + at] = running[at] / totals[leaf]


@kernel
def find_quantiles(
    task_counter: np.ndarray,
    trees: Trees,
    targets: Targets,
    leaf_nodes: np.ndarray,
    quantiles: np.ndarray,
    out: np.ndarray,
) -> None:
    """``leaf_nodes`` is [rows, trees], from FIND_LEAVES, and ``out`` is [rows, quantiles]."""
    values, starts, indices, shares = targets
    n_rows, n_trees = leaf_nodes.shape
    leaves = np.empty(n_trees, np.int64)
    ranges = np.empty(n_trees, _RANGE)
    while True:
        first = fetch_add(task_counter, 0, _BLOCK)
        if first >= n_rows:
            break
        for row in range(first, min(first + _BLOCK, n_rows)):
            for t in range(n_trees):
                node = trees.nodes[trees.starts[t, NODES_AT] + leaf_nodes[row, t]]
                leaves[t] = trees.starts[t, LEAVES_AT] + node.child
            for k in range(len(quantiles)):
                for t in range(n_trees):
                    ranges[t].start = ranges[t].low = starts[leaves[t]]
                    ranges[t].stop = ranges[t].high = starts[leaves[t] + 1]
                wanted = (quantiles[k] - _ROUNDING) * n_trees
                out[row, k] = values[_bisect(indices, shares, ranges, wanted)]


@routine
def _bisect(indices: np.ndarray, shares: np.ndarray, ranges: np.ndarray, wanted: float) -> int:
    """The least index at which the leaves' shares add up to ``wanted``. It reorders ``ranges``."""
    n_open = len(ranges)
    while True:
        least = int64(indices[ranges[0].low])
        greatest = least
        for t in range(n_open):
            least = min(least, indices[uint64(ranges[t].low)])
            greatest = max(greatest, indices[uint64(ranges[t].high - 1)])
        if least == greatest:
            return least
        below = 0.0
        for t in range(n_open):
            own = ranges[t]
            own.middle = _first_above(indices, own.low, own.high, (least + greatest) >> 1)
            if len(shares):
                below += np.float64(shares[own.middle - 1]) if own.middle > own.start else 0.0
                below -= np.float64(shares[own.low - 1]) if own.low > own.start else 0.0
            else:
                below += (own.middle - own.low) / (own.stop - own.start)
        goes_up = below < wanted
        wanted -= below * goes_up
        n_kept = 0
        for t in range(n_open):
            own = ranges[t]
            own.low = own.middle if goes_up else own.low
            own.high = own.high if goes_up else own.middle
            ranges[n_kept] = own
            n_kept += own.low < own.high
        n_open = n_kept


@inline
def _first_above(indices: np.ndarray, low: int, high: int, pivot: int) -> int:
    n = high - low + 1
    while n > 1:
        half = n >> 1
        low = choose(indices[uint64(low + half - 1)] <= pivot, low + half, low)
        n -= half
    return low
