// Plans the next level on the device; see node_table.cuh.
//
// A block takes a tree, and a thread takes a node. The block picks the best feature of each node
// that was just searched, selects the nodes to split, adds their children, assigns slots of the
// pool, and lists the work of the next level.
#include "../rules/best_first.cuh"

// What the threads of a block change together, in shared memory.
struct PlanCounts {
    TreeState tree;
    int n_queued;  // for a search
    int n_chosen;  // by the replay
};

struct Planner {
    const BinnedView& table;
    const SplitParams& params;
    const Levels& levels;
    PlanCounts& counts;
    int tree;

    DEVICE int id(int index) const { return tree * levels.tree_capacity + index; }
    DEVICE int* free_slots() const { return levels.free_slots + tree * levels.tree_slots; }

    // A barrier separates the calls of these two. The host gives a tree as many slots as it can
    // ever hold at once.
    DEVICE void release_slot(Node& node) const {
        free_slots()[atomicAdd(&counts.tree.n_free_slots, 1)] = node.slot;
        node.slot = -1;
    }

    DEVICE int take_slot() const {
        const int top = atomicSub(&counts.tree.n_free_slots, 1);
        if (top > 0) return free_slots()[top - 1];
        return tree * levels.tree_slots + atomicAdd(&counts.tree.n_slots_used, 1);
    }

    DEVICE void queue_search(int index) const {
        levels.queue_search(id(index));
        atomicAdd(&counts.n_queued, 1);
    }

    DEVICE SplitRecord winning_record(const TableNode& node) const {
        return levels.candidate(i64(node.node.slot) * params.max_features + node.winner);
    }

    // Give a searched node its split, make it a leaf, or send it on to its next feature batch.
    DEVICE void choose_split(int index) const {
        TableNode& searched = levels.at(tree, index);
        const double* scores = levels.scores + i64(searched.node.slot) * params.max_features;
        Cut winner;  // its code is a position in the feature batch
        const int n_features = feature_batch_size(table, params, searched.first_turn);
        for (int j = 0; j < n_features; ++j) winner.improve({scores[j], j});
        searched.winner = winner.code;
        const SplitRecord record = winning_record(searched);
        const Split split = record.split();
        searched.split = split;
        if (REGRESSION && searched.target == searched.target) {
            searched.state = FINISHED;
        } else if (split.feature >= 0 && split.gain >= searched.node.min_gain) {
            searched.state = READY;
            const int width = params.width();
            for (int w = 0; table.categorical[split.feature] && w < table.set_words; ++w)
                searched.set(width)[w] = record.set(width)[w];
        } else if (split.feature < 0 && searched.first_turn + n_features < table.n_candidates) {
            searched.first_turn += n_features;
            levels.queue_build(id(index));
            queue_search(index);
            atomicMin(&counts.tree.first_open, index);
        } else {
            searched.state = FINISHED;
        }
    }

    // Add the children of a node. If the tree's part of the table is full, the node stays READY.
    DEVICE void expand(int index) const {
        const int first = atomicAdd(&counts.tree.n_nodes, 2);
        if (first + 2 > levels.tree_capacity) return;
        TableNode& parent = levels.at(tree, index);
        parent.state = EXPANDED;
        parent.split.left = first;
        parent.split.right = first + 1;
        const i64* left = winning_record(parent).left();
        // On a worker this is too far, until `place_children` corrects it.
        const i64 middle = lesser(parent.node.start + left[COUNT], parent.node.stop);
        bool reads_rows = REGRESSION;  // a regression leaf compares its targets
        for (int side = LEFT_CHILD; side <= RIGHT_CHILD; ++side) {
            TableNode& child = levels.at(tree, first + side);
            child.node = parent.node;
            child.node.start = side ? middle : parent.node.start;
            child.node.stop = side ? parent.node.stop : middle;
            child.node.key = random_bits(parent.node.key, side);
            child.node.depth += 1;
            for (int k = 0; k < params.width(); ++k)
                child.totals()[k] = side ? parent.totals()[k] - left[k] : left[k];
            if (levels.open(params, child)) queue_search(first + side);
            reads_rows |= child.state != FINISHED;
        }
        TableNode& left_child = levels.at(tree, first);
        TableNode& right_child = levels.at(tree, first + 1);
        bound_children(direction_of(params, parent.split.feature), left_child.node,
                       right_child.node, left_child.totals(), right_child.totals());
        if (reads_rows) {
            parent.filled[0] = 0;
            parent.filled[1] = 0;
            const int tile_rows = levels.partition_tile_rows;
            levels.to_partition.push(id(index), (parent.n_rows() + tile_rows - 1) / tile_rows);
        }
        const int left_is_larger = 2 * left[COUNT] > parent.totals()[COUNT];
        assign_slots(parent.node, first + left_is_larger, first + 1 - left_is_larger);
    }

