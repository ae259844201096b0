// The powers of two by which a boosting round turns gradients and hessians into integers. This
// repeats gputree/kernels/rules/gradient_scales.py, operation for operation.
#pragma once
#include "../threads.cuh"
#include "arithmetic.cuh"

#pragma from gputree.kernels.rules.gradient_scales import MAX_HESSIAN_SHIFT, MAX_GRADIENT_SHIFT
#pragma from gputree.kernels.layouts import BoostParams

DEVICE u64 abs_bits(double x) { return u64(float_bits(x)) << 1 >> 1; }
DEVICE double absolute(double x) { return bits_float(abs_bits(x)); }

// A scale depends only on the exponent of the greatest size. A magnitude is 0 for zero, and
// otherwise the biased exponent plus 1, so that a native 32-bit atomic finds the greatest.
DEVICE int magnitude(double x) { return abs_bits(x) ? int(abs_bits(x) >> 52) + 1 : 0; }
constexpr int NOT_FINITE = 2048;

DEVICE double multiplier(int max_magnitude, int max_shift) {
    const int exponent = max_magnitude ? max_magnitude - 1023 : 0;
    return bits_float(i64(lesser(GRADIENT_BITS - exponent, max_shift) + 1023) << 52);
}

// The multipliers of one output, from the greatest magnitudes [2] of its hessians and gradients.
struct Multipliers {
    double of[2];

    DEVICE explicit Multipliers(const int* magnitudes)
        : of{multiplier(magnitudes[0], MAX_HESSIAN_SHIFT),
             multiplier(magnitudes[1], MAX_GRADIENT_SHIFT)} {}

    DEVICE QuantizationScale scale(const BoostParams& params) const {
        const double per_hessian = of[0];
        const double per_gradient = of[1];
        const double min_hessian = params.min_hessian * per_hessian;
        return {params.weight_unit / per_hessian,
                params.learning_rate * per_hessian / per_gradient,
                0.0,
                lesser(params.l2 / params.weight_unit * per_hessian, 1e100),
                __double2ll_ru(lesser(greater(min_hessian, 1.0), 0x1p61)),
                lesser(params.l1 / params.weight_unit * per_gradient, 1e100),
                params.max_step * per_gradient / per_hessian,
                params.min_gain / params.weight_unit * per_gradient / per_hessian * per_gradient};
    }
};
