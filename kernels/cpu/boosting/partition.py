"""Partitioning one thread's rows of a node, in place and in their order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.boosting.workspace import OTHERS_START, START, Team, Workspace
from gputree.kernels.finish import split_threshold
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.intrinsics import array_arguments
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.numba.lanes import Lanes, for_lanes
from gputree.kernels.rules.splits import is_member

_LONG = ir.IntType(64)
_GROUP = 8
# For each mask of a group's rows, their places: first those whose bit is set, and then the others.
_IS_CLEAR = np.arange(1 << _GROUP)[:, None] >> np.arange(_GROUP) & 1 == 0
_SHUFFLES = np.argsort(_IS_CLEAR, kind="stable").astype(np.uint8).tobytes()


@routine
def init_root(ws: Workspace, team: Team, output: int, start: int, stop: int) -> None:
    """Give the root rows ``start..stop - 1``: first those that train the tree, then the others."""
    gradients = ws.gradients[output, start:stop].reshape(-1)
    rows = ws.row_indices[team.first, start:stop]
    n = 0
    hessian = 0
    gradient = 0
    for i in range(uint64(len(rows))):
        rows[i] = uint64(start) + i
        n += gradients[i + i] != 0
        hessian += gradients[i + i]
        gradient += gradients[i + i + uint64(1)]
    if n < len(rows):
        others = ws.right_rows[team.first, start:stop]
        n_kept = uint64(0)
        for i in range(uint64(len(rows))):
            rows[n_kept] = uint64(start) + i
            others[i - n_kept] = uint64(start) + i
            n_kept += uint64(gradients[i + i] != 0)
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
    if is_sparse:  # The marks then serve as a column of two bins.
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
        right = ws.right_rows[team.first, start:stop]
        n_left = _divide(rows, right, column, goes_left)
        _copy(right, rows[n_left:])
        middle = start + n_left
        ranges[left, k] = start
        ranges[left, k + 1] = middle
        ranges[left + 1, k] = middle
        ranges[left + 1, k + 1] = stop
    if is_sparse:
        _mark(ws, team, feature, goes_left, 0)


@intrinsic
def _divide(typing: Any, rows: Any, right: Any, column: Any, goes_left: Any) -> Any:
    """Move the left rows to the start of ``rows``, and the others to ``right``. Count the left.

    ``goes_left`` is 0 or 1 for each value of ``column``. There is no branch: eight rows are written
    to both sides, with those that belong there shuffled to the front. The next write covers
    the others.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, right, column, goes_left = array_arguments(context, builder, signature, args)
        shuffles = context.insert_const_bytes(builder.module, _SHUFFLES, "shuffles")
        shuffles = builder.bitcast(shuffles, ir.IntType(8).as_pointer())
        counted = cgutils.alloca_once_value(builder, _LONG(0))

        def look_up(array: Any, index: Any) -> Any:
            return builder.zext(builder.load(builder.gep(array.data, [index])), _LONG)

        def body(first: Any, width: int) -> None:
            sides = _LONG(0)  # a bit for each row
            for lane in reversed(range(width)):
                row = look_up(rows, builder.add(first, _LONG(lane)))
                side = look_up(goes_left, look_up(column, row))
                sides = builder.add(builder.add(sides, sides), side)
            held = Lanes.load(builder, rows.data, first, width)
            n_left = builder.load(counted)
            for target, at, wanted in (
                (rows, n_left, sides),
                (right, builder.sub(first, n_left), builder.xor(sides, _LONG(2**width - 1))),
            ):
                places = Lanes.load(builder, shuffles, builder.mul(wanted, _LONG(_GROUP)), width)
                held.shuffled(places.convert("zext", ir.IntType(32))).store(target.data, at)
            builder.store(builder.add(n_left, builder.ctpop(sides)), counted)

        for_lanes(builder, _LONG(0), rows.nitems, _GROUP, body)
        return builder.load(counted)

    return types.int64(rows, right, column, goes_left), emit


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
