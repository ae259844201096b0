// Whole subtrees, each finished by a block of WARPS warps, which reads the root's entries once.
//
// The block keeps a stack of nodes, and works in rounds. A round pops up to one node for each
// warp, and shares the warps equally among them. A warp searches its part of its node's features,
// each in a histogram of its own. Then the first warp of each team takes the best split,
// partitions the node and settles both children: as a leaf, as a twig, or back on the stack.
//
// ROWS_ON_CHIP and DESKS_ON_CHIP say whether the rows' bins, and the warps' histograms, fit in
// shared memory. What does not fit stays in global memory.
#include "grown.cuh"
#include "scan.cuh"

struct Task {
    int* link;  // where its reference belongs
    u64 key;
    int start, stop;  // in the items of its depth's parity
    int depth, first_rank;
};

struct Bench {
    Task* stacks;    // [blocks, capacity]
    int capacity;    // the entries of the largest root
    int row_words;   // that a row's bins take on chip; odd, to spread the rows over the banks
    int twig_size;   // nodes of up to so many entries are left to twigs.cu
    int statistics, items, bins;  // where each starts in shared memory, after the desks
};

struct Best {
    Split split;
    int rank;
};

struct Subtree {
    const Table& table;
    const Rules& rules;
    const Entries& entries;
    const Grown& grown;
    const Bench& bench;
    const Desk& desk;
    Task* stack;
    Pair* statistics;  // [capacity]: of the root's entries, which a node's items index
    u16* item_buffers;  // [2, capacity]
    u32* row_bins;     // [capacity, row_words]
    int index = 0;     // of the root
    const u32* rows = nullptr;

    DEVICE const Node& root() const { return grown.roots[index]; }
    DEVICE u16* items(int depth) const { return item_buffers + (depth & 1) * bench.capacity; }

    DEVICE int bin(int item, int feature) const {
        if (ROWS_ON_CHIP) return reinterpret_cast<Bin*>(row_bins + item * bench.row_words)[feature];
        return table.by_column[feature * table.n_rows + rows[item]];
    }

