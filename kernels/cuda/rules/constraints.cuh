// Monotonic constraints, and the other limits on the values of a tree. These functions repeat
// gputree/kernels/rules/constraints.py, operation for operation.
#pragma once
#include "splits.cuh"

// 1 if the model must rise with the feature, -1 if it must fall, and otherwise 0.
DEVICE int direction_of(const SplitParams& params, int feature) {
    return LIMITS_VALUES && params.monotonic ? params.monotonic[feature] : 0;
}

DEVICE double clipped(double x, double lower, double upper) {
    return lesser(greater(x, lower), upper);
}

// Soft thresholding: the gradient, moved towards 0 by at most `l1`.
DEVICE double shrunk(double gradient, double l1) { return gradient - clipped(gradient, -l1, l1); }

// The step of a node whose sums are `total` [3], within its bounds. With a weight for each of two
// classes, the second class's weight is at index VALUE.
DEVICE double step_of(const Node& node, const i64* total) {
    const i64 weight = total[WEIGHT] + (BY_CLASS ? total[VALUE] : 0);
    const double step = shrunk(double(total[VALUE]), node.l1) /
                        (double(greater(weight, node.min_weight)) + node.l2);
    return clipped(step, node.lower, node.upper);
}

// Tighten the bounds of two new nodes, which so far have those of their parent.
DEVICE void bound_children(int direction, Node& left, Node& right, const i64* left_total,
                           const i64* right_total) {
    if (direction == 0) return;
    const double middle = 0.5 * (step_of(left, left_total) + step_of(right, right_total));
    (direction > 0 ? left : right).upper = middle;
    (direction > 0 ? right : left).lower = middle;
}

// Whether a tree may make a cut. As in scikit-learn, both means must be within the bounds.
DEVICE bool keeps_order(const NodeStats& node, int direction, Sum left_weight, Sum left_value) {
    if (direction == 0) return true;
    const double left = double(left_value) / double(left_weight);
    const double right = double(node.value - left_value) / double(node.weight - left_weight);
    return lesser(left, right) >= node.lower && greater(left, right) <= node.upper &&
           (right - left) * direction >= 0;
}

// Whether the tree whose root has this key drew the feature.
DEVICE bool is_tree_feature(const SplitParams& params, u64 root_key, int feature, int n_features) {
    return params.n_tree_features == 0 ||
           int(permute(root_key, feature, n_features)) < params.n_tree_features;
}
