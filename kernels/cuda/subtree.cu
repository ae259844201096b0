// Whole subtrees, each finished by a block of WARPS warps, which reads the root's entries once.
//
// The block keeps a stack of nodes, and works in rounds. A round pops up to one node for each
// warp, and shares the warps equally among them. A warp searches its part of its node's features,
// each in a histogram of its own. Then the first warp of each team takes the best split,
// partitions the node and settles both children: as a leaf, as a twig, or back on the stack.
//
// ROWS_ON_CHIP and SCRATCH_ON_CHIP say whether the rows' bins, and the warps' histograms, fit in
// shared memory. What does not fit stays in global memory.
#include "raw_trees.cuh"
#include "scan.cuh"

struct Task {
    int* link;  // where its reference belongs
    u64 key;
    int start, stop;  // in the items of its depth's parity
    int depth, first_rank;
};

struct SubtreeLaunch {
    Task* stacks;    // [blocks, capacity]
    int capacity;    // the entries of the largest root
    int row_words;   // that a row's bins take on chip; odd, to spread the rows over the banks
    int warp_subtree_rows;   // nodes of up to so many entries are left to warp_subtree.cu
    int row_stats, items, bins;  // where each starts in shared memory, after the desks
};

struct Best {
    Split split;
    int rank;
};

struct Subtree {
    const BinnedView& table;
    const SplitParams& params;
    const RowBuffers& row_buffers;
    const RawTrees& raw_trees;
    const SubtreeLaunch& launch_layout;
    const ScanScratch& scratch;
    Task* stack;
    Pair* row_stats;  // [capacity]: of the root's entries, which a node's items index
    u16* item_buffers;  // [2, capacity]
    u32* row_bins;     // [capacity, row_words]
    int index = 0;     // of the root
    const u32* rows = nullptr;

    DEVICE const Node& root() const { return raw_trees.roots[index]; }
    DEVICE u16* items(int depth) const { return item_buffers + (depth & 1) * launch_layout.capacity; }

    DEVICE int bin(int item, int feature) const {
        if (ROWS_ON_CHIP) return reinterpret_cast<Bin*>(row_bins + item * launch_layout.row_words)[feature];
        return table.by_column[feature * table.n_rows + rows[item]];
    }

