// Fitted trees, as `Trees` in layouts.py describes them, and the way from a root to a leaf.
#pragma once
#include "../layouts.cuh"

struct Trees {
    const i64* starts;  // [n_trees + 1, 4]
    const TreeNode* nodes;
    const u32* sets;
    const double* fractions;
    int n_trees;

    DEVICE i64 start(int tree, int part) const { return starts[4 * i64(tree) + part]; }

    // Whether a category is in the set that starts at word `first_word` of a tree's sets.
    DEVICE bool set_contains(int tree, i64 first_word, int code) const {
        return sets[start(tree, SETS_AT) + first_word + (code >> 5)] >> (code & 31) & 1;
    }

    // Returns the leaf of the row whose values `value_of(feature)` gives. Sets `index` to that
    // leaf's index among the nodes of the tree.
    template <class Row> DEVICE TreeNode descend(int tree, Row value_of, int& index) const {
        const TreeNode* tree_nodes = nodes + start(tree, NODES_AT);
        for (index = 0;;) {
            const TreeNode node = tree_nodes[index];
            if (node.test & IS_LEAF) return node;
            const double x = value_of(int(node.test >> INDEX_SHIFT));
            bool goes_left = x <= node.number;
            if (x != x) {
                goes_left = node.test & MISSING_LEFT;
            } else if (node.test & IS_CATEGORICAL) {
                goes_left = set_contains(tree, i64(node.number), int(x));
            }
            index = node.child + !goes_left;
        }
    }
};
