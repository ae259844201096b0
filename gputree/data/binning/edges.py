"""Where the bins of one numeric column end."""

import numpy as np

from gputree.kernels.numba.compiler import lightly_optimised
from gputree.kernels.numba.jit import kernel, routine
from gputree.kernels.rules.arithmetic import between

# Up to 1/16 of the edges go into gaps that are wider than 1/16 of the column's spread.
_GAP_SHARE = 16
_RUN = 32  # ``distinct`` counts a run of this many equal values in one step.

# One column's bin upper bounds, its bin centres, and whether each value has a bin of its own.
Edges = tuple[np.ndarray, np.ndarray, bool]


@kernel
def distinct(ordered: np.ndarray, default: float, n_defaults: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a sorted float64 column, NaN left out, and the count of each.

    A sparse column also has the value ``default`` in ``n_defaults`` rows that it does not store.
    """
    values = np.empty(len(ordered) + 1)
    counts = np.empty(len(ordered) + 1, np.int64)
    n = count = 0
    latest = np.nan
    n_left = 0 if np.isnan(default) else n_defaults
    i = 0
    while i <= len(ordered):
        if i + _RUN <= len(ordered) and ordered[i + _RUN - 1] == latest:
            count = counts[n - 1] = count + _RUN
            i += _RUN
            continue
        value = ordered[i] if i < len(ordered) else np.nan
        if n_left and not value < default:
            latest = values[n] = default
            count = counts[n] = n_left
            n += 1
            n_left = 0
        if np.isnan(value):
            break
        n += value != latest
        count = count * (value == latest) + 1
        latest = values[n - 1] = value + 0.0
        counts[n - 1] = count
        i += 1
    return values[:n], counts[:n]


@kernel
def with_unseen(
    values: np.ndarray,
    counts: np.ndarray,
    others: np.ndarray,
    other_counts: np.ndarray,
    max_bins: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Add to a sample's distinct values those of the other rows that it lacks (see ``binning``)."""
    merged = np.empty(len(values) + len(others))
    merged_counts = np.empty(len(merged), np.int64)
    n = 0
    i = 0
    for j in range(len(others) + 1):
        while i < len(values) and (j == len(others) or values[i] < others[j]):
            merged[n] = values[i]
            merged_counts[n] = counts[i]
            n += 1
            i += 1
        if j == len(others) or (i < len(values) and values[i] == others[j]):
            continue
        if len(values) <= max_bins or i == 0 or i == len(values):
            merged[n] = others[j]
            merged_counts[n] = other_counts[j]
            n += 1
    return merged[:n], merged_counts[:n]


@kernel
@lightly_optimised
def find_edges(values: np.ndarray, counts: np.ndarray, max_bins: int) -> Edges:
    """The edges of a column with these distinct values.

    Distinct values get a bin each while there are enough. Otherwise, wide gaps get an edge,
    frequent values a bin of their own, and the other rows are shared equally.
    """
    ends_bin = np.empty(max(len(values) - 1, 0), np.bool_)
    for i in range(len(ends_bin)):
        ends_bin[i] = len(values) <= max_bins
    n_bins = len(ends_bin) + 1
    if len(values) > max_bins:
        _cut_wide_gaps(values, max_bins // _GAP_SHARE, ends_bin)
        _share_rows(counts, max_bins - 1, ends_bin)
        n_bins = 1
        for i in range(len(ends_bin)):
            n_bins += ends_bin[i]
    bin_upper_bounds = np.empty(n_bins)
    bin_centres = np.empty(n_bins)
    bin_upper_bounds[0] = np.inf
    bin_centres[0] = 0.0
    if len(values):
        _describe_bins(values, ends_bin, bin_upper_bounds, bin_centres)
    return bin_upper_bounds, bin_centres, 0 < len(values) <= max_bins


def edges_of_columns(ordered: np.ndarray, max_bins: int) -> list[Edges]:
    """``find_edges`` for each sorted row of a float64 matrix, in one call that frees the GIL."""
    bounds, centres = np.empty((2, len(ordered), min(max_bins, ordered.shape[1] + 1)))
    n_bins, lossless = np.empty(len(ordered), np.int64), np.empty(len(ordered), np.bool_)
    _edges_of_columns(ordered, max_bins, bounds, centres, n_bins, lossless)
    pairs = enumerate(zip(n_bins.tolist(), lossless.tolist(), strict=True))
    return [(bounds[j, :n], centres[j, :n], is_lossless) for j, (n, is_lossless) in pairs]


@kernel
@lightly_optimised
def _edges_of_columns(
    ordered: np.ndarray,
    max_bins: int,
    bounds: np.ndarray,
    centres: np.ndarray,
    n_bins: np.ndarray,
    lossless: np.ndarray,
) -> None:
    for j in range(len(ordered)):
        values, counts = distinct(ordered[j], np.nan, 0)
        own_bounds, own_centres, lossless[j] = find_edges(values, counts, max_bins)
        n_bins[j] = len(own_bounds)
        for b in range(len(own_bounds)):
            bounds[j, b], centres[j, b] = own_bounds[b], own_centres[b]


@routine
def _cut_wide_gaps(values: np.ndarray, most: int, cuts: np.ndarray) -> None:
    """Quantiles alone would put a small, far cluster in one bin with the tail of the rest."""
    margin = len(values) // 100 + 1
    # Values are halved, so that no difference overflows.
    least_gap = (values[len(values) - 1 - margin] * 0.5 - values[margin] * 0.5) / _GAP_SHARE
    for _ in range(most):
        widest = -1
        widest_gap = least_gap
        for i in range(len(cuts)):
            gap = values[i + 1] * 0.5 - values[i] * 0.5
            if gap > widest_gap and not cuts[i]:
                widest = i
                widest_gap = gap
        if widest < 0:
            break
        cuts[widest] = True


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


@routine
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


@routine
def _describe_bins(
    values: np.ndarray, cuts: np.ndarray, bin_upper_bounds: np.ndarray, bin_centres: np.ndarray
) -> None:
    lossless = len(bin_centres) == len(values)
    least = values[min(int(np.isinf(values[0])), len(values) - 1)]
    greatest = values[max(len(values) - 1 - int(np.isinf(values[-1])), 0)]
    if np.isinf(least) or np.isinf(greatest):
        least = 0.0
        greatest = 0.0
    b = 0
    first = 0
    for last in range(len(values)):
        if last < len(cuts) and not cuts[last]:
            continue
        bin_centres[b] = 0.5 * min(max(values[first], least), greatest)
        bin_centres[b] += 0.5 * min(max(values[last], least), greatest)
        if lossless:
            bin_upper_bounds[b] = values[b]
        else:
            bin_upper_bounds[b] = (
                between(values[last], values[last + 1]) if last < len(cuts) else np.inf
            )
        b += 1
        first = last + 1
