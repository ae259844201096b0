"""Reading a tile of raw rows as *keys*, in the columns that some trees test.

A key is an int32. That of a number is its bin: how many of the trees' thresholds on its feature are
below it. So keys decide every split exactly, whatever the table's dtype. A category's key is
negative, and that of a missing value is the greatest.

Column 0 holds zeros, for the leaves to test. The numeric features follow, and then the others.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int32, int64, types, uint64
from numba.extending import intrinsic

from gputree.kernels.cpu.binning.chunks import Source, read_tile
from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL, IS_LEAF
from gputree.kernels.numba.intrinsics import Typed, array_arguments, choose
from gputree.kernels.numba.jit import routine
from gputree.kernels.numba.lanes import Lanes

FIRST_CODE = -(1 << 31)  # the key of code 0
MISSING = (1 << 31) - 1
_FANOUT = 8
_FEW_THRESHOLDS = 16  # Under so many are quicker to compare with one by one than to search.


class Thresholds(NamedTuple):
    """The thresholds of each numeric feature, as an 8-way search tree.

    Level 0 has them all in order, and each further level every 8th of the one before. A feature's
    part of a level ends in infinity, and has a multiple of 8 values.
    """

    values: np.ndarray  # float64
    starts: np.ndarray  # int64 [levels, features]: into ``values``
    counts: np.ndarray  # int64 [features]: in level 0, before the padding


class Keys(NamedTuple):
    features: np.ndarray  # int64 [columns - 1]: the feature of each column after the first
    thresholds: Thresholds
    columns: np.ndarray  # int64 [tests]
    limits: np.ndarray  # int64 [tests]: the greatest key that a numeric test sends left; or 0


def keys_for(tests: np.ndarray) -> Keys:
    """The keys that answer the tests of a ``survey``."""
    flags, features = tests["test"], (tests["test"] >> INDEX_SHIFT).astype(np.int64)
    columns, limits = np.zeros((2, len(tests)), np.int64)

    at = np.flatnonzero(flags & (IS_LEAF | IS_CATEGORICAL) == 0)
    at = at[np.argsort(tests["number"][at])]
    at = at[np.argsort(features[at].astype(np.min_scalar_type(features.max())), kind="stable")]
    numbers = tests["number"][at]
    starts_feature = np.diff(features[at], prepend=-1) != 0
    is_new = starts_feature.copy()
    is_new[1:] |= numbers[1:] != numbers[:-1]
    owners, distinct = np.cumsum(starts_feature) - 1, np.cumsum(is_new) - 1
    columns[at] = 1 + owners
    limits[at] = distinct - distinct[starts_feature][owners]
    numeric = features[at[starts_feature]]

    at = np.flatnonzero(flags & IS_CATEGORICAL)
    categorical, columns[at] = np.unique(features[at], return_inverse=True)
    columns[at] += 1 + len(numeric)
    thresholds = _search_trees(numbers[is_new], np.bincount(owners[is_new]))
    return Keys(np.append(numeric, categorical), thresholds, columns, limits)


def _search_trees(ordered: np.ndarray, counts: np.ndarray) -> Thresholds:
    """``ordered`` has ``counts`` thresholds of one feature after another."""
    levels: list[np.ndarray] = []
    starts = []
    sizes = counts
    while not levels or sizes.any():
        padded = (sizes // _FANOUT + 1) * _FANOUT
        padding = np.cumsum(padded - sizes) - (padded - sizes)
        level = np.full(padded.sum(), np.inf)
        level[np.arange(len(ordered)) + np.repeat(padding, sizes)] = ordered
        starts.append(sum(map(len, levels)) + np.cumsum(padded) - padded)
        levels.append(level)
        ordered = np.delete(level[_FANOUT - 1 :: _FANOUT], np.cumsum(padded // _FANOUT) - 1)
        sizes = sizes // _FANOUT
    return Thresholds(np.concatenate(levels), np.array(starts), counts)


@routine
def fill_keys(
    source: Source,
    thresholds: Thresholds,
    first: int,
    tile: np.ndarray,
    bins: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Write the keys of the rows from ``first`` to ``keys[1:]``, which is [columns, rows].

    ``tile`` and ``bins`` are float64 and int64 scratch, with an element for each row.
    """
    n = uint64(len(tile))
    for j in range(len(source.columns)):
        read_tile(source.columns[j], source.constants, first, len(tile), tile)
        column = keys[j + 1]
        if j < len(thresholds.counts):
            _find_bins(thresholds, j, tile, bins)
            for i in range(n):
                column[i] = choose(tile[i] == tile[i], int32(bins[i]), int32(MISSING))
        else:
            for i in range(n):
                column[i] = int32(choose(tile[i] == tile[i], tile[i] + FIRST_CODE, float(MISSING)))


@routine
def _find_bins(thresholds: Thresholds, feature: int, tile: np.ndarray, bins: np.ndarray) -> None:
    n = uint64(len(tile))
    values = thresholds.values
    top, count = 0, thresholds.counts[feature]
    while count >= _FEW_THRESHOLDS:
        top += 1
        count //= _FANOUT
    # All rows start at the same thresholds, so one vector compares several rows with each.
    first = thresholds.starts[top, feature]
    for i in range(n):
        bins[i] = 0
    for k in range(first, first + count, 4):
        a, b, c, d = values[k], values[k + 1], values[k + 2], values[k + 3]
        for i in range(n):
            x = tile[i]
            bins[i] += int64(x > a) + int64(x > b) + int64(x > c) + int64(x > d)
    for level in range(top - 1, -1, -1):
        first = thresholds.starts[level, feature]
        for i in range(n):
            below = bins[i] * _FANOUT
            bins[i] = below + _count_below(values, first + below, tile[i])


@intrinsic
def _count_below(typing: Any, values: Any, at: Any, x: Any) -> Typed:
    """How many of ``_FANOUT`` neighbouring values are less than ``x``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, at, x = array_arguments(context, builder, signature, args)
        below = Lanes.load(builder, values.data, at, _FANOUT) < x
        bits = builder.bitcast(below.vector, ir.IntType(_FANOUT))
        return builder.ctpop(builder.zext(bits, at.type))

    return types.int64(values, types.int64, types.float64), emit
