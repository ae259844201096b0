"""Where the bins of one numeric column end."""

import numpy as np

from gputree.kernels.arithmetic import between
from gputree.kernels.jit import kernel, routine

# Up to 1/16 of the edges go into gaps that are wider than 1/16 of the column's spread.
_GAP_SHARE = 16


@kernel
def distinct(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a sorted float64 column, NaN left out, and the count of each."""
    values = np.empty(len(ordered))
    counts = np.empty(len(ordered), np.int64)
    n = 0
    for value in ordered:
        if np.isnan(value):
            break
        if n and value == values[n - 1]:
            counts[n - 1] += 1
        else:
            values[n] = value + 0.0
            counts[n] = 1
            n += 1
    return values[:n], counts[:n]


def find_edges(
    values: np.ndarray, counts: np.ndarray, max_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """The greatest value of each bin, and a finite value from its middle.

    Distinct values get a bin each while there are enough. Otherwise, wide gaps get an edge,
    frequent values a bin of their own, and the other rows are shared equally.
    """
    if len(values) == 0:
        return np.array([np.inf]), np.zeros(1)
    cuts = np.ones(len(values) - 1, np.bool_)
    if len(values) > max_bins:
        cuts[:] = False
        cuts[_wide_gaps(values, max_bins // _GAP_SHARE)] = True
        _share_rows(counts, max_bins - 1, cuts)
    return _describe_bins(values, np.flatnonzero(cuts))


def _wide_gaps(values: np.ndarray, most: int) -> np.ndarray:
    """Quantiles alone would put a small, far cluster in one bin with the tail of the rest."""
    halves = values * 0.5  # so that no difference overflows
    gaps = np.diff(halves)
    margin = len(values) // 100 + 1
    wide = np.flatnonzero(gaps > (halves[-1 - margin] - halves[margin]) / _GAP_SHARE)
    return wide[np.argsort(-gaps[wide], kind="stable")[:most]]


@routine
def _frequent_threshold(counts: np.ndarray, n_edges: int) -> int:
    """The count at which a value would fill two bins, and so deserves an edge on each side."""
    min_count = 1 << 62
    while True:
        n_free = n_edges
        rest = 0
        for count in counts:
            n_free -= 2 * (count >= min_count)
            rest += count * (count < min_count)
        lower = 2 * rest // n_free + 1 if n_free > 0 else min_count
        if lower >= min_count:
            return min_count
        min_count = lower


@kernel
def _share_rows(counts: np.ndarray, n_edges: int, cuts: np.ndarray) -> None:
    """Add to ``cuts``, which marks the values that end a bin, until there are ``n_edges``."""
    n_free = n_edges
    for cut in cuts:
        n_free -= cut
    min_count = _frequent_threshold(counts, n_free)
    rest = 0
    for i in range(len(counts)):
        rest += counts[i] * (counts[i] < min_count)
        if i and not cuts[i - 1] and max(counts[i - 1], counts[i]) >= min_count:
            cuts[i - 1] = True
            n_free = n_free - 1
    filled = 0
    for i in range(len(cuts)):
        filled += counts[i] * (counts[i] < min_count)
        if not cuts[i] and n_free > 0 and (2 * filled + counts[i + 1]) * (n_free + 1) > 2 * rest:
            cuts[i] = True
            n_free = n_free - 1
        if cuts[i]:
            rest = rest - filled
            filled = 0


@kernel
def _describe_bins(values: np.ndarray, lasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n = len(lasts) + 1
    lossless = len(lasts) + 1 == len(values)
    least = values[min(int(np.isinf(values[0])), len(values) - 1)]
    greatest = values[max(len(values) - 1 - int(np.isinf(values[-1])), 0)]
    if np.isinf(least) or np.isinf(greatest):
        least = 0.0
        greatest = 0.0
    bin_upper_bounds = np.empty(n)
    bin_centres = np.empty(n)
    for b in range(n):
        first, last = lasts[b - 1] + 1 if b else 0, lasts[b] if b < n - 1 else len(values) - 1
        bin_centres[b] = 0.5 * min(max(values[first], least), greatest)
        bin_centres[b] += 0.5 * min(max(values[last], least), greatest)
        if lossless:
            bin_upper_bounds[b] = values[b]
        else:
            bin_upper_bounds[b] = between(values[last], values[last + 1]) if b < n - 1 else np.inf
    return bin_upper_bounds, bin_centres
