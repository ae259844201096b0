// Adds rows to the histograms of a node. The pool is int64 [slots, max_features, bins, width].
//
// A block takes one tile of a node's rows and one group of its features. With IN_SHARED_MEMORY it
// sums in shared memory, as [bin][word][column]. Otherwise every addition goes straight to the
// pool.
//
// A thread keeps to one column, and neighbouring threads take the features of one row, so that they
// share a sector of the table. With 32 columns each lane has a bank to itself, so a small group of
// features is repeated to fill them, and the copies take different rows:
//
//   column     0 1 2 3 4   5 6 7 8 9   ...   25 26 27 28 29   30 31
//   feature    0 1 2 3 4   0 1 2 3 4   ...    0  1  2  3  4   idle
//
// Where the features are neighbouring bytes of the table, a thread loads four at once and keeps to
// four columns. The threads that share those columns start at different ones.
#pragma once
#include "../rules/splits.cuh"

// How many rows a thread loads before it waits for the first.
constexpr int IN_FLIGHT = sizeof(RowStat) == 4 ? 8 : 4;

#pragma from gputree.kernels.cuda.levels.histogram import BANKS, MAX_TILE_ROWS
constexpr int ROWS_PER_COPIED_WORD = 16;
constexpr i64 WORD_RANGE = 1ll << 32;

