// Sends the rows of a binned table of type BIN down fitted trees, between the rounds of an
// ensemble. A thread takes a row. `leaves` is [n_rows], and `scores` is [n_rows, n_outputs].
#include "../threads.cuh"
#include "walk.cuh"

struct Binned {
    const BIN* by_row;         // [n_rows, row_length]
    const double* bin_values;  // [features, n_bin_values]; NaN for the bin of missing values
    i64 n_rows;
    int row_length;
    int n_bin_values;

    DEVICE TreeNode leaf(const Trees& trees, int tree, i64 row) const {
        const BIN* bins = by_row + row * row_length;
        int place;
        return trees.descend(
            tree,
            [&](int feature) { return bin_values[i64(feature) * n_bin_values + bins[feature]]; },
            place);
    }
};

KERNEL route_rows(Binned table, Trees trees, int* leaves) {
    const i64 row = grid_thread();
    if (row < table.n_rows) leaves[row] = table.leaf(trees, 0, row).child;
}

KERNEL add_scores(Binned table, Trees trees, double* scores, int n_outputs) {
    const i64 row = grid_thread();
    for (int tree = 0; row < table.n_rows && tree < trees.n_trees; ++tree)
        scores[row * n_outputs + tree % n_outputs] += table.leaf(trees, tree, row).number;
}
