// Sending the entries of a level's nodes to their children.
//
// A block takes a tile of up to ENTRIES_EACH entries a thread, tests them in registers, claims
// room in both children, and moves them there. The left child fills the node's range from its
// start and the right one from its end. Neighbours in a tile stay neighbours in their child.
#include "entries.cuh"

struct Tests {
    const Split* splits;  // [nodes]
    const u32* sets;      // [nodes, set_words]
    i64* filled;          // [nodes, 2], zero at first: the entries promised to each child
};

KERNEL partition_nodes(Table table, Entries entries, Tiles tiles, Tests tests) {
    __shared__ i64 boards[2][32];
    const Tile tile = find_tile(tiles, entries, blockIdx.x);
    const Node& node = tiles.nodes[tile.node];
    const Split& split = tests.splits[tile.node];
    const Test test(table, split, tests.sets + i64(tile.node) * table.set_words);
    const Bin* column = table.by_column + split.feature * table.n_rows;
    const int skipped = warp() * 32 * ENTRIES_EACH;
    const int n = greater(0, lesser(32 * ENTRIES_EACH, tile.size - skipped));  // for this warp
    const i64 source = tile.first + skipped + lane();

    u32 rows[ENTRIES_EACH], lefts[ENTRIES_EACH];
    int bins[ENTRIES_EACH], n_left = 0;
    Pair pairs[ENTRIES_EACH];
#pragma unroll
    for (int u = 0; u < ENTRIES_EACH; ++u) {
        const bool inside = 32 * u + lane() < n;
        rows[u] = inside ? entries.rows[source + 32 * u] : 0;
        pairs[u] = inside ? entries.statistics[source + 32 * u] : Pair{};
        bins[u] = column[rows[u]];
    }
#pragma unroll
    for (int u = 0; u < ENTRIES_EACH; ++u) {
        lefts[u] = warp_ballot(32 * u + lane() < n && test.goes_left(bins[u]));
        n_left += __popc(lefts[u]);
    }

    i64* filled = tests.filled + 2 * i64(tile.node);
    const i64 target = entries.buffer(node.depth + 1);
    i64 left = target + node.start + block_claim(filled, n_left, boards[0]);
    i64 right = target + node.stop - 1 - block_claim(filled + 1, n - n_left, boards[1]);
#pragma unroll
    for (int u = 0; u < ENTRIES_EACH; ++u) {
        const int before = __popc(lefts[u] & lanes_before());
        const i64 at = lefts[u] >> lane() & 1 ? left + before : right - (lane() - before);
        if (32 * u + lane() < n) {
            entries.rows[at] = rows[u];
            entries.statistics[at] = pairs[u];
        }
        left += __popc(lefts[u]);
        right -= 32 - __popc(lefts[u]);
    }
}
