// Fills the first row buffer with the sampled rows of each tree, and sums them. A block takes a
// tile of one tree's rows.
#include "init_roots.cuh"

struct RootInputs {
    const Pair* row_stats;     // [1 or trees, n_rows]
    const u32* sample_counts;  // [trees, n_rows], or null
    i64* totals;               // [trees, width], zero at first
    i64 n_rows;
    i64 tree_step;  // from one tree's row_stats to the next: 0 or n_rows
    int n_tiles;
    int width;
};

KERNEL init_roots(RootInputs inputs, RowBuffers buffers) {
    __shared__ RootScratch scratch;
    const i64 tree = blockIdx.x / inputs.n_tiles;
    const RootTile tile = {tree, blockIdx.x % inputs.n_tiles, inputs.n_rows, inputs.width};
    fill_root(tile, buffers, inputs.totals, scratch, [&](i64 row) -> Pair {
        const Pair pair = inputs.row_stats[tree * inputs.tree_step + row];
        const RowStat count =
            inputs.sample_counts ? inputs.sample_counts[tree * inputs.n_rows + row] : 1;
        return {pair.weight * count, BY_CLASS ? pair.value : pair.value * count};
    });
}
