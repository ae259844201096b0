// The constants and records of gputree/kernels/layouts.py.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ void

enum { GINI, ENTROPY, TWO_CLASS_GINI, SQUARED_ERROR, POISSON, NEWTON };
enum { COUNT, WEIGHT, VALUE };

struct Node {
    i64 start;
    i64 stop;
    u64 key;
    i64 min_weight;
    double min_gain;
    double l2;
    double l1;
    double lower;
    double upper;
    i64 squares;
    i64 square_fractions;
    int tree;
    int depth;
    int slot;
    int sibling_slot;
};

struct Split {
    double gain;
    int feature;
    int left;
    int right;
    int threshold_bin;
    int next_bin;
    int missing_left;
};

enum { MISSING_LEFT = 1, IS_CATEGORICAL = 2, IS_LEAF = 4, HAS_FRACTIONS = 8, INDEX_SHIFT = 8 };
enum { NODES_AT, LEAVES_AT, SETS_AT, FRACTIONS_AT };
enum { SUM_NUMBERS, SUM_FRACTIONS, SUM_VOTES, FIND_LEAVES };

struct alignas(16) TreeNode {
    double number;
    int child;
    u32 test;
};
