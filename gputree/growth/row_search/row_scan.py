"""The ``Scan`` of a histogram that was made from a node's rows. No row is on the left between its
searches."""

from typing import NamedTuple

import numpy as np
from numba import int64

from gputree.growth.row_search import medians
from gputree.growth.row_search.medians import LEFT, RIGHT
from gputree.growth.row_search.noise import rate_categories
from gputree.growth.row_search.sides import (
    FIRST_COLUMN,
    NO_SCORE,
    Histogram,
    Sides,
    move_bin,
    own_score,
    score,
)
from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.layouts import ABSOLUTE_ERROR, COUNT, WEIGHT, SplitParams
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.numba.methods import with_methods
from gputree.kernels.rules.splits import is_large_enough


class NodeLimits(NamedTuple):
    min_rows: int  # of a child
    min_weight: int
    noise: float


@with_methods
class RowScan(NamedTuple):
    sides: Sides
    limits: NodeLimits
    histogram: Histogram
    order: np.ndarray
    sums: np.ndarray
    scratch: ScanScratch

    @routine
    def best_cut(self, first: int, stop: int, missing: int, direction: int) -> tuple[float, int]:
        """The bins move left one by one. Then the missing bin joins them, and they move back."""
        sides, limits, histogram, order, _, _ = self
        best = NO_SCORE
        best_cut = 0
        for position in range(stop):
            move_bin(sides, histogram, order[position], 1)
            found = _allowed_score(sides, limits, direction) if position >= first else NO_SCORE
            if found > best:
                best = found
                best_cut = 2 * position
        if missing >= 0:
            move_bin(sides, histogram, order[-1], 1)
        elif sides.criterion != ABSOLUTE_ERROR:  # Sums can move back all at once.
            for k in range(len(sides.left)):
                sides.left[k] = 0
            return best, best_cut
        for position in range(stop - 1, -1, -1):
            if missing >= 0 and position >= first:
                found = _allowed_score(sides, limits, direction)
                if found > best or (found == best and 2 * position + 1 < best_cut):
                    best = found
                    best_cut = 2 * position + 1
            move_bin(sides, histogram, order[position], -1)
        if missing >= 0:
            move_bin(sides, histogram, order[-1], -1)
        return best, best_cut

    @inline
    def move(self, at: int, sign: int) -> None:
        move_bin(self.sides, self.histogram, at, sign)

    @inline
    def score(self) -> float:
        return _allowed_score(self.sides, self.limits, int64(0))

    @inline
    def is_sorting_exact(self) -> bool:
        return False

    @inline
    def n_sort_keys(self) -> int:
        return len(self.sides.total) - FIRST_COLUMN

    @inline
    def sort_key(self, at: int, k: int) -> float:
        """A category's median of output ``k``, or its mean of column ``k``."""
        if self.sides.criterion != ABSOLUTE_ERROR:
            return self.sums[at, FIRST_COLUMN + k] / max(self.sums[at, WEIGHT], 1)
        median = 0.0
        for sign in (1, -1):
            self.move(at, sign)
            median = medians.median(self.sides.medians, LEFT, k) if sign > 0 else median
        return median

    @inline
    def rate_categories(self, params: SplitParams) -> float:
        sides, limits, _, order, sums, scratch = self
        return rate_categories(params, sides, limits.noise, sums, order, scratch.keys)

    @inline
    def corrected(self, score: float, share: float) -> float:
        no_gain = own_score(self.sides)
        return no_gain + share * (score - no_gain)

    @inline
    def missing_goes_left(self, left: np.ndarray) -> bool:
        return 2 * left[WEIGHT] > self.sides.total[WEIGHT]


@inline
def _allowed_score(sides: Sides, limits: NodeLimits, direction: int) -> float:
    """Only the medians of a single output can have a ``direction``."""
    rows = min(sides.left[COUNT], sides.total[COUNT] - sides.left[COUNT])
    weight = min(sides.left[WEIGHT], sides.total[WEIGHT] - sides.left[WEIGHT])
    if not is_large_enough(rows, weight, limits.min_rows, limits.min_weight):
        return NO_SCORE
    if direction:
        rise = medians.median(sides.medians, RIGHT, 0) - medians.median(sides.medians, LEFT, 0)
        if rise * direction < 0:
            return NO_SCORE
    return score(sides)
