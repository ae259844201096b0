// The types and arguments that all growth kernels share. These kernels are compiled for the types
// BIN and ROW_STAT, and for one CRITERION, whose StatsLayout gives BY_CLASS and REGRESSION.
// views.py declares the same argument structs.
#pragma once
#include "rules/arithmetic.cuh"
#include "threads.cuh"

// Only the kernels that search for splits are compiled for Constraints.limits_values as well.
#ifndef LIMITS_VALUES
#define LIMITS_VALUES 0
#endif

// Their search of categories takes long to compile, so a table of numbers has a variant without it.
#ifndef HAS_CATEGORIES
#define HAS_CATEGORIES 1
#endif

using Bin = BIN;
using RowStat = ROW_STAT;

// Whether every sum over a tree's rows fits 32 bits, as int32 class weights do.
constexpr bool INT32_SUMS = sizeof(RowStat) == 4 && (BY_CLASS || CRITERION == TWO_CLASS_GINI);

// The narrowest type that holds any sum of a tree's statistics.
template <bool> struct SumType {
    using type = i64;
};
template <> struct SumType<true> {
    using type = int;
};
using Sum = SumType<INT32_SUMS>::type;

// The statistics of one row. Under BY_CLASS, its value is its class.
struct alignas(2 * sizeof(RowStat)) Pair {
    RowStat weight;
    RowStat value;
};

// Two buffers of rows, end to end. The rows of a node are in buffer `depth % 2`.
struct RowBuffers {
    u32* row_indices;  // [2 * size]
    Pair* row_stats;   // [2 * size]
    i64 size;

    DEVICE i64 buffer(int depth) const { return depth & 1 ? size : 0; }
};

struct BinnedView {
    const Bin* by_row;          // [n_rows, row_length]
    const Bin* by_column;       // [features, n_rows]
    const int* n_bins;          // [features]
    const bool* categorical;    // [features]
    const double* bin_centres;  // [features, n_centres]; only for random cuts
    const int* candidates;      // [trees, n_candidates]
    const double* targets;      // [n_rows]; only in regression
    i64 n_rows;
    int row_length;
    int histogram_length;
    int n_centres;
    int n_candidates;
    int set_words;

    DEVICE bool is_categorical(int feature) const { return HAS_CATEGORIES && categorical[feature]; }

    DEVICE int candidate(int tree, int index) const {
        return candidates[i64(tree) * n_candidates + index];
    }
};

struct SplitParams {
    const signed char* monotonic;  // [features], or null
    double category_smoothing;
    double noise_factor;
    int max_exhaustive;   // 0 if no column has more categories
    int n_tree_features;  // 0 for all
    int stats_width;
    int max_depth;
    int min_samples_split;
    int min_samples_leaf;
    int max_features;
    bool shuffle_features;
    bool random_cuts;
    bool missing_follows_count;
    bool is_signed;

    DEVICE int width() const { return BY_CLASS ? stats_width : 3; }

    DEVICE bool corrects_gains() const { return HAS_CATEGORIES && max_exhaustive; }
};

DEVICE int feature_batch_size(const BinnedView& table, const SplitParams& params, int first_turn) {
    return lesser(params.max_features, table.n_candidates - first_turn);
}

// The number of sums in a slot of the pool of histograms.
DEVICE i64 slot_size(const BinnedView& table, const SplitParams& params) {
    return i64(params.max_features) * table.histogram_length * params.width();
}

// The nodes of a level, each cut into tiles of nearly equal size.
struct Tiles {
    const Node* nodes;  // [n_nodes]
    const int* firsts;  // [n_nodes + 1]: each node's first tile
    int n_nodes;
};

struct Tile {
    int node;
    i64 first;  // the position of its first row, counted through both buffers
    int size;
};

// The last of n ascending numbers that is at most `x`. The first of them must be.
template <class T> DEVICE int last_up_to(const T* numbers, int n, T x) {
    int at = 0;
    for (; n > 1; n -= n >> 1)
        if (numbers[at + (n >> 1)] <= x) at += n >> 1;
    return at;
}

DEVICE Tile find_tile(const Tiles& tiles, const RowBuffers& buffers, int index) {
    const int at = last_up_to(tiles.firsts, tiles.n_nodes, index);
    const Node& node = tiles.nodes[at];
    const u32 n_tiles = tiles.firsts[at + 1] - tiles.firsts[at];
    const u32 size = u32(node.stop - node.start);
    const u32 each = (size + n_tiles - 1) / n_tiles;
    const u32 skipped = lesser(size, each * (index - tiles.firsts[at]));
    const i64 first = buffers.buffer(node.depth) + node.start + skipped;
    return {at, first, int(lesser(each, size - skipped))};
}
