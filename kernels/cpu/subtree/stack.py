"""The loop by which a thread grows a subtree depth first, and how it writes ``RawTrees``."""

from typing import NamedTuple, Protocol

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.subtree.short_loops import keep_loops_rolled
from gputree.kernels.layouts import COUNT, NODE, RawTrees, SplitParams
from gputree.kernels.numba.intrinsics import choose, fetch_add
from gputree.kernels.numba.jit import Record, inline, kernel, routine
from gputree.kernels.rules.arithmetic import LEFT_CHILD, RIGHT_CHILD, random_bits
from gputree.kernels.rules.constraints import bound_children
from gputree.kernels.rules.splits import NO_SCORE, may_split

RUN = 256  # A thread reserves this many splits or leaves of ``RawTrees`` at a time.
SPLITS, LEAVES = range(2)
_DEPTH = 40  # The smaller child goes first, so the stack is no deeper than log2 of the rows.
_ONE = uint64(1)


class Stack(NamedTuple):
    nodes: np.ndarray  # NODE [_DEPTH]
    totals: np.ndarray  # int64 [_DEPTH, width]
    links: np.ndarray  # int64 [_DEPTH]: twice the parent's split, plus 1 on the right; or ~subtree
    constant: np.ndarray  # uint64 [_DEPTH, words]: the features that an ancestor found constant
    left: np.ndarray  # int64 [width]: the sums of the top node's left child
    free: np.ndarray  # int64 [2]: this thread's next free index among SPLITS, and among LEAVES
    claimed: np.ndarray  # int64 [2]: how many of each all threads have reserved


class Grower(Protocol):
    """The steps that depend on how the bins are stored."""

    def uniform_target(self, node: Record) -> float:
        """The target that the node's rows share, or NaN."""

    def search(
        self,
        node: Record,
        total: np.ndarray,
        constant: np.ndarray,
        best_split: tuple[Record, np.ndarray, np.ndarray],
    ) -> None:
        """Search batches of features until one gives a split, and write that."""

    def partition(self, node: Record, split: Record, members: np.ndarray) -> int:
        """Put the left child's rows before the right child's, and return their number."""


@kernel
def new_stack(width: int, n_constant_words: int, claimed: np.ndarray) -> Stack:
    free = np.empty(2, np.int64)
    for which in range(2):
        free[which] = fetch_add(claimed, which, RUN)
    return Stack(
        np.empty(_DEPTH, NODE),
        np.empty((_DEPTH, width), np.int64),
        np.empty(_DEPTH, np.int64),
        np.empty((_DEPTH, n_constant_words), np.uint64),
        np.empty(width, np.int64),
        free,
        claimed,
    )


@inline
def push_root(stack: Stack, nodes: np.ndarray, totals: np.ndarray, subtree: int) -> None:
    stack.nodes[0] = nodes[subtree]
    stack.links[0] = ~subtree
    for word in range(stack.constant.shape[1]):
        stack.constant[0, word] = 0
    for k in range(totals.shape[1]):
        stack.totals[0, k] = totals[subtree, k]


@routine
def grow_root(grower: Grower, params: SplitParams, stack: Stack, raw_trees: RawTrees) -> None:
    """Grow the node at the bottom of the stack."""
    keep_loops_rolled()
    height = _ONE
    while height:
        top = height - _ONE
        node = stack.nodes[top]
        total = stack.totals[top]
        split = raw_trees.splits[uint64(stack.free[SPLITS])]
        members = raw_trees.sets[uint64(stack.free[SPLITS])]
        split.gain = NO_SCORE
        split.feature = -1
        target = grower.uniform_target(node) if params.stats.regression else np.nan
        # The target comes second, so that a leaf of one row need not wait for it to be read.
        if may_split(params, node.depth, node.min_weight, total) and np.isnan(target):
            grower.search(node, total, stack.constant[top], (split, stack.left, members))
        if split.feature >= 0 and split.gain >= node.min_gain:
            stack.left[COUNT] = grower.partition(node, split, members)
            _push_children(stack, params, top, raw_trees)
            height += _ONE
        else:
            _pop_leaf(stack, top, target, raw_trees)
            height = top


@inline
def _pop_leaf(stack: Stack, top: int, target: float, raw_trees: RawTrees) -> None:
    leaf = _take_index(stack, LEAVES)
    raw_trees.targets[uint64(leaf)] = target
    for k in range(stack.totals.shape[1]):
        raw_trees.leaves[uint64(leaf), k] = stack.totals[top, k]
    _link(raw_trees, stack.links[top], ~leaf)


@inline
def _push_children(stack: Stack, params: SplitParams, top: int, raw_trees: RawTrees) -> None:
    """Keep the split at the next free index, and replace the top node with its two children.

    The smaller child goes on top.
    """
    split = _take_index(stack, SPLITS)
    _link(raw_trees, stack.links[top], split)
    node = stack.nodes[top]
    n_left = stack.left[COUNT]
    middle = node.start + n_left
    key = node.key
    left_is_smaller = uint64(2 * n_left < node.stop - node.start)
    left = top + left_is_smaller
    right = top + _ONE - left_is_smaller
    node.depth += 1
    stack.nodes[top + _ONE] = node
    stack.nodes[left].stop = middle
    stack.nodes[left].key = random_bits(key, LEFT_CHILD)
    stack.nodes[right].start = middle
    stack.nodes[right].key = random_bits(key, RIGHT_CHILD)
    stack.links[left] = 2 * split
    stack.links[right] = 2 * split + 1
    for k in range(len(stack.left)):
        total = stack.totals[top, k]
        stack.totals[left, k] = stack.left[k]
        stack.totals[right, k] = total - stack.left[k]
    feature = raw_trees.splits[uint64(split)].feature
    nodes = stack.nodes
    bound_children(
        params, feature, nodes[left], nodes[right], stack.totals[left], stack.totals[right]
    )
    for word in range(stack.constant.shape[1]):
        stack.constant[top + _ONE, word] = stack.constant[top, word]


@inline
def _take_index(stack: Stack, which: int) -> int:
    index = stack.free[which]
    stack.free[which] = index + 1 if (index + 1) % RUN else fetch_add(stack.claimed, which, RUN)
    return index


@inline
def _link(raw_trees: RawTrees, link: int, reference: int) -> None:
    if link < 0:
        raw_trees.roots[~link] = reference
    else:
        parent, is_right = raw_trees.splits[uint64(link >> 1)], link & 1 == 1
        parent.left = choose(is_right, int64(parent.left), reference)
        parent.right = choose(is_right, reference, int64(parent.right))
