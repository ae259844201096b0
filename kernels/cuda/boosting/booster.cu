// The kernels that come before and after the levels of a boosting round, in the order of their
// launches. Each does nothing unless the fit is in the phase that it serves; see round_log.cuh.
#include "../finish.cuh"
#include "../sampling/init_roots.cuh"
#include "losses.cuh"
#include "round_log.cuh"

// A node of a finished tree, as a row's way down reads it.
struct alignas(16) RouteNode {
    int feature;        // -1 at a leaf
    int left;           // the right child is next
    int threshold_bin;  // -1 for a categorical split
    int also_left;
};

struct Boosting {
    LossInputs labels;
    BoostParams params;
    BinEdges edges;
    double* raw_scores;         // [n_rows, outputs]: usually labels.scores, to write to
    const double* leaf_offset;  // [1]
    Derivatives* derivatives;   // [outputs, n_rows]: weighted, for the next round
    Softmax* softmax;  // [n_rows], for the losses; null for one output, or with no evaluation set
    int* magnitudes;   // [outputs, 2]: the greatest of the next round's hessians and gradients
    i64* root_totals;  // [outputs, 3], zero between rounds
    QuantizationScale* scales;  // [outputs]
    RouteNode* route_nodes;     // [outputs * tree_capacity]
    double* leaf_values;        // [outputs * tree_capacity]
    const u32* row_numbers;     // [n_rows]: their places among those of all workers, or null
    u64 seed;
    i64 n_all_rows;  // of all workers
    i64 n_sampled;   // of those, in a round's subsample
};

// A block takes a tile of rows and one output. It turns the derivatives that `update_scores` left
// into integers, now that their scale is known, and puts them into that tree's root.
KERNEL fill_gradients(Boosting fit, RowBuffers buffers, RoundLog log) {
    __shared__ RootScratch scratch;
    if (log.progress().phase != BETWEEN_ROUNDS) return;
    const LossInputs& labels = fit.labels;
    const int output = blockIdx.x % labels.n_outputs;
    const Multipliers multipliers(fit.magnitudes + 2 * output);
    const u64 key = tree_key(fit.seed, log.progress().round, RngStream::ROWS);
    const RootTile tile = {output, blockIdx.x / labels.n_outputs, labels.n_rows, 3};
    fill_root(tile, buffers, fit.root_totals, scratch, [&](i64 i) -> Pair {
        if (fit.n_sampled < fit.n_all_rows) {
            const u32 place = fit.row_numbers ? fit.row_numbers[i] : u32(i);
            if (permute(key, place, u32(fit.n_all_rows)) >= fit.n_sampled) return {};
        }
        const double weight = labels.weight(i);
        if (weight == 0) return {};
        const Derivatives found = fit.derivatives[output * labels.n_rows + i];
        const Gradient gradient = quantize(found, weight, multipliers.of);
        return {gradient.hessian, gradient.neg_gradient};
    });
}

// One block starts the round, with a thread for each output.
KERNEL start_round(Boosting fit, SplitParams params, Levels levels, RoundLog log) {
    const Progress progress = log.progress();
    if (progress.phase != BETWEEN_ROUNDS) return;
    bool overflowed = false;
    for (int i = threadIdx.x; i < 2 * levels.n_trees; i += blockDim.x)
        overflowed |= fit.magnitudes[i] == NOT_FINITE;
    overflowed = __syncthreads_or(overflowed);
    if (threadIdx.x == 0) log.progress().phase = overflowed ? OVERFLOWED : IN_ROUND;
    if (overflowed) return;

    for (int k = threadIdx.x; k < levels.n_trees; k += blockDim.x) {
        QuantizationScale scale = Multipliers(fit.magnitudes + 2 * k).scale(fit.params);
        scale.offset = *fit.leaf_offset;
        fit.scales[k] = scale;
        Node root = {};
        root.start = k * fit.labels.n_rows;
        root.key = tree_key(fit.seed, progress.round * levels.n_trees + k, RngStream::ROOT);
        root.min_weight = scale.min_weight;
        root.min_gain = scale.min_gain;
        root.l2 = scale.l2;
        root.l1 = scale.l1;
        root.lower = -scale.max_step;
        root.upper = scale.max_step;
        root.tree = k;
        levels.start_tree(params, root, fit.root_totals + 3 * k);
        for (int i = 0; i < 3; ++i) fit.root_totals[3 * k + i] = 0;
        for (int i = 0; i < 2; ++i) fit.magnitudes[2 * k + i] = 0;
    }
}

