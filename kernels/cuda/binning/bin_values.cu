// Mapping a chunk of a raw table to bin numbers of type BIN.
//
// A thread takes a row, and the blocks along y share its features in strips of 32 bytes of bins.
// The lanes of a warp thus search the same edges at once, and write consecutive bins of a column.
#include "chunks.cuh"
#include "../threads.cuh"

using Bin = BIN;
constexpr int STRIP = 32 / sizeof(Bin);    // features
constexpr int PER_WORD = 4 / sizeof(Bin);  // bins in one 32-bit store

struct Edges {
    const double* values;  // [features, length], each row ascending and padded with +inf
    const int* counts;     // [features]
    int length;

    DEVICE const double* of(int feature) const { return values + i64(feature) * length; }

    // How many of a feature's edges are below `x`, by a binary search. If the feature has exactly
    // a power of two of edges, the last one is not counted.
    DEVICE int count_below(int feature, double x) const {
        int count = 0;
        for (int step = 1 << (31 - __clz(greater(counts[feature] - 1, 1))); step; step >>= 1)
            if (of(feature)[count + step - 1] < x) count += step;
        return count;
    }
};

struct Binned {
    Bin* by_row;     // [n_rows, row_length]
    Bin* by_column;  // [features, n_rows]
    i64 n_rows;
    i64 first_row;  // where the rows of `values` go
    int row_length;
};

// Fills both copies of the table. The padding at the end of each row becomes zero.
KERNEL bin_values(Chunk values, Edges edges, Binned out) {
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;
    u32* words = reinterpret_cast<u32*>(out.by_row + (out.first_row + row) * out.row_length);
    for (int strip = blockIdx.y * STRIP; strip < out.row_length; strip += gridDim.y * STRIP)
        for (int first = strip; first < strip + STRIP; first += PER_WORD) {
            u32 word = 0;
#pragma unroll 1  // Four copies of the conversion would double the time to compile.
            for (int i = 0; i < PER_WORD; ++i) {
                const int feature = first + i;
                if (feature >= values.n_columns) break;
                const double x = values(row, feature);
                const int bin = x == x ? edges.count_below(feature, x) : edges.counts[feature];
                out.by_column[feature * out.n_rows + out.first_row + row] = Bin(bin);
                word |= u32(bin) << (8 * sizeof(Bin) * i);
            }
            words[first / PER_WORD] = word;
        }
}

struct UnseenValues {
    u64* n_found;    // It goes on counting beyond the capacity.
    int* features;   // [capacity]
    double* values;  // [capacity]
    i64 capacity;
};

// Appends to `out`, in any order, the values that a sample of the rows lacks. For the meaning of
// `known` and `listed`, see `Backend.unseen_values`.
KERNEL find_unseen_values(Chunk values, Edges known, const bool* listed, UnseenValues out) {
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;
    for (int strip = blockIdx.y * STRIP; strip < values.n_columns; strip += gridDim.y * STRIP)
        for (int feature = strip; feature < lesser(strip + STRIP, values.n_columns); ++feature) {
            const double x = values(row, feature);
            const double* seen = known.of(feature);
            const int n_seen = known.counts[feature];
            bool is_unseen = x < seen[0] || x > seen[greater(n_seen - 1, 0)];
            if (listed[feature] && x == x) {
                const int position = known.count_below(feature, x);
                is_unseen = position >= n_seen || seen[position] != x;
            }
            if (!is_unseen) continue;
            const i64 at = i64(atomicAdd(out.n_found, 1ull));
            if (at < out.capacity) {
                out.features[at] = feature;
                out.values[at] = x;
            }
        }
}
