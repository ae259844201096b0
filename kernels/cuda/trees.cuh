// Fitted trees, and the way down one.
#pragma once
#include "layouts.cuh"

struct Trees {
    const i64* starts;  // [n_trees + 1, 4]
    const TreeNode* nodes;
    const u32* sets;
    const double* fractions;
    int n_trees;

    DEVICE i64 start(int tree, int part) const { return starts[4 * i64(tree) + part]; }

    // The leaf of the row whose values `value_of(feature)` gives, and its place in the tree.
    template <class Row> DEVICE TreeNode descend(int tree, Row value_of, int& place) const {
        const TreeNode* own = nodes + start(tree, NODES_AT);
        for (place = 0;;) {
            const TreeNode node = own[place];
            if (node.test & IS_LEAF) return node;
            const double x = value_of(int(node.test >> INDEX_SHIFT));
            bool left = x <= node.number;
            if (x != x) {
                left = node.test & MISSING_LEFT;
            } else if (node.test & IS_CATEGORICAL) {
                const u32* members = sets + start(tree, SETS_AT) + i64(node.number);
                left = members[int(x) >> 5] >> (int(x) & 31) & 1;
            }
            place = node.child + !left;
        }
    }
};
