"""The best constant raw scores under a loss that has no formula for them."""

import math
from collections.abc import Callable

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.statistics import OrderFreeMean
from gputree.kernels.layouts import Array

_MAX_EVALUATIONS = 60
_PRECISION = 1e-10  # of the mean gradient, as a share of its first value
_SETTLED = 1e-6  # Newton's method has failed if more than this share of the gradient is left.
_GROWTH = 16.0  # of the distance, while the search looks for the other side of the minimum

# From constant raw scores [outputs] to every row's gradients and hessians [rows, outputs].
Derivatives = Callable[[np.ndarray], tuple[Array, Array]]


@np.errstate(all="ignore")  # A step that is far too long can overflow.
def best_constant(derivatives: Derivatives, rows: Labels, n: int) -> np.ndarray:
    """Newton's method from 0, for ``n`` outputs. A step that overshoots is halved.

    That fails where the hessians are not the true curvature, or are far too small. A single output
    is then found by bisection, which needs only the sign of the gradient.
    """

    mean = OrderFreeMean(len(rows), rows.weight, rows.communicator)

    def means(constant: np.ndarray) -> list[np.ndarray]:
        parts = derivatives(constant)
        return [np.array(list(map(mean, part.T))) for part in parts]

    def newton_step(constant: np.ndarray) -> tuple[float, np.ndarray]:
        gradient, hessian = means(constant)
        return np.abs(gradient).max(), np.divide(-gradient, hessian, np.zeros(n), where=hessian > 0)

    constant = np.zeros(n)
    first_slope, step = newton_step(constant)
    slope = first_slope
    for _ in range(_MAX_EVALUATIONS):
        if slope <= _PRECISION * first_slope or not step.any():
            break
        new_slope, new_step = newton_step(constant + step)
        if new_slope <= slope:
            constant = constant + step
            slope = new_slope
            step = new_step
        else:
            step = step / 2
    if n > 1 or not slope > _SETTLED * first_slope:
        return constant
    root = _sign_change(lambda x: means(np.array([x]))[0][0])
    return constant if root is None else np.array([root])


def _sign_change(gradient: Callable[[float], float]) -> float | None:
    """Where the gradient first loses the sign that it has at 0; None if it never does."""
    downhill = -math.copysign(1.0, gradient(0.0))

    def falls_short(distance: float) -> bool:
        return gradient(downhill * distance) * downhill < 0

    near, far = 0.0, 1.0
    while falls_short(far):
        near, far = far, _GROWTH * far
        if math.isinf(far):
            return None
    while not near and far > 1e-300 and not falls_short(far / _GROWTH):
        far /= _GROWTH
    for _ in range(_MAX_EVALUATIONS):
        middle = 0.5 * near + 0.5 * far
        near, far = (middle, far) if falls_short(middle) else (near, middle)
    return downhill * far
