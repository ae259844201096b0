"""C4.5's pruning: by an upper confidence limit on each leaf's errors, with subtree raising."""

from typing import NamedTuple

import numpy as np

from gputree.criteria.classification import GAIN_RATIO
from gputree.growth.params import C45Options
from gputree.growth.pruning.pruning_tree import (
    PruningTree,
    assemble,
    cheaper_as_leaves,
    to_pruning_tree,
    total_below,
)
from gputree.growth.significance import normal_limit
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import INDEX_SHIFT, IS_JOINED, IS_LEAF, MISSING_LEFT, TreeInputs, Trees
from gputree.kernels.numba.jit import Record, inline, kernel, long_kernel, routine
from gputree.kernels.rules.arithmetic import add_columns, exp, log
from gputree.kernels.rules.splits import value_goes_right
from gputree.model.leaves import LeafKind

_SMALL = 1e-6  # weights that differ by less are equal
_SLACK = 0.1 + _SMALL  # A simpler tree is preferred if it adds at most this many errors.
_SAME_ERRORS = 1e-3

# A row with a missing value is divided among the branches. Only one of its fractions is ``counted``
# in the number of rows.
_FRACTIONAL_ROW = np.dtype(
    [("weight", "f8"), ("row", "i4"), ("label", "u2"), ("counted", "?")], align=True
)


class Rows(NamedTuple):
    """Training rows, on the host."""

    columns: np.ndarray  # [features, rows]: values, or with ``bin_values`` their bins
    bin_values: np.ndarray | None  # float64 [features, bins]
    labels: np.ndarray
    weights: np.ndarray  # counted in rows
    mixes_missing: bool


class _Limit(NamedTuple):
    log_confidence: float
    z: float


def pessimistic(pruning_tree: PruningTree, confidence: float) -> Trees:
    """Subtree replacement, which needs only the counts that the tree holds."""
    limit = _limit(confidence, normal_limit(confidence))
    estimates = _estimated_errors_of_nodes(pruning_tree.sums, limit)
    cut = cheaper_as_leaves(pruning_tree.nodes, estimates, 0 * estimates, _SLACK)
    return assemble(pruning_tree, cut)


def with_raising(pruning_tree: PruningTree, confidence: float, rows: Rows) -> Trees:
    return assemble(recount(pruning_tree, rows, _limit(confidence, normal_limit(confidence))))


def recount(pruning_tree: PruningTree, rows: Rows, raising: _Limit | None = None) -> PruningTree:
    """The tree with the sums of ``rows`` in each node. With ``raising``, it is pruned as well."""
    kept = np.flatnonzero(rows.weights)
    node_rows = np.ones(len(kept), _FRACTIONAL_ROW)
    node_rows["weight"] = rows.weights[kept]
    node_rows["row"] = kept
    node_rows["label"] = rows.labels[kept]
    nodes = pruning_tree.nodes.copy()
    sums = 0 * pruning_tree.sums
    counts = 0 * pruning_tree.rows
    source = pruning_tree.sets, rows.columns, rows.mixes_missing and _has_missing(rows)
    prunes = raising is not None
    limit = raising or _Limit(0.0, 0.0)
    _count_and_prune(nodes, source, rows.bin_values, node_rows, (sums, counts), prunes, limit)
    with np.errstate(invalid="ignore"):
        values = sums / add_columns(sums)[:, None]
    return pruning_tree._replace(nodes=nodes, values=values, sums=sums, rows=counts)


def _has_missing(rows: Rows) -> bool:
    greatest = rows.columns.max(1)  # NaN, or the missing bin, if there is one
    if rows.bin_values is not None:
        greatest = rows.bin_values[np.arange(len(greatest)), greatest]
    return bool(np.isnan(greatest).any())


