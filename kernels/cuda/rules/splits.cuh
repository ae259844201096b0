// The rules that every search for a split follows, whatever the criterion.
// gputree/kernels/rules/splits.py has the same functions.
#pragma once
#include "../views.cuh"

#pragma from gputree.kernels.rules.splits import ALL_SUBSETS_UP_TO, NEARLY, NO_SCORE, ROUNDING

// The totals of the node that is being split, and the limits on its children.
struct NodeStats {
    int rows;
    Sum weight;
    Sum value;
    int n_classes;       // that have any weight in the node; all, under signed weights
    double information;  // under ENTROPY: weight times entropy, in nats
    i64 min_weight;
    double l2;
    double l1;  // This and the bounds are set only under LIMITS_VALUES.
    double lower;
    double upper;
    double noise;  // These two are set only if some gains are corrected; see rules/categories.cuh.
    bool is_root;
};

// Whether a node needs a search. It does not at a limit, or if it has one class only. The host has
// already raised min_samples_split to twice min_samples_leaf.
DEVICE bool may_split(const SplitParams& params, const NodeStats& node, int depth) {
    if (depth >= params.max_depth || node.rows < params.min_samples_split) return false;
    if (CRITERION == TWO_CLASS_GINI) return node.value != 0 && node.value != node.weight;
    return BY_CLASS ? node.n_classes > 1 : node.weight / 2 >= node.min_weight;
}

// Whether a child meets the limits on the size of a leaf.
DEVICE bool is_large_enough(int rows, Sum weight, int min_rows, i64 min_weight) {
    return rows >= min_rows && weight >= min_weight;
}

// Whether both children of a split are large enough.
DEVICE bool is_allowed(const SplitParams& params, const NodeStats& node, int left_rows,
                       Sum left_weight) {
    const int rows = lesser(left_rows, node.rows - left_rows);
    const Sum weight = lesser(left_weight, node.weight - left_weight);
    return is_large_enough(rows, weight, params.min_samples_leaf, node.min_weight);
}

// The default direction of a node that has no missing values: towards its heavier child.
// Boosting compares row counts, because its weights are hessians.
DEVICE bool missing_goes_left(const SplitParams& params, const NodeStats& node, int left_rows,
                              Sum left_weight) {
    if (params.missing_follows_count) return left_rows > node.rows - left_rows;
    return left_weight > node.weight - left_weight;
}

// The index of the candidate feature that a node tries at `turn`. Earlier turns win ties.
DEVICE int feature_at_turn(bool is_shuffled, u64 key, int turn, int n_candidates) {
    return is_shuffled ? permute(random_bits(key, FEATURE_ORDER), turn, n_candidates) : turn;
}

// Categories are sorted by this number, and then by their codes.
DEVICE double category_key(Sum value, Sum weight, double l2) {
    return double(value) / (double(greater<Sum>(weight, 1)) + l2);
}

// Where a random cut falls between the least and the greatest value in a node.
DEVICE double random_point(double least, double greatest, u64 bits) {
    const double share = unit_interval(bits);
    return least * (1.0 - share) + greatest * share;
}

// The last of bins low..high - 1 whose centre is at most the random point between low and high.
DEVICE int random_bin(const BinnedView& table, int feature, int low, int high, u64 bits) {
    const double* centres = table.bin_centres + i64(feature) * table.n_centres;
    const double point = random_point(centres[low], centres[high], bits);
    for (int n = high - low; n > 1; n -= n >> 1)
        if (centres[low + (n >> 1)] <= point) low += n >> 1;
    return low;
}

// The test of a numeric split. `also_left` is the missing bin if that goes left, or 0.
DEVICE bool bin_goes_left(int bin, int threshold_bin, int also_left) {
    return bin <= threshold_bin || bin == also_left;
}

// The test of a categorical split: the categories in its set go left.
DEVICE bool is_member(const u32* bitset, int code) { return bitset[code >> 5] >> (code & 31) & 1; }

// A split of either kind, ready to test bins.
struct SplitTest {
    const u32* members;  // null for a numeric split
    int threshold_bin;
    int also_left;

    DEVICE SplitTest(const BinnedView& table, const Split& split, const u32* set)
        : members(table.is_categorical(split.feature) ? set : nullptr),
          threshold_bin(split.threshold_bin),
          also_left(split.missing_left ? table.n_bins[split.feature] : 0) {}

    DEVICE bool goes_left(int bin) const {
        return members ? is_member(members, bin) : bin_goes_left(bin, threshold_bin, also_left);
    }
};
