// The scores of splits. They repeat kernels/cpu/search/scores.py, operation for operation.
#pragma once
#include "../rules/categories.cuh"
#include "../rules/constraints.cuh"

DEVICE double cross_difference(int a, int b, int c, int d) {
    return double(i64(a) * b - i64(c) * d);
}

// Computes a b - c d in 128 bits. Like the CPU, it rounds a signed high word and a signed low one.
DEVICE double cross_difference(i64 a, i64 b, i64 c, i64 d) {
    const u64 ab = u64(a) * u64(b);
    const u64 cd = u64(c) * u64(d);
    const u64 low = ab - cd;
    const i64 high = __mul64hi(a, b) - __mul64hi(c, d) - (ab < cd) + i64(low >> 63);
    return double(high) * 0x1p64 + double(i64(low));
}

// Twice the fall of the second-order loss when a node takes `step`.
DEVICE double decrease(double hessian, double gradient, double step, double l1) {
    return 2.0 * (gradient * step - l1 * greater(step, -step)) - hessian * step * step;
}

// The gain of a cut whose steps are shrunk and clipped. The hessians include l2.
DEVICE double bounded_score(const NodeStats& node, int direction, double h_left, double g_left,
                            double h_right, double g_right) {
    const double hessian = double(node.weight) + node.l2;
    const double gradient = double(node.value);
    const double step = clipped(shrunk(gradient, node.l1) / hessian, node.lower, node.upper);
    const double own = decrease(hessian, gradient, step, node.l1);
    const double inverse = 1.0 / (h_left * h_right);
    const double left =
        clipped(shrunk(g_left, node.l1) * h_right * inverse, node.lower, node.upper);
    const double right =
        clipped(shrunk(g_right, node.l1) * h_left * inverse, node.lower, node.upper);
    const double children =
        decrease(h_left, g_left, left, node.l1) + decrease(h_right, g_right, right, node.l1);
    const double gain = children - own;
    const bool is_ordered = left != right && (right - left) * direction >= 0;
    return is_ordered && gain > greater(own, -own) * ROUNDING ? gain : NO_SCORE;
}

// The fall of half the Poisson deviance. Each side needs a positive mean.
DEVICE double poisson_score(const NodeStats& node, Sum left_weight, Sum left_value) {
    if (left_value <= 0 || node.value - left_value <= 0) return NO_SCORE;
    const double mean = double(node.value) / double(node.weight);
    const double left = double(left_value);
    const double right = double(node.value - left_value);
    return greater(left * portable_log(left / double(left_weight) / mean) +
                       right * portable_log(right / double(node.weight - left_weight) / mean),
                   0.0);
}

// The score of a cut whose left child has this weight and value.
template <int C = CRITERION>
DEVICE double pair_score(const NodeStats& stats, Sum weight, Sum value, int direction = 0) {
    if constexpr (C == POISSON) {
        return poisson_score(stats, weight, value);
    } else if constexpr (C == NEWTON) {
        const double h_left = double(weight) + stats.l2;
        const double h_right = double(stats.weight - weight) + stats.l2;
        const double g_left = double(value);
        const double g_right = double(stats.value - value);
        if (LIMITS_VALUES) return bounded_score(stats, direction, h_left, g_left, h_right, g_right);
        return (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right);
    } else {
        static_assert(C == SQUARED_ERROR || C == TWO_CLASS_GINI || BY_CLASS,
                      "pair_score does not know this criterion");
        const double excess = cross_difference(value, stats.weight, stats.value, weight);
        return excess * excess / (double(weight) * double(stats.weight - weight));
    }
}

DEVICE double x_log_x(Sum count) {
    return count > 1 ? double(count) * portable_log(double(count)) : 0.0;
}

// The score of a cut under BY_CLASS. Classes are added in ascending order.
struct ClassScore {
    Sum left_weight;
    Sum right_weight;
    double on_left = 0.0;
    double on_right = 0.0;

    DEVICE ClassScore(const NodeStats& stats, Sum weight)
        : left_weight(weight), right_weight(stats.weight - weight) {}

    template <int C = CRITERION> DEVICE void add(Sum left, Sum total) {
        if constexpr (C == ENTROPY) {
            on_left += x_log_x(left);
            on_right += x_log_x(total - left);
        } else {
            static_assert(C == GINI || !BY_CLASS, "ClassScore::add does not know this criterion");
            const double excess =
                double(left) * double(right_weight) - double(total - left) * double(left_weight);
            on_left += excess * excess;
        }
    }

    template <int C = CRITERION> DEVICE double result(const NodeStats& stats) const {
        if constexpr (C == ENTROPY) {
            const double remaining =
                (x_log_x(left_weight) - on_left) + (x_log_x(right_weight) - on_right);
            return greater(stats.information - remaining, 0.0);
        } else {
            static_assert(C == GINI || !BY_CLASS, "ClassScore does not know this criterion");
            return on_left / (double(left_weight) * double(right_weight));
        }
    }
};

DEVICE double parent_score(const NodeStats& stats) {
    return double(stats.value) * double(stats.value) / (double(stats.weight) + stats.l2);
}

// The score of a cut that has only `share` of the gain that `score` stands for.
DEVICE double corrected_score(const NodeStats& stats, double score, double share) {
    if (score < 0) return NO_SCORE;
    const double no_gain = CRITERION == NEWTON && !LIMITS_VALUES ? parent_score(stats) : 0.0;
    return no_gain + share * (score - no_gain);
}

// The gain of a cut with this score. It is negative if the node must not be split.
template <int C = CRITERION> DEVICE double gain_of(const NodeStats& stats, double score) {
    if (score < 0) return NO_SCORE;
    if constexpr (C == GINI || C == SQUARED_ERROR) {
        return score / double(stats.weight);
    } else if constexpr (C == TWO_CLASS_GINI) {
        return 2.0 * score / double(stats.weight);
    } else if constexpr (C == ENTROPY) {
        return score * LOG2_E;
    } else if constexpr (C == POISSON || (C == NEWTON && LIMITS_VALUES)) {
        return score;
    } else {
        static_assert(C == NEWTON, "gain_of does not know this criterion");
        const double before = parent_score(stats);
        return score - before > before * ROUNDING ? score - before : NO_SCORE;
    }
}
