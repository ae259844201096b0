// A row's derivatives and loss. The macro LOSS is the path of the header with their formulas.
#pragma once
#include "../rules/gradient_scales.cuh"

struct LossInputs {
    const double* targets;  // [n_rows]
    const double* weights;  // [n_rows], or null
    const double* scores;   // [n_rows, n_outputs]
    double parameter;       // such as the quantile, Huber's delta or Tweedie's power
    i64 n_rows;
    int n_outputs;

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

#include LOSS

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

#ifdef COUPLES_OUTPUTS
    DEVICE Derivatives unweighted(const LossInputs&, int k) const {
        return derivatives(target, scores, k, softmax);
    }
    DEVICE double loss(const LossInputs&) const { return row_loss(target, scores, softmax); }
#else
    DEVICE Derivatives unweighted(const LossInputs& inputs, int k) const {
        return derivatives(target, scores[k], inputs.parameter);
    }
#ifndef HAS_NO_ROW_LOSS
    DEVICE double loss(const LossInputs& inputs) const {
        return row_loss(target, scores[0], inputs.parameter);
    }
#endif
#endif

    DEVICE Derivatives weighted(const LossInputs& inputs, int k) const {
        const Derivatives plain = unweighted(inputs, k);
        return {plain.hessian * weight, plain.neg_gradient * weight};
    }
};
