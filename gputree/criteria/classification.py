"""The criteria for classes. Pruning uses their formulas, so these give the same bits everywhere."""

from dataclasses import replace

import numpy as np

from gputree.criteria.criterion import Criterion, Supports, squared_difference
from gputree.kernels import layouts
from gputree.kernels.rules.arithmetic import LOG2_E, add_columns, table_logs


def _gini_index(sums: np.ndarray, weights: np.ndarray, n_outputs: int) -> np.ndarray:
    scale = 2.0 ** -np.frexp(weights.max())[1]  # so that no square overflows
    squares = np.maximum((weights * scale) ** 2, 5e-324)
    return n_outputs - add_columns((sums * scale) ** 2) / squares


def _entropy(sums: np.ndarray, weights: np.ndarray, n_outputs: int) -> np.ndarray:
    shares = sums / np.maximum(weights, 5e-324)[:, None]
    return -add_columns(shares * table_logs(shares)) * LOG2_E


def _entropy_decrease(shares: np.ndarray, parents: np.ndarray) -> np.ndarray:
    return (shares * table_logs(shares) - parents * table_logs(parents)) * LOG2_E


GINI = Criterion(
    name="gini",
    number=layouts.GINI,
    two_class_number=layouts.TWO_CLASS_GINI,
    supports=Supports.ALL,
    impurity=_gini_index,
    decrease=squared_difference,
    gain_power=0,
)
ENTROPY = Criterion(
    name="entropy",
    synonyms=("log_loss",),
    number=layouts.ENTROPY,
    supports=Supports.ALL,
    impurity=_entropy,
    decrease=_entropy_decrease,
    gain_power=0,
)
GAIN_RATIO = replace(
    ENTROPY,
    name="gain_ratio",
    synonyms=(),
    supports=Supports.MULTIWAY | Supports.MIN_IMPURITY,
    by_ratio=True,
)

CRITERIA = (GINI, ENTROPY, GAIN_RATIO)
