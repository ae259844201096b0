// Sending rows of type REAL down fitted trees.
#include "threads.cuh"
#include "trees.cuh"
#include "values.cuh"

struct Query {
    const double* initial;  // [n_outputs]
    const double* votes;    // [n_trees]; only under SUM_VOTES
    int mode, n_outputs;
};

// A thread takes a row through every tree in turn, since the order of the additions must be the
// CPU's. `sums` is [rows, n_outputs].
KERNEL sum_leaves(Values values, Trees trees, Query query, double* sums) {
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;
    const bool in_register = query.mode == SUM_NUMBERS && query.n_outputs == 1;
    double* out = sums + row * query.n_outputs;
    double only = query.initial[0];
    for (int k = 0; k < query.n_outputs; ++k) out[k] = query.initial[k];
    for (int tree = 0, place; tree < trees.n_trees; ++tree) {
        const TreeNode leaf =
            trees.descend(tree, [&](int feature) { return values(row, feature); }, place);
        if (in_register) {
            only += leaf.number;
        } else if (query.mode == SUM_NUMBERS) {
            out[tree % query.n_outputs] += leaf.number;
        } else if (query.mode == SUM_VOTES || !(leaf.test & MIXED)) {
            out[leaf.test >> INDEX_SHIFT] += query.mode == SUM_VOTES ? query.votes[tree] : 1.0;
        } else {
            const i64 at = trees.start(tree, FRACTIONS_AT) + i64(leaf.number);
            const double* shares = trees.fractions + at * query.n_outputs;
            for (int k = 0; k < query.n_outputs; ++k) out[k] += shares[k];
        }
    }
    if (in_register) out[0] = only;
}

// A thread takes a row, and the blocks along y share the trees. `places` is [rows, n_trees].
KERNEL find_leaves(Values values, Trees trees, int* places) {
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;
    for (int tree = blockIdx.y, place; tree < trees.n_trees; tree += gridDim.y) {
        trees.descend(tree, [&](int feature) { return values(row, feature); }, place);
        places[row * trees.n_trees + tree] = place;
    }
}
