"""Ragged histograms: each thread sums its own rows, and then merges a range of features.

In a thread's partial histogram a bin is two words, so that one vector addition updates it. The
first has the row count above the hessian sum, and the second has the gradient sum. Those two parts
of a word hold the sums of ``PACKED_ROWS`` rows, so a larger node moves them to ``carries``.

The rows are summed a tile at a time, in passes over so few features that their histograms stay in
the first-level cache. A node's rows lie scattered in memory, so each tile is first gathered into
one contiguous block for each pass. The passes over one tile alternate with short steps of gathering
the next, so that the waits for memory overlap with the additions:

    tile 0    gather gather gather
    tile 1                         gather     gather     gather
    tile 0                                sum        sum        sum
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.boosting.layout import PASS_FEATURES
from gputree.kernels.cpu.boosting.workspace import LOOKAHEAD, START, STOP, Team, Workspace
from gputree.kernels.cpu.levels.packed import ONE_ROW, PACKED_ROWS, unpack
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.intrinsics import add_pair, array_arguments, emit_prefetch
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.rules.categories import gradient_square

_LONG = ir.IntType(64)
_PAIR = ir.VectorType(_LONG, 2)
_STEP_ROWS = 32  # that a pass sums between two steps of gathering; 128 took a third longer
_LINE_BYTES = 64


def _load(builder: Any, base: Any, index: Any) -> Any:
    return builder.load(builder.gep(base, [index]), align=1)


def _keep_loop_plain(builder: Any) -> None:
    """LLVM neither unrolls nor vectorises a loop with assembly, which only slows a short loop."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@intrinsic
