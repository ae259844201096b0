// Puts the rows of a tree into the first row buffer, and sums them.
//
// A block takes a tile of one tree's rows, and a thread takes ROWS_PER_THREAD of them. The block
// drops the rows of no weight, reserves room for the others in the tree's range of the buffer, and
// adds their statistics to the root's totals.
#pragma once
#include "../views.cuh"

// A block keeps this many sums in shared memory. Further classes go straight to global memory.
constexpr int SHARED_SUMS = 256;

// A block's shared memory.
struct RootScratch {
    i64 block_counts[32];
    i64 sums[SHARED_SUMS];
};

struct RootTile {
    i64 tree;
    i64 index;   // among the tree's tiles
    i64 n_rows;  // of the table
    int width;
};

// `stats_of(row)` gives a row's Pair. `totals` [trees, width] is zero before the first tile.
template <class StatsOf> DEVICE void fill_root(const RootTile& tile, const RowBuffers& buffers,
                                               i64* totals, RootScratch& scratch,
                                               StatsOf stats_of) {
    const i64 first_row = (tile.index * blockDim.x + 32 * warp()) * ROWS_PER_THREAD + lane();
    const int n_sums = lesser(tile.width, SHARED_SUMS);
    i64* total = totals + tile.tree * tile.width;
    i64* sums = scratch.sums;
    for (int k = threadIdx.x; k < n_sums; k += blockDim.x) sums[k] = 0;

    Pair pairs[ROWS_PER_THREAD];
    int n_kept = 0;
#pragma unroll
    for (int u = 0; u < ROWS_PER_THREAD; ++u) {
        const i64 row = first_row + 32 * u;
        pairs[u] = row < tile.n_rows ? stats_of(row) : Pair{};
        n_kept += pairs[u].weight != 0;
    }

    i64 next = tile.tree * tile.n_rows +
               block_claim(total + COUNT, warp_sum(n_kept), scratch.block_counts);
    i64 weight = 0;
    i64 value = 0;
#pragma unroll
    for (int u = 0; u < ROWS_PER_THREAD; ++u) {
        const Pair pair = pairs[u];
        const u32 kept = warp_ballot(pair.weight != 0);
        const i64 at = next + __popc(kept & lanes_before());
        next += __popc(kept);
        if (pair.weight == 0) continue;
        buffers.row_indices[at] = u32(first_row + 32 * u);
        buffers.row_stats[at] = pair;
        if (!BY_CLASS) {
            weight += pair.weight;
            value += pair.value;
        } else if (1 + pair.value < SHARED_SUMS) {
            add_shared(sums + 1 + pair.value, pair.weight);
        } else {
            add_global(total + 1 + pair.value, pair.weight);
        }
    }
    if (!BY_CLASS) {
        weight = warp_sum(weight);
        value = warp_sum(value);
        if (lane() == 0) {
            add_shared(sums + WEIGHT, weight);
            add_shared(sums + VALUE, value);
        }
    }
    __syncthreads();
    for (int k = threadIdx.x; k < n_sums; k += blockDim.x) add_global(total + k, sums[k]);
}
