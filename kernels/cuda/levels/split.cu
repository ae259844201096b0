// Finds the best split of each node of a level that the host has planned.
//
// One kernel scores every feature of every node, a warp each. A second gives a warp to each node,
// which scans the winning feature again to describe its split. That costs less than describing all.
#include "split.cuh"

struct Level {
    const Node* nodes;    // [n_nodes]
    const i64* totals;    // [n_nodes, width]
    const i64* pool;      // [slots, max_features, bins, width]
    double* scores;       // [n_nodes, features in the batch]
    const bool* allowed;  // [n_nodes, features], or null
    int n_nodes;
    int first_turn;
};

KERNEL score_features(BinnedView table, SplitParams params, Level level, ScratchLayout layout) {
    const ScanScratch scratch = layout.at(layout.memory, grid_warp());
    const int n_features = feature_batch_size(table, params, level.first_turn);
    for (i64 task = grid_warp(); task < i64(level.n_nodes) * n_features; task += grid_warps()) {
        const i64 i = task / n_features;
        const Node& node = level.nodes[i];
        const NodeStats stats =
            describe_node(params, node, level.totals + i * params.width(), scratch);
        const Candidate candidate(table, params, node, level.first_turn, int(task % n_features));
        const i64* histogram = level.pool + node.slot * slot_size(table, params) + candidate.offset;
        Scan<i64> scan = {table, params, stats, scratch, histogram, candidate.feature};
        const bool may_use =
            !level.allowed || level.allowed[i * table.n_candidates + candidate.feature];
        const Cut cut = may_use ? scan.search(node.key) : Cut{};
        if (lane() == 0) level.scores[task] = cut.score;
    }
}

// `split_info` [n_nodes, record_size] is zero at first, and gets a SplitRecord for each node.
KERNEL choose_splits(BinnedView table, SplitParams params, Level level, ScratchLayout layout,
                     i64* split_info, int record_size) {
    const ScanScratch scratch = layout.at(layout.memory, grid_warp());
    const int n_features = feature_batch_size(table, params, level.first_turn);
    for (i64 i = grid_warp(); i < level.n_nodes; i += grid_warps()) {
        const Node& node = level.nodes[i];
        const SplitRecord record = {split_info + i * record_size};
        Cut winner;  // its code is a position in the feature batch
        for (int j = lane(); j < n_features; j += 32)
            winner.improve({level.scores[i * n_features + j], j});
        winner = warp_best(winner);
        const NodeStats stats =
            describe_node(params, node, level.totals + i * params.width(), scratch);
        const double gain = gain_of(stats, winner.score);
        if (gain < 0) {
            record.write_none();
            continue;
        }
        const Candidate candidate(table, params, node, level.first_turn, winner.code);
        const i64* histogram = level.pool + node.slot * slot_size(table, params) + candidate.offset;
        Scan<i64> scan = {table, params, stats, scratch, histogram, candidate.feature};
        record.write(scan, scan.search(node.key), gain);
    }
}

// A warp takes a part of a node's rows at a time. `squares` [n_nodes, 2] is zero at first.
KERNEL sum_squares(SplitParams params, RowBuffers buffers, const Node* nodes, const i64* totals,
                   int n_nodes, i64* squares) {
    const int n_parts = parts_per_node(n_nodes);
    for (i64 task = grid_warp(); task < n_nodes * n_parts; task += grid_warps()) {
        const i64 i = task / n_parts;
        add_squares(params, buffers, nodes[i], totals + i * params.width(), int(task % n_parts),
                    n_parts, squares + 2 * i);
    }
}

// A block takes one of the nodes. `uniform` has an element for each.
KERNEL uniform_targets(BinnedView table, RowBuffers buffers, const Node* nodes, double* uniform) {
    const double target = uniform_target(table, buffers, nodes[blockIdx.x]);
    if (threadIdx.x == 0) uniform[blockIdx.x] = target;
}
