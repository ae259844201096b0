"""The criteria for numbers. Pruning uses their formulas, so these give the same bits everywhere."""

import math
from dataclasses import replace

import numpy as np

from gputree.criteria.criterion import Average, Criterion, Supports, TargetRange, squared_difference
from gputree.kernels import devices, layouts
from gputree.kernels.communicator import Communicator
from gputree.kernels.rules.arithmetic import table_logs


def _standard_deviation(errors: np.ndarray, mean: float, average: Average) -> float:
    return math.sqrt(average(errors * errors))


SQUARED_ERROR = Criterion(
    name="squared_error",
    synonyms=("friedman_mse",),
    number=layouts.SQUARED_ERROR,
    supports=Supports.ALL,
    decrease=squared_difference,
    gain_power=2,
    centres_targets=True,
    spread=_standard_deviation,
)

# Only the search uses the standard deviation. Pruning and importances use the variance.
DEVIATION_REDUCTION = replace(
    SQUARED_ERROR,
    name="sdr",
    synonyms=(),
    number=layouts.DEVIATION,
    supports=Supports.MULTIWAY | Supports.MIN_IMPURITY,
)


def _half_poisson_deviance(values: np.ndarray, means: np.ndarray) -> np.ndarray:
    return values * (table_logs(values) - table_logs(means)) - values + means


def _dispersion(errors: np.ndarray, mean: float, average: Average) -> float:
    """Pearson's statistic, which is close to the deviance."""
    return average(errors * errors) / mean if mean > 0 else 0.0


def _is_no_count(targets: layouts.Array, communicator: Communicator) -> layouts.Array:
    has_any = communicator.max(devices.to_host(np.atleast_2d(targets.T).any(axis=1)))
    return (targets < 0) | np.asarray(~has_any, like=targets)


COUNTS = TargetRange("targets of at least 0, not all 0", _is_no_count)

POISSON = Criterion(
    name="poisson",
    number=layouts.POISSON,
    supports=Supports.HISTOGRAMS | Supports.ROW_SEARCH,
    decrease=_half_poisson_deviance,
    gain_power=1,
    target_range=COUNTS,
    spread=_dispersion,
)


def _absolute_difference(values: np.ndarray, medians: np.ndarray) -> np.ndarray:
    return np.abs(values - medians)


def _mean_deviation(errors: np.ndarray, mean: float, average: Average) -> float:
    return average(errors)


# A node's impurity does not follow from its children's medians, so the tree stores it.
ABSOLUTE_ERROR = Criterion(
    name="absolute_error",
    number=layouts.ABSOLUTE_ERROR,
    supports=Supports.ROW_SEARCH,
    decrease=_absolute_difference,
    gain_power=1,
    centres_targets=True,
    has_medians=True,
    spread=_mean_deviation,
)

CRITERIA = (SQUARED_ERROR, DEVIATION_REDUCTION, POISSON, ABSOLUTE_ERROR)
