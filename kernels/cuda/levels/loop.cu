// Three of the four kernels of a level that the device plans itself; see node_table.cuh. Their
// grids are fixed, and each block or warp loops over its share of a list.
#include "histogram.cuh"
#include "../rules/node_table.cuh"
#include "partition.cuh"

constexpr int MIN_GROUP_SIZE = 4;  // features; a smaller group would use too little of each sector

// A block partitions one tile at a time. The grid also clears the slots that are built next.
KERNEL partition_level(BinnedView table, SplitParams params, RowBuffers buffers, Levels levels) {
    __shared__ i64 block_counts[64];
    const WorkList& list = levels.to_partition;
    const int n_nodes = list.n_nodes();
    const i64 n_tiles = list.total_work();
    for (i64 task = blockIdx.x; task < n_tiles; task += gridDim.x) {
        const int i = last_up_to(list.firsts, n_nodes, task);
        TableNode& parent = levels.at(list.ids[i]);
        const i64 skipped = (task - list.firsts[i]) * levels.partition_tile_rows;
        const Tile tile = {i, buffers.buffer(parent.node.depth) + parent.node.start + skipped,
                           int(lesser<i64>(levels.partition_tile_rows, parent.n_rows() - skipped))};
        partition_tile(table, buffers, parent.node, tile, parent.split, parent.set(params.width()),
                       parent.filled, block_counts);
    }

    // A warp clears one feature's histogram at a time.
    const int n_sums = table.histogram_length * params.width();
    const i64 n_histograms = i64(levels.to_build.n_nodes()) * params.max_features;
    for (i64 task = grid_warp(); task < n_histograms; task += grid_warps()) {
        const i64 slot = levels.at(levels.to_build.ids[task / params.max_features]).node.slot;
        i64* sums =
            levels.pool + (slot * params.max_features + task % params.max_features) * n_sums;
        for (int i = lane(); i < n_sums; i += 32) sums[i] = 0;
    }
}

// A level with too few rows to occupy the grid is cut into smaller groups of features as well.
DEVICE FeatureGroups groups_for_level(FeatureGroups groups, int n_features, i64 n_parts) {
    while (groups.group_size >= 2 * MIN_GROUP_SIZE && 2 * n_parts * groups.n_groups <= gridDim.x) {
        groups.group_size = (groups.group_size + 7) / 8 * 4;  // half, up to a multiple of 4
        groups.n_groups = (n_features + groups.group_size - 1) / groups.group_size;
    }
    return groups;
}

// The rows of all the nodes to build are laid end to end, and cut into equal parts. A task is one
// part and one group of features, and has a tile for each node that the part overlaps. A block
// keeps its place among its tasks in shared memory, which leaves the registers to `add_tile`.
struct TileCursor {
    FeatureGroups groups;
    Tile tile;  // its node is a position in the list, or -1 before a task's first tile
    i64 task;
    int part_size;
    int group;
    int id;  // of the tile's node; -1 once there are no more tiles

    DEVICE void start(const WorkList& list, const FeatureGroups& widest, int n_features,
                      int min_part) {
        const i64 total = list.total_work();
        groups = groups_for_level(widest, n_features, (total + min_part - 1) / min_part);
        const int max_parts = greater(1, int(gridDim.x) / groups.n_groups);
        const i64 even_part = (total + max_parts - 1) / max_parts;
        part_size = int(lesser<i64>(greater<i64>(even_part, min_part), MAX_TILE_ROWS));
        task = blockIdx.x;
        tile.node = -1;
    }

    DEVICE void advance(const Levels& levels, const RowBuffers& buffers) {
        const WorkList& list = levels.to_build;
        id = -1;
        for (;; task += gridDim.x, tile.node = -1) {
            const i64 part = task / groups.n_groups * part_size;
            if (part >= list.total_work()) return;
            const int i =
                tile.node < 0 ? last_up_to(list.firsts, list.n_nodes(), part) : tile.node + 1;
            if (i == list.n_nodes()) continue;
            const i64 skipped = part - list.firsts[i] - levels.node_cost;  // may be negative
            if (skipped + part_size <= 0) continue;

            id = list.ids[i];
            const TableNode& built = levels.at(id);
            const i64 first = greater<i64>(skipped, 0);
            const i64 stop = lesser(skipped + part_size, built.n_rows());
            tile = {i, buffers.buffer(built.node.depth) + built.node.start + first,
                    int(stop - first)};
            group = int(task % groups.n_groups);
            groups.first_turn = built.first_turn;
            return;
        }
    }
};

