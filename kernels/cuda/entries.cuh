// What every growth kernel shares. They are compiled for the types BIN and STATISTIC, and for one
// CRITERION. The structs that are arguments have their twins in entries.py.
#pragma once
#include "arithmetic.cuh"
#include "threads.cuh"

using Bin = BIN;
using Statistic = STATISTIC;

constexpr bool PAIRED = CRITERION >= TWO_CLASS_GINI;  // a cell is (rows, weight, value)
constexpr bool NARROW = sizeof(Statistic) == 4 && CRITERION <= TWO_CLASS_GINI;

// The narrowest type that holds any sum of a tree's statistics.
template <bool> struct SumType { using type = i64; };
template <> struct SumType<true> { using type = int; };
using Sum = SumType<NARROW>::type;

struct alignas(2 * sizeof(Statistic)) Pair {
    Statistic weight, value;
};

// Two buffers, end to end. A node's entries are in the one that its depth's parity names.
struct Entries {
    u32* rows;         // [2 * size]
    Pair* statistics;  // [2 * size]
    i64 size;

    DEVICE i64 buffer(int depth) const { return depth & 1 ? size : 0; }
};

struct Table {
    const Bin* by_row;        // [n_rows, row_length]
    const Bin* by_column;     // [features, n_rows]
    const int* n_bins;        // [features]
    const bool* categorical;  // [features]
    const double* centres;    // [features, n_centres]; only for random cuts
    const int* candidates;    // [trees, n_candidates]
    const double* targets;    // [n_rows]; only under SQUARED_ERROR
    i64 n_rows;
    int row_length, n_cells, n_centres, n_candidates, set_words;

    DEVICE int candidate(int tree, int index) const {
        return candidates[i64(tree) * n_candidates + index];
    }
};

struct Rules {
    int cell_width, max_depth, min_rows_split, min_rows_leaf, n_drawn;
    bool shuffled, random_cuts, heavier_by_rows;

    DEVICE int width() const { return PAIRED ? 3 : cell_width; }
};

// Which of its tree's candidate features a node puts at `rank`. Lower ranks win ties.
DEVICE int ranked(const Table& table, const Rules& rules, u64 key, int rank) {
    if (!rules.shuffled) return rank;
    return permute(random_bits(key, FEATURE_ORDER), rank, table.n_candidates);
}

DEVICE int lot_size(const Table& table, const Rules& rules, int first_rank) {
    return lesser(rules.n_drawn, table.n_candidates - first_rank);
}

// A split, ready to test bins. `members` is read only if its feature is categorical.
struct Test {
    const u32* members;
    int low, also_left;

    DEVICE Test(const Table& table, const Split& split, const u32* set)
        : members(table.categorical[split.feature] ? set : nullptr),
          low(split.low),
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

DEVICE Tile find_tile(const Tiles& tiles, const Entries& entries, int index) {
    int at = 0;
    for (int n = tiles.n_nodes; n > 1; n -= n >> 1)
        if (tiles.firsts[at + (n >> 1)] <= index) at += n >> 1;
    const Node& node = tiles.nodes[at];
    const u32 n_tiles = tiles.firsts[at + 1] - tiles.firsts[at], size = u32(node.stop - node.start);
    const u32 each = (size + n_tiles - 1) / n_tiles;
    const u32 skipped = lesser(size, each * (index - tiles.firsts[at]));
    const i64 first = entries.buffer(node.depth) + node.start + skipped;
    return {at, first, int(lesser(each, size - skipped))};
}
