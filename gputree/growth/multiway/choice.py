"""Choosing each node's split among its features."""

from typing import NamedTuple

import numpy as np

from gputree.growth.multiway.cuts import binary_cut, interval_cuts, split_categories
from gputree.growth.multiway.histograms import SparseHistograms
from gputree.growth.multiway.impurity import (
    NO_GAIN,
    TIE,
    Column,
    Columns,
    MultiwayParams,
    MultiwayScratch,
    add,
    split_information,
    sum_branches,
    weight_of,
    weighted_impurity,
)
from gputree.kernels.numba.jit import inline, kernel, long_kernel, routine
from gputree.kernels.rules.arithmetic import FIRST_CUT, random_bits
from gputree.kernels.rules.splits import feature_at_turn

_SOME_GAIN = 1e-12


class SplitCandidates(NamedTuple):
    """What a search of some nodes found. Gains are per unit of the node's weight."""

    winners: np.ndarray  # int64 [nodes]: an index among the candidate features, or -1
    impurities: np.ndarray  # float64 [nodes]
    gains: np.ndarray  # float64 [nodes, candidates]; NO_GAIN where there is no split
    bits: np.ndarray  # float64, the same shape: the split information
    n_branches: np.ndarray  # int64, the same shape


def new_candidates(n_nodes: int, n_candidates: int) -> SplitCandidates:
    gains = np.full((n_nodes, n_candidates), NO_GAIN)
    bits, n_branches = np.zeros_like(gains), np.zeros(gains.shape, np.int64)
    return SplitCandidates(np.full(n_nodes, -1), np.zeros(n_nodes), gains, bits, n_branches)


@kernel
def column_of(histograms: SparseHistograms, columns: Columns, node: int, j: int) -> Column:
    at = node * len(columns.n_bins) + j
    start, stop = histograms.bounds[at], histograms.bounds[at + 1]
    n_real = stop - start - (histograms.bins[stop - 1] == columns.n_bins[j])
    part = slice(start, stop)
    return Column(histograms.bins[part], histograms.stats[part], histograms.branches[part], n_real)


@inline
def sum_node(params: MultiwayParams, column: Column, scratch: MultiwayScratch) -> int:
    """Fill ``scratch.total``, and return its weight."""
    scratch.total[:] = 0
    for i in range(len(column.bins)):
        add(scratch.total, column.stats[i])
    return weight_of(params, scratch.total)


@routine
def _is_significant(params: MultiwayParams, parts: np.ndarray, total: np.ndarray) -> bool:
    """Pearson's test of branches against the classes present."""
    weight = weight_of(params, total)
    statistic = 0.0
    n_classes = 0
    for k in range(1, len(total)):
        n_classes += total[k] > 0
        for b in range(len(parts) if total[k] else 0):
            expected = weight_of(params, parts[b]) * (total[k] / weight)
            statistic += (parts[b, k] - expected) * ((parts[b, k] - expected) / expected)
    return statistic / params.row_weight > params.chi2_limits[(len(parts) - 1) * (n_classes - 1)]


@routine
def _assess(
    params: MultiwayParams, column: Column, n_branches: int, scratch: MultiwayScratch
) -> tuple[float, float]:
    """The gain and the split information of the split that ``column.branches`` holds."""
    sum_branches(column, n_branches, scratch.parts)
    parts = scratch.parts[:n_branches]
    weight = weight_of(params, scratch.total)
    gain = weighted_impurity(params, scratch.total, weight)
    for b in range(n_branches):
        gain -= weighted_impurity(params, parts[b], weight)
    if params.needs_gain and gain < _SOME_GAIN:
        return NO_GAIN, 0.0
    if len(params.chi2_limits) and not _is_significant(params, parts, scratch.total):
        return NO_GAIN, 0.0
    return max(gain, 0.0), split_information(params, parts, weight)


@routine
def _pick(params: MultiwayParams, tried: np.ndarray, gains: np.ndarray, bits: np.ndarray) -> int:
    """The most gain or, by ratio, the best ratio among the features of at least average gain."""
    total = 0.0
    n_valid = 0
    for j in tried:
        total = total + max(gains[j], 0.0)
        n_valid = n_valid + (gains[j] >= 0)
    least = max(total / n_valid - TIE, 0.0) if params.by_ratio and n_valid else 0.0
    best = NO_GAIN
    winner = -1
    for j in tried:
        score = gains[j] / bits[j] if params.by_ratio and gains[j] > 0 else gains[j]
        if gains[j] >= least and score > best + TIE:
            best = score
            winner = j
    return winner


@long_kernel
def choose_splits(
    params: MultiwayParams,
    columns: Columns,
    histograms: SparseHistograms,
    keys: np.ndarray,
    scratch: MultiwayScratch,
    candidates: SplitCandidates,
) -> None:
    """Search each node one batch of features at a time, until a batch gives a split."""
    n_candidates = len(columns.n_bins)
    tried = np.empty(n_candidates, np.int64)
    for node in range(len(keys)):
        weight = sum_node(params, column_of(histograms, columns, node, 0), scratch)
        candidates.impurities[node] = weighted_impurity(params, scratch.total, weight)
        gains = candidates.gains[node]
        bits = candidates.bits[node]
        for turn in range(n_candidates):
            j = feature_at_turn(params.shuffle_features, keys[node], turn, n_candidates)
            tried[turn] = j
            column = column_of(histograms, columns, node, j)
            draw = random_bits(keys[node], FIRST_CUT + j)
            if len(column.bins) < 2:
                n = 0
            elif columns.categorical[j]:
                n = split_categories(params, column, scratch, draw)
            elif params.n_intervals > 2:
                n = interval_cuts(params, column, scratch, columns.bin_centres[j], draw)
            else:
                n = binary_cut(params, column, scratch, columns.bin_centres[j], draw)
            if n:
                candidates.n_branches[node, j] = n
                gains[j], bits[j] = _assess(params, column, n, scratch)
            if (turn + 1) % params.max_features == 0 or turn + 1 == n_candidates:
                candidates.winners[node] = _pick(params, tried[: turn + 1], gains, bits)
                if candidates.winners[node] >= 0:
                    break
