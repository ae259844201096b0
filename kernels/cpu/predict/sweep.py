"""Sweeping: a tile of rows takes every split in the top of a tree, in vector registers.

Each split is the same test on a column of signed bytes, ``byte & mask > limit``:

- A numeric column holds 256 neighbouring bins of a feature. Its missing values are the least byte
  or the greatest, so a feature may have a column for each direction.
- A categorical column holds the answers to eight splits on one feature, a bit each. One lookup for
  each row fills four such columns.

A split changes the place of only those rows that it sends right; ``survey.py`` defines tops and
places. Small trees are all top, so for them the kernels of this file are the whole of prediction.

Fast path SWEEP: 1.61 x as fast for a booster's predictions.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64, types, uint32, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.binning.chunks import Source
from gputree.kernels.cpu.predict.keys import FIRST_CODE, Thresholds, fill_keys
from gputree.kernels.numba.intrinsics import Typed, array_arguments, choose, fetch_add
from gputree.kernels.numba.jit import kernel, routine
from gputree.kernels.numba.lanes import Lanes

TILE = 256  # rows; their places fill half of AVX2's registers
_PART = 32  # rows. Given a whole tile as one vector, LLVM runs out of registers.
PAGE = 255  # the thresholds that one numeric column can test
ANSWERS = 32  # the categorical splits that one lookup answers
SWEPT_SPLIT = np.dtype(
    [("column", "u4"), ("mask", "i1"), ("limit", "i1"), ("place", "u1")], align=True
)


class Program(NamedTuple):
    """The tops of trees as tests on columns of bytes. The numeric columns come first."""

    splits: np.ndarray  # SWEPT_SPLIT [splits]: parents first
    starts: np.ndarray  # int64 [trees + 2]: into ``splits``. One more tree has none
    pages: np.ndarray  # int64 [numeric columns, 4]: keys' column, first bin, last bin, missing byte
    lookups: np.ndarray  # int64 [lookups, 3]: keys' column, start in ``answers``, number of codes
    answers: np.ndarray  # uint32: for each code, and then for a missing value


@kernel
def sweep_rows(
    task_counter: np.ndarray,
    source: Source,
    thresholds: Thresholds,
    program: Program,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to ``sums``, [rows, outputs]. ``values`` is [trees + 1, places], and ends with -0.0."""
    keys = np.empty((1 + len(source.columns), TILE), np.int32)
    columns = np.empty((len(program.pages) + 4 * len(program.lookups), TILE), np.uint8)
    tile = np.empty(TILE)
    bins = np.empty(TILE, np.int64)
    words = np.empty(TILE, np.uint32)
    places = np.empty(4 * TILE, np.uint8)
    while True:
        first = fetch_add(task_counter, 0, TILE)
        if first >= len(sums):
            break
        n = min(TILE, len(sums) - first)
        fill_keys(source, thresholds, first, tile[:n], bins, keys)
        fill_columns(program, keys, words[:n], columns)
        _add_trees(program, values, columns, places, tile[:n], sums[first:])


