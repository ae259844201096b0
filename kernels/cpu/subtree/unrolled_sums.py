"""The innermost loops of the subtree kernel, written as LLVM instructions.

There is one loop for each number of features and each kind of sum, so that it has no branches and
keeps its addresses in registers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from gputree.kernels.cpu.views import PREFETCH_DISTANCE
from gputree.kernels.layouts import COUNT, WEIGHT, WEIGHT_AND_VALUE
from gputree.kernels.numba.intrinsics import Typed, array_arguments, emit_prefetch
from gputree.kernels.numba.jit import source_digest

GROUP = 6  # the most features in one pass of ``add_unrolled``
WORD_GROUP = 8  # and of ``add_words``
# The words between two features' histograms. With 256, they would share a few sets of the cache.
STRIDE = 264
MARK = 255
_BYTE, _INT, _LONG = (ir.IntType(bits) for bits in (8, 32, 64))
_PAIR = ir.VectorType(_LONG, 2)
_STEPS = types.UniTuple(types.uint64, 2)


@intrinsic
def add_unrolled(
    typing: Any,
    bins: Any,
    steps: Any,
    group: Any,
    rows: Any,
    row_stats: Any,
    histograms: Any,
    marks: Any,
    by_class: Any,
    marks_bins: Any,
) -> Typed:
    """Add each of ``rows`` to its bin in ``histograms[j]``, for each feature ``group[j]``.

    If ``marks_bins`` is true, the bin is also marked in ``marks[j]``. ``steps`` are those of
    ``bins`` between rows and between features. All arrays are contiguous.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *source, row_stats, histograms, marks, by_class, marks_bins = array_arguments(
            context, builder, signature, args
        )

        def emit_loop(n_features: int, is_by_class: bool, is_marked: bool) -> None:
            with _each_row(builder, source, n_features) as (i, row_bins):
                stats = builder.gep(row_stats.data, [builder.mul(i, _LONG(2))])
                weight, value = (_element(builder, stats, _LONG(k), signed=True) for k in range(2))
                for j, at in enumerate(row_bins):
                    _add_row(builder, is_by_class, histograms, j, at, weight, value)
                for j, at in enumerate(row_bins if is_marked else []):
                    builder.store(_BYTE(MARK), builder.gep(_part(builder, marks, j), [at]))

        _switch(builder, source[2].nitems, GROUP, (by_class, marks_bins), emit_loop)

    arrays = group, rows, row_stats, histograms, marks
    return types.void(bins, _STEPS, *arrays, types.boolean, types.boolean), emit


