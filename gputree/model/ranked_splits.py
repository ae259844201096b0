"""From thresholds on the ranks of categories to sets of categories, as a model holds them."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, IS_LEAF, NODES_AT, SETS_AT, Trees
from gputree.kernels.spans import concatenate_ranges, offsets_of
from gputree.model.checks import words_for
from gputree.model.schema import Schema
from gputree.model.trees import as_bytes


class RankedColumn(NamedTuple):
    """A numeric column that trees are grown on, in place of a categorical feature."""

    feature: int
    ranks: np.ndarray  # int64 [codes]: its value for each category; 0, 1, 2... with no gaps


def with_sets(trees: Trees, columns: dict[int, RankedColumn], schema: Schema) -> Trees:
    """The trees, with a set in place of every threshold on one of ``columns``."""
    nodes = as_bytes(trees.nodes).copy().view(trees.nodes.dtype)
    tests = nodes["test"]
    n_columns = max(schema.n_features, max(columns) + 1)
    words = np.zeros(n_columns, np.int64)
    for feature, categories in schema.categories.items():
        words[feature] = words_for(categories.n_codes)
    # The pool holds the trees' own sets, and then each column's set for every possible cut.
    pool = [trees.sets]
    pool_starts = np.zeros(n_columns, np.int64)
    features = np.arange(n_columns)
    last_ranks = np.zeros(n_columns)
    for j, (feature, ranks) in columns.items():
        words[j] = words[feature]
        features[j] = feature
        last_ranks[j] = ranks.max()
        pool_starts[j] = sum(map(len, pool))
        pool.append(_sets_of_cuts(ranks, words[j]))

    splits = np.flatnonzero(tests & IS_LEAF == 0)
    splits = splits[words[tests[splits] >> INDEX_SHIFT] > 0]
    column = tests[splits] >> INDEX_SHIFT
    firsts = np.searchsorted(splits, trees.starts[:, NODES_AT])
    tree = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
    numbers = nodes["number"][splits]
    sources = np.where(
        tests[splits] & IS_CATEGORICAL,
        trees.starts[tree, SETS_AT] + numbers,
        pool_starts[column] + np.floor(np.minimum(numbers, last_ranks[column])) * words[column],
    ).astype(np.int64)
    offsets = offsets_of(words[column])
    starts = trees.starts.copy()
    starts[:, SETS_AT] = offsets[firsts]
    nodes["number"][splits] = offsets[:-1] - starts[tree, SETS_AT]
    flags = tests[splits] & (1 << INDEX_SHIFT) - 1
    tests[splits] = features[column] << INDEX_SHIFT | flags | IS_CATEGORICAL
    sets = np.concatenate(pool)[concatenate_ranges(sources, sources + words[column])]
    return trees._replace(starts=starts, nodes=nodes, sets=sets)


def _sets_of_cuts(ranks: np.ndarray, n_words: int) -> np.ndarray:
    """For each rank, the categories of up to that rank: uint32 [ranks * n_words]."""
    codes = np.arange(len(ranks))
    bits = np.zeros((ranks.max() + 1, n_words), np.uint32)
    np.bitwise_or.at(bits, (ranks, codes >> 5), np.uint32(1) << (codes & 31).astype(np.uint32))
    return np.bitwise_or.accumulate(bits).reshape(-1)