// A block takes a tree, and a thread takes a node. It writes the node to the log, and makes it
// ready for `update_scores`.
KERNEL log_trees(Boosting fit, BinnedView table, Levels levels, RoundLog log) {
    if (!log.has_grown_round(levels.counts)) return;
    const int tree = blockIdx.x;
    const int first = int(log.position() * levels.n_trees + tree) * levels.tree_capacity;
    const auto reference = [&](int i) {
        return levels.at(tree, i).state == EXPANDED ? first + i : ~(first + i);
    };
    if (threadIdx.x == 0)
        log.tree(tree) = {fit.scales[tree], reference(0), levels.trees[tree].n_levels};
    for (int i = threadIdx.x; tree == 0 && i < log.n_sets; i += blockDim.x)
        log.losses()[i] = {0, 0, 0};

    for (int i = threadIdx.x; i < levels.trees[tree].n_nodes; i += blockDim.x) {
        TableNode& node = levels.at(tree, i);
        LoggedNode& logged = log.node(tree, i);
        const int id = tree * levels.tree_capacity + i;
        if (node.state != EXPANDED) {
            for (int k = 0; k < 3; ++k) logged.totals[k] = node.totals()[k];
            fit.route_nodes[id] = {-1, 0, 0, 0};
            logged.step = step_of(node.node, node.totals());
            fit.leaf_values[id] =
                leaf_value(logged.step, fit.scales[tree], fit.params.max_leaf_value);
            continue;
        }
        const Split split = node.split;
        logged.split = split;
        logged.split.left = reference(split.left);
        logged.split.right = reference(split.right);
        u32* logged_set = reinterpret_cast<u32*>(&logged + 1);
        for (int w = 0; w < table.set_words; ++w) logged_set[w] = node.set(3)[w];
        const SplitTest test(table, split, logged_set);
        const int threshold_bin =
            test.members ? -1 : fit.edges.last_left_bin(split, table.n_bins[split.feature]);
        fit.route_nodes[id] = {split.feature, id - i + split.left, threshold_bin, test.also_left};
    }
}

DEVICE double predict_row(const Boosting& fit, const Levels& levels, int tree, const Bin* bins) {
    for (int id = tree * levels.tree_capacity;;) {
        const RouteNode node = fit.route_nodes[id];
        if (node.feature < 0) return fit.leaf_values[id];
        const int bin = bins[node.feature];
        const bool goes_left = node.threshold_bin < 0
                                   ? is_member(levels.at(id).set(3), bin)
                                   : bin_goes_left(bin, node.threshold_bin, node.also_left);
        id = node.left + !goes_left;
    }
}