def _gather(
    typing: Any, matrix: Any, width: Any, gradients: Any, rows: Any, tile: Any, span: Any
) -> Any:
    """For each ``i`` in the range ``span``, copy row ``rows[i]`` to place ``i`` of a tile.

    ``tile`` is its blocks [passes, rows, PASS_FEATURES] and its pairs. Block ``p`` gets the bins
    from column ``p * width`` on.
    """
    bin_bytes = matrix.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrix, width, gradients, rows, _, _ = array_arguments(context, builder, signature, args)
        blocks, pairs = (
            context.make_array(kind)(context, builder, builder.extract_value(args[4], k))
            for k, kind in enumerate(tile)
        )
        n_passes, block_rows, _ = cgutils.unpack_tuple(builder, blocks.shape)
        row_length = builder.extract_value(matrix.shape, 1)
        block_row = ir.IntType(8 * bin_bytes * PASS_FEATURES).as_pointer()
        given_pairs = builder.bitcast(gradients.data, ir.VectorType(ir.IntType(32), 2).as_pointer())

        def row_at(index: Any) -> tuple[Any, Any]:
            row = builder.zext(_load(builder, rows.data, index), _LONG)
            return row, builder.gep(matrix.data, [builder.mul(row, row_length)])

        start, stop = cgutils.unpack_tuple(builder, args[5])
        with cgutils.for_range(builder, stop, start) as loop:
            row, bins = row_at(builder.add(loop.index, _LONG(LOOKAHEAD)))
            emit_prefetch(builder, builder.gep(given_pairs, [row]))
            emit_prefetch(builder, bins)
            emit_prefetch(builder, builder.gep(bins, [builder.sub(row_length, _LONG(1))]))
            line = _LONG(_LINE_BYTES // bin_bytes)
            with cgutils.for_range_slice(builder, line, row_length, line) as (at, _):
                _keep_loop_plain(builder)
                emit_prefetch(builder, builder.gep(bins, [at]))

            row, bins = row_at(loop.index)
            pair = builder.sext(_load(builder, given_pairs, row), _PAIR)
            own_pair = builder.gep(builder.bitcast(pairs.data, _PAIR.as_pointer()), [loop.index])
            builder.store(builder.add(pair, _PAIR([ONE_ROW, 0])), own_pair, align=8)
            own_rows = builder.gep(builder.bitcast(blocks.data, block_row), [loop.index])
            with cgutils.for_range(builder, n_passes) as each:
                _keep_loop_plain(builder)
                source = builder.gep(bins, [builder.mul(each.index, width)])
                target = builder.gep(own_rows, [builder.mul(each.index, block_rows)])
                held = builder.load(builder.bitcast(source, block_row), align=1)
                builder.store(held, target, align=1)

    return types.void(matrix, types.int64, gradients, rows, tile, span), emit


@intrinsic
def _add_pass(typing: Any, partial: Any, offsets: Any, block: Any, pairs: Any, span: Any) -> Any:
    """For each row in the range ``span`` of a block, add its pair to ``len(offsets)`` histograms.

    There is an unrolled loop for each number of features, with their histograms in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, offsets, block, pairs, span = array_arguments(context, builder, signature, args)
        start, stop = cgutils.unpack_tuple(builder, span)
        sums, pairs = (builder.bitcast(a.data, _PAIR.as_pointer()) for a in (partial, pairs))
        done = builder.append_basic_block()
        cases = builder.switch(offsets.nitems, done)
        for n in range(1, PASS_FEATURES + 1):
            builder.position_at_end(builder.append_basic_block())
            cases.add_case(_LONG(n), builder.block)
            firsts = [_load(builder, offsets.data, _LONG(j)) for j in range(n)]
            histograms = [builder.gep(sums, [first]) for first in firsts]
            with cgutils.for_range(builder, stop, start) as loop:
                bins = builder.gep(block.data, [builder.mul(loop.index, _LONG(PASS_FEATURES))])
                pair = _load(builder, pairs, loop.index)
                for j, histogram in enumerate(histograms):
                    own_bin = builder.zext(_load(builder, bins, _LONG(j)), _LONG)
                    at = builder.gep(histogram, [own_bin])
                    builder.store(builder.add(builder.load(at, align=8), pair), at, align=8)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(partial, offsets, block, pairs, span), emit


@routine
def build_partial(ws: Workspace, team: Team, output: int, node: int) -> None:
    """Sum this thread's rows of a node into its partial histogram, and into its squares."""
    layout = ws.layout
    thread = team.thread
    partial = ws.partials[thread]
    carries = ws.carries[thread]
    start = ws.ranges[thread, node, START]
    stop = ws.ranges[thread, node, STOP]
    words = partial.reshape(-1)
    for at in range(uint64(len(words))):
        words[at] = 0
    if _needs_carries(ws.totals[thread, node, COUNT]):
        for at in range(uint64(len(partial))):
            carries[COUNT, at] = 0
            carries[WEIGHT, at] = 0
    squares = ws.squares[thread]
    squares[0] = 0
    squares[1] = 0

    table = layout.dense_rows
    width = layout.pass_width
    gradients = ws.gradients[output]
    n_passes = ws.blocks.shape[2]
    tile_rows = ws.pairs.shape[2]
    gathered_in_step = _STEP_ROWS // max(n_passes, 1) + 1
    n = side = int64(0)  # The first turn has no rows to sum, and only gathers.
    for following in range(start, stop + tile_rows, tile_rows):
        pairs = ws.pairs[thread, side, :n]
        next_rows = ws.row_indices[team.first, following:]
        next_tile = ws.blocks[thread, 1 - side], ws.pairs[thread, 1 - side]
        n_next = min(tile_rows, stop - following)
        n_gathered = int64(0)
        step = _STEP_ROWS if n_next > 0 else tile_rows
        for p in range(n_passes if n else 0):
            offsets = layout.dense_offsets[p * width : (p + 1) * width]
            for at in range(0, n, step):
                _add_pass(
                    partial, offsets, ws.blocks[thread, side, p], pairs, (at, min(at + step, n))
                )
                span = n_gathered, min(n_gathered + gathered_in_step, n_next)
                _gather(table, width, gradients, next_rows, next_tile, span)
                n_gathered = span[1]
        _gather(table, width, gradients, next_rows, next_tile, (n_gathered, n_next))
        if ws.split_params.max_exhaustive:
            _add_squares(squares, pairs)
        if len(layout.sparse_starts):
            rows = ws.row_indices[team.first, max(following - tile_rows, 0) :][:n]
            _add_sparse(partial, layout.sparse_starts, layout.sparse_positions, rows, pairs)
        if start < following < stop and (following - start) % PACKED_ROWS == 0:
            _carry(partial, carries)
        n = n_next
        side = 1 - side


@inline
def _needs_carries(n_rows: int) -> bool:
    return n_rows > PACKED_ROWS


@inline
def _add_squares(squares: np.ndarray, pairs: np.ndarray) -> None:
    wholes = 0
    fractions = 0
    for i in range(uint64(len(pairs))):
        whole, fraction = gradient_square(np.int32(pairs[i, 1]))
        wholes += whole
        fractions += fraction
    squares[0] += wholes
    squares[1] += fractions


@inline
def _add_sparse(
    partial: np.ndarray,
    starts: np.ndarray,
    positions: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
) -> None:
    for i in range(uint64(len(rows))):
        row = uint64(rows[i])
        counted_hessian = pairs[i, 0]
        gradient = pairs[i, 1]
        for at in range(uint64(starts[row]), uint64(starts[row + uint64(1)])):
            add_pair(partial, uint64(2) * positions[at], counted_hessian, gradient)


@inline
def _carry(partial: np.ndarray, carries: np.ndarray) -> None:
    for at in range(uint64(len(partial))):
        count, hessian = unpack(partial[at, 0])
        carries[COUNT, at] += count
        carries[WEIGHT, at] += hessian
        partial[at, 0] = 0


@routine
def merge(ws: Workspace, team: Team, node: int, sibling: int, start: int, stop: int) -> None:
    """Write the running sums of positions ``start..stop - 1`` to a node's slot, from all partials.

    The slot of ``sibling``, unless that is -1, holds the parent's sums. They become the sibling's.
    """
    nodes = ws.nodes[team.thread]
    sums = ws.pool[team.first, nodes[node].slot]
    counts = sums[COUNT, start:stop]
    hessians = sums[WEIGHT, start:stop]
    gradients = sums[VALUE, start:stop]
    continues = ws.layout.continues[start:stop]
    n = uint64(stop - start)
    if _needs_carries(ws.totals[team.thread, node, COUNT]):
        _merge_large(ws, team, sums, start, stop)
    else:
        # No sum can overflow its part of a word, so the words are added while still packed.
        own = ws.partials[team.thread].reshape(-1)[2 * start :]
        for member in range(team.first, team.first + team.size):
            if member != team.thread:
                other = ws.partials[member].reshape(-1)[2 * start :]
                for i in range(n + n):
                    own[i] += other[i]
        counted_hessian = 0
        gradient = 0
        for i in range(n):
            counted_hessian = (counted_hessian & continues[i]) + own[i + i]
            gradient = (gradient & continues[i]) + own[i + i + uint64(1)]
            hessians[i] = counted_hessian
            gradients[i] = gradient
        for i in range(n):
            counts[i], hessians[i] = unpack(hessians[i])
    if sibling >= 0:
        for k in range(3):
            parent = ws.pool[team.first, nodes[sibling].slot, k, start:stop]
            child = sums[k, start:stop]
            for i in range(n):
                parent[i] -= child[i]


@inline
def _merge_large(ws: Workspace, team: Team, sums: np.ndarray, start: int, stop: int) -> None:
    partials = ws.partials
    carries = ws.carries
    continues = ws.layout.continues
    count = 0
    hessian = 0
    gradient = 0
    for at in range(uint64(start), uint64(stop)):
        count &= continues[at]
        hessian &= continues[at]
        gradient &= continues[at]
        for member in range(uint64(team.first), uint64(team.first + team.size)):
            own_count, own_hessian = unpack(partials[member, at, 0])
            count += carries[member, COUNT, at] + own_count
            hessian += carries[member, WEIGHT, at] + own_hessian
            gradient += partials[member, at, 1]
        sums[COUNT, at] = count
        sums[WEIGHT, at] = hessian
        sums[VALUE, at] = gradient
