// What compiled kernels call in the engine. It includes no header, since NVRTC offers none.
#pragma once

typedef unsigned long size_t;

struct uint3 {
  unsigned x, y, z;
};

namespace emu {

using Word = unsigned long long;

enum class WarpOp { sync, shuffle, ballot, match, add, min, max, bit_and, bit_or, bit_xor };
enum class Access { read, write, atomic };

// These stay the same while a thread runs, so the compiler may merge calls.
__attribute__((const)) uint3 thread_index();
__attribute__((const)) uint3 block_index();
__attribute__((const)) uint3 block_size();
__attribute__((const)) uint3 grid_size();
__attribute__((const)) unsigned lane();

// Returns how many threads came with a true predicate.
unsigned barrier(bool predicate, int line);
Word warp_op(WarpOp op, unsigned mask, Word value, unsigned source_lane = 0);
void fence();
void before_atomic(const volatile void* address, size_t size);
void before_copy(const void* address, size_t size, Access access);

void* dynamic_shared();
void* static_shared(const void* declaration, size_t size);

}  // namespace emu
