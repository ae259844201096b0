"""The inner loops of a histogram. A pass adds each of some rows to the bins of a few features.

A bin is two words, so that one vector addition updates it. The first has the row count above the
hessian sum, as in ``levels/packed.py``, and the second has the gradient sum. A pass has an unrolled
loop for each number of features, with the addresses of their histograms in registers.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.boosting.layout import BLOCK_FEATURES, PASS_FEATURES
from gputree.kernels.cpu.boosting.workspace import LOOKAHEAD
from gputree.kernels.cpu.levels.packed import ONE_ROW
from gputree.kernels.numba.intrinsics import array_arguments, emit_prefetch
from gputree.kernels.numba.jit import source_digest
from gputree.kernels.numba.lanes import keep_loop_plain

_LONG = ir.IntType(64)
_PAIR = ir.VectorType(_LONG, 2)
_LINE_BYTES = 64


def _load(builder: Any, base: Any, index: Any) -> Any:
    return builder.load(builder.gep(base, [index]), align=1)


source_digest(_load)


class _Rows:
    """Emits the reading of the rows of a matrix that an array of row numbers lists."""

    def __init__(self, builder: Any, matrix: Any, gradients: Any, rows: Any) -> None:
        self._builder = builder
        self._matrix = matrix
        self._rows = rows
        given = ir.VectorType(ir.IntType(32), 2)
        self._pairs = builder.bitcast(gradients.data, given.as_pointer())
        self.row_length = builder.extract_value(matrix.shape, 1)

    def read(self, index: Any, column: Any) -> tuple[Any, Any]:
        """The address of a row's bins from ``column`` on, and the pair that it adds to each."""
        builder = self._builder
        bins, given = self._addresses(index, column)
        pair = builder.sext(builder.load(given, align=4), _PAIR)
        return bins, builder.add(pair, _PAIR([ONE_ROW, 0]))

    def prefetch(self, index: Any, column: Any) -> Any:
        """Fetch what a later ``read`` needs, and return the address of its bins."""
        bins, given = self._addresses(self._builder.add(index, _LONG(LOOKAHEAD)), column)
        emit_prefetch(self._builder, given)
        emit_prefetch(self._builder, bins)
        return bins

    def _addresses(self, index: Any, column: Any) -> tuple[Any, Any]:
        builder = self._builder
        row = builder.zext(_load(builder, self._rows.data, index), _LONG)
        first = builder.gep(self._matrix.data, [column])
        bins = builder.gep(first, [builder.mul(row, self.row_length)])
        return bins, builder.gep(self._pairs, [row])


def _emit_pass(
    builder: Any, partial: Any, offsets: Any, span: Any, most: int, read: Callable[[Any], Any]
) -> None:
    """``read(index)`` gives the address of a row's bins, and its pair."""
    start, stop = cgutils.unpack_tuple(builder, span)
    sums = builder.bitcast(partial.data, _PAIR.as_pointer())
    done = builder.append_basic_block()
    cases = builder.switch(offsets.nitems, done)
    for n in range(1, most + 1):
        builder.position_at_end(builder.append_basic_block())
        cases.add_case(_LONG(n), builder.block)
        firsts = [_load(builder, offsets.data, _LONG(j)) for j in range(n)]
        histograms = [builder.gep(sums, [first]) for first in firsts]
        with cgutils.for_range(builder, stop, start) as loop:
            keep_loop_plain(builder)
            bins, pair = read(loop.index)
            for j, histogram in enumerate(histograms):
                at = builder.gep(histogram, [builder.zext(_load(builder, bins, _LONG(j)), _LONG)])
                builder.store(builder.add(builder.load(at, align=8), pair), at, align=8)
        builder.branch(done)
    builder.position_at_end(done)


@intrinsic
def add_rows(
    typing: Any,
    partial: Any,
    offsets: Any,
    matrix: Any,
    column: Any,
    pairs: Any,
    rows: Any,
    span: Any,
) -> Any:
    """A pass over the range ``span`` of ``rows``, for ``len(offsets)`` columns from ``column``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, offsets, matrix, column, pairs, rows, span = array_arguments(
            context, builder, signature, args
        )
        listed = _Rows(builder, matrix, pairs, rows)

        def read(index: Any) -> tuple[Any, Any]:
            listed.prefetch(index, column)
            return listed.read(index, column)

        _emit_pass(builder, partial, offsets, span, PASS_FEATURES, read)

    return types.void(partial, offsets, matrix, types.int64, pairs, rows, span), emit


@intrinsic
def add_block(typing: Any, partial: Any, offsets: Any, block: Any, pairs: Any, span: Any) -> Any:
    """A pass over the range ``span`` of a block that ``gather`` has filled."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, offsets, block, pairs, span = array_arguments(context, builder, signature, args)
        pairs = builder.bitcast(pairs.data, _PAIR.as_pointer())

        def read(index: Any) -> tuple[Any, Any]:
            bins = builder.gep(block.data, [builder.mul(index, _LONG(BLOCK_FEATURES))])
            return bins, _load(builder, pairs, index)

        _emit_pass(builder, partial, offsets, span, BLOCK_FEATURES, read)

    return types.void(partial, offsets, block, pairs, span), emit


@intrinsic
def gather(
    typing: Any, matrix: Any, width: Any, gradients: Any, rows: Any, tile: Any, span: Any
) -> Any:
    """For each ``i`` in the range ``span``, copy row ``rows[i]`` to place ``i`` of a tile.

    ``tile`` is its blocks [passes, rows, BLOCK_FEATURES] and its pairs. Block ``p`` gets the bins
    from column ``p * width`` on.
    """
    bin_bytes = matrix.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrix, width, gradients, rows, _, _ = array_arguments(context, builder, signature, args)
        blocks, pairs = (
            context.make_array(kind)(context, builder, builder.extract_value(args[4], k))
            for k, kind in enumerate(tile)
        )
        listed = _Rows(builder, matrix, gradients, rows)
        n_passes, block_rows, _ = cgutils.unpack_tuple(builder, blocks.shape)
        block_row = ir.IntType(8 * bin_bytes * BLOCK_FEATURES).as_pointer()
        start, stop = cgutils.unpack_tuple(builder, args[5])
        with cgutils.for_range(builder, stop, start) as loop:
            bins = listed.prefetch(loop.index, _LONG(0))
            emit_prefetch(builder, builder.gep(bins, [builder.sub(listed.row_length, _LONG(1))]))
            line = _LONG(_LINE_BYTES // bin_bytes)
            with cgutils.for_range_slice(builder, line, listed.row_length, line) as (at, _):
                keep_loop_plain(builder)
                emit_prefetch(builder, builder.gep(bins, [at]))

            bins, pair = listed.read(loop.index, _LONG(0))
            own_pair = builder.gep(builder.bitcast(pairs.data, _PAIR.as_pointer()), [loop.index])
            builder.store(pair, own_pair, align=8)
            own_rows = builder.gep(builder.bitcast(blocks.data, block_row), [loop.index])
            with cgutils.for_range(builder, n_passes) as each:
                keep_loop_plain(builder)
                source = builder.gep(bins, [builder.mul(each.index, width)])
                target = builder.gep(own_rows, [builder.mul(each.index, block_rows)])
                held = builder.load(builder.bitcast(source, block_row), align=1)
                builder.store(held, target, align=1)

    return types.void(matrix, types.int64, gradients, rows, tile, span), emit
