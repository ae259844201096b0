// The thresholds and leaf values of fitted trees, as gputree/kernels/finish.py computes them.
#pragma once
#include "rules/gradient_scales.cuh"

constexpr double LARGEST = 0x1.fffffffffffffp1023;
constexpr i64 INFINITY_BITS = 0x7FF0000000000000ll;

DEVICE bool is_infinite(double x) { return i64(abs_bits(x)) == INFINITY_BITS; }

// The midpoint, finite where it can be, and always with `low <= result < high`.
DEVICE double between(double low, double high) {
    double middle = 0.5 * low + 0.5 * high;
    if (is_infinite(low) || is_infinite(high))
        middle = middle != middle ? 0.0 : lesser(greater(middle, -LARGEST), LARGEST);
    return low <= middle && middle < high ? middle + 0.0 : low;
}

struct BinEdges {
    const double* upper_bounds;  // [features, length]
    const double* centres;       // [features, length]
    const bool* lossless;        // [features]
    int length;

    // Midway between two occupied bins; where bins are lossy, the edge nearest to that.
    DEVICE double threshold(int feature, int low, int high) const {
        const double* bounds = upper_bounds + i64(feature) * length;
        if (lossless[feature]) return between(bounds[low], bounds[high]);
        const double* own_centres = centres + i64(feature) * length;
        const double middle = 0.5 * own_centres[low] + 0.5 * own_centres[high];
        high -= 1;
        while (high - low > 1) {
            const int probe = (low + high) >> 1;
            if (bounds[probe] <= middle)
                low = probe;
            else
                high = probe;
        }
        return bounds[high] - middle < middle - bounds[low] ? bounds[high] : bounds[low];
    }

    // The last bin that a numeric split sends left once it has its threshold. A row that the tree
    // was not trained on may lie in a bin between `threshold_bin` and `next_bin`.
    DEVICE int last_left_bin(const Split& split, int n_bins) const {
        if (split.next_bin == n_bins) return n_bins - 1;
        const double cut = threshold(split.feature, split.threshold_bin, split.next_bin);
        const double* bounds = upper_bounds + i64(split.feature) * length;
        int last = split.threshold_bin;
        for (int n = n_bins - last; n > 1; n -= n >> 1)
            if (bounds[last + (n >> 1)] <= cut) last += n >> 1;
        return last;
    }
};

// The value of a leaf that takes this step, held to `limit` in size.
DEVICE double leaf_value(double step, const QuantizationScale& scale, double limit) {
    return lesser(greater(scale.offset + step * scale.value_unit, -limit), limit);
}
