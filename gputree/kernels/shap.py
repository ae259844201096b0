"""Path-dependent TreeSHAP: the method, and the form of the trees that both back ends read.

Let each feature of a row be known with probability t, independently. At a split on a known feature
the row takes its own branch, and at any other it takes each branch with that branch's share of the
cover. A feature's Shapley value is the integral, over t from 0 to 1, of what knowing that feature
adds to the expected output (Owen, 1972). If no path tests more than D distinct features, this is a
polynomial of degree under D, so Gauss-Legendre quadrature at D / 2 points integrates it exactly.

Consider the tests of one feature on the path to a node, and let z be the product of their shares.

    the row          passes them with probability    and has the slope
    meets them all   z (1 - t) + t                   (1 - z) / (z (1 - t) + t)
    fails one        z (1 - t)                       -1 / (1 - t)

The slope is the difference between knowing the feature and not, relative to that probability.
An edge changes only the terms of its own feature. So one depth-first pass is enough. On the way
down, an edge multiplies the probability of reaching its parent by the ratio of the new term to the
old. On the way up, it adds the change of slope, times the expected output of the leaves below it,
to its feature's value. A row costs edges x D / 2 steps, where the classic recursion takes leaves x
D^2, and every row takes the same steps, which suits vector instructions and warps.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre
from scipy.special import roots_legendre

from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    MISSING_LEFT,
    NODES_AT,
    SETS_AT,
    Trees,
)
from gputree.kernels.numba.jit import inline, kernel

# The link from a split to one of its children. ``shap.cu`` has the same struct.
EDGE = np.dtype(
    [
        ("number", np.float64),  # the split's threshold, or the first word of its set in ``sets``
        ("value", np.float64),  # the child's if it is a leaf, or else 0
        ("share", np.float64),  # the child's cover divided by the split's
        ("earlier_share", np.float64),  # the product of the shares of this feature's edges above
        ("test", np.uint32),  # the split's feature and flags
        ("is_right", np.int32),
        ("parent", np.int32),  # the edge that leads to the split; -1 at a root
        ("depth", np.int32),  # the child's
        ("earlier_depth", np.int32),  # of the nearest edge above with this feature; 0 if none
    ],
    align=True,
)

# What a row does at an edge, given that its feature is known.
# A row that has failed an earlier test of the feature can be here only if the feature is unknown.
FAILED_EARLIER, FAILS, PASSES = range(3)


class Paths(NamedTuple):
    """The paths from the roots of some trees to their leaves, for one output."""

    edges: np.ndarray  # EDGE [edges]: tree after tree, depth first
    sets: np.ndarray  # uint32 [words]
    max_depth: int
    max_features: int  # the most distinct features on a path
    mixes_missing: bool  # whether a missing value takes every branch, as an unknown one does


def find_paths(
    trees: Trees, cover: np.ndarray, values: np.ndarray, n_values: np.ndarray, mixes_missing: bool
) -> Paths:
    """The paths to the leaves whose value is not 0, since the others add nothing.

    The arrays are [nodes]. ``values`` is 0 at the splits, and ``n_values`` counts the leaves
    under a node whose value is not 0.
    """
    edges, max_features = _list_edges(trees, cover, values, n_values > 0)
    return Paths(edges, trees.sets, int(edges["depth"].max(initial=0)), max_features, mixes_missing)


@cache
def quadrature(n_points: int) -> np.ndarray:
    """The Gauss-Legendre rule on [0, 1]: float64 [points, 2], each point with its weight."""
    polynomial = Legendre.basis(n_points)
    slope = polynomial.deriv()
    # The last bits of the roots depend on the machine's LAPACK. Those of Newton's method do not.
    roots = roots_legendre(n_points)[0].round(10)
    for _ in range(3):
        roots -= polynomial(roots) / slope(roots)
    return np.column_stack([(1 + roots) / 2, 1 / ((1 - roots * roots) * slope(roots) ** 2)])


@kernel
def _list_edges(
    trees: Trees, covers: np.ndarray, values: np.ndarray, have_values: np.ndarray
) -> tuple[np.ndarray, int]:
    edges = np.empty(len(trees.nodes), EDGE)
    n_features = np.empty(len(edges), np.int64)  # the distinct features down to each edge
    stack = np.empty((len(edges) + 1, 3), np.int64)  # a split, its side, and the edge to the split
    n_edges = 0
    max_features = 0
    for t in range(len(trees.starts) - 1):
        start = trees.starts[t]
        nodes = trees.nodes[start[NODES_AT] : trees.starts[t + 1, NODES_AT]]
        tree_values = values[start[NODES_AT] :]
        cover, has_value = covers[start[NODES_AT] :], have_values[start[NODES_AT] :]
        top = _push_branches(stack, 0, nodes, has_value, 0, -1)
        while top:
            top -= 1
            split, side, parent = stack[top, 0], stack[top, 1], stack[top, 2]
            node = nodes[split]
            child = node.child + side
            edge = edges[n_edges]
            edge.number = node.number + start[SETS_AT] * (node.test & IS_CATEGORICAL != 0)
            edge.value = tree_values[child]
            if cover[split] > 0:
                edge.share = cover[child] / cover[split]
            else:  # No training row came here, so an unknown value goes where a missing one does.
                edge.share = side == (node.test & MISSING_LEFT == 0)
            edge.test = node.test
            edge.is_right = side
            _attach(edges, n_edges, parent)
            n_above = 0 if parent < 0 else n_features[parent]
            n_features[n_edges] = n_above + (edge.earlier_depth == 0)
            max_features = max(max_features, n_features[n_edges])
            top = _push_branches(stack, top, nodes, has_value, child, n_edges)
            n_edges += 1
    return edges[:n_edges], max_features


@inline
def _push_branches(
    stack: np.ndarray, top: int, nodes: np.ndarray, has_value: np.ndarray, node: int, edge: int
) -> int:
    """Push those branches of a node that lead to a value, the left one last. Returns the top."""
    if nodes[node].test & IS_LEAF:
        return top
    for side in (1, 0):
        if has_value[nodes[node].child + side]:
            stack[top, 0] = node
            stack[top, 1] = side
            stack[top, 2] = edge
            top += 1
    return top


@inline
def _attach(edges: np.ndarray, index: int, parent: int) -> None:
    """Fill the fields of an edge that depend on the edges above it."""
    edge = edges[index]
    edge.parent = parent
    edge.depth = 1 if parent < 0 else edges[parent].depth + 1
    earlier = parent
    while earlier >= 0 and edges[earlier].test >> INDEX_SHIFT != edge.test >> INDEX_SHIFT:
        earlier = edges[earlier].parent
    edge.earlier_depth = 0 if earlier < 0 else edges[earlier].depth
    edge.earlier_share = 1.0 if earlier < 0 else edges[earlier].earlier_share * edges[earlier].share
