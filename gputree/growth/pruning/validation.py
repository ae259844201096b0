"""Judging a tree's splits on rows that it was not grown on."""

import numpy as np

from gputree.growth.pruning.pruning_tree import PruningTree, total_below
from gputree.kernels.layouts import IS_JOINED, IS_LEAF
from gputree.kernels.numba.jit import kernel
from gputree.model.traverse import parents_of

_ROUNDING = 1e-12  # of the root's loss


def losses_as_leaves(
    pruning_tree: PruningTree, leaves: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The weighted loss that each node would have on the rows that pass it, over all outputs.

    The loss is 1 for a wrong class, the size of the error for a median, and its square for a mean.
    ``leaves`` has each row's node. A class is its index, and -1 if the tree does not know it.
    """
    kind = pruning_tree.kind
    values = pruning_tree.values
    targets = targets.reshape(len(leaves), kind.n_outputs).astype(np.float64)
    if kind.n_classes:
        predictions = values.reshape(len(values), kind.n_outputs, -1).argmax(2).astype(np.float64)
    else:
        values, targets = kind.comparable(values), kind.comparable(targets)
        scale = max(np.abs(values).max(), np.abs(targets).max()) or 1.0
        predictions = values / scale
        targets /= scale
    power = 0 if kind.n_classes else 1 if kind.has_medians else 2
    rows = leaves.astype(np.int64), np.ascontiguousarray(targets), weights / weights.max()
    return _sum_losses_upwards(parents_of(pruning_tree.nodes), predictions, rows, power)


@kernel
def _sum_losses_upwards(
    parents: np.ndarray, predictions: np.ndarray, rows: tuple, power: int
) -> np.ndarray:
    leaves, targets, weights = rows
    losses = np.zeros(len(parents))
    for row in range(len(leaves)):
        i = leaves[row]
        while i >= 0:
            for j in range(targets.shape[1]):
                error = abs(targets[row, j] - predictions[i, j])
                if error:
                    losses[i] += weights[row] * error**power
            i = parents[i]
    return losses


def reduced_error(pruning_tree: PruningTree, losses: np.ndarray) -> np.ndarray:
    """The splits that are removed by cutting the most helpful one, until every cut would hurt.

    Removing a subtree takes its benefit away from all the splits above it, which then have none
    left. So a split is removed exactly if that does no harm, and helps at least as much as removing
    any split below it.
    """
    benefits = total_below(pruning_tree, losses * pruning_tree.is_leaf) - losses
    return _most_helpful(pruning_tree.nodes, benefits, _ROUNDING * losses[0])


@kernel
def _most_helpful(nodes: np.ndarray, benefits: np.ndarray, rounding: float) -> np.ndarray:
    best = np.zeros(len(nodes))
    cut = np.zeros(len(nodes), np.bool_)
    for i in range(len(nodes) - 1, -1, -1):
        if not nodes[i].test & IS_LEAF:
            best[i] = max(best[nodes[i].child], best[nodes[i].child + 1])
            if benefits[i] >= best[i] - rounding and not nodes[i].test & IS_JOINED:
                best[i] = max(benefits[i], best[i])
                cut[i] = True
    return cut


def best_depth(
    pruning_tree: PruningTree, losses: np.ndarray, depths: np.ndarray, patience: int
) -> tuple[int, bool]:
    """The depth of least loss, and whether ``patience`` further levels failed to improve on it.

    ``depths`` is -1 at IS_JOINED nodes.
    """
    real = depths >= 0
    ended = np.bincount(depths[real], (losses * pruning_tree.is_leaf)[real])
    by_depth = np.bincount(depths[real], losses[real]) + np.cumsum(ended) - ended
    best = 0
    for depth, loss in enumerate(by_depth):
        if loss < by_depth[best] - _ROUNDING * losses[0]:
            best = depth
        if depth - best >= patience:
            return best, True
    return best, False
