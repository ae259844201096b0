"""Shapley values from their definition, by trying every set of known features."""

from itertools import combinations
from math import comb

import numpy as np


def expected_output(tree, cover, row, known, node=0):
    """A tree's output if only the ``known`` features of a row are given."""
    branches = tree.branches(node)
    if not branches:
        return tree.value[node].ravel()
    x = row[tree.feature[node]]
    if tree.feature[node] in known and not (np.isnan(x) and tree.mixes_missing):
        return expected_output(tree, cover, row, known, _child(branches, x))
    return sum(
        cover[child] / cover[node] * expected_output(tree, cover, row, known, child)
        for child, *_ in branches
        if cover[child]
    )


def _child(branches, x):
    for child, low, high, categories, _ in branches:
        if categories is not None:
            if x in categories:
                return child
        elif not np.isnan(x) and (low is None or x > low) and (high is None or x <= high):
            return child
    return next(branch.child for branch in branches if branch.missing)


def shapley_values(tree, cover, row):
    """The values [features, outputs], and the output when nothing is known."""
    n = len(row)
    subsets = [frozenset(some) for size in range(n + 1) for some in combinations(range(n), size)]
    worth = {known: expected_output(tree, cover, row, known) for known in subsets}
    values = [
        sum(
            (worth[known | {j}] - worth[known]) / (n * comb(n - 1, len(known)))
            for known in subsets
            if j not in known
        )
        for j in range(n)
    ]
    return np.array(values), worth[frozenset()]
