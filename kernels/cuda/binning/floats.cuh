// Exact conversions between float and double.
#pragma once
#include "../rules/arithmetic.cuh"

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

// The inverse of `widen`, for a double that a float can hold.
DEVICE float narrow(double x) {
    const i64 bits = float_bits(x) & 0x7FFFFFFFFFFFFFFFll;
    const double size = bits_float(bits);
    u32 magnitude = size == size ? 0x7F800000u : 0x7FC00000u;
    if (size < 0x1p-126) {
        magnitude = u32(size * 0x1p149);
    } else if (size < 0x1p128) {
        magnitude = u32((bits >> 29) - (i64(1023 - 127) << 23));
    }
    return __uint_as_float(u32(u64(float_bits(x)) >> 63) << 31 | magnitude);
}
