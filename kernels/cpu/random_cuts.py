"""Random cuts inside a subtree. One cut needs no histogram: only a range, and one sum."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.arithmetic import FIRST_CUT, random_bits
from gputree.kernels.cpu.entries import AHEAD, Entries, Table, span
from gputree.kernels.cpu.scan import Parent, is_allowed, random_bin
from gputree.kernels.cpu.scores import variance_score
from gputree.kernels.cpu.search import Desk, locate, note_constant
from gputree.kernels.intrinsics import prefetch
from gputree.kernels.jit import Record, inline, routine
from gputree.kernels.layouts import TWO_CLASS_GINI, VALUE, WEIGHT, Rules


@inline
def can_cut(table: Table, rules: Rules) -> bool:
    """Whether ``search_random`` serves a subtree, missing values apart."""
    serves = rules.random_cuts and rules.criterion >= TWO_CLASS_GINI
    for categorical in table.categorical:
        serves &= not categorical
    return serves


@routine
def search_random(
    table: Table,
    entries: Entries,
    node: Record,
    parent: Parent,
    n_group: int,
    memory: tuple[Desk, np.ndarray],
    out: tuple[Record, np.ndarray, np.ndarray],
) -> bool:
    """``search_cells`` for random cuts. Like ``search_counts``, it gives up at a missing value."""
    (desk, constant), (split, left, _) = memory, out
    bins, row_step, feature_step = locate(table, node)
    start, stop = span(entries, node)
    rows, statistics, n = entries.rows[start:], entries.statistics[start:stop], stop - start
    cuts = desk.places
    for j in range(n_group):
        feature, column = desk.group[j], desk.columns[j]
        source = bins[feature * feature_step :]
        low, high = uint64(1 << 16), uint64(0)
        for i in range(n):
            prefetch(source, rows[i + AHEAD] * row_step)
            at = uint64(source[rows[i] * row_step])
            column[i], low, high = at, min(low, at), max(high, at)
        if int64(high) == table.n_bins[feature] and low < high:
            return False
        cuts[2 * j], cuts[2 * j + 1] = low, high

    for j in range(n_group):
        feature, column = int64(desk.group[j]), desk.columns[j]
        first, last = int64(cuts[2 * j]), int64(cuts[2 * j + 1])
        if first == last:
            note_constant(constant, desk.group[j])
            continue
        bits = random_bits(node.key, FIRST_CUT + feature)
        cut = random_bin(table.centres[feature], first, last, bits)
        n_left = weight = value = int64(0)
        for i in range(n):
            mask = (int64(column[i]) - cut - 1) >> 63
            n_left -= mask
            weight += statistics[i, 0] & mask
            value += statistics[i, 1] & mask
        if is_allowed(parent, n_left, weight):
            score = variance_score(weight, value, parent.weight, parent.value)
            if score > split.gain:
                split.gain, split.feature, split.low, split.high = score, feature, cut, cut + 1
                left[WEIGHT], left[VALUE], split.missing_left = (
                    weight,
                    value,
                    2 * weight > parent.weight,
                )
    return True
