"""``min_impurity`` for binary trees, whose kernels know gains but not impurities.

Whether a node is below the limit does not depend on any other node. So a tree grows in the usual
way, subtree kernels included, and is cut back afterwards. Best-first growth would spend its leaves
on nodes that are cut, but it has no subtrees, and so can test each node before the search.
"""

import numpy as np

from gputree.growth.multiway.histograms import measure_targets
from gputree.growth.multiway.impurity import WHOLE
from gputree.growth.params import TreeParams
from gputree.growth.splitter import BinarySplitter
from gputree.kernels.backend import Backend
from gputree.kernels.builder import TreeBuilder
from gputree.kernels.finish import finish
from gputree.kernels.layouts import VALUE, WEIGHT, RawTrees, TreeInputs
from gputree.kernels.rules.splits import NEARLY
from gputree.kernels.spans import offsets_of
from gputree.model.traverse import depth_first, leaf_nodes, sum_subtrees


class MinImpuritySplitter(BinarySplitter):
    """Leaves the open nodes that are below the limit unsearched."""

    def __init__(self, backend: Backend, inputs: TreeInputs, params: TreeParams) -> None:
        self._targets = None if inputs.targets is None else backend.read(inputs.targets)
        self._params = params

    def find_splits(self, builder: TreeBuilder) -> None:
        if len(ids := builder.open_nodes):
            if self._targets is None:
                impurities = _class_impurities(self._params, builder.table.totals[ids])
            else:
                impurities = _variances(builder, builder.table.nodes[ids], self._targets)
            builder.close(impurities < self._params.min_impurity * NEARLY)
        super().find_splits(builder)


def _class_impurities(params: TreeParams, totals: np.ndarray) -> np.ndarray:
    impurity = params.leaf_kind.criterion.impurity
    assert impurity is not None
    by_class = totals[:, 1:]
    if not params.split_params.stats.by_class:
        by_class = np.column_stack([totals[:, WEIGHT] - totals[:, VALUE], totals[:, VALUE]])
    return impurity(by_class, by_class.sum(axis=1), 1)


def _variances(builder: TreeBuilder, nodes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The sums are integers, because the order of a node's rows depends on the back end."""
    bounds = offsets_of(nodes["stop"] - nodes["start"])
    rows, row_stats = map(builder.read, builder.node_rows(nodes))
    moments, half_ranges = measure_targets(targets, bounds, rows, row_stats)
    squares, means = np.add.reduceat(moments, bounds[:-1]).T / WHOLE
    with np.errstate(over="ignore"):
        return (squares - means * means) * half_ranges * half_ranges


def prune(
    backend: Backend, inputs: TreeInputs, tree: RawTrees, scale: np.ndarray, params: TreeParams
) -> RawTrees:
    """One tree, with a leaf in place of every split whose node is below the limit."""
    children = np.column_stack([tree.splits["left"], tree.splits["right"]])
    references, parents = depth_first(int(tree.roots[0]), children)
    is_leaf = references < 0
    totals = np.zeros((len(references), tree.leaves.shape[1]), np.int64)
    totals[is_leaf] = tree.leaves[~references[is_leaf]]
    totals = sum_subtrees(parents, totals)
    if inputs.targets is None:
        impurities = _class_impurities(params, totals)
    else:
        # The squared error of a node is that of its leaves, plus the gains of the splits between.
        unit = float(scale["value_unit"][0])
        errors = np.empty(len(references))
        errors[is_leaf] = _leaf_errors(backend, inputs, tree, scale)
        errors[~is_leaf] = tree.splits["gain"][references[~is_leaf]]
        with np.errstate(over="ignore"):
            impurities = sum_subtrees(parents, errors) / totals[:, WEIGHT] * unit * unit

    # Renumber the nodes depth first, so that any of them can be a leaf.
    order = np.arange(len(references))
    is_end = is_leaf | (impurities < params.min_impurity * NEARLY)
    renumbered = np.where(is_end, ~order, order).astype(np.int32)
    old = np.where(is_leaf, 0, references)
    splits = tree.splits[old]
    is_left = parents[1:] == order[:-1]
    splits["left"][parents[1:][is_left]] = renumbered[1:][is_left]
    splits["right"][parents[1:][~is_left]] = renumbered[1:][~is_left]
    targets = np.full(len(references), np.nan)
    targets[is_leaf] = tree.targets[~references[is_leaf]]
    return RawTrees(renumbered[:1], splits, tree.sets[old], totals, targets)


def _leaf_errors(
    backend: Backend, inputs: TreeInputs, tree: RawTrees, scale: np.ndarray
) -> np.ndarray:
    """The weighted squared error of each leaf, from left to right, in the units of the gains."""
    fitted = finish(tree, inputs.bins, inputs.split_params, scale)
    means = fitted.nodes["number"][leaf_nodes(fitted.nodes)]
    row_leaves = backend.read(backend.route(inputs.bins, fitted))
    weights = backend.read(inputs.row_stats)[0, :, 0]
    if inputs.sample_counts is not None:
        weights = weights * backend.read(inputs.sample_counts)[0]
    unit = scale["value_unit"][0]
    residuals = (0.5 * backend.read(inputs.targets) - 0.5 * means[row_leaves]) / unit * 2
    return np.bincount(row_leaves, weights * residuals * residuals, len(means))
