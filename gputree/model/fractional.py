"""C4.5's prediction, in which a missing value mixes a split's children by their weights."""

import numpy as np

from gputree.kernels.backend import Backend, Predictor
from gputree.kernels.layouts import (
    FIND_LEAVES,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    IS_LEAF,
    NO_WEIGHT,
    Array,
    PredictMode,
    Trees,
)
from gputree.kernels.numba.jit import long_kernel
from gputree.kernels.rules.splits import value_goes_right
from gputree.model.traverse import sum_leaves


class FractionalPredictor:
    """A predictor for one tree, which sends only the rows that miss a value to the host."""

    def __init__(self, backend: Backend, plain: Predictor, tree: Trees) -> None:
        self._backend = backend
        self._plain = plain
        self._tree = tree

    def __call__(self, values: Array, predict_mode: PredictMode) -> Array:
        sums = self._plain(values, predict_mode)
        if predict_mode.mode == FIND_LEAVES:
            return sums
        if len(rows := np.flatnonzero((values != values).any(axis=1))):
            incomplete = np.ascontiguousarray(self._backend.read(values[rows]), np.float64)
            tree = self._tree
            weights = sum_leaves(tree.nodes, tree.leaf_weights * (tree.leaf_weights > NO_WEIGHT))
            mixed = _mix(tree, weights, incomplete, len(predict_mode.initial))
            sums[rows] = self._backend.upload(mixed)
        return sums


@long_kernel
def _mix(tree: Trees, weights: np.ndarray, values: np.ndarray, n_outputs: int) -> np.ndarray:
    """Class fractions, or with one output the second class's."""
    nodes = tree.nodes
    out = np.zeros((len(values), n_outputs))
    stack = np.empty(len(nodes), np.int64)
    shares = np.empty(len(nodes))
    for row in range(len(values)):
        stack[0] = 0
        shares[0] = 1.0
        top = 1
        while top:
            top -= 1
            at = stack[top]
            share = shares[top]
            node = nodes[at]
            index = nodes[at].test >> INDEX_SHIFT
            if not node.test & IS_LEAF:
                x = values[row, index]
                if x == x or weights[at] == 0:
                    stack[top] = node.child + value_goes_right(node, x, tree.sets)
                    top = top + 1
                    continue
                for child in (node.child + 1, node.child + 0):
                    stack[top] = child
                    shares[top] = share * weights[child] / weights[at]
                    top += weights[child] > 0
            elif n_outputs == 1:
                out[row, 0] = min(out[row, 0] + share * node.number, 1.0)
            elif node.test & HAS_FRACTIONS:
                for k in range(n_outputs):
                    out[row, k] += share * tree.fractions[np.int64(node.number), k]
            else:
                out[row, index] = min(out[row, index] + share, 1.0)
    return out