def finish_c45(
    tree: Trees, backend: Backend, inputs: TreeInputs, row_weight: float, options: C45Options
) -> Trees:
    """Collapse a grown tree where its splits save no errors, and prune it."""
    bins = inputs.bins
    n_classes = inputs.split_params.stats.width - 1

    def with_sums(tree: Trees) -> PruningTree:
        return to_pruning_tree(tree, LeafKind(GAIN_RATIO, n_classes), options.arity, in_rows=True)

    pruning_tree = with_sums(tree)
    errors = pruning_tree.errors
    useless = total_below(pruning_tree, errors * pruning_tree.is_leaf) >= errors - _SAME_ERRORS
    pruning_tree = with_sums(assemble(pruning_tree, useless))

    bin_values = bins.bin_upper_bounds.copy()
    pairs = backend.read(inputs.row_stats)[0]
    bin_values[np.arange(len(bin_values)), bins.n_bins] = np.nan
    columns = backend.read(bins.by_column).astype(np.uint16, copy=False)
    rows = Rows(columns, bin_values, pairs[:, 1], pairs[:, 0] / row_weight, True)
    if options.confidence is None:
        return assemble(recount(pruning_tree, rows))
    if options.raising:
        return with_raising(pruning_tree, options.confidence, rows)
    return pessimistic(recount(pruning_tree, rows), options.confidence)


@kernel
def _limit(confidence: float, z: float) -> _Limit:
    return _Limit(log(confidence), z)


@inline
def _added_errors(n: float, errors: float, z: float) -> float:
    """By the upper Wilson bound, with a correction for continuity."""
    if errors + 0.5 >= n:
        return max(n - errors, 0.0)
    f = (errors + 0.5) / n
    spread = z * np.sqrt(f / n - f * f / n + z * z / (4 * n * n))
    return (f + z * z / (2 * n) + spread) / (1 + z * z / n) * n - errors


@routine
def _estimated_errors(sums: np.ndarray, limit: _Limit) -> float:
    """The errors that a leaf with these class weights is expected to make."""
    n = 0.0
    heaviest = 0.0
    for weight in sums:
        n = n + weight
        heaviest = max(heaviest, weight)
    errors = n - heaviest
    if n < _SMALL:
        return 0.0
    if errors >= 1:
        return errors + _added_errors(n, errors, limit.z)
    if_none = n * (1 - exp(limit.log_confidence / n))
    return errors + if_none + errors * (_added_errors(n, 1.0, limit.z) - if_none)


@kernel
def _estimated_errors_of_nodes(sums: np.ndarray, limit: _Limit) -> np.ndarray:
    estimates = np.empty(len(sums))
    for i in range(len(sums)):
        estimates[i] = _estimated_errors(sums[i], limit)
    return estimates


@inline
def _sum_classes(node_rows: np.ndarray, sums: np.ndarray) -> int:
    sums[:] = 0.0
    n_rows = 0
    for i in range(len(node_rows)):
        sums[node_rows[i].label] += node_rows[i].weight
        n_rows += node_rows[i].counted
    return n_rows


@inline
def _swap(a: Record, b: Record) -> None:
    a.weight, a.row, b.weight, b.row = b.weight, b.row, a.weight, a.row
    a.label, a.counted, b.label, b.counted = b.label, b.counted, a.label, a.counted


