"""The best way to split one node on one feature.

Each search writes ``column.branches`` and returns the number of branches, or 0 if the limits
allow no split. The earliest candidate wins a tie.
"""

import numpy as np

from gputree.growth.multiway.impurity import (
    DISTANCE,
    MAX_CUT_CANDIDATES,
    TIE,
    Column,
    MultiwayParams,
    MultiwayScratch,
    add,
    is_enough,
    set_difference,
    weight_of,
    weighted_impurity,
)
from gputree.growth.params import MULTIWAY, NUMERIC_IMPURITIES, ONE_VS_REST
from gputree.kernels.numba.jit import inline, kernel, routine
from gputree.kernels.rules.arithmetic import below, random_bits, unit_interval
from gputree.kernels.rules.splits import ALL_SUBSETS_UP_TO, category_key, random_point


@routine
def _impurity_of_children(
    params: MultiwayParams, scratch: MultiwayScratch, left: np.ndarray
) -> float:
    set_difference(scratch.right, scratch.total, left)
    if not (is_enough(params, left) and is_enough(params, scratch.right)):
        return np.inf
    weight = weight_of(params, scratch.total)
    on_left = weighted_impurity(params, left, weight)
    return on_left + weighted_impurity(params, scratch.right, weight)


@routine
def _best_prefix(
    params: MultiwayParams,
    column: Column,
    scratch: MultiwayScratch,
    first: int,
    stop: int,
    with_missing: bool,
) -> tuple[float, int]:
    """The cheapest of the prefixes of ``scratch.order`` that end at ``first..stop - 1``."""
    scratch.left[:] = 0
    if with_missing:
        add(scratch.left, column.stats[column.n_real])
    best = np.inf
    best_end = -1
    for end in range(stop):
        add(scratch.left, column.stats[scratch.order[end]])
        if end >= first:
            found = _impurity_of_children(params, scratch, scratch.left)
            if found < best - TIE:
                best = found
                best_end = end
    return best, best_end


@inline
def _send_left(column: Column, chosen: np.ndarray) -> None:
    column.branches[:] = 1
    for i in chosen:
        column.branches[i] = 0


@routine
def _random_end(column: Column, bin_centres: np.ndarray, bits: int) -> int:
    """The last bin up to a uniform point between the node's least and greatest values."""
    last = max(column.n_real - 1, 0)
    point = random_point(bin_centres[column.bins[0]], bin_centres[column.bins[last]], bits)
    end = 0
    while end + 1 < last and bin_centres[column.bins[end + 1]] <= point:
        end += 1
    return end


@routine
def binary_cut(
    params: MultiwayParams,
    column: Column,
    scratch: MultiwayScratch,
    bin_centres: np.ndarray,
    bits: int,
) -> int:
    """The best single threshold. Missing values go to the side that gives more gain."""
    n = len(column.bins)
    first = 0
    stop = len(column.bins) - 1
    for i in range(n):
        scratch.order[i] = i
    if params.random_cuts:
        first = _random_end(column, bin_centres, bits)
        stop = first + 1
    best = np.inf
    best_end = -1
    missing_left = False
    for side in range(1 + n - column.n_real):
        ends = min(stop, column.n_real - side)
        found, end = _best_prefix(params, column, scratch, first, ends, side == 1)
        if found < best - TIE or (0 <= end < best_end and found <= best + TIE):
            best = found
            best_end = end
            missing_left = side == 1
    _send_left(column, scratch.order[: best_end + 1])
    if missing_left:
        column.branches[n - 1] = 0
    return 2 if best_end >= 0 else 0


