"""Summing the rows of a node into the partial histograms of a team's threads.

For most nodes, each thread sums its own rows over all features. After a barrier, it adds the other
threads' sums of its own features to its partial histogram. A small node has fewer rows than that
has bins, so each thread waits for the barrier, and then sums all rows over its own features.
On two threads, that makes a fit on 14,000 rows of ten columns 1.13 x as fast.

The packed words of ``passes.py`` hold the sums of ``PACKED_ROWS`` rows, so a larger node moves
them to ``carries``.

In a large, wide table, a pass has so few features that their histograms stay in the first-level
cache. A node's rows lie scattered in memory, so each tile of rows is first gathered into
contiguous blocks of 16 columns. The passes over one tile alternate with short bursts of gathering
the next, so that the waits for memory overlap with the additions:

    tile 0    gather gather gather
    tile 1                         gather     gather     gather
    tile 0                                sum        sum        sum

Fast path GATHERED_ROWS: 1.31 x as fast for a booster on a large table.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.layout import PASS_FEATURES
from gputree.kernels.cpu.boosting.passes import add_block, add_rows, gather
from gputree.kernels.cpu.boosting.workspace import START, STOP, Team, Workspace
from gputree.kernels.cpu.levels.packed import ONE_ROW, PACKED_ROWS, unpack
from gputree.kernels.layouts import COUNT, WEIGHT
from gputree.kernels.numba.intrinsics import add_pair
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.numba.units import optional_unit, unit
from gputree.kernels.rules.categories import gradient_square

_BURST_ROWS = 32  # that a pass sums between two bursts of gathering; 128 took a third longer


@inline
def has_carries(ws: Workspace, team: Team, node: int) -> bool:
    return ws.totals[team.thread, node, COUNT] > PACKED_ROWS


@inline
def _is_small(ws: Workspace, team: Team, node: int) -> bool:
    return ws.totals[team.thread, node, COUNT] < ws.layout.small_node_rows


@unit
def build_partial(ws: Workspace, team: Team, output: int, node: int) -> None:
    """What a thread does before the barrier. It also sums its rows' ``squares``."""
    layout = ws.layout
    thread = team.thread
    start = ws.ranges[thread, node, START]
    stop = ws.ranges[thread, node, STOP]
    rows = ws.row_indices[team.first]
    gradients = ws.gradients[output]
    ws.squares[thread, 0] = 0
    ws.squares[thread, 1] = 0
    if _is_small(ws, team, node):
        _add_squares(ws, thread, gradients, rows[start:stop])
        return
    partial = ws.partials[thread]
    carries = ws.carries[thread]
    _clear(partial, int64(0), len(partial))
    if has_carries(ws, team, node):
        for at in range(uint64(len(partial))):
            carries[COUNT, at] = 0
            carries[WEIGHT, at] = 0
    for first in range(start, stop, PACKED_ROWS):
        if first > start:
            _carry(partial, carries)
        last = min(first + PACKED_ROWS, stop)
        if len(layout.block_columns):
            _add_gathered(ws, team, output, first, last)
        else:
            _add_listed(ws, team, output, first, last, int64(0), len(layout.dense_offsets))
            _add_squares(ws, thread, gradients, rows[first:last])
        if len(layout.sparse_starts):
            _add_sparse(ws, team, output, first, last)


@routine
def complete_partial(
    ws: Workspace, team: Team, output: int, node: int, first_run: int, stop_run: int
) -> None:
    """After the barrier, give this thread's partial the whole team's sums of some runs.

    Sums that have carries are left to ``merge``, since they do not fit in the packed words.
    """
    layout = ws.layout
    start = layout.offsets[layout.runs[first_run]]
    stop = layout.offsets[layout.runs[stop_run]]
    partial = ws.partials[team.thread]
    if _is_small(ws, team, node):
        _clear(partial, start, stop)
        first_column, stop_column = layout.run_columns[first_run], layout.run_columns[stop_run]
        for member in range(team.first, team.first + team.size if start < stop else 0):
            first, last = ws.ranges[member, node, START], ws.ranges[member, node, STOP]
            _add_listed(ws, team, output, first, last, first_column, stop_column)
    elif not has_carries(ws, team, node):
        own = partial.reshape(-1)
        for member in range(team.first, team.first + team.size):
            other = ws.partials[member].reshape(-1)
            for i in range(uint64(2 * start), uint64(0 if member == team.thread else 2 * stop)):
                own[i] += other[i]


@inline
def _clear(partial: np.ndarray, start: int, stop: int) -> None:
    words = partial.reshape(-1)
    for at in range(uint64(2 * start), uint64(2 * stop)):
        words[at] = 0


