"""The best split of one node on one feature, from that feature's histogram.

Every kind of split is a prefix of an order of the node's occupied bins: ascending for a numeric
feature, and sorted, shuffled or picked for a categorical one. Cut ``2 p`` sends positions 0 to p
left; cut ``2 p + 1`` sends a numeric feature's missing rows with them. The lowest cut wins a tie.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.arithmetic import FIRST_CUT, below, random_bits, unit_interval
from gputree.kernels.cpu.entries import Table
from gputree.kernels.cpu.scores import (
    NO_SCORE,
    gain_of,
    gini_term,
    information,
    newton_score,
    variance_score,
    weight_of,
    x_log_x,
)
from gputree.kernels.intrinsics import choose
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import (
    ALL_SUBSETS_UP_TO,
    ENTROPY,
    NEWTON,
    ROWS,
    TWO_CLASS_GINI,
    VALUE,
    WEIGHT,
    Rules,
)


class Search(NamedTuple):
    """One thread's working memory."""

    order: np.ndarray  # uint32 [cells]: the occupied bins
    keys: np.ndarray  # float64 [cells]: what categories are sorted by
    classes: np.ndarray  # uint32 [width]: the places in a cell of the classes that the node has
    running: np.ndarray  # int64 [width]: the left child's cell during a scan


class Parent(NamedTuple):
    """What a scan needs to know of the node."""

    criterion: int
    rows: int
    weight: int
    value: int
    n_classes: int  # present
    information: float
    min_rows: int
    min_weight: int
    l2: float


@kernel
def new_search(n_cells: int, width: int) -> Search:
    order, classes = np.empty(n_cells, np.uint32), np.empty(width, np.uint32)
    return Search(order, np.empty(n_cells), classes, np.empty(width, np.int64))


@inline
def describe(rules: Rules, node: Record, total: np.ndarray, classes: np.ndarray) -> Parent:
    weight, value, n_classes, nats = weight_of(rules.criterion, total), 0, 0, 0.0
    if rules.criterion >= TWO_CLASS_GINI:
        value = total[VALUE]
    else:
        for k in range(1, len(total)):
            classes[n_classes] = k
            n_classes += total[k] > 0
        if rules.criterion == ENTROPY:
            nats = information(total, weight)
    limits = rules.min_rows_leaf, node.min_weight, node.l2
    return Parent(rules.criterion, total[ROWS], weight, value, n_classes, nats, *limits)


@inline
def is_allowed(parent: Parent, rows: int, weight: int) -> bool:
    enough_rows = min(rows, parent.rows - rows) >= parent.min_rows
    return enough_rows & (min(weight, parent.weight - weight) >= parent.min_weight)


@inline
def _scan_pairs(
    parent: Parent, cells: np.ndarray, order: np.ndarray, first: int, stop: int, extra: int
) -> tuple[float, int]:
    """The best of positions ``first..stop - 1``, with bin ``extra``, if any, on the left."""
    rows = weight = value = 0
    if extra >= 0:
        rows, weight, value = cells[extra, ROWS], cells[extra, WEIGHT], cells[extra, VALUE]
    best, best_position = NO_SCORE, 0
    for position in range(stop):
        at = order[position]
        rows += cells[at, ROWS]
        weight += cells[at, WEIGHT]
        value += cells[at, VALUE]
        if position >= first and is_allowed(parent, rows, weight):
            if parent.criterion == NEWTON:
                h_right, g_right = float(parent.weight - weight), float(parent.value - value)
                score = newton_score(float(weight), float(value), h_right, g_right, parent.l2)
            else:
                score = variance_score(weight, value, parent.weight, parent.value)
            best_position = choose(score > best, position, best_position)
            best = score if score > best else best
    return best, best_position


@inline
def _add_classes(parent: Parent, search: Search, cells: np.ndarray, at: int) -> int:
    """Add a bin to the running cell, and return its weight."""
    weight = 0
    for i in range(parent.n_classes):
        k = search.classes[i]
        weight += cells[at, k]
        search.running[k] += cells[at, k]
    return weight


