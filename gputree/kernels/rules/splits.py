"""The rules that every search for a split follows, whatever the criterion.

``kernels/cuda/rules/splits.cuh`` has the same functions.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.layouts import (
    COUNT,
    IS_CATEGORICAL,
    MISSING_LEFT,
    TWO_CLASS_GINI,
    VALUE,
    WEIGHT,
    SplitParams,
)
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.rules.arithmetic import FEATURE_ORDER, permute, random_bits, unit_interval

# With up to this many categories in a node and over two classes, every subset is tried. With more
# categories, they are sorted once by the share of each class.
ALL_SUBSETS_UP_TO = 8
# A gain reaches ``min_impurity_decrease`` if it reaches this share of it, to allow for rounding.
NEARLY = 1 - 1e-12
NO_SCORE = -1.0  # of a cut that is not allowed
ROUNDING = 2.0**-48  # A gain below this share of the score of its node is only rounding error.


class NodeStats(NamedTuple):
    """The totals of the node that is being split, and the limits on its children."""

    criterion: int
    by_class: bool
    rows: int
    weight: int
    value: int
    n_classes: int  # that have any weight in the node; all of them, under signed weights
    information: float  # under ENTROPY: weight times entropy, in nats
    min_rows: int
    min_weight: int
    l2: float
    missing_follows_count: bool
    limits_values: bool  # whether the next three apply; see ``constraints.py``
    l1: float
    lower: float
    upper: float
    noise: float  # if any column's gains are corrected; see ``rules/categories.py``
    is_root: bool


@inline
def may_split(params: SplitParams, depth: int, min_weight: int, total: np.ndarray) -> bool:
    """Whether a node needs a search. It does not at a limit, or if it has one class only."""
    enough = total[COUNT] >= max(params.min_samples_split, 2 * params.min_samples_leaf)
    if depth >= params.max_depth or not enough:
        return False
    if params.criterion == TWO_CLASS_GINI:
        return (total[VALUE] != 0) & (total[VALUE] != total[WEIGHT])
    if not params.stats.by_class:
        return total[WEIGHT] // 2 >= min_weight
    n_classes = 0
    for k in range(1, len(total)):
        n_classes += total[k] != 0
    return n_classes > 1


@inline
def is_large_enough(rows: int, weight: int, min_rows: int, min_weight: int) -> bool:
    """Whether a child meets the limits on the size of a leaf."""
    return (rows >= min_rows) & (weight >= min_weight)


@inline
def is_allowed(node: NodeStats, left_rows: int, left_weight: int) -> bool:
    """Whether both children of a binary split are large enough."""
    rows = min(left_rows, node.rows - left_rows)
    weight = min(left_weight, node.weight - left_weight)
    return is_large_enough(rows, weight, node.min_rows, node.min_weight)


@inline
def missing_goes_left(node: NodeStats, left_rows: int, left_weight: int) -> bool:
    """The default direction of a node that has no missing values: towards its heavier child.

    Boosting compares row counts, because its weights are hessians.
    """
    if node.missing_follows_count:
        return 2 * left_rows > node.rows
    return 2 * left_weight > node.weight


@inline
def feature_at_turn(is_shuffled: bool, key: int, turn: int, n_candidates: int) -> int:
    """The index of the candidate feature that a node tries at ``turn``. Earlier turns win ties."""
    if is_shuffled:
        return permute(random_bits(key, FEATURE_ORDER), turn, n_candidates)
    return turn


@inline
def category_key(value: int, weight: int, l2: float) -> float:
    """Categories are sorted by this number, and then by their codes."""
    return float(value) / (float(max(weight, 1)) + l2)


@inline
def random_point(least: float, greatest: float, bits: int) -> float:
    """Where a random cut falls between the least and the greatest value in a node."""
    share = unit_interval(bits)
    return least * (1.0 - share) + greatest * share


@inline
def bin_goes_left(bin_index: int, threshold_bin: int, also_left: int) -> bool:
    """The test of a numeric split. ``also_left`` is the missing bin if that goes left, or 0."""
    return (bin_index <= threshold_bin) | (bin_index == also_left)


@inline
def is_member(bitset: np.ndarray, code: int) -> bool:
    """The test of a categorical split: the categories in its set go left."""
    return (bitset[uint64(code) >> uint64(5)] >> (code & 31)) & 1 != 0


@inline
def value_goes_right(node: Record, x: float, sets: np.ndarray) -> bool:
    """The test of a node of a fitted tree, on a raw value or on the code of a category."""
    if len(sets) and node.test & IS_CATEGORICAL and x == x:
        return not is_member(sets[int64(node.number) :], int64(x))
    return (x > node.number) | ((x != x) & (node.test & MISSING_LEFT == 0))
