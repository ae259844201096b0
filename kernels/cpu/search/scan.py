"""The best split of one node on one feature, from that feature's histogram.

Every kind of split is a prefix of an order of the node's occupied bins: ascending for a numeric
feature, and sorted, shuffled or picked for a categorical one. Cut ``2 p`` sends positions 0 to p
left; cut ``2 p + 1`` sends a numeric feature's missing rows with them. The lowest cut wins a tie.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.category_scan import search_corrected, search_exhaustively
from gputree.kernels.cpu.search.interface import Scan
from gputree.kernels.cpu.search.sort_bins import sort_bins
from gputree.kernels.cpu.views import BinnedView
from gputree.kernels.layouts import (
    COUNT,
    SplitParams,
)
from gputree.kernels.numba.intrinsics import choose
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.rules.arithmetic import FIRST_CUT, below, random_bits, unit_interval
from gputree.kernels.rules.categories import is_corrected
from gputree.kernels.rules.constraints import direction_of
from gputree.kernels.rules.splits import (
    random_point,
)


@inline
def random_bin(bin_centres: np.ndarray, low: int, high: int, bits: int) -> int:
    """The last of bins ``low..high - 1`` whose centre is at most a uniform point between them."""
    point = random_point(bin_centres[low], bin_centres[high], bits)
    n = high - low
    while n > 1:
        half = n >> 1
        low = choose(bin_centres[uint64(low + half)] <= point, low + half, low)
        n -= half
    return low


@inline
def search_feature(
    scan: Scan, table: BinnedView, params: SplitParams, feature: int, key: int
) -> tuple[float, int, int]:
    """The best score, its cut and, for a random cut, the last bin on the left, or else -1."""
    order = scan.order
    n = len(order)
    missing = int64(table.n_bins[feature])
    n_non_missing = n - (order[n - 1] == missing)
    categorical = table.categorical[feature]
    corrected = is_corrected(params, categorical, missing)
    if categorical and not (corrected or params.random_cuts):
        score, cut = search_exhaustively(scan, n_non_missing)
        return score, cut, -1

    first = int64(0)
    stop = n - 1
    drawn_bin = int64(-1)
    if params.random_cuts:
        bits = random_bits(key, FIRST_CUT + feature)
        if categorical:
            first = int64(below(bits, n - 1))
            if not corrected:
                for at in order:
                    scan.scratch.keys[at] = unit_interval(random_bits(bits, at))
                sort_bins(order, scan.scratch)
        elif n_non_missing > 1:
            low, high = int64(order[0]), int64(order[n_non_missing - 1])
            drawn_bin = random_bin(table.bin_centres[feature], low, high, bits)
            for position in range(1, n_non_missing):
                first += order[position] <= drawn_bin
        stop = first + 1

    if corrected:
        score, cut = search_corrected(scan, params, first, stop)
    else:
        either_side = int64(-1) if categorical or n_non_missing == n else missing
        direction = direction_of(params.constraints, feature)
        score, cut = scan.best_cut(first, stop, either_side, direction)
    return score, cut, drawn_bin


@inline
def write_set(
    members: np.ndarray, missing: int, order: np.ndarray, n_left: int, missing_left: bool
) -> None:
    """The left bins are the first of ``order``. Bins that it lacks go where missing values go."""
    members[:] = 0
    if missing_left:
        members[: missing >> 5] = 0xFFFFFFFF
        members[missing >> 5] = (2 << (missing & 31)) - 1
    for at in order[n_left:] if missing_left else order[:n_left]:
        members[at >> 5] ^= 1 << (at & 31)


@inline
def write_split(
    scan: Scan,
    table: BinnedView,
    feature: int,
    found: tuple[float, int, int],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Write what ``search_feature`` found as a split, its left sums and its set of bins.

    The split's gain holds the score.
    """
    order, histogram = scan.order, scan.sums
    score, cut, drawn_bin = found
    split, left, members = best_split
    n_left = (cut >> 1) + 1
    missing = table.n_bins[feature]
    missing_left = cut & 1
    for k in range(len(left)):
        left[k] = histogram[missing, k] if missing_left else 0
    for at in order[:n_left]:
        missing_left |= at == missing
        for k in range(len(left)):
            left[k] += histogram[at, k]
    if histogram[missing, COUNT] == 0:
        missing_left = scan.missing_goes_left(left)

    split.gain = score
    split.feature = feature
    split.missing_left = missing_left
    if table.categorical[feature]:
        split.threshold_bin = 0
        split.next_bin = 0
        write_set(members, missing, order, n_left, missing_left)
    elif drawn_bin >= 0:
        split.threshold_bin = drawn_bin
        split.next_bin = drawn_bin + 1
    else:
        split.threshold_bin = order[n_left - 1]
        split.next_bin = order[n_left]