    // The whole block calls this; one warp calls each function after it.
    DEVICE Task load(int root_index) {
        index = root_index;
        const Node& node = root();
        const i64 first = row_buffers.buffer(node.depth) + node.start;
        const int size = int(node.stop - node.start);
        rows = row_buffers.row_indices + first;
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
            row_stats[i] = row_buffers.row_stats[first + i];
            items(node.depth)[i] = u16(i);
        }
        if (ROWS_ON_CHIP) {
            const int pitch = table.row_length * sizeof(Bin) / 4;
            const int n_words = lesser(pitch, launch_layout.row_words);
            const u32* words = reinterpret_cast<const u32*>(table.by_row);
#pragma unroll 4
            for (int i = threadIdx.x; i < size * n_words; i += blockDim.x) {
                const int item = i / n_words, word = i % n_words;
                row_bins[item * launch_layout.row_words + word] = words[i64(rows[item]) * pitch + word];
            }
        }
        return {raw_trees.counts + N_COUNTS + index, node.key, 0, size, node.depth, 0};
    }

    DEVICE NodeStats describe_node(const Task& task) const {
        NodeStats node_stats = {task.stop - task.start, 0, 0, 0, 0.0, root().min_weight, root().l2};
        __syncwarp();
        if (!PAIRED) {
            for (int k = lane(); k < params.width(); k += 32) scratch.total[k] = 0;
            __syncwarp();
        }
        for (int i = task.start + lane(); i < task.stop; i += 32) {
            const Pair pair = row_stats[items(task.depth)[i]];
            if (PAIRED) {
                node_stats.weight += pair.weight;
                node_stats.value += pair.value;
            } else {
                add_shared(scratch.total + 1 + pair.value, pair.weight);
            }
        }
        if (PAIRED) {
            node_stats.weight = warp_sum(node_stats.weight);
            node_stats.value = warp_sum(node_stats.value);
        } else {
            list_classes(params, scratch, node_stats);
        }
        return node_stats;
    }

    DEVICE double uniform_target(const Task& task) const {
        if (CRITERION != SQUARED_ERROR) return not_a_number();
        const u16* own = items(task.depth);
        const double first = table.targets[rows[own[task.start]]];
        for (int i = task.start + lane(); i - lane() < task.stop; i += 32)
            if (warp_any(i < task.stop && table.targets[rows[own[i]]] != first))
                return not_a_number();
        return first + 0.0;
    }

    // The best of every `step`-th feature of the node's lot, from place `first`.
    DEVICE Best search(const Task& task, const NodeStats& node_stats, int first, int step) const {
        Best best = {{NO_SCORE, -1}, 0};
        for (int j = first; j < feature_batch_size(table, params, task.first_rank); j += step) {
            const int place = ranked(table, params, task.key, task.first_rank + j);
            const int feature = table.candidate(root().tree, place);
            for (int i = task.start + lane(); i < task.stop; i += 32) {
                const int item = items(task.depth)[i];
                const Pair pair = row_stats[item];
                Sum* bin_stats = scratch.histogram + i64(bin(item, feature)) * params.width();
                add_shared(bin_stats + COUNT, 1);
                add_shared(bin_stats + (PAIRED ? WEIGHT : 1 + pair.value), pair.weight);
                if (PAIRED && pair.value) add_shared(bin_stats + VALUE, pair.value);
            }
            Scan<Sum> scan = {table, params, node_stats, scratch, scratch.histogram, feature};
            const Cut cut = scan.search(task.key);
            if (cut.score > best.split.gain) best = {scan.record(cut, scratch.members), j};
            clear(node_stats, scan.n);
        }
        return best;
    }

    // A histogram is zero between searches, and only its occupied bins need clearing.
    DEVICE void clear(const NodeStats& node_stats, int n_occupied) const {
        __syncwarp();
        for (int i = lane(); i < n_occupied; i += 32) {
            Sum* bin_stats = scratch.histogram + i64(scratch.order[i]) * params.width();
            bin_stats[COUNT] = 0;
            if (PAIRED) bin_stats[WEIGHT] = bin_stats[VALUE] = 0;
            for (int c = 0; !PAIRED && c < node_stats.n_classes; ++c) bin_stats[scratch.classes[c]] = 0;
        }
        __syncwarp();
    }

    // Fill the other buffer from both ends, and return where the right child starts.
    DEVICE int partition(const Task& task, const Split& split, const u32* members) const {
        const Test test(table, split, members);
        int left = task.start, right = task.stop - 1;
        for (int i = task.start + lane(); i - lane() < task.stop; i += 32) {
            const bool inside = i < task.stop;
            const u16 item = inside ? items(task.depth)[i] : 0;
            const bool goes_left = inside && test.goes_left(bin(item, split.feature));
            const u32 lefts = warp_ballot(goes_left);
            const int before = __popc(lefts & lanes_before());
            if (inside)
                items(task.depth + 1)[goes_left ? left + before : right - (lane() - before)] = item;
            left += __popc(lefts);
            right -= 32 - __popc(lefts);
        }
        return left;
    }

    DEVICE void push(const Task& task, int* height) const {
        if (lane() == 0) stack[atomicAdd(height, 1)] = task;
    }

    DEVICE void end_in_leaf(const Task& task, const NodeStats& node_stats, double target) const {
        int at = lane() == 0 ? raw_trees.add_leaf(params, node_stats, target, task.link) : 0;
        at = warp_read(at, 0);
        for (int k = 1 + lane(); !PAIRED && k < params.width(); k += 32)
            raw_trees.leaves[i64(at) * params.width() + k] = scratch.total[k];
    }

    // A twig's entries go back to global memory, into the buffer that the root is not in.
    DEVICE void end_in_warp_subtree(const Task& task) const {
        const i64 first = row_buffers.buffer(root().depth + 1) + root().start + task.start;
        const int size = task.stop - task.start;
        if (lane() < size) {
            const int item = items(task.depth)[task.start + lane()];
            row_buffers.row_indices[first + lane()] = rows[item];
            row_buffers.row_stats[first + lane()] = row_stats[item];
        }
        if (lane() == 0)
            raw_trees.warp_subtrees[atomicAdd(raw_trees.counts + N_WARP_SUBTREES, 1)] = {task.link, task.key,   first,
                                                                 size,      task.depth, index};
    }

    DEVICE void settle(const Task& task, int* height) const {
        const NodeStats node_stats = describe_node(task);
        const double target = uniform_target(task);
        if (target == target || !may_split(params, node_stats, task.depth))
            end_in_leaf(task, node_stats, target);
        else if (node_stats.rows <= launch_layout.warp_subtree_rows)
            end_in_warp_subtree(task);
        else
            push(task, height);
    }

    // Act on what a team found. `members` is the set of the warp that found it.
    DEVICE void conclude(Task task, const NodeStats& node_stats, Split split, const u32* members,
                         int* height) const {
        task.first_rank += params.max_features;
        if (split.feature < 0 && task.first_rank < table.n_candidates) return push(task, height);
        split.gain = gain_of(node_stats, split.gain);
        if (split.gain < 0 || split.gain < root().min_gain)
            return end_in_leaf(task, node_stats, not_a_number());

        const int at = warp_read(lane() == 0 ? raw_trees.add_split(split, task.link) : 0, 0);
        if (table.categorical[split.feature])
            for (int word = lane(); word < table.set_words; word += 32)
                raw_trees.set(table, at)[word] = members[word];
        const int middle = partition(task, split, members);
#pragma unroll 1
        for (int side = LEFT_CHILD; side <= RIGHT_CHILD; ++side)
            settle({side ? &raw_trees.splits[at].right : &raw_trees.splits[at].left,
                    random_bits(task.key, side), side ? middle : task.start,
                    side ? task.stop : middle, task.depth + 1, 0},
                   height);
    }
};

