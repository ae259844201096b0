"""From thresholds on the ordinals of categories to sets of categories, as a model holds them."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, IS_LEAF, NODES_AT, SETS_AT, Trees
from gputree.kernels.numba.jit import kernel
from gputree.model.schema import Schema


class OrdinalColumn(NamedTuple):
    """A numeric column that trees are grown on, in place of a categorical feature."""

    feature: int
    ordinals: np.ndarray  # int64 [codes]: its value for each category; 0, 1, 2... with no gaps


class _Columns(NamedTuple):
    """What becomes of a split on each column that trees were grown on."""

    words: np.ndarray  # int64 [columns]: the length of its set; 0 if it stays numeric
    features: np.ndarray  # int64 [columns]: the feature that it tests in the model
    last_ordinals: np.ndarray  # float64 [columns]: the greatest value of a column of ordinals
    pool_starts: np.ndarray  # int64 [columns]: where the pool has the sets of its cuts


def with_sets(trees: Trees, columns: dict[int, OrdinalColumn], schema: Schema) -> Trees:
    """The trees, with a set in place of every threshold on one of ``columns``."""
    n_columns = max(schema.n_features, max(columns) + 1)
    words = np.pad(schema.set_words(), (0, n_columns - schema.n_features))
    # The pool holds the trees' own sets, and then each column's set for every possible cut.
    pool = [trees.sets]
    pool_starts = np.zeros(n_columns, np.int64)
    features = np.arange(n_columns)
    last_ordinals = np.zeros(n_columns)
    for j, (feature, ordinals) in columns.items():
        words[j] = words[feature]
        features[j] = feature
        last_ordinals[j] = ordinals.max()
        pool_starts[j] = sum(map(len, pool))
        pool.append(_sets_of_cuts(ordinals, words[j]))

    plan = _Columns(words, features, last_ordinals, pool_starts)
    starts, nodes, sets = _rewrite(trees, plan, np.concatenate(pool))
    return trees._replace(starts=starts, nodes=nodes, sets=sets)


@kernel
def _rewrite(
    trees: Trees, columns: _Columns, pool: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The new ``starts``, ``nodes`` and ``sets``. Every split's set is copied from ``pool``."""
    n_words = 0
    for node in trees.nodes:
        is_split = node.test & IS_LEAF == 0
        n_words += columns.words[(node.test >> INDEX_SHIFT) * is_split] * is_split
    starts = trees.starts.copy()
    nodes = trees.nodes.copy()
    sets = np.empty(n_words, np.uint32)
    n_words = 0
    for t in range(len(starts) - 1):
        for node in nodes[starts[t, NODES_AT] : starts[t + 1, NODES_AT]]:
            j = node.test >> INDEX_SHIFT
            if node.test & IS_LEAF or not columns.words[j]:
                continue
            if node.test & IS_CATEGORICAL:
                source = trees.starts[t, SETS_AT] + int(node.number)
            else:
                ordinal = int(min(node.number, columns.last_ordinals[j]))
                source = columns.pool_starts[j] + ordinal * columns.words[j]
            for word in range(columns.words[j]):
                sets[n_words + word] = pool[source + word]
            node.number = n_words - starts[t, SETS_AT]
            flags = node.test & (1 << INDEX_SHIFT) - 1
            node.test = columns.features[j] << INDEX_SHIFT | flags | IS_CATEGORICAL
            n_words += columns.words[j]
        starts[t + 1, SETS_AT] = n_words
    return starts, nodes, sets


def _sets_of_cuts(ordinals: np.ndarray, n_words: int) -> np.ndarray:
    """For each ordinal, the categories of up to that ordinal: uint32 [ordinals * n_words]."""
    codes = np.arange(len(ordinals))
    bits = np.zeros((ordinals.max() + 1, n_words), np.uint32)
    np.bitwise_or.at(bits, (ordinals, codes >> 5), np.uint32(1) << (codes & 31).astype(np.uint32))
    return np.bitwise_or.accumulate(bits).reshape(-1)