@routine
def _add_listed(
    ws: Workspace,
    team: Team,
    output: int,
    start: int,
    stop: int,
    first_column: int,
    stop_column: int,
) -> None:
    """Add a range of ``row_indices`` to some dense features, straight from the table."""
    layout = ws.layout
    partial = ws.partials[team.thread]
    rows = ws.row_indices[team.first]
    n_columns = stop_column - first_column
    n_passes = n_columns // PASS_FEATURES + (n_columns % PASS_FEATURES > 0)
    width = (n_columns + n_passes - 1) // max(n_passes, 1)
    tile_rows = ws.pairs.shape[2]
    for first in range(start, stop if n_columns else 0, tile_rows):
        span = first, min(first + tile_rows, stop)
        for column in range(first_column, stop_column, width):
            offsets = layout.dense_offsets[column : min(column + width, stop_column)]
            add_rows(partial, offsets, layout.dense_rows, column, ws.gradients[output], rows, span)


@optional_unit
def _add_gathered(ws: Workspace, team: Team, output: int, start: int, stop: int) -> None:
    """Add a range of ``row_indices`` to all dense features, through blocks, and to the squares."""
    layout = ws.layout
    thread = team.thread
    partial = ws.partials[thread]
    table = layout.dense_rows
    width = layout.pass_width
    columns = layout.block_columns
    gradients = ws.gradients[output]
    n_passes = (len(layout.dense_offsets) + width - 1) // width
    tile_rows = ws.pairs.shape[2]
    gathered_in_burst = _BURST_ROWS // n_passes + 1
    n = side = int64(0)  # The first turn has no rows to sum, and only gathers.
    for following in range(start, stop + tile_rows, tile_rows):
        pairs = ws.pairs[thread, side, :n]
        next_rows = ws.row_indices[team.first, following:]
        next_tile = ws.blocks[thread, 1 - side], ws.pairs[thread, 1 - side]
        n_next = min(tile_rows, stop - following)
        n_gathered = int64(0)
        burst = _BURST_ROWS if n_next > 0 else tile_rows
        for p in range(n_passes if n else 0):
            offsets = layout.dense_offsets[p * width : (p + 1) * width]
            b = p // (PASS_FEATURES // width)
            block, column = ws.blocks[thread, side, b], p * width - columns[b]
            for at in range(0, n, burst):
                add_block(partial, offsets, block, column, pairs, (at, min(at + burst, n)))
                span = n_gathered, min(n_gathered + gathered_in_burst, n_next)
                gather(table, columns, gradients, next_rows, next_tile, span)
                n_gathered = span[1]
        gather(table, columns, gradients, next_rows, next_tile, (n_gathered, n_next))
        _add_squares(ws, thread, pairs, None)
        n = n_next
        side = 1 - side


@optional_unit
def _add_sparse(ws: Workspace, team: Team, output: int, start: int, stop: int) -> None:
    """Add a range of ``row_indices`` to the sparse features."""
    partial = ws.partials[team.thread]
    rows = ws.row_indices[team.first]
    gradients = ws.gradients[output]
    starts = ws.layout.sparse_starts
    positions = ws.layout.sparse_positions
    for i in range(uint64(start), uint64(stop)):
        row = uint64(rows[i])
        counted_hessian = ONE_ROW + gradients[row, 0]
        gradient = int64(gradients[row, 1])
        for at in range(uint64(starts[row]), uint64(starts[row + uint64(1)])):
            add_pair(partial, uint64(2) * positions[at], counted_hessian, gradient)


@routine
def _add_squares(ws: Workspace, thread: int, pairs: np.ndarray, rows: np.ndarray | None) -> None:
    """Those of some rows' gradients, or of all. Only a column of many categories needs them."""
    if not ws.split_params.max_exhaustive:
        return
    numbers = pairs.reshape(-1)
    wholes = 0
    fractions = 0
    for i in range(uint64(len(pairs) if rows is None else len(rows))):
        row = i if rows is None else uint64(rows[i])
        whole, fraction = gradient_square(numbers[row + row + uint64(1)])
        wholes += whole
        fractions += fraction
    ws.squares[thread, 0] += wholes
    ws.squares[thread, 1] += fractions


@inline
def _carry(partial: np.ndarray, carries: np.ndarray) -> None:
    for at in range(uint64(len(partial))):
        count, hessian = unpack(partial[at, 0])
        carries[COUNT, at] += count
        carries[WEIGHT, at] += hessian
        partial[at, 0] = 0
