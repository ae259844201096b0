"""Ragged histograms: each thread sums its own rows, and then merges a range of features.

In a thread's partial histogram a bin is two words, so that one vector addition updates it. The
first has the row count above the hessian sum, and the second has the gradient sum. Those two parts
of a word hold the sums of ``PACKED_ROWS`` rows, so a larger node moves them to ``carries``.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.boosting.layout import MAX_PASS_FEATURES
from gputree.kernels.cpu.boosting.workspace import LOOKAHEAD, START, STOP, TILE, Team, Workspace
from gputree.kernels.cpu.levels.packed import ONE_ROW, PACKED_ROWS, unpack
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.intrinsics import add_pair, array_arguments, emit_prefetch, prefetch
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.rules.categories import gradient_square

_LONG = ir.IntType(64)


@intrinsic
def _add_pass(
    typing: Any, partial: Any, offsets: Any, matrix: Any, first: Any, rows: Any, pairs: Any
) -> Any:
    """For each of ``rows``, add its pair to its bins in ``len(offsets)`` columns from ``first``.

    There is an unrolled loop for each number of columns, with their histograms in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, offsets, matrix, _, rows, pairs = array_arguments(
            context, builder, signature, args
        )
        vector = ir.VectorType(_LONG, 2).as_pointer()
        row_length = builder.extract_value(matrix.shape, 1)
        columns = builder.gep(matrix.data, [args[3]])

        def element(base: Any, index: Any) -> Any:
            return builder.load(builder.gep(base, [index]), align=1)

        def bins_of(index: Any) -> Any:
            row = builder.zext(element(rows.data, index), _LONG)
            return builder.gep(columns, [builder.mul(row, row_length)])

        for n in range(1, MAX_PASS_FEATURES + 1):
            with builder.if_then(builder.icmp_signed("==", offsets.nitems, _LONG(n))):
                start = builder.bitcast(partial.data, vector)
                histograms = [
                    builder.gep(start, [element(offsets.data, _LONG(j))]) for j in range(n)
                ]
                with cgutils.for_range(builder, rows.nitems) as loop:
                    emit_prefetch(builder, bins_of(builder.add(loop.index, _LONG(LOOKAHEAD))))
                    own_bins = bins_of(loop.index)
                    pair = element(builder.bitcast(pairs.data, vector), loop.index)
                    for j, histogram in enumerate(histograms):
                        at = builder.gep(
                            histogram, [builder.zext(element(own_bins, _LONG(j)), _LONG)]
                        )
                        builder.store(builder.add(builder.load(at, align=8), pair), at, align=8)

    return types.void(partial, offsets, matrix, types.int64, rows, pairs), emit


@routine
def build_partial(ws: Workspace, team: Team, output: int, node: int) -> None:
    """Sum this thread's rows of a node into its partial histogram, and into its squares."""
    layout = ws.layout
    partial = ws.partials[team.thread]
    carries = ws.carries[team.thread]
    row_indices = ws.row_indices[team.first]
    gradients = ws.gradients[output]
    pairs = ws.pairs[team.thread]
    matrix = layout.dense_rows
    start = ws.ranges[team.thread, node, START]
    stop = ws.ranges[team.thread, node, STOP]
    for at in range(uint64(len(partial))):
        partial[at, 0] = 0
        partial[at, 1] = 0
    if _needs_carries(ws.totals[team.thread, node, COUNT]):
        for at in range(uint64(len(partial))):
            carries[COUNT, at] = 0
            carries[WEIGHT, at] = 0
    squares = ws.squares[team.thread]
    squares[0] = 0
    squares[1] = 0

    for first in range(start, stop, TILE):
        if first > start and (first - start) % PACKED_ROWS == 0:
            _carry(partial, carries)
        rows = row_indices[first : min(first + TILE, stop)]
        ahead = row_indices[first + LOOKAHEAD :]
        for i in range(uint64(len(rows))):
            row = uint64(rows[i])
            prefetch(gradients, uint64(2) * ahead[i])
            pairs[i, 0] = gradients[row, 0] + ONE_ROW
            pairs[i, 1] = gradients[row, 1]
        if ws.split_params.max_exhaustive:
            _add_squares(squares, pairs[: len(rows)])
        for p in range(len(layout.passes) - 1):
            offsets = layout.dense_offsets[layout.passes[p] : layout.passes[p + 1]]
            _add_pass(partial, offsets, matrix, layout.passes[p], rows, pairs)
        if len(layout.sparse_starts):
            _add_sparse(partial, layout.sparse_starts, layout.sparse_positions, rows, pairs)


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
        own = ws.partials[team.thread, start:stop]
        for member in range(team.first, team.first + team.size):
            if member != team.thread:
                other = ws.partials[member, start:stop]
                for i in range(n):
                    own[i, 0] += other[i, 0]
                    own[i, 1] += other[i, 1]
        counted_hessian = 0
        gradient = 0
        for i in range(n):
            counted_hessian = (counted_hessian & continues[i]) + own[i, 0]
            gradient = (gradient & continues[i]) + own[i, 1]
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
