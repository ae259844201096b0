"""Whether a model's columns survive being rounded to float32.

A model keeps no training values. So this goes by its thresholds, and by the columns in which
training met values that differ only in their last digits.
"""

import numpy as np

from gputree.model.model import Model
from gputree.model.trees import thresholds_by_feature

# Rounding moves a value by a quarter of float32's step on average. With so many steps between
# thresholds, it takes one in 400 evenly spread values across one.
_FEWEST_STEPS = 100
_MOST_COUNTED = 255  # Further thresholds are those of other trees, and cut no row more finely.


def check_float32(model: Model) -> None:
    """Raise a ValueError if the trees cut a column more finely than float32 can hold it."""
    for feature, own in thresholds_by_feature(model.trees.nodes).items():
        # A threshold beside an infinite value is at the end of float64, and holds for any type.
        if not len(thresholds := own[np.abs(own) < np.finfo(np.float64).max]):
            continue
        if feature in model.schema.with_close_values:
            reason = "values that differ only in their last digits, such as 0.3 and 0.1 + 0.2"
        elif _are_too_fine(thresholds):
            reason = f"values near {np.median(thresholds):.9g} that the trees cut too finely"
        else:
            continue
        raise ValueError(
            f"Rounding to float32 would change this model's predictions: column "
            f"{model.schema.name(feature)!r} has {reason}. Export it for float64, which is the "
            "default, or convert that column to float32 and train again."
        )


def _are_too_fine(thresholds: np.ndarray) -> bool:
    """Whether one column's distinct thresholds need more digits or range than float32 has."""
    if np.abs(thresholds).max() > np.finfo(np.float32).max:
        return True
    # The midpoint of two float32 values just around a power of two has the lower one's digits.
    steps = np.spacing(np.abs(0.99 * thresholds).astype(np.float32)).astype(np.float64)
    if np.mean(thresholds % (steps / 2) == 0) > 0.5:  # The training values were float32 already.
        return False
    step = np.median(steps)
    low, middle, high = np.quantile(thresholds, [0.25, 0.5, 0.75])
    if high - low <= step:  # One threshold says nothing of gaps, but whole numbers must stay apart.
        return bool(step > min(1.0, abs(middle)))
    gap = (high - low) / (min(len(thresholds), _MOST_COUNTED) / 2)
    return bool(gap < _FEWEST_STEPS * step)
