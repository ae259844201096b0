// Fills the first row buffer with the sampled rows of each tree, and sums them.
//
// A block takes a tile of one tree's rows, and a thread takes ROWS_PER_THREAD of them. The block
// drops the rows of no weight, reserves room for the others in the tree's range of the buffer, and
// adds their statistics to the root's totals.
#include "views.cuh"

// A block keeps this many sums in shared memory. Further classes go straight to global memory.
constexpr int SHARED_SUMS = 256;

struct TreeInputs {
    const Pair* row_stats;     // [1 or trees, n_rows]
    const u32* sample_counts;  // [trees, n_rows], or null
    i64* totals;               // [trees, width], zero at first
    i64 n_rows;
    i64 tree_step;  // from one tree's row_stats to the next: 0 or n_rows
    int n_tiles;
    int width;
};

KERNEL init_roots(TreeInputs inputs, RowBuffers buffers) {
    __shared__ i64 block_counts[32];
    __shared__ i64 sums[SHARED_SUMS];
    const i64 tree = blockIdx.x / inputs.n_tiles;
    const i64 tile = blockIdx.x % inputs.n_tiles;
    const i64 first_row = (tile * blockDim.x + 32 * warp()) * ROWS_PER_THREAD + lane();
    const int n_sums = lesser(inputs.width, SHARED_SUMS);
    i64* total = inputs.totals + tree * inputs.width;
    for (int k = threadIdx.x; k < n_sums; k += blockDim.x) sums[k] = 0;

    Pair pairs[ROWS_PER_THREAD];
    int n_kept = 0;
#pragma unroll
    for (int u = 0; u < ROWS_PER_THREAD; ++u) {
        const i64 row = first_row + 32 * u;
        pairs[u] = {};
        if (row < inputs.n_rows) {
            const Pair pair = inputs.row_stats[tree * inputs.tree_step + row];
            const RowStat count =
                inputs.sample_counts ? inputs.sample_counts[tree * inputs.n_rows + row] : 1;
            pairs[u] = {pair.weight * count, BY_CLASS ? pair.value : pair.value * count};
        }
        n_kept += pairs[u].weight > 0;
    }

    i64 next = tree * inputs.n_rows + block_claim(total + COUNT, warp_sum(n_kept), block_counts);
    i64 weight = 0;
    i64 value = 0;
#pragma unroll
    for (int u = 0; u < ROWS_PER_THREAD; ++u) {
        const Pair pair = pairs[u];
        const u32 kept = warp_ballot(pair.weight > 0);
        const i64 at = next + __popc(kept & lanes_before());
        next += __popc(kept);
        if (pair.weight <= 0) continue;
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
