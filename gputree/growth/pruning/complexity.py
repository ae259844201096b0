"""Cost-complexity pruning: the nested trees that are best at each value of ``ccp_alpha``."""

import heapq
from typing import NamedTuple

import numpy as np

from gputree.growth.pruning.pruning_tree import PruningTree, total_below
from gputree.kernels.layouts import IS_JOINED, IS_LEAF
from gputree.kernels.numba.jit import kernel
from gputree.kernels.rules.arithmetic import add_columns
from gputree.model.traverse import parents_of

_SAME = 1e-9


class Path(NamedTuple):
    """The whole tree, and then the tree after each cut of its weakest link."""

    cuts: np.ndarray  # the node; -1 at first
    alphas: np.ndarray  # the least ccp_alpha at which that tree is the best
    impurities: np.ndarray  # of its leaves; for means, minus that of the whole tree
    losses: np.ndarray  # on validation rows

    def marks(self, pruning_tree: PruningTree, step: int) -> np.ndarray:
        return np.bincount(self.cuts[1 : step + 1], None, len(pruning_tree.nodes)) > 0


def path_of(pruning_tree: PruningTree, losses: np.ndarray | None = None) -> Path:
    """The pruning path. ``losses`` is the validation loss that each node would have as a leaf."""
    risks, scale = _risks(pruning_tree)
    costs = np.stack([risks, 0 * risks if losses is None else losses], axis=1)
    cuts, steps = _weakest_links(pruning_tree.nodes, parents_of(pruning_tree.nodes), costs)
    with np.errstate(over="ignore"):
        alphas, impurities = np.maximum.accumulate(steps[:, :2] * scale * scale).T
    return Path(cuts, alphas, impurities, steps[:, 2])


def prune_at_alpha(pruning_tree: PruningTree, alpha: float) -> np.ndarray:
    """The splits that are not worth ``alpha`` for each leaf that they add."""
    path = path_of(pruning_tree)
    return path.marks(pruning_tree, int(np.searchsorted(path.alphas, alpha, "right")) - 1)


def best_on_validation(pruning_tree: PruningTree, losses: np.ndarray) -> np.ndarray:
    """The cuts that give the tree of least validation loss. The smallest tree wins a tie."""
    path = path_of(pruning_tree, losses)
    is_tree = np.append(path.alphas[1:] > path.alphas[:-1] * (1 + _SAME), True)
    is_tree[0] = True
    good = is_tree & (path.losses <= path.losses[is_tree].min() + 1e-12 * losses[0])
    return path.marks(pruning_tree, int(np.flatnonzero(good)[-1]))


def _risks(pruning_tree: PruningTree) -> tuple[np.ndarray, float]:
    """Each node's impurity times its share of the weight, in units of a scale's square."""
    weights = pruning_tree.weights
    kind = pruning_tree.kind
    if pruning_tree.deviations is not None:
        deviations = kind.comparable(pruning_tree.deviations)
        return weights / weights[0] * add_columns(deviations) / kind.n_outputs, 1.0
    if kind.criterion.impurity is None:
        return _risks_of_means(pruning_tree)
    impurities = kind.criterion.impurity(pruning_tree.sums, weights, kind.n_outputs)
    return weights * impurities / kind.n_outputs / weights[0] + 0.0, 1.0


def _risks_of_means(pruning_tree: PruningTree) -> tuple[np.ndarray, float]:
    """A tree does not keep its leaves' impurities, so a node's risk is the gain of its subtree."""
    parents = parents_of(pruning_tree.nodes)[1:]
    means = pruning_tree.kind.comparable(pruning_tree.values)
    criterion = pruning_tree.kind.criterion
    scale = 2.0 ** min(np.frexp(np.abs(means).max())[1], 1023) if criterion.gain_power == 2 else 1.0
    decreases = criterion.decrease(means[1:] / scale, means[parents] / scale)
    weights = pruning_tree.weights
    gains = weights[1:] / weights[0] * add_columns(decreases) / pruning_tree.kind.n_outputs
    return total_below(pruning_tree, np.bincount(parents, gains, len(means))), scale


@kernel
def _weakest_links(
    nodes: np.ndarray, parents: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The node that each step cuts, and that step's alpha and sums of ``costs`` over the leaves.

    A cut only raises the alphas of the nodes above it, so the heap may keep outdated alphas. They
    are corrected when they reach the top.
    """
    n = len(nodes)
    below = np.zeros((n, 2))
    n_leaves = np.zeros(n, np.int64)
    for leaf in range(n):
        i = leaf if nodes[leaf].test & IS_LEAF else -1
        while i >= 0:
            below[i, 0], below[i, 1] = below[i, 0] + costs[leaf, 0], below[i, 1] + costs[leaf, 1]
            n_leaves[i] = n_leaves[i] + 1
            i = parents[i]
    heap = [
        ((costs[i, 0] - below[i, 0]) / (n_leaves[i] - 1), i)
        for i in range(n)
        if not nodes[i].test & (IS_LEAF | IS_JOINED)
    ]
    heapq.heapify(heap)
    cuts = np.full(len(heap) + 1, -1)
    steps = np.zeros((len(heap) + 1, 3))
    n_steps = 1
    steps[0, 1] = below[0, 0]
    steps[0, 2] = below[0, 1]
    while len(heap):
        queued_alpha, weakest = heapq.heappop(heap)
        i = weakest
        while i >= 0 and n_leaves[i] > 1:
            i = parents[i]
        if i >= 0:  # An ancestor has been cut already.
            continue
        risk = costs[weakest, 0] - below[weakest, 0]
        loss = costs[weakest, 1] - below[weakest, 1]
        n_removed = n_leaves[weakest] - 1
        if risk / n_removed > queued_alpha:
            heapq.heappush(heap, (risk / n_removed, weakest))
            continue
        i = weakest
        while i >= 0:
            below[i, 0], below[i, 1] = below[i, 0] + risk, below[i, 1] + loss
            n_leaves[i] = n_leaves[i] - n_removed
            i = parents[i]
        cuts[n_steps] = weakest
        steps[n_steps, 0] = risk / n_removed
        steps[n_steps, 1] = below[0, 0]
        steps[n_steps, 2] = below[0, 1]
        n_steps = n_steps + 1
    return cuts[:n_steps], steps[:n_steps]