// A thread takes a row at a time. It adds the round's trees to the row's raw scores, and computes
// the next round's derivatives, with their greatest magnitudes. Before the first round, a launch
// without `adds_trees` does only the second.
KERNEL update_scores(Boosting fit, BinnedView table, Levels levels, RoundLog log, bool adds_trees) {
    extern __shared__ int block_magnitudes[];  // [outputs, 2]
    if (adds_trees && !log.has_grown_round(levels.counts)) return;
    const LossInputs& labels = fit.labels;
    const int n_outputs = labels.n_outputs;
    for (int i = threadIdx.x; i < 2 * n_outputs; i += blockDim.x) block_magnitudes[i] = 0;
    __syncthreads();
    for (i64 i = grid_thread(); i - lane() < labels.n_rows; i += grid_threads()) {
        const bool inside = i < labels.n_rows;
        Softmax softmax = {};
        if (inside) {
            for (int k = 0; adds_trees && k < n_outputs; ++k)
                fit.raw_scores[i * n_outputs + k] +=
                    predict_row(fit, levels, k, table.by_row + i * table.row_length);
            softmax = softmax_of(labels, i);
            if (fit.softmax) fit.softmax[i] = softmax;
        }
        for (int k = 0; k < n_outputs; ++k) {
            const Derivatives found =
                inside ? Row(labels, i, softmax).weighted(labels, k) : Derivatives{};
            if (inside) fit.derivatives[k * labels.n_rows + i] = found;
            const int hessian = warp_max(magnitude(found.hessian));
            const int gradient = warp_max(magnitude(found.neg_gradient));
            if (lane() < 2)
                atomicMax(block_magnitudes + 2 * k + lane(), lane() ? gradient : hessian);
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 2 * n_outputs; i += blockDim.x)
        atomicMax(fit.magnitudes + i, block_magnitudes[i]);
}

// The rows of all evaluation sets, end to end. In the next two kernels blockIdx.y is the set, and a
// thread takes a row at a time.
struct EvalSets {
    const i64* starts;      // [n_sets + 1]
    const i64* sizes;       // [n_sets]: their rows on all workers
    const i64* rows;        // [n]
    const double* weights;  // [n]
    double* terms;          // [n]: each row's weighted loss
};

#ifndef HAS_NO_ROW_LOSS
KERNEL find_losses(Boosting fit, EvalSets sets, const LevelCounts* counts, RoundLog log) {
    if (!log.has_grown_round(counts)) return;
    const i64 stop = sets.starts[blockIdx.y + 1];
    u64 max_abs = 0;
    for (i64 i = sets.starts[blockIdx.y] + grid_thread(); i < stop; i += grid_threads()) {
        const Row row(fit.labels, sets.rows[i],
                      fit.softmax ? fit.softmax[sets.rows[i]] : Softmax{});
        const double term = row.loss(fit.labels) * sets.weights[i];
        sets.terms[i] = term;
        max_abs = greater(max_abs, abs_bits(term));
    }
    max_abs = warp_max(max_abs);
    if (lane() == 0 && max_abs) atomicMax(&log.losses()[blockIdx.y].max_abs, max_abs);
}
#endif

// The greatest shift at which `n_terms` numbers add up safely, if the largest has these bits.
DEVICE int shift_for(u64 max_abs, i64 n_terms) {
    int exponent = 0;  // as frexp gives it
    if (max_abs)
        exponent = max_abs >> 52 ? int(max_abs >> 52) - 1022 : 64 - __clzll(i64(max_abs)) - 1074;
    return lesser(62 - (64 - __clzll(n_terms)) - exponent, 1074);
}

DEVICE double power_of_two(int exponent) { return bits_float(i64(exponent + 1023) << 52); }

KERNEL sum_losses(EvalSets sets, const LevelCounts* counts, RoundLog log) {
    if (!log.has_grown_round(counts)) return;
    LossSum& loss = log.losses()[blockIdx.y];
    const i64 start = sets.starts[blockIdx.y];
    const i64 stop = sets.starts[blockIdx.y + 1];
    const int shift = shift_for(loss.max_abs, sets.sizes[blockIdx.y]);
    const double first_half = power_of_two(shift >> 1);  // one float may not hold 2^shift
    const double second_half = power_of_two(shift - (shift >> 1));
    i64 sum = 0;
    for (i64 i = start + grid_thread(); i < stop; i += grid_threads())
        sum += __double2ll_rn(sets.terms[i] * first_half * second_half);
    sum = warp_sum(sum);
    if (lane() == 0) add_global(&loss.sum, sum);
    if (grid_thread() == 0) loss.shift = shift;
}

// One thread ends the round.
KERNEL end_round(const LevelCounts* counts, RoundLog log) {
    if (!log.has_grown_round(counts)) return;
    log.progress().round += 1;
    log.progress().phase = BETWEEN_ROUNDS;
}

// One thread empties the log, once the host has read it.
KERNEL restart_log(RoundLog log) { log.progress().first_logged = log.progress().round; }
