// Partitions the nodes of a level that the host has planned. A block takes one tile.
#include "partition.cuh"

struct Tests {
    const Split* splits;  // [nodes]
    const u32* sets;      // [nodes, set_words]
    i64* filled;          // [nodes, 2], zero at first
};

KERNEL partition_nodes(BinnedView table, RowBuffers buffers, Tiles tiles, Tests tests) {
    __shared__ i64 block_counts[64];
    const Tile tile = find_tile(tiles, buffers, blockIdx.x);
    const i64 i = tile.node;
    partition_tile(table, buffers, tiles.nodes[i], tile, tests.splits[i],
                   tests.sets + i * table.set_words, tests.filled + 2 * i, block_counts);
}
