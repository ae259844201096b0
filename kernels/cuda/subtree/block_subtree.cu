// Grows whole subtrees. A block of WARPS warps finishes one at a time, and reads its rows once.
//
// The block keeps a stack of nodes, and works in passes. A pass pops up to one node for each warp,
// and divides the warps into equal groups, one for each node. A warp searches its share of the
// node's features, each in the warp's own histogram, with a lane for each row and then for each
// bin. The first warp of a group then takes the best split, and partitions the node. Each child
// becomes a leaf, is left to warp_subtree.cu, or goes on the stack.
//
// BINS_IN_SHARED_MEMORY and SCRATCH_IN_SHARED_MEMORY say whether the rows' bins and the warps'
// histograms fit there. What does not fit stays in global memory.
#include "raw_trees.cuh"
#include "../search/scan.cuh"

// A node on the stack. A row of the subtree is named by its `local_row`, from 0 to its size.
struct Task {
    int* link;  // where to write the index of its split, or ~index of its leaf
    u64 key;
    int start;  // its rows are at start..stop - 1 of local_rows(depth)
    int stop;
    int depth;
    int first_turn;
};

struct SubtreeLaunch {
    Task* stacks;           // [blocks, capacity]
    int capacity;           // the rows of the largest root
    int row_words;          // of one row's bins; odd, to spread the rows over the banks
    int warp_subtree_rows;  // nodes of up to this many rows are left to warp_subtree.cu
    // The offsets of three arrays in shared memory, which follow the warps' scratch.
    int row_stats;
    int local_rows;
    int bins;
};

struct Best {
    Split split;
    int turn;
};

struct Subtree {
    const BinnedView& table;
    const SplitParams& params;
    const RowBuffers& buffers;
    const RawTrees& raw_trees;
    const SubtreeLaunch& launch;
    const ScanScratch& scratch;
    Task* stack;
    Pair* row_stats;         // [capacity]: by local row
    u16* local_row_buffers;  // [2, capacity]
    u32* row_bins;           // [capacity, row_words]
    int index = 0;           // of the root
    const u32* rows = nullptr;

    DEVICE const Node& root() const { return raw_trees.roots[index]; }
    DEVICE u16* local_rows(int depth) const {
        return local_row_buffers + (depth & 1) * launch.capacity;
    }

    DEVICE int bin(int local_row, int feature) const {
        if (BINS_IN_SHARED_MEMORY)
            return reinterpret_cast<Bin*>(row_bins + local_row * launch.row_words)[feature];
        return table.by_column[feature * table.n_rows + rows[local_row]];
    }

