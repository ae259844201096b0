"""Partitioning one thread's rows of a node, in place and in their order."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.workspace import OTHERS_START, START, Team, Workspace
from gputree.kernels.finish import split_threshold
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.rules.splits import is_member


@routine
def init_root(ws: Workspace, team: Team, output: int, start: int, stop: int) -> None:
    """Give the root rows ``start..stop - 1``: first those that train the tree, then the others."""
    gradients = ws.gradients[output, start:stop]
    rows = ws.row_indices[team.first, start:stop]
    n = 0
    hessian = 0
    gradient = 0
    for i in range(uint64(len(rows))):
        rows[i] = uint64(start) + i
        n += gradients[i, 0] != 0
        hessian += gradients[i, 0]
        gradient += gradients[i, 1]
    if n < len(rows):
        others = ws.right_rows[team.first, start:stop]
        n_kept = uint64(0)
        for i in range(uint64(len(rows))):
            rows[n_kept] = uint64(start) + i
            others[i - n_kept] = uint64(start) + i
            n_kept += uint64(gradients[i, 0] != 0)
        _copy(others, rows[n:])
    sums = ws.root_sums[team.thread]
    sums[COUNT] = n
    sums[WEIGHT] = hessian
    sums[VALUE] = gradient
    for k, bound in enumerate((start, start + n, start + n, stop)):
        ws.ranges[team.thread, 0, k] = bound


@routine
def partition(ws: Workspace, team: Team, node: int) -> None:
    """Divide both of a node's ranges between its children."""
    thread = team.thread
    split = ws.splits[thread, node]
    feature = split.feature
    missing = ws.table.n_bins[feature]
    goes_left = ws.goes_left[thread]
    if ws.table.categorical[feature]:
        for at in range(missing + 1):
            goes_left[at] = is_member(ws.sets[thread, node], at)
    else:
        # Rows that do not train the tree may lie between the split's two bins. They must go the
        # way that the fitted tree sends them.
        threshold = split_threshold(ws.edges, feature, split.threshold_bin, split.next_bin)
        bounds = ws.edges.bin_upper_bounds[feature]
        for at in range(missing):
            goes_left[at] = bounds[at] <= threshold
        goes_left[missing] = split.missing_left

    ranges = ws.ranges[thread]
    is_sparse = ws.layout.column_of[feature] < 0
    if is_sparse:
        column = ws.marks[team.first]
        _mark(ws, team, feature, goes_left, 1)
        default_goes_left = goes_left[ws.layout.default_bins[feature]]
        goes_left[0] = default_goes_left
        goes_left[1] = 1 - default_goes_left
    else:
        column = ws.layout.columns[ws.layout.column_of[feature]]
    left = ws.nodes[thread, node].left
    for k in (START, OTHERS_START):
        start = ranges[node, k]
        stop = ranges[node, k + 1]
        rows = ws.row_indices[team.first, start:stop]
        middle = start + _divide(rows, ws.right_rows[team.first, start:stop], column, goes_left)
        ranges[left, k] = start
        ranges[left, k + 1] = middle
        ranges[left + 1, k] = middle
        ranges[left + 1, k + 1] = stop
    if is_sparse:
        _mark(ws, team, feature, goes_left, 0)


@inline
def _divide(rows: np.ndarray, right: np.ndarray, column: np.ndarray, goes_left: np.ndarray) -> int:
    """Every row is written to both sides and counted on one, so that there is no branch."""
    n_left = uint64(0)
    for i in range(uint64(len(rows))):
        row = rows[i]
        side = uint64(goes_left[column[row]])
        rows[n_left] = row
        right[i - n_left] = row
        n_left += side
    _copy(right, rows[n_left:])
    return int64(n_left)


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(uint64(len(target))):
        target[i] = source[i]


@inline
def _mark(ws: Workspace, team: Team, feature: int, goes_left: np.ndarray, mark: int) -> None:
    """Mark this thread's rows that leave the way of a sparse feature's default bin, or unmark."""
    sparse = ws.layout.sparse_columns
    root = ws.ranges[team.thread, 0]
    default_side = goes_left[sparse.default_bins[feature]]
    for at in range(sparse.starts[feature], sparse.starts[feature + 1]):
        if root[START] <= sparse.rows[at] < root[-1]:
            ws.marks[team.first, sparse.rows[at]] = mark * (
                goes_left[sparse.bins[at]] != default_side
            )
