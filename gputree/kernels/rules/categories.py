"""The rules by which a node searches a column of many categories without fitting its noise.

Once many categories are sorted by their mean target, some cut in that order has a large gain, even
if the column is noise. So a node compares the spread of its categories' means with the spread that
noise alone would give them. The cut keeps the share of its gain that noise does not explain.

Take a node of n rows, weight W and mean m, and a category of weight w and sum S. Its smoothed mean
includes the prior weight p of ``category_smoothing`` average rows:

    key      = (S - w m) / (w + p)                   what the categories are sorted by
    spread   = sum of (S - w m) key                  over the categories
    noise    = sum of (weight (y - m))^2 / W         over the rows, times n / (n - 1)
    expected = noise * sum of (1 - w / W) w / (w + p)

    reliability = 1 - expected / spread, or else 0

Weights are squared in the noise, so a heavy or repeated row does not count as several. A lone tree
has a ``noise_factor`` of 2: no other trees average out the noise that it fits, and on new rows that
noise costs as much as it seemed to gain. Sums over rows and categories are of integers, so that
their order cannot matter.

``kernels/cuda/rules/categories.cuh`` repeats these functions, operation for operation.
"""

from numba import int64

from gputree.kernels.layouts import NEWTON, SplitParams
from gputree.kernels.numba.jit import inline

MAX_LEVELS = 256  # Keys are rounded to this many levels, so that a counting sort can order them.
LEVELS_PER_CATEGORY = 8
FIXED_POINT = 2.0**24  # the integer that stands for one unit of noise in a sum over categories
MAX_SPREAD = 2.0**22  # of one category, in units of noise
LEAST_NOISE = 1e-250
ROOT_SHARE = 1e-3
LOW_BITS = 31


@inline
def is_corrected(params: SplitParams, is_categorical: bool, n_bins: int) -> bool:
    """Whether a column has so many categories that its gains are corrected for noise."""
    return is_categorical and 0 < params.max_exhaustive < n_bins


# A node's sum of squares, as two integers: its whole part, and its fraction in fixed point


@inline
def deviation_unit(params: SplitParams, weight: int) -> float:
    """The factor for a row's deviation, under which the squares add up to less than 2^62."""
    return 2.0**-32 if params.stats.regression else 2.0**24 / float(max(weight, 1))


@inline
def fraction_scale(rows: int) -> float:
    return 2.0**62 / float(max(rows, 1))


@inline
def split_square(square: float, scale: float) -> tuple[int, int]:
    """One row's terms. ``scale`` is the node's ``fraction_scale``."""
    square = min(max(square, 0.0), 2.0**62)
    whole = int64(square)
    return whole, int64((square - float(whole)) * scale)


@inline
def gradient_square(gradient: int) -> tuple[int, int]:
    """One row's terms under NEWTON. They do not depend on the node, so they can be subtracted."""
    square = int64(gradient) * int64(gradient)
    return square >> LOW_BITS, square & ((1 << LOW_BITS) - 1)


@inline
def noise_of(
    params: SplitParams, rows: int, weight: int, value: int, squares: tuple[int, int]
) -> float:
    """The gain that noise would give one fixed cut, times ``noise_factor``."""
    whole, fraction = squares
    if params.criterion == NEWTON:
        total = float(whole) * 2.0**LOW_BITS + float(fraction)
        total -= float(value) * float(value) / float(max(rows, 1))
    else:
        unit = deviation_unit(params, weight)
        total = (float(whole) + float(fraction) / fraction_scale(rows)) / (unit * unit)
    return noise_from_squares(params, total, rows, weight)


@inline
def noise_from_squares(params: SplitParams, total: float, rows: int, weight: int) -> float:
    noise = total / float(max(weight, 1)) * float(rows) / float(max(rows - 1, 1))
    return max(noise * params.noise_factor, LEAST_NOISE)


# The categories of a node


@inline
def prior_weight(params: SplitParams, rows: int, weight: int) -> float:
    return params.category_smoothing * float(max(weight, 1)) / float(max(rows, 1))


@inline
def excess_of(value: int, weight: int, mean: float) -> float:
    """How far the sum of some rows is above what the node's mean would give them."""
    return float(value) - float(weight) * mean


@inline
def smoothed(excess: float, weight: int, prior: float) -> float:
    """A category's key."""
    return excess / (float(max(weight, 1)) + prior)


@inline
def spread_term(excess: float, key: float, inverse_noise: float) -> int:
    return int64(min(excess * key * inverse_noise, MAX_SPREAD) * FIXED_POINT)


@inline
def expected_term(weight: int, inverse_node_weight: float, prior: float) -> int:
    own = float(max(weight, 1))
    return int64(
        smoothed(own * max(1.0 - own * inverse_node_weight, 0.0), weight, prior) * FIXED_POINT
    )


@inline
def reliability(spread: float, expected: int) -> float:
    """The share of the spread of the categories' means that noise does not explain."""
    return 1.0 - float(expected) / spread if spread > float(expected) else 0.0


@inline
def boosting_share(reliable: float, is_root: bool, n_categories: int) -> float:
    """The share of its gain that a cut keeps in boosting, where noise adds up over the rounds.

    A root keeps a trace, so that it splits when nothing else can. Otherwise columns that matter
    only together would never be tried.
    """
    least = ROOT_SHARE / (float(n_categories) * float(n_categories)) if is_root else 0.0
    return max(reliable * reliable, least)


@inline
def n_levels(n_categories: int) -> int:
    return min(LEVELS_PER_CATEGORY * n_categories, MAX_LEVELS)


@inline
def level_scale(low: float, high: float, n_categories: int) -> float:
    """Categories are sorted by ``int((key - low) * scale)``, and then by their codes."""
    return float(n_levels(n_categories) - 1) / (high - low) if high > low else 0.0