    // One child takes over the parent's slot. If that child needs no search, the next plan frees
    // the slot.
    DEVICE void assign_slots(Node& parent, int smaller_index, int larger_index) const {
        TableNode& smaller = levels.at(tree, smaller_index);
        TableNode& larger = levels.at(tree, larger_index);
        bool builds_smaller = smaller.state == UNSEARCHED;
        if (larger.state == UNSEARCHED) {
            const bool subtracts = params.max_features == table.n_candidates;
            builds_smaller |= subtracts;
            larger.node.slot = parent.slot;
            if (builds_smaller) smaller.node.slot = take_slot();
            if (subtracts)
                larger.smaller_slot = smaller.node.slot;
            else
                levels.queue_build(id(larger_index));
        } else {
            smaller.node.slot = parent.slot;
        }
        if (builds_smaller) levels.queue_build(id(smaller_index));
        parent.slot = -1;
    }

    // The whole block expands the nodes that a replay chooses. If there are none the tree is
    // complete, and the nodes that were split on a wrong guess become leaves.
    DEVICE void grow_best_first(int n_nodes, const Replay& replay) const {
        for (int i = threadIdx.x; i < n_nodes; i += blockDim.x) replay.load(i, levels.at(tree, i));
        __syncthreads();
        if (threadIdx.x == 0) {
            // Guesses must leave room in the table for every split that the tree may yet need.
            const int room = (levels.tree_capacity - n_nodes) / 2 - (levels.max_leaves - 1);
            counts.n_chosen = replay.run(levels.max_leaves, levels.speculation, room);
        }
        __syncthreads();
        for (int i = threadIdx.x; i < counts.n_chosen; i += blockDim.x) expand(replay.chosen[i]);
        for (int i = threadIdx.x; counts.n_chosen == 0 && i < n_nodes; i += blockDim.x)
            if (!replay.is_in_tree(i)) levels.at(tree, i).state = FINISHED;
    }
};

KERNEL plan_level(BinnedView table, SplitParams params, Levels levels) {
    extern __shared__ double replay_memory[];  // only for best-first growth
    __shared__ PlanCounts counts;
    const int tree = blockIdx.x;
    const TreeState before = levels.trees[tree];
    if (!before.is_growing) return;
    if (threadIdx.x == 0) {
        counts = {before, 0, 0};
        counts.tree.first_open = before.n_nodes;
    }
    __syncthreads();

    const Planner planner = {table, params, levels, counts, tree};
    for (int i = before.first_open + threadIdx.x; i < before.n_nodes; i += blockDim.x) {
        TableNode& node = levels.at(tree, i);
        if (node.state == UNSEARCHED) planner.choose_split(i);
        if (node.state <= SUBTREE && node.node.slot >= 0) planner.release_slot(node.node);
    }
    __syncthreads();

    if (levels.max_leaves == 0) {
        for (int i = before.first_open + threadIdx.x; i < before.n_nodes; i += blockDim.x)
            if (levels.at(tree, i).state == READY) planner.expand(i);
    } else if (counts.tree.first_open == before.n_nodes) {  // a replay needs every node's gain
        planner.grow_best_first(before.n_nodes, Replay(replay_memory, levels.tree_capacity));
    }
    __syncthreads();

    if (threadIdx.x) return;
    TreeState after = counts.tree;
    after.n_nodes = lesser(after.n_nodes, levels.tree_capacity);
    after.n_free_slots = greater(after.n_free_slots, 0);
    after.n_levels += 1;
    after.is_growing = counts.n_queued > 0 || counts.n_chosen > 0;
    levels.trees[tree] = after;
    if (!after.is_growing) atomicSub(&levels.counts->n_growing, 1);
}

// In a sharded fit the totals count the rows of all workers, so only the partition tells how many
// of this one's went left. One block then gives the children their ranges, and one of its threads
// lays out the work of their histograms again.
KERNEL place_children(Levels levels) {
    for (int i = threadIdx.x; i < levels.to_partition.n_nodes(); i += blockDim.x) {
        const TableNode& parent = levels.at(levels.to_partition.ids[i]);
        const i64 middle = parent.node.start + parent.filled[0];
        levels.at(parent.node.tree, parent.split.left).node.stop = middle;
        levels.at(parent.node.tree, parent.split.right).node.start = middle;
    }
    const int n_to_build = levels.to_build.n_nodes();
    __syncthreads();
    if (threadIdx.x) return;
    *levels.to_build.size = 0;
    for (int i = 0; i < n_to_build; ++i) levels.queue_build(levels.to_build.ids[i]);
}

// A thread starts a tree, as TreeBuilder.start does. `totals` is [trees, width], and `roots`
// [trees] is the result of TreeBuilder._new_roots.
KERNEL start_trees(SplitParams params, Levels levels, const Node* roots, const i64* totals,
                   double min_weight_fraction) {
    if (grid_thread() >= levels.n_trees) return;
    Node root = roots[grid_thread()];
    const i64* total = totals + grid_thread() * params.width();
    i64 weight = total[WEIGHT];
    for (int k = 2; BY_CLASS && k < params.width(); ++k) weight += total[k];
    root.min_weight =
        greater(root.min_weight, __double2ll_ru(double(weight) * min_weight_fraction));
    if (CRITERION != NEWTON) root.min_gain = root.min_gain * double(weight) * NEARLY;
    levels.start_tree(params, root, total);
}