    // The whole block calls this; one warp calls each function after it.
    DEVICE Task load(int root_index) {
        index = root_index;
        const Node& node = root();
        const i64 first = buffers.buffer(node.depth) + node.start;
        const int size = int(node.stop - node.start);
        rows = buffers.row_indices + first;
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
            row_stats[i] = buffers.row_stats[first + i];
            local_rows(node.depth)[i] = u16(i);
        }
        if (BINS_IN_SHARED_MEMORY) {
            const int pitch = table.row_length * sizeof(Bin) / 4;
            const int n_words = lesser(pitch, launch.row_words);
            const u32* words = reinterpret_cast<const u32*>(table.by_row);
#pragma unroll 4
            for (int i = threadIdx.x; i < size * n_words; i += blockDim.x) {
                const int local_row = i / n_words;
                const int word = i % n_words;
                row_bins[local_row * launch.row_words + word] =
                    words[i64(rows[local_row]) * pitch + word];
            }
        }
        return {raw_trees.counts + N_COUNTS + index, node.key, 0, size, node.depth, 0};
    }

    DEVICE NodeStats describe_node(const Task& task) const {
        NodeStats stats = {task.stop - task.start, 0, 0, 0, 0.0, root().min_weight, root().l2};
        __syncwarp();
        if (BY_CLASS) {
            for (int k = lane(); k < params.width(); k += 32) scratch.total[k] = 0;
            __syncwarp();
        }
        for (int i = task.start + lane(); i < task.stop; i += 32) {
            const Pair pair = row_stats[local_rows(task.depth)[i]];
            if (!BY_CLASS) {
                stats.weight += pair.weight;
                stats.value += pair.value;
            } else {
                add_shared(scratch.total + 1 + pair.value, pair.weight);
            }
        }
        if (!BY_CLASS) {
            stats.weight = warp_sum(stats.weight);
            stats.value = warp_sum(stats.value);
        } else {
            list_classes(params, scratch, stats);
        }
        return stats;
    }

    DEVICE double noise(const Task& task, const NodeStats& stats) const {
        const Sum value = BY_CLASS ? scratch.total[VALUE] : stats.value;
        const Deviations<Sum> deviations(params, stats.rows, stats.weight, value, scratch.total);
        Squares squares;
        for (int i = task.start + lane(); i < task.stop; i += 32)
            deviations.add(row_stats[local_rows(task.depth)[i]], squares);
        return noise_of(params, stats, {warp_sum(squares.whole), warp_sum(squares.fraction)});
    }

    DEVICE double uniform_target(const Task& task) const {
        if (!REGRESSION) return not_a_number();
        const u16* own = local_rows(task.depth);
        const double first = table.targets[rows[own[task.start]]];
        for (int i = task.start + lane(); i - lane() < task.stop; i += 32)
            if (warp_any(i < task.stop && table.targets[rows[own[i]]] != first))
                return not_a_number();
        return first + 0.0;
    }

    // The best split on every `step`-th feature of the node's batch, from position `first`.
    // It goes to `best`, in shared memory, so that only its score takes registers.
    DEVICE void search(const Task& task, const NodeStats& stats, int first, int step,
                       Best& best) const {
        double best_score = NO_SCORE;
        if (lane() == 0) best = {{NO_SCORE, -1}, 0};
        for (int j = first; j < feature_batch_size(table, params, task.first_turn); j += step) {
            const int place = feature_at_turn(params.shuffle_features, task.key,
                                              task.first_turn + j, table.n_candidates);
            const int feature = table.candidate(root().tree, place);
            for (int i = task.start + lane(); i < task.stop; i += 32) {
                const int local_row = local_rows(task.depth)[i];
                const Pair pair = row_stats[local_row];
                Sum* bin_stats = scratch.histogram + i64(bin(local_row, feature)) * params.width();
                add_shared(bin_stats + COUNT, 1);
                add_shared(bin_stats + (BY_CLASS ? 1 + pair.value : WEIGHT), pair.weight);
                if (!BY_CLASS && pair.value) add_shared(bin_stats + VALUE, pair.value);
            }
            Scan<Sum> scan = {table, params, stats, scratch, scratch.histogram, feature};
            const Cut cut = scan.search(task.key);
            if (cut.score > best_score) {
                best_score = cut.score;
                const Split split = scan.record(cut, scratch.members);
                if (lane() == 0) best = {split, j};
            }
            clear(stats, scan.n);
        }
    }

    // A histogram is zero between searches, and only its occupied bins need clearing.
    DEVICE void clear(const NodeStats& stats, int n_occupied) const {
        __syncwarp();
        for (int i = lane(); i < n_occupied; i += 32) {
            Sum* bin_stats = scratch.histogram + i64(scratch.order[i]) * params.width();
            bin_stats[COUNT] = 0;
            if (!BY_CLASS) {
                bin_stats[WEIGHT] = 0;
                bin_stats[VALUE] = 0;
            }
            for (int c = 0; BY_CLASS && c < stats.n_classes; ++c) bin_stats[scratch.classes[c]] = 0;
        }
        __syncwarp();
    }

    // Fill the other buffer from both ends, and return where the right child starts.
    DEVICE int partition(const Task& task, const Split& split, const u32* members) const {
        const SplitTest test(table, split, members);
        int left = task.start;
        int right = task.stop - 1;
        for (int i = task.start + lane(); i - lane() < task.stop; i += 32) {
            const bool inside = i < task.stop;
            const u16 local_row = inside ? local_rows(task.depth)[i] : 0;
            const bool goes_left = inside && test.goes_left(bin(local_row, split.feature));
            const u32 lefts = warp_ballot(goes_left);
            const int before = __popc(lefts & lanes_before());
            if (inside)
                local_rows(task.depth + 1)[goes_left ? left + before : right - (lane() - before)] =
                    local_row;
            left += __popc(lefts);
            right -= 32 - __popc(lefts);
        }
        return left;
    }

    DEVICE void push(const Task& task, int* height) const {
        if (lane() == 0) stack[atomicAdd(height, 1)] = task;
    }

    DEVICE void end_in_leaf(const Task& task, const NodeStats& stats, double target) const {
        int at = lane() == 0 ? raw_trees.add_leaf(params, stats, target, task.link) : 0;
        at = warp_read(at, 0);
        for (int k = 1 + lane(); BY_CLASS && k < params.width(); k += 32)
            raw_trees.leaves[i64(at) * params.width() + k] = scratch.total[k];
    }

    // The rows of a warp subtree go back to global memory, into the buffer that the root is not in.
    DEVICE void end_in_warp_subtree(const Task& task) const {
        const i64 first = buffers.buffer(root().depth + 1) + root().start + task.start;
        const int size = task.stop - task.start;
        if (lane() < size) {
            const int local_row = local_rows(task.depth)[task.start + lane()];
            buffers.row_indices[first + lane()] = rows[local_row];
            buffers.row_stats[first + lane()] = row_stats[local_row];
        }
        if (lane() == 0)
            raw_trees.warp_subtrees[atomicAdd(raw_trees.counts + N_WARP_SUBTREES, 1)] = {
                task.link, task.key, first, size, task.depth, index};
    }

    // Decide what becomes of a new node.
    DEVICE void add_node(const Task& task, int* height) const {
        const NodeStats stats = describe_node(task);
        const double target = uniform_target(task);
        if (target == target || !may_split(params, stats, task.depth))
            end_in_leaf(task, stats, target);
        else if (stats.rows <= launch.warp_subtree_rows)
            end_in_warp_subtree(task);
        else
            push(task, height);
    }

    // Apply the best split of a group of warps. `members` is the set of the warp that found it.
    DEVICE void apply_split(Task task, const NodeStats& stats, Split split, const u32* members,
                            int* height) const {
        task.first_turn += params.max_features;
        if (split.feature < 0 && task.first_turn < table.n_candidates) return push(task, height);
        split.gain = gain_of(stats, split.gain);
        if (split.gain < 0 || split.gain < root().min_gain)
            return end_in_leaf(task, stats, not_a_number());

        const int at = warp_read(lane() == 0 ? raw_trees.add_split(split, task.link) : 0, 0);
        if (table.is_categorical(split.feature))
            for (int word = lane(); word < table.set_words; word += 32)
                raw_trees.set(table, at)[word] = members[word];
        const int middle = partition(task, split, members);
#pragma unroll 1
        for (int side = LEFT_CHILD; side <= RIGHT_CHILD; ++side)
            add_node({side ? &raw_trees.splits[at].right : &raw_trees.splits[at].left,
                      random_bits(task.key, side), side ? middle : task.start,
                      side ? task.stop : middle, task.depth + 1, 0},
                     height);
    }
};