// A block adds one tile at a time, from parts of at least `min_part` rows. In regression the blocks
// first find which of the nodes to search have only one target. If some gains are corrected for
// noise, the warps first sum the squares of the new nodes.
KERNEL __launch_bounds__(1024, 1)
    histogram_level(BinnedView table, SplitParams params, RowBuffers buffers, Levels levels,
                    FeatureGroups widest, int min_part) {
    extern __shared__ u32 shared_words[];
    __shared__ TileCursor cursor;
    const int n_to_search = levels.counts->n_to_search;
    if (grid_thread() == 0) levels.counts->n_to_score = n_to_search;
    if (n_to_search == 0) return;
    for (int i = blockIdx.x; REGRESSION && i < n_to_search; i += gridDim.x) {
        TableNode& searched = levels.at(levels.to_search[i]);
        const double target = uniform_target(table, buffers, searched.node);
        if (threadIdx.x == 0) searched.target = target;
    }
    const int n_parts = params.corrects_gains() ? parts_per_node(n_to_search) : 0;
    for (int task = int(grid_warp()); task < n_to_search * n_parts; task += int(grid_warps())) {
        TableNode& searched = levels.at(levels.to_search[task / n_parts]);
        if (searched.first_turn == 0)
            add_squares(params, buffers, searched.node, searched.totals(), task % n_parts, n_parts,
                        &searched.node.squares);
    }

    if (threadIdx.x == 0) cursor.start(levels.to_build, widest, params.max_features, min_part);
    while (true) {
        if (threadIdx.x == 0) cursor.advance(levels, buffers);
        __syncthreads();
        if (cursor.id < 0) return;
        add_tile(table, params, buffers, levels.at(cursor.id).node, cursor.tile, cursor.groups,
                 cursor.group, levels.pool, shared_words);
        __syncthreads();
    }
}

// A warp takes one feature of one node. It subtracts the sibling's histogram if the node's slot
// holds its parent's, scans the result, and records the best split on that feature.
KERNEL score_level(BinnedView table, SplitParams params, Levels levels, ScratchLayout layout) {
    extern __shared__ double shared_scratch[];
    if (grid_thread() == 0) {
        *levels.to_partition.size = 0;
        *levels.to_build.size = 0;
        levels.counts->n_to_search = 0;
    }
    const ScanScratch scratch = layout.memory
                                    ? layout.at(layout.memory, grid_warp())
                                    : layout.at(reinterpret_cast<u8*>(shared_scratch), warp());
    const i64 n_tasks = i64(levels.counts->n_to_score) * params.max_features;
    for (i64 task = grid_warp(); task < n_tasks; task += grid_warps()) {
        TableNode& searched = levels.at(levels.to_search[task / params.max_features]);
        const Node& node = searched.node;
        const int j = int(task % params.max_features);
        if (j >= feature_batch_size(table, params, searched.first_turn)) continue;
        const Candidate candidate(table, params, node, searched.first_turn, j);
        i64* histogram = levels.pool + node.slot * slot_size(table, params) + candidate.offset;
        if (searched.smaller_slot >= 0) {
            const i64* smaller =
                histogram + (searched.smaller_slot - node.slot) * slot_size(table, params);
            const int n_sums = (table.n_bins[candidate.feature] + 1) * params.width();
            for (int i = lane(); i < n_sums; i += 32) histogram[i] -= smaller[i];
        }

        const NodeStats stats = describe_node(params, node, searched.totals(), scratch);
        Scan<i64> scan = {table, params, stats, scratch, histogram, candidate.feature};
        const u64 root_key = levels.at(node.tree, 0).node.key;
        const bool may_use =
            CRITERION != NEWTON ||
            is_tree_feature(params, root_key, candidate.feature, table.n_candidates);
        const Cut cut = may_use ? scan.search(node.key) : Cut{};
        const double gain = gain_of(stats, cut.score);
        const i64 at = i64(node.slot) * params.max_features + j;
        if (lane() == 0) levels.scores[at] = cut.score;
        if (gain < 0)
            levels.candidate(at).write_none();
        else
            levels.candidate(at).write(scan, cut, gain);
    }
}

// After the last level of regression trees, finds the target that each leaf's rows share. The
// blocks along x take a tree, and those along y share its leaves.
KERNEL find_leaf_targets(BinnedView table, RowBuffers buffers, Levels levels) {
    for (int i = blockIdx.y; i < levels.trees[blockIdx.x].n_nodes; i += gridDim.y) {
        TableNode& leaf = levels.at(blockIdx.x, i);
        if (leaf.state != FINISHED) continue;
        const double target =
            leaf.n_rows() ? uniform_target(table, buffers, leaf.node) : not_a_number();
        if (threadIdx.x == 0) leaf.target = target;
    }
}
