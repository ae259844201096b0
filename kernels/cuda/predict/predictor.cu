// Sending rows of type REAL down fitted trees. In every prediction kernel a thread takes a row.
//
// `sum_leaves` and `find_leaves` take any table and any trees. `sum_packed_leaves` is the fast path
// for float32 tables: it reads rows from shared memory, and nodes of 8 bytes in place of 16.
#include "../threads.cuh"
#include "walk.cuh"
#include "values.cuh"

struct PredictMode {
    const double* initial;  // [n_outputs]
    const double* votes;    // [n_trees]; only under SUM_VOTES
    int mode;
    int n_outputs;
};

// Adds up one row's leaves, which `leaf_of(tree)` gives, into `out`: [n_outputs]. The trees are
// taken in order, because the additions must round as they do on the CPU.
template <class LeafOf>
DEVICE void add_leaves(const Trees& trees, const PredictMode& how, LeafOf leaf_of, double* out) {
    if (how.mode == SUM_NUMBERS && how.n_outputs == 1) {
        double sum = how.initial[0];
        for (int tree = 0; tree < trees.n_trees; ++tree) sum += leaf_of(tree).number;
        out[0] = sum;
        return;
    }
    for (int k = 0; k < how.n_outputs; ++k) out[k] = how.initial[k];
    for (int tree = 0; tree < trees.n_trees; ++tree) {
        const TreeNode leaf = leaf_of(tree);
        if (how.mode == SUM_NUMBERS) {
            out[tree % how.n_outputs] += leaf.number;
        } else if (how.mode == SUM_VOTES) {
            out[leaf.test >> INDEX_SHIFT] += how.votes[tree];
        } else if (leaf.test & HAS_FRACTIONS) {
            const i64 at = trees.start(tree, FRACTIONS_AT) + i64(leaf.number);
            const double* fractions = trees.fractions + at * how.n_outputs;
            for (int k = 0; k < how.n_outputs; ++k) out[k] += fractions[k];
        } else {
            out[leaf.test >> INDEX_SHIFT] += 1.0;
        }
    }
}

// `sums` is [rows, n_outputs].
KERNEL sum_leaves(Values values, Trees trees, PredictMode how, double* sums) {
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;
    const auto leaf_of = [&](int tree) {
        int index;
        return trees.descend(tree, [&](int feature) { return values(row, feature); }, index);
    };
    add_leaves(trees, how, leaf_of, sums + row * how.n_outputs);
}

// The blocks along y share the trees. `leaves` is [rows, n_trees], and gets indices of nodes.
KERNEL find_leaves(Values values, Trees trees, int* leaves) {
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;
    for (int tree = blockIdx.y; tree < trees.n_trees; tree += gridDim.y) {
        int index;
        trees.descend(tree, [&](int feature) { return values(row, feature); }, index);
        leaves[row * trees.n_trees + tree] = index;
    }
}

// The fast path compares keys: integers that order as float32 values do. A float32 comparison
// would not do, because under CuPy's -ftz=true it takes a subnormal for zero.
constexpr int INFINITY_KEY = 0x7F800000;
constexpr int MISSING_KEY = -0x7FFFFFFF;

// The key of a value is the bits of its magnitude, with its sign. Both zeros have key 0.
DEVICE int key_of(float x) {
    const u32 bits = __float_as_uint(x);
    const int magnitude = int(bits & 0x7FFFFFFFu);
    if (magnitude > INFINITY_KEY) return MISSING_KEY;
    return bits >> 31 ? -magnitude : magnitude;
}

// The key of the greatest float32 that is not above `x`. A float32 exceeds a threshold exactly
// when it exceeds the threshold rounded down in this way.
DEVICE int key_of(double x) {
    const i64 bits = float_bits(x) & 0x7FFFFFFFFFFFFFFFll;
    const double size = bits_float(bits);
    int magnitude;  // rounded towards zero
    if (size < 0x1p-126) {
        magnitude = int(size * 0x1p149);
    } else if (size < 0x1p128) {
        magnitude = int((bits >> 29) - (i64(1023 - 127) << 23));
    } else {
        magnitude = bits >> 52 == 2047 ? INFINITY_KEY : INFINITY_KEY - 1;
    }
    const bool is_exact = widen(__uint_as_float(u32(magnitude))) == size;
    return x < 0 ? -magnitude - !is_exact : magnitude;
}