@inline
def _class_score(parent: Parent, search: Search, total: np.ndarray, weight: int) -> float:
    left, classes = search.running, search.classes
    if parent.criterion == ENTROPY:
        on_left = on_right = 0.0
        for i in range(parent.n_classes):
            on_left += x_log_x(left[classes[i]])
            on_right += x_log_x(total[classes[i]] - left[classes[i]])
        remaining = (x_log_x(weight) - on_left) + (x_log_x(parent.weight - weight) - on_right)
        return max(parent.information - remaining, 0.0)
    left_weight, right_weight, terms = float(weight), float(parent.weight - weight), 0.0
    for i in range(parent.n_classes):
        terms += gini_term(left[classes[i]], total[classes[i]], left_weight, right_weight)
    return terms / (left_weight * right_weight)


@inline
def _scan(
    parent: Parent,
    search: Search,
    cells: np.ndarray,
    total: np.ndarray,
    positions: tuple[int, int],
    extra: int,
) -> tuple[float, int]:
    first, stop = positions
    if parent.criterion >= TWO_CLASS_GINI:
        return _scan_pairs(parent, cells, search.order, first, stop, extra)
    search.running[:] = 0
    rows = weight = 0
    if extra >= 0:
        rows, weight = cells[extra, ROWS], _add_classes(parent, search, cells, extra)
    best, best_position = NO_SCORE, 0
    for position in range(stop):
        at = search.order[position]
        rows += cells[at, ROWS]
        weight += _add_classes(parent, search, cells, at)
        if position >= first and is_allowed(parent, rows, weight):
            score = _class_score(parent, search, total, weight)
            best_position = choose(score > best, position, best_position)
            best = score if score > best else best
    return best, best_position


@routine
def _sort_bins(order: np.ndarray, keys: np.ndarray) -> None:
    """Shell's sort of bins by their keys, then by their numbers."""
    gap = 1
    while gap < len(order) // 3:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(order)):
            moving, j = order[i], i
            while j >= gap:
                other = order[j - gap]
                if keys[other] < keys[moving] or (keys[other] == keys[moving] and other < moving):
                    break
                order[j] = other
                j -= gap
            order[j] = moving
        gap //= 3


@inline
def _sort_by_share(parent: Parent, search: Search, cells: np.ndarray, n: int, k: int) -> None:
    """Order categories by place ``k`` of their cells, per unit of weight."""
    for at in search.order[:n]:
        weight = weight_of(parent.criterion, cells[at])
        search.keys[at] = float(cells[at, k]) / (float(weight) + parent.l2)
    _sort_bins(search.order[:n], search.keys)


@inline
def _best_subset(
    parent: Parent, search: Search, cells: np.ndarray, total: np.ndarray, n: int
) -> tuple[float, int]:
    """Try every subset that leaves the last bin on the right; the lowest mask wins a tie."""
    order, best, best_mask = search.order, NO_SCORE, 0
    for mask in range(1, 1 << (n - 1)):
        search.running[:] = 0
        rows = weight = 0
        for i in range(n - 1):
            if mask >> i & 1:
                rows += cells[order[i], ROWS]
                weight += _add_classes(parent, search, cells, order[i])
        if is_allowed(parent, rows, weight):
            score = _class_score(parent, search, total, weight)
            if score > best:
                best, best_mask = score, mask
    n_left = 0
    for i in range(n - 1):
        if best_mask >> i & 1:
            order[n_left], order[i] = order[i], order[n_left]
            n_left += 1
    return best, n_left - 1


@routine
def _scan_categories(
    parent: Parent, search: Search, cells: np.ndarray, total: np.ndarray, n: int, n_real: int
) -> tuple[float, int]:
    """Missing counts as a category here. The lowest class wins a tie between classes' orders."""
    paired = parent.criterion >= TWO_CLASS_GINI
    two_classes = len(total) == 3
    if not two_classes and n_real <= ALL_SUBSETS_UP_TO:
        return _best_subset(parent, search, cells, total, n)
    best, best_position, best_place = NO_SCORE, 0, int64(VALUE)
    for i in range(1 if paired or two_classes else parent.n_classes):
        place = int64(VALUE) if two_classes else int64(search.classes[i])
        _sort_by_share(parent, search, cells, n, place)
        score, position = _scan(parent, search, cells, total, (int64(0), n - 1), int64(-1))
        if score > best:
            best, best_position, best_place = score, position, place
    if not two_classes:
        _sort_by_share(parent, search, cells, n, best_place)
    return best, best_position


