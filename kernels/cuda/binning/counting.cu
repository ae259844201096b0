// Counts how often each number below `n_values` is in a column of integers.
//
// CuPy's `bincount` gives every block its own copy of all the counts. For a column of identifiers
// that is tens of gigabytes, and CUB then fails, or writes out of bounds.
#include "chunks.cuh"
#include "../threads.cuh"

constexpr int SHARED_COUNTS = 4096;

// A thread takes a row at a time. A block sums the first values in shared memory, since a column
// of few values would send every atomic to the same few addresses. `counts` is zero at first.
KERNEL count_indices(Chunk indices, i64 n_values, i64* counts) {
    __shared__ u32 block_counts[SHARED_COUNTS];
    const int n_shared = int(lesser<i64>(n_values, SHARED_COUNTS));
    for (int k = threadIdx.x; k < n_shared; k += blockDim.x) block_counts[k] = 0;
    __syncthreads();
    for (i64 row = grid_thread(); row < indices.n_rows; row += grid_threads()) {
        const double index = indices(row, 0);
        if (!(index >= 0 && index < double(n_values))) continue;
        if (index < n_shared)
            atomicAdd(block_counts + int(index), 1u);
        else
            add_global(counts + i64(index), 1);
    }
    __syncthreads();
    for (int k = threadIdx.x; k < n_shared; k += blockDim.x)
        add_global(counts + k, block_counts[k]);
}
