// A raw table of float32 or float64, with any strides.
#pragma once
#include "arithmetic.cuh"

DEVICE double widen(double x) { return x; }

// CuPy compiles with -ftz=true, under which a cast would turn subnormals into zero.
DEVICE double widen(float x) {
    const u32 bits = __float_as_uint(x), size = bits & 0x7FFFFFFFu;
    const i64 sign = i64(u64(bits >> 31) << 63);
    if (size < 0x00800000u) return bits_float(sign | float_bits(double(size) * 0x1p-149));
    const i64 rebias = size < 0x7F800000u ? 1023 - 127 : 2047 - 255;
    return bits_float(sign | ((i64(size) << 29) + (rebias << 52)));
}

struct Values {
    const REAL* first;
    i64 n_rows, row_step, column_step;
    int n_columns;

    DEVICE double operator()(i64 row, int column) const {
        return widen(first[row * row_step + column * column_step]);
    }
};
