"""Growing whole subtrees depth first, each on one thread.

Fast path SUBTREES: 10.6 x as fast for a regression forest.
Fast path TWO_ROWS: 1.11 x as fast for a regression forest.
Fast path CONSTANT_FEATURES: 1.26 x as fast for a forest on one-hot columns.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.levels.partition import move
from gputree.kernels.cpu.levels.split import uniform_target
from gputree.kernels.cpu.search.histogram_scan import describe_node, score_to_gain
from gputree.kernels.cpu.search.interface import ScanScratch, new_scan_scratch
from gputree.kernels.cpu.search.squares import node_squares
from gputree.kernels.cpu.subtree.few_rows import search_few_rows
from gputree.kernels.cpu.subtree.random_cuts import search_random
from gputree.kernels.cpu.subtree.search import (
    can_count,
    is_constant,
    search_counts,
    search_histograms,
)
from gputree.kernels.cpu.subtree.stack import grow_root, new_stack, push_root
from gputree.kernels.cpu.subtree.sums import FEW_ROWS, SubtreeScratch, locate, new_subtree_scratch
from gputree.kernels.cpu.subtree.unrolled_sums import GROUP
from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.fast_paths import FastPath, uses
from gputree.kernels.layouts import COUNT, RawTrees, SplitParams
from gputree.kernels.numba.intrinsics import choose, fetch_add
from gputree.kernels.numba.jit import Record, inline, kernel
from gputree.kernels.numba.methods import with_methods
from gputree.kernels.rules.categories import is_corrected
from gputree.kernels.rules.splits import (
    bin_goes_left,
    feature_at_rank,
    is_member,
)

_TILE = uint64(64)  # rows whose sides fit in the bits of one word


@kernel
def grow_subtrees(
    task_counter: np.ndarray,
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    features: np.ndarray,
    targets: np.ndarray,
    roots: tuple[np.ndarray, np.ndarray, np.ndarray],
    raw_trees: RawTrees,
) -> None:
    """``roots`` holds the nodes, their totals, and the splits and leaves claimed so far."""
    nodes, totals, claimed = roots
    largest = 0
    for node in nodes:
        largest = max(largest, node.stop - node.start)
    scratch = new_subtree_scratch(
        table.histogram_length, params.stats.width, largest * params.random_cuts
    )
    scan_scratch = new_scan_scratch(table.histogram_length, params.stats.width)
    stack = new_stack(params.stats.width, len(table.n_bins) // 64 + 1, claimed)
    use_fast_path = np.empty(1, np.bool_)
    while True:
        i = fetch_add(task_counter, 0, 1)
        if i >= len(nodes):
            break
        push_root(stack, nodes, totals, i)
        candidates = features[nodes[i].tree]
        use_fast_path[0] = uses(table.fast_paths, FastPath.RANDOM_CUTS) or (
            uses(table.fast_paths, FastPath.COUNTS) and can_count(nodes[i], totals[i])
        )
        memory = scratch, scan_scratch, use_fast_path
        grower = _DenseGrower(table, params, row_buffers, candidates, targets, *memory)
        grow_root(grower, params, stack, raw_trees)


@with_methods
class _DenseGrower(NamedTuple):
    table: BinnedView
    params: SplitParams
    row_buffers: RowBuffers
    candidates: np.ndarray
    targets: np.ndarray
    scratch: SubtreeScratch
    scan_scratch: ScanScratch
    # bool [1]: whether ``search_counts`` or ``search_random`` still applies. The second stops
    # applying once a missing value or a categorical feature is met.
    use_fast_path: np.ndarray

    @inline
    def uniform_target(self, node: Record) -> float:
        start, stop = span(self.row_buffers, node)
        return uniform_target(self.row_buffers.row_indices, self.targets, start, stop)

    @inline
    def search(
        self,
        node: Record,
        total: np.ndarray,
        constant: np.ndarray,
        best_split: tuple[Record, np.ndarray, np.ndarray],
    ) -> None:
        table, params, row_buffers, candidates, _, scratch, scan_scratch, use_fast_path = self
        if params.max_exhaustive:
            node.squares, node.square_fractions = node_squares(params, row_buffers, node, total)
        node_stats = describe_node(params, node, total, scan_scratch.classes)
        subject = table, row_buffers, node, node_stats
        memory = scratch, constant
        workspace = scratch, scan_scratch, constant
        # Every feature that tells two rows apart has the same score, so the first of them wins.
        is_pair = total[COUNT] == 2 and uses(table.fast_paths, FastPath.TWO_ROWS)
        batch_size = 1 if is_pair else params.max_features
        is_small = total[COUNT] <= FEW_ROWS and uses(table.fast_paths, FastPath.FEW_ROWS)
        rank = int64(0)
        while rank < len(candidates) and best_split[0].feature < 0:
            stop = min(rank + batch_size, len(candidates))
            while rank < stop:
                rank, n_group, is_alone = self._next_group(node, constant, rank, stop, is_small)
                if not n_group or (is_small and search_few_rows(*subject, memory, best_split)):
                    continue
                if use_fast_path[0] and params.random_cuts:
                    use_fast_path[0] = search_random(*subject, n_group, memory, best_split)
                elif use_fast_path[0] and not is_alone:
                    search_counts(*subject, n_group, workspace, best_split)
                if is_alone or not use_fast_path[0]:
                    search_histograms(*subject, params, total, n_group, workspace, best_split)
        score_to_gain(node_stats, best_split[0])

    @inline
    def _next_group(
        self, node: Record, constant: np.ndarray, rank: int, stop: int, is_small: bool
    ) -> tuple[int, int, bool]:
        """List the features to search together. Return the next rank, their number, and whether
        the group is one column of many categories, whose gain ``search_counts`` cannot correct."""
        table, params, _, candidates, _, scratch, _, use_fast_path = self
        n_group = int64(0)
        is_alone = False
        skips_constants = uses(table.fast_paths, FastPath.CONSTANT_FEATURES)
        while rank < stop and n_group < (1 if is_small else GROUP) and not is_alone:
            place = feature_at_rank(params.shuffle_features, node.key, rank, len(candidates))
            feature = uint64(candidates[place])
            if use_fast_path[0] and _is_corrected(table, params, feature):
                if n_group:
                    break
                is_alone = True
            scratch.group[n_group] = feature
            n_group += not (skips_constants & is_constant(constant, feature))
            rank += 1
        return rank, n_group, is_alone

    @inline
    def partition(self, node: Record, split: Record, members: np.ndarray) -> int:
        """Fill the other buffer from both ends, and return the number of rows on the left.

        A tile of rows is tested before any is moved, so that no read waits for a write.
        """
        table, row_buffers = self.table, self.row_buffers
        bins, row_step, feature_step = locate(table, node)
        column = bins[uint64(split.feature) * feature_step :]
        threshold_bin = int64(split.threshold_bin)
        also_left = table.n_bins[split.feature] * split.missing_left
        categorical = table.categorical[split.feature]
        start, stop = span(row_buffers, node)
        first = node.start + row_buffers.size * (~node.depth & 1)
        left, right = uint64(first), uint64(first + node.stop - node.start - 1)
        for tile in range(start, stop, _TILE):
            rows = row_buffers.row_indices[tile : min(tile + _TILE, stop)]
            sides = uint64(0)
            for i in range(uint64(len(rows))):
                at = int64(column[rows[i] * row_step])
                side = (
                    is_member(members, at)
                    if categorical
                    else bin_goes_left(at, threshold_bin, also_left)
                )
                sides |= uint64(side) << i
            for i in range(tile, tile + uint64(len(rows))):
                goes_left = sides & uint64(1)
                sides >>= uint64(1)
                move(row_buffers, i, choose(goes_left != 0, left, right))
                left += goes_left
                right -= goes_left ^ uint64(1)
        return int64(left) - first


@inline
def _is_corrected(table: BinnedView, params: SplitParams, feature: int) -> bool:
    return is_corrected(params, table.categorical[feature], table.n_bins[feature])
