"""The best split of a node on a group of features, with its sums packed into words.

A row then costs one addition for each feature. The cuts of the whole group go into one list, which
is scored several cuts at a time, with no branches.

Fast path COUNTS: 1.80 x as fast for a forest of two classes.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.cpu.search.scores import variance_score
from gputree.kernels.cpu.subtree.short_loops import part
from gputree.kernels.cpu.subtree.sums import locate, need_squares, note_constant
from gputree.kernels.cpu.subtree.words.best_cut import (
    UNDECIDED,
    best_cut,
    numeric_test,
    write_test,
)
from gputree.kernels.cpu.subtree.words.categories import order_by_keys, order_by_smoothed_means
from gputree.kernels.cpu.subtree.words.cuts import add_row_words, list_cuts, try_missing_left
from gputree.kernels.cpu.subtree.words.packing import (
    Packing,
    WordScratch,
    unpack_classes,
    value_in,
    weight_in,
)
from gputree.kernels.cpu.views import BinnedView, RowBuffers, span
from gputree.kernels.layouts import VALUE, WEIGHT, SplitParams
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.rules.categories import is_corrected, noise_of, prior_weight
from gputree.kernels.rules.splits import NodeStats, bin_goes_left

# The last is the set of constant features.
_Workspace = tuple[Packing, WordScratch, ScanScratch, np.ndarray]


@inline
def search_words(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    node_stats: NodeStats,
    params: SplitParams,
    total: np.ndarray,
    group: np.ndarray,
    workspace: _Workspace,
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> bool:
    """Do what ``search_histograms`` does. If rounding hides the best cut, return False instead.

    It leaves the left count of rows unset. Only the group's last feature may have many categories,
    or over 255 bins. Categories need an exact packing that is not by class.
    """
    packing, scratch, scan_scratch, _ = workspace
    starts, last = scratch.starts, uint64(len(group) - 1)
    by_class = node_stats.by_class
    are_marked = add_row_words(table, row_buffers, node, group, packing, by_class, scratch)
    n = _list_group(table, params, group, are_marked, workspace)
    # Many categories are searched twice: in the order of their codes, and then of their means.
    has_many = is_corrected(params, table.categorical[group[last]], table.n_bins[group[last]])
    has_second_order = has_many and n - starts[last] > 2
    share = 1.0
    while n:
        subject = table, row_buffers, node, node_stats, group
        if not _take_best(*subject, n, share, workspace, best_split):
            return False
        if not has_second_order:
            break
        has_second_order = False
        rows, weight = node_stats.rows, node_stats.weight
        squares = need_squares(params, row_buffers, node, total)
        noise = noise_of(params, rows, weight, node_stats.value, squares)
        smoothing = prior_weight(params, rows, weight), noise
        share = order_by_smoothed_means(
            node_stats, smoothing, packing, scratch, scan_scratch, starts[last], n
        )
        n = n - starts[last] if share else 0
        group = part(group, last, len(group))
        starts[0], starts[1] = 0, n
    return True


@inline
def _list_group(
    table: BinnedView,
    params: SplitParams,
    group: np.ndarray,
    are_marked: bool,
    workspace: _Workspace,
) -> int:
    """List the cuts of every feature that is not constant in the node, and return their number."""
    packing, scratch, scan_scratch, constant = workspace
    n = int64(0)
    for j in range(uint64(len(group))):
        scratch.starts[j] = first = n
        feature = group[j]
        missing = int64(table.n_bins[feature])
        n = list_cuts(packing, scratch, int64(j), missing, are_marked, first)
        if n == first + 1:
            note_constant(constant, feature)
            n = first
        elif table.categorical[feature]:
            if not is_corrected(params, table.categorical[feature], missing):
                order_by_keys(packing, scratch, scan_scratch, first, n)
        elif scratch.cut_bins[uint64(n - 1)] == missing:
            n = try_missing_left(packing, scratch, first, n)
    scratch.starts[uint64(len(group))] = n
    return n


@inline
def _take_best(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    node_stats: NodeStats,
    group: np.ndarray,
    n: int,
    share: float,
    workspace: _Workspace,
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> bool:
    """Write the best of ``n`` listed cuts, if ``share`` of its score improves on ``best_split``.

    Return False if rounding hides which cut that is.
    """
    packing, scratch, scan_scratch, _ = workspace
    split, left, _ = best_split
    score, cut = best_cut(node_stats, packing, scratch, n, split.gain)
    if cut == UNDECIDED:
        return False
    j = uint64(0)
    for later in range(uint64(1), uint64(len(group))):
        j += uint64(scratch.starts[later] <= cut)
    cuts = scratch.starts[j], scratch.starts[j + uint64(1)], cut
    word = scratch.lefts[0, uint64(cut)]
    value = value_in(packing, word)
    if score >= 0 and not packing.is_exact:
        value = _left_value(table, row_buffers, node, group[j], scratch.cut_bins, cuts)
        score = variance_score(weight_in(packing, word), value, node_stats.weight, node_stats.value)
    if score >= 0 and share * score > split.gain:
        split.gain, split.feature = share * score, group[j]
        write_test(table, node_stats, scratch.cut_bins, cuts, weight_in(packing, word), best_split)
        if node_stats.by_class:
            unpack_classes(packing, scratch, scan_scratch.classes, cut, left)
        else:
            left[WEIGHT], left[VALUE] = weight_in(packing, word), value
    return True


@inline
def _left_value(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    feature: int,
    cut_bins: np.ndarray,
    cuts: tuple[int, int, int],
) -> int:
    """The exact sum of the values on the left of a numeric cut, from the rows themselves."""
    missing = int64(table.n_bins[feature])
    threshold_bin, _, side = numeric_test(cut_bins, missing, *cuts)
    also_left = missing * (side == 1)
    bins, row_step, feature_step = locate(table, node)
    column = part(bins, feature * feature_step, len(bins))
    value = int64(0)
    start, stop = span(row_buffers, node)
    for i in range(start, stop):
        at = int64(column[row_buffers.row_indices[i] * row_step])
        value += row_buffers.row_stats[i, 1] * bin_goes_left(at, threshold_bin, also_left)
    return value
