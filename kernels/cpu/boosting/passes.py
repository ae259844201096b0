"""The inner loops of a histogram. A pass adds each of some rows to the bins of a few features.

A bin is two words, so that one vector addition updates it. The first has the row count above the
hessian sum, as in ``levels/packed.py``, and the second has the gradient sum. A pass has an unrolled
loop for each number of features, with the addresses of their histograms in registers.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.boosting.layout import PASS_FEATURES
from gputree.kernels.cpu.boosting.workspace import LOOKAHEAD
from gputree.kernels.cpu.levels.packed import ONE_ROW
from gputree.kernels.numba.intrinsics import array_arguments, emit_prefetch
from gputree.kernels.numba.jit import source_digest
from gputree.kernels.numba.lanes import keep_loop_plain

_LONG = ir.IntType(64)
_PAIR = ir.VectorType(_LONG, 2)
_TO_GIVEN_PAIR = ir.VectorType(ir.IntType(32), 2).as_pointer()  # a row's hessian and gradient
_LINE_BYTES = 64


def _load(builder: Any, base: Any, index: Any) -> Any:
    return builder.load(builder.gep(base, [index]), align=1)


source_digest(_load)


class _Listed(NamedTuple):
    """The rows of a matrix that an array of row numbers lists. The fields are LLVM's values."""

    bins: Any  # the address of row 0, at the first column that is read
    row_length: Any
    pairs: Any
    rows: Any

    @classmethod
    def of(cls, builder: Any, matrix: Any, column: Any, pairs: Any, rows: Any) -> "_Listed":
        bins = builder.gep(matrix.data, [column])
        row_length = builder.extract_value(matrix.shape, 1)
        return cls(bins, row_length, builder.bitcast(pairs.data, _TO_GIVEN_PAIR), rows.data)

    def addresses(self, builder: Any, index: Any) -> tuple[Any, Any]:
        """Of a row's bins and of its pair."""
        row = builder.zext(_load(builder, self.rows, index), _LONG)
        bins = builder.gep(self.bins, [builder.mul(row, self.row_length)])
        return bins, builder.gep(self.pairs, [row])

    def prefetch(self, builder: Any, index: Any) -> Any:
        """Fetch the row that comes ``LOOKAHEAD`` later, and return the address of its bins."""
        bins, pair = self.addresses(builder, builder.add(index, _LONG(LOOKAHEAD)))
        emit_prefetch(builder, pair)
        emit_prefetch(builder, bins)
        return bins


class _Block(NamedTuple):
    """The same for rows that have been gathered."""

    bins: Any
    pairs: Any

    def addresses(self, builder: Any, index: Any) -> tuple[Any, Any]:
        bins = builder.gep(self.bins, [builder.mul(index, _LONG(PASS_FEATURES))])
        return bins, builder.gep(self.pairs, [index])

    def prefetch(self, builder: Any, index: Any) -> None:
        """The processor's own prefetcher follows a block."""


def _emit_pass(builder: Any, partial: Any, offsets: Any, span: Any, rows: _Listed | _Block) -> None:
    sums = builder.bitcast(partial.data, _PAIR.as_pointer())
    arguments = [sums, offsets.data, *cgutils.unpack_tuple(builder, span), *rows]
    shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    done = builder.append_basic_block()
    cases = builder.switch(offsets.nitems, done)
    for n in range(1, PASS_FEATURES + 1):
        builder.position_at_end(builder.append_basic_block())
        cases.add_case(_LONG(n), builder.block)
        builder.call(_define_loop(builder.module, shape, type(rows), n), arguments)
        builder.branch(done)
    builder.position_at_end(done)