@inline
def random_bin(centres: np.ndarray, low: int, high: int, bits: int) -> int:
    """The last of bins ``low..high - 1`` whose centre is at most a uniform point between them."""
    share = unit_interval(bits)
    point = centres[low] * (1.0 - share) + centres[high] * share
    n = high - low
    while n > 1:
        half = n >> 1
        low = choose(centres[uint64(low + half)] <= point, low + half, low)
        n -= half
    return low


@inline
def search_feature(
    table: Table,
    rules: Rules,
    parent: Parent,
    search: Search,
    cells: np.ndarray,
    total: np.ndarray,
    n: int,
    feature: int,
    key: int,
) -> tuple[float, int, int]:
    """Score the splits of the ``n`` occupied bins, two or more, that ``search.order`` lists.

    Returns the best score, its cut and, for a random cut, the last bin on the left, or else -1.
    """
    order, missing = search.order, int64(table.n_bins[feature])
    n_real = n - (order[n - 1] == missing)
    categorical = table.categorical[feature]
    if categorical and not rules.random_cuts:
        score, position = _scan_categories(parent, search, cells, total, n, n_real)
        return score, 2 * position, -1

    first, stop, drawn_bin = int64(0), n - 1, int64(-1)
    if rules.random_cuts:
        bits = random_bits(key, FIRST_CUT + feature)
        if categorical:
            for at in order[:n]:
                search.keys[at] = unit_interval(random_bits(bits, at))
            _sort_bins(order[:n], search.keys)
            first = below(bits, n - 1)
        elif n_real > 1:
            low, high = int64(order[0]), int64(order[n_real - 1])
            drawn_bin = random_bin(table.centres[feature], low, high, bits)
            for position in range(1, n_real):
                first += order[position] <= drawn_bin
        stop = first + 1

    best, best_cut = NO_SCORE, 0
    for side in range(1 if categorical or n_real == n else 2):
        positions = (first, min(stop, n_real - 1) if side else stop)
        score, position = _scan(
            parent, search, cells, total, positions, missing if side else int64(-1)
        )
        if score > best or (score == best and 2 * position + side < best_cut):
            best, best_cut = score, 2 * position + side
    return best, best_cut, drawn_bin


@inline
def record(
    table: Table,
    rules: Rules,
    parent: Parent,
    order: np.ndarray,
    cells: np.ndarray,
    feature: int,
    found: tuple[float, int, int],
    out: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Write what ``search_feature`` found as a split, its left cell and its set of bins.

    The split's gain holds the score until ``conclude``.
    """
    score, cut, drawn_bin = found
    split, left, members = out
    n_left, missing = (cut >> 1) + 1, table.n_bins[feature]
    missing_left = cut & 1
    for k in range(len(left)):
        left[k] = cells[missing, k] if missing_left else 0
    for at in order[:n_left]:
        missing_left |= at == missing
        for k in range(len(left)):
            left[k] += cells[at, k]
    if cells[missing, ROWS] == 0:
        if rules.heavier_by_rows:
            missing_left = 2 * left[ROWS] > parent.rows
        else:
            missing_left = 2 * weight_of(rules.criterion, left) > parent.weight

    split.gain, split.feature, split.missing_left = score, feature, missing_left
    if table.categorical[feature]:
        split.low = split.high = 0
        members[:] = 0
        for at in range(missing + 1):  # absent categories go where missing values go
            if missing_left and cells[at, ROWS] == 0:
                members[at >> 5] |= 1 << (at & 31)
        for at in order[:n_left]:
            members[at >> 5] |= 1 << (at & 31)
    elif drawn_bin >= 0:
        split.low, split.high = drawn_bin, drawn_bin + 1
    else:
        split.low, split.high = order[n_left - 1], order[n_left]


@inline
def conclude(parent: Parent, total: np.ndarray, split: Record) -> None:
    """Turn the best score into a gain."""
    if split.feature >= 0:
        split.gain = gain_of(parent.criterion, split.gain, total, parent.weight, parent.l2)
        if split.gain < 0:
            split.feature = -1
