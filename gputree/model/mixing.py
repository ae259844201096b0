"""C4.5's prediction, in which a missing value mixes a split's children by their weights."""

import numpy as np

from gputree.kernels.backend import Backend, Predictor
from gputree.kernels.jit import Record, inline, kernel
from gputree.kernels.layouts import (
    FIND_LEAVES,
    INDEX_SHIFT,
    LEAF,
    MISSING_LEFT,
    MIXED,
    NO_WEIGHT,
    SET,
    Array,
    Query,
    Trees,
)


class Mixer:
    """A predictor for one tree, which sends only the rows that miss a value to the host."""

    def __init__(self, backend: Backend, plain: Predictor, tree: Trees) -> None:
        self._backend, self._plain, self._tree = backend, plain, tree

    def __call__(self, values: Array, query: Query) -> Array:
        backend, sums = self._backend, self._plain(values, query)
        if query.mode != FIND_LEAVES:
            rows = np.flatnonzero((values != values).any(axis=1))
            if len(rows):
                incomplete = np.ascontiguousarray(backend.read(values[rows]), np.float64)
                sums[rows] = backend.upload(_mix(self._tree, incomplete, len(query.initial)))
        return sums


@inline
def goes_left(node: Record, x: float, sets: np.ndarray) -> bool:
    if x != x:
        return node.test & MISSING_LEFT != 0
    if node.test & SET:
        return sets[np.int64(node.number) + (np.int64(x) >> 5)] >> (np.int64(x) & 31) & 1 != 0
    return x <= node.number


@kernel
def _mix(tree: Trees, values: np.ndarray, n_outputs: int) -> np.ndarray:
    """Class fractions, or with one output the second class's."""
    nodes, weights = tree.nodes, np.zeros(len(tree.nodes))
    for i in range(len(nodes) - 1, -1, -1):
        child = nodes[i].child
        if not nodes[i].test & LEAF:
            weights[i] = weights[child] + weights[child + 1]
        elif tree.leaf_weights[child] > NO_WEIGHT:
            weights[i] = tree.leaf_weights[child]
    out = np.zeros((len(values), n_outputs))
    places, shares = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    for row in range(len(values)):
        places[0], shares[0], top = 0, 1.0, 1
        while top:
            top -= 1
            at, share = places[top], shares[top]
            node, index = nodes[at], nodes[at].test >> INDEX_SHIFT
            if not node.test & LEAF:
                x = values[row, index]
                if x == x or weights[at] == 0:
                    places[top], top = node.child + (not goes_left(node, x, tree.sets)), top + 1
                    continue
                for child in (node.child + 1, node.child + 0):
                    places[top], shares[top] = child, share * weights[child] / weights[at]
                    top += weights[child] > 0
            elif n_outputs == 1:
                out[row, 0] = min(out[row, 0] + share * node.number, 1.0)
            elif node.test & MIXED:
                for k in range(n_outputs):
                    out[row, k] += share * tree.fractions[np.int64(node.number), k]
            else:
                out[row, index] = min(out[row, index] + share, 1.0)
    return out
