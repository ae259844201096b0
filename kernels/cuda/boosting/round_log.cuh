// The progress of a boosting fit, and the log of its rounds that the host reads now and then.
// round_log.py has the same layout.
//
// The host queues a round's kernels with a guessed number of levels. If the trees need more, the
// kernels that end the round and those that start the next one do nothing, and the levels that were
// queued for the next round continue this one.
#pragma once
#include "../rules/gradient_scales.cuh"
#include "../rules/node_table.cuh"

#pragma from gputree.kernels.cuda.boosting.round_log import BETWEEN_ROUNDS, IN_ROUND, OVERFLOWED

struct Progress {
    i64 round;  // the number of the round that is under way, or that comes next
    i64 phase;
    i64 first_logged;  // the number of the round at the start of the log
};

// A mean that no order of addition can change, as order_free_mean computes it.
struct LossSum {
    u64 max_abs;  // the bits of the greatest size of a term
    i64 shift;
    i64 sum;  // of the terms times 2^shift, each rounded
};

// In the log, a tree is followed by its nodes [tree_capacity].
struct LoggedTree {
    QuantizationScale scale;
    int root;  // a split's index, or ~index of a leaf, counted through all the trees of the log
    int n_levels;
};

// In the log, a node is followed by its set [set_words].
struct LoggedNode {
    Split split;
    i64 totals[3];
    double step;  // at a leaf
};

// The log is a Progress, then for each round a LossSum for each evaluation set and a LoggedTree for
// each output. Sizes are in words of 8 bytes.
struct RoundLog {
    i64* words;
    i64 round_size;
    i64 tree_size;
    int node_size;
    int n_sets;

    DEVICE Progress& progress() const { return *reinterpret_cast<Progress*>(words); }
    DEVICE i64 position() const { return progress().round - progress().first_logged; }

    // These three are of the round that is under way.
    DEVICE LossSum* losses() const {
        return reinterpret_cast<LossSum*>(words + sizeof(Progress) / 8 + position() * round_size);
    }

    DEVICE LoggedTree& tree(int output) const {
        return *reinterpret_cast<LoggedTree*>(reinterpret_cast<i64*>(losses() + n_sets) +
                                              output * tree_size);
    }

    DEVICE LoggedNode& node(int output, i64 index) const {
        return *reinterpret_cast<LoggedNode*>(reinterpret_cast<i64*>(&tree(output) + 1) +
                                              index * node_size);
    }

    DEVICE bool has_grown_round(const LevelCounts* counts) const {
        return progress().phase == IN_ROUND && counts->n_growing == 0;
    }
};
