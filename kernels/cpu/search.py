"""The best split of a node inside a subtree, straight from its entries.

Most nodes have far fewer rows than a feature has bins. So a row marks its bin as it adds to it,
and only marked bins are scanned, and cleared for the next node.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.entries import AHEAD, Entries, Table, is_sparse, span
from gputree.kernels.cpu.scan import Parent, Search, record, search_feature
from gputree.kernels.cpu.scores import NO_SCORE
from gputree.kernels.intrinsics import add_pair, float_bits, prefetch, take_marks, trailing_zeros
from gputree.kernels.jit import Record, inline, kernel
from gputree.kernels.layouts import ROWS, TWO_CLASS_GINI, VALUE, WEIGHT, Rules

GROUP = 6  # features in one pass over the entries
_SPARSE = 32
_MARK = 255
_ONE, _HALF, _LOW = uint64(1), uint64(32), uint64(0xFFFFFFFF)


class Desk(NamedTuple):
    """One thread's histograms for a group of features. All are zero between searches."""

    group: np.ndarray  # uint64 [GROUP]: the features
    offsets: np.ndarray  # uint64 [GROUP]: where each one's bins start
    marks: np.ndarray  # uint8 [GROUP, cells padded to 64]
    cells: np.ndarray  # int64 [GROUP, cells, width]
    # For ``search_counts``:
    counts: np.ndarray  # uint64 [GROUP, padded cells]: weight, and above it the weight of class 1
    prefixes: np.ndarray  # uint64 [GROUP * cells]: the left child's counts at each cut
    places: np.ndarray  # uint32, beside it: the cut's place in ``counts``
    scores: np.ndarray  # float64, beside it
    # For ``search_random``:
    columns: np.ndarray  # uint16 [GROUP, entries of the largest subtree]: the node's bins


@kernel
def new_desk(n_cells: int, width: int, n_entries: int) -> Desk:
    padded = (n_cells + 63) // 64 * 64
    return Desk(
        np.empty(GROUP, np.uint64),
        np.empty(GROUP, np.uint64),
        np.zeros((GROUP, padded), np.uint8),
        np.zeros((GROUP, n_cells, width), np.int64),
        np.zeros((GROUP, padded), np.uint64),
        np.zeros(GROUP * n_cells + 8, np.uint64),
        np.empty(GROUP * n_cells + 8, np.uint32),
        np.empty(GROUP * n_cells + 8),
        np.empty((GROUP, n_entries), np.uint16),
    )


@inline
def locate(table: Table, node: Record) -> tuple[np.ndarray, int, int]:
    """The copy of the bins that a node reads, with its steps between rows and features."""
    if is_sparse(table, node.stop - node.start, _SPARSE):
        return table.by_row, uint64(table.row_length), _ONE
    return table.by_column, _ONE, uint64(table.n_rows)


@inline
def note_constant(constant: np.ndarray, feature: int) -> None:
    constant[feature >> uint64(6)] |= _ONE << (feature & uint64(63))


@inline
def is_constant(constant: np.ndarray, feature: int) -> bool:
    return (constant[feature >> uint64(6)] >> (feature & uint64(63))) & _ONE != 0


