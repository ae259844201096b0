// Builds the histograms of a level that the host has planned.
#include "histogram.cuh"

// A block takes one tile and one group of features.
KERNEL __launch_bounds__(1024, 1)
    build_histograms(BinnedView table, SplitParams params, RowBuffers buffers, Tiles tiles,
                     FeatureGroups groups, i64* pool) {
    extern __shared__ u32 shared_words[];
    const Tile tile = find_tile(tiles, buffers, blockIdx.x / groups.n_groups);
    add_tile(table, params, buffers, tiles.nodes[tile.node], tile, groups,
             blockIdx.x % groups.n_groups, pool, shared_words);
}

// In these two kernels blockIdx.x is the node, and the blocks along y share the sums of its slot.

KERNEL clear_slots(const Node* nodes, i64 slot_size, i64* pool) {
    i64* slot = pool + nodes[blockIdx.x].slot * slot_size;
    for (i64 i = blockIdx.y * blockDim.x + threadIdx.x; i < slot_size; i += gridDim.y * blockDim.x)
        slot[i] = 0;
}

KERNEL subtract_slots(const Node* nodes, i64 slot_size, i64* pool) {
    const Node& node = nodes[blockIdx.x];
    if (node.sibling_slot < 0) return;
    const i64* child = pool + node.slot * slot_size;
    i64* parent = pool + node.sibling_slot * slot_size;
    for (i64 i = blockIdx.y * blockDim.x + threadIdx.x; i < slot_size; i += gridDim.y * blockDim.x)
        parent[i] -= child[i];
}
