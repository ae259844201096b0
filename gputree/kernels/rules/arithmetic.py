"""Random numbers, ``exp`` and ``log`` that come out the same on every device.

``kernels/cuda/rules/arithmetic.cuh`` repeats each function, operation for operation.
"""

from enum import IntEnum

import numpy as np
from numba import int64, uint64

from gputree.kernels.numba.intrinsics import bits_float, float_bits, high_product, leading_zeros
from gputree.kernels.numba.jit import inline, kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)

# The counters that a node's key is hashed with. The random cut of feature f uses FIRST_CUT + f.
LEFT_CHILD, RIGHT_CHILD, FEATURE_ORDER, FIRST_CUT = range(4)


class RngStream(IntEnum):
    """The independent keys that each tree has. The held-out rows take ROWS of tree -1."""

    ROWS = 0
    FEATURES = 1
    ROOT = 2


KEYS_PER_TREE = 4  # Key ``s`` of tree ``t`` is ``random_bits(seed, KEYS_PER_TREE * t + s)``.


def tree_keys(seed: int, trees: range, rng_stream: RngStream) -> np.ndarray:
    """A uint64 key for each tree, which depends only on the seed and the number of the tree."""
    counters = KEYS_PER_TREE * np.arange(trees.start, trees.stop) + int(rng_stream)
    return stream(np.uint64(seed), counters)


@inline
def random_bits(key: int, counter: int) -> int:
    """Output number ``counter`` of the SplitMix64 stream that starts at ``key``."""
    z = uint64(key) + (uint64(counter) + uint64(1)) * GOLDEN
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inline
def below(bits: int, n: int) -> int:
    """A uniform integer from 0 to ``n - 1``."""
    return int64(high_product(bits, uint64(n)))


@inline
def unit_interval(bits: int) -> float:
    return int64(bits >> uint64(11)) * 2.0**-53


@inline
def permute(bits: int, index: int, n: int) -> int:
    """Where a random permutation of ``0..n - 1``, chosen by ``bits``, sends ``index``.

    It needs no table: three rounds scramble the numbers below a power of two, and repeat until
    the result is under ``n``. A last rotation makes each position exactly uniform.
    """
    size = uint64(64) - leading_zeros(uint64(n - 1) | uint64(7))
    mask = (uint64(1) << size) - uint64(1)
    half = (size + uint64(1)) >> uint64(1)
    odd = bits * GOLDEN
    x = uint64(index)
    while True:
        for turn in range(3):
            shift = uint64(14 * turn)
            x = ((x + (bits >> shift)) * ((odd >> (shift + uint64(8))) | uint64(1))) & mask
            x ^= x >> half
        if x < uint64(n):
            break
    rotated = int64(x) + below(bits, n)
    return rotated - n * (rotated >= n)


@kernel
def stream(key: int, counters: np.ndarray) -> np.ndarray:
    """``random_bits`` for each of some int64 counters."""
    bits = np.empty(len(counters), np.uint64)
    for i in range(len(counters)):
        bits[i] = random_bits(key, counters[i])
    return bits


LN2_HIGH = 0.6931471803691238  # This part has only 32 bits, so its multiples are exact.
LN2_LOW = 1.9082149292705877e-10
LOG2_E = 1.4426950408889634
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))


@inline
def exp(x: float) -> float:
    """e^x within a few units in the last place, with x held to [-700, 700]."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    shifted = x * LOG2_E + ROUNDER
    k = shifted - ROUNDER
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    # Taylor's series to r^12, in pairs, which keeps the chain of dependent operations short.
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600)
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    return series * bits_float((float_bits(shifted) + 1023) << 52)


ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def log(x: float) -> float:
    """The natural logarithm of a finite x, with x held to at least 2^-1022."""
    bits = float_bits(x if x > 2.0**-1022 else 2.0**-1022)
    exponent = (bits - ROOT_HALF_BITS) >> 52
    m = bits_float(bits - (exponent << 52))  # from sqrt(1/2) to sqrt(2)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = (1 / 3 + z * (1 / 5)) + z2 * (1 / 7 + z * (1 / 9))
    middle = (1 / 11 + z * (1 / 13)) + z2 * (1 / 15 + z * (1 / 17))
    series = z * (low + z4 * (middle + z4 * (1 / 19 + z * (1 / 21))))
    return exponent * LN2_HIGH + (2.0 * (s + s * series) + exponent * LN2_LOW)


_LARGEST = float(np.finfo(np.float64).max)


@inline
def between(low: float, high: float) -> float:
    """The midpoint, finite where it can be, and always with ``low <= result < high``."""
    middle = 0.5 * low + 0.5 * high
    if np.isinf(low) or np.isinf(high):
        middle = 0.0 if np.isnan(middle) else min(max(middle, -_LARGEST), _LARGEST)
    return middle + 0.0 if low <= middle < high else low


@kernel
def exps(values: np.ndarray) -> np.ndarray:
    out = np.empty(len(values))
    for i in range(len(values)):
        out[i] = exp(values[i])
    return out


@kernel
def logs(values: np.ndarray) -> np.ndarray:
    out = np.empty(len(values))
    for i in range(len(values)):
        out[i] = log(values[i])
    return out


def table_logs(table: np.ndarray) -> np.ndarray:
    return logs(table.ravel()).reshape(table.shape)


def add_columns(table: np.ndarray) -> np.ndarray:
    """Row sums, taken in one order on every machine."""
    return sum(table.T, np.zeros(len(table)))
