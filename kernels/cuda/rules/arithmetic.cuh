// Random numbers, exp and log. They repeat gputree/kernels/rules/arithmetic.py, operation for
// operation.
#pragma once
#include "../layouts.cuh"

#pragma from gputree.kernels.rules.arithmetic import LEFT_CHILD, RIGHT_CHILD, FEATURE_ORDER
#pragma from gputree.kernels.rules.arithmetic import FIRST_CUT, GOLDEN, KEYS_PER_TREE, RngStream

DEVICE i64 float_bits(double x) { return __double_as_longlong(x); }
DEVICE double bits_float(i64 bits) { return __longlong_as_double(bits); }
DEVICE double not_a_number() { return bits_float(0x7FF8000000000000ll); }

DEVICE u64 random_bits(u64 key, u64 counter) {
    u64 z = key + (counter + 1) * GOLDEN;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
    return z ^ (z >> 31);
}

DEVICE u64 tree_key(u64 seed, i64 tree, int stream) {
    return random_bits(seed, KEYS_PER_TREE * tree + stream);
}

DEVICE i64 below(u64 bits, i64 n) { return i64(__umul64hi(bits, u64(n))); }

DEVICE double unit_interval(u64 bits) { return double(i64(bits >> 11)) * 0x1p-53; }

// The mask keeps at most 32 bits of each product, so 32-bit arithmetic gives the CPU's result.
DEVICE u32 permute(u64 bits, u32 index, u32 n) {
    const int size = 32 - __clz(int((n - 1) | 7));
    const int half = (size + 1) >> 1;
    const u32 mask = 0xFFFFFFFFu >> (32 - size);
    const u64 odd = bits * GOLDEN;
    u32 x = index;
    do {
        for (int shift = 0; shift < 42; shift += 14) {
            x = ((x + u32(bits >> shift)) * (u32(odd >> (shift + 8)) | 1)) & mask;
            x ^= x >> half;
        }
    } while (x >= n);
    const i64 rotated = x + below(bits, n);
    return u32(rotated >= n ? rotated - n : rotated);
}

#pragma from gputree.kernels.rules.arithmetic import LN2_HIGH, LN2_LOW, LOG2_E
#pragma from gputree.kernels.rules.arithmetic import ROOT_HALF_BITS, ROUNDER

DEVICE double portable_exp(double x) {
    x = x < -700.0 ? -700.0 : x;
    x = x > 700.0 ? 700.0 : x;
    const double shifted = x * LOG2_E + ROUNDER;
    const double k = shifted - ROUNDER;
    const double r = (x - k * LN2_HIGH) - k * LN2_LOW;
    const double r2 = r * r;
    const double r4 = r2 * r2;
    const double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    const double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    const double high = (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600);
    const double series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * bits_float(i64((u64(float_bits(shifted)) + 1023) << 52));
}

DEVICE double portable_log(double x) {
    const i64 bits = float_bits(x > 0x1p-1022 ? x : 0x1p-1022);
    const i64 exponent = (bits - ROOT_HALF_BITS) >> 52;
    const double m = bits_float(bits - i64(u64(exponent) << 52));
    const double s = (m - 1.0) / (m + 1.0);
    const double z = s * s;
    const double z2 = z * z;
    const double z4 = z2 * z2;
    const double low = (1. / 3 + z * (1. / 5)) + z2 * (1. / 7 + z * (1. / 9));
    const double middle = (1. / 11 + z * (1. / 13)) + z2 * (1. / 15 + z * (1. / 17));
    const double series = z * (low + z4 * (middle + z4 * (1. / 19 + z * (1. / 21))));
    return double(exponent) * LN2_HIGH + (2.0 * (s + s * series) + double(exponent) * LN2_LOW);
}
