// The gradients of boosting and the quantiles of leaves, as in kernels/cpu/boosting/gradients.py.
#include "losses.cuh"

// A warp takes 32 rows at a time. `scales` is [outputs, 2], and `out` [outputs, n_rows]. The warp
// keeps its own maxima in `max_abs` [warps, outputs, 2], which is zero at first. The bits of an
// absolute value sort as the value does.
KERNEL gradients(LossInputs inputs, const double* scales, const u32* sample_counts, Gradient* out,
                 u64* max_abs) {
    u64* own = max_abs + grid_warp() * inputs.n_outputs * 2;
    for (i64 i = grid_thread(); i - lane() < inputs.n_rows; i += grid_threads()) {
        const bool inside = i < inputs.n_rows;
        const Row row(inputs, inside ? i : inputs.n_rows - 1);
        const bool kept = inside && row.weight != 0 && (!sample_counts || sample_counts[i] > 0);
        for (int k = 0; k < inputs.n_outputs; ++k) {
            const Derivatives found = row.weighted(inputs, k);
            if (inside)
                out[k * inputs.n_rows + i] =
                    kept ? quantize(found, row.weight, scales + 2 * k) : Gradient{0, 0};
            const u64 hessian = warp_max(abs_bits(found.hessian));
            const u64 neg_gradient = warp_max(abs_bits(found.neg_gradient));
            if (lane() < 2) atomicMax(own + 2 * k + lane(), lane() ? neg_gradient : hessian);
        }
    }
}

// A warp takes a column of `max_abs` [n_rows, n_columns], and leaves its greatest in the first row.
KERNEL reduce_max_abs(u64* max_abs, int n_rows, int n_columns) {
    u64 greatest = 0;
    for (i64 row = lane(); row < n_rows; row += 32)
        greatest = greater(greatest, max_abs[row * n_columns + blockIdx.x]);
    greatest = warp_max(greatest);
    if (lane() == 0) max_abs[blockIdx.x] = greatest;
}

// Radix selection: each pass finds one byte of every leaf's answer, from the highest.
struct Selection {
    i64* sums;     // [n_copies, n_leaves, 256], zero between passes; copies spread the atomics
    i64* ranks;    // [n_leaves], among the rows that match the answer so far
    u64* answers;  // [n_leaves], as sortable bits until the last pass
    int n_leaves;
    int n_copies;
};

constexpr u64 SIGN = 1ull << 63;

// A thread takes a row, and adds its weight to the histogram of its leaf. All arrays are [n_rows].
KERNEL count_bytes(const int* leaves, const double* values, const int* weights, i64 n_rows,
                   Selection selection, int shift) {
    const i64 row = grid_thread();
    if (row >= n_rows) return;
    const u64 bits = u64(float_bits(values[row]));
    const u64 sortable = bits & SIGN ? ~bits : bits | SIGN;
    if ((sortable ^ selection.answers[leaves[row]]) >> shift >> 8) return;
    const i64 histogram = i64(blockIdx.x % selection.n_copies) * selection.n_leaves + leaves[row];
    add_global(selection.sums + 256 * histogram + (sortable >> shift & 255), weights[row]);
}

// A block of 256 threads takes a leaf, and a thread sums the copies for one value of the byte.
KERNEL choose_bytes(Selection selection, int shift) {
    __shared__ i64 sums[256];
    const int leaf = blockIdx.x;
    i64 sum = 0;
    for (i64 copy = 0; copy < selection.n_copies; ++copy) {
        i64& part = selection.sums[256 * (copy * selection.n_leaves + leaf) + threadIdx.x];
        sum += part;
        part = 0;
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x) return;
    i64 rank = selection.ranks[leaf];
    u64 byte = 0;
    for (; byte < 255 && sums[byte] < rank; ++byte) rank -= sums[byte];
    const u64 answer = selection.answers[leaf] | byte << shift;
    selection.ranks[leaf] = rank;
    selection.answers[leaf] = shift ? answer : answer & SIGN ? answer ^ SIGN : ~answer;
}
