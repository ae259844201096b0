"""What the grower is told."""

import math
from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import Rules

GINI_INDEX, BITS, VARIANCE, DEVIATION = range(4)
SUBSET, ONE_VS_REST, MULTIWAY = range(3)


class C45Options(NamedTuple):
    min_rows: float  # M, by weight
    confidence: float | None  # None for no pruning
    raising: bool
    arity: np.ndarray  # int32 [features]: the categories of each, with any that no row has
    n_declared: int  # classes, with any that no row has; 0 if y does not say


class Textbook(NamedTuple):
    """Options that the back ends' own searches lack. Classes then need the cells of ENTROPY."""

    impurity: int
    by_ratio: bool = False
    categorical_split: int = SUBSET
    n_intervals: int = 2
    needs_gain: bool = False
    min_impurity: float = 0.0
    chi2_alpha: float | None = None
    c45: C45Options | None = None


class Recipe(NamedTuple):
    rules: Rules
    max_leaves: int = 0  # grows best first; 0 for no limit
    min_weight_fraction: float = 0.0  # of the root's weight, in each leaf
    min_decrease: float = 0.0  # of impurity, weighted by the node's share of the root's weight
    max_time: float = math.inf  # seconds for a tree; the root's split is always made
    ccp_alpha: float = 0.0
    left_out: tuple[int, ...] = ()  # features
    textbook: Textbook | None = None


# How one tree's integer statistics relate to the user's numbers. A leaf whose sums are W and S has
#
#   weight = W * weight_unit        value = offset + S / (max(W, min_weight) + l2) * value_unit
UNITS = np.dtype(
    [
        ("weight_unit", np.float64),
        ("value_unit", np.float64),
        ("offset", np.float64),
        ("l2", np.float64),
        ("min_weight", np.int64),
    ],
    align=True,
)


def plain_units(weight_unit: float, value_unit: float = 1.0, offset: float = 0.0) -> np.ndarray:
    return np.array([(weight_unit, value_unit, offset, 0.0, 1)], UNITS)
