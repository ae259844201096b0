"""Every dtype, constant and group of arrays that crosses the boundary to a kernel.

The record dtypes are aligned, so that a C struct with the same fields has the same layout.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

# An array in a back end's memory: NumPy's on the CPU, CuPy's on CUDA. Fields and arguments that
# are annotated ``np.ndarray`` are on the host with either back end.
Array: TypeAlias = Any

# What the layouts below can hold.
MAX_ROWS = 2**31 - 1
MAX_FEATURES = 2**24 - 1
MAX_CLASSES = 2**16 - 1
MAX_BINS = 2**16 - 1


# Binned tables


class SparseBins(NamedTuple):
    """Bins as a CSC matrix on the host. Rows that a feature does not list have its default bin."""

    starts: np.ndarray  # int64 [features + 1]
    rows: np.ndarray  # uint32
    bins: np.ndarray  # uint8 or uint16, beside the rows; never the default bin
    default_bins: np.ndarray  # int32 [features]
    # As CSR, the features that may be outside their default bin in each row. Boosting needs none.
    row_starts: np.ndarray  # int64 [rows + 1]
    row_features: np.ndarray  # int32


class BinnedData(NamedTuple):
    """A binned table. Feature ``f`` has bins ``0..n_bins[f] - 1``; bin ``n_bins[f]`` is missing."""

    by_row: Array  # uint8 or uint16 [rows, features padded to 32 bytes]
    by_column: Array  # the same values, [features, rows]
    n_bins: np.ndarray  # int32 [features]
    categorical: np.ndarray  # bool [features]
    lossless: np.ndarray  # bool [features]: every distinct value has a bin of its own
    # Both are float64 [features, 2^k > n_bins].
    bin_upper_bounds: np.ndarray  # the greatest value of each bin, padded with +inf
    bin_centres: np.ndarray  # a finite value inside each bin, for random cuts
    # A sparse table has its bins here alone, and no elements in ``by_row`` and ``by_column``.
    sparse: SparseBins | None = None


Bins = BinnedData  # Pickles of release 0.1 use this name.


# Row statistics and bin statistics
#
# Each row has two integers, (weight, value), as int32 or int64. A histogram bin, a node and a leaf
# each hold the int64 sums over their rows:
#
#   statistics          weight    value               sums
#   by class            w         the class           count, w of class 0, w of class 1, ...
#   TWO_CLASS_GINI      w         w if class 1        count, sum of weight, sum of value
#   regression          w         w (y - centre)      the same
#   NEWTON              hessian   -gradient           the same
#
# Rows of weight 0 take no part. With int32, the total weight of a tree is under 2^31, except under
# NEWTON, where both numbers of a row are at most 2^GRADIENT_BITS in size. With int64, sums stay
# under 2^62. Signed weights are int64, except under NEWTON.

# The numbers by which kernels know the criteria. ``gputree/criteria`` describes them.
GINI, ENTROPY, TWO_CLASS_GINI, SQUARED_ERROR, POISSON, NEWTON, ABSOLUTE_ERROR, DEVIATION = range(8)
COUNT, WEIGHT, VALUE = range(3)
GRADIENT_BITS = 26


class StatsLayout(NamedTuple):
    """The sums that a bin holds."""

    width: int  # how many there are, the count included
    by_class: bool  # whether they are a weight for each class, or one weight and one value
    regression: bool  # whether rows have targets. A node is then pure if its rows share one.
    signed: bool = False  # whether some rows have negative weights


WEIGHT_AND_VALUE = StatsLayout(3, by_class=False, regression=False)


# How the integer statistics of one tree relate to the user's numbers. A leaf with sums W and S has
#
#   weight = W * weight_unit        value = offset + step * value_unit
#
# where the step is S / (max(W, min_weight) + l2), unless ``constraints.py`` shrinks or clips it.
QUANTIZATION_SCALE = np.dtype(
    [
        ("weight_unit", np.float64),
        ("value_unit", np.float64),
        ("offset", np.float64),
        ("l2", np.float64),
        ("min_weight", np.int64),
        ("l1", np.float64),
        ("max_step", np.float64),
        ("min_gain", np.float64),
    ],
    align=True,
)


def make_scale(weight_unit: float, value_unit: float = 1.0, offset: float = 0.0) -> np.ndarray:
    """The QUANTIZATION_SCALE [1] of a tree without regularisation."""
    return np.array(
        [(weight_unit, value_unit, offset, 0.0, 1, 0.0, np.inf, 0.0)], QUANTIZATION_SCALE
    )


# What a tree is grown from


class Constraints(NamedTuple):
    """Limits on the values of a tree, and on the features that its nodes may use."""

    limits_values: bool = False  # whether any node has bounds on its step, or an L1 penalty
    monotonic: np.ndarray = np.empty(0, np.int8)  # [features]: 1, 0 or -1; empty if all are 0
    # uint64 [features, words], or empty: a bit for each group of features that may interact.
    groups: np.ndarray = np.empty((0, 0), np.uint64)
    max_path_features: int = 0  # the distinct features from the root to a leaf; 0 is no limit
    n_tree_features: int = 0  # how many features each tree draws; 0 for all

    @property
    def limits_interactions(self) -> bool:
        return bool(len(self.groups) or self.max_path_features)

    @property
    def limits_features(self) -> bool:
        return self.limits_interactions or self.n_tree_features > 0


class SplitParams(NamedTuple):
    """The parameters that the kernels need to split a node."""

    criterion: int
    stats: StatsLayout
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int  # in a feature batch; if none of them can split, the next batch is searched
    shuffle_features: bool  # whether a node tries the features at random, or in column order
    random_cuts: bool
    missing_follows_count: bool  # see ``splits.missing_goes_left``
    constraints: Constraints = Constraints()
    # Columns of more categories are searched as ``rules/categories.py`` says. 0 if there are none.
    max_exhaustive: int = 0
    category_smoothing: float = 0.0
    noise_factor: float = 1.0


class TreeLimits(NamedTuple):
    """The limits that depend on the whole tree, and not on one node alone."""

    max_leaves: int = 0  # The tree then grows best first. 0 is no limit.
    min_weight_fraction: float = 0.0  # of the root's weight, in each leaf
    min_decrease: float = 0.0  # of impurity, weighted by the node's share of the root's weight
    gain_power: int = 2  # The impurity is in the unit of the values, raised to this power.


class Sampling(NamedTuple):
    """How a tree draws its rows."""

    n_rows: int
    n_draws: int
    replace: bool
    cumulative: Array | None = None  # int64 [rows]: cumulative weights, for weighted draws


class TreeInputs(NamedTuple):
    """A batch of trees that are about to grow."""

    bins: BinnedData
    split_params: SplitParams
    row_stats: Array  # int32 or int64 [1 or trees, rows, 2]
    sample_counts: Array | None  # uint32 [trees, rows]: how often each tree drew each row
    features: np.ndarray  # int32 [trees, candidates]: the columns that each tree may use, ascending
    targets: Array | None  # float64 [rows], in regression, to tell when a node is pure


# Growing trees

NODE = np.dtype(
    [
        ("start", np.int64),  # its rows are at start..stop - 1 of row buffer depth % 2
        ("stop", np.int64),
        ("key", np.uint64),  # a hash of the seed, the tree and the path from the root
        ("min_weight", np.int64),  # of a child, and at least 1
        ("min_gain", np.float64),
        ("l2", np.float64),
        ("l1", np.float64),
        ("lower", np.float64),  # the bounds on its step, which its children inherit
        ("upper", np.float64),
        ("squares", np.int64),  # These two are set during a search, if ``max_exhaustive`` is.
        ("square_fractions", np.int64),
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
        ("left", np.int32),  # in RawTrees: a child split's index, or ~index of a leaf
        ("right", np.int32),
        ("threshold_bin", np.int32),  # numeric: bins up to this one go left
        ("next_bin", np.int32),  # numeric: the first bin on the right; may be the missing bin
        ("missing_left", np.int32),
    ],
    align=True,
)


class SplitInfo(NamedTuple):
    """The best split of each of some nodes."""

    splits: np.ndarray  # SPLIT [nodes]
    left: np.ndarray  # int64 [nodes, width]: the sums of the left child
    sets: np.ndarray  # uint32 [nodes, set_words]: categorical splits' left bins, missing included


class RawTrees(NamedTuple):
    """Finished subtrees, in any order and with any gaps. No two references name the same node."""

    roots: np.ndarray  # int32 [subtrees]: a split's index, or ~index of a leaf
    splits: np.ndarray  # SPLIT [n]
    sets: np.ndarray  # uint32 [n, set_words], beside splits
    leaves: np.ndarray  # int64 [n, width]
    # float64 [n]: in regression, the target that a leaf's rows share or NaN; under NEWTON, its step
    targets: np.ndarray


def max_histogram_length(bins: BinnedData) -> int:
    """The bins in the longest histogram of any feature, the missing bin included."""
    return int(bins.n_bins.max()) + 1


def set_words(bins: BinnedData) -> int:
    """The 32-bit words of a set of bins; 0 for a table with no categorical feature."""
    return int(bins.n_bins[bins.categorical].max(initial=-1)) // 32 + 1


def empty_raw_trees(n_roots: int, size: int, width: int, words: int) -> RawTrees:
    return RawTrees(
        np.empty(n_roots, np.int32),
        np.empty(size, SPLIT),
        np.empty((size, words), np.uint32),
        np.empty((size, width), np.int64),
        np.empty(size, np.float64),
    )


def max_subtree_leaves(nodes: np.ndarray, params: SplitParams) -> np.ndarray:
    """A bound on the leaves of each node's subtree."""
    by_depth = 1 << np.minimum(params.max_depth - nodes["depth"].astype(np.int64), 40)
    return np.clip((nodes["stop"] - nodes["start"]) // params.min_samples_leaf, 1, by_depth)


# Fitted trees
#
# ``test`` is ``index << 8 | flags``. The index is a split's feature, or a leaf's heaviest class.
#
#   flags                     number                             child
#   none                      threshold: x <= number goes left   left child; the right one is next
#   IS_CATEGORICAL            first word of its set in ``sets``  the same
#   IS_LEAF                   value, or the share of class 1     its index among the tree's leaves
#   IS_LEAF | HAS_FRACTIONS   its row in ``fractions``           the same
#
# HAS_FRACTIONS marks the impure leaves of trees with over two classes, and the vector leaves that
# ``model/leaves.py`` describes. Indices count from the tree's own start in each array.
#
# A split of more than two branches is stored as a balanced subtree of binary splits on one feature.
# All but the top one have the flag IS_JOINED, which prediction ignores. C4.5 keeps branches that no
# training row took. Such a branch ends in a leaf with no rows and the weight NO_WEIGHT.

MISSING_LEFT = 1
IS_CATEGORICAL = 2
IS_LEAF = 4
HAS_FRACTIONS = 8
IS_JOINED = 16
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


# The column of ``starts`` that indexes each of the other arrays.
INDEXED_BY = {
    "nodes": NODES_AT,
    "leaf_weights": LEAVES_AT,
    "leaf_rows": LEAVES_AT,
    "sets": SETS_AT,
    "fractions": FRACTIONS_AT,
}

# What tree t does to a row's outputs in prediction, tree after tree:
SUM_NUMBERS = 0  # out[t % outputs] += the leaf's number
SUM_FRACTIONS = 1  # out += the leaf's class fractions, or its vector; not for two classes
SUM_VOTES = 2  # out[the leaf's class] += votes[t]
FIND_LEAVES = 3  # out[t] = the leaf's index among the tree's nodes


class PredictMode(NamedTuple):
    """What to predict."""

    mode: int
    initial: np.ndarray  # float64 [outputs]
    votes: np.ndarray  # float64 [trees] under SUM_VOTES, otherwise empty


# Boosting


class BoostParams(NamedTuple):
    """The parameters of a boosting round, besides those of its trees."""

    learning_rate: float
    weight_unit: float  # the user's weight of a row whose weight in ``LossInputs`` is 1
    min_hessian: float  # of a leaf, in the units of the weights in ``LossInputs``
    l2: float  # This and the next three are in the user's units.
    l1: float
    min_gain: float
    max_step: float  # in size, before the learning rate; may be infinite
    subsample: float
    max_leaf_value: float  # in size, after the learning rate; the search for splits ignores it
