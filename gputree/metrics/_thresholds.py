"""Thresholds between neighbouring values, and how to print them."""

import numpy as np

from gputree.metrics._checks import Floats


def midpoints(values: Floats) -> Floats:
    """Between each two of some rising values: at least the lower, and below the higher."""
    low, high = values[:-1], values[1:]
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    return np.where((low <= middle) & (middle < high), middle, low)


def short_text(threshold: float, margin: float) -> str:
    """The fewest digits, from three, that stay within `margin` of the threshold."""
    for digits in range(3, 17):
        rounded = float(f"{threshold:.{digits}g}")
        if abs(rounded - threshold) < margin:
            return repr(rounded).removesuffix(".0")
    return repr(threshold)
