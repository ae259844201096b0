"""What fits on a card: the size of a batch, and of the workspace of its level loop.

These are pure functions of the card's limits, the table's shape and the parameters, so they can be
tested at sizes and on cards that no test machine has.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.batches import BatchPlan
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.finish import finishing_bytes
from gputree.kernels.cuda.levels.split import split_record
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import pieces
from gputree.kernels.cuda.subtree.grow import plan_subtrees
from gputree.kernels.cuda.views import Shapes
from gputree.kernels.layouts import NEWTON, NODE, SPLIT

REPLAY_BYTES = 24  # of shared memory, for each node of a best-first tree
MAGNITUDE_BYTES = 8  # of shared memory, for each output of a booster
_STATIC_BYTES = 256  # a bound on the shared memory that the planning kernel declares itself
_MAX_SLOTS = 1 << 22  # A work list counts its nodes in 24 bits.
_MAX_NODES = 1 << 30
_EVAL_ROW_BYTES = 24  # its number, its weight and its loss
_LIST_BYTES = 32  # for each slot, in the work lists and the stack of free slots


class Card(NamedTuple):
    shared_limit: int  # bytes for one block
    free_bytes: int  # now, and so with the binned table and the labels in place

    @classmethod
    def of(cls, gpu: Gpu) -> "Card":
        return cls(gpu.shared_limit, gpu.free_bytes())

    def after(self, n_bytes: int) -> "Card":
        """The card as it will be once that much more is allocated."""
        return self._replace(free_bytes=max(0, self.free_bytes - n_bytes))

    @property
    def workspace_bytes(self) -> int:
        return int(self.free_bytes * tuning.WORKSPACE_SHARE)

    def shortage(self, what: str, n_bytes: int) -> str:
        """The reason for a slower path, where ``what`` needs more than ``workspace_bytes``."""
        needed, usable = (f"{n / 2**20:,.0f} MiB" for n in (n_bytes, self.workspace_bytes))
        return f"{what} may need {needed}, and the GPU had room for {usable}"


class TreeBounds(NamedTuple):
    """What the workspace of the level loop holds for each tree."""

    n_nodes: int
    n_slots: int
    max_leaves: int  # 0 for depth-wise growth
    subtree_max_rows: int
    n_levels: int  # a guess at the number that a tree takes

    @property
    def max_trees(self) -> int:
        """The most trees whose nodes and slots the kernels can number."""
        return min(_MAX_SLOTS // self.n_slots, _MAX_NODES // self.n_nodes)

    def bytes_each(self, shapes: Shapes) -> int:
        candidates = shapes.split_params.max_features * (8 + split_record(shapes).itemsize)
        slot_bytes = 8 * shapes.slot_size + candidates + _LIST_BYTES
        return self.n_slots * slot_bytes + self.n_nodes * table_node(shapes).itemsize


def table_node(shapes: Shapes) -> np.dtype:
    """``TableNode`` in ``node_table.cuh``, with what follows it."""
    fields = [
        ("node", NODE),
        ("split", SPLIT),
        ("target", "f8"),
        ("filled", "i8", (2,)),
        *((name, "i4") for name in ("state", "first_turn", "smaller_slot", "winner")),
        ("totals", "i8", (shapes.split_params.stats.width,)),
        ("set", "u4", (shapes.set_words,)),
    ]
    return np.dtype(fields, align=True)


def subtree_rows(shapes: Shapes, shared_limit: int) -> int:
    """The largest node that the subtree kernels take; 0 if they lack one of the options."""
    params = shapes.split_params
    if params.criterion == NEWTON or params.stats.signed or params.constraints.limits_values:
        return 0
    return plan_subtrees(shapes, shared_limit).capacity


def plan_batches(card: Card, shapes: Shapes, max_leaves: int, n_trees: int) -> BatchPlan:
    """Batches so small that those in flight fit even if every tree needs the most that it can.

    A tree holds its row buffers throughout. Beside them it holds first its sample, then the
    workspace of its levels, and last its finished nodes.
    """
    params = shapes.split_params
    n_rows = shapes.n_rows
    stages = [n_rows * (4 + 2 * shapes.row_stat_dtype.itemsize)]
    max_size = n_trees
    subtree_max_rows = 0 if max_leaves else subtree_rows(shapes, card.shared_limit)
    if n_rows > subtree_max_rows:
        alone = card.after(shapes.row_buffer_bytes)
        bounds = plan_bounds(alone, shapes, 1, max_leaves, subtree_max_rows)
        if not isinstance(bounds, str):
            stages.append(bounds.bytes_each(shapes))
            max_size = min(max_size, bounds.max_trees)
    if subtree_max_rows:
        stages.append(finishing_bytes(shapes, _most_leaves(shapes)))
    tree_bytes = shapes.row_buffer_bytes + max(stages)
    affordable = max(1, int(card.free_bytes * tuning.BATCH_SHARE) // tree_bytes)
    if params.criterion == NEWTON:  # A round waits for all its trees, so batches cannot overlap.
        return BatchPlan(min(affordable, max_size), 1)
    n_concurrent = min(tuning.CONCURRENT_BATCHES, affordable)
    wanted = max(pieces(n_trees, n_concurrent), tuning.BATCH_MIN_ROWS // n_rows)
    size = max(1, min(wanted, max_size, affordable // n_concurrent, tuning.BATCH_ROWS // n_rows))
    return BatchPlan(size, min(n_concurrent, pieces(n_trees, size)))


def plan_rounds(
    card: Card, shapes: Shapes, n_outputs: int, max_leaves: int, n_eval_rows: int
) -> TreeBounds | str:
    """``plan_bounds`` for whole rounds of boosting, none of whose arrays is allocated yet."""
    if MAGNITUDE_BYTES * n_outputs > card.shared_limit:
        return f"the scales of {n_outputs:,} classes do not fit in shared memory"
    # Each output has its derivatives, and the losses of several outputs need each row's softmax.
    n_pairs = n_outputs + (n_outputs > 1 and n_eval_rows > 0)
    row_bytes = n_outputs * shapes.row_buffer_bytes + 16 * n_pairs * shapes.n_rows
    row_bytes += _EVAL_ROW_BYTES * n_eval_rows
    if row_bytes > card.free_bytes:
        return card.shortage("the rows of a round", row_bytes)
    return plan_bounds(card.after(row_bytes), shapes, n_outputs, max_leaves, 0)


def plan_bounds(
    card: Card, shapes: Shapes, n_trees: int, max_leaves: int, subtree_max_rows: int
) -> TreeBounds | str:
    """The size of the workspace, or else the reason why the host must plan each level.

    The trees' row buffers must already be taken from ``card``.
    """
    if not max_leaves:
        bounds = _depth_wise_bounds(shapes, subtree_max_rows)
    else:
        bounds = _best_first_bounds(shapes, max_leaves)
        if REPLAY_BYTES * bounds.n_nodes > card.shared_limit - _STATIC_BYTES:
            return f"a tree of {bounds.max_leaves:,} leaves is too large to plan in shared memory"
    if (n_bytes := n_trees * bounds.bytes_each(shapes)) > card.workspace_bytes:
        return card.shortage("the histograms", n_bytes)
    if n_trees > bounds.max_trees:
        return "a level may have more nodes than the kernels can number"
    return bounds


def _most_leaves(shapes: Shapes) -> int:
    params = shapes.split_params
    return max(1, min(1 << min(params.max_depth, 40), shapes.n_all_rows // params.min_samples_leaf))


def _best_first_bounds(shapes: Shapes, max_leaves: int) -> TreeBounds:
    """Both the nodes and the slots always suffice."""
    n_splits = _most_leaves(shapes) - 1
    max_leaves = min(max_leaves, n_splits + 2)
    n_splits = min(tuning.BEST_FIRST_SPLITS * (max_leaves - 1), n_splits + max_leaves - 1)
    n_levels = min(2 * max_leaves.bit_length() + 4, max_leaves)
    return TreeBounds(2 * n_splits + 1, n_splits + 1, max_leaves, 0, n_levels)


def _depth_wise_bounds(shapes: Shapes, subtree_max_rows: int) -> TreeBounds:
    """The slots always suffice. So do the nodes, unless a tree with subtrees is very unbalanced."""
    params = shapes.split_params
    subtracts = params.max_features == shapes.n_candidates
    # The nodes that are searched together share no rows. Each holds one slot, and one more for its
    # sibling if it subtracts.
    least_rows = max(subtree_max_rows + 1, params.min_samples_split, 2 * params.min_samples_leaf)
    n_open = shapes.n_all_rows // least_rows
    n_slots = min((1 << min(params.max_depth, 40)) // 2, 2 * n_open if subtracts else n_open)
    n_levels = min(params.max_depth + (0 if subtracts else 2), 4 * n_open.bit_length() + 4)
    n_splits = _most_leaves(shapes) - 1
    if subtree_max_rows:
        n_splits = min(n_splits, tuning.DEPTH_WISE_SPLITS * (n_open + 4))
    return TreeBounds(2 * n_splits + 1, max(1, n_slots), 0, subtree_max_rows, max(1, n_levels))
