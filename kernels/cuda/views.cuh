// What every growth kernel shares. They are compiled for the types BIN and ROW_STAT, and for one
// CRITERION. The structs that are arguments have their twins in views.py.
#pragma once
#include "arithmetic.cuh"
#include "threads.cuh"

using Bin = BIN;
using RowStat = ROW_STAT;

constexpr bool PAIRED = CRITERION >= TWO_CLASS_GINI;  // a cell is (rows, weight, value)
constexpr bool NARROW = sizeof(RowStat) == 4 && CRITERION <= TWO_CLASS_GINI;

// The narrowest type that holds any sum of a tree's statistics.
template <bool> struct SumType { using type = i64; };
template <> struct SumType<true> { using type = int; };
using Sum = SumType<NARROW>::type;

struct alignas(2 * sizeof(RowStat)) Pair {
    RowStat weight, value;
};

// Two buffers, end to end. A node's entries are in the one that its depth's parity names.
struct RowBuffers {
    u32* row_indices;  // [2 * size]
    Pair* row_stats;  // [2 * size]
    i64 size;

    DEVICE i64 buffer(int depth) const { return depth & 1 ? size : 0; }
};

struct BinnedView {
    const Bin* by_row;        // [n_rows, row_length]
    const Bin* by_column;     // [features, n_rows]
    const int* n_bins;        // [features]
    const bool* categorical;  // [features]
    const double* bin_centres;    // [features, n_centres]; only for random cuts
    const int* candidates;    // [trees, n_candidates]
    const double* targets;    // [n_rows]; only under SQUARED_ERROR
    i64 n_rows;
    int row_length, histogram_length, n_centres, n_candidates, set_words;

    DEVICE int candidate(int tree, int index) const {
        return candidates[i64(tree) * n_candidates + index];
    }
};

struct SplitParams {
    int stats_width, max_depth, min_samples_split, min_samples_leaf, max_features;
    bool shuffle_features, random_cuts, missing_follows_count;

    DEVICE int width() const { return PAIRED ? 3 : stats_width; }
};

// Which of its tree's candidate features a node puts at `rank`. Lower ranks win ties.
DEVICE int ranked(const BinnedView& table, const SplitParams& params, u64 key, int rank) {
    if (!params.shuffle_features) return rank;
    return permute(random_bits(key, FEATURE_ORDER), rank, table.n_candidates);
}

DEVICE int feature_batch_size(const BinnedView& table, const SplitParams& params, int first_rank) {
    return lesser(params.max_features, table.n_candidates - first_rank);
}

// A split, ready to test bins. `members` is read only if its feature is categorical.
struct Test {
    const u32* members;
    int low, also_left;

    DEVICE Test(const BinnedView& table, const Split& split, const u32* set)
        : members(table.categorical[split.feature] ? set : nullptr),
          low(split.threshold_bin),
          also_left(split.missing_left ? table.n_bins[split.feature] : -1) {}

    DEVICE bool goes_left(int bin) const {
        return members ? members[bin >> 5] >> (bin & 31) & 1 : bin <= low || bin == also_left;
    }
};

// The nodes of a level, each cut into tiles of nearly equal size.
struct Tiles {
    const Node* nodes;  // [n_nodes]
    const int* firsts;  // [n_nodes + 1]: each node's first tile
    int n_nodes;
};

struct Tile {
    int node;
    i64 first;  // entry, counting through both buffers
    int size;
};

DEVICE Tile find_tile(const Tiles& tiles, const RowBuffers& row_buffers, int index) {
    int at = 0;
    for (int n = tiles.n_nodes; n > 1; n -= n >> 1)
        if (tiles.firsts[at + (n >> 1)] <= index) at += n >> 1;
    const Node& node = tiles.nodes[at];
    const u32 n_tiles = tiles.firsts[at + 1] - tiles.firsts[at], size = u32(node.stop - node.start);
    const u32 each = (size + n_tiles - 1) / n_tiles;
    const u32 skipped = lesser(size, each * (index - tiles.firsts[at]));
    const i64 first = row_buffers.buffer(node.depth) + node.start + skipped;
    return {at, first, int(lesser(each, size - skipped))};
}
