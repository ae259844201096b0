"""Impurity from the sums of a bin, and the working memory of a search.

Under a class criterion, the sums are those that ``layouts`` describes. In regression there are two
more: the sums of each row's distance from the middle of its node's targets, and of that distance's
square. The farthest row is at distance 1, and the node's whole weight counts as ``WHOLE``.
"""

from typing import NamedTuple

import numpy as np

from gputree.growth.params import NUMERIC_IMPURITIES
from gputree.kernels.cpu.search.scores import weight_of as weight_of_sums
from gputree.kernels.layouts import COUNT, DEVIATION, ENTROPY, GINI
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.rules.arithmetic import LOG2_E, log
from gputree.kernels.rules.splits import is_large_enough

SQUARE = 3
DISTANCE = 4
WHOLE = 2.0**61
TIE = 1e-14  # gains that differ by less are equal, but for rounding
NO_GAIN = -1.0
MAX_CUT_CANDIDATES = 256  # Several cuts are chosen together from at most this many candidates.


class MultiwayParams(NamedTuple):
    """What the splits of one tree must meet. Weights are in the units of its histograms."""

    impurity: int
    by_ratio: bool
    categorical_split: int
    n_intervals: int
    needs_gain: bool
    random_cuts: bool
    shuffle_features: bool
    max_features: int
    min_rows: int
    min_weight: int
    max_branches: int
    row_weight: float  # of one row, where a rule counts rows by weight
    c45_rows: float  # C4.5's M, or 0 under other rules
    c45_classes: int  # its K
    chi2_limits: np.ndarray  # float64, by degrees of freedom; empty for no test


class Columns(NamedTuple):
    """A tree's candidate features."""

    n_bins: np.ndarray
    categorical: np.ndarray
    arity: np.ndarray  # the branches of C4.5's categorical split
    high_cardinality: np.ndarray  # bool: too many categories to count in C4.5's mean gain
    bin_centres: np.ndarray


class Column(NamedTuple):
    """One feature in one node: its occupied bins, ascending, of which the last may be missing."""

    bins: np.ndarray  # int32 [n]
    stats: np.ndarray  # int64 [n, width]
    branches: np.ndarray  # int32 [n]: where the split that was last tried sends each
    n_real: int


class MultiwayScratch(NamedTuple):
    total: np.ndarray  # int64 [width]: the node's totals
    left: np.ndarray
    right: np.ndarray
    parts: np.ndarray  # int64 [bins + 1, width]: the sums of branches, or running sums
    order: np.ndarray  # int64 [bins]


def new_scratch(histogram_length: int, width: int) -> MultiwayScratch:
    total, left, right = (np.empty(width, np.int64) for _ in range(3))
    parts = np.empty((histogram_length + 1, width), np.int64)
    return MultiwayScratch(total, left, right, parts, np.empty(histogram_length, np.int64))


@inline
def add(bin_stats: np.ndarray, other: np.ndarray) -> None:
    for k in range(len(bin_stats)):
        bin_stats[k] += other[k]


@inline
def set_difference(bin_stats: np.ndarray, whole: np.ndarray, part: np.ndarray) -> None:
    for k in range(len(bin_stats)):
        bin_stats[k] = whole[k] - part[k]


@inline
def weight_of(params: MultiwayParams, bin_stats: np.ndarray) -> int:
    return weight_of_sums(params.impurity not in NUMERIC_IMPURITIES, bin_stats)


@inline
def is_enough(params: MultiwayParams, bin_stats: np.ndarray) -> bool:
    weight = weight_of(params, bin_stats)
    return is_large_enough(bin_stats[COUNT], weight, params.min_rows, params.min_weight)


@inline
def entropy_term(share: float) -> float:
    """One term of an entropy, in bits."""
    return -share * log(share) * LOG2_E if 0 < share < 1 else 0.0


@routine
def weighted_impurity(params: MultiwayParams, bin_stats: np.ndarray, node_weight: int) -> float:
    """The impurity of some sums, times their share of the node's weight."""
    weight = weight_of(params, bin_stats)
    if weight == 0:
        return 0.0
    share = weight / node_weight
    impurity = 0.0
    if params.impurity == GINI:
        for k in range(1, len(bin_stats)):
            impurity += (bin_stats[k] / weight) * ((weight - bin_stats[k]) / weight)
    elif params.impurity == ENTROPY:
        for k in range(1, len(bin_stats)):
            impurity += entropy_term(bin_stats[k] / weight)
    elif params.impurity in NUMERIC_IMPURITIES:
        mean = bin_stats[DISTANCE] / WHOLE / share
        impurity = max(bin_stats[SQUARE] / WHOLE / share - mean * mean, 0.0)
        if params.impurity == DEVIATION:
            impurity = np.sqrt(impurity)
    else:
        raise NotImplementedError("The multi-way search does not know this criterion.")
    return share * impurity


@routine
def sum_branches(column: Column, n_branches: int, parts: np.ndarray) -> None:
    parts[:n_branches] = 0
    for i in range(len(column.bins)):
        add(parts[column.branches[i]], column.stats[i])


@routine
def split_information(params: MultiwayParams, parts: np.ndarray, node_weight: int) -> float:
    bits = 0.0
    for b in range(len(parts)):
        bits += entropy_term(weight_of(params, parts[b]) / node_weight)
    return bits