@kernel
def interval_cuts(
    params: MultiwayParams,
    column: Column,
    scratch: MultiwayScratch,
    bin_centres: np.ndarray,
    bits: int,
) -> int:
    """The best intervals, by dynamic programming, and a branch for missing values.

    With over MAX_CUT_CANDIDATES bins, the candidates are evenly spaced cuts and the best binary
    cut. If the limits allow no such split, the binary cut is kept.
    """
    n_binary = binary_cut(params, column, scratch, bin_centres, bits)
    n_real = column.n_real
    has_missing = len(column.bins) - n_real
    most = min(params.n_intervals, params.max_branches - has_missing, n_real, MAX_CUT_CANDIDATES)
    if most < 2 or (has_missing and not is_enough(params, column.stats[n_real])):
        return n_binary

    stops = scratch.order  # Candidate cut j has ``sums[j]`` on its left.
    sums = scratch.parts
    n = 0
    is_stop = np.zeros(n_real + 1, np.bool_)
    for i in range(1, n_real):
        spaced = i * MAX_CUT_CANDIDATES // n_real != (i - 1) * MAX_CUT_CANDIDATES // n_real
        is_stop[i] = column.branches[i] != column.branches[i - 1]
        is_stop[i] |= spaced and not params.random_cuts
    for cut in range(most - 2 if params.random_cuts else 0):
        is_stop[_random_end(column, bin_centres, random_bits(bits, cut)) + 1] = True
    is_stop[n_real] = True
    stops[0] = 0
    sums[:2] = 0
    for i in range(1, n_real + 1):
        add(sums[n + 1], column.stats[i - 1])
        if is_stop[i]:
            stops[n + 1] = i
            n = n + 1
            set_difference(sums[n + 1], sums[n], sums[0])

    # least[k, j] is the cost of k intervals up to stop j, the last of which starts at starts[k, j].
    least = np.full((most + 1, n + 1), np.inf)
    starts = np.zeros((most + 1, n + 1), np.int64)
    least[0, 0] = 0.0
    weight = weight_of(params, scratch.total)
    for j in range(1, n + 1):
        for i in range(j):
            set_difference(scratch.left, sums[j], sums[i])
            if is_enough(params, scratch.left):
                added = weighted_impurity(params, scratch.left, weight)
                for k in range(1, min(most, i + 1) + 1):
                    if least[k - 1, i] + added < least[k, j] - TIE:
                        least[k, j] = least[k - 1, i] + added
                        starts[k, j] = i
    n_intervals = 2 - has_missing
    for k in range(2, most + 1):
        n_intervals = k if least[k, n] < least[n_intervals, n] - TIE else n_intervals
    if least[n_intervals, n] == np.inf:
        return n_binary
    column.branches[n_real:] = n_intervals
    for k in range(n_intervals, 0, -1):
        column.branches[stops[starts[k, n]] : stops[n]] = k - 1
        n = starts[k, n]
    return n_intervals + has_missing


@routine
def _branch_each(params: MultiwayParams, column: Column) -> int:
    for i in range(len(column.bins)):
        column.branches[i] = i
        if i == params.max_branches or not is_enough(params, column.stats[i]):
            return 0
    return len(column.bins)


@routine
def _one_against_rest(
    params: MultiwayParams, column: Column, scratch: MultiwayScratch, bits: int
) -> int:
    n = len(column.bins)
    best = np.inf
    first = below(bits, n) if params.random_cuts else 0
    for i in range(first, first + 1 if params.random_cuts else n):
        found = _impurity_of_children(params, scratch, column.stats[i])
        if found < best - TIE:
            best = found
            scratch.order[0] = i
    if best == np.inf:
        return 0
    _send_left(column, scratch.order[:1])
    return 2


@routine
def _every_subset(params: MultiwayParams, column: Column, scratch: MultiwayScratch) -> int:
    n = len(column.bins)
    best = np.inf
    best_mask = 0
    for mask in range(1, 1 << (n - 1)):
        scratch.left[:] = 0
        for i in range(n - 1):
            if mask >> i & 1:
                add(scratch.left, column.stats[i])
        found = _impurity_of_children(params, scratch, scratch.left)
        if found < best - TIE:
            best = found
            best_mask = mask
    for i in range(n):
        column.branches[i] = 1 - (best_mask >> i & 1)
    return 2 if best_mask else 0


@kernel
def split_categories(
    params: MultiwayParams, column: Column, scratch: MultiwayScratch, bits: int
) -> int:
    """Missing counts as a category. Subsets are searched as by the back ends."""
    if params.categorical_split == MULTIWAY:
        return _branch_each(params, column)
    if params.categorical_split == ONE_VS_REST:
        return _one_against_rest(params, column, scratch, bits)
    n, width = column.stats.shape
    one_order = params.impurity in NUMERIC_IMPURITIES or width == 3 or params.random_cuts
    if not one_order and column.n_real <= ALL_SUBSETS_UP_TO:
        return _every_subset(params, column, scratch)
    first = below(bits, n - 1) if params.random_cuts else 0
    stop = first + 1 if params.random_cuts else n - 1
    keys = np.empty(n)
    best = np.inf
    for stat in range(width - 1 if one_order else 1, width):
        stat = DISTANCE if params.impurity in NUMERIC_IMPURITIES else stat
        for i in range(n):
            keys[i] = category_key(column.stats[i, stat], weight_of(params, column.stats[i]), 0.0)
            if params.random_cuts:
                keys[i] = unit_interval(random_bits(bits, column.bins[i]))
        for i, at in enumerate(np.argsort(keys, kind="mergesort")):
            scratch.order[i] = at
        found, end = _best_prefix(params, column, scratch, first, stop, False)
        if found < best - TIE:
            best = found
            _send_left(column, scratch.order[: end + 1])
    return 2 if best < np.inf else 0
