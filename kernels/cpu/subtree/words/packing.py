"""How the sums of one node are packed into 64-bit words.

A node's weight bounds all its sums, so a small node needs few bits for each. From its low bits up,
a word holds a weight, a count of rows if ``min_samples_leaf`` needs one, and then the *fields*::

    two classes    | weight of class 1             | rows | weight |
    more classes   | class 9 | class 5 | class 2   | rows | weight |    those in the node
    regression     | value - weight * centre       | rows | weight |

Classes that do not fit continue in further words, each in its own *plane* of the histogram. A row
adds to the plane of its class alone. A regression value fills the word from the top, and in a
large node it may lose its lowest bits.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.subtree.short_loops import part
from gputree.kernels.cpu.subtree.unrolled_sums import STRIDE, WORD_GROUP
from gputree.kernels.cpu.subtree.vectors import LANES, PLANE, SHIFT, TOTAL
from gputree.kernels.layouts import SQUARED_ERROR, TWO_CLASS_GINI
from gputree.kernels.numba.intrinsics import leading_zeros
from gputree.kernels.numba.jit import inline, kernel
from gputree.kernels.rules.splits import NodeStats

TILE = 512  # rows that are packed at a time
DROPPED_BITS = 12  # A float holds the other 52 bits of a word.
_MOST_WEIGHT_BITS = 26  # Floats then hold products of weights exactly.
_MOST_LOW_BITS = 36
_MOST_PLANES = 16
_PAIR_BITS = 32  # With so many low bits, a pair of int32 in memory is already its own word.


class WordScratch(NamedTuple):
    """One thread's memory for a group of features. Feature j has its bins from ``j * STRIDE``."""

    fields: np.ndarray  # int64 [classes, 3]: each field's PLANE, SHIFT and TOTAL
    class_words: np.ndarray  # int64 [classes]: the word of a row of weight 1
    class_planes: np.ndarray  # uint32 [classes]: where its plane starts in ``sums``
    row_words: np.ndarray  # int64 [TILE]
    row_planes: np.ndarray  # uint32 [TILE]
    sums: np.ndarray  # int64 [planes, bins]: zero between searches
    marks: np.ndarray  # uint8 [bins]: the same
    starts: np.ndarray  # int64 [WORD_GROUP + 1]: where each feature's cuts start
    cut_bins: np.ndarray  # uint32 [cuts]: the last bin on the left
    lefts: np.ndarray  # int64 [planes, cuts]: the left child's words; plane 0 has all its weight
    scores: np.ndarray  # float64 [cuts]
    categories: np.ndarray  # int64 [bins of a feature, 2]: the word and the code of each


@kernel
def new_word_scratch(histogram_length: int, n_planes: int, width: int) -> WordScratch:
    n_bins = WORD_GROUP * STRIDE + histogram_length // 64 * 64 + LANES
    n_cuts = 2 * n_bins  # Missing values are tried on both sides.
    n_planes = min(n_planes, _MOST_PLANES)
    return WordScratch(
        np.empty((width, 3), np.int64),
        np.empty(width, np.int64),
        np.empty(width, np.uint32),
        np.empty(TILE, np.int64),
        np.zeros(TILE, np.uint32),
        np.zeros((n_planes, n_bins), np.int64),
        np.zeros(n_bins, np.uint8),
        np.empty(WORD_GROUP + 1, np.int64),
        np.empty(n_cuts, np.uint32),
        np.empty((n_planes, n_cuts), np.int64),
        np.empty(n_cuts),
        np.empty((histogram_length, 2), np.int64),
    )


class Packing(NamedTuple):
    fits: bool
    is_exact: bool  # whether the values have lost no bits
    weight_bits: int
    low_bits: int  # below the fields
    one_row: int  # the word that counts a row, or 0
    n_fields: int
    n_planes: int
    shift: int  # of a value, once the centre is subtracted
    centre: int


@inline
def _bit_length(n: int) -> int:
    return 64 - int64(leading_zeros(uint64(n)))


@inline
def low_mask(n_bits: int) -> int:
    return (1 << n_bits) - 1


