// Operations across a grid, a block or a warp. All 32 lanes must call a function named warp_*.
#pragma once
#include "layouts.cuh"

constexpr u32 ALL_LANES = 0xFFFFFFFFu;

DEVICE int lane() { return threadIdx.x & 31; }
DEVICE int warp() { return threadIdx.x >> 5; }
DEVICE u32 lanes_before() { return (1u << lane()) - 1; }
DEVICE int first_lane(u32 lanes) { return __ffs(lanes) - 1; }
DEVICE i64 grid_thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
DEVICE i64 grid_threads() { return i64(gridDim.x) * blockDim.x; }
DEVICE i64 grid_warp() { return grid_thread() >> 5; }
DEVICE i64 grid_warps() { return grid_threads() >> 5; }

template <class T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T greater(T a, T b) { return b > a ? b : a; }

DEVICE u32 warp_ballot(bool vote) { return __ballot_sync(ALL_LANES, vote); }
DEVICE bool warp_any(bool vote) { return __any_sync(ALL_LANES, vote); }
template <class T> DEVICE T warp_read(T x, int from) { return __shfl_sync(ALL_LANES, x, from); }

template <class T> DEVICE T warp_sum(T x) {
    for (int step = 16; step; step >>= 1) x += __shfl_xor_sync(ALL_LANES, x, step);
    return x;
}

template <class T> DEVICE T warp_max(T x) {
    for (int step = 16; step; step >>= 1) x = greater(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}

// The sum over this lane and those before it.
template <class T> DEVICE T warp_prefix(T x) {
    for (int step = 1; step < 32; step <<= 1) {
        const T earlier = __shfl_up_sync(ALL_LANES, x, step);
        if (lane() >= step) x += earlier;
    }
    return x;
}

DEVICE void add_global(i64* sum, i64 x) {
    if (x) atomicAdd(reinterpret_cast<u64*>(sum), u64(x));
}

// In shared memory only 32-bit atomics are native, so a 64-bit sum is two words and a carry.
DEVICE void add_words(u32* low, u32* high, i64 x) {
    const u32 before = atomicAdd(low, u32(x));
    const u32 rest = u32(u64(x) >> 32) + (before + u32(x) < before);
    if (rest) atomicAdd(high, rest);
}

DEVICE void add_shared(int* sum, int x) { atomicAdd(sum, x); }
DEVICE void add_shared(i64* sum, i64 x) {
    u32* words = reinterpret_cast<u32*>(sum);
    add_words(words, words + 1, x);
}

// Each warp of the block reserves `count` positions, and gets the first of them. A block's
// positions are consecutive and in the order of its warps, and cost one atomic on `taken`.
// `block_counts` [32] is in shared memory.
DEVICE i64 block_claim(i64* taken, int count, i64* block_counts) {
    if (lane() == 0) block_counts[warp()] = count;
    __syncthreads();
    if (warp() == 0) {
        const bool present = lane() < int(blockDim.x >> 5);
        const int own = present ? int(block_counts[lane()]) : 0;
        const int running = warp_prefix(own);
        const u64 first = lane() == 31 ? atomicAdd(reinterpret_cast<u64*>(taken), u64(running)) : 0;
        const i64 place = i64(warp_read(first, 31)) + running - own;
        if (present) block_counts[lane()] = place;
    }
    __syncthreads();
    return block_counts[warp()];
}
