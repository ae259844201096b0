"""The best way to split one node on one feature.

Each search writes ``column.branches`` and returns the number of branches, or 0 if the limits
allow no split. The earliest candidate wins a tie.
"""

import numpy as np

from gputree.growth.recipe import MULTIWAY, ONE_VS_REST, VARIANCE
from gputree.growth.textbook.cells import (
    DISTANCE,
    MOST_STOPS,
    TIE,
    Column,
    Desk,
    Terms,
    add,
    cost,
    is_enough,
    set_difference,
    weight_of,
)
from gputree.kernels.arithmetic import below, random_bits, unit_interval
from gputree.kernels.jit import inline, kernel, routine
from gputree.kernels.layouts import ALL_SUBSETS_UP_TO


@routine
def _cost_of_two(terms: Terms, desk: Desk, left: np.ndarray) -> float:
    set_difference(desk.right, desk.total, left)
    if not (is_enough(terms, left) and is_enough(terms, desk.right)):
        return np.inf
    weight = weight_of(terms, desk.total)
    return cost(terms, left, weight) + cost(terms, desk.right, weight)


@routine
def _best_prefix(
    terms: Terms, column: Column, desk: Desk, first: int, stop: int, with_missing: bool
) -> tuple[float, int]:
    """The cheapest of the prefixes of ``desk.order`` that end at ``first..stop - 1``."""
    desk.left[:] = 0
    if with_missing:
        add(desk.left, column.cells[column.n_real])
    best, best_end = np.inf, -1
    for end in range(stop):
        add(desk.left, column.cells[desk.order[end]])
        if end >= first:
            found = _cost_of_two(terms, desk, desk.left)
            if found < best - TIE:
                best, best_end = found, end
    return best, best_end


@inline
def _send_left(column: Column, chosen: np.ndarray) -> None:
    column.branches[:] = 1
    for i in chosen:
        column.branches[i] = 0


@routine
def _random_end(column: Column, centres: np.ndarray, bits: int) -> int:
    """The last bin up to a uniform point between the node's least and greatest values."""
    share, last = unit_interval(bits), max(column.n_real - 1, 0)
    point = centres[column.bins[0]] * (1.0 - share) + centres[column.bins[last]] * share
    end = 0
    while end + 1 < last and centres[column.bins[end + 1]] <= point:
        end += 1
    return end


@routine
def binary_cut(terms: Terms, column: Column, desk: Desk, centres: np.ndarray, bits: int) -> int:
    """Missing values take the side of more gain."""
    n, first, stop = len(column.bins), 0, len(column.bins) - 1
    for i in range(n):
        desk.order[i] = i
    if terms.random_cuts:
        first = _random_end(column, centres, bits)
        stop = first + 1
    best, best_end, missing_left = np.inf, -1, False
    for side in range(1 + n - column.n_real):
        ends = min(stop, column.n_real - side)
        found, end = _best_prefix(terms, column, desk, first, ends, side == 1)
        if found < best - TIE or (0 <= end < best_end and found <= best + TIE):
            best, best_end, missing_left = found, end, side == 1
    _send_left(column, desk.order[: best_end + 1])
    if missing_left:
        column.branches[n - 1] = 0
    return 2 if best_end >= 0 else 0


