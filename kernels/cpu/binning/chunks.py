"""Reading a chunk of a raw table, a tile of one column at a time.

A kernel gets the address and the type of each column as data. It is therefore compiled once for
all dtypes and layouts, and one call reads a whole data frame where it lies.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numba import int64, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels import chunks
from gputree.kernels.chunks import BY_INDEX, BY_KEY, STORED_TYPES, Chunk
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.numba.intrinsics import (
    Typed,
    array_arguments,
    choose,
    emit_prefetch,
    fetch_add,
)
from gputree.kernels.numba.jit import Record, kernel, routine

TILE = 256  # rows
_LONG_TILE = 2048  # where nothing is stored by rows


class Source(NamedTuple):
    """A chunk, as a kernel takes it."""

    columns: np.ndarray  # chunks.COLUMN [columns]
    constants: np.ndarray  # float64
    n_rows: int


class Reading:
    """A chunk that is ready for kernels, or only its ``wanted`` columns."""

    def __init__(self, chunk: Chunk, wanted: np.ndarray | None = None) -> None:
        self._values = chunk.values
        columns, constants = chunks.describe_on_host(chunk)
        columns = columns if wanted is None else columns.take(wanted)
        self.source = Source(columns, constants, chunk.shape[0])

    def run(
        self, n_threads: int, function: Callable[..., Any], *arguments: Any, long: bool = False
    ) -> list[Any]:
        """``parallel_run`` a kernel whose second argument is a ``Source``."""

        # A thread may outlast this call after Ctrl-C. Through ``self``, it keeps the arrays alive.
        def read(task_counter: np.ndarray) -> Any:
            return function(task_counter, self.source, *arguments)

        return parallel_run(n_threads, read, long=long)


def floats(chunk: Chunk, n_threads: int) -> np.ndarray:
    if chunk.is_plain_matrix:
        matrix: Any = chunk.values
        return matrix.astype(chunks.exact_float(matrix.dtype), copy=False)
    reading = Reading(chunk)
    dtype = chunks.float_type(reading.source.columns)
    block: np.ndarray = np.empty(chunk.shape, dtype, "C" if chunk.is_by_rows else "F")
    n_threads = threads_for(block.size, n_threads)
    if chunk.is_by_rows:
        layout = TILE, block.shape[1], 1
    else:
        layout = min(_LONG_TILE, len(block) // n_threads + 1), 1, len(block)
    reading.run(n_threads, _write_floats, block.ravel("K"), layout)
    return block


@kernel
def _write_floats(
    task_counter: np.ndarray, source: Source, flat: np.ndarray, layout: tuple[int, int, int]
) -> None:
    tile_rows, row_step, column_step = layout
    tile = np.empty(tile_rows)
    while True:
        first = fetch_add(task_counter, 0, tile_rows)
        if first >= source.n_rows:
            break
        n = min(tile_rows, source.n_rows - first)
        for j in range(len(source.columns)):
            read_tile(source.columns[j], source.constants, first, n, tile)
            column = flat[first * row_step + j * column_step :]
            if row_step == 1:
                for i in range(uint64(n)):
                    column[i] = tile[i]
            else:
                for i in range(uint64(n)):
                    column[i * uint64(row_step)] = tile[i]


def count_indices(indices: np.ndarray, n_values: int, n_threads: int) -> np.ndarray:
    if len(indices) < _LONG_TILE:  # For so few, describing the column would take longest.
        valid = indices[(indices >= 0) & (indices < n_values)]
        return np.bincount(valid.astype(np.intp), None, n_values)
    # Each thread has counts of its own, so it should read more rows than there are values.
    n_threads = min(threads_for(len(indices), n_threads), 1 + len(indices) // (4 * n_values + 1))
    by_thread = Reading(Chunk([indices])).run(n_threads, _count_indices, n_values)
    return reduce(np.add, by_thread)[:-1]


@kernel
def _count_indices(task_counter: np.ndarray, source: Source, n_values: int) -> np.ndarray:
    counts = np.zeros(n_values + 1, np.int64)
    tile = np.empty(_LONG_TILE)
    while True:
        first = fetch_add(task_counter, 0, _LONG_TILE)
        if first >= source.n_rows:
            return counts
        n = min(_LONG_TILE, source.n_rows - first)
        read_tile(source.columns[0], source.constants, first, n, tile)
        for i in range(uint64(n)):
            counts[min(uint64(int64(tile[i])), uint64(n_values))] += 1


@routine
def read_tile(column: Record, constants: np.ndarray, first: int, n: int, tile: np.ndarray) -> None:
    """Put ``n`` values of a column, from row ``first``, at the start of a float64 array."""
    fetch_ahead(column, first)
    _convert(tile, n, column.address + first * column.step, column.step, column.type)
    for k in range(-1 if column.null == column.null else 0, column.n_markers):
        marker = column.null if k < 0 else constants[uint64(column.markers_at + k)]
        for i in range(uint64(n)):
            tile[i] = choose(tile[i] == marker, np.nan, tile[i])
    numbers_at = uint64(column.lookup_at)
    size = uint64(column.lookup_size)
    if column.lookup == BY_INDEX:
        for i in range(uint64(n)):
            tile[i] = constants[numbers_at + min(uint64(int64(tile[i])), size)]
    elif column.lookup == BY_KEY:
        for i in range(uint64(n)):
            tile[i] = constants[numbers_at + _find(constants, numbers_at + size, size, tile[i])]


@routine
def fetch_ahead(column: Record, first: int) -> None:
    """Ask for a contiguous column's next tile. The processor cannot follow so many columns."""
    if 0 < column.step <= 8:
        start = column.address + (first + TILE) * column.step
        for address in range(start, start + TILE * column.step, 64):
            _prefetch(address)


