"""Adding the rows of a node inside a subtree to the histograms of a group of features.

Most nodes have far fewer rows than a feature has bins. So the occupied bins are marked, and only
those are scanned, and cleared for the next node. In a small node, each row marks its bins. In a
large one, it costs less to find the occupied bins afterwards.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.views import PREFETCH_DISTANCE, BinnedView, RowBuffers, reads_by_row, span
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import COUNT, WEIGHT

GROUP = 6  # features in one pass over the rows
FEW_ROWS = 8
MARK = 255
# What a row adds to: ``counts``, or in ``histograms`` its weight and value, or its class's weight.
TO_COUNTS, TO_PAIRS, TO_CLASSES = range(3)
_BY_ROW_RATIO = 32
_ONE = uint64(1)
_BYTE, _INT, _LONG = (ir.IntType(bits) for bits in (8, 32, 64))
_PAIR = ir.VectorType(_LONG, 2)


class SubtreeScratch(NamedTuple):
    """One thread's histograms for a group of features. All are zero between searches."""

    group: np.ndarray  # uint64 [GROUP]: the features
    offsets: np.ndarray  # uint64 [GROUP]: where each one's bins start
    marks: np.ndarray  # uint8 [GROUP, bins padded to 64]
    histograms: np.ndarray  # int64 [GROUP, bins, width]
    # For ``search_counts``:
    counts: np.ndarray  # uint64 [GROUP, padded bins]: weight, and above it the weight of class 1
    prefixes: np.ndarray  # uint64 [2 * GROUP * bins]: the left child's counts at each cut
    places: np.ndarray  # uint32, beside it: the cut's feature and bin
    scores: np.ndarray  # float64, beside it
    # For ``search_random``:
    columns: np.ndarray  # uint16 [GROUP, rows of the largest subtree]: the node's bins
    # For ``search_few_rows``:
    few_rows: np.ndarray  # int64 [3, FEW_ROWS]: their bins, weights and values


@kernel
def new_subtree_scratch(histogram_length: int, width: int, n_node_rows: int) -> SubtreeScratch:
    padded = (histogram_length + 63) // 64 * 64
    return SubtreeScratch(
        np.empty(GROUP, np.uint64),
        np.zeros(GROUP, np.uint64),
        np.zeros((GROUP, padded), np.uint8),
        np.zeros((GROUP, histogram_length, width), np.int64),
        np.zeros((GROUP, padded), np.uint64),
        np.zeros(2 * GROUP * histogram_length + 8, np.uint64),
        np.empty(2 * GROUP * histogram_length + 8, np.uint32),
        np.empty(2 * GROUP * histogram_length + 8),
        np.empty((GROUP, n_node_rows), np.uint16),
        np.empty((3, FEW_ROWS), np.int64),
    )


@inline
def locate(table: BinnedView, node: Record) -> tuple[np.ndarray, int, int]:
    """The copy of the bins that a node reads, with its steps between rows and features."""
    if reads_by_row(table, node.stop - node.start, _BY_ROW_RATIO):
        return table.by_row, uint64(table.row_length), _ONE
    return table.by_column, _ONE, uint64(table.n_rows)


