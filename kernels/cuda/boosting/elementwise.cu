// The portable exponential and logarithm of an array. A thread takes one of the n values.
#include "../rules/arithmetic.cuh"
#include "../threads.cuh"

KERNEL exps(const double* values, i64 n, double* out) {
    if (grid_thread() < n) out[grid_thread()] = portable_exp(values[grid_thread()]);
}

KERNEL logs(const double* values, i64 n, double* out) {
    if (grid_thread() < n) out[grid_thread()] = portable_log(values[grid_thread()]);
}
