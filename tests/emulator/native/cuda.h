// CUDA C++ in terms of the engine: keywords, vector types, synchronisation and atomics.
#pragma once

#include "engine.h"

// The sanitizer misses structs that a call copies, so nothing may stay a call.
#define __global__ __attribute__((flatten))
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume(condition) ((void)0)

#define threadIdx (emu::thread_index())
#define blockIdx (emu::block_index())
#define blockDim (emu::block_size())
#define gridDim (emu::grid_size())
constexpr int warpSize = 32;

#define EMU_VECTOR_2_4(name, T)                                                 \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMU_VECTOR_2_4(char, signed char)
EMU_VECTOR_2_4(uchar, unsigned char)
EMU_VECTOR_2_4(short, short)
EMU_VECTOR_2_4(ushort, unsigned short)
EMU_VECTOR_2_4(int, int)
EMU_VECTOR_2_4(uint, unsigned)
EMU_VECTOR_2_4(longlong, long long)
EMU_VECTOR_2_4(ulonglong, unsigned long long)
EMU_VECTOR_2_4(float, float)
EMU_VECTOR_2_4(double, double)
struct int3 {
  int x, y, z;
};
struct float3 {
  float x, y, z;
};
inline int3 make_int3(int x, int y, int z) { return {x, y, z}; }
inline uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }

extern "C" int printf(const char*, ...);

inline void* memcpy(void* to, const void* from, size_t size) {
  emu::before_copy(from, size, emu::Access::read);
  emu::before_copy(to, size, emu::Access::write);
  return __builtin_memcpy(to, from, size);
}
inline void* memset(void* to, int byte, size_t size) {
  emu::before_copy(to, size, emu::Access::write);
  return __builtin_memset(to, byte, size);
}

template <class T>
T __ldg(const T* p) {
  return *p;
}
template <class T>
T __ldcs(const T* p) {
  return *p;
}
template <class T>
T __ldcg(const T* p) {
  return *p;
}
template <class T>
void __stcs(T* p, T value) {
  *p = value;
}
template <class T>
void __stcg(T* p, T value) {
  *p = value;
}

// Blocks

inline void __syncthreads(int line = __builtin_LINE()) { emu::barrier(false, line); }
inline int __syncthreads_count(int p, int line = __builtin_LINE()) { return emu::barrier(p, line); }
inline int __syncthreads_or(int p, int line = __builtin_LINE()) { return !!emu::barrier(p, line); }
inline int __syncthreads_and(int p, int line = __builtin_LINE()) { return !emu::barrier(!p, line); }
inline void __threadfence() { emu::fence(); }
inline void __threadfence_block() {}

// Warps

namespace emu {

inline Word to_word(float value) { return __builtin_bit_cast(unsigned, value); }
inline Word to_word(double value) { return __builtin_bit_cast(Word, value); }
template <class T>
Word to_word(T value) {
  return value;
}

// As in CUDA, narrow integers are promoted and structs are refused.
template <class T>
auto shuffle(unsigned mask, T value, unsigned source) {
  Word word = warp_op(WarpOp::shuffle, mask, to_word(+value), source);
  if constexpr (sizeof value == 8)
    return __builtin_bit_cast(T, word);
  else
    return __builtin_bit_cast(decltype(+value), unsigned(word));
}

}  // namespace emu

inline void __syncwarp(unsigned mask = ~0u) { emu::warp_op(emu::WarpOp::sync, mask, 0); }

// Nothing promises that a lane has company, and here it never has.
inline unsigned __activemask() { return 1u << emu::lane(); }

