"""Critical values. They are rounded, so that the last bits of a maths library decide nothing."""

import numpy as np
from scipy import special


def chi2_limits(alpha: float, freedom: np.ndarray) -> np.ndarray:
    """The statistic above which an association is significant; infinite with no freedom."""
    return np.where(freedom > 0, special.chdtri(np.maximum(freedom, 1), alpha).round(9), np.inf)


def normal_limit(tail: float) -> float:
    """The standard normal value that is exceeded with probability ``tail``."""
    return round(-float(special.ndtri(tail)), 12)
