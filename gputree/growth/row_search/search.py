"""The best split of each node, from its rows.

The candidates and the rules for ties are those of ``kernels/cpu/search/scan.py``. A split sends a
prefix of an order of the node's occupied bins left: cut ``2 p`` sends positions 0 to p, and cut
``2 p + 1`` sends a numeric feature's missing rows with them.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.growth.row_search.noise import node_noise, rate_categories
from gputree.growth.row_search.sides import (
    ABSOLUTE,
    FIRST_COLUMN,
    NO_SCORE,
    Histogram,
    Sides,
    Targets,
    add_row,
    gain_of,
    is_pure,
    keeps_order,
    move_bin,
    new_sides,
    own_score,
    score,
    sort_key,
    width_of,
)
from gputree.kernels.cpu.search.scan import random_bin, write_set
from gputree.kernels.cpu.search.sort_bins import sort_bins, sort_by_levels
from gputree.kernels.layouts import COUNT, WEIGHT, SplitInfo, SplitParams
from gputree.kernels.numba.intrinsics import choose, trailing_zeros
from gputree.kernels.numba.jit import Record, inline, long_kernel, routine
from gputree.kernels.rules.arithmetic import FIRST_CUT, below, random_bits, unit_interval
from gputree.kernels.rules.categories import MAX_LEVELS, is_corrected
from gputree.kernels.rules.constraints import direction_of
from gputree.kernels.rules.splits import ALL_SUBSETS_UP_TO, feature_at_rank, is_large_enough

_NO_MISSING = np.False_  # Among categories, missing values are one more category.


class Columns(NamedTuple):
    """The binned table on the host. The fields are those of ``BinnedData``."""

    by_column: np.ndarray
    n_bins: np.ndarray
    categorical: np.ndarray
    bin_centres: np.ndarray


class NodeRows(NamedTuple):
    """The rows of some nodes, end to end."""

    bounds: np.ndarray  # int64 [nodes + 1]
    indices: np.ndarray  # uint32
    weights: np.ndarray  # int64


class _Scratch(NamedTuple):
    histogram: Histogram
    marks: np.ndarray  # uint64: a bit for each occupied bin
    order: np.ndarray  # uint32 [bins]: the occupied bins
    keys: np.ndarray  # float64 [bins]: what categories are sorted by
    short_keys: np.ndarray  # int32 [bins]: for ``sort_bins``
    level_starts: np.ndarray  # int32 [MAX_LEVELS]: for ``sort_by_levels``


class _Limits(NamedTuple):
    min_rows: int
    min_weight: int
    direction: int  # of a monotonic constraint


@long_kernel
def search_nodes(
    table: Columns,
    targets: Targets,
    params: SplitParams,
    features: np.ndarray,
    nodes: np.ndarray,
    node_rows: NodeRows,
    found: SplitInfo,
) -> None:
    """Write the best split of each node to ``found``, with its left side's count and weight."""
    length = table.bin_centres.shape[1]
    histogram = Histogram(
        np.zeros((length, width_of(targets)), np.int64),
        np.zeros(length, np.int64),
        np.empty(len(node_rows.indices), np.int64),
    )
    marks = np.zeros(length // 64 + 1, np.uint64)
    order = np.empty(length, np.uint32)
    sorting = np.empty(length), np.empty(length, np.int32), np.empty(MAX_LEVELS, np.int32)
    scratch = _Scratch(histogram, marks, order, *sorting)
    for i in range(len(nodes)):
        found.splits[i].feature = -1
        own = slice(node_rows.bounds[i], node_rows.bounds[i + 1])
        rows = node_rows.indices[own]
        if not is_pure(targets, rows):
            sides = new_sides(targets, rows, node_rows.weights[own])
            best = found.splits[i], found.left[i], found.sets[i]
            candidates = features[nodes[i].tree]
            _search_node(table, params, candidates, nodes[i], rows, sides, scratch, best)


@routine
def _search_node(
    table: Columns,
    params: SplitParams,
    candidates: np.ndarray,
    node: Record,
    rows: np.ndarray,
    sides: Sides,
    scratch: _Scratch,
    best: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Search one batch of ``max_features`` features after another, until one has a split."""
    split = best[0]
    best_score = NO_SCORE
    noise = node_noise(params, sides) if params.max_exhaustive else 0.0
    for rank in range(len(candidates)):
        if split.feature >= 0 and rank % params.max_features == 0:
            break
        place = feature_at_rank(params.shuffle_features, node.key, rank, len(candidates))
        feature = int64(candidates[place])
        bits = random_bits(node.key, FIRST_CUT + feature)
        drawn_bin = int64(-1)
        if params.random_cuts and not table.categorical[feature]:
            drawn_bin = _draw_bin(table, feature, rows, bits)
        n = _fill_histogram(table, feature, rows, drawn_bin, sides, scratch)
        if n > 1:
            if is_corrected(params, table.categorical[feature], table.n_bins[feature]):
                cut_score, cut = _search_corrected(params, node, noise, bits, sides, scratch, n)
            else:
                cut_score, cut = _search_feature(
                    table, params, node, feature, bits, sides, scratch, n
                )
            if cut_score > best_score:
                best_score = cut_score
                _write_split(table, feature, sides, scratch, n, cut, best)
        for at in scratch.order[:n]:
            for k in range(len(sides.total)):
                scratch.histogram.sums[at, k] = 0
            scratch.histogram.last_rows[at] = 0
    if split.feature >= 0:
        split.gain = gain_of(sides, best_score)


@inline
def _draw_bin(table: Columns, feature: int, rows: np.ndarray, bits: int) -> int:
    """The last bin on the left of a random cut, or -1 if the rows have fewer than two values."""
    bins = table.by_column[feature]
    missing = int64(table.n_bins[feature])
    low = missing
    high = int64(-1)
    for row in rows:
        at = int64(bins[row])
        low = min(low, at)
        high = max(high, choose(at == missing, int64(-1), at))
    return random_bin(table.bin_centres[feature], low, high, bits) if low < high else int64(-1)


@inline
def _fill_histogram(
    table: Columns, feature: int, rows: np.ndarray, drawn_bin: int, sides: Sides, scratch: _Scratch
) -> int:
    """Add up the rows by bin. List the occupied bins in ascending order, and count them.

    Under a random cut, each row counts in the bin next to the cut on its side, so that the search
    meets no other cut.
    """
    histogram = scratch.histogram
    bins = table.by_column[feature]
    missing = int64(table.n_bins[feature])
    for i in range(len(rows)):
        own = int64(bins[rows[i]])
        if drawn_bin >= 0 and own != missing:
            own = drawn_bin + (own > drawn_bin)
        at = uint64(own)
        scratch.marks[at >> uint64(6)] |= uint64(1) << (at & uint64(63))
        add_row(sides, i, histogram.sums[at])
        if sides.criterion == ABSOLUTE:
            histogram.earlier_rows[i] = histogram.last_rows[at]
            histogram.last_rows[at] = i + 1
    n = 0
    for word in range(len(scratch.marks)):
        while scratch.marks[word]:
            scratch.order[n] = 64 * word + int64(trailing_zeros(scratch.marks[word]))
            scratch.marks[word] &= scratch.marks[word] - uint64(1)
            n += 1
    return n


@inline
def _search_feature(
    table: Columns,
    params: SplitParams,
    node: Record,
    feature: int,
    bits: int,
    sides: Sides,
    scratch: _Scratch,
    n: int,
) -> tuple[float, int]:
    """The best score and its cut. ``bits`` decide a random set of categories."""
    order = scratch.order[:n]
    direction = direction_of(params.constraints, feature)
    limits = _Limits(params.min_samples_leaf, node.min_weight, direction)
    has_missing = order[n - 1] == table.n_bins[feature]
    if not table.categorical[feature]:
        stop = int64(1) if params.random_cuts else n - 1
        return _best_prefix(sides, scratch.histogram, limits, order, int64(0), stop, has_missing)
    if params.random_cuts:
        for at in order:
            scratch.keys[at] = unit_interval(random_bits(bits, at))
        sort_bins(order, scratch.keys, scratch.short_keys)
        first = below(bits, n - 1)
        return _best_prefix(sides, scratch.histogram, limits, order, first, first + 1, _NO_MISSING)
    if n - has_missing <= ALL_SUBSETS_UP_TO:
        return _best_subset(sides, scratch.histogram, limits, order)
    return _best_sorted(sides, scratch, limits, order)


@routine
def _search_corrected(
    params: SplitParams,
    node: Record,
    noise: float,
    bits: int,
    sides: Sides,
    scratch: _Scratch,
    n: int,
) -> tuple[float, int]:
    """The better of many categories in the order of their codes, and in that of their means."""
    order = scratch.order[:n]
    histogram = scratch.histogram
    limits = _Limits(params.min_samples_leaf, node.min_weight, int64(0))
    first = int64(below(bits, n - 1)) if params.random_cuts else int64(0)
    stop = first + 1 if params.random_cuts else n - 1
    best, best_cut = _best_prefix(sides, histogram, limits, order, first, stop, _NO_MISSING)
    share = rate_categories(params, sides, noise, histogram.sums, order, scratch.keys)
    if n == 2 or share == 0:
        return best, best_cut
    sort_by_levels(order, scratch.keys, scratch.short_keys, scratch.level_starts)
    found, cut = _best_prefix(sides, histogram, limits, order, first, stop, _NO_MISSING)
    no_gain = own_score(sides)
    corrected = no_gain + share * (found - no_gain)
    if corrected > best:
        return corrected, cut
    for i in range(n):
        order[i] = scratch.short_keys[i]
    return best, best_cut


@inline
def _allowed_score(sides: Sides, limits: _Limits) -> float:
    rows = min(sides.left[COUNT], sides.total[COUNT] - sides.left[COUNT])
    weight = min(sides.left[WEIGHT], sides.total[WEIGHT] - sides.left[WEIGHT])
    if not is_large_enough(rows, weight, limits.min_rows, limits.min_weight):
        return NO_SCORE
    return score(sides) if keeps_order(sides, limits.direction) else NO_SCORE


@routine
def _best_prefix(
    sides: Sides,
    histogram: Histogram,
    limits: _Limits,
    order: np.ndarray,
    first: int,
    stop: int,
    has_missing: bool,
) -> tuple[float, int]:
    """The best cut at positions ``first..stop - 1``. Any missing bin is the last in ``order``.

    The bins move left one by one. Then the missing bin joins them, and they move back.
    """
    best = NO_SCORE
    best_cut = 0
    for position in range(stop):
        move_bin(sides, histogram, order[position], 1)
        found = _allowed_score(sides, limits) if position >= first else NO_SCORE
        if found > best:
            best = found
            best_cut = 2 * position
    if has_missing:
        move_bin(sides, histogram, order[-1], 1)
    elif sides.criterion != ABSOLUTE:  # Sums can move back all at once.
        for k in range(len(sides.left)):
            sides.left[k] = 0
        return best, best_cut
    for position in range(stop - 1, -1, -1):
        if has_missing and position >= first:
            found = _allowed_score(sides, limits)
            if found > best or (found == best and 2 * position + 1 < best_cut):
                best = found
                best_cut = 2 * position + 1
        move_bin(sides, histogram, order[position], -1)
    if has_missing:
        move_bin(sides, histogram, order[-1], -1)
    return best, best_cut


@routine
def _best_subset(
    sides: Sides, histogram: Histogram, limits: _Limits, order: np.ndarray
) -> tuple[float, int]:
    """Try every subset that leaves the last bin on the right, and put the best first in ``order``.

    In the order of a Gray code, each subset differs from the one before in a single bin.
    """
    best = NO_SCORE
    best_mask = 0
    mask = 0
    for step in range(1, 1 << (len(order) - 1)):
        i = int64(trailing_zeros(uint64(step)))
        mask ^= 1 << i
        move_bin(sides, histogram, order[i], 1 if mask >> i & 1 else -1)
        found = _allowed_score(sides, limits)
        if found > best or (found == best and mask < best_mask):
            best = found
            best_mask = mask
    move_bin(sides, histogram, order[-2], -1)  # The code ends with that bin alone.
    n_left = 0
    for i in range(len(order) - 1):
        if best_mask >> i & 1:
            order[n_left], order[i] = order[i], order[n_left]
            n_left += 1
    return best, 2 * (n_left - 1)


@routine
def _best_sorted(
    sides: Sides, scratch: _Scratch, limits: _Limits, order: np.ndarray
) -> tuple[float, int]:
    """Sort the categories by each output or class in turn, and leave them in the best order."""
    best = NO_SCORE
    best_cut = 0
    best_key = int64(0)
    for k in range(len(sides.total) - FIRST_COLUMN):
        _sort_categories(sides, scratch, order, k)
        found, cut = _best_prefix(
            sides, scratch.histogram, limits, order, int64(0), len(order) - 1, _NO_MISSING
        )
        if found > best:
            best = found
            best_cut = cut
            best_key = k
    _sort_categories(sides, scratch, order, best_key)
    return best, best_cut


@routine
def _sort_categories(sides: Sides, scratch: _Scratch, order: np.ndarray, k: int) -> None:
    for at in order:
        scratch.keys[at] = sort_key(sides, scratch.histogram, at, k)
    sort_bins(order, scratch.keys, scratch.short_keys)


@inline
def _write_split(
    table: Columns,
    feature: int,
    sides: Sides,
    scratch: _Scratch,
    n: int,
    cut: int,
    best: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    split, left, members = best
    sums = scratch.histogram.sums
    missing = table.n_bins[feature]
    n_left = (cut >> 1) + 1
    missing_left = cut & 1
    left[COUNT] = missing_left * sums[missing, COUNT]
    left[WEIGHT] = missing_left * sums[missing, WEIGHT]
    for at in scratch.order[:n_left]:
        missing_left |= at == missing
        left[COUNT] += sums[at, COUNT]
        left[WEIGHT] += sums[at, WEIGHT]
    if sums[missing, COUNT] == 0:
        missing_left = int64(2 * left[WEIGHT] > sides.total[WEIGHT])

    split.feature = feature
    split.missing_left = missing_left
    split.threshold_bin = scratch.order[n_left - 1]
    split.next_bin = scratch.order[n_left]
    if table.categorical[feature]:
        write_set(members, missing, scratch.order[:n], n_left, missing_left)
