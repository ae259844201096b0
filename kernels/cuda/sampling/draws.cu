// Samples the rows of trees, and the rows that boosting holds out.
#include "../rules/arithmetic.cuh"
#include "../threads.cuh"

// In the next two kernels a thread makes a draw or decides a row, and blockIdx.y is the tree.
// `sample_counts` is [trees, n_rows], and zero at first.
struct Sampling {
    const u64* keys;        // [trees]
    const i64* cumulative;  // [n_rows]: the running sum of the odds; null if they are equal
    i64 n_rows;
    i64 n_draws;
};

// The first row whose running sum exceeds a uniform integer.
DEVICE i64 weighted_row(const Sampling& sampling, u64 bits) {
    const i64 point = below(bits, sampling.cumulative[sampling.n_rows - 1]);
    i64 row = 0;
    for (i64 n = sampling.n_rows; n > 1; n -= n >> 1)
        if (sampling.cumulative[row + (n >> 1) - 1] <= point) row += n >> 1;
    return row;
}

KERNEL draw_with_replacement(Sampling sampling, u32* sample_counts) {
    if (grid_thread() >= sampling.n_draws) return;
    const u64 bits = random_bits(sampling.keys[blockIdx.y], grid_thread());
    const i64 row =
        sampling.cumulative ? weighted_row(sampling, bits) : below(bits, sampling.n_rows);
    atomicAdd(sample_counts + blockIdx.y * sampling.n_rows + row, 1u);
}

KERNEL draw_without_replacement(Sampling sampling, u32* sample_counts) {
    const i64 row = grid_thread();
    if (row >= sampling.n_rows) return;
    const u32 place = permute(sampling.keys[blockIdx.y], u32(row), u32(sampling.n_rows));
    sample_counts[blockIdx.y * sampling.n_rows + row] = place < sampling.n_draws;
}

// Drawing a quota of rows from each stratum. A row's place in its stratum is the number of earlier
// rows in that stratum, so in the first and the last of these kernels a thread takes a tile of
// consecutive rows, in order.
struct Strata {
    const int* of_rows;  // [n_rows]
    const i64* counts;   // [n_strata]
    const i64* quotas;   // [n_strata]
    int* places;         // [n_strata, n_tiles], zero at first
    u64 key;
    i64 n_rows;
    int n_tiles;
    int n_strata;

    DEVICE i64 first_row(i64 tile) const { return tile * n_rows / n_tiles; }
    DEVICE int& place(int stratum, i64 tile) const { return places[i64(stratum) * n_tiles + tile]; }
};

KERNEL count_strata(Strata strata) {
    const i64 tile = grid_thread();
    if (tile >= strata.n_tiles) return;
    for (i64 row = strata.first_row(tile); row < strata.first_row(tile + 1); ++row)
        strata.place(strata.of_rows[row], tile) += 1;
}

// A thread takes a stratum, and replaces each tile's count with the sum of the earlier counts.
KERNEL sum_earlier_tiles(Strata strata) {
    if (grid_thread() >= strata.n_strata) return;
    int sum = 0;
    for (int tile = 0; tile < strata.n_tiles; ++tile) {
        int& place = strata.place(int(grid_thread()), tile);
        const int count = place;
        place = sum;
        sum += count;
    }
}

KERNEL draw_strata(Strata strata, bool* held) {
    const i64 tile = grid_thread();
    if (tile >= strata.n_tiles) return;
    for (i64 row = strata.first_row(tile); row < strata.first_row(tile + 1); ++row) {
        const int k = strata.of_rows[row];
        const u32 place = u32(strata.place(k, tile)++);
        held[row] = permute(random_bits(strata.key, k), place, u32(strata.counts[k])) <
                    strata.quotas[k];
    }
}
