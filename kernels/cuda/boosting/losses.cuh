// The built-in losses of boosting. They repeat kernels/cpu/boosting/gradients.py and Loss.value in
// gputree/ensemble/losses.py, operation for operation.
#pragma once
#include "../rules/arithmetic.cuh"
#include "../threads.cuh"

DEVICE u64 abs_bits(double x) { return u64(float_bits(x)) << 1 >> 1; }

struct LossInputs {
    const double* targets;  // [n_rows]
    const double* weights;  // [n_rows], or null
    const double* scores;   // [n_rows, n_outputs]
    double parameter;       // the quantile, Huber's delta or Tweedie's power
    i64 n_rows;
    int n_outputs;
    int loss;

    DEVICE double weight(i64 row) const { return weights ? weights[row] : 1.0; }
};

struct alignas(16) Derivatives {
    double hessian;
    double neg_gradient;
};

struct alignas(8) Gradient {
    int hessian;
    int neg_gradient;
};

// The integer statistics of a row that takes part in a tree, from its weighted derivatives.
// `multipliers` is [2].
DEVICE Gradient quantize(Derivatives found, double weight, const double* multipliers) {
    const int hessian = __double2int_rn(found.hessian * multipliers[0]);
    return {weight < 0 ? lesser(hessian, -1) : greater(hessian, 1),
            __double2int_rn(found.neg_gradient * multipliers[1])};
}

// What the probabilities of a row's classes have in common.
struct alignas(16) Softmax {
    double top;  // the greatest raw score
    double sum;  // of exp(score - top)
};

DEVICE Softmax softmax_of(const LossInputs& inputs, i64 row) {
    if (inputs.n_outputs == 1) return {0.0, 0.0};
    const double* scores = inputs.scores + row * inputs.n_outputs;
    Softmax softmax = {scores[0], 0.0};
    for (int k = 0; k < inputs.n_outputs; ++k) softmax.top = greater(softmax.top, scores[k]);
    for (int k = 0; k < inputs.n_outputs; ++k) softmax.sum += portable_exp(scores[k] - softmax.top);
    return softmax;
}

// One row, ready to give its loss and the derivatives of each output.
struct Row {
    const double* scores;
    double target;
    double weight;
    Softmax softmax;

    DEVICE Row(const LossInputs& inputs, i64 row, Softmax known)
        : scores(inputs.scores + row * inputs.n_outputs),
          target(inputs.targets[row]),
          weight(inputs.weight(row)),
          softmax(known) {}

    DEVICE Row(const LossInputs& inputs, i64 row) : Row(inputs, row, softmax_of(inputs, row)) {}

    // Unweighted. The quantile loss and a loss of the user's are left to the host.
    DEVICE double loss(const LossInputs& inputs) const {
        const double score = scores[0];
        switch (inputs.loss) {
        case SQUARED_LOSS:
            return 0.5 * (score - target) * (score - target);
        case HUBER_LOSS: {
            const double error = bits_float(abs_bits(score - target));
            const double inner = lesser(error, inputs.parameter);
            return inner * (error - 0.5 * inner);
        }
        case TWEEDIE_LOSS: {
            const double one = 1.0 - inputs.parameter;
            const double two = 2.0 - inputs.parameter;
            return portable_exp(two * score) / two - target * portable_exp(one * score) / one;
        }
        case POISSON_LOSS:
            return portable_exp(score) - target * score;
        case GAMMA_LOSS:
            return score + target * portable_exp(-score);
        case BINARY_LOSS: {
            const double softened = portable_log(1.0 + portable_exp(-bits_float(abs_bits(score))));
            return softened + (greater(score, 0.0) - target * score);
        }
        default:
            return portable_log(softmax.sum) - (scores[int(target)] - softmax.top);
        }
    }

    DEVICE Derivatives unweighted(const LossInputs& inputs, int k) const {
        const double score = scores[k];
        switch (inputs.loss) {
        case SQUARED_LOSS:
            return {1.0, target - score};
        case QUANTILE_LOSS:
            if (target == score) return {1.0, 0.0};
            return {1.0, target > score ? inputs.parameter : inputs.parameter - 1.0};
        case HUBER_LOSS: {
            const double delta = inputs.parameter;
            const double error = target - score;
            return {delta / greater(bits_float(abs_bits(error)), delta),
                    lesser(greater(error, -delta), delta)};
        }
        case GIVEN_LOSS:
            return {score, target};
        case TWEEDIE_LOSS: {
            const double power = inputs.parameter;
            const double observed = target * portable_exp((1.0 - power) * score);
            const double expected = portable_exp((2.0 - power) * score);
            const double share = 0.5 * (power - 1.0);
            return {share * observed + (1.0 - share) * expected, observed - expected};
        }
        case POISSON_LOSS: {
            const double mean = portable_exp(score);
            return {mean, target - mean};
        }
        case GAMMA_LOSS: {
            const double ratio = target * portable_exp(-score);
            return {0.5 * ratio + 0.5, ratio - 1.0};
        }
        case BINARY_LOSS: {
            const double odds = portable_exp(-score);
            const double p = 1.0 / (1.0 + odds);
            const double q = odds * p;
            return {p * q, target > 0 ? q : -p};
        }
        default: {
            const double p = portable_exp(score - softmax.top) / softmax.sum;
            return {p * (1.0 - p), (target == k ? 1.0 : 0.0) - p};
        }
        }
    }

    DEVICE Derivatives weighted(const LossInputs& inputs, int k) const {
        const Derivatives plain = unweighted(inputs, k);
        return {plain.hessian * weight, plain.neg_gradient * weight};
    }
};
