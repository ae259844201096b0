// The steps of a search for splits in the pool of histograms, which is int64 [slots, max_features,
// bins, width].
#pragma once
#include "../search/scan.cuh"

// A warp describes the node whose sums are `total` [width].
DEVICE NodeStats describe_node(const SplitParams& params, const Node& node, const i64* total,
                               const ScanScratch& scratch) {
    NodeStats stats = {int(total[COUNT]), 0, 0, 0, 0.0, node.min_weight, node.l2};
    if (BY_CLASS) {
        __syncwarp();
        for (int k = lane(); k < params.width(); k += 32) scratch.total[k] = Sum(total[k]);
        list_classes(params, scratch, stats);
    } else {
        stats.weight = Sum(total[WEIGHT]);
    }
    if (!BY_CLASS || LIMITS_VALUES) stats.value = Sum(total[VALUE]);
    if (LIMITS_VALUES) {
        stats.l1 = node.l1;
        stats.lower = node.lower;
        stats.upper = node.upper;
    }
    if (params.corrects_gains()) {
        stats.noise = noise_of(params, stats, {node.squares, node.square_fractions});
        stats.is_root = node.depth == 0;
    }
    return stats;
}

// A warp adds one of `n_parts` of a node's squares to `sum` [2]. The node's sums are `total`.
DEVICE void add_squares(const SplitParams& params, const RowBuffers& buffers, const Node& node,
                        const i64* total, int part, int n_parts, i64* sum) {
    i64 weight = total[WEIGHT];
    for (int k = 2; BY_CLASS && k < params.width(); ++k) weight += total[k];
    const Deviations<i64> deviations(params, int(total[COUNT]), weight, total[VALUE], total);
    const Pair* pairs = buffers.row_stats + buffers.buffer(node.depth);
    Squares squares;
    for (i64 i = node.start + 32 * part + lane(); i < node.stop; i += 32 * n_parts)
        deviations.add(pairs[i], squares);
    const i64 whole = warp_sum(squares.whole);
    const i64 fraction = warp_sum(squares.fraction);
    if (lane() < 2) add_global(sum + lane(), lane() ? fraction : whole);
}

// The parts into which each of some nodes is cut, so that every warp of the grid has one.
DEVICE int parts_per_node(int n_nodes) { return greater(1, int(grid_warps()) / n_nodes); }

// The feature at position `j` of the batch that a node searches from `first_turn`.
struct Candidate {
    int feature;
    i64 offset;  // of its histogram within a slot

    DEVICE Candidate(const BinnedView& table, const SplitParams& params, const Node& node,
                     int first_turn, int j) {
        const int index =
            feature_at_turn(params.shuffle_features, node.key, first_turn + j, table.n_candidates);
        const i64 position = params.max_features == table.n_candidates ? index : j;
        feature = table.candidate(node.tree, index);
        offset = position * table.histogram_length * params.width();
    }
};

// A Split, then the sums of its left child [width], then its set of left bins [set_words].
struct SplitRecord {
    i64* words;

    DEVICE Split& split() const { return *reinterpret_cast<Split*>(words); }
    DEVICE i64* left() const { return words + sizeof(Split) / 8; }
    DEVICE u32* set(int width) const { return reinterpret_cast<u32*>(left() + width); }

    DEVICE void write_none() const {
        if (lane() == 0) split() = {NO_SCORE, -1, 0, 0, 0, 0, 0};
    }

    // A warp records the cut that its scan has just found.
    DEVICE void write(const Scan<i64>& scan, const Cut& cut, double gain) const {
        const int width = scan.params.width();
        Split found = scan.record(cut, set(width));
        found.gain = gain;
        if (lane() == 0) split() = found;
        const i64* missing = scan.bin_stats(scan.table.n_bins[found.feature]);
        for (int k = 0; k < width; ++k) {
            i64 sum = 0;
            for (int p = lane(); p <= cut.position(); p += 32)
                sum += scan.bin_stats(scan.scratch.order[p])[k];
            sum = warp_sum(sum);
            if (lane() == 0) left()[k] = sum + (cut.takes_missing() ? missing[k] : 0);
        }
    }
};

// The target that all of a node's rows share, or NaN. The whole block calls this, and seldom reads
// far.
DEVICE double uniform_target(const BinnedView& table, const RowBuffers& buffers, const Node& node) {
    const u32* rows = buffers.row_indices + buffers.buffer(node.depth);
    const double first = table.targets[rows[node.start]];
    bool differs = false;
    for (i64 i = node.start + threadIdx.x; !differs && i - threadIdx.x < node.stop; i += blockDim.x)
        differs = __syncthreads_or(i < node.stop && table.targets[rows[i]] != first);
    return differs ? not_a_number() : first + 0.0;
}