@kernel
def _partition_rows(
    node: Record, source: tuple, bin_values: np.ndarray | None, node_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a split's two children: slices of ``node_rows``, or copies if they share rows."""
    sets, columns, mixes_missing = source
    feature = node.test >> INDEX_SHIFT
    n_left = 0  # the order becomes left, right, missing
    n_known = 0
    left_weight = 0.0
    right_weight = 0.0
    for i in range(len(node_rows)):
        held = columns[feature, node_rows[i].row]
        x = np.float64(held) if bin_values is None else bin_values[feature, held]
        if x == x or not mixes_missing:
            _swap(node_rows[i], node_rows[n_known])
            if not value_goes_right(node, x, sets):
                left_weight += node_rows[n_known].weight
                _swap(node_rows[n_known], node_rows[n_left])
                n_left += 1
            else:
                right_weight += node_rows[n_known].weight
            n_known += 1
    counted_left = node.test & MISSING_LEFT != 0
    if n_left == n_known and (n_known or counted_left):
        return node_rows, node_rows[:0]
    if n_left == 0 or n_known == len(node_rows):
        return node_rows[:n_left], node_rows[n_left:]
    left = np.concatenate((node_rows[:n_left], node_rows[n_known:]))
    right = node_rows[n_left:].copy()
    for i in range(len(node_rows) - n_known):
        on_left = left[n_left + i]
        on_right = right[n_known - n_left + i]
        on_left.weight *= left_weight / (left_weight + right_weight)
        on_right.weight *= right_weight / (left_weight + right_weight)
        on_left.counted &= counted_left
        on_right.counted &= not counted_left
    return left, right


@kernel
def _added_estimate(
    nodes: np.ndarray,
    source: tuple,
    bin_values: np.ndarray | None,
    start: tuple[int, np.ndarray],
    held: np.ndarray,
    limit: _Limit,
) -> float:
    """How much the estimated errors of a subtree grow when some rows are added to its leaves.

    ``start`` is the subtree's root and the rows. ``held`` has the class weights that each node
    holds already. If it is empty, the leaves start with no rows.
    """
    stack = [start]
    total = 0.0
    sums = np.empty(held.shape[1])
    while len(stack):
        i, node_rows = stack.pop()
        while len(node_rows) and not nodes[i].test & IS_LEAF:
            node_rows, right = _partition_rows(nodes[i], source, bin_values, node_rows)
            i = nodes[i].child + 0
            if len(right):
                stack.append((i + 1, right))
        if len(node_rows):
            _sum_classes(node_rows, sums)
            if len(held):
                total -= _estimated_errors(held[i], limit)
                for k in range(len(sums)):
                    sums[k] += held[i, k]
            total += _estimated_errors(sums, limit)
    return total


@long_kernel
def _count_and_prune(
    nodes: np.ndarray,
    source: tuple,
    bin_values: np.ndarray | None,
    root_rows: np.ndarray,
    totals: tuple[np.ndarray, np.ndarray],
    prunes: bool,
    limit: _Limit,
) -> None:
    """Sum each node's rows on the way down and, with ``prunes``, prune it on the way up.

    Raising a child adds its siblings' rows to those that its leaves hold. But where splits share
    fractional rows, the fractions would change, so all the rows must be sent down again.
    """
    sums, counts = totals
    estimates = np.empty(len(nodes))
    weights = np.zeros(len(nodes))
    offsets = np.zeros(len(nodes), np.int64)  # where each node's rows start
    sizes = np.empty(len(nodes), np.int64)
    heaviest = np.arange(len(nodes))  # under an IS_JOINED node, its heaviest branch
    stack = [(np.int64(0), root_rows, False)]
    while len(stack):
        i, node_rows, returning = stack.pop()
        node = nodes[i]
        first = np.int64(nodes[i].child)
        if not returning:
            counts[i] = _sum_classes(node_rows, sums[i])
            estimates[i] = _estimated_errors(sums[i], limit)
            weights[i] = sums[i].sum()
            sizes[i] = len(node_rows)
            if not node.test & IS_LEAF:
                left, right = _partition_rows(node, source, bin_values, node_rows)
                offsets[first], offsets[first + 1] = offsets[i], offsets[i] + len(left)
                if prunes:
                    stack.append((i, node_rows, True))
                stack.append((first + 1, right, False))
                stack.append((first, left, False))
            continue
        a = heaviest[first]
        b = heaviest[first + 1]
        child = b if weights[b] > weights[a] - _SMALL else a
        kept = estimates[first] + estimates[first + 1]
        if node.test & IS_JOINED:
            heaviest[i] = child
            estimates[i] = kept
            continue
        if source[2]:
            raised = _added_estimate(nodes, source, bin_values, (child, node_rows), sums[:0], limit)
        else:
            at = offsets[child] - offsets[i]
            others = child, np.concatenate((node_rows[:at], node_rows[at + sizes[child] :]))
            raised = estimates[child] + _added_estimate(
                nodes, source, bin_values, others, sums, limit
            )
        if estimates[i] <= min(kept, raised) + _SLACK:
            node.test = IS_LEAF
        elif raised <= kept + _SLACK:
            nodes[i] = nodes[child]
            stack.append((i, node_rows, False))
        else:
            estimates[i] = kept
