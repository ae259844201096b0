// The best split of each node of a level, from the histograms in the pool.
//
// One kernel scores every feature of every node, a warp each. A second gives a warp to each node,
// which scans the winning feature again to describe its split: cheaper than describing them all.
#include "scan.cuh"

struct Level {
    const Node* nodes;      // [n_nodes]
    const i64* totals;      // [n_nodes, width]
    const i64* pool;        // [slots, n_drawn, cells, width]
    const double* uniform;  // [n_nodes]: from uniform_targets; only under SQUARED_ERROR
    double* scores;         // [n_nodes, the lot's size]
    int n_nodes, first_rank;
};

DEVICE Parent describe(const Rules& rules, const Level& level, int i, const Desk& desk) {
    const i64* total = level.totals + i64(i) * rules.width();
    Parent parent = {int(total[ROWS]), 0, 0, 0, 0.0, level.nodes[i].min_weight, level.nodes[i].l2};
    if (PAIRED) {
        parent.weight = Sum(total[WEIGHT]);
        parent.value = Sum(total[VALUE]);
    } else {
        __syncwarp();
        for (int k = lane(); k < rules.width(); k += 32) desk.total[k] = Sum(total[k]);
        list_classes(rules, desk, parent);
    }
    return parent;
}

// The feature at place `j` of a node's lot, and its histogram.
struct Candidate {
    int feature;
    const i64* cells;

    DEVICE Candidate(const Table& table, const Rules& rules, const Level& level, int i, int j) {
        const Node& node = level.nodes[i];
        const int index = ranked(table, rules, node.key, level.first_rank + j);
        const int place = rules.n_drawn == table.n_candidates ? index : j;
        feature = table.candidate(node.tree, index);
        const i64 histogram = i64(node.slot) * rules.n_drawn + place;
        cells = level.pool + histogram * table.n_cells * rules.width();
    }
};

KERNEL score_features(Table table, Rules rules, Level level, Desks desks) {
    const Desk desk = desks.at(desks.memory, grid_warp());
    const int n_lot = lot_size(table, rules, level.first_rank);
    for (i64 task = grid_warp(); task < i64(level.n_nodes) * n_lot; task += grid_warps()) {
        const int i = int(task / n_lot);
        const Parent parent = describe(rules, level, i, desk);
        const Candidate candidate(table, rules, level, i, int(task % n_lot));
        Scan<i64> scan = {table, rules, parent, desk, candidate.cells, candidate.feature};
        const Cut cut = scan.search(level.nodes[i].key);
        if (lane() == 0) level.scores[task] = cut.score;
    }
}

// A row of `found`, zero at first, is a Split, the left child's cell and the set of left bins.
KERNEL choose_splits(Table table, Rules rules, Level level, Desks desks, i64* found, int row_size) {
    const Desk desk = desks.at(desks.memory, grid_warp());
    const int n_lot = lot_size(table, rules, level.first_rank);
    for (i64 i = grid_warp(); i < level.n_nodes; i += grid_warps()) {
        Split* out = reinterpret_cast<Split*>(found + i * row_size);
        i64* left = reinterpret_cast<i64*>(out + 1);
        Cut winner;  // its code is a place in the lot
        for (int j = lane(); j < n_lot; j += 32) winner.improve({level.scores[i * n_lot + j], j});
        winner = warp_best(winner);
        const Parent parent = describe(rules, level, int(i), desk);
        const double gain = gain_of(parent, winner.score);
        if (gain < 0 || (CRITERION == SQUARED_ERROR && level.uniform[i] == level.uniform[i])) {
            if (lane() == 0) *out = {NO_SCORE, -1, 0, 0, 0, 0, 0};
            continue;
        }

        const Candidate candidate(table, rules, level, int(i), winner.code);
        Scan<i64> scan = {table, rules, parent, desk, candidate.cells, candidate.feature};
        const Cut cut = scan.search(level.nodes[i].key);
        Split split = scan.record(cut, reinterpret_cast<u32*>(left + rules.width()));
        split.gain = gain;
        if (lane() == 0) *out = split;
        const i64* missing = scan.cell(table.n_bins[split.feature]);
        for (int k = 0; k < rules.width(); ++k) {
            i64 sum = 0;
            for (int p = lane(); p <= cut.position(); p += 32) sum += scan.cell(desk.order[p])[k];
            sum = warp_sum(sum);
            if (lane() == 0) left[k] = sum + (cut.takes_missing() ? missing[k] : 0);
        }
    }
}

// The target that all of a node's rows share, or NaN. A block takes a node, and seldom reads far.
KERNEL uniform_targets(Table table, Entries entries, const Node* nodes, double* uniform) {
    const Node& node = nodes[blockIdx.x];
    const u32* rows = entries.rows + entries.buffer(node.depth);
    const double first = table.targets[rows[node.start]];
    bool differs = false;
    for (i64 i = node.start + threadIdx.x; !differs && i - threadIdx.x < node.stop; i += blockDim.x)
        differs = __syncthreads_or(i < node.stop && table.targets[rows[i]] != first);
    if (threadIdx.x == 0) uniform[blockIdx.x] = differs ? not_a_number() : first + 0.0;
}
