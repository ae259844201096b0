// A raw table of type REAL, which is float or double, with any strides.
#pragma once
#include "arithmetic.cuh"

DEVICE double widen(double x) { return x; }

// CuPy compiles with -ftz=true, under which a cast would turn subnormals into zero. So the double
// is assembled from the bits of the float.
DEVICE double widen(float x) {
    const u32 bits = __float_as_uint(x);
    const u32 magnitude = bits & 0x7FFFFFFFu;
    const i64 sign = i64(u64(bits >> 31) << 63);
    if (magnitude < 0x00800000u) return bits_float(sign | float_bits(double(magnitude) * 0x1p-149));
    const i64 rebias = magnitude < 0x7F800000u ? 1023 - 127 : 2047 - 255;
    return bits_float(sign | ((i64(magnitude) << 29) + (rebias << 52)));
}

struct Values {
    const REAL* first;
    i64 n_rows;
    i64 row_step;  // Both steps count elements, and may be negative.
    i64 column_step;
    int n_columns;

    DEVICE REAL stored(i64 row, int column) const {
        return first[row * row_step + column * column_step];
    }

    DEVICE double operator()(i64 row, int column) const { return widen(stored(row, column)); }
};