@kernel
def interval_cuts(terms: Terms, column: Column, desk: Desk, centres: np.ndarray, bits: int) -> int:
    """The best intervals, by dynamic programming, and a branch for missing values.

    Among over MOST_STOPS bins, the candidates are evenly spaced cuts and the best binary one.
    Where the limits allow no such split, the binary cut stands.
    """
    n_binary, n_real = binary_cut(terms, column, desk, centres, bits), column.n_real
    has_missing = len(column.bins) - n_real
    most = min(terms.n_intervals, terms.max_branches - has_missing, n_real, MOST_STOPS)
    if most < 2 or (has_missing and not is_enough(terms, column.cells[n_real])):
        return n_binary

    stops, sums, n = desk.order, desk.parts, 0  # stop j leaves sums[j] on its left
    is_stop = np.zeros(n_real + 1, np.bool_)
    for i in range(1, n_real):
        spaced = i * MOST_STOPS // n_real != (i - 1) * MOST_STOPS // n_real
        is_stop[i] = column.branches[i] != column.branches[i - 1]
        is_stop[i] |= spaced and not terms.random_cuts
    for cut in range(most - 2 if terms.random_cuts else 0):
        is_stop[_random_end(column, centres, random_bits(bits, cut)) + 1] = True
    is_stop[n_real], stops[0], sums[:2] = True, 0, 0
    for i in range(1, n_real + 1):
        add(sums[n + 1], column.cells[i - 1])
        if is_stop[i]:
            stops[n + 1], n = i, n + 1
            set_difference(sums[n + 1], sums[n], sums[0])

    # least[k, j] is the cost of k intervals up to stop j, the last of which starts at starts[k, j].
    least, starts = np.full((most + 1, n + 1), np.inf), np.zeros((most + 1, n + 1), np.int64)
    least[0, 0], weight = 0.0, weight_of(terms, desk.total)
    for j in range(1, n + 1):
        for i in range(j):
            set_difference(desk.left, sums[j], sums[i])
            if is_enough(terms, desk.left):
                added = cost(terms, desk.left, weight)
                for k in range(1, min(most, i + 1) + 1):
                    if least[k - 1, i] + added < least[k, j] - TIE:
                        least[k, j], starts[k, j] = least[k - 1, i] + added, i
    n_intervals = 2 - has_missing
    for k in range(2, most + 1):
        n_intervals = k if least[k, n] < least[n_intervals, n] - TIE else n_intervals
    if least[n_intervals, n] == np.inf:
        return n_binary
    column.branches[n_real:] = n_intervals
    for k in range(n_intervals, 0, -1):
        column.branches[stops[starts[k, n]] : stops[n]], n = k - 1, starts[k, n]
    return n_intervals + has_missing


@routine
def _branch_each(terms: Terms, column: Column) -> int:
    for i in range(len(column.bins)):
        column.branches[i] = i
        if i == terms.max_branches or not is_enough(terms, column.cells[i]):
            return 0
    return len(column.bins)


@routine
def _one_against_rest(terms: Terms, column: Column, desk: Desk, bits: int) -> int:
    n, best = len(column.bins), np.inf
    first = below(bits, n) if terms.random_cuts else 0
    for i in range(first, first + 1 if terms.random_cuts else n):
        found = _cost_of_two(terms, desk, column.cells[i])
        if found < best - TIE:
            best, desk.order[0] = found, i
    if best == np.inf:
        return 0
    _send_left(column, desk.order[:1])
    return 2


@routine
def _every_subset(terms: Terms, column: Column, desk: Desk) -> int:
    n, best, best_mask = len(column.bins), np.inf, 0
    for mask in range(1, 1 << (n - 1)):
        desk.left[:] = 0
        for i in range(n - 1):
            if mask >> i & 1:
                add(desk.left, column.cells[i])
        found = _cost_of_two(terms, desk, desk.left)
        if found < best - TIE:
            best, best_mask = found, mask
    for i in range(n):
        column.branches[i] = 1 - (best_mask >> i & 1)
    return 2 if best_mask else 0


@kernel
def split_categories(terms: Terms, column: Column, desk: Desk, bits: int) -> int:
    """Missing counts as a category. Subsets are searched as by the back ends."""
    if terms.categorical_split == MULTIWAY:
        return _branch_each(terms, column)
    if terms.categorical_split == ONE_VS_REST:
        return _one_against_rest(terms, column, desk, bits)
    n, width = column.cells.shape
    one_order = terms.impurity >= VARIANCE or width == 3 or terms.random_cuts
    if not one_order and column.n_real <= ALL_SUBSETS_UP_TO:
        return _every_subset(terms, column, desk)
    first = below(bits, n - 1) if terms.random_cuts else 0
    stop, keys, best = first + 1 if terms.random_cuts else n - 1, np.empty(n), np.inf
    for place in range(width - 1 if one_order else 1, width):
        place = DISTANCE if terms.impurity >= VARIANCE else place
        for i in range(n):
            keys[i] = column.cells[i, place] / weight_of(terms, column.cells[i])
            if terms.random_cuts:
                keys[i] = unit_interval(random_bits(bits, column.bins[i]))
        for i, at in enumerate(np.argsort(keys, kind="mergesort")):
            desk.order[i] = at
        found, end = _best_prefix(terms, column, desk, first, stop, False)
        if found < best - TIE:
            best = found
            _send_left(column, desk.order[: end + 1])
    return 2 if best < np.inf else 0
