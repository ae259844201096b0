"""The best split of each node, from its rows. ``kernels/cpu/search`` scans each feature."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.growth.row_search.noise import node_noise
from gputree.growth.row_search.row_scan import NodeLimits, RowScan
from gputree.growth.row_search.sides import (
    FIRST_COLUMN,
    NO_SCORE,
    Histogram,
    Sides,
    Targets,
    add_row,
    gain_of,
    is_pure,
    new_sides,
    width_of,
)
from gputree.kernels.cpu.search.interface import ScanScratch, new_scan_scratch
from gputree.kernels.cpu.search.scan import random_bin, search_feature, write_split
from gputree.kernels.layouts import ABSOLUTE_ERROR, SplitInfo, SplitParams
from gputree.kernels.numba.intrinsics import choose, trailing_zeros
from gputree.kernels.numba.jit import Record, inline, long_kernel, routine
from gputree.kernels.rules.arithmetic import FIRST_CUT, random_bits
from gputree.kernels.rules.splits import feature_at_turn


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
    scan: ScanScratch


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
    scratch = _Scratch(histogram, marks, new_scan_scratch(length, width_of(targets)))
    for i in range(len(nodes)):
        found.splits[i].feature = -1
        own = slice(node_rows.bounds[i], node_rows.bounds[i + 1])
        rows = node_rows.indices[own]
        if not is_pure(targets, rows):
            sides = new_sides(targets, rows, node_rows.weights[own], scratch.scan.left)
            best = found.splits[i], found.left[i, :FIRST_COLUMN], found.sets[i]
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
    limits = NodeLimits(params.min_samples_leaf, node.min_weight, noise)
    histogram = scratch.histogram
    for turn in range(len(candidates)):
        if split.feature >= 0 and turn % params.max_features == 0:
            break
        place = feature_at_turn(params.shuffle_features, node.key, turn, len(candidates))
        feature = int64(candidates[place])
        drawn_bin = int64(-1)
        if params.random_cuts and not table.categorical[feature]:
            drawn_bin = _draw_bin(table, feature, rows, random_bits(node.key, FIRST_CUT + feature))
        n = _fill_histogram(table, feature, rows, drawn_bin, sides, scratch)
        order = scratch.scan.order[:n]
        if n > 1:
            scan = RowScan(sides, limits, histogram, order, histogram.sums, scratch.scan)
            found = search_feature(scan, table, params, feature, node.key)
            if found[0] > best_score:
                best_score = found[0]
                write_split(scan, table, feature, found, best)
        for at in order:
            for k in range(len(sides.total)):
                histogram.sums[at, k] = 0
            histogram.last_rows[at] = 0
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
        if sides.criterion == ABSOLUTE_ERROR:
            histogram.earlier_rows[i] = histogram.last_rows[at]
            histogram.last_rows[at] = i + 1
    n = 0
    for word in range(len(scratch.marks)):
        while scratch.marks[word]:
            scratch.scan.order[n] = 64 * word + int64(trailing_zeros(scratch.marks[word]))
            scratch.marks[word] &= scratch.marks[word] - uint64(1)
            n += 1
    return n
