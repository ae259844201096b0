// SHAP values of rows of type REAL, as gputree/kernels/shap.py describes them. The arithmetic
// repeats kernels/cpu/predict/shap.py, operation for operation.
//
// A thread takes a row over every edge. All threads of a warp are at the same edge, so they read it
// together and never diverge, and the arrays that they write have rows as their last axis.
#include "../threads.cuh"
#include "values.cuh"

#pragma from gputree.kernels.shap import EDGE, FAILED_EARLIER, FAILS, PASSES

struct Paths {
    const Edge* edges;
    const u32* sets;
    const double* rule;  // [n_points, 2]: a point, and its weight
    int n_edges;
    int n_points;
    int mixes_missing;
};

// For each depth of the present path. The root's depth, 0, is not stored.
struct Stack {
    u8* outcomes;   // [depths, n_rows]
    double* reach;  // [depths, n_points, n_rows]: the probability of coming to the node
    double* below;  // the same shape: reach times value, summed over the leaves visited below
    i64 n_rows;
    int n_points;

    DEVICE u8& outcome(int depth) const { return outcomes[(depth - 1) * n_rows + grid_thread()]; }

    DEVICE i64 at(int depth, int point) const {
        return (i64(depth - 1) * n_points + point) * n_rows + grid_thread();
    }
};

DEVICE u8 outcome_of(const Edge& edge, const Paths& paths, const Stack& stack, double x) {
    if (edge.earlier_depth && stack.outcome(edge.earlier_depth) != PASSES) return FAILED_EARLIER;
    bool goes_left = x <= edge.number;
    if (x != x) {
        if (paths.mixes_missing) return FAILED_EARLIER;
        goes_left = edge.test & MISSING_LEFT;
    } else if (edge.test & IS_CATEGORICAL) {
        goes_left = paths.sets[i64(edge.number) + (int(x) >> 5)] >> (int(x) & 31) & 1;
    }
    return goes_left != bool(edge.is_right) ? PASSES : FAILS;
}

DEVICE void descend(const Edge& edge, const Paths& paths, const Stack& stack, u8 outcome) {
    stack.outcome(edge.depth) = outcome;
    for (int point = 0; point < paths.n_points; ++point) {
        const double t = paths.rule[2 * point];
        const double before = edge.earlier_share * (1.0 - t) + t;
        const double unknown = edge.earlier_share * edge.share * (1.0 - t);
        const double ratio = (outcome == PASSES ? unknown + t : unknown) / before;
        const double above = edge.depth > 1 ? stack.reach[stack.at(edge.depth - 1, point)] : 1.0;
        const double probability = above * (outcome == FAILED_EARLIER ? edge.share : ratio);
        stack.reach[stack.at(edge.depth, point)] = probability;
        stack.below[stack.at(edge.depth, point)] = probability * edge.value;
    }
}

// Returns `sum`, the value of the edge's feature so far, with the edge's terms added.
DEVICE double ascend(const Edge& edge, const Paths& paths, const Stack& stack, double sum) {
    const u8 outcome = stack.outcome(edge.depth);
    const double earlier = edge.earlier_share;
    const double share = earlier * edge.share;
    for (int point = 0; point < paths.n_points; ++point) {
        const double t = paths.rule[2 * point];
        const double before = (1.0 - earlier) / (earlier * (1.0 - t) + t);
        const double after = (outcome == PASSES ? 1.0 - share : -1.0) /
                             (outcome == PASSES ? share * (1.0 - t) + t : 1.0 - t);
        const double change = (after - before) * paths.rule[2 * point + 1];
        const double output = stack.below[stack.at(edge.depth, point)];
        sum += output * (outcome == FAILED_EARLIER ? 0.0 : change);
        if (edge.depth > 1) stack.below[stack.at(edge.depth - 1, point)] += output;
    }
    return sum;
}

// Takes `stack.n_rows` rows from `first_row`, or those that are left. `sums` is [features, rows].
KERNEL add_shap_values(Values values, i64 first_row, Paths paths, Stack stack, double* sums) {
    const i64 row = first_row + grid_thread();
    if (grid_thread() >= stack.n_rows || row >= values.n_rows) return;
    for (int i = 0; i < paths.n_edges; ++i) {
        const Edge edge = paths.edges[i];
        const double x = values(row, int(edge.test >> INDEX_SHIFT));
        descend(edge, paths, stack, outcome_of(edge, paths, stack, x));
        const int next_parent = i + 1 < paths.n_edges ? paths.edges[i + 1].parent : -1;
        for (int at = i; at != next_parent; at = paths.edges[at].parent) {
            const Edge finished = paths.edges[at];
            double& sum = sums[(finished.test >> INDEX_SHIFT) * values.n_rows + row];
            sum = ascend(finished, paths, stack, sum);
        }
    }
}
