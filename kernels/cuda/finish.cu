// Lays raw trees out as fitted trees, with the bits that gputree/kernels/finish.py gives them.
//
// That layout follows a walk of the tree, depth first and left first. The children of the r-th
// split of the walk are nodes 1 + 2r and 2 + 2r, and leaves, sets and fractions are in the walk's
// order. So a node's place depends only on what the walk passes before it: its ancestors, and the
// left subtree of each ancestor that has it on the right. Three kernels find that with no walk:
//
//   link_parents    gives every node a link to its parent
//   measure_trees   adds up the sizes of subtrees, from the leaves to the roots
//   write_nodes     follows the links up from each split, and writes the split's two children
#include "finish.cuh"

struct alignas(8) Link {
    int parent;  // a split, or ~tree at a root
    int is_right;
};

// All that the way up needs of a split, in one sector of memory. It is zero at first.
struct alignas(32) Ancestor {
    Link link;
    u64 left_sizes[3];  // the leaves, set words and mixed leaves of its left subtree

    DEVICE u64& left_size(int part) { return left_sizes[part - LEAVES_AT]; }
};

// RawTrees of layouts.py, with no gaps. A reference is a split's index, or ~index of a leaf.
struct LinkedTrees {
    const int* roots;         // [n_trees]
    const Split* splits;      // [n_splits]
    const u32* sets;          // [n_splits, set_words]
    const i64* leaves;        // [n_leaves, width]
    const double* targets;    // [n_leaves]; only in regression
    Ancestor* ancestors;      // [n_splits]
    Link* leaf_links;         // [n_leaves]
    const int* n_bins;        // [features]
    const bool* categorical;  // [features]
    int n_trees;
    int n_splits;
    int n_leaves;
    int width;
    int set_words;
    bool by_class;
    bool regression;

    DEVICE Link& link(int reference) const {
        return reference < 0 ? leaf_links[~reference] : ancestors[reference].link;
    }

    DEVICE const i64* sums(i64 leaf) const { return leaves + leaf * width; }

    // The length of a split's set in a fitted tree.
    DEVICE int words(int split) const {
        if (!set_words) return 0;
        const int feature = splits[split].feature;
        return categorical[feature] ? n_bins[feature] / 32 + 1 : 0;
    }

    // Whether a leaf needs a row of fractions.
    DEVICE bool is_mixed(i64 leaf) const {
        int n_present = 0;
        for (int k = 1; width > 3 && k < width; ++k) n_present += sums(leaf)[k] > 0;
        return n_present > 1;
    }
};

// A thread takes a split, and a tree's root if there are that many.
KERNEL link_parents(LinkedTrees raw) {
    const i64 i = grid_thread();
    if (i < raw.n_trees) raw.link(raw.roots[i]) = {~int(i), 0};
    if (i >= raw.n_splits) return;
    raw.link(raw.splits[i].left) = {int(i), 0};
    raw.link(raw.splits[i].right) = {int(i), 1};
}

// Carry one part of a subtree's size upwards. Of the two threads that reach a split, the first
// leaves its size there, plus 1, and stops. The second goes on with the sum. The size travels in
// the atomic itself, so no fence is needed, and no thread waits for another.
DEVICE void carry_up(const LinkedTrees& raw, Link link, int part, u64 size, i64* tree_sizes) {
    for (; link.parent >= 0; link = raw.ancestors[link.parent].link) {
        u64* left_size = &raw.ancestors[link.parent].left_size(part);
        const u64 found = atomicExch(left_size, size + 1);
        if (!found) return;
        const u64 sibling_size = found - 1;
        atomicExch(left_size, link.is_right ? sibling_size : size);
        size += sibling_size + (part == SETS_AT ? raw.words(link.parent) : 0);
    }
    tree_sizes[4 * i64(~link.parent) + part] = i64(size);
}

// A thread takes a leaf. `tree_sizes` [n_trees, 4] is zero at first, and gets all but NODES_AT.
KERNEL measure_trees(LinkedTrees raw, i64* tree_sizes) {
    const i64 leaf = grid_thread();
    if (leaf >= raw.n_leaves) return;
    const Link link = raw.leaf_links[leaf];
    carry_up(raw, link, LEAVES_AT, 1, tree_sizes);
    if (raw.set_words) carry_up(raw, link, SETS_AT, 0, tree_sizes);
    if (raw.width > 3) carry_up(raw, link, FRACTIONS_AT, raw.is_mixed(leaf), tree_sizes);
}

// What the walk passes before it reaches a node.
struct Place {
    i64 n_splits;
    i64 n_leaves;
    i64 n_words;
    i64 n_mixed;

    // Add what lies between a split and one of its children.
    DEVICE void pass(const LinkedTrees& raw, Link link) {
        n_splits += 1;
        n_words += raw.words(link.parent);
        if (!link.is_right) return;
        Ancestor& parent = raw.ancestors[link.parent];
        n_splits += i64(parent.left_size(LEAVES_AT)) - 1;
        n_leaves += i64(parent.left_size(LEAVES_AT));
        n_words += i64(parent.left_size(SETS_AT));
        n_mixed += i64(parent.left_size(FRACTIONS_AT));
    }
};

