// The rules by which a node searches a column of many categories without fitting its noise. They
// repeat gputree/kernels/rules/categories.py and kernels/cpu/search/squares.py, operation for
// operation.
#pragma once
#include "splits.cuh"

#pragma from gputree.kernels.rules.categories import MAX_LEVELS, LEVELS_PER_CATEGORY, LOW_BITS
#pragma from gputree.kernels.rules.categories import FIXED_POINT, MAX_SPREAD, LEAST_NOISE
#pragma from gputree.kernels.rules.categories import ROOT_SHARE

// Whether a column has so many categories that its gains are corrected for noise.
DEVICE bool is_corrected(const SplitParams& params, const BinnedView& table, int feature) {
    return params.corrects_gains() && table.is_categorical(feature) &&
           table.n_bins[feature] > params.max_exhaustive;
}

DEVICE double at_least_one(i64 x) { return double(greater<i64>(x, 1)); }

// How far the sum of some rows is above what the node's mean would give them.
DEVICE double excess_of(i64 value, i64 weight, double mean) {
    return double(value) - double(weight) * mean;
}

// A sum of squares: its whole part, and its fraction in fixed point.
struct Squares {
    i64 whole = 0;
    i64 fraction = 0;
};

// The factor for a row's deviation, under which the squares add up to less than 2^62.
DEVICE double deviation_unit(i64 weight) {
    return REGRESSION ? 0x1p-32 : 0x1p24 / at_least_one(weight);
}

DEVICE double fraction_scale(int rows) { return 0x1p62 / at_least_one(rows); }

// Squares the deviations of rows from the mean of their node.
template <class T> struct Deviations {
    const T* classes;  // the node's totals if it has over two classes, or else null
    double inverse_weight;
    double mean;  // or with over two classes, the sum of the squares of their shares
    double unit;
    double scale;

    // `total` [width] is read only for over two classes, and `value` only for fewer.
    DEVICE Deviations(const SplitParams& params, int rows, i64 weight, i64 value, const T* total)
        : classes(params.width() > 3 ? total : nullptr),
          inverse_weight(1.0 / at_least_one(weight)),
          mean(classes ? 0.0 : double(value) * inverse_weight),
          unit(deviation_unit(weight)),
          scale(fraction_scale(rows)) {
        for (int k = 1; classes && k < params.width(); ++k) mean += share(k) * share(k);
    }

    DEVICE double share(int k) const { return double(classes[k]) * inverse_weight; }

    DEVICE double square(Pair pair) const {
        if (classes) {
            const double size = double(pair.weight) * unit;
            return size * size * (1.0 - 2.0 * share(1 + int(pair.value)) + mean);
        }
        const i64 value = BY_CLASS ? i64(pair.value) * pair.weight : pair.value;
        const double size = excess_of(value, pair.weight, mean) * unit;
        return size * size;
    }

    DEVICE void add(Pair pair, Squares& sum) const {
        if (CRITERION == NEWTON) {
            const i64 exact = i64(pair.value) * pair.value;
            sum.whole += exact >> LOW_BITS;
            sum.fraction += exact & ((1ll << LOW_BITS) - 1);
            return;
        }
        const double own = lesser(greater(square(pair), 0.0), 0x1p62);
        sum.whole += i64(own);
        sum.fraction += i64((own - double(i64(own))) * scale);
    }
};

// The gain that noise would give one fixed cut, times `noise_factor`.
DEVICE double noise_of(const SplitParams& params, const NodeStats& node, Squares squares) {
    double total;
    if (CRITERION == NEWTON) {
        total = double(squares.whole) * double(1ll << LOW_BITS) + double(squares.fraction);
        total -= double(node.value) * double(node.value) / at_least_one(node.rows);
    } else {
        const double unit = deviation_unit(node.weight);
        total = (double(squares.whole) + double(squares.fraction) / fraction_scale(node.rows)) /
                (unit * unit);
    }
    const double noise =
        total / at_least_one(node.weight) * double(node.rows) / at_least_one(node.rows - 1);
    return greater(noise * params.noise_factor, LEAST_NOISE);
}

// The terms of one category of a node, for one of its sums.
struct CategoryTerms {
    double key;
    i64 spread;
    i64 expected;

    DEVICE CategoryTerms(const SplitParams& params, const NodeStats& node, i64 node_value,
                         i64 weight, i64 value) {
        const double prior =
            params.category_smoothing * at_least_one(node.weight) / at_least_one(node.rows);
        const double inverse_weight = 1.0 / at_least_one(node.weight);
        const double excess = excess_of(value, weight, double(node_value) * inverse_weight);
        const double own = at_least_one(weight);
        key = excess / (own + prior);
        spread = i64(lesser(excess * key * (1.0 / node.noise), MAX_SPREAD) * FIXED_POINT);
        expected =
            i64(own * greater(1.0 - own * inverse_weight, 0.0) / (own + prior) * FIXED_POINT);
    }
};

// The share of its gain that a cut in the order of the categories' means keeps.
DEVICE double kept_share(const NodeStats& node, double spread, i64 expected, int n_categories) {
    const double reliable = spread > double(expected) ? 1.0 - double(expected) / spread : 0.0;
    if (CRITERION != NEWTON) return n_categories > 2 ? reliable : 0.0;
    const double n = double(n_categories);
    return greater(reliable * reliable, node.is_root ? ROOT_SHARE / (n * n) : 0.0);
}

// Categories are sorted by this level of their keys, and then by their codes.
DEVICE int level_of(double key, double low, double high, int n_categories) {
    const int n_levels = lesser(LEVELS_PER_CATEGORY * n_categories, MAX_LEVELS);
    return int((key - low) * (high > low ? double(n_levels - 1) / (high - low) : 0.0));
}
