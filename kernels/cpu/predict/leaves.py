"""What prediction does with the leaves that it has found."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.layouts import (
    FIND_LEAVES,
    FRACTIONS_AT,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    NODES_AT,
    SUM_NUMBERS,
    SUM_VOTES,
    PredictMode,
    Trees,
)
from gputree.kernels.numba.intrinsics import prefetch
from gputree.kernels.numba.jit import inline

_LEAVES_AHEAD = 32  # how many rows ahead a leaf is asked for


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
            prefetch(nodes, leaf_nodes[uint64(min(i + _LEAVES_AHEAD, len(leaf_nodes) - 1))])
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
