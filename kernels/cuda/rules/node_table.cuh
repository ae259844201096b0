// The state of a batch of trees whose level loop runs on the device. levels/loop.py allocates it.
//
// A level is four kernels. Three of them are in loop.cu, and take their work from lists that the
// fourth, in plan.cu, has filled. The host never learns the lengths of those lists. When the trees
// are complete the lists stay empty, so further levels do nothing.
#pragma once
#include "../levels/split.cuh"

#pragma from gputree.kernels.rules.node_table import FINISHED, SUBTREE, UNSEARCHED, READY, EXPANDED
#pragma from gputree.kernels.cuda.levels.loop import TREE_STATE, WORK_BITS

// In the table, each node is followed by its totals [width] and its split's set [set_words].
struct TableNode {
    Node node;      // its slot is -1 if it holds none
    Split split;    // once EXPANDED, `left` and `right` are indices among the nodes of its tree
    double target;  // in regression: the target that its rows share, or NaN
    i64 filled[2];  // the rows that the partition has reserved in each child
    int state;
    int first_turn;    // of the feature batch that it searches
    int smaller_slot;  // holds its sibling's histogram, to subtract from its own slot; or -1
    int winner;        // the position of its split's feature in the batch

    DEVICE i64* totals() { return reinterpret_cast<i64*>(this + 1); }
    DEVICE u32* set(int width) { return reinterpret_cast<u32*>(totals() + width); }
    DEVICE i64 n_rows() const { return node.stop - node.start; }
};

// Nodes with an amount of work each, laid end to end. One atomic reserves both an element and its
// range of work, so `firsts` ascends whichever thread comes first.
struct WorkList {
    u64* size;    // the number of nodes, above WORK_BITS bits that hold their total work
    int* ids;     // [slots]
    i64* firsts;  // [slots]: the work before each node

    DEVICE int n_nodes() const { return int(*size >> WORK_BITS); }
    DEVICE i64 total_work() const { return i64(*size & ((1ull << WORK_BITS) - 1)); }

    DEVICE void push(int id, i64 work) const {
        const u64 before = atomicAdd(size, (1ull << WORK_BITS) + u64(work));
        ids[before >> WORK_BITS] = id;
        firsts[before >> WORK_BITS] = i64(before & ((1ull << WORK_BITS) - 1));
    }
};

struct LevelCounts {
    int n_growing;    // trees
    int n_to_search;  // the length of Levels::to_search, while the plan fills it
    int n_to_score;   // a copy, which lets the scoring kernel empty the list that it reads
};

// A node's id is `tree * tree_capacity + its index in the tree`. Tree t owns the `tree_slots` slots
// from `t * tree_slots`.
struct Levels {
    i64* nodes;        // [trees * tree_capacity, node_size]: TableNode
    TreeState* trees;  // [trees]
    LevelCounts* counts;
    i64* pool;              // [slots, max_features, bins, width]
    int* free_slots;        // [trees, tree_slots]: a stack for each tree
    double* scores;         // [slots, max_features]
    i64* candidates;        // [slots, max_features, record_size]: each feature's best SplitRecord
    WorkList to_partition;  // work is in tiles
    WorkList to_build;      // work is in rows, plus node_cost for each node
    int* to_search;         // [slots]
    double speculation;     // see TreeBuilder.speculation
    int n_trees;
    int tree_capacity;
    int tree_slots;
    int node_size;
    int record_size;
    int max_leaves;  // 0 for depth-wise growth
    int subtree_max_rows;
    int partition_tile_rows;
    int node_cost;  // of clearing and flushing a histogram in shared memory, in rows

    DEVICE TableNode& at(i64 id) const {
        return *reinterpret_cast<TableNode*>(nodes + id * node_size);
    }
    DEVICE TableNode& at(int tree, int index) const { return at(tree * tree_capacity + index); }
    DEVICE SplitRecord candidate(i64 index) const { return {candidates + index * record_size}; }

    // Have the next level build a node's histograms from its rows.
    DEVICE void queue_build(int id) const { to_build.push(id, node_cost + at(id).n_rows()); }
    DEVICE void queue_search(int id) const { to_search[atomicAdd(&counts->n_to_search, 1)] = id; }

    // Fill in a new node, whose Node and totals are already written. Returns whether it needs a
    // search.
    DEVICE bool open(const SplitParams& params, TableNode& added) const {
        const i64* total = added.totals();
        NodeStats stats = {int(total[COUNT]), 0, 0, 0, 0.0, added.node.min_weight, 0.0};
        if (BY_CLASS) {
            for (int k = 1; k < params.width(); ++k) stats.n_classes += total[k] != 0;
        } else {
            stats.weight = Sum(total[WEIGHT]);
            stats.value = Sum(total[VALUE]);
        }
        added.state = stats.rows <= subtree_max_rows ? SUBTREE : UNSEARCHED;
        if (!may_split(params, stats, added.node.depth)) added.state = FINISHED;
        added.node.slot = -1;
        added.node.squares = 0;
        added.node.square_fractions = 0;
        added.first_turn = 0;
        added.smaller_slot = -1;
        return added.state == UNSEARCHED;
    }

    // One thread starts a tree from its root, whose sums are `total` [width].
    DEVICE void start_tree(const SplitParams& params, const Node& root, const i64* total) const {
        const int id = root.tree * tree_capacity;
        TableNode& added = at(id);
        added.node = root;
        added.node.stop = root.start + total[COUNT];
        for (int k = 0; k < params.width(); ++k) added.totals()[k] = total[k];
        const bool is_open = open(params, added);
        trees[root.tree] = {1, 0, 1, 0, 0, is_open};
        if (!is_open) return;
        added.node.slot = root.tree * tree_slots;
        queue_build(id);
        queue_search(id);
        atomicAdd(&counts->n_growing, 1);
    }
};