// The bounds hold a thread to 128 registers, so that two blocks of 8 warps share a multiprocessor.
KERNEL __launch_bounds__(32 * WARPS, WARPS < 16 ? 16 / WARPS : 1)
    grow_subtrees(BinnedView table, SplitParams params, RowBuffers buffers, RawTrees raw_trees,
                  SubtreeLaunch launch, ScratchLayout layout) {
    extern __shared__ Pair shared_pairs[];
    __shared__ Best bests[WARPS];
    __shared__ Task tasks[WARPS];  // Each warp's node stays here to save registers.
    __shared__ NodeStats node_stats[WARPS];
    __shared__ int heights[2];  // of the stack in this pass, and in the next
    __shared__ int taken;
    u8* shared = reinterpret_cast<u8*>(shared_pairs);
    u8* block_scratch =
        SCRATCH_IN_SHARED_MEMORY ? shared : layout.memory + i64(blockIdx.x) * WARPS * layout.bytes;
    const ScanScratch scratch = layout.at(block_scratch, warp());
    for (i64 i = lane(); i < i64(table.histogram_length) * params.width(); i += 32)
        scratch.histogram[i] = 0;
    Subtree subtree = {table,
                       params,
                       buffers,
                       raw_trees,
                       launch,
                       scratch,
                       launch.stacks + i64(blockIdx.x) * launch.capacity,
                       reinterpret_cast<Pair*>(shared + launch.row_stats),
                       reinterpret_cast<u16*>(shared + launch.local_rows),
                       reinterpret_cast<u32*>(shared + launch.bins)};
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
        if (warp() == 0) subtree.add_node(root, heights);

        for (int now = 0;; now ^= 1) {
            __syncthreads();
            const int height = heights[now];
            const int n_warp_groups = lesser(height, WARPS);
            if (height == 0) break;
            if (threadIdx.x == 0) heights[now ^ 1] = height - n_warp_groups;
            const int warp_group_size = WARPS / n_warp_groups;
            const int warp_group = warp() / warp_group_size;
            // This is the remainder. Written with %, it makes one variant spill a register.
            const int member = warp() - warp_group * warp_group_size;
            const Task& task = tasks[warp()];
            const NodeStats& stats = node_stats[warp()];
            if (warp_group < n_warp_groups) {
                const Task popped = subtree.stack[height - 1 - warp_group];
                NodeStats described = subtree.describe_node(popped);
                if (params.corrects_gains()) described.noise = subtree.noise(popped, described);
                if (lane() == 0) {
                    tasks[warp()] = popped;
                    node_stats[warp()] = described;
                }
                __syncwarp();
                subtree.search(task, stats, member, warp_group_size, bests[warp()]);
            }
            __syncthreads();
            if (warp_group < n_warp_groups && member == 0) {
                int winner = warp();
                for (int other = winner + 1; other < warp() + warp_group_size; ++other) {
                    const double lead = bests[other].split.gain - bests[winner].split.gain;
                    if (lead > 0 || (lead == 0 && bests[other].turn < bests[winner].turn))
                        winner = other;
                }
                const u32* members = layout.at(block_scratch, winner).members;
                subtree.apply_split(task, stats, bests[winner].split, members, heights + (now ^ 1));
            }
        }
    }
}
