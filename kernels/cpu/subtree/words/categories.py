"""Putting the cuts of a categorical feature in another order than that of its codes.

These do what ``search/category_scan.py`` does, for sums that are exact and not by class.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.sort_bins import sort_bins, sort_by_levels
from gputree.kernels.cpu.subtree.short_loops import keep_loops_rolled, part
from gputree.kernels.cpu.subtree.vectors import LANES, fill
from gputree.kernels.cpu.subtree.words.packing import Packing, WordScratch, value_in, weight_in
from gputree.kernels.cpu.subtree.workspace import Workspace
from gputree.kernels.numba.intrinsics import choose, count_below, trailing_zeros
from gputree.kernels.numba.jit import inline
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.rules import categories
from gputree.kernels.rules.splits import NodeStats, category_key

RANKED_AT_ONCE = 16  # the keys that ``count_below`` compares
_WORD, _CODE = range(2)
_ONE = uint64(1)


@inline
def order_two(packing: Packing, scratch: WordScratch, first: int) -> None:
    """``order_by_keys`` for two categories, which is all that most small nodes have."""
    lefts, cut_bins = scratch.lefts, scratch.cut_bins
    a, b = uint64(first), uint64(first + 1)
    word, other = lefts[0, a], lefts[0, b] - lefts[0, a]
    swaps = _key(packing, other) < _key(packing, word)
    lefts[0, a] = choose(swaps, other, word)
    cut_bins[a], cut_bins[b] = cut_bins[choose(swaps, b, a)], cut_bins[choose(swaps, a, b)]


@inline
def _key(packing: Packing, word: int) -> float:
    return category_key(value_in(packing, word), weight_in(packing, word), 0.0)


@optional_unit
def order_by_keys(ws: Workspace, packing: Packing, first: int, stop: int) -> None:
    """Sort a few categories by their means."""
    keep_loops_rolled()
    scratch, scan_scratch = ws.word_scratch, ws.scan_scratch
    keys, order = scan_scratch.keys, scan_scratch.order
    n = uint64(stop - first)
    fill(keys, 0, np.inf)
    fill(keys, LANES, np.inf)
    before = int64(0)
    for i in range(n):
        word = _take_category(scratch, first, i, before)
        before += word
        keys[i] = _key(packing, word)
        order[i] = i
    if stop - first > RANKED_AT_ONCE:
        sort_bins(part(order, 0, n), scan_scratch)
    else:
        taken = uint64(0)
        for i in range(n):
            position = count_below(keys, 0, keys[i])
            position += trailing_zeros(~(taken >> position))  # past the equal keys before it
            taken |= _ONE << position
            order[position] = i
    _write_cuts(scratch, part(order, 0, n), first)


@inline
def order_by_smoothed_means(
    ws: Workspace, node: NodeStats, packing: Packing, first: int, stop: int
) -> float:
    """Sort many categories, and return the share of its gain that a cut in them keeps.

    Unless that is 0, their cuts replace the whole list.
    """
    scratch, scan_scratch = ws.word_scratch, ws.scan_scratch
    keys, order = scan_scratch.keys, scan_scratch.order
    prior = categories.prior_weight(ws.params, node.rows, node.weight)
    n = uint64(stop - first)
    inverse_weight, inverse_noise = 1.0 / float(node.weight), 1.0 / node.noise
    mean = float(node.value) * inverse_weight
    before = spread = expected = int64(0)
    for i in range(n):
        word = _take_category(scratch, first, i, before)
        before += word
        weight = weight_in(packing, word)
        excess = categories.excess_of(value_in(packing, word), weight, mean)
        keys[i] = key = categories.smoothed(excess, weight, prior)
        order[i] = i
        spread += categories.spread_term(excess, key, inverse_noise)
        expected += categories.expected_term(weight, inverse_weight, prior)
    share = categories.reliability(float(spread), expected)
    if share:
        sort_by_levels(part(order, 0, n), keys, scan_scratch.short_keys, scan_scratch.level_starts)
        _write_cuts(scratch, part(order, 0, n), int64(0))
    return share


@inline
def _take_category(scratch: WordScratch, first: int, i: int, before: int) -> int:
    """Note the word and the code of the category that ends cut ``first + i``; return the word."""
    cut = uint64(first) + i
    scratch.categories[i, _WORD] = word = scratch.lefts[0, cut] - before
    scratch.categories[i, _CODE] = scratch.cut_bins[cut]
    return word


@inline
def _write_cuts(scratch: WordScratch, order: np.ndarray, first: int) -> None:
    left = int64(0)
    cut = uint64(first)
    for i in order:
        left += scratch.categories[i, _WORD]
        scratch.lefts[0, cut] = left
        scratch.cut_bins[cut] = scratch.categories[i, _CODE]
        cut += _ONE