@routine
def _find(constants: np.ndarray, before: int, size: int, key: float) -> int:
    """The place of a key among the ``size`` constants after position ``before``, or ``size``."""
    at = before
    n_left = size
    while n_left > 1:
        half = n_left >> uint64(1)
        at = choose(constants[at + half] < key, at + half, at)
        n_left -= half
    return at - before if constants[at + n_left] == key else size


@intrinsic
def _convert(typing: Any, tile: Any, n: Any, address: Any, step: Any, kind: Any) -> Typed:
    """Fill ``tile[:n]`` from memory, with one loop for each of ``STORED_TYPES``.

    Written in Numba, the ten loops would each be compiled as a function, in every first fit.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tile, n, address, step, kind = array_arguments(context, builder, signature, args)
        done = builder.append_basic_block()
        switch = builder.switch(kind, done)
        for number, dtype in enumerate(STORED_TYPES):
            stored = getattr(types, dtype.name)
            switch.add_case(number, start := builder.append_basic_block())
            builder.position_at_end(start)
            first = builder.inttoptr(address, context.get_value_type(stored).as_pointer())
            # With a step in elements, LLVM adds a vector loop for contiguous columns.
            stride = builder.sdiv(step, step.type(dtype.itemsize))
            with cgutils.for_range(builder, n) as loop:
                value = builder.load(builder.gep(first, [builder.mul(loop.index, stride)]))
                result = context.cast(builder, value, stored, types.float64)
                builder.store(result, builder.gep(tile.data, [loop.index]))
            builder.branch(done)
        builder.position_at_end(done)

    word = types.int64
    return types.void(tile, word, word, word, types.uint8), emit


@intrinsic
def load_like(typing: Any, array: Any, address: Any) -> Typed:
    """The number at an address, which has the type of an array's elements."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(array.dtype)
        return builder.load(builder.inttoptr(args[1], kind.as_pointer()))

    return array.dtype(array, types.int64), emit


@intrinsic
def _prefetch(typing: Any, address: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t))

    return types.void(types.int64), emit