    // The whole block calls this; one warp calls each function after it.
    DEVICE Task load(int root_index) {
        index = root_index;
        const Node& node = root();
        const i64 first = entries.buffer(node.depth) + node.start;
        const int size = int(node.stop - node.start);
        rows = entries.rows + first;
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
            statistics[i] = entries.statistics[first + i];
            items(node.depth)[i] = u16(i);
        }
        if (ROWS_ON_CHIP) {
            const int pitch = table.row_length * sizeof(Bin) / 4;
            const int n_words = lesser(pitch, bench.row_words);
            const u32* words = reinterpret_cast<const u32*>(table.by_row);
#pragma unroll 4
            for (int i = threadIdx.x; i < size * n_words; i += blockDim.x) {
                const int item = i / n_words, word = i % n_words;
                row_bins[item * bench.row_words + word] = words[i64(rows[item]) * pitch + word];
            }
        }
        return {grown.counts + N_COUNTS + index, node.key, 0, size, node.depth, 0};
    }

    DEVICE Parent describe(const Task& task) const {
        Parent parent = {task.stop - task.start, 0, 0, 0, 0.0, root().min_weight, root().l2};
        __syncwarp();
        if (!PAIRED) {
            for (int k = lane(); k < rules.width(); k += 32) desk.total[k] = 0;
            __syncwarp();
        }
        for (int i = task.start + lane(); i < task.stop; i += 32) {
            const Pair pair = statistics[items(task.depth)[i]];
            if (PAIRED) {
                parent.weight += pair.weight;
                parent.value += pair.value;
            } else {
                add_shared(desk.total + 1 + pair.value, pair.weight);
            }
        }
        if (PAIRED) {
            parent.weight = warp_sum(parent.weight);
            parent.value = warp_sum(parent.value);
        } else {
            list_classes(rules, desk, parent);
        }
        return parent;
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
    DEVICE Best search(const Task& task, const Parent& parent, int first, int step) const {
        Best best = {{NO_SCORE, -1}, 0};
        for (int j = first; j < lot_size(table, rules, task.first_rank); j += step) {
            const int place = ranked(table, rules, task.key, task.first_rank + j);
            const int feature = table.candidate(root().tree, place);
            for (int i = task.start + lane(); i < task.stop; i += 32) {
                const int item = items(task.depth)[i];
                const Pair pair = statistics[item];
                Sum* cell = desk.cells + i64(bin(item, feature)) * rules.width();
                add_shared(cell + ROWS, 1);
                add_shared(cell + (PAIRED ? WEIGHT : 1 + pair.value), pair.weight);
                if (PAIRED && pair.value) add_shared(cell + VALUE, pair.value);
            }
            Scan<Sum> scan = {table, rules, parent, desk, desk.cells, feature};
            const Cut cut = scan.search(task.key);
            if (cut.score > best.split.gain) best = {scan.record(cut, desk.members), j};
            clear(parent, scan.n);
        }
        return best;
    }

    // A histogram is zero between searches, and only its occupied bins need clearing.
    DEVICE void clear(const Parent& parent, int n_occupied) const {
        __syncwarp();
        for (int i = lane(); i < n_occupied; i += 32) {
            Sum* cell = desk.cells + i64(desk.order[i]) * rules.width();
            cell[ROWS] = 0;
            if (PAIRED) cell[WEIGHT] = cell[VALUE] = 0;
            for (int c = 0; !PAIRED && c < parent.n_classes; ++c) cell[desk.classes[c]] = 0;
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

    DEVICE void end_in_leaf(const Task& task, const Parent& parent, double target) const {
        int at = lane() == 0 ? grown.add_leaf(rules, parent, target, task.link) : 0;
        at = warp_read(at, 0);
        for (int k = 1 + lane(); !PAIRED && k < rules.width(); k += 32)
            grown.leaves[i64(at) * rules.width() + k] = desk.total[k];
    }

    // A twig's entries go back to global memory, into the buffer that the root is not in.
    DEVICE void end_in_twig(const Task& task) const {
        const i64 first = entries.buffer(root().depth + 1) + root().start + task.start;
        const int size = task.stop - task.start;
        if (lane() < size) {
            const int item = items(task.depth)[task.start + lane()];
            entries.rows[first + lane()] = rows[item];
            entries.statistics[first + lane()] = statistics[item];
        }
        if (lane() == 0)
            grown.twigs[atomicAdd(grown.counts + N_TWIGS, 1)] = {task.link, task.key,   first,
                                                                 size,      task.depth, index};
    }

    DEVICE void settle(const Task& task, int* height) const {
        const Parent parent = describe(task);
        const double target = uniform_target(task);
        if (target == target || !may_split(rules, parent, task.depth))
            end_in_leaf(task, parent, target);
        else if (parent.rows <= bench.twig_size)
            end_in_twig(task);
        else
            push(task, height);
    }

    // Act on what a team found. `members` is the set of the warp that found it.
    DEVICE void conclude(Task task, const Parent& parent, Split split, const u32* members,
                         int* height) const {
        task.first_rank += rules.n_drawn;
        if (split.feature < 0 && task.first_rank < table.n_candidates) return push(task, height);
        split.gain = gain_of(parent, split.gain);
        if (split.gain < 0 || split.gain < root().min_gain)
            return end_in_leaf(task, parent, not_a_number());

        const int at = warp_read(lane() == 0 ? grown.add_split(split, task.link) : 0, 0);
        if (table.categorical[split.feature])
            for (int word = lane(); word < table.set_words; word += 32)
                grown.set(table, at)[word] = members[word];
        const int middle = partition(task, split, members);
#pragma unroll 1
        for (int side = LEFT_CHILD; side <= RIGHT_CHILD; ++side)
            settle({side ? &grown.splits[at].right : &grown.splits[at].left,
                    random_bits(task.key, side), side ? middle : task.start,
                    side ? task.stop : middle, task.depth + 1, 0},
                   height);
    }
};

KERNEL __launch_bounds__(32 * WARPS, 1)
grow_subtrees(Table table, Rules rules, Entries entries, Grown grown, Bench bench, Desks desks) {
    extern __shared__ Pair shared_pairs[];
    __shared__ Best bests[WARPS];
    __shared__ int heights[2], taken;  // the stack's height in this round, and in the next
    u8* shared = reinterpret_cast<u8*>(shared_pairs);
    u8* block_desks = DESKS_ON_CHIP ? shared : desks.memory + i64(blockIdx.x) * WARPS * desks.bytes;
    const Desk desk = desks.at(block_desks, warp());
    for (i64 i = lane(); i < i64(table.n_cells) * rules.width(); i += 32) desk.cells[i] = 0;
    Subtree subtree = {table, rules, entries, grown, bench, desk,
                       bench.stacks + i64(blockIdx.x) * bench.capacity,
                       reinterpret_cast<Pair*>(shared + bench.statistics),
                       reinterpret_cast<u16*>(shared + bench.items),
                       reinterpret_cast<u32*>(shared + bench.bins)};
    while (true) {
        __syncthreads();
        if (threadIdx.x == 0) {
            taken = atomicAdd(grown.counts + N_ROOTS_TAKEN, 1);
            heights[0] = 0;
        }
        __syncthreads();
        if (taken >= grown.n_roots) break;
        const Task root = subtree.load(taken);
        __syncthreads();
        if (warp() == 0) subtree.settle(root, heights);

        for (int now = 0;; now ^= 1) {
            __syncthreads();
            const int height = heights[now], n_teams = lesser(height, WARPS);
            if (height == 0) break;
            if (threadIdx.x == 0) heights[now ^ 1] = height - n_teams;
            const int team_size = WARPS / n_teams;
            const int team = warp() / team_size, member = warp() % team_size;
            Task task = {};
            Parent parent = {};
            if (team < n_teams) {
                task = subtree.stack[height - 1 - team];
                parent = subtree.describe(task);
                const Best best = subtree.search(task, parent, member, team_size);
                if (lane() == 0) bests[warp()] = best;
            }
            __syncthreads();
            if (team < n_teams && member == 0) {
                int winner = warp();
                for (int other = winner + 1; other < warp() + team_size; ++other) {
                    const double lead = bests[other].split.gain - bests[winner].split.gain;
                    if (lead > 0 || (lead == 0 && bests[other].rank < bests[winner].rank))
                        winner = other;
                }
                const u32* members = desks.at(block_desks, winner).members;
                subtree.conclude(task, parent, bests[winner].split, members, heights + (now ^ 1));
            }
        }
    }
}