def _define_loop(module: Any, shape: Any, kind: type[_Listed | _Block], n_features: int) -> Any:
    """A function of its own, since its caller's values would take the registers that it needs."""
    function = ir.Function(module, shape, module.get_unique_name("pass"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    sums, offsets, start, stop, *fields = function.args
    rows = kind(*fields)
    firsts = [_load(builder, offsets, _LONG(j)) for j in range(n_features)]
    histograms = [builder.gep(sums, [first]) for first in firsts]
    with cgutils.for_range(builder, stop, start) as loop:
        keep_loop_plain(builder)
        rows.prefetch(builder, loop.index)
        bins, given = rows.addresses(builder, loop.index)
        pair = builder.add(builder.sext(builder.load(given, align=4), _PAIR), _PAIR([ONE_ROW, 0]))
        for j, histogram in enumerate(histograms):
            at = builder.gep(histogram, [builder.zext(_load(builder, bins, _LONG(j)), _LONG)])
            builder.store(builder.add(builder.load(at, align=8), pair), at, align=8)
    builder.ret_void()
    return function


@intrinsic
def add_rows(
    typing: Any,
    partial: Any,
    offsets: Any,
    table: Any,
    column: Any,
    pairs: Any,
    rows: Any,
    span: Any,
) -> Any:
    """A pass over the range ``span`` of ``rows``, for ``len(offsets)`` columns from ``column``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, offsets, *listed, span = array_arguments(context, builder, signature, args)
        _emit_pass(builder, partial, offsets, span, _Listed.of(builder, *listed))

    return types.void(partial, offsets, table, types.int64, pairs, rows, span), emit


@intrinsic
def add_block(
    typing: Any, partial: Any, offsets: Any, block: Any, column: Any, pairs: Any, span: Any
) -> Any:
    """The same pass over the range ``span`` of a block that ``gather`` has filled."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, offsets, block, column, pairs, span = array_arguments(
            context, builder, signature, args
        )
        bins = builder.gep(block.data, [column])
        rows = _Block(bins, builder.bitcast(pairs.data, _TO_GIVEN_PAIR))
        _emit_pass(builder, partial, offsets, span, rows)

    return types.void(partial, offsets, block, types.int64, pairs, span), emit


@intrinsic
def gather(
    typing: Any, matrix: Any, columns: Any, gradients: Any, rows: Any, tile: Any, span: Any
) -> Any:
    """For each ``i`` in the range ``span``, copy row ``rows[i]`` to place ``i`` of a tile.

    ``tile`` is its blocks [blocks, rows, PASS_FEATURES] and its pairs. Block ``b`` gets the bins
    from ``columns[b]`` on.
    """
    bin_bytes = matrix.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matrix, columns, gradients, rows, _, _ = array_arguments(context, builder, signature, args)
        blocks, pairs = (
            context.make_array(kind)(context, builder, builder.extract_value(args[4], k))
            for k, kind in enumerate(tile)
        )
        listed = _Listed.of(builder, matrix, _LONG(0), gradients, rows)
        n_blocks, block_rows, _ = cgutils.unpack_tuple(builder, blocks.shape)
        block_row = ir.VectorType(blocks.data.type.pointee, PASS_FEATURES).as_pointer()
        start, stop = cgutils.unpack_tuple(builder, args[5])
        with cgutils.for_range(builder, stop, start) as loop:
            bins = listed.prefetch(builder, loop.index)
            emit_prefetch(builder, builder.gep(bins, [builder.sub(listed.row_length, _LONG(1))]))
            line = _LONG(_LINE_BYTES // bin_bytes)
            with cgutils.for_range_slice(builder, line, listed.row_length, line) as (at, _):
                keep_loop_plain(builder)
                emit_prefetch(builder, builder.gep(bins, [at]))

            bins, pair = listed.addresses(builder, loop.index)
            own_pair = builder.gep(builder.bitcast(pairs.data, pair.type), [loop.index])
            builder.store(builder.load(pair, align=4), own_pair, align=4)
            own_rows = builder.gep(builder.bitcast(blocks.data, block_row), [loop.index])
            with cgutils.for_range(builder, n_blocks) as each:
                keep_loop_plain(builder)
                source = builder.gep(bins, [_load(builder, columns.data, each.index)])
                target = builder.gep(own_rows, [builder.mul(each.index, block_rows)])
                held = builder.load(builder.bitcast(source, block_row), align=1)
                builder.store(held, target, align=1)

    return types.void(matrix, columns, gradients, rows, tile, span), emit