KERNEL __launch_bounds__(32 * WARPS, 1)
grow_subtrees(BinnedView table, SplitParams params, RowBuffers row_buffers, RawTrees raw_trees, SubtreeLaunch launch_layout, ScratchLayout scratch_layout) {
    extern __shared__ Pair shared_pairs[];
    __shared__ Best bests[WARPS];
    __shared__ int heights[2], taken;  // the stack's height in this round, and in the next
    u8* shared = reinterpret_cast<u8*>(shared_pairs);
    u8* block_scratch = SCRATCH_ON_CHIP ? shared : scratch_layout.memory + i64(blockIdx.x) * WARPS * scratch_layout.bytes;
    const ScanScratch scratch = scratch_layout.at(block_scratch, warp());
    for (i64 i = lane(); i < i64(table.histogram_length) * params.width(); i += 32) scratch.histogram[i] = 0;
    Subtree subtree = {table, params, row_buffers, raw_trees, launch_layout, scratch,
                       launch_layout.stacks + i64(blockIdx.x) * launch_layout.capacity,
                       reinterpret_cast<Pair*>(shared + launch_layout.row_stats),
                       reinterpret_cast<u16*>(shared + launch_layout.items),
                       reinterpret_cast<u32*>(shared + launch_layout.bins)};
    while (true) {
        __syncthreads();
        if (threadIdx.x == 0) {
            taken = atomicAdd(raw_trees.counts + N_ROOTS_TAKEN, 1);
            heights[0] = 0;
        }
        __syncthreads();
        if (taken >= raw_trees.n_roots) break;
        const Task root = subtree.load(taken);
        __syncthreads();
        if (warp() == 0) subtree.settle(root, heights);

        for (int now = 0;; now ^= 1) {
            __syncthreads();
            const int height = heights[now], n_warp_groups = lesser(height, WARPS);
            if (height == 0) break;
            if (threadIdx.x == 0) heights[now ^ 1] = height - n_warp_groups;
            const int warp_group_size = WARPS / n_warp_groups;
            const int warp_group = warp() / warp_group_size, member = warp() % warp_group_size;
            Task task = {};
            NodeStats node_stats = {};
            if (warp_group < n_warp_groups) {
                task = subtree.stack[height - 1 - warp_group];
                node_stats = subtree.describe_node(task);
                const Best best = subtree.search(task, node_stats, member, warp_group_size);
                if (lane() == 0) bests[warp()] = best;
            }
            __syncthreads();
            if (warp_group < n_warp_groups && member == 0) {
                int winner = warp();
                for (int other = winner + 1; other < warp() + warp_group_size; ++other) {
                    const double lead = bests[other].split.gain - bests[winner].split.gain;
                    if (lead > 0 || (lead == 0 && bests[other].rank < bests[winner].rank))
                        winner = other;
                }
                const u32* members = scratch_layout.at(block_scratch, winner).members;
                subtree.conclude(task, node_stats, bests[winner].split, members, heights + (now ^ 1));
            }
        }
    }
}