// `word` has, from the lowest bit, three flags, the feature and the left child.
struct alignas(8) PackedNode {
    int threshold;  // a key; in a categorical split, the first word of its set
    u32 word;
};

#pragma from gputree.kernels.cuda.predict.predictor import FLAG_BITS
constexpr u32 PACKED_FLAGS = MISSING_LEFT | IS_CATEGORICAL | IS_LEAF;
static_assert(PACKED_FLAGS < 1u << FLAG_BITS);

// A node has the same index here as in `Trees`. Leaf values are float64, and stay there.
struct PackedTrees {
    PackedNode* nodes;
    int child_shift;
};

// A thread packs a node.
KERNEL pack_nodes(const TreeNode* nodes, i64 n_nodes, PackedTrees packed) {
    const i64 i = grid_thread();
    if (i >= n_nodes) return;
    const TreeNode node = nodes[i];
    PackedNode result = {0, node.test & PACKED_FLAGS};
    if (!(node.test & IS_LEAF)) {
        result.threshold = node.test & IS_CATEGORICAL ? int(node.number) : key_of(node.number);
        result.word |= (node.test >> INDEX_SHIFT) << FLAG_BITS;
        result.word |= u32(node.child) << packed.child_shift;
    }
    packed.nodes[i] = result;
}

// Copies the keys of a block's rows to `keys`: [columns, blockDim.x].
DEVICE void stage_rows(const Values& values, int* keys) {
    // In a table stored by rows, 8 neighbouring threads read 32 consecutive bytes of one row.
    // In one stored by columns, neighbouring threads read neighbouring rows.
    const int run_bits = values.column_step == 1 ? 3 : 0;
    const int run = 1 << run_bits;
    const int block_rows = blockDim.x;
    const i64 first_row = i64(blockIdx.x) * block_rows;
    for (int first = 0; first < values.n_columns; first += run)
        for (int i = threadIdx.x; i < run * block_rows; i += block_rows) {
            const int row = i >> run_bits;
            const int column = first + (i & (run - 1));
            if (first_row + row < values.n_rows && column < values.n_columns)
                keys[column * block_rows + row] = key_of(values.stored(first_row + row, column));
        }
}

// `sum_leaves` for float32 rows only. It needs 4 bytes of shared memory for each column and thread.
// The rows are transposed there, so each lane reads its own bank, whichever feature it needs.
KERNEL sum_packed_leaves(
    Values values, Trees trees, PackedTrees packed, PredictMode how, double* sums) {
    extern __shared__ int keys[];
    stage_rows(values, keys);
    __syncthreads();
    const i64 row = grid_thread();
    if (row >= values.n_rows) return;

    const int* own_keys = keys + threadIdx.x;
    const u32 feature_mask = (1u << (packed.child_shift - FLAG_BITS)) - 1;
    const auto leaf_of = [&](int tree) {
        const i64 root = trees.start(tree, NODES_AT);
        const PackedNode* nodes = packed.nodes + root;
        u32 index = 0;
        for (PackedNode node = nodes[0]; !(node.word & IS_LEAF); node = nodes[index]) {
            const int key = own_keys[(node.word >> FLAG_BITS & feature_mask) * blockDim.x];
            bool goes_left = key <= node.threshold;
            if (key == MISSING_KEY) {
                goes_left = node.word & MISSING_LEFT;
            } else if (node.word & IS_CATEGORICAL) {
                // A code is not negative, so its key is its own bits.
                const int code = int(widen(__uint_as_float(u32(key))));
                goes_left = trees.set_contains(tree, node.threshold, code);
            }
            index = (node.word >> packed.child_shift) + !goes_left;
        }
        return trees.nodes[root + index];
    };
    add_leaves(trees, how, leaf_of, sums + row * how.n_outputs);
}
