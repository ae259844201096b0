"""The best set of categories in one node: of a few, by exhaustive search, and of many, by a search
whose gain is corrected for noise. Missing values count as one more category."""

from numba import int64, uint64

from gputree.kernels.cpu.search.interface import Scan
from gputree.kernels.cpu.search.sort_bins import sort_bins, sort_by_levels
from gputree.kernels.layouts import NEWTON, SplitParams
from gputree.kernels.numba.compiler import lightly_optimised
from gputree.kernels.numba.intrinsics import trailing_zeros
from gputree.kernels.numba.jit import inline
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.rules.splits import ALL_SUBSETS_UP_TO, NO_SCORE


@optional_unit
@lightly_optimised
def search_exhaustively(scan: Scan, n_non_missing: int) -> tuple[float, int]:
    """The best score and its cut in the order that this leaves. The first sort key wins a tie."""
    if n_non_missing <= ALL_SUBSETS_UP_TO and not scan.is_sorting_exact():
        return _best_subset(scan)
    best = NO_SCORE
    best_cut = best_key = int64(0)
    n_keys = scan.n_sort_keys()
    for k in range(n_keys):
        _sort(scan, k)
        score, cut = scan.best_cut(int64(0), len(scan.order) - 1, int64(-1), int64(0))
        if k == 0 or score > best:
            best, best_cut, best_key = score, cut, k
    if best_key < n_keys - 1:
        _sort(scan, best_key)
    return best, best_cut


@inline
def _sort(scan: Scan, k: int) -> None:
    keys = scan.scratch.keys
    for at in scan.order:
        keys[at] = scan.sort_key(at, k)
    sort_bins(scan.order, scan.scratch)


@optional_unit
def _best_subset(scan: Scan) -> tuple[float, int]:
    """Try every subset that leaves the last bin on the right; the lowest mask wins a tie.

    In the order of a Gray code, each subset differs from the one before in a single bin.
    """
    order = scan.order
    scan.scratch.left[:] = 0
    best = NO_SCORE
    best_mask = mask = int64(0)
    for step in range(1, 1 << (len(order) - 1)):
        i = int64(trailing_zeros(uint64(step)))
        mask ^= 1 << i
        scan.move(order[i], 1 if mask >> i & 1 else -1)
        score = scan.score()
        if step == 1 or score > best or (score == best and mask < best_mask):
            best, best_mask = score, mask
    scan.move(order[-2], int64(-1))  # The code ends with that bin alone.
    n_left = 0
    for i in range(len(order) - 1):
        if best_mask >> i & 1:
            order[n_left], order[i] = order[i], order[n_left]
            n_left += 1
    return best, 2 * (n_left - 1)


@optional_unit
def search_corrected(scan: Scan, params: SplitParams, first: int, stop: int) -> tuple[float, int]:
    """The best of some positions in the order of the categories' means, with its corrected score.

    Outside boosting, the order of their codes is tried first. It owes nothing to the target, so its
    score needs no correction, and a node that can be split always is.
    """
    order = scan.order
    by_code = scan.scratch.short_keys
    best = NO_SCORE
    best_cut = int64(0)
    for by_mean in range(int64(params.criterion == NEWTON), 2):
        share = 1.0
        if by_mean:
            if len(order) == 2 and params.criterion != NEWTON:
                break
            share = scan.rate_categories(params)
            if share == 0:
                break
            sort_by_levels(order, scan.scratch.keys, by_code, scan.scratch.level_starts)
        score, cut = scan.best_cut(first, stop, int64(-1), int64(0))
        score = scan.corrected(score, share) if by_mean else score
        if not by_mean or score > best:
            best, best_cut = score, cut
        else:
            for i in range(uint64(len(order))):
                order[i] = by_code[i]
    return best, best_cut
