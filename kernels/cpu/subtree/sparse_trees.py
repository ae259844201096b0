"""Growing whole trees from sparse bins, each on one thread.

A node's histogram of a feature comes from the feature's stored rows that are in the node, and its
default bin from the node's total. A split moves only the stored rows that leave the default bin's
side. So the cost of a large node depends on the stored values, and not on its rows. A small node
first lists the features that its rows store, and skips all others.

Fast path SPARSE_TREES: 4.3 x as fast for a forest on a sparse table.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from gputree.kernels.cpu.levels.split import uniform_target
from gputree.kernels.cpu.search.histogram_scan import describe_node, score_to_gain
from gputree.kernels.cpu.search.interface import ScanScratch, new_scan_scratch
from gputree.kernels.cpu.search.squares import sum_squares
from gputree.kernels.cpu.subtree.search import search_marked
from gputree.kernels.cpu.subtree.stack import grow_root, new_stack, push_root
from gputree.kernels.cpu.subtree.sums import SubtreeScratch, new_subtree_scratch
from gputree.kernels.cpu.subtree.unrolled_sums import MARK
from gputree.kernels.cpu.views import BinnedView, RowBuffers
from gputree.kernels.layouts import (
    COUNT,
    VALUE,
    WEIGHT,
    RawTrees,
    SparseBins,
    SplitParams,
)
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import Record, inline, kernel
from gputree.kernels.numba.methods import with_methods
from gputree.kernels.rules.splits import (
    bin_goes_left,
    feature_at_turn,
    is_member,
)

_NOT_DRAWN = 0xFFFFFFFF


class _TreeRows(NamedTuple):
    """The rows of one tree. A node owns a range of ``indices``."""

    indices: np.ndarray  # uint32 [rows of the tree]
    positions: np.ndarray  # uint32 [rows of the table]: where each is in ``indices``
    stats: np.ndarray  # int64 [rows of the table, 2]
    last_stored: np.ndarray  # uint64 [features]: the key of the latest small node that stores each


@kernel
def grow_sparse_trees(
    task_counter: np.ndarray,
    sparse: SparseBins,
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    features: np.ndarray,
    targets: np.ndarray,
    roots: tuple[np.ndarray, np.ndarray, np.ndarray],
    raw_trees: RawTrees,
) -> None:
    """As ``grow_subtrees``, for nodes that are the roots of their trees."""
    nodes, totals, claimed = roots
    width = params.stats.width
    scratch = new_subtree_scratch(table.histogram_length, width, int64(0))
    scan_scratch = new_scan_scratch(table.histogram_length, width)
    stack = new_stack(width, int64(0), claimed)
    positions = np.empty(table.n_rows, np.uint32)
    stats = np.empty((table.n_rows, 2), np.int64)
    last_stored = np.zeros(len(table.n_bins), np.uint64)
    while True:
        i = fetch_add(task_counter, 0, 1)
        if i >= len(nodes):
            break
        first = nodes[i].start
        indices = row_buffers.row_indices[first : nodes[i].stop]
        for row in range(table.n_rows):
            positions[row] = _NOT_DRAWN
        for at in range(len(indices)):
            positions[indices[at]] = at
            stats[indices[at], 0] = row_buffers.row_stats[first + at, 0]
            stats[indices[at], 1] = row_buffers.row_stats[first + at, 1]
        push_root(stack, nodes, totals, i)
        stack.nodes[0].start = 0
        stack.nodes[0].stop = len(indices)
        rows = _TreeRows(indices, positions, stats, last_stored)
        candidates = features[nodes[i].tree]
        memory = scratch, scan_scratch
        grower = _SparseGrower(sparse, table, params, rows, candidates, targets, *memory)
        grow_root(grower, params, stack, raw_trees)


@with_methods
class _SparseGrower(NamedTuple):
    sparse: SparseBins
    table: BinnedView
    params: SplitParams
    rows: _TreeRows
    candidates: np.ndarray
    targets: np.ndarray
    scratch: SubtreeScratch
    scan_scratch: ScanScratch

    @inline
    def uniform_target(self, node: Record) -> float:
        start, stop = uint64(node.start), uint64(node.stop)
        return uniform_target(self.rows.indices, self.targets, start, stop)

    @inline
    def search(
        self,
        node: Record,
        total: np.ndarray,
        constant: np.ndarray,
        best_split: tuple[Record, np.ndarray, np.ndarray],
    ) -> None:
        sparse, table, params, rows, candidates, _, scratch, scan_scratch = self
        workspace = scratch, scan_scratch
        if params.max_exhaustive:
            own = rows.indices[node.start : node.stop]
            node.squares, node.square_fractions = sum_squares(params, total, rows.stats, own)
        node_stats = describe_node(params, node, total, scan_scratch.classes)
        # Listing pays while the node's rows store fewer values than a batch of columns does.
        is_small = total[COUNT] * len(table.n_bins) < params.max_features * table.n_rows
        for row in rows.indices[node.start : node.stop if is_small else node.start]:
            for at in range(uint64(sparse.row_starts[row]), uint64(sparse.row_starts[row + 1])):
                rows.last_stored[uint32(sparse.row_features[at])] = node.key
        for turn in range(len(candidates)):
            if best_split[0].feature >= 0 and turn % params.max_features == 0:
                break
            feature = candidates[
                feature_at_turn(params.shuffle_features, node.key, turn, len(candidates))
            ]
            if is_small and rows.last_stored[feature] != node.key:
                continue
            scratch.group[0] = feature
            if self._build_histogram(node, total, feature):
                search_marked(table, params, node, node_stats, total, 0, workspace, best_split)
        score_to_gain(node_stats, best_split[0])

    @inline
    def _build_histogram(self, node: Record, total: np.ndarray, feature: int) -> bool:
        """Fill and mark the first histogram of ``scratch``. False if the node stores no value."""
        sparse, _, params, rows, _, _, scratch, _ = self
        histogram = scratch.histograms[0]
        marks = scratch.marks[0]
        default = sparse.default_bins[feature]
        rest = histogram[default]
        start = uint32(node.start)
        n_rows = uint32(node.stop - node.start)
        for at in range(uint64(sparse.starts[feature]), uint64(sparse.starts[feature + 1])):
            row = sparse.rows[at]
            if uint32(rows.positions[row] - start) < n_rows:
                marks[sparse.bins[at]] = MARK
                _add_row(histogram[sparse.bins[at]], params.stats.by_class, rows.stats[row])
                _add_row(rest, params.stats.by_class, rows.stats[row])
        if rest[COUNT] == 0:
            return False
        for k in range(len(total)):
            rest[k] = total[k] - rest[k]
        if rest[COUNT]:
            marks[default] = MARK
        return True

    @inline
    def partition(self, node: Record, split: Record, members: np.ndarray) -> int:
        """Swap the rows that leave the default bin's side to their own end of the node's range."""
        sparse, table, rows = self.sparse, self.table, self.rows
        default_left = _goes_left(table, split, members, int64(sparse.default_bins[split.feature]))
        target = node.stop - 1 if default_left else node.start
        for at in range(sparse.starts[split.feature], sparse.starts[split.feature + 1]):
            row = sparse.rows[at]
            position = int64(rows.positions[row])
            is_inside = node.start <= position < node.stop
            if (
                is_inside
                and _goes_left(table, split, members, int64(sparse.bins[at])) != default_left
            ):
                displaced = rows.indices[target]
                rows.indices[position] = displaced
                rows.positions[displaced] = position
                rows.indices[target] = row
                rows.positions[row] = target
                target += -1 if default_left else 1
        return target + default_left - node.start


@inline
def _add_row(sums: np.ndarray, by_class: bool, row_stats: np.ndarray) -> None:
    sums[COUNT] += 1
    if by_class:
        sums[uint64(1 + row_stats[1])] += row_stats[0]
    else:
        sums[WEIGHT] += row_stats[0]
        sums[VALUE] += row_stats[1]


@inline
def _goes_left(table: BinnedView, split: Record, members: np.ndarray, at: int) -> bool:
    if table.categorical[split.feature]:
        return is_member(members, at)
    also_left = table.n_bins[split.feature] * split.missing_left
    return bin_goes_left(at, int64(split.threshold_bin), also_left)
