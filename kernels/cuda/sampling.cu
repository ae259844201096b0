// Samples the rows of trees. In each kernel a thread makes a draw or decides a row, and blockIdx.y
// is the tree. `sample_counts` is [trees, n_rows], and zero at first.
#include "arithmetic.cuh"
#include "threads.cuh"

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
