"""Pruning by the evidence that the training rows give for a split: chi-squared, and MDL."""

import numpy as np

from gputree.growth.pruning.outline import (
    Outline,
    add_columns,
    cheaper_as_leaves,
    parents_of,
    total_below,
)
from gputree.growth.significance import chi2_limits
from gputree.kernels.arithmetic import LOG2_E, logs
from gputree.kernels.layouts import INDEX_SHIFT, JOINED, SET


def _branches(outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that end a branch and have weight, and the split that each belongs to."""
    joined, owners = outline.nodes["test"] & JOINED != 0, parents_of(outline.nodes)
    branches = np.flatnonzero(~joined & (outline.weights > 0))[1:]
    splits = owners[branches]
    while (inside := joined[splits]).any():
        splits[inside] = owners[splits[inside]]
    return branches, splits


def insignificant(outline: Outline, alpha: float) -> np.ndarray:
    """The splits that fail Pearson's test, as do all below them."""
    (branches, splits), sums, weights = _branches(outline), outline.sums, outline.weights
    expected = sums[splits] * (weights[branches] / weights[splits])[:, None]
    excess = sums[branches] - expected
    terms = excess * np.divide(excess, expected, out=np.zeros_like(excess), where=expected > 0)
    statistics = np.bincount(splits, add_columns(terms), len(sums))
    n_branches, n_classes = np.bincount(splits, None, len(sums)), np.count_nonzero(sums, 1)
    freedoms, which = np.unique(np.maximum(n_branches - 1, 0) * (n_classes - 1), False, True)
    return total_below(outline, statistics > chi2_limits(alpha, freedoms)[which]) == 0


def _bits(choices: np.ndarray | float) -> np.ndarray:
    return logs(np.maximum(np.atleast_1d(choices), 1.0)) * LOG2_E


def longer_to_describe(outline: Outline, n_codes: np.ndarray) -> np.ndarray:
    """The splits that do not shorten the message, under the code in ``docs/textbook.md``."""
    n, errors, n_classes = outline.weights, outline.errors, outline.sums.shape[1]
    which_rows = sum(
        part * _bits(np.divide(n, part, out=np.ones_like(n), where=part > 0))
        for part in (errors, n - errors)
    )
    as_leaf = 1 + _bits(n_classes) + _bits(n + 1) + which_rows + errors * _bits(n_classes - 1)

    tests, parents = outline.nodes["test"], parents_of(outline.nodes)
    joined = tests & JOINED != 0
    multiway = joined | (np.bincount(parents[joined], None, len(n)) > 0)
    subsets = n_codes[np.where(outline.is_leaf, 0, tests >> INDEX_SHIFT)] - 1.0
    as_split = np.where(tests & SET != 0, subsets * ~multiway, _bits(n - 1))
    as_split += ~joined * (1 + _bits(len(n_codes)))
    return cheaper_as_leaves(outline.nodes, as_leaf, as_split, 0.0)
