"""Every dtype, constant and group of arrays that crosses the boundary to a kernel.

The record dtypes are aligned, so that a C struct with the same fields has the same layout.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

# An array in a back end's memory: NumPy's on the CPU, CuPy's on CUDA. Fields and arguments that
# are annotated ``np.ndarray`` are on the host with either back end.
Array: TypeAlias = Any

# What the layouts below can hold.
MAX_ROWS, MAX_FEATURES, MAX_CLASSES, MAX_BINS = 2**31 - 1, 2**24 - 1, 2**16 - 1, 2**16 - 1


# Binned tables


class Bins(NamedTuple):
    """A binned table. Feature ``f`` has bins ``0..n_bins[f] - 1``; bin ``n_bins[f]`` is missing."""

    by_row: Array  # uint8 or uint16 [rows, features padded to 32 bytes]
    by_column: Array  # the same values, [features, rows]
    n_bins: np.ndarray  # int32 [features]
    categorical: np.ndarray  # bool [features]
    lossless: np.ndarray  # bool [features]: every distinct value has a bin of its own
    uppers: np.ndarray  # float64 [features, 2^k > n_bins]: each bin's greatest value, then +inf
    centres: np.ndarray  # float64, as uppers: a finite value of each bin, for random cuts


# Statistics
#
# A row brings two integers, (weight, value), as int32 or int64. Sums of them are int64 "cells":
#
#   criterion           weight    value               cell
#   GINI, ENTROPY       w         the class           rows, w of class 0, w of class 1, ...
#   TWO_CLASS_GINI      w         w if class 1        rows, sum of weight, sum of value
#   SQUARED_ERROR       w         w (y - centre)      the same
#   NEWTON              hessian   -gradient           the same
#
# Rows of weight 0 take no part. With int32, a tree's whole weight is under 2^31, except under
# NEWTON, where each row's numbers are at most 2^GRADIENT_BITS in size. With int64, sums stay
# under 2^62.

GINI, ENTROPY, TWO_CLASS_GINI, SQUARED_ERROR, NEWTON = range(5)
ROWS, WEIGHT, VALUE = range(3)
GRADIENT_BITS = 26
ALL_SUBSETS_UP_TO = 8  # categories present; with more, each class's order is scanned instead


class Rules(NamedTuple):
    """How the trees of one fit grow."""

    criterion: int
    width: int  # of a cell
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    n_drawn: int  # features searched at a node; further lots of as many follow until one splits
    shuffled: bool  # whether a node ranks the features at random, or in column order
    random_cuts: bool
    heavier_by_rows: bool  # unseen missing values follow the rows, since weights are hessians


class Sampling(NamedTuple):
    """How a tree draws its rows."""

    n_rows: int
    n_draws: int
    replace: bool
    cumulative: Array | None = None  # int64 [rows]: running sum of the odds, for weighted draws


class Planting(NamedTuple):
    """A batch of trees that are about to grow."""

    bins: Bins
    rules: Rules
    statistics: Array  # int32 or int64 [1 or trees, rows, 2]
    draws: Array | None  # uint32 [trees, rows]: multiplies a row's statistics, but not its class
    features: np.ndarray  # int32 [trees, candidates]: the columns that each tree may use, ascending
    targets: Array | None  # float64 [rows], under SQUARED_ERROR, to tell when a node is pure


# Growing trees

NODE = np.dtype(
    [
        ("start", np.int64),  # its entries are start..stop - 1, in buffer depth % 2
        ("stop", np.int64),
        ("key", np.uint64),  # a hash of the seed, the tree and the path from the root
        ("min_weight", np.int64),  # of a child, and at least 1
        ("min_gain", np.float64),
        ("l2", np.float64),
        ("tree", np.int32),  # within the batch
        ("depth", np.int32),
        ("slot", np.int32),  # where its histogram is
        ("sibling_slot", np.int32),  # holds the parent's histogram, to subtract from; or -1
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        ("gain", np.float64),  # weight times decrease of impurity, in the statistics' units
        ("feature", np.int32),  # -1: no split
        ("left", np.int32),  # in Grown: a child split's index, or ~index of a leaf
        ("right", np.int32),
        ("low", np.int32),  # numeric: bins up to this one go left
        ("high", np.int32),  # numeric: the first bin on the right; may be the missing bin
        ("missing_left", np.int32),
    ],
    align=True,
)


class Found(NamedTuple):
    """The best split of each of some nodes."""

    splits: np.ndarray  # SPLIT [nodes]
    left: np.ndarray  # int64 [nodes, width]: the left child's cell
    sets: np.ndarray  # uint32 [nodes, set_words]: categorical splits' left bins, missing included


class Grown(NamedTuple):
    """Finished subtrees, linked by reference, in any order and with any gaps."""

    roots: np.ndarray  # int32 [subtrees]: a split's index, or ~index of a leaf
    splits: np.ndarray  # SPLIT [n]
    sets: np.ndarray  # uint32 [n, set_words], beside splits
    leaves: np.ndarray  # int64 [n, width]
    targets: np.ndarray  # float64 [n], beside leaves: under SQUARED_ERROR, as uniform_targets


def cell_count(bins: Bins) -> int:
    """The cells of one feature's histogram."""
    return int(bins.n_bins.max()) + 1