// A feature batch, cut into the groups of features that one block sums.
struct FeatureGroups {
    int first_turn;
    int group_size;
    int n_groups;
    int max_columns;  // that fit in shared memory; at least group_size
    int per_load;  // 4 if the features are the table's bytes in order and group_size is a multiple
                   // of 4; or 1
    int words;     // of one bin in shared memory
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
            if (weight_wrap >> 31)
                add_global(bin_stats + WEIGHT, pair.weight < 0 ? -WORD_RANGE : WORD_RANGE);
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

// Adds rows to the histograms of one thread's FEATURES features.
template <int FEATURES> struct HistogramAccumulator {
    const Bin* bins;  // of its first feature in row 0
    u32 row_step;
    SharedBin first;  // bin 0 of its first feature
    int bin_words;
    int width;
    int feature_sums;  // from one feature's histogram in the pool to the next
    int n_features;    // of its own that exist
    int rotation;      // the feature that it starts with

    // All the loads are under way before the first addition waits for one.
    template <int N> DEVICE void add(const u32* rows, const Pair* row_stats) const {
        u32 loaded[N];
        Pair pairs[N];
#pragma unroll
        for (int u = 0; u < N; ++u) {
            const Bin* address = bins + u64(rows[u]) * row_step;
            loaded[u] = FEATURES == 1 ? *address : *reinterpret_cast<const u32*>(address);
            pairs[u] = row_stats[u];
        }
#pragma unroll 1
        for (int step = 0; step < FEATURES; ++step) {
            const int j = (step + rotation) & (FEATURES - 1);
            if (FEATURES > 1 && j >= n_features) continue;
#pragma unroll
            for (int u = 0; u < N; ++u) {
                const int bin = FEATURES == 1 ? loaded[u] : loaded[u] >> 8 * j & 255;
                i64* bin_stats = first.bin_stats + j * feature_sums + i64(bin) * width;
                SharedBin{first.words + j + bin * bin_words, first.pitch, bin_stats}.add(pairs[u]);
            }
        }
    }

    // The tile's rows are dealt to `n_row_slots` threads, of which this is `row_slot`.
    DEVICE void add_rows(const RowBuffers& buffers, const Tile& tile, int row_slot,
                         int n_row_slots) const {
        constexpr int RUN = FEATURES == 1 ? IN_FLIGHT : 4;
        const u32* rows = buffers.row_indices + tile.first;
        const Pair* row_stats = buffers.row_stats + tile.first;
        const int in_runs = tile.size - tile.size % RUN;
#pragma unroll 1
        for (int i = RUN * row_slot; i < in_runs; i += RUN * n_row_slots)
            add<RUN>(rows + i, row_stats + i);
#pragma unroll 1
        for (int i = in_runs + row_slot; i < tile.size; i += n_row_slots)
            add<1>(rows + i, row_stats + i);
    }
};

// Whether a node's rows are so close together that its columns take fewer sectors than its rows.
DEVICE bool reads_columns(const BinnedView& table, const FeatureGroups& groups, const Node& node) {
    const i64 row_sectors = lesser(groups.group_size, int(table.row_length * sizeof(Bin) / 32));
    const i64 column_sectors = groups.group_size * table.n_rows * i64(sizeof(Bin)) / 32;
    return groups.group_size < table.n_candidates &&
           column_sectors < row_sectors * (node.stop - node.start);
}

// The columns of a tile's histograms: one for each bank, if at most a quarter then stay idle and
// the tile has enough rows to repay clearing and summing the copies.
DEVICE int count_columns(const BinnedView& table, const FeatureGroups& groups, const Tile& tile) {
    const int n_copies = BANKS / groups.group_size;
    const bool fills_banks =
        groups.max_columns == BANKS && 4 * n_copies * groups.group_size >= 3 * BANKS;
    const bool repays =
        n_copies == 1 || tile.size >= ROWS_PER_COPIED_WORD * table.histogram_length * groups.words;
    return fills_banks && repays ? BANKS : groups.group_size;
}

// The whole block adds a tile of up to 65,535 rows to one group of features in the node's slot.
DEVICE void add_tile(const BinnedView& table, const SplitParams& params, const RowBuffers& buffers,
                     const Node& node, const Tile& tile, const FeatureGroups& groups, int group,
                     i64* pool, u32* shared_words) {
    const int first = group * groups.group_size;
    const int n_features =
        lesser(groups.group_size, feature_batch_size(table, params, groups.first_turn) - first);
    const int n_columns = count_columns(table, groups, tile);
    const int n_copies = n_columns / groups.group_size;
    const int bin_words = groups.words * n_columns;
    const int width = params.width();
    const int n_sums = table.histogram_length * width;
    i64* histogram = pool + (i64(node.slot) * params.max_features + first) * n_sums;
    if (IN_SHARED_MEMORY) {
        for (int i = threadIdx.x; i < table.histogram_length * bin_words; i += blockDim.x)
            shared_words[i] = 0;
        __syncthreads();
    }

    // A band is a set of threads that covers every column once.
    const int band_size = n_columns / groups.per_load;
    const int band = threadIdx.x / band_size;
    const int n_bands = blockDim.x / band_size;
    const int column = threadIdx.x % band_size * groups.per_load;
    const int copy = column / groups.group_size;
    const int j = column % groups.group_size;
    if (j < n_features && copy < n_copies && band < n_bands) {
        const SharedBin bin_0 = {shared_words + column, n_columns, histogram + i64(j) * n_sums};
        const int row_slot = band * n_copies + copy;
        if (sizeof(Bin) == 1 && groups.per_load == 4) {
            const HistogramAccumulator<4> accumulator = {table.by_row + first + j,
                                                         u32(table.row_length),
                                                         bin_0,
                                                         bin_words,
                                                         width,
                                                         n_sums,
                                                         n_features - j,
                                                         band};
            accumulator.add_rows(buffers, tile, row_slot, n_bands * n_copies);
        } else {
            // A batch of all the features is in column order, so that histograms can be subtracted.
            const bool is_shuffled =
                params.shuffle_features && params.max_features < table.n_candidates;
            const int turn = groups.first_turn + first + j;
            const i64 feature = table.candidate(
                node.tree, feature_at_turn(is_shuffled, node.key, turn, table.n_candidates));
            const bool dense = reads_columns(table, groups, node);
            const Bin* bins =
                dense ? table.by_column + feature * table.n_rows : table.by_row + feature;
            const HistogramAccumulator<1> accumulator = {bins, dense ? 1u : table.row_length, bin_0,
                                                         bin_words, width};
            accumulator.add_rows(buffers, tile, row_slot, n_bands * n_copies);
        }
    }
    if (!IN_SHARED_MEMORY) return;

    // Four lanes fill a sector of the pool, and eight features spread a warp over the banks.
    __syncthreads();
    for (int feature = lane() >> 2; feature < n_features; feature += 8)
        for (int i = 4 * warp() + (lane() & 3); i < n_sums; i += blockDim.x >> 3) {
            u32* words = shared_words + i / width * bin_words + feature;
            i64 sum = 0;
#pragma unroll 1
            for (int c = 0; c < n_copies; ++c)
                sum += SharedBin{words + c * groups.group_size, n_columns}.sum(i % width, width);
            add_global(histogram + i64(feature) * n_sums + i, sum);
        }
}
