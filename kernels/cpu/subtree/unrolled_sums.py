"""The innermost loop of the subtree kernel, written as LLVM instructions.

There is one loop for each number of features and each kind of sum, so that it has no branches and
keeps its addresses in registers.
"""

from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.views import PREFETCH_DISTANCE
from gputree.kernels.layouts import COUNT, WEIGHT, WEIGHT_AND_VALUE
from gputree.kernels.numba.intrinsics import Typed, array_arguments, emit_prefetch
from gputree.kernels.numba.jit import source_digest

GROUP = 6  # the most features in one pass over the rows
MARK = 255
# What a row adds to: ``counts``, or in ``histograms`` its weight and value, or its class's weight.
TO_COUNTS, TO_PAIRS, TO_CLASSES = range(3)
_BYTE, _INT, _LONG = (ir.IntType(bits) for bits in (8, 32, 64))
_PAIR = ir.VectorType(_LONG, 2)


@intrinsic
def add_unrolled(
    typing: Any,
    bins: Any,
    row_step: Any,
    offsets: Any,
    rows: Any,
    row_stats: Any,
    counts: Any,
    histograms: Any,
    marks: Any,
    kind: Any,
    marks_bins: Any,
) -> Typed:
    """For each ``j``, add each of ``rows`` to bin ``bins[offsets[j] + row * row_step]``.

    That bin is in ``counts[j]`` or ``histograms[j]``, as ``kind`` says. If ``marks_bins`` is
    true, it is also marked in ``marks[j]``. Those three are laid out as in ``SubtreeScratch``, and
    ``row_stats`` is [rows, 2]. All arrays are contiguous. The loop reads ``PREFETCH_DISTANCE``
    places beyond ``rows``, for which the row buffers are padded.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        bins, row_step, offsets, rows, row_stats, counts, histograms, marks, wanted, marks_bins = (
            array_arguments(context, builder, signature, args)
        )

        def element(base: Any, index: Any, widen: Any = builder.zext) -> Any:
            return widen(builder.load(builder.gep(base, [index])), _LONG)

        def emit_loop(n_features: int, kind: int, marked: bool) -> None:
            starts = [element(offsets.data, _LONG(j)) for j in range(n_features)]
            columns = [builder.gep(bins.data, [start]) for start in starts]
            sums = counts if kind == TO_COUNTS else histograms
            with cgutils.for_range(builder, rows.nitems) as loop:
                ahead = element(rows.data, builder.add(loop.index, _LONG(int(PREFETCH_DISTANCE))))
                emit_prefetch(builder, builder.gep(columns[0], [builder.mul(ahead, row_step)]))
                row = builder.mul(element(rows.data, loop.index), row_step)
                stats = builder.gep(row_stats.data, [builder.mul(loop.index, _LONG(2))])
                weight, value = (element(stats, _LONG(k), builder.sext) for k in range(2))
                # All bins are read before any sum is written, since a write could alias a read.
                row_bins = [element(column, row) for column in columns]
                for j, at in enumerate(row_bins):
                    _add_row(builder, kind, sums, j, at, weight, value)
                for j, at in enumerate(row_bins if marked else []):
                    builder.store(_BYTE(MARK), builder.gep(_part(builder, marks, j), [at]))

        # The three choices are combined into one number, which selects a loop.
        case = builder.add(builder.mul(offsets.nitems, _LONG(8)), builder.mul(wanted, _LONG(2)))
        done = builder.append_basic_block()
        cases = builder.switch(builder.add(case, builder.zext(marks_bins, _LONG)), done)
        kinds = TO_COUNTS, TO_PAIRS, TO_CLASSES
        for n_features, kind, marked in product(range(1, GROUP + 1), kinds, (False, True)):
            builder.position_at_end(builder.append_basic_block())
            cases.add_case(_LONG(8 * n_features + 2 * kind + marked), builder.block)
            emit_loop(n_features, kind, marked)
            builder.branch(done)
        builder.position_at_end(done)

    arrays = offsets, rows, row_stats, counts, histograms, marks
    return types.void(bins, types.uint64, *arrays, types.int64, types.boolean), emit


def _add_row(builder: Any, kind: int, sums: Any, j: int, at: Any, weight: Any, value: Any) -> None:
    """Emit the addition of a row to ``sums[j, at]``. With classes, its value is its class."""

    def add(base: Any, index: Any, amount: Any) -> None:
        address = builder.bitcast(builder.gep(base, [index]), amount.type.as_pointer())
        builder.store(builder.add(builder.load(address, align=8), amount), address, align=8)

    histogram = _part(builder, sums, j)
    if kind == TO_COUNTS:
        add(histogram, at, builder.or_(weight, builder.shl(value, _LONG(32))))
        return
    width = (
        _LONG(WEIGHT_AND_VALUE.width) if kind == TO_PAIRS else builder.extract_value(sums.shape, 2)
    )
    bin_stats = builder.gep(histogram, [builder.mul(at, width)])
    add(bin_stats, _LONG(COUNT), _LONG(1))
    if kind == TO_PAIRS:
        pair = builder.insert_element(_PAIR(None), weight, _INT(0))
        add(bin_stats, _LONG(WEIGHT), builder.insert_element(pair, value, _INT(1)))
    else:
        add(bin_stats, builder.add(value, _LONG(1)), weight)


def _part(builder: Any, array: Any, j: int) -> Any:
    """The address of ``array[j]``."""
    _, *lengths = cgutils.unpack_tuple(builder, array.shape)
    return builder.gep(array.data, [reduce(builder.mul, lengths, _LONG(j))])


source_digest(_part)
