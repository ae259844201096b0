// The basic types, and the constants and records of gputree/kernels/layouts.py.
//
// runtime/sources.py turns each `#pragma from` into declarations, with the values of that module.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

#pragma from gputree.kernels.layouts import *
#pragma from gputree.kernels.layouts import NODE, SPLIT, QUANTIZATION_SCALE

// TREE_NODE, aligned so that one instruction loads it.
struct alignas(16) TreeNode {
    double number;
    int child;
    u32 test;
};
