"""Pruning by the evidence that the training rows give for a split: chi-squared, and MDL."""

import numpy as np

from gputree.growth.pruning.pruning_tree import PruningTree, cheaper_as_leaves, total_below
from gputree.growth.significance import chi2_limits
from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, IS_JOINED
from gputree.kernels.rules.arithmetic import LOG2_E, add_columns, logs
from gputree.model.traverse import nearest_marked, parents_of


def _branches(pruning_tree: PruningTree) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that end a branch and have weight, and the split that each belongs to."""
    joined = pruning_tree.nodes["test"] & IS_JOINED != 0
    parents = parents_of(pruning_tree.nodes)
    branches = np.flatnonzero(~joined & (pruning_tree.weights > 0))[1:]
    return branches, nearest_marked(parents, ~joined)[parents[branches]]


def insignificant(pruning_tree: PruningTree, alpha: float) -> np.ndarray:
    """The splits that fail Pearson's test, as do all below them."""
    branches, splits = _branches(pruning_tree)
    sums = pruning_tree.sums
    weights = pruning_tree.weights
    expected = sums[splits] * (weights[branches] / weights[splits])[:, None]
    excess = sums[branches] - expected
    terms = excess * np.divide(excess, expected, out=np.zeros_like(excess), where=expected > 0)
    statistics = np.bincount(splits, add_columns(terms), len(sums))
    n_branches = np.bincount(splits, None, len(sums))
    n_classes = np.count_nonzero(sums, 1)
    freedoms, which = np.unique(np.maximum(n_branches - 1, 0) * (n_classes - 1), False, True)
    return total_below(pruning_tree, statistics > chi2_limits(alpha, freedoms)[which]) == 0


def _bits(choices: np.ndarray | float) -> np.ndarray:
    return logs(np.maximum(np.atleast_1d(choices), 1.0)) * LOG2_E


def longer_to_describe(pruning_tree: PruningTree, n_codes: np.ndarray) -> np.ndarray:
    """The splits that do not shorten a message that gives the tree, and then its rows' classes.

    A node has weight n and e errors. There are K classes and F features, and H is the binary
    entropy. The parts of the message take these bits:

        whether a node is a leaf                    1
        a split's feature                           log2 F
        each numeric cut                            log2(n - 1)
        a subset of c categories                    c - 1, or none in a multi-way split
        a leaf's class, and its number of errors    log2 K + log2(n + 1)
        which rows are wrong, and their classes     n H(e / n) + e log2(K - 1)
    """
    n = pruning_tree.weights
    errors = pruning_tree.errors
    n_classes = pruning_tree.sums.shape[1]
    which_rows = sum(
        part * _bits(np.divide(n, part, out=np.ones_like(n), where=part > 0))
        for part in (errors, n - errors)
    )
    as_leaf = 1 + _bits(n_classes) + _bits(n + 1) + which_rows + errors * _bits(n_classes - 1)

    tests = pruning_tree.nodes["test"]
    parents = parents_of(pruning_tree.nodes)
    joined = tests & IS_JOINED != 0
    multiway = joined | (np.bincount(parents[joined], None, len(n)) > 0)
    subsets = n_codes[np.where(pruning_tree.is_leaf, 0, tests >> INDEX_SHIFT)] - 1.0
    as_split = np.where(tests & IS_CATEGORICAL != 0, subsets * ~multiway, _bits(n - 1))
    as_split += ~joined * (1 + _bits(len(n_codes)))
    return cheaper_as_leaves(pruning_tree.nodes, as_leaf, as_split, 0.0)
