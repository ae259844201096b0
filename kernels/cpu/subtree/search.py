"""The general search of a node inside a subtree, straight from its rows."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.histogram_scan import HistogramScan, describe_node
from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.cpu.search.scan import search_feature, write_split
from gputree.kernels.cpu.subtree.sums import SubtreeScratch, add_rows, need_squares, note_constant
from gputree.kernels.cpu.subtree.workspace import Workspace
from gputree.kernels.cpu.views import BinnedView
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT, SplitParams
from gputree.kernels.numba.intrinsics import take_marks, trailing_zeros
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.numba.units import unit
from gputree.kernels.rules.categories import is_corrected
from gputree.kernels.rules.splits import NodeStats

_ONE = uint64(1)


@unit
def search_histograms(
    ws: Workspace,
    node: Record,
    total: np.ndarray,
    n_group: int,
    constant: np.ndarray,
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Improve on ``best_split`` with the first ``n_group`` features of ``scratch.group``.

    This is the general search, for any criterion and any limits.
    """
    table, params, row_buffers, scratch = ws.table, ws.params, ws.row_buffers, ws.scratch
    for feature in scratch.group[: n_group if params.max_exhaustive else 0]:
        if is_corrected(params, table.categorical[feature], table.n_bins[feature]):
            need_squares(params, row_buffers, node, total)
    node_stats = describe_node(params, node, total, ws.scan_scratch.classes)
    workspace = scratch, ws.scan_scratch
    add_rows(table, row_buffers, node, scratch, n_group, params.stats.by_class)
    for j in range(n_group):
        if search_marked(table, params, node, node_stats, total, j, workspace, best_split) == 1:
            note_constant(constant, scratch.group[j])


@inline
def search_marked(
    table: BinnedView,
    params: SplitParams,
    node: Record,
    node_stats: NodeStats,
    total: np.ndarray,
    j: int,
    workspace: tuple[SubtreeScratch, ScanScratch],
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> int:
    """Search the marked bins of the group's feature ``j``, clear them, and return their number."""
    scratch, scan_scratch = workspace
    feature = int64(scratch.group[j])
    histogram = scratch.histograms[j]
    order = scan_scratch.order
    n = int64(0)
    for word in range(0, table.n_bins[feature] + 1, 64):
        marked = take_marks(scratch.marks[j], word)
        while marked:
            order[uint64(n)] = uint64(word) + trailing_zeros(marked)
            marked &= marked - _ONE
            n += 1
    if n > 1:
        scan = HistogramScan(node_stats, total, order[:n], histogram, scan_scratch)
        best = search_feature(scan, table, params, feature, node.key)
        if best[0] > best_split[0].gain:
            write_split(scan, table, feature, best, best_split)
    for at in order[:n]:
        histogram[at, COUNT] = 0
        if not params.stats.by_class:
            histogram[at, WEIGHT] = 0
            histogram[at, VALUE] = 0
        else:
            for k in range(node_stats.n_classes):
                histogram[at, scan_scratch.classes[k]] = 0
    return n
