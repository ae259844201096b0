"""The best split of each node of a level, from the histograms in the pool."""

import numpy as np

from gputree.kernels.cpu.search.histogram_scan import HistogramScan, describe_node, score_to_gain
from gputree.kernels.cpu.search.interface import ScanScratch, new_scan_scratch
from gputree.kernels.cpu.search.newton_cuts import MAX_ROWS, best_cut
from gputree.kernels.cpu.search.scan import search_feature, write_split
from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.layouts import (
    COUNT,
    NEWTON,
    VALUE,
    WEIGHT,
    SplitInfo,
    SplitParams,
)
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import Record, inline, kernel, routine
from gputree.kernels.rules.constraints import direction_of
from gputree.kernels.rules.splits import (
    NO_SCORE,
    NodeStats,
    feature_at_turn,
)


@kernel
def split_nodes(
    task_counter: np.ndarray,
    table: BinnedView,
    params: SplitParams,
    features: np.ndarray,
    pool: np.ndarray,
    nodes: np.ndarray,
    totals: np.ndarray,
    first_turn: int,
    allowed: np.ndarray,
    split_info: SplitInfo,
) -> None:
    """A thread takes a node at a time. ``pool`` is int64 [slots, max_features, bins, width]."""
    sums = np.empty((3, table.histogram_length), np.int64)
    best_scores = np.empty(params.max_features)
    workspace = new_scan_scratch(table.histogram_length, params.stats.width), sums, best_scores
    while True:
        i = fetch_add(task_counter, 0, 1)
        if i >= len(nodes):
            break
        node = nodes[i]
        best_split = split_info.splits[i], split_info.left[i], split_info.sets[i]
        candidates = features[node.tree]
        histograms = pool[node.slot]
        _split_node(
            table,
            params,
            candidates,
            histograms,
            node,
            totals[i],
            first_turn,
            allowed[i : i + 1],
            workspace,
            best_split,
        )


@routine
def _split_node(
    table: BinnedView,
    params: SplitParams,
    candidates: np.ndarray,
    histograms: np.ndarray,
    node: Record,
    total: np.ndarray,
    first_turn: int,
    allowed: np.ndarray,
    workspace: tuple[ScanScratch, np.ndarray, np.ndarray],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Find the best split of one node. ``allowed`` has its mask of features, or no rows.

    Under NEWTON, a vectorised pass first finds the best score of each numeric feature that has no
    missing values. Of those features, only the ones with the top score get the full search.
    """
    scan_scratch, sums, best_scores = workspace
    node_stats = describe_node(params, node, total, scan_scratch.classes)
    split = best_split[0]
    split.gain = NO_SCORE
    split.feature = -1
    n_batch_features = min(params.max_features, len(candidates) - first_turn)
    top_score = NO_SCORE
    screens = params.criterion == NEWTON and not params.random_cuts and node_stats.rows < MAX_ROWS
    for j in range(n_batch_features):
        feature, histogram = _feature(params, candidates, histograms, node, first_turn, j)
        best_scores[j] = np.inf
        n_bins = table.n_bins[feature]
        if len(allowed) and not allowed[0, feature]:
            best_scores[j] = -np.inf
        elif screens and not (table.categorical[feature] or histogram[n_bins, COUNT]):
            direction = direction_of(params.constraints, feature)
            best_scores[j] = _best_score(node_stats, histogram, n_bins, direction, sums)
            top_score = max(top_score, best_scores[j])
    for j in range(n_batch_features):
        if best_scores[j] < top_score:
            continue
        feature, histogram = _feature(params, candidates, histograms, node, first_turn, j)
        n = np.uint64(0)
        for at in range(np.uint64(table.n_bins[feature] + 1)):
            scan_scratch.order[n] = at
            n += np.uint64(histogram[at, COUNT] > 0)
        if n > 1:
            scan = HistogramScan(node_stats, total, scan_scratch.order[:n], histogram, scan_scratch)
            best = search_feature(scan, table, params, feature, node.key)
            if best[0] > split.gain:
                write_split(scan, table, feature, best, best_split)
    score_to_gain(node_stats, split)


@inline
def _feature(
    params: SplitParams,
    candidates: np.ndarray,
    histograms: np.ndarray,
    node: Record,
    first: int,
    j: int,
) -> tuple[int, np.ndarray]:
    """The column at turn ``first + j``, and its histogram."""
    index = feature_at_turn(params.shuffle_features, node.key, first + j, len(candidates))
    # A batch of all the features is stored in column order, so that histograms can be subtracted.
    return candidates[index], histograms[index if params.max_features == len(candidates) else j]


@routine
def _best_score(
    node_stats: NodeStats, histogram: np.ndarray, n_bins: int, direction: int, sums: np.ndarray
) -> float:
    """A numeric feature's best NEWTON score, from a loop that is vectorised."""
    rows = 0
    weight = 0
    value = 0
    for at in range(np.uint64(n_bins)):
        rows = rows + histogram[at, COUNT]
        weight = weight + histogram[at, WEIGHT]
        value += histogram[at, VALUE]
        sums[COUNT, at] = rows
        sums[WEIGHT, at] = weight
        sums[VALUE, at] = value
    return best_cut(node_stats, sums, np.int64(0), np.int64(n_bins), np.int64(-1), direction)


@inline
def uniform_target(rows: np.ndarray, targets: np.ndarray, start: int, stop: int) -> float:
    """The target that some rows have in common, or NaN if they differ."""
    first = targets[rows[start]]
    for i in range(start, stop):
        if targets[rows[i]] != first:
            return np.nan
    return first + 0.0  # Adding 0.0 turns -0.0 into 0.0, so that the order of rows cannot matter.


@kernel
def uniform_targets(row_buffers: RowBuffers, targets: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    common_targets = np.empty(len(nodes))
    for i in range(len(nodes)):
        start, stop = span(row_buffers, nodes[i])
        common_targets[i] = uniform_target(row_buffers.row_indices, targets, start, stop)
    return common_targets
