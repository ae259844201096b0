// Adds rows to the histograms of a node. The pool is int64 [slots, max_features, bins, width].
//
// A block takes one tile of a node's rows and one group of its features. A thread keeps to one
// feature, and neighbouring threads take the features of one row, so that they share a sector of
// the table. With IN_SHARED_MEMORY the block sums in shared memory, as [bin][word][feature]: at a
// pitch of 32, each lane has a bank to itself. Otherwise every addition goes straight to the pool.
#pragma once
#include "split_rules.cuh"

// How many rows a thread loads before it waits for the first.
constexpr int IN_FLIGHT = sizeof(RowStat) == 4 ? 8 : 4;

constexpr i64 WORD_RANGE = 1ll << 32;

// A feature batch, cut into the groups of features that one block sums.
struct FeatureGroups {
    int first_rank;
    int group_size;
    int n_groups;
    int pitch;  // threads, and words of shared memory, that a row's features take
    int words;  // of one bin in shared memory
};

// One bin of one feature: its words in shared memory, and its sums in the pool.
//
//   statistics                       words                             atomics a row
//   int32 class weights              weight << 16 | rows, per class    1
//   other int32                      rows, weight, value               3
//   int64                            rows, then two for each sum       2 or 3, and carries
//
// A word of the first two kinds seldom overflows. When it does, the excess goes to the pool.
struct SharedBin {
    u32* words;
    int pitch;
    i64* bin_stats;

    DEVICE u32* word(int i) const { return words + i * pitch; }

    DEVICE void add_class_weight(int k, i64 weight) const {
        add_global(bin_stats + (BY_CLASS ? 1 + k : WEIGHT), weight);
        if (!BY_CLASS && k) add_global(bin_stats + VALUE, weight);
    }

    // Add to a signed word. The result's top bit is set if that wrapped around.
    DEVICE u32 add_signed(int k, u32 x) const {
        const u32 before = atomicAdd(word(k), x);
        const u32 after = before + x;
        return (before ^ after) & (x ^ after);
    }

    DEVICE void add(Pair pair) const {
        if (!IN_SHARED_MEMORY) {
            add_global(bin_stats + COUNT, 1);
            add_global(bin_stats + (BY_CLASS ? 1 + pair.value : WEIGHT), pair.weight);
            if (!BY_CLASS) add_global(bin_stats + VALUE, pair.value);
        } else if (INT32_SUMS) {
            const int k = BY_CLASS ? int(pair.value) : pair.value > 0;
            const u64 both = u64(pair.weight) << 16 | 1;
            const u64 exact = atomicAdd(word(k), u32(both)) + both;
            if (exact >> 32) add_class_weight(k, i64(exact >> 32 << 16));
        } else if (sizeof(RowStat) == 4) {
            atomicAdd(word(COUNT), 1u);
            const u32 weight_wrap = add_signed(WEIGHT, u32(pair.weight));
            const u32 value_wrap = add_signed(VALUE, u32(pair.value));
            if (int(weight_wrap | value_wrap) >= 0) return;
            if (weight_wrap >> 31) add_global(bin_stats + WEIGHT, WORD_RANGE);
            if (value_wrap >> 31)
                add_global(bin_stats + VALUE, pair.value < 0 ? -WORD_RANGE : WORD_RANGE);
        } else {
            const int k = BY_CLASS ? 1 + int(pair.value) : int(WEIGHT);
            atomicAdd(word(COUNT), 1u);
            add_words(word(2 * k - 1), word(2 * k), pair.weight);
            if (!BY_CLASS) add_words(word(2 * VALUE - 1), word(2 * VALUE), pair.value);
        }
    }

    // Sum `k` of the bin, as far as its words hold it.
    DEVICE i64 sum(int k, int width) const {
        if (INT32_SUMS && k == COUNT) {
            int rows = 0;
            for (int i = 0; i < width - 1; ++i) rows += *word(i) & 0xFFFF;
            return rows;
        }
        if (INT32_SUMS)
            return (*word(k - 1) >> 16) + (!BY_CLASS && k == WEIGHT ? *word(1) >> 16 : 0);
        if (sizeof(RowStat) == 4 || k == COUNT) return int(*word(k));
        return i64(u64(*word(2 * k)) << 32 | *word(2 * k - 1));
    }
};