template <class T>
auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return emu::shuffle(mask, value, (emu::lane() & -width) | (source & (width - 1)));
}
template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {
  unsigned lane = emu::lane();
  return emu::shuffle(mask, value, lane % width >= by % 32 ? lane - by % 32 : lane);
}
template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
  unsigned lane = emu::lane();
  return emu::shuffle(mask, value, lane % width + by % 32 < width ? lane + by % 32 : lane);
}
template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
  unsigned lane = emu::lane(), source = (lane ^ flip) % 32;
  return emu::shuffle(mask, value, source / width <= lane / width ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return emu::warp_op(emu::WarpOp::ballot, mask, unsigned(predicate != 0) << emu::lane());
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return emu::warp_op(emu::WarpOp::match, mask, emu::to_word(+value));
}
template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* same) {
  unsigned peers = __match_any_sync(mask, value);
  *same = peers == __ballot_sync(mask, 1);
  return *same ? mask : 0;
}

#define EMU_REDUCE(name, op, T)                         \
  inline T __reduce_##name##_sync(unsigned mask, T v) { \
    return emu::warp_op(emu::WarpOp::op, mask, v);      \
  }
EMU_REDUCE(add, add, int)
EMU_REDUCE(add, add, unsigned)
EMU_REDUCE(min, min, int)
EMU_REDUCE(min, min, unsigned)
EMU_REDUCE(max, max, int)
EMU_REDUCE(max, max, unsigned)
EMU_REDUCE(and, bit_and, unsigned)
EMU_REDUCE(or, bit_or, unsigned)
EMU_REDUCE(xor, bit_xor, unsigned)

// Atomics, for just the types that CUDA has them for

namespace emu {

// Kept out of the sanitizer's sight, which would take them for plain accesses.
template <class T>
__attribute__((noipa, no_sanitize("thread", "undefined"))) T peek(T* p) {
  return *p;
}
template <class T>
__attribute__((noipa, no_sanitize("thread", "undefined"))) void poke(T* p, T value) {
  *p = value;
}

}  // namespace emu

#define EMU_ATOMIC(name, T, result, ...)            \
  inline T name(T* p, ##__VA_ARGS__, T v) {         \
    emu::before_atomic(p, sizeof v);                \
    T old = emu::peek(p);                           \
    emu::poke<T>(p, result);                        \
    return old;                                     \
  }                                                 \
  inline T name##_block(T* p, ##__VA_ARGS__, T v) { \
    emu::before_atomic(p, sizeof v);                \
    T old = emu::peek(p);                           \
    emu::poke<T>(p, result);                        \
    return old;                                     \
  }
#define EMU_ORDER_ATOMICS(T)                  \
  EMU_ATOMIC(atomicMin, T, v < old ? v : old) \
  EMU_ATOMIC(atomicMax, T, v > old ? v : old)
#define EMU_INTEGER_ATOMICS(T)      \
  EMU_ORDER_ATOMICS(T)              \
  EMU_ATOMIC(atomicAdd, T, old + v) \
  EMU_ATOMIC(atomicAnd, T, old& v)  \
  EMU_ATOMIC(atomicOr, T, old | v)  \
  EMU_ATOMIC(atomicXor, T, old ^ v) \
  EMU_ATOMIC(atomicExch, T, v)      \
  EMU_ATOMIC(atomicCAS, T, old == expected ? v : old, T expected)
EMU_INTEGER_ATOMICS(int)
EMU_INTEGER_ATOMICS(unsigned)
EMU_INTEGER_ATOMICS(unsigned long long)
EMU_ORDER_ATOMICS(long long)
EMU_ATOMIC(atomicAnd, long long, old& v)
EMU_ATOMIC(atomicOr, long long, old | v)
EMU_ATOMIC(atomicXor, long long, old ^ v)
EMU_ATOMIC(atomicSub, int, old - v)
EMU_ATOMIC(atomicSub, unsigned, old - v)
EMU_ATOMIC(atomicInc, unsigned, old >= v ? 0 : old + 1)
EMU_ATOMIC(atomicDec, unsigned, old == 0 || old > v ? v : old - 1)
EMU_ATOMIC(atomicAdd, float, old + v)
EMU_ATOMIC(atomicAdd, double, old + v)
EMU_ATOMIC(atomicExch, float, v)
EMU_ATOMIC(atomicCAS, unsigned short, old == expected ? v : old, unsigned short expected)