@intrinsic(prefer_literal=True)
def _add_unrolled(
    typing: Any,
    bins: Any,
    row_step: Any,
    offsets: Any,
    rows: Any,
    row_stats: Any,
    sums: Any,
    marks: Any,
    target: Any,
    rows_mark: Any,
) -> Any:
    """Add each of ``rows`` to ``sums[j]``, at its bin ``bins[offsets[j] + row * row_step]``.

    There is an unrolled loop for each number of features, with their addresses in registers.
    ``target`` and ``rows_mark`` are constants.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bins, row_step, offsets, rows, row_stats, sums, marks, _, _ = (
            context.make_array(kind)(context, builder, arg)
            if isinstance(kind, types.Array)
            else arg
            for kind, arg in zip(signature.args, args, strict=True)
        )
        shape = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")

        def element(base: Any, index: Any, widen: Any = builder.zext) -> Any:
            return widen(builder.load(builder.gep(base, [index])), _LONG)

        def part(array: Any, j: int) -> Any:
            """The address of ``array[j]``."""
            _, *lengths = cgutils.unpack_tuple(builder, array.shape)
            return builder.gep(array.data, [reduce(builder.mul, lengths, _LONG(j))])

        def add(base: Any, index: Any, amount: Any) -> None:
            address = builder.bitcast(builder.gep(base, [index]), amount.type.as_pointer())
            builder.store(builder.add(builder.load(address, align=8), amount), address, align=8)

        def add_row(histogram: Any, at: Any, weight: Any, value: Any) -> None:
            if target.literal_value == TO_COUNTS:
                add(histogram, at, builder.or_(weight, builder.shl(value, _LONG(32))))
            elif target.literal_value == TO_PAIRS:
                bin_stats = builder.gep(histogram, [builder.mul(at, _LONG(3))])
                pair = builder.insert_element(_PAIR(None), weight, _INT(0))
                add(bin_stats, _LONG(COUNT), _LONG(1))
                add(bin_stats, _LONG(WEIGHT), builder.insert_element(pair, value, _INT(1)))
            else:
                width = builder.extract_value(sums.shape, 2)
                bin_stats = builder.gep(histogram, [builder.mul(at, width)])
                add(bin_stats, _LONG(COUNT), _LONG(1))
                add(bin_stats, builder.add(value, _LONG(1)), weight)

        for n in range(1, GROUP + 1):
            with builder.if_then(builder.icmp_signed("==", offsets.nitems, _LONG(n))):
                columns = [
                    builder.gep(bins.data, [element(offsets.data, _LONG(j))]) for j in range(n)
                ]
                with cgutils.for_range(builder, rows.nitems) as loop:
                    ahead = element(
                        rows.data, builder.add(loop.index, _LONG(int(PREFETCH_DISTANCE)))
                    )
                    ahead = builder.gep(columns[0], [builder.mul(ahead, row_step)])
                    builder.call(
                        fetch,
                        [builder.bitcast(ahead, _BYTE.as_pointer()), _INT(0), _INT(3), _INT(1)],
                    )
                    row = builder.mul(element(rows.data, loop.index), row_step)
                    stats = builder.gep(row_stats.data, [builder.shl(loop.index, _LONG(1))])
                    weight, value = (element(stats, _LONG(k), builder.sext) for k in range(2))
                    # All bins are read before any sum is written, which could alias a later read.
                    held = [element(column, row) for column in columns]
                    for j, at in enumerate(held):
                        add_row(part(sums, j), at, weight, value)
                    if rows_mark.literal_value:
                        for j, at in enumerate(held):
                            builder.store(_BYTE(MARK), builder.gep(part(marks, j), [at]))

    arguments = bins, row_step, offsets, rows, row_stats, sums, marks, target, rows_mark
    return types.void(*arguments), emit


@routine
def add_rows(
    table: BinnedView,
    row_buffers: RowBuffers,
    node: Record,
    scratch: SubtreeScratch,
    n_group: int,
    target: int,
) -> None:
    """Add a node's rows for the first ``n_group`` features of the group, and mark their bins."""
    bins, row_step, feature_step = locate(table, node)
    start, stop = span(row_buffers, node)
    rows = row_buffers.row_indices[start:stop]
    stats = row_buffers.row_stats[start:stop]
    offsets = scratch.offsets[:n_group]
    marks = scratch.marks
    n_bins = 0
    for j in range(n_group):
        offsets[j] = scratch.group[j] * feature_step
        n_bins += table.n_bins[scratch.group[j]]
    if len(rows) * n_group * 2 < n_bins:
        if target == TO_COUNTS:
            _add_unrolled(bins, row_step, offsets, rows, stats, scratch.counts, marks, TO_COUNTS, 1)
        elif target == TO_PAIRS:
            _add_unrolled(
                bins, row_step, offsets, rows, stats, scratch.histograms, marks, TO_PAIRS, 1
            )
        else:
            _add_unrolled(
                bins, row_step, offsets, rows, stats, scratch.histograms, marks, TO_CLASSES, 1
            )
        return
    if target == TO_COUNTS:
        _add_unrolled(bins, row_step, offsets, rows, stats, scratch.counts, marks, TO_COUNTS, 0)
    elif target == TO_PAIRS:
        _add_unrolled(bins, row_step, offsets, rows, stats, scratch.histograms, marks, TO_PAIRS, 0)
    else:
        _add_unrolled(
            bins, row_step, offsets, rows, stats, scratch.histograms, marks, TO_CLASSES, 0
        )
    for j in range(n_group):
        n = uint64(table.n_bins[scratch.group[j]] + 1)
        if target == TO_COUNTS:
            for at in range(n):
                marks[j, at] = MARK * (scratch.counts[j, at] != 0)
        else:
            for at in range(n):
                marks[j, at] = MARK * (scratch.histograms[j, at, COUNT] != 0)
