// Finds the best split of each node of a level, from the histograms in the pool.
//
// One kernel scores every feature of every node, a warp each. A second gives a warp to each node,
// which scans the winning feature again to describe its split. That costs less than describing all.
#include "scan.cuh"

struct Level {
    const Node* nodes;      // [n_nodes]
    const i64* totals;      // [n_nodes, width]
    const i64* pool;        // [slots, max_features, bins, width]
    const double* uniform;  // [n_nodes]: from uniform_targets; only under SQUARED_ERROR
    double* scores;         // [n_nodes, features in the batch]
    int n_nodes;
    int first_rank;
};

DEVICE NodeStats describe_node(const SplitParams& params, const Level& level, int i,
                               const ScanScratch& scratch) {
    const i64* total = level.totals + i64(i) * params.width();
    NodeStats stats = {int(total[COUNT]), 0, 0, 0, 0.0, level.nodes[i].min_weight,
                       level.nodes[i].l2};
    if (!BY_CLASS) {
        stats.weight = Sum(total[WEIGHT]);
        stats.value = Sum(total[VALUE]);
    } else {
        __syncwarp();
        for (int k = lane(); k < params.width(); k += 32) scratch.total[k] = Sum(total[k]);
        list_classes(params, scratch, stats);
    }
    return stats;
}

// The feature at position `j` of a node's feature batch, and its histogram.
struct Candidate {
    int feature;
    const i64* histogram;

    DEVICE Candidate(const BinnedView& table, const SplitParams& params, const Level& level, int i,
                     int j) {
        const Node& node = level.nodes[i];
        const int index = feature_at_rank(params.shuffle_features, node.key, level.first_rank + j,
                                          table.n_candidates);
        const int place = params.max_features == table.n_candidates ? index : j;
        feature = table.candidate(node.tree, index);
        const i64 at = i64(node.slot) * params.max_features + place;
        histogram = level.pool + at * table.histogram_length * params.width();
    }
};

KERNEL score_features(BinnedView table, SplitParams params, Level level, ScratchLayout layout) {
    const ScanScratch scratch = layout.at(layout.memory, grid_warp());
    const int n_batch_features = feature_batch_size(table, params, level.first_rank);
    for (i64 task = grid_warp(); task < i64(level.n_nodes) * n_batch_features;
         task += grid_warps()) {
        const int i = int(task / n_batch_features);
        const NodeStats stats = describe_node(params, level, i, scratch);
        const Candidate candidate(table, params, level, i, int(task % n_batch_features));
        Scan<i64> scan = {table, params, stats, scratch, candidate.histogram, candidate.feature};
        const Cut cut = scan.search(level.nodes[i].key);
        if (lane() == 0) level.scores[task] = cut.score;
    }
}

// A row of `split_info`, zero at first, is a Split, the left child's sums and the set of left bins.
KERNEL choose_splits(BinnedView table, SplitParams params, Level level, ScratchLayout layout,
                     i64* split_info, int row_size) {
    const ScanScratch scratch = layout.at(layout.memory, grid_warp());
    const int n_batch_features = feature_batch_size(table, params, level.first_rank);
    for (i64 i = grid_warp(); i < level.n_nodes; i += grid_warps()) {
        Split* out = reinterpret_cast<Split*>(split_info + i * row_size);
        i64* left = reinterpret_cast<i64*>(out + 1);
        Cut winner;  // its code is a position in the feature batch
        for (int j = lane(); j < n_batch_features; j += 32)
            winner.improve({level.scores[i * n_batch_features + j], j});
        winner = warp_best(winner);
        const NodeStats stats = describe_node(params, level, int(i), scratch);
        const double gain = gain_of(stats, winner.score);
        if (gain < 0 || (CRITERION == SQUARED_ERROR && level.uniform[i] == level.uniform[i])) {
            if (lane() == 0) *out = {NO_SCORE, -1, 0, 0, 0, 0, 0};
            continue;
        }

        const Candidate candidate(table, params, level, int(i), winner.code);
        Scan<i64> scan = {table, params, stats, scratch, candidate.histogram, candidate.feature};
        const Cut cut = scan.search(level.nodes[i].key);
        Split split = scan.record(cut, reinterpret_cast<u32*>(left + params.width()));
        split.gain = gain;
        if (lane() == 0) *out = split;
        const i64* missing = scan.bin_stats(table.n_bins[split.feature]);
        for (int k = 0; k < params.width(); ++k) {
            i64 sum = 0;
            for (int p = lane(); p <= cut.position(); p += 32)
                sum += scan.bin_stats(scratch.order[p])[k];
            sum = warp_sum(sum);
            if (lane() == 0) left[k] = sum + (cut.takes_missing() ? missing[k] : 0);
        }
    }
}

// The target that all of a node's rows share, or NaN. A block takes a node, and seldom reads far.
KERNEL uniform_targets(BinnedView table, RowBuffers buffers, const Node* nodes, double* uniform) {
    const Node& node = nodes[blockIdx.x];
    const u32* rows = buffers.row_indices + buffers.buffer(node.depth);
    const double first = table.targets[rows[node.start]];
    bool differs = false;
    for (i64 i = node.start + threadIdx.x; !differs && i - threadIdx.x < node.stop; i += blockDim.x)
        differs = __syncthreads_or(i < node.stop && table.targets[rows[i]] != first);
    if (threadIdx.x == 0) uniform[blockIdx.x] = differs ? not_a_number() : first + 0.0;
}
