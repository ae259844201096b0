"""The record that says all about a criterion, except for its score in the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import NamedTuple, TypeAlias

import numpy as np

from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import WEIGHT_AND_VALUE, Array, StatsLayout

Average: TypeAlias = Callable[[np.ndarray], float]  # a weighted mean over the rows


class Supports(Flag):
    """The code that knows a criterion. An option that needs any other is refused."""

    HISTOGRAMS = auto()  # ``search/scores.py`` and ``search/scores.cuh`` of the back ends
    ROW_SEARCH = auto()  # ``growth/row_search``, for several outputs or in place of histograms
    MULTIWAY = auto()  # ``growth/multiway``, for multi-way and one-vs-rest splits and chi2_alpha
    MIN_IMPURITY = auto()  # ``growth/min_impurity.py``
    ALL = HISTOGRAMS | ROW_SEARCH | MULTIWAY | MIN_IMPURITY


class TargetRange(NamedTuple):
    """The targets that a criterion accepts."""

    words: str  # to follow "needs" in a message
    is_outside: Callable[[Array, Communicator], Array]  # It takes one worker's rows.


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """How a tree measures impurity. One for classes has ``impurity``, and no other does."""

    name: str
    synonyms: tuple[str, ...] = ()
    number: int  # from ``kernels/layouts.py``; the kernels choose the score by it
    supports: Supports
    # Takes values [n, columns] and the values of their parents. Weighted over a node's children,
    # the result's row sums average to the decrease of impurity. For numbers it is a loss, which
    # also takes targets and their leaves' means.
    decrease: Callable[[np.ndarray, np.ndarray], np.ndarray]
    gain_power: int  # The impurity is in the unit of y, raised to this power.
    by_ratio: bool = False  # whether a gain is divided by the entropy of the split itself

    # For classes. The impurity takes the class weights [n, columns], each node's weight and the
    # number of outputs, and is summed over those.
    impurity: Callable[[np.ndarray, np.ndarray, int], np.ndarray] | None = None
    two_class_number: int | None = None  # of a quicker score from one weight and one value

    # For numbers
    centres_targets: bool = False  # for precision; only if adding a constant to y changes no gain
    has_medians: bool = False  # whether a leaf holds the median, and not the mean
    target_range: TargetRange | None = None
    # Several outputs are divided by this. It takes the rows' distances from the mean, and the mean.
    spread: Callable[[np.ndarray, float, Average], float] | None = None

    @property
    def for_classes(self) -> bool:
        return self.impurity is not None

    @property
    def is_always_multiway(self) -> bool:
        return not self.supports & (Supports.HISTOGRAMS | Supports.ROW_SEARCH)

    def for_kernels(self, n_classes: int, signed: bool = False) -> tuple[int, StatsLayout]:
        """The number of its score, and the sums that a bin of a histogram holds for that."""
        if not self.for_classes:
            return self.number, WEIGHT_AND_VALUE._replace(regression=True, signed=signed)
        if n_classes <= 2 and self.two_class_number is not None:
            return self.two_class_number, WEIGHT_AND_VALUE._replace(signed=signed)
        return self.number, StatsLayout(1 + n_classes, True, regression=False, signed=signed)


def squared_difference(values: np.ndarray, means: np.ndarray) -> np.ndarray:
    return (values - means) ** 2
