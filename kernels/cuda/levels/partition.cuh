// Moves the rows of a node to its children, in the other row buffer.
//
// A block takes a tile of one node, and a thread takes up to ROWS_PER_THREAD of its rows. The block
// tests them in registers, reserves room in both children, and moves them there. The left child
// fills the node's range from its start and the right one from its end. Neighbours in a tile stay
// neighbours in their child.
#pragma once
#include "../rules/splits.cuh"

// `filled` [2] counts the rows reserved in each child. `block_counts` [64] is in shared memory.
DEVICE void partition_tile(const BinnedView& table, const RowBuffers& buffers, const Node& node,
                           const Tile& tile, const Split& split, const u32* set, i64* filled,
                           i64* block_counts) {
    const SplitTest test(table, split, set);
    const Bin* column = table.by_column + split.feature * table.n_rows;
    const int skipped = warp() * 32 * ROWS_PER_THREAD;
    const int n = greater(0, lesser(32 * ROWS_PER_THREAD, tile.size - skipped));  // for this warp
    const i64 source = tile.first + skipped + lane();

    u32 rows[ROWS_PER_THREAD];
    u32 lefts[ROWS_PER_THREAD];
    int bins[ROWS_PER_THREAD];
    int n_left = 0;
    Pair pairs[ROWS_PER_THREAD];
#pragma unroll
    for (int u = 0; u < ROWS_PER_THREAD; ++u) {
        const bool inside = 32 * u + lane() < n;
        rows[u] = inside ? buffers.row_indices[source + 32 * u] : 0;
        pairs[u] = inside ? buffers.row_stats[source + 32 * u] : Pair{};
        bins[u] = column[rows[u]];
    }
#pragma unroll
    for (int u = 0; u < ROWS_PER_THREAD; ++u) {
        lefts[u] = warp_ballot(32 * u + lane() < n && test.goes_left(bins[u]));
        n_left += __popc(lefts[u]);
    }

    const i64 target = buffers.buffer(node.depth + 1);
    i64 left = target + node.start + block_claim(filled, n_left, block_counts);
    i64 right = target + node.stop - 1 - block_claim(filled + 1, n - n_left, block_counts + 32);
#pragma unroll
    for (int u = 0; u < ROWS_PER_THREAD; ++u) {
        const int before = __popc(lefts[u] & lanes_before());
        const i64 at = lefts[u] >> lane() & 1 ? left + before : right - (lane() - before);
        if (32 * u + lane() < n) {
            buffers.row_indices[at] = rows[u];
            buffers.row_stats[at] = pairs[u];
        }
        left += __popc(lefts[u]);
        right -= 32 - __popc(lefts[u]);
    }
}
