// Gradients for boosting, and the quantiles of leaves: kernels/cpu/statistics.py.
#include "arithmetic.cuh"
#include "threads.cuh"

KERNEL exps(const double* values, i64 n, double* out) {
    if (grid_thread() < n) out[grid_thread()] = portable_exp(values[grid_thread()]);
}

KERNEL logs(const double* values, i64 n, double* out) {
    if (grid_thread() < n) out[grid_thread()] = portable_log(values[grid_thread()]);
}

struct Objective {
    const double* targets;  // [n_rows]
    const double* weights;  // [n_rows], or null
    const double* scores;   // [n_rows, n_outputs]
    double quantile;
    i64 n_rows;
    int n_outputs, loss;
};

struct Derivatives {
    double hessian, slope;  // the slope is the negative gradient
};

// One row, ready to give the weighted derivatives of each output.
struct Row {
    const double* scores;
    double target, weight, top = 0.0, sum = 0.0;

    DEVICE Row(const Objective& objective, i64 row)
        : scores(objective.scores + row * objective.n_outputs),
          target(objective.targets[row]),
          weight(objective.weights ? objective.weights[row] : 1.0) {
        if (objective.n_outputs == 1) return;
        top = scores[0];
        for (int k = 0; k < objective.n_outputs; ++k) top = greater(top, scores[k]);
        for (int k = 0; k < objective.n_outputs; ++k) sum += portable_exp(scores[k] - top);
    }

    DEVICE Derivatives unweighted(const Objective& objective, int k) const {
        const double score = scores[k];
        switch (objective.loss) {
        case SQUARED_LOSS:
            return {1.0, target - score};
        case QUANTILE_LOSS:
            return {1.0, target >= score ? objective.quantile : objective.quantile - 1.0};
        case POISSON_LOSS: {
            const double mean = portable_exp(score);
            return {mean, target - mean};
        }
        case GAMMA_LOSS: {
            const double ratio = target * portable_exp(-score);
            return {ratio, ratio - 1.0};
        }
        case BINARY_LOSS: {
            const double odds = portable_exp(-score), p = 1.0 / (1.0 + odds), q = odds * p;
            return {p * q, target > 0 ? q : -p};
        }
        default: {
            const double p = portable_exp(score - top) / sum;
            return {p * (1.0 - p), (target == k ? 1.0 : 0.0) - p};
        }
        }
    }

    DEVICE Derivatives weighted(const Objective& objective, int k) const {
        const Derivatives plain = unweighted(objective, k);
        return {plain.hessian * weight, plain.slope * weight};
    }
};

DEVICE u64 size_bits(double x) { return u64(float_bits(x)) << 1 >> 1; }

// A warp takes 32 rows at a time, and keeps its own peaks in `peaks` [warps, outputs, 2], which is
// zero at first. The bits of a size order as the size does.
KERNEL gradient_peaks(Objective objective, u64* peaks) {
    u64* own = peaks + grid_warp() * objective.n_outputs * 2;
    for (i64 i = grid_thread(); i - lane() < objective.n_rows; i += grid_threads()) {
        const Row row(objective, lesser(i, objective.n_rows - 1));
        for (int k = 0; k < objective.n_outputs; ++k) {
            const Derivatives found = row.weighted(objective, k);
            const u64 hessian = warp_max(size_bits(found.hessian));
            const u64 slope = warp_max(size_bits(found.slope));
            if (lane() < 2) atomicMax(own + 2 * k + lane(), lane() ? slope : hessian);
        }
    }
}

// A warp takes a column of `peaks` [n_rows, n_columns], and leaves its greatest in the first row.
KERNEL fold_peaks(u64* peaks, int n_rows, int n_columns) {
    u64 peak = 0;
    for (i64 row = lane(); row < n_rows; row += 32)
        peak = greater(peak, peaks[row * n_columns + blockIdx.x]);
    peak = warp_max(peak);
    if (lane() == 0) peaks[blockIdx.x] = peak;
}

struct alignas(8) Gradient {
    int hessian, slope;
};

// A thread takes a row. `scales` is [outputs, 2], and `out` [outputs, n_rows].
KERNEL gradients(Objective objective, const double* scales, const u32* draws, Gradient* out) {
    const i64 i = grid_thread();
    if (i >= objective.n_rows) return;
    const Row row(objective, i);
    const bool kept = row.weight > 0 && (!draws || draws[i] > 0);
    for (int k = 0; k < objective.n_outputs; ++k) {
        const Derivatives found = row.weighted(objective, k);
        const int hessian = greater(__double2int_rn(found.hessian * scales[2 * k]), 1);
        const int slope = __double2int_rn(found.slope * scales[2 * k + 1]);
        out[k * objective.n_rows + i] = kept ? Gradient{hessian, slope} : Gradient{0, 0};
    }
}

// Radix selection: each pass settles one byte of every leaf's answer, from the highest.
struct Selection {
    i64* sums;     // [n_copies, n_leaves, 256], zero between passes; copies spread the atomics
    i64* ranks;    // [n_leaves], among the rows that match the answer so far
    u64* answers;  // [n_leaves], as sortable bits until the last pass
    int n_leaves, n_copies;
};

constexpr u64 SIGN = 1ull << 63;

// A thread takes a row.
KERNEL count_bytes(const int* leaves, const double* values, const int* weights, i64 n_rows,
                   Selection selection, int shift) {
    const i64 row = grid_thread();
    if (row >= n_rows) return;
    const u64 bits = u64(float_bits(values[row])), sortable = bits & SIGN ? ~bits : bits | SIGN;
    if ((sortable ^ selection.answers[leaves[row]]) >> shift >> 8) return;
    const i64 histogram = i64(blockIdx.x % selection.n_copies) * selection.n_leaves + leaves[row];
    add_global(selection.sums + 256 * histogram + (sortable >> shift & 255), weights[row]);
}

// A block of 256 threads takes a leaf.
KERNEL settle_bytes(Selection selection, int shift) {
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
