// The replay of best-first growth, as in gputree/kernels/rules/best_first.py.
//
// It runs the usual algorithm, with a heap of leaves, on the nodes that are known so far, and lists
// the nodes that it would split but that have no children yet. Once there are none, the nodes that
// it split are exactly the tree that splitting one leaf at a time would have given.
#pragma once
#include "node_table.cuh"

// One tree's nodes in shared memory, since a single thread walks them. Each array is [capacity].
struct Replay {
    double* gains;
    int* lefts;  // the left child; 0 if the node has no children yet, and NO_SPLIT if it never will
    int* turns;  // when the node joined the heap, or IN_TREE once it has left it
    int* heap;
    int* chosen;

    static constexpr int NO_SPLIT = -1;
    static constexpr int IN_TREE = -1;

    DEVICE Replay(double* memory, int capacity)
        : gains(memory),
          lefts(reinterpret_cast<int*>(memory + capacity)),
          turns(lefts + capacity),
          heap(turns + capacity),
          chosen(heap + capacity) {}

    DEVICE void load(int i, const TableNode& node) const {
        gains[i] = node.state >= READY ? node.split.gain : NO_SCORE;
        lefts[i] = node.state == EXPANDED ? node.split.left : node.state == READY ? 0 : NO_SPLIT;
        turns[i] = 0;
    }

    DEVICE bool is_in_tree(int i) const { return turns[i] == IN_TREE; }

    // The greater gain comes first, then the node that joined the heap earlier.
    DEVICE bool comes_first(int a, int b) const {
        return gains[a] > gains[b] || (gains[a] == gains[b] && turns[a] < turns[b]);
    }

    DEVICE void push(int size, int node) const {
        int at = size;
        for (; at && comes_first(node, heap[(at - 1) >> 1]); at = (at - 1) >> 1)
            heap[at] = heap[(at - 1) >> 1];
        heap[at] = node;
    }

    DEVICE int pop(int n_left) const {
        const int top = heap[0];
        const int last = heap[n_left];
        int at = 0;
        while (2 * at + 1 < n_left) {
            int child = 2 * at + 1;
            child += child + 1 < n_left && comes_first(heap[child + 1], heap[child]);
            if (comes_first(last, heap[child])) break;
            heap[at] = heap[child];
            at = child;
        }
        heap[at] = last;
        return top;
    }

    // Fills `chosen` with up to `max_chosen` nodes, and returns their number. The first is certain
    // to belong to the tree, and is chosen whatever the limit. The others are guesses.
    DEVICE int run(int max_leaves, double speculation, int max_chosen) const {
        int n_chosen = 0;
        int n_turns = 0;
        int size = 0;
        int first = 0;
        int stop = 1;
        double min_gain = -1.0;
        for (int n_leaves = 1; n_leaves < max_leaves; ++n_leaves) {
            for (int i = first; i < stop; ++i) {
                if (lefts[i] == NO_SPLIT) continue;
                turns[i] = n_turns++;
                push(size++, i);
            }
            if (size == 0) break;
            const int best = pop(--size);
            turns[best] = IN_TREE;
            first = lefts[best];
            stop = first ? first + 2 : 0;
            if (first || gains[best] < min_gain) continue;
            min_gain = greater(min_gain, speculation * gains[best]);
            chosen[n_chosen++] = best;
            if (n_chosen >= max_chosen) break;
        }
        return n_chosen;
    }
};
