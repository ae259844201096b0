"""What the grower is told."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import Rules


class Recipe(NamedTuple):
    rules: Rules
    max_leaves: int = 0  # grows best first; 0 for no limit
    min_weight_fraction: float = 0.0  # of the root's weight, in each leaf
    min_decrease: float = 0.0  # of impurity, weighted by the node's share of the root's weight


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
