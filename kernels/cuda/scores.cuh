// kernels/cpu/scores.py, operation for operation, and the limits on a split.
#pragma once
#include "views.cuh"

constexpr double NO_SCORE = -1.0;

// What a search needs to know of the node.
struct NodeStats {
    int rows;
    Sum weight, value;
    int n_classes;       // present
    double information;  // under ENTROPY
    i64 min_weight;
    double l2;
};

DEVICE double cross_difference(int a, int b, int c, int d) {
    return double(i64(a) * b - i64(c) * d);
}

// a b - c d in 128 bits, rounded as the CPU rounds it: a signed high word and a signed low one.
DEVICE double cross_difference(i64 a, i64 b, i64 c, i64 d) {
    const u64 ab = u64(a) * u64(b), cd = u64(c) * u64(d), low = ab - cd;
    const i64 high = __mul64hi(a, b) - __mul64hi(c, d) - (ab < cd) + i64(low >> 63);
    return double(high) * 0x1p64 + double(i64(low));
}

// The score of a cut whose left child has this weight and value.
DEVICE double pair_score(const NodeStats& node_stats, Sum weight, Sum value) {
    if (CRITERION == NEWTON) {
        const double h_left = double(weight) + node_stats.l2;
        const double h_right = double(node_stats.weight - weight) + node_stats.l2;
        const double g_left = double(value), g_right = double(node_stats.value - value);
        return (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right);
    }
    const double excess = cross_difference(value, node_stats.weight, node_stats.value, weight);
    return excess * excess / (double(weight) * double(node_stats.weight - weight));
}

DEVICE double x_log_x(Sum count) {
    return count > 1 ? double(count) * portable_log(double(count)) : 0.0;
}

// The score of a cut under GINI or ENTROPY. Classes are added in ascending order.
struct ClassScore {
    Sum left_weight, right_weight;
    double on_left = 0.0, on_right = 0.0;

    DEVICE ClassScore(const NodeStats& node_stats, Sum weight)
        : left_weight(weight), right_weight(node_stats.weight - weight) {}

    DEVICE void add(Sum left, Sum total) {
        if (CRITERION == ENTROPY) {
            on_left += x_log_x(left);
            on_right += x_log_x(total - left);
        } else {
            const double excess =
                double(left) * double(right_weight) - double(total - left) * double(left_weight);
            on_left += excess * excess;
        }
    }

    DEVICE double result(const NodeStats& node_stats) const {
        if (CRITERION != ENTROPY) return on_left / (double(left_weight) * double(right_weight));
        const double remaining =
            (x_log_x(left_weight) - on_left) + (x_log_x(right_weight) - on_right);
        return greater(node_stats.information - remaining, 0.0);
    }
};

// Negative where a split is not to be made.
DEVICE double gain_of(const NodeStats& node_stats, double score) {
    if (score < 0) return NO_SCORE;
    if (CRITERION == ENTROPY) return score * LOG2_E;
    if (CRITERION == NEWTON) {
        const double value = double(node_stats.value);
        const double before = value * value / (double(node_stats.weight) + node_stats.l2);
        return score - before > before * 0x1p-48 ? score - before : NO_SCORE;
    }
    return (CRITERION == TWO_CLASS_GINI ? 2.0 * score : score) / double(node_stats.weight);
}

DEVICE bool is_allowed(const SplitParams& params, const NodeStats& node_stats, int rows, Sum weight) {
    return lesser(rows, node_stats.rows - rows) >= params.min_samples_leaf &&
           lesser(weight, node_stats.weight - weight) >= node_stats.min_weight;
}

// Where missing values go if the node has none.
DEVICE bool left_is_heavier(const SplitParams& params, const NodeStats& node_stats, int rows, Sum weight) {
    return params.missing_follows_count ? rows > node_stats.rows - rows : weight > node_stats.weight - weight;
}

// gputree/kernels/split_rules.py. The launcher has raised min_samples_split to twice min_samples_leaf.
DEVICE bool may_split(const SplitParams& params, const NodeStats& node_stats, int depth) {
    if (depth >= params.max_depth || node_stats.rows < params.min_samples_split) return false;
    if (CRITERION == TWO_CLASS_GINI) return node_stats.value > 0 && node_stats.value < node_stats.weight;
    return PAIRED ? node_stats.weight / 2 >= node_stats.min_weight : node_stats.n_classes > 1;
}

// The last of bins low..high - 1 whose centre is at most a uniform point between them.
DEVICE int random_bin(const BinnedView& table, int feature, int low, int high, u64 bits) {
    const double* bin_centres = table.bin_centres + i64(feature) * table.n_centres;
    const double share = unit_interval(bits);
    const double point = bin_centres[low] * (1.0 - share) + bin_centres[high] * share;
    for (int n = high - low; n > 1; n -= n >> 1)
        if (bin_centres[low + (n >> 1)] <= point) low += n >> 1;
    return low;
}