// Trees of layouts.py, to write to.
struct FittedTrees {
    const i64* starts;  // [n_trees + 1, 4]
    TreeNode* nodes;
    double* leaf_weights;
    u32* leaf_rows;
    u32* sets;
    double* fractions;
};

struct NodeWriter {
    const LinkedTrees& raw;
    const BinEdges& edges;
    const FittedTrees& trees;
    const QuantizationScale& scale;
    const i64* start;  // [4]: the tree's row of `starts`

    DEVICE void write(i64 index, int reference, const Place& place) const {
        trees.nodes[start[NODES_AT] + index] =
            reference < 0 ? leaf_node(~reference, place) : split_node(reference, place);
    }

    DEVICE TreeNode split_node(int index, const Place& place) const {
        const Split split = raw.splits[index];
        const int child = int(1 + 2 * place.n_splits);
        const u32 test = u32(split.feature) << INDEX_SHIFT | u32(split.missing_left);
        if (const int n_words = raw.words(index)) {
            const u32* members = raw.sets + i64(index) * raw.set_words;
            for (int w = 0; w < n_words; ++w)
                trees.sets[start[SETS_AT] + place.n_words + w] = members[w];
            return {double(place.n_words), child, test | IS_CATEGORICAL};
        }
        if (split.next_bin == raw.n_bins[split.feature])  // only the missing go right
            return {bits_float(INFINITY_BITS), child, test};
        return {edges.threshold(split.feature, split.threshold_bin, split.next_bin), child, test};
    }

    DEVICE TreeNode leaf_node(int leaf, const Place& place) const {
        const i64* sums = raw.sums(leaf);
        i64 weight = sums[WEIGHT];
        for (int k = 2; raw.by_class && k < raw.width; ++k) weight += sums[k];
        const i64 at = start[LEAVES_AT] + place.n_leaves;
        trees.leaf_weights[at] = greater(double(weight) * scale.weight_unit, bits_float(1));
        trees.leaf_rows[at] = u32(sums[COUNT]);
        return raw.by_class ? class_leaf(leaf, place) : value_leaf(leaf, int(place.n_leaves));
    }

    DEVICE TreeNode value_leaf(int leaf, int child) const {
        const i64 weight = raw.sums(leaf)[WEIGHT];
        const i64 value = raw.sums(leaf)[VALUE];
        const double mean = double(value) / double(greater<i64>(weight, 1));
        if (!raw.regression) {  // TWO_CLASS_GINI
            const u32 heaviest = value > weight - value;
            return {lesser(greater(mean, 0.0), 1.0), child, heaviest << INDEX_SHIFT | IS_LEAF};
        }
        const double target = raw.targets[leaf];
        return {target == target ? target : scale.offset + mean * scale.value_unit, child, IS_LEAF};
    }

    // No class has a negative weight, since the subtree kernels take no signed weights.
    DEVICE TreeNode class_leaf(int leaf, const Place& place) const {
        const i64* weights = raw.sums(leaf) + 1;
        const int n_classes = raw.width - 1;
        i64 total = 0;
        int heaviest = 0;
        for (int k = 0; k < n_classes; ++k) {
            total += weights[k];
            if (weights[k] > weights[heaviest]) heaviest = k;
        }
        const int child = int(place.n_leaves);
        const u32 test = u32(heaviest) << INDEX_SHIFT | IS_LEAF;
        if (n_classes == 2)
            return {double(weights[1]) / double(greater<i64>(total, 1)), child, test};
        if (!raw.is_mixed(leaf)) return {0.0, child, test};
        double* fractions = trees.fractions + (start[FRACTIONS_AT] + place.n_mixed) * n_classes;
        for (int k = 0; k < n_classes; ++k) fractions[k] = double(weights[k]) / double(total);
        return {double(place.n_mixed), child, test | HAS_FRACTIONS};
    }
};

// A thread takes a split, and a tree's root if there are that many. `scales` is [n_trees].
KERNEL write_nodes(LinkedTrees raw, BinEdges edges, const QuantizationScale* scales,
                   FittedTrees trees) {
    const auto writer = [&](i64 tree) {
        return NodeWriter{raw, edges, trees, scales[tree], trees.starts + 4 * tree};
    };
    const i64 i = grid_thread();
    if (i < raw.n_trees) writer(i).write(0, raw.roots[i], Place{});
    if (i >= raw.n_splits) return;

    Place place = {};
    Link link = raw.ancestors[i].link;
    for (; link.parent >= 0; link = raw.ancestors[link.parent].link) place.pass(raw, link);
    for (int is_right = 0; is_right < 2; ++is_right) {
        Place of_child = place;
        of_child.pass(raw, {int(i), is_right});
        const int child = is_right ? raw.splits[i].right : raw.splits[i].left;
        writer(~link.parent).write(1 + 2 * place.n_splits + is_right, child, of_child);
    }
}
