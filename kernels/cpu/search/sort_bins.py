"""Sorting the bins of a categorical feature.

Fast path SHORT_KEYS: 1.12 x as fast for a booster on categories.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.interface import ScanScratch
from gputree.kernels.numba.intrinsics import float_bits
from gputree.kernels.numba.jit import routine
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.rules.categories import level_scale, n_levels

_FEW_BINS = 3
_SHORT_KEY_BINS = 512  # The number of a bin then fits below 23 bits of its key.


@optional_unit
def sort_bins(order: np.ndarray, scratch: ScanScratch) -> None:
    """Sort bins by their keys, then by their numbers.

    Comparisons that branch are mostly mispredicted. So, with few enough bins, each first goes to
    the rank of its key's leading bits, which a vectorised loop counts. That leaves next to nothing
    for the last pass of Shell's sort.
    """
    keys, short_keys = scratch.keys, scratch.short_keys
    n = uint64(len(order))
    gap = 1
    if len(order) > _FEW_BINS and len(keys) <= _SHORT_KEY_BINS and scratch.ranks_short_keys:
        for i in range(n):
            bits = float_bits(keys[order[i]] + 0.0)
            sortable = (bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) >> 32
            short_keys[i] = sortable & -_SHORT_KEY_BINS | order[i]
        for i in range(n):
            rank = np.int32(0)
            for j in range(n):
                rank = np.int32(rank + (short_keys[j] < short_keys[i]))
            order[uint64(rank)] = short_keys[i] & (_SHORT_KEY_BINS - 1)
    else:
        while gap < len(order) // 3:
            gap = 3 * gap + 1
    while gap:
        for first in range(gap, len(order)):
            moving = order[first]
            at = first
            while at >= gap:
                other = order[at - gap]
                if keys[other] < keys[moving] or (keys[other] == keys[moving] and other < moving):
                    break
                order[at] = other
                at -= gap
            order[at] = moving
        gap //= 3


@routine
def sort_by_levels(
    order: np.ndarray, keys: np.ndarray, ascending: np.ndarray, starts: np.ndarray
) -> None:
    """A counting sort of ascending bins, by their keys rounded to equally spaced levels.

    It leaves the bins in ``ascending`` as they came.
    """
    n = uint64(len(order))
    low = high = keys[order[0]]
    for i in range(n):
        ascending[i] = order[i]
        low = min(low, keys[order[i]])
        high = max(high, keys[order[i]])
    scale = level_scale(low, high, len(order))
    starts = starts[: n_levels(len(order))]
    for level in range(uint64(len(starts))):
        starts[level] = 0
    for i in range(n):
        starts[uint64(int64((keys[order[i]] - low) * scale))] += 1
    before = 0
    for level in range(uint64(len(starts))):
        starts[level], before = before, before + starts[level]
    for i in range(n):
        at = uint64(ascending[i])
        level = uint64(int64((keys[at] - low) * scale))
        order[uint64(starts[level])] = at
        starts[level] += 1
