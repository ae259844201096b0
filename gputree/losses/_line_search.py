"""Finding where the slope of a loss vanishes, for a loss whose hessian may be no guide to that."""

from collections.abc import Callable

import numpy as np

from gputree.kernels.rules import arithmetic

_LN2 = 0.6931471805599453
_PROBE = 0.25  # of a Newton step. A quadratic loss has lost a quarter of its slope there.
_EXPECTED_FALL_OF_SLOPE = (0.125, 0.5)  # from half to twice as much
_FLAT = 0.05  # of the first slope. A search ends here, since some slopes never reach 0.
_MAX_DOUBLINGS = 9  # of the exponent, so that steps from 2^-511 to 2^511 Newton steps are reached
_PRECISION = 1 / 8  # of the exponent

# From a multiple of each leaf's Newton step to the share of its slope that is left after it.
RemainingSlope = Callable[[np.ndarray], np.ndarray]


def step_lengths(remaining: RemainingSlope, is_sloped: np.ndarray) -> np.ndarray:
    """For each leaf, the multiple of its Newton step at which its loss is least.

    That is exactly 1 if a probe finds about the curvature that the hessians claim, and where
    ``is_sloped`` is false. The other leaves are searched together, on a logarithmic scale.
    """
    lost = 1.0 - remaining(np.full(len(is_sloped), _PROBE))
    low, high = _EXPECTED_FALL_OF_SLOPE
    is_searched = is_sloped & ~((low <= lost) & (lost <= high))
    # The exponents of 2 that are known to fall short, and to go too far.
    short = np.full(len(lost), -np.inf)
    far = np.full(len(lost), np.inf)
    exponents = np.zeros(len(lost))
    n_steps = 0
    while is_searched.any():
        falls_short = remaining(arithmetic.exps(_LN2 * exponents)) > _FLAT  # NaN has gone too far.
        short = np.where(is_searched & falls_short, exponents, short)
        far = np.where(is_searched & ~falls_short, exponents, far)
        is_enclosed = np.isfinite(far - short)
        is_searched &= np.where(is_enclosed, far - short > _PRECISION, n_steps < _MAX_DOUBLINGS)
        outward = np.where(falls_short, 1, -1) * 2.0**n_steps
        middles = 0.5 * np.where(is_enclosed, short, 0.0) + 0.5 * np.where(is_enclosed, far, 0.0)
        exponents = np.where(is_searched, np.where(is_enclosed, middles, exponents + outward), 0.0)
        n_steps += 1
    # A slope that never flattens keeps its Newton step, and one that turns at once takes none.
    return np.where(far == np.inf, 1.0, arithmetic.exps(_LN2 * np.maximum(short, -1000.0)))
