"""Growing whole subtrees depth first, each on one thread."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.levels.partition import move
from gputree.kernels.cpu.levels.split import uniform_target
from gputree.kernels.cpu.search.prefix_scan import ScanScratch, new_scan_scratch
from gputree.kernels.cpu.search.scan import describe_node, score_to_gain
from gputree.kernels.cpu.search.scores import NO_SCORE
from gputree.kernels.cpu.search.squares import node_squares
from gputree.kernels.cpu.subtree.few_rows import has_few_rows, search_few_rows
from gputree.kernels.cpu.subtree.random_cuts import can_cut, search_random
from gputree.kernels.cpu.subtree.search import (
    can_count,
    is_constant,
    search_counts,
    search_histograms,
)
from gputree.kernels.cpu.subtree.stack import (
    SPLITS,
    Stack,
    new_stack,
    pop_leaf,
    push_children,
    push_root,
)
from gputree.kernels.cpu.subtree.sums import SubtreeScratch, locate, new_subtree_scratch
from gputree.kernels.cpu.subtree.unrolled_sums import GROUP
from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.layouts import COUNT, REGRESSION_CRITERIA, RawTrees, SplitParams
from gputree.kernels.numba.intrinsics import choose, fetch_add
from gputree.kernels.numba.jit import Record, inline, kernel, routine
from gputree.kernels.rules.categories import is_corrected
from gputree.kernels.rules.splits import (
    bin_goes_left,
    feature_at_rank,
    is_member,
    may_split,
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
    while True:
        i = fetch_add(task_counter, 0, 1)
        if i >= len(nodes):
            break
        push_root(stack, nodes, totals, i)
        candidates = features[nodes[i].tree]
        workspace = (scratch, scan_scratch, stack)
        _grow(table, params, row_buffers, candidates, targets, workspace, raw_trees)


@routine
def _grow(
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    candidates: np.ndarray,
    targets: np.ndarray,
    workspace: tuple[SubtreeScratch, ScanScratch, Stack],
    raw_trees: RawTrees,
) -> None:
    """Grow the node at the bottom of the stack."""
    scratch, scan_scratch, stack = workspace
    use_fast_path = can_count(params, stack.nodes[0], stack.totals[0]) or can_cut(table, params)
    top = int64(0)
    while top >= 0:
        node = stack.nodes[top]
        total = stack.totals[top]
        split = raw_trees.splits[stack.free[SPLITS]]
        members = raw_trees.sets[stack.free[SPLITS]]
        split.gain = NO_SCORE
        split.feature = -1
        target = np.nan
        if params.criterion in REGRESSION_CRITERIA:
            start, stop = span(row_buffers, node)
            target = uniform_target(row_buffers.row_indices, targets, start, stop)
        if np.isnan(target) and may_split(params, node.depth, node.min_weight, total):
            node_workspace = (scratch, scan_scratch, stack.constant[top])
            best_split = (split, stack.left, members)
            use_fast_path = _search(
                table,
                params,
                row_buffers,
                candidates,
                node,
                total,
                use_fast_path,
                node_workspace,
                best_split,
            )

        if split.feature >= 0 and split.gain >= node.min_gain:
            stack.left[COUNT] = _partition(table, row_buffers, node, split, members)
            push_children(stack, params, top, raw_trees)
            top = top + 1
        else:
            pop_leaf(stack, top, target, raw_trees)
            top = top - 1


@inline
def _search(
    table: BinnedView,
    params: SplitParams,
    row_buffers: RowBuffers,
    candidates: np.ndarray,
    node: Record,
    total: np.ndarray,
    use_fast_path: bool,
    workspace: tuple[SubtreeScratch, ScanScratch, np.ndarray],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> bool:
    """Search batches of features until one gives a split.

    Returns whether the fast path (``search_counts`` or ``search_random``) still applies. The second
    stops applying once a missing value is met. The first cannot correct a gain for noise, so a
    column of many categories then makes a group of its own.
    """
    scratch, scan_scratch, constant = workspace
    if params.max_exhaustive:
        node.squares, node.square_fractions = node_squares(params, row_buffers, node, total)
    node_stats = describe_node(params, node, total, scan_scratch.classes)
    # Every feature that tells two rows apart has the same score, so the first of them wins.
    batch_size = 1 if total[COUNT] == 2 else params.max_features
    is_small = has_few_rows(params, total)
    group_size = 1 if is_small else GROUP
    rank = int64(0)
    while rank < len(candidates) and best_split[0].feature < 0:
        batch_stop = min(rank + batch_size, len(candidates))
        while rank < batch_stop:
            n_group = int64(0)
            is_alone = False
            while rank < batch_stop and n_group < group_size and not is_alone:
                feature = uint64(
                    candidates[
                        feature_at_rank(params.shuffle_features, node.key, rank, len(candidates))
                    ]
                )
                if use_fast_path and _is_corrected(table, params, feature):
                    if n_group:
                        break
                    is_alone = True
                scratch.group[n_group] = feature
                n_group += not is_constant(constant, feature)
                rank += 1
            if not n_group:
                continue
            if is_small and search_few_rows(
                table, row_buffers, node, node_stats, (scratch, constant), best_split
            ):
                continue
            if use_fast_path and params.random_cuts:
                use_fast_path = search_random(
                    table, row_buffers, node, node_stats, n_group, (scratch, constant), best_split
                )
            elif use_fast_path and not is_alone:
                search_counts(table, row_buffers, node, node_stats, n_group, workspace, best_split)
            if is_alone or not use_fast_path:
                search_histograms(
                    table,
                    params,
                    row_buffers,
                    node,
                    node_stats,
                    total,
                    n_group,
                    workspace,
                    best_split,
                )
    score_to_gain(node_stats, best_split[0])
    return use_fast_path


@inline
def _is_corrected(table: BinnedView, params: SplitParams, feature: int) -> bool:
    return is_corrected(params, table.categorical[feature], table.n_bins[feature])


@inline
def _partition(
    table: BinnedView, row_buffers: RowBuffers, node: Record, split: Record, members: np.ndarray
) -> int:
    """Fill the other buffer from both ends, and return the number of rows on the left.

    A tile of rows is tested before any is moved, so that no read waits for a write.
    """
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
