"""Following rows from the root of a fitted tree to their leaves.

A group of rows takes each step together. They do not wait for each other, so their cache misses
overlap, and a row that has reached its leaf is dropped from the list without a branch.
"""

import numpy as np
from numba import uint64

from gputree.kernels.layouts import INDEX_SHIFT, IS_LEAF
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.rules.splits import value_goes_right

WALKED_ROWS = 64
Strided = tuple[np.ndarray, int, int]  # flat memory, with its steps between rows and columns


@inline
def walk(
    nodes: np.ndarray,
    sets: np.ndarray,
    source: Strided,
    bin_values: np.ndarray | None,
    leaf_nodes: np.ndarray,
    unfinished: np.ndarray,
) -> None:
    """Write the index of each row's leaf among the nodes to ``leaf_nodes``, which is uint32.

    With ``bin_values``, the source holds bins, and that table their values. ``unfinished`` is
    scratch: uint32 [WALKED_ROWS].
    """
    for first in range(0, len(leaf_nodes), WALKED_ROWS):
        size = uint64(min(WALKED_ROWS, len(leaf_nodes) - first))
        for i in range(size):
            unfinished[i] = uint64(first) + i
            leaf_nodes[unfinished[i]] = 0
        while size and not nodes[0].test & IS_LEAF:
            n_unfinished = uint64(0)
            for i in range(size):
                row = unfinished[i]
                child = _child(nodes[leaf_nodes[row]], sets, source, bin_values, uint64(row))
                leaf_nodes[row] = child
                unfinished[n_unfinished] = row
                n_unfinished += uint64(nodes[child].test & IS_LEAF == 0)
            size = n_unfinished


@inline
def _child(
    node: Record, sets: np.ndarray, source: Strided, bin_values: np.ndarray | None, row: int
) -> int:
    feature = uint64(node.test >> INDEX_SHIFT)
    gathered = source[0][row * uint64(source[1]) + feature * uint64(source[2])]
    x = np.float64(gathered) if bin_values is None else bin_values[feature, gathered]
    return uint64(node.child + value_goes_right(node, x, sets))
