"""Choosing each node's split among its features."""

from typing import NamedTuple

import numpy as np

from gputree.growth.textbook.cells import (
    NO_GAIN,
    TIE,
    Column,
    Columns,
    Desk,
    Terms,
    add,
    cost,
    split_information,
    sum_branches,
    weight_of,
)
from gputree.growth.textbook.cuts import binary_cut, interval_cuts, split_categories
from gputree.growth.textbook.tallies import Tallies
from gputree.kernels.arithmetic import FEATURE_ORDER, FIRST_CUT, permute, random_bits
from gputree.kernels.jit import inline, kernel, routine

_SOME_GAIN = 1e-12


class Verdicts(NamedTuple):
    """What a search of some nodes found. Gains are per unit of the node's weight."""

    winners: np.ndarray  # int64 [nodes]: a place among the candidate features, or -1
    impurities: np.ndarray  # float64 [nodes]
    gains: np.ndarray  # float64 [nodes, candidates]; NO_GAIN where there is no split
    bits: np.ndarray  # float64, beside it: the split information
    n_branches: np.ndarray  # int64, beside it


def new_verdicts(n_nodes: int, n_candidates: int) -> Verdicts:
    shape = n_nodes, n_candidates
    per_node = np.full(n_nodes, -1), np.zeros(n_nodes)
    return Verdicts(*per_node, np.full(shape, NO_GAIN), np.zeros(shape), np.zeros(shape, np.int64))


@kernel
def column_of(tallies: Tallies, columns: Columns, node: int, j: int) -> Column:
    at = node * len(columns.n_bins) + j
    start, stop = tallies.bounds[at], tallies.bounds[at + 1]
    n_real = stop - start - (tallies.bins[stop - 1] == columns.n_bins[j])
    part = slice(start, stop)
    return Column(tallies.bins[part], tallies.cells[part], tallies.branches[part], n_real)


@inline
def sum_node(terms: Terms, column: Column, desk: Desk) -> int:
    """Fill ``desk.total``, and return its weight."""
    desk.total[:] = 0
    for i in range(len(column.bins)):
        add(desk.total, column.cells[i])
    return weight_of(terms, desk.total)


@routine
def _is_significant(terms: Terms, parts: np.ndarray, total: np.ndarray) -> bool:
    """Pearson's test of branches against the classes present."""
    weight, statistic, n_classes = weight_of(terms, total), 0.0, 0
    for k in range(1, len(total)):
        n_classes += total[k] > 0
        for b in range(len(parts) if total[k] else 0):
            expected = weight_of(terms, parts[b]) * (total[k] / weight)
            statistic += (parts[b, k] - expected) * ((parts[b, k] - expected) / expected)
    return statistic / terms.row_weight > terms.chi2_limits[(len(parts) - 1) * (n_classes - 1)]


@routine
def _assess(terms: Terms, column: Column, n_branches: int, desk: Desk) -> tuple[float, float]:
    """The gain and the split information of the split that ``column.branches`` holds."""
    sum_branches(column, n_branches, desk.parts)
    parts, weight = desk.parts[:n_branches], weight_of(terms, desk.total)
    gain = cost(terms, desk.total, weight)
    for b in range(n_branches):
        gain -= cost(terms, parts[b], weight)
    idle = terms.needs_gain and gain < _SOME_GAIN
    if idle or (len(terms.chi2_limits) and not _is_significant(terms, parts, desk.total)):
        return NO_GAIN, 0.0
    return max(gain, 0.0), split_information(terms, parts, weight)


@routine
def _pick(terms: Terms, ranked: np.ndarray, gains: np.ndarray, bits: np.ndarray) -> int:
    """The most gain or, by ratio, the best ratio among the features of at least average gain."""
    total, n_valid = 0.0, 0
    for j in ranked:
        total, n_valid = total + max(gains[j], 0.0), n_valid + (gains[j] >= 0)
    least = max(total / n_valid - TIE, 0.0) if terms.by_ratio and n_valid else 0.0
    best, winner = NO_GAIN, -1
    for j in ranked:
        score = gains[j] / bits[j] if terms.by_ratio and gains[j] > 0 else gains[j]
        if gains[j] >= least and score > best + TIE:
            best, winner = score, j
    return winner


@kernel
def choose_splits(
    terms: Terms, columns: Columns, tallies: Tallies, keys: np.ndarray, desk: Desk, out: Verdicts
) -> None:
    """Search each node a lot of features at a time, until one can split."""
    n_candidates = len(columns.n_bins)
    ranked = np.empty(n_candidates, np.int64)
    for node in range(len(keys)):
        weight = sum_node(terms, column_of(tallies, columns, node, 0), desk)
        out.impurities[node] = cost(terms, desk.total, weight)
        gains, bits, order = out.gains[node], out.bits[node], random_bits(keys[node], FEATURE_ORDER)
        for rank in range(n_candidates):
            j = ranked[rank] = permute(order, rank, n_candidates) if terms.shuffled else rank
            column, draw = (
                column_of(tallies, columns, node, j),
                random_bits(keys[node], FIRST_CUT + j),
            )
            if len(column.bins) < 2:
                n = 0
            elif columns.categorical[j]:
                n = split_categories(terms, column, desk, draw)
            elif terms.n_intervals > 2:
                n = interval_cuts(terms, column, desk, columns.centres[j], draw)
            else:
                n = binary_cut(terms, column, desk, columns.centres[j], draw)
            if n:
                out.n_branches[node, j] = n
                gains[j], bits[j] = _assess(terms, column, n, desk)
            if (rank + 1) % terms.n_drawn == 0 or rank + 1 == n_candidates:
                out.winners[node] = _pick(terms, ranked[: rank + 1], gains, bits)
                if out.winners[node] >= 0:
                    break
