// The output of the subtree kernels. Splits and leaves take the next free index, in any order.
#pragma once
#include "../search/scores.cuh"

// A node of up to 32 rows, left for warp_subtree.cu to finish.
struct WarpSubtree {
    int* link;  // where to write the index of its split, or ~index of its leaf
    u64 key;
    i64 first;  // the position of its first row, counted through both buffers
    int size;
    int depth;
    int root;
};

#pragma from gputree.kernels.cuda.subtree.grow import N_SPLITS, N_LEAVES, N_WARP_SUBTREES
#pragma from gputree.kernels.cuda.subtree.grow import N_ROOTS_TAKEN, N_COUNTS

struct RawTrees {
    const Node* roots;           // [n_roots]
    int* counts;                 // [N_COUNTS], then each root's reference
    Split* splits;               // [capacity]
    u32* sets;                   // [capacity, set_words], zero at first
    i64* leaves;                 // [capacity, width], zero at first
    double* targets;             // [capacity]; only in regression
    WarpSubtree* warp_subtrees;  // [capacity]
    int n_roots;
    int spare;  // elements at the start of each array that stay unused
    int shift;  // added to an index, to give the one that the host will use

    DEVICE u32* set(const BinnedView& table, int at) const {
        return sets + i64(at) * table.set_words;
    }

    DEVICE int add_split(const Split& split, int* link) const {
        const int at = spare + atomicAdd(counts + N_SPLITS, 1);
        splits[at] = split;
        *link = at + shift;
        return at;
    }

    // Class weights are left for the caller to fill in.
    DEVICE int add_leaf(const SplitParams& params, const NodeStats& leaf, double target,
                        int* link) const {
        const int at = spare + atomicAdd(counts + N_LEAVES, 1);
        i64* bin_stats = leaves + i64(at) * params.width();
        bin_stats[COUNT] = leaf.rows;
        if (!BY_CLASS) {
            bin_stats[WEIGHT] = leaf.weight;
            bin_stats[VALUE] = leaf.value;
        }
        if (REGRESSION) targets[at] = target;
        *link = ~(at + shift);
        return at;
    }
};
