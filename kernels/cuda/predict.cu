// Sending rows of type REAL down fitted trees.
#include "threads.cuh"
#include "trees.cuh"
#include "values.cuh"

struct PredictMode {
    const double* initial;  // [n_outputs]
    const double* votes;    // [n_trees]; only under SUM_VOTES
    int mode, n_outputs;
};

// A thread takes a row through every tree in turn, since the order of the additions must be the
// CPU's. `sums` is [rows, n_outputs].
KERNEL sum_leaves(Values values, Trees trees, PredictMode predict_mode, double* sums) {
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;
    const bool in_register = predict_mode.mode == SUM_NUMBERS && predict_mode.n_outputs == 1;
    double* out = sums + row * predict_mode.n_outputs;
    double only = predict_mode.initial[0];
    for (int k = 0; k < predict_mode.n_outputs; ++k) out[k] = predict_mode.initial[k];
    for (int tree = 0, place; tree < trees.n_trees; ++tree) {
        const TreeNode leaf =
            trees.descend(tree, [&](int feature) { return values(row, feature); }, place);
        if (in_register) {
            only += leaf.number;
        } else if (predict_mode.mode == SUM_NUMBERS) {
            out[tree % predict_mode.n_outputs] += leaf.number;
        } else if (predict_mode.mode == SUM_VOTES || !(leaf.test & HAS_FRACTIONS)) {
            out[leaf.test >> INDEX_SHIFT] += predict_mode.mode == SUM_VOTES ? predict_mode.votes[tree] : 1.0;
        } else {
            const i64 at = trees.start(tree, FRACTIONS_AT) + i64(leaf.number);
            const double* shares = trees.fractions + at * predict_mode.n_outputs;
            for (int k = 0; k < predict_mode.n_outputs; ++k) out[k] += shares[k];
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