@intrinsic
def add_words(
    typing: Any,
    bins: Any,
    steps: Any,
    group: Any,
    rows: Any,
    words: Any,
    planes: Any,
    sums: Any,
    marks: Any,
    marks_bins: Any,
) -> Typed:
    """As ``add_unrolled``, for the arrays of ``WordScratch``. A row adds one of ``words``.

    Only the loops that mark bins read the rows' ``planes``.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *source, words, planes, sums, marks, marks_bins = array_arguments(
            context, builder, signature, args
        )

        def emit_loop(n_features: int, is_by_column: bool, is_marked: bool) -> None:
            with _each_row(builder, source, n_features, is_by_column) as (i, row_bins):
                word = _element(builder, words.data, i)
                plane = _element(builder, planes.data, i) if is_marked else _LONG(0)
                histograms = builder.gep(sums.data, [plane])
                for j, at in enumerate(row_bins):
                    place = builder.add(at, _LONG(j * STRIDE))
                    _add(builder, histograms, place, word)
                    if is_marked:
                        builder.store(_BYTE(MARK), builder.gep(marks.data, [place]))

        by_column = builder.icmp_unsigned("==", builder.extract_value(source[1], 0), _LONG(1))
        _switch(builder, source[2].nitems, WORD_GROUP, (by_column, marks_bins), emit_loop)

    return types.void(bins, _STEPS, group, rows, words, planes, sums, marks, types.boolean), emit


@intrinsic
def as_words(typing: Any, pairs: Any) -> Typed:
    """An int32 [n, 2] as the int64 [n] that its memory holds."""
    words = types.int64[::1]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (given,) = array_arguments(context, builder, signature, args)
        view = context.make_array(words)(context, builder)
        data = builder.bitcast(given.data, _LONG.as_pointer())
        n = builder.extract_value(given.shape, 0)
        populate_array(view, data, [n], [_LONG(8)], _LONG(8), meminfo=None)
        return view._getvalue()

    return words(pairs), emit


def _switch(
    builder: Any, n_features: Any, most: int, flags: tuple[Any, ...], emit_loop: Callable[..., None]
) -> None:
    """Emit a loop for each number of features and each setting of some flags, and choose one."""
    number = builder.sub(n_features, _LONG(1))
    for flag in flags:
        number = builder.add(builder.shl(number, _LONG(1)), builder.zext(flag, _LONG))
    done = builder.append_basic_block()
    cases = builder.switch(number, done)
    for case, settings in enumerate(product(range(1, most + 1), *[(False, True)] * len(flags))):
        builder.position_at_end(builder.append_basic_block())
        cases.add_case(_LONG(case), builder.block)
        emit_loop(*settings)
        builder.branch(done)
    builder.position_at_end(done)


@contextmanager
def _each_row(
    builder: Any, source: list[Any], n_features: int, is_by_column: bool = False
) -> Iterator[tuple[Any, list[Any]]]:
    """Emit a loop over ``rows``, whose body gets a row's position and its bins.

    It reads ``PREFETCH_DISTANCE`` places beyond ``rows``, for which the row buffers are padded.
    """
    bins, steps, group, rows = source
    row_step, feature_step = cgutils.unpack_tuple(builder, steps)
    features = [_element(builder, group.data, _LONG(j)) for j in range(n_features)]
    columns = [builder.gep(bins.data, [builder.mul(each, feature_step)]) for each in features]
    with cgutils.for_range(builder, rows.nitems) as loop:
        row = _element(builder, rows.data, loop.index)
        if not is_by_column:
            row = builder.mul(row, row_step)
            later = builder.add(loop.index, _LONG(int(PREFETCH_DISTANCE)))
            ahead = builder.mul(_element(builder, rows.data, later), row_step)
            emit_prefetch(builder, builder.gep(columns[0], [ahead]))
        # All bins are read before any sum is written, since a write could alias a read.
        yield loop.index, [_element(builder, column, row) for column in columns]


def _element(builder: Any, base: Any, index: Any, signed: bool = False) -> Any:
    widen = builder.sext if signed else builder.zext
    return widen(builder.load(builder.gep(base, [index])), _LONG)


def _add(builder: Any, base: Any, index: Any, amount: Any) -> None:
    address = builder.bitcast(builder.gep(base, [index]), amount.type.as_pointer())
    builder.store(builder.add(builder.load(address, align=8), amount), address, align=8)


def _add_row(
    builder: Any, by_class: bool, sums: Any, j: int, at: Any, weight: Any, value: Any
) -> None:
    """Emit the addition of a row to ``sums[j, at]``. With classes, its value is its class."""
    width = builder.extract_value(sums.shape, 2) if by_class else _LONG(WEIGHT_AND_VALUE.width)
    bin_stats = builder.gep(_part(builder, sums, j), [builder.mul(at, width)])
    _add(builder, bin_stats, _LONG(COUNT), _LONG(1))
    if by_class:
        _add(builder, bin_stats, builder.add(value, _LONG(1)), weight)
    else:
        pair = builder.insert_element(_PAIR(None), weight, _INT(0))
        _add(builder, bin_stats, _LONG(WEIGHT), builder.insert_element(pair, value, _INT(1)))


def _part(builder: Any, array: Any, j: int) -> Any:
    """The address of ``array[j]``."""
    _, *lengths = cgutils.unpack_tuple(builder, array.shape)
    return builder.gep(array.data, [reduce(builder.mul, lengths, _LONG(j))])


source_digest(_part)