@inline
def plan_packing(
    is_wanted: bool,
    node: NodeStats,
    total: np.ndarray,
    stats: np.ndarray,
    classes: np.ndarray,
    scratch: WordScratch,
) -> Packing:
    """Choose the packing of a node whose rows have ``stats``, and write its fields.

    Rows that fit in one tile are packed here, once for all the groups of features.
    """
    weight_bits = _bit_length(node.weight)
    counts_rows = node.min_rows > 1
    low_bits = weight_bits + counts_rows * _bit_length(node.rows)
    if node.criterion == TWO_CLASS_GINI and not counts_rows:
        low_bits = _PAIR_BITS
    fits = is_wanted & (weight_bits <= _MOST_WEIGHT_BITS) & (low_bits <= _MOST_LOW_BITS)
    is_exact = True
    n_fields = n_planes = int64(1)
    shift, centre = low_bits, int64(0)
    field = scratch.fields[0]
    field[PLANE], field[SHIFT], field[TOTAL] = 0, shift, node.value
    if fits and node.by_class:
        n_fields = node.n_classes
        n_planes = _place_classes(part(classes, 0, n_fields), total, weight_bits, low_bits, scratch)
        fits = n_planes <= len(scratch.sums)
    elif fits and node.criterion == SQUARED_ERROR:
        centre = int64(stats[0, 1]) // int64(stats[0, 0])
        size = used_bits = uint64(0)
        for i in range(uint64(len(stats))):
            value = stats[i, 1] - stats[i, 0] * centre
            size += uint64(abs(value))
            used_bits |= uint64(value)
        shift = 62 - _bit_length(size | uint64(1))
        fits = shift >= 0
        is_exact = int64(used_bits) << max(shift, 0) & low_mask(low_bits) == 0
        field[SHIFT] = DROPPED_BITS
    one_row = int64(counts_rows) << weight_bits
    packing = Packing(
        fits, is_exact, weight_bits, low_bits, one_row, n_fields, n_planes, shift, centre
    )
    if fits and node.rows <= TILE:
        pack_rows(packing, node.by_class, stats, scratch)
    return packing


@inline
def _place_classes(
    classes: np.ndarray, total: np.ndarray, weight_bits: int, low_bits: int, scratch: WordScratch
) -> int:
    """Give each class a field, and return the number of planes."""
    plane, shift = int64(0), low_bits
    for i in range(uint64(len(classes))):
        is_full = shift + weight_bits > 63
        plane += is_full
        shift = low_bits if is_full else shift
        scratch.fields[i, PLANE] = plane
        scratch.fields[i, SHIFT] = shift
        scratch.fields[i, TOTAL] = total[classes[i]]
        scratch.class_words[uint64(classes[i] - 1)] = (1 << shift) + 1
        scratch.class_planes[uint64(classes[i] - 1)] = plane * scratch.sums.shape[1]
        shift += weight_bits
    return plane + 1


@inline
def are_words(packing: Packing, by_class: bool, stats: np.ndarray) -> bool:
    """Whether the rows' statistics are already their words, and need no packing."""
    is_pair = (packing.low_bits == _PAIR_BITS) & (packing.one_row == 0) & (not by_class)
    return stats.itemsize == 4 and is_pair


@inline
def pack_rows(packing: Packing, by_class: bool, stats: np.ndarray, scratch: WordScratch) -> None:
    """Write the words and the planes of up to ``TILE`` rows."""
    n = uint64(len(stats))
    words, one_row = scratch.row_words, packing.one_row
    if by_class:
        for i in range(n):
            k = uint64(stats[i, 1])
            words[i] = stats[i, 0] * scratch.class_words[k] + one_row
            scratch.row_planes[i] = scratch.class_planes[k]
    elif not are_words(packing, by_class, stats):
        kept = ~low_mask(packing.low_bits)
        for i in range(n):
            value = (stats[i, 1] - stats[i, 0] * packing.centre) << packing.shift
            words[i] = (value & kept) + stats[i, 0] + one_row


@inline
def weight_in(packing: Packing, word: int) -> int:
    return word & low_mask(packing.weight_bits)


@inline
def value_in(packing: Packing, word: int) -> int:
    """The sum of the values, if the packing is exact and not by class."""
    centred = (word & ~low_mask(packing.low_bits)) >> packing.shift
    return centred + weight_in(packing, word) * packing.centre


@inline
def unpack_classes(
    packing: Packing, scratch: WordScratch, classes: np.ndarray, cut: int, left: np.ndarray
) -> None:
    """Write the weight of each class on the left of a cut."""
    for k in range(len(left)):
        left[k] = 0
    for i in range(uint64(packing.n_fields)):
        word = scratch.lefts[uint64(scratch.fields[i, PLANE]), uint64(cut)]
        left[classes[i]] = weight_in(packing, word >> scratch.fields[i, SHIFT])
