// The gradients and losses of boosting, as in kernels/cpu/boosting/gradients.py.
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

#ifndef HAS_NO_ROW_LOSS
// A thread takes a row. `out` is [n_rows].
KERNEL row_losses(LossInputs inputs, double* out) {
    const i64 row = grid_thread();
    if (row < inputs.n_rows) out[row] = Row(inputs, row).loss(inputs);
}
#endif
