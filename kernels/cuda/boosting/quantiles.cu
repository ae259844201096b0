// The quantiles of leaves, as in kernels/cpu/boosting/gradients.py.
#include "../rules/arithmetic.cuh"
#include "../threads.cuh"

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