@kernel
def sweep_bins(
    task_counter: np.ndarray,
    bins: np.ndarray,
    program: Program,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """As ``sweep_rows``, for numeric features that are binned already: [1 + features, rows]."""
    columns = np.empty((len(program.pages), TILE), np.uint8)
    totals = np.empty(TILE)
    places = np.empty(4 * TILE, np.uint8)
    while True:
        first = fetch_add(task_counter, 0, TILE)
        if first >= len(sums):
            break
        n = min(TILE, len(sums) - first)
        _fill_numeric(program, bins, first, uint64(n), columns)
        _add_trees(program, values, columns, places, totals[:n], sums[first:])


@routine
def fill_columns(
    program: Program, keys: np.ndarray, words: np.ndarray, columns: np.ndarray
) -> None:
    """``words`` is uint32 scratch, with an element for each row."""
    n = uint64(len(words))
    _fill_numeric(program, keys, int64(0), n, columns)
    for c in range(len(program.lookups)):
        source = keys[program.lookups[c, 0]]
        answers = program.answers[program.lookups[c, 1] :]
        n_codes = uint32(program.lookups[c, 2])
        for i in range(n):
            words[i] = min(uint32(source[i] - FIRST_CODE), n_codes)
        for i in range(n):
            words[i] = answers[words[i]]
        for k in range(4):
            column = columns[len(program.pages) + 4 * c + k]
            for i in range(n):
                column[i] = words[i] >> uint32(8 * k)


@routine
def _fill_numeric(
    program: Program, bins: np.ndarray, first: int, n: int, columns: np.ndarray
) -> None:
    for c in range(len(program.pages)):
        page = program.pages[c]
        source = bins[page[0], first:]
        narrow = bins.dtype.type
        low, last, missing_byte = narrow(page[1]), narrow(page[2]), narrow(page[3])
        column = columns[c]
        for i in range(n):
            byte = min(narrow(max(source[i], low) - low), narrow(PAGE))
            column[i] = choose(source[i] > last, missing_byte, byte) ^ narrow(128)


@routine
def _add_trees(
    program: Program,
    values: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each output's trees in their order, four for each pass over the scratch ``totals``."""
    n_trees, n_outputs = len(values) - 1, sums.shape[1]
    n = uint64(len(totals))
    for output in range(n_outputs):
        for i in range(n):
            totals[i] = sums[i, output]
        for t in range(output, n_trees, 4 * n_outputs):
            for k in range(4):
                tree = min(t + k * n_outputs, n_trees)
                splits = program.splits[program.starts[tree] : program.starts[tree + 1]]
                take_splits(splits, columns, places[k * TILE :])
            a, b = values[t], values[min(t + n_outputs, n_trees)]
            c, d = values[min(t + 2 * n_outputs, n_trees)], values[min(t + 3 * n_outputs, n_trees)]
            for i in range(n):
                total = totals[i] + a[places[i]] + b[places[i + uint64(TILE)]]
                total += c[places[i + uint64(2 * TILE)]]
                totals[i] = total + d[places[i + uint64(3 * TILE)]]
        for i in range(n):
            sums[i, output] = totals[i]


@intrinsic
def take_splits(typing: Any, splits: Any, columns: Any, places: Any) -> Typed:
    """Take a whole tile through the top of one tree, and write the place of each row."""
    record = splits.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        splits, columns, places = array_arguments(context, builder, signature, args)
        byte, word = ir.IntType(8), ir.IntType(32)
        zeros = ir.VectorType(byte, _PART)(None)
        offsets = list(map(word, range(0, TILE, _PART)))
        last_place, *held = (cgutils.alloca_once_value(builder, zeros) for _ in [0, *offsets])
        with cgutils.for_range(builder, splits.nitems) as loop:
            split = builder.gep(splits.data, [loop.index])
            column, mask, limit, place = (
                builder.load(cgutils.get_record_member(builder, split, record.offset(name), kind))
                for name, kind in zip(record.fields, (word, byte, byte, byte), strict=True)
            )
            first = builder.mul(builder.zext(column, loop.index.type), loop.index.type(TILE))
            tile = builder.gep(columns.data, [first])
            right = Lanes(builder, builder.load(last_place)) + 1
            builder.store(right.vector, last_place)
            for offset, own in zip(offsets, held, strict=True):
                before = builder.load(own)
                is_here = Lanes(builder, builder.icmp_unsigned("==", before, right.like(place)))
                goes_right = (Lanes.load(builder, tile, offset, _PART) & mask) > limit
                builder.store(
                    builder.select((is_here & goes_right).vector, right.vector, before), own
                )
        for offset, own in zip(offsets, held, strict=True):
            Lanes(builder, builder.load(own)).store(places.data, offset)

    return types.void(splits, columns, places), emit
