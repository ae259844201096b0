// Where finished subtrees go. Splits and leaves take the next free place, in any order.
#pragma once
#include "scores.cuh"

// A node of up to 32 entries, left for warp_subtree.cu to finish.
struct WarpSubtree {
    int* link;  // where its reference belongs
    u64 key;
    i64 first;  // entry, counting through both buffers
    int size, depth, root;
};

enum { N_SPLITS, N_LEAVES, N_WARP_SUBTREES, N_ROOTS_TAKEN, N_COUNTS };

struct RawTrees {
    const Node* roots;  // [n_roots]
    int* counts;        // [N_COUNTS], then each root's reference
    Split* splits;      // [room]
    u32* sets;          // [room, set_words], zero at first
    i64* leaves;        // [room, width], zero at first
    double* targets;    // [room]; only under SQUARED_ERROR
    WarpSubtree* warp_subtrees;        // [room]
    int n_roots;
    int spare;  // places at the start that stay unused
    int shift;  // from a place to the reference that the host will use for it

    DEVICE u32* set(const BinnedView& table, int at) const { return sets + i64(at) * table.set_words; }

    DEVICE int add_split(const Split& split, int* link) const {
        const int at = spare + atomicAdd(counts + N_SPLITS, 1);
        splits[at] = split;
        *link = at + shift;
        return at;
    }

    // Class weights are left for the caller to fill in.
    DEVICE int add_leaf(const SplitParams& params, const NodeStats& leaf, double target, int* link) const {
        const int at = spare + atomicAdd(counts + N_LEAVES, 1);
        i64* bin_stats = leaves + i64(at) * params.width();
        bin_stats[COUNT] = leaf.rows;
        if (PAIRED) {
            bin_stats[WEIGHT] = leaf.weight;
            bin_stats[VALUE] = leaf.value;
        }
        if (CRITERION == SQUARED_ERROR) targets[at] = target;
        *link = ~(at + shift);
        return at;
    }
};
