"""Floats as int64, whose sums do not depend on their order."""

import math

import numpy as np

from gputree.kernels.layouts import Array
from gputree.kernels.numba.jit import inline

_SUM_BITS = 62


@inline
def shift_for(max_abs: float, n_terms: int) -> int:
    """The greatest shift at which ``n_terms`` numbers of size ``max_abs`` add up safely."""
    return min(_SUM_BITS - math.frexp(float(n_terms))[1] - math.frexp(max_abs)[1], 1074)


def scaled(values: Array, shift: int) -> Array:
    """``values * 2^shift`` for a shift that one float may not hold, rounded to int64."""
    half = shift // 2
    products = values * 2.0**half
    products *= 2.0 ** (shift - half)
    return np.rint(products, out=products).astype(np.int64)