// Adds rows to the histogram of one thread's feature.
struct HistogramAccumulator {
    const Bin* column;
    u32 row_step;
    SharedBin first;  // of bin 0
    int bin_words;
    int width;

    // All the loads are under way before the first addition waits for one.
    template <int N> DEVICE void add(const u32* rows, const Pair* row_stats) const {
        int bins[N];
        Pair pairs[N];
#pragma unroll
        for (int u = 0; u < N; ++u) {
            bins[u] = column[u64(rows[u]) * row_step];
            pairs[u] = row_stats[u];
        }
#pragma unroll
        for (int u = 0; u < N; ++u) {
            i64* bin_stats = first.bin_stats + i64(bins[u]) * width;
            SharedBin{first.words + bins[u] * bin_words, first.pitch, bin_stats}.add(pairs[u]);
        }
    }
};

// Whether a node's rows are so close together that its columns take fewer sectors than its rows.
DEVICE bool reads_columns(const BinnedView& table, const FeatureGroups& groups, const Node& node) {
    const i64 row_sectors = lesser(groups.group_size, int(table.row_length * sizeof(Bin) / 32));
    const i64 column_sectors = groups.group_size * table.n_rows * i64(sizeof(Bin)) / 32;
    return groups.group_size < table.n_candidates &&
           column_sectors < row_sectors * (node.stop - node.start);
}

// The whole block adds a tile of up to 65,535 rows to one group of features in the node's slot.
DEVICE void add_tile(const BinnedView& table, const SplitParams& params, const RowBuffers& buffers,
                     const Node& node, const Tile& tile, const FeatureGroups& groups, int group,
                     i64* pool, u32* shared_words) {
    const int first = group * groups.group_size;
    const int n_features =
        lesser(groups.group_size, feature_batch_size(table, params, groups.first_rank) - first);
    const int bin_words = groups.words * groups.pitch;
    const int width = params.width();
    i64* histogram =
        pool + (i64(node.slot) * params.max_features + first) * table.histogram_length * width;
    if (IN_SHARED_MEMORY) {
        for (int i = threadIdx.x; i < table.histogram_length * bin_words; i += blockDim.x)
            shared_words[i] = 0;
        __syncthreads();
    }

    const int j = threadIdx.x % groups.pitch;
    const int row_slot = threadIdx.x / groups.pitch;
    const int n_row_slots = blockDim.x / groups.pitch;
    if (j < n_features && row_slot < n_row_slots) {
        // A batch of all the features is in column order, so that histograms can be subtracted.
        const int rank = groups.first_rank + first + j;
        const bool whole = params.max_features == table.n_candidates;
        const i64 feature = table.candidate(
            node.tree,
            whole ? rank
                  : feature_at_rank(params.shuffle_features, node.key, rank, table.n_candidates));
        const bool dense = reads_columns(table, groups, node);
        const HistogramAccumulator accumulator = {
            dense ? table.by_column + feature * table.n_rows : table.by_row + feature,
            dense ? 1u : table.row_length,
            {shared_words + j, groups.pitch, histogram + i64(j) * table.histogram_length * width},
            bin_words,
            width};
        const u32* rows = buffers.row_indices + tile.first;
        const Pair* row_stats = buffers.row_stats + tile.first;
        const int in_runs = tile.size - tile.size % IN_FLIGHT;
        for (int i = IN_FLIGHT * row_slot; i < in_runs; i += IN_FLIGHT * n_row_slots)
            accumulator.add<IN_FLIGHT>(rows + i, row_stats + i);
        for (int i = in_runs + row_slot; i < tile.size; i += n_row_slots)
            accumulator.add<1>(rows + i, row_stats + i);
    }

    if (IN_SHARED_MEMORY) {
        __syncthreads();
        // Four lanes fill a sector of the pool, and eight features spread a warp over the banks.
        const int n_sums = table.histogram_length * width;
        for (int feature = lane() >> 2; feature < n_features; feature += 8)
            for (int i = 4 * warp() + (lane() & 3); i < n_sums; i += blockDim.x >> 3) {
                const SharedBin shared_bin = {shared_words + i / width * bin_words + feature,
                                              groups.pitch};
                add_global(histogram + feature * n_sums + i, shared_bin.sum(i % width, width));
            }
    }
}
