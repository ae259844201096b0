"""The powers of two by which a boosting round turns gradients and hessians into integers."""

import numpy as np

from gputree.kernels.layouts import GRADIENT_BITS, QUANTIZATION_SCALE, BoostParams
from gputree.kernels.numba.intrinsics import bits_float, float_bits
from gputree.kernels.numba.jit import Record, inline, kernel

MAX_HESSIAN_SHIFT = 70  # so that a leaf's least hessian still fits a sum when all hessians vanish
MAX_GRADIENT_SHIFT = 1023


class GradientOverflowError(ValueError):
    def __init__(self, round_number: int) -> None:
        super().__init__(round_number)

    def __str__(self) -> str:
        number = self.args[0] + 1
        return f"Gradients overflowed in round {number}. Lower learning_rate, or scale y down."


@inline
def _multiplier(max_abs: float, max_shift: int) -> float:
    """The power of two that brings ``max_abs`` just below 2^GRADIENT_BITS."""
    exponent = (float_bits(max_abs) >> 52) - 1022 if max_abs else 0  # as ``frexp`` gives it
    return bits_float((min(GRADIENT_BITS - exponent, max_shift) + 1023) << 52)


@inline
def set_scale(
    params: BoostParams, max_abs: np.ndarray, multipliers: np.ndarray, scale: Record
) -> None:
    """From one output's largest (hessian, gradient), set their multipliers and the tree's scale."""
    per_hessian = _multiplier(max_abs[0], MAX_HESSIAN_SHIFT)
    per_gradient = _multiplier(max_abs[1], MAX_GRADIENT_SHIFT)
    multipliers[0] = per_hessian
    multipliers[1] = per_gradient
    scale.weight_unit = params.weight_unit / per_hessian
    scale.value_unit = params.learning_rate * per_hessian / per_gradient
    scale.offset = 0.0
    scale.l2 = min(params.l2 / params.weight_unit * per_hessian, 1e100)
    min_hessian = params.min_hessian * per_hessian
    scale.min_weight = np.ceil(min(max(min_hessian, 1.0), 2.0**61))
    scale.l1 = min(params.l1 / params.weight_unit * per_gradient, 1e100)
    scale.max_step = params.max_step * per_gradient / per_hessian
    scale.min_gain = (
        params.min_gain / params.weight_unit * per_gradient / per_hessian * per_gradient
    )


@kernel
def round_scales(params: BoostParams, max_abs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``set_scale`` for each output: float64 [outputs, 2] and QUANTIZATION_SCALE [outputs]."""
    multipliers = np.empty_like(max_abs)
    scales = np.empty(len(max_abs), QUANTIZATION_SCALE)
    for k in range(len(max_abs)):
        set_scale(params, max_abs[k], multipliers[k], scales[k])
    return multipliers, scales