@inline
def search_cells(
    table: Table,
    rules: Rules,
    entries: Entries,
    node: Record,
    parent: Parent,
    total: np.ndarray,
    n_group: int,
    memory: tuple[Desk, Search, np.ndarray],
    out: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Improve on ``out`` with the first ``n_group`` features on the desk, under any rules."""
    desk, search, constant = memory
    bins, row_step, feature_step = locate(table, node)
    start, stop = span(entries, node)
    marks, cells, offsets, order = desk.marks, desk.cells, desk.offsets, search.order
    for j in range(n_group):
        offsets[j] = desk.group[j] * feature_step
    paired = rules.criterion >= TWO_CLASS_GINI
    for i in range(start, stop):
        prefetch(bins, offsets[0] + entries.rows[i + AHEAD] * row_step)
        row = entries.rows[i] * row_step
        weight, value = entries.statistics[i, 0], entries.statistics[i, 1]
        for j in range(n_group):
            at = uint64(bins[offsets[j] + row])
            marks[j, at] = _MARK
            cell = cells[j, at]
            cell[ROWS] += 1
            if paired:
                add_pair(cell, WEIGHT, weight, value)
            else:
                cell[uint64(1 + value)] += weight

    for j in range(n_group):
        feature, histogram, n = desk.group[j], cells[j], int64(0)
        for word in range(0, table.n_bins[feature] + 1, 64):
            todo = take_marks(marks[j], word)
            while todo:
                order[uint64(n)] = uint64(word) + trailing_zeros(todo)
                todo &= todo - _ONE
                n += 1
        if n == 1:
            note_constant(constant, feature)
        else:
            column = int64(feature)
            best = search_feature(
                table, rules, parent, search, histogram, total, n, column, node.key
            )
            if best[0] > out[0].gain:
                record(table, rules, parent, order, histogram, column, best, out)
        for at in order[:n]:
            histogram[at, ROWS] = 0
            if paired:
                histogram[at, WEIGHT] = histogram[at, VALUE] = 0
            else:
                for k in range(parent.n_classes):
                    histogram[at, search.classes[k]] = 0


@inline
def can_count(table: Table, rules: Rules, node: Record, total: np.ndarray) -> bool:
    """Whether ``search_counts`` serves a subtree, missing values apart: the default forest's case.

    Under this weight, float64 holds the products of counts exactly, as ``variance_score`` does.
    """
    plain = rules.min_rows_leaf == 1 and node.min_weight == 1 and not rules.random_cuts
    for categorical in table.categorical:
        plain &= not categorical
    return plain and rules.criterion == TWO_CLASS_GINI and total[WEIGHT] < 1 << 26


@inline
def search_counts(
    table: Table,
    entries: Entries,
    node: Record,
    total: np.ndarray,
    n_group: int,
    memory: tuple[Desk, Search, np.ndarray],
    out: tuple[Record, np.ndarray, np.ndarray],
) -> bool:
    """``search_cells`` with both counts in one word, and the group's cuts scored in one loop.

    It leaves the left cell's rows unset. If it meets a missing value, it changes nothing and
    returns False.
    """
    desk, _, constant = memory
    bins, row_step, feature_step = locate(table, node)
    start, stop = span(entries, node)
    marks, counts, offsets = desk.marks, desk.counts, desk.offsets
    for j in range(n_group):
        offsets[j] = desk.group[j] * feature_step
    for i in range(start, stop):
        prefetch(bins, offsets[0] + entries.rows[i + AHEAD] * row_step)
        row = entries.rows[i] * row_step
        both = uint64(entries.statistics[i, 0]) | uint64(entries.statistics[i, 1]) << _HALF
        for j in range(n_group):
            at = uint64(bins[offsets[j] + row])
            marks[j, at] = _MARK
            counts[j, at] += both

    n, complete = uint64(0), True
    for j in range(n_group):
        feature, first, left = desk.group[j], n, uint64(0)
        complete &= counts[j, uint64(table.n_bins[feature])] == 0
        for word in range(0, table.n_bins[feature] + 1, 64):
            todo = take_marks(marks[j], word)
            while todo:
                at = uint64(word) + trailing_zeros(todo)
                todo &= todo - _ONE
                left += counts[j, at]
                counts[j, at] = 0
                desk.prefixes[n], desk.places[n] = left, uint64(j << 16) | at
                n += _ONE
        if n == first + _ONE:
            note_constant(constant, feature)
    if complete:
        _record_best(desk, n, total, out)
    return complete


@inline
def _record_best(
    desk: Desk, n: int, total: np.ndarray, out: tuple[Record, np.ndarray, np.ndarray]
) -> None:
    weight, value, top = float(total[WEIGHT]), float(total[VALUE]), float_bits(NO_SCORE)
    for i in range(n):
        left_weight = float(np.int32(desk.prefixes[i] & _LOW))
        left_value = float(np.int32(desk.prefixes[i] >> _HALF))
        excess = left_value * weight - value * left_weight
        spread = left_weight * (weight - left_weight)
        score = excess * excess / spread if spread > 0 else NO_SCORE
        desk.scores[i] = score
        top = max(top, float_bits(score))  # as integers, which lets the loop be vectorised
    split, left, _ = out
    if top > float_bits(split.gain):
        best = uint64(0)
        while float_bits(desk.scores[best]) != top:
            best += _ONE
        left[WEIGHT], left[VALUE] = desk.prefixes[best] & _LOW, desk.prefixes[best] >> _HALF
        split.gain, split.feature = desk.scores[best], desk.group[desk.places[best] >> 16]
        split.low, split.high = desk.places[best] & 0xFFFF, desk.places[best + _ONE] & 0xFFFF
        split.missing_left = 2 * left[WEIGHT] > total[WEIGHT]
