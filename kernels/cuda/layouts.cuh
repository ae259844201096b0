// The constants and records of gputree/kernels/layouts.py.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

enum { GINI, ENTROPY, TWO_CLASS_GINI, SQUARED_ERROR, NEWTON };
enum { COUNT, WEIGHT, VALUE };
constexpr int ALL_SUBSETS_UP_TO = 8;

struct Node {
    i64 start, stop;
    u64 key;
    i64 min_weight;
    double min_gain, l2;
    int tree, depth, slot, sibling_slot;
};

struct Split {
    double gain;
    int feature, left, right, threshold_bin, next_bin, missing_left;
};

enum { MISSING_LEFT = 1, IS_CATEGORICAL = 2, IS_LEAF = 4, HAS_FRACTIONS = 8, INDEX_SHIFT = 8 };
enum { NODES_AT, LEAVES_AT, SETS_AT, FRACTIONS_AT };
enum { SUM_NUMBERS, SUM_FRACTIONS, SUM_VOTES, FIND_LEAVES };

struct alignas(16) TreeNode {
    double number;
    int child;
    u32 test;
};

enum { SQUARED_LOSS, QUANTILE_LOSS, POISSON_LOSS, GAMMA_LOSS, BINARY_LOSS, MULTICLASS_LOSS };