def set_words(bins: Bins) -> int:
    """The 32-bit words of a set of bins; 0 for a table with no categorical feature."""
    return int(bins.n_bins[bins.categorical].max(initial=-1)) // 32 + 1


def empty_grown(n_roots: int, size: int, width: int, words: int) -> Grown:
    return Grown(
        np.empty(n_roots, np.int32),
        np.empty(size, SPLIT),
        np.empty((size, words), np.uint32),
        np.empty((size, width), np.int64),
        np.empty(size, np.float64),
    )


def most_leaves(nodes: np.ndarray, rules: Rules) -> np.ndarray:
    """A bound on the leaves of each node's subtree."""
    by_depth = 1 << np.minimum(rules.max_depth - nodes["depth"].astype(np.int64), 40)
    return np.clip((nodes["stop"] - nodes["start"]) // rules.min_rows_leaf, 1, by_depth)


# Fitted trees
#
# ``test`` is ``index << 8 | flags``. The index is a split's feature, or a leaf's heaviest class.
#
#   flags          number                                  child
#   none           threshold: x <= number goes left        first child; the second follows it
#   SET            where the left categories are in sets   the same
#   LEAF           the value, or the share of class 1      its index among the tree's leaves
#   LEAF | MIXED   its row in fractions                    the same
#
# MIXED marks the impure leaves of trees with over two classes. Indices count from the tree's own
# start in each array.
#
# A split of more than two branches is a balanced subtree of binary splits on one feature. All but
# the top one are JOINED: part of their parent's split. Prediction need not know. A branch that no
# training row took, as C4.5 keeps them, ends in a leaf of no rows that weighs NO_WEIGHT.

MISSING_LEFT, SET, LEAF, MIXED, JOINED = 1, 2, 4, 8, 16
NO_WEIGHT = 5e-324
INDEX_SHIFT = 8
TREE_NODE = np.dtype([("number", np.float64), ("child", np.int32), ("test", np.uint32)], align=True)
NODES_AT, LEAVES_AT, SETS_AT, FRACTIONS_AT = range(4)


class Trees(NamedTuple):
    """Fitted trees, one after another. A parent comes before its children."""

    starts: np.ndarray  # int64 [trees + 1, 4]: NODES_AT, LEAVES_AT, SETS_AT, FRACTIONS_AT
    nodes: np.ndarray  # TREE_NODE [nodes]
    leaf_weights: np.ndarray  # float64 [leaves]
    leaf_rows: np.ndarray  # uint32 [leaves]
    sets: np.ndarray  # uint32 [words]: bit c % 32 of word c // 32 sends category c left
    fractions: np.ndarray  # float64 [mixed leaves, classes]


# What tree t does to a row's outputs in prediction, tree after tree:
SUM_NUMBERS = 0  # out[t % outputs] += the leaf's number
SUM_FRACTIONS = 1  # out += the leaf's class fractions; for over two classes
SUM_VOTES = 2  # out[the leaf's class] += votes[t]
FIND_LEAVES = 3  # out[t] = the leaf's index among the tree's nodes


class Query(NamedTuple):
    """What to predict."""

    mode: int
    initial: np.ndarray  # float64 [outputs]
    votes: np.ndarray  # float64 [trees] under SUM_VOTES, otherwise empty


# Boosting

SQUARED_LOSS, QUANTILE_LOSS, POISSON_LOSS, GAMMA_LOSS, BINARY_LOSS, MULTICLASS_LOSS = range(6)


class Objective(NamedTuple):
    loss: int
    quantile: float
    targets: Array  # float64 [rows]; a class is its index
    weights: Array | None  # float64 [rows]
