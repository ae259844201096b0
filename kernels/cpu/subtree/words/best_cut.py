"""Choosing among the listed cuts, and writing the choice as a split.

Floats score the cuts of classes exactly as ``search/scores.py`` does. In regression they only pick
the *contenders*: the cuts so near the top that rounding could hide the best among them. Those are
then scored exactly.
"""

import math

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.scan import write_set
from gputree.kernels.cpu.search.scores import variance_score
from gputree.kernels.cpu.subtree.short_loops import part
from gputree.kernels.cpu.subtree.vectors import (
    LANES,
    TOTAL,
    bits_at_least,
    score_cuts,
)
from gputree.kernels.cpu.subtree.words.packing import (
    DROPPED_BITS,
    Packing,
    WordScratch,
    low_mask,
    value_in,
    weight_in,
)
from gputree.kernels.cpu.views import BinnedView
from gputree.kernels.layouts import SQUARED_ERROR
from gputree.kernels.numba.intrinsics import bits_float, trailing_zeros
from gputree.kernels.numba.jit import Record, inline
from gputree.kernels.rules.splits import NO_SCORE, NodeStats, is_allowed, missing_goes_left

UNDECIDED = -1  # in place of a cut, if there are several contenders and their sums are not exact


@inline
def best_cut(
    node: NodeStats, packing: Packing, scratch: WordScratch, n: int, to_beat: float
) -> tuple[float, int]:
    """The best score among ``n`` cuts, and the first cut that has it.

    It may give ``NO_SCORE`` for a score below ``to_beat``. Unless the packing is exact, any other
    score is only an estimate.
    """
    is_regression = node.criterion == SQUARED_ERROR
    if is_regression:
        scratch.fields[0, TOTAL] = scratch.lefts[0, uint64(n - 1)] >> DROPPED_BITS
    field_bits = 64 - DROPPED_BITS if is_regression else packing.weight_bits
    masks = low_mask(packing.weight_bits), low_mask(field_bits)
    fields = part(scratch.fields, 0, packing.n_fields)
    top = score_cuts(scratch.lefts, n, fields, masks, node.weight, scratch.scores)
    if (node.min_rows > 1) | (node.min_weight > 1):
        top = _drop_small_children(node, packing, scratch, n)
    if top < 0:
        return NO_SCORE, int64(0)
    if is_regression:
        return _best_contender(node, packing, scratch, n, top, to_beat)
    return top, _next_at_least(scratch.scores, int64(0), n, top)


@inline
def _drop_small_children(node: NodeStats, packing: Packing, scratch: WordScratch, n: int) -> float:
    """Take the scores from the cuts that are not allowed, and return the top of the others."""
    top = NO_SCORE
    for cut in range(uint64(n)):
        word = scratch.lefts[0, cut]
        rows = (word & low_mask(packing.low_bits)) >> packing.weight_bits if packing.one_row else 1
        if not is_allowed(node, rows, weight_in(packing, word)):
            scratch.scores[cut] = NO_SCORE
        top = max(top, scratch.scores[cut])
    return top


@inline
def _next_at_least(scores: np.ndarray, cut: int, n: int, least: float) -> int:
    """The first cut from ``cut`` on with such a score, or else a number of at least ``n``."""
    while cut < n:
        found = bits_at_least(scores, cut, least)
        if found:
            return cut + int64(trailing_zeros(found))
        cut += LANES
    return cut


@inline
def _best_contender(
    node: NodeStats, packing: Packing, scratch: WordScratch, n: int, top: float, to_beat: float
) -> tuple[float, int]:
    """In the units of the field, a row's value is off by less than ``lost``, and a sum of them
    loses less than 1 more in a float. That moves the square root of a score by under ``error``."""
    lost = float(1 << packing.low_bits) * 2.0**-DROPPED_BITS
    error = 8.0 * (1.0 + lost) * float(node.weight)
    unit = bits_float((1023 + DROPPED_BITS - packing.shift) << 52)
    root = math.sqrt(top)
    if ((root + error) * unit) ** 2 < to_beat:
        return NO_SCORE, int64(0)
    least = max(root - 2.0 * error, 0.0) ** 2
    cut = best_cut = _next_at_least(scratch.scores, int64(0), n, least)
    if not packing.is_exact:
        is_alone = _next_at_least(scratch.scores, cut + 1, n, least) >= n
        return top * unit * unit, cut if is_alone else int64(UNDECIDED)
    best, best_word = NO_SCORE, int64(0)
    total = scratch.lefts[0, uint64(n - 1)]
    while cut < n:
        word = scratch.lefts[0, uint64(cut)]
        # In a small node, many features divide the rows in the same way.
        if (word != best_word) & (word != total - best_word):
            weight, value = weight_in(packing, word), value_in(packing, word)
            score = variance_score(weight, value, node.weight, node.value)
            if score > best:
                best, best_cut, best_word = score, cut, word
        cut = _next_at_least(scratch.scores, cut + 1, n, least)
    return best, best_cut


@inline
def numeric_test(
    cut_bins: np.ndarray, missing: int, first: int, stop: int, cut: int
) -> tuple[int, int, int]:
    """A cut's last bin on the left, its first on the right, and 1 if missing rows go left, 0 if
    they go right, or -1 if there are none. The feature's cuts are ``first..stop - 1``."""
    has_missing = int64(cut_bins[uint64(stop - 1)] == missing)
    side = (cut - first) & has_missing
    next_bin = cut_bins[uint64(cut + 1 + has_missing - side)]
    return int64(cut_bins[uint64(cut)]), int64(next_bin), side + has_missing - 1


@inline
def write_test(
    table: BinnedView,
    node: NodeStats,
    cut_bins: np.ndarray,
    cuts: tuple[int, int, int],
    left_weight: int,
    best_split: tuple[Record, np.ndarray, np.ndarray],
) -> None:
    """Write which bins of the split's feature go left.

    ``cuts`` is the feature's first cut, the one after its last, and the chosen one.
    """
    split, _, members = best_split
    first, stop, cut = cuts
    feature = uint64(split.feature)
    missing = int64(table.n_bins[feature])
    missing_left = missing_goes_left(node, int64(0), left_weight)
    if table.categorical[feature]:
        for position in range(first, stop):
            if cut_bins[uint64(position)] == missing:
                missing_left = position <= cut
        split.threshold_bin = split.next_bin = 0
        write_set(members, missing, part(cut_bins, first, stop), cut + 1 - first, missing_left)
    else:
        split.threshold_bin, split.next_bin, side = numeric_test(cut_bins, missing, *cuts)
        missing_left = (side == 1) | ((side < 0) & missing_left)
    split.missing_left = missing_left
