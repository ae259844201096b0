"""C4.5's pruning: by an upper confidence limit on each leaf's errors, with subtree raising."""

from typing import NamedTuple

import numpy as np

from gputree.growth.params import C45Options
from gputree.growth.pruning.pruning_tree import (
    PruningTree,
    add_columns,
    assemble,
    cheaper_as_leaves,
    to_pruning_tree,
    total_below,
)
from gputree.growth.significance import normal_limit
from gputree.kernels.arithmetic import exp, log
from gputree.kernels.backend import Backend
from gputree.kernels.jit import Record, inline, kernel, routine
from gputree.kernels.layouts import INDEX_SHIFT, IS_JOINED, IS_LEAF, MISSING_LEFT, TreeInputs, Trees
from gputree.kernels.split_rules import (
    value_goes_right,
)

_SMALL = 1e-6  # weights that differ by less are equal
_SLACK = 0.1 + _SMALL  # errors that a simpler tree may add
_SAME_ERRORS = 1e-3

# Of the parts into which a row is divided, one is ``counted`` as the row.
_ENTRY = np.dtype([("weight", "f8"), ("row", "i4"), ("label", "u2"), ("counted", "?")], align=True)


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
    charges = _charges(pruning_tree.sums, _limit(confidence, normal_limit(confidence)))
    return assemble(
        pruning_tree, cheaper_as_leaves(pruning_tree.nodes, charges, 0 * charges, _SLACK)
    )


def with_raising(pruning_tree: PruningTree, confidence: float, rows: Rows) -> Trees:
    return assemble(recount(pruning_tree, rows, _limit(confidence, normal_limit(confidence))))


def recount(pruning_tree: PruningTree, rows: Rows, raising: _Limit | None = None) -> PruningTree:
    """The outline with what ``rows`` bring to each node; with ``raising``, pruned as well."""
    kept = np.flatnonzero(rows.weights)
    entries = np.ones(len(kept), _ENTRY)
    entries["weight"] = rows.weights[kept]
    entries["row"] = kept
    entries["label"] = rows.labels[kept]
    nodes = pruning_tree.nodes.copy()
    sums = 0 * pruning_tree.sums
    counts = 0 * pruning_tree.rows
    source = pruning_tree.sets, rows.columns, rows.mixes_missing and _has_missing(rows)
    prunes = raising is not None
    limit = raising or _Limit(0.0, 0.0)
    _send_down(nodes, source, rows.bin_values, entries, (sums, counts), prunes, limit)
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

    def outlined(tree: Trees) -> PruningTree:
        return to_pruning_tree(tree, n_classes, options.arity, in_rows=True)

    pruning_tree = outlined(tree)
    errors = pruning_tree.errors
    useless = total_below(pruning_tree, errors * pruning_tree.is_leaf) >= errors - _SAME_ERRORS
    pruning_tree = outlined(assemble(pruning_tree, useless))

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
def _charge(sums: np.ndarray, limit: _Limit) -> float:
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
def _charges(sums: np.ndarray, limit: _Limit) -> np.ndarray:
    charges = np.empty(len(sums))
    for i in range(len(sums)):
        charges[i] = _charge(sums[i], limit)
    return charges


@inline
def _tally(entries: np.ndarray, sums: np.ndarray) -> int:
    sums[:] = 0.0
    n_rows = 0
    for i in range(len(entries)):
        sums[entries[i].label] += entries[i].weight
        n_rows += entries[i].counted
    return n_rows


@inline
def _swap(a: Record, b: Record) -> None:
    a.weight, a.row, b.weight, b.row = b.weight, b.row, a.weight, a.row
    a.label, a.counted, b.label, b.counted = b.label, b.counted, a.label, a.counted


@kernel
def _divide(
    node: Record, source: tuple, bin_values: np.ndarray | None, entries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The entries of a split's two children: parts of ``entries``, unless they share some."""
    sets, columns, mixes_missing = source
    feature = node.test >> INDEX_SHIFT
    n_left = 0  # the order becomes left, right, missing
    n_known = 0
    left_weight = 0.0
    right_weight = 0.0
    for i in range(len(entries)):
        held = columns[feature, entries[i].row]
        x = np.float64(held) if bin_values is None else bin_values[feature, held]
        if x == x or not mixes_missing:
            _swap(entries[i], entries[n_known])
            if not value_goes_right(node, x, sets):
                left_weight += entries[n_known].weight
                _swap(entries[n_known], entries[n_left])
                n_left += 1
            else:
                right_weight += entries[n_known].weight
            n_known += 1
    counted_left = node.test & MISSING_LEFT != 0
    if n_left == n_known and (n_known or counted_left):
        return entries, entries[:0]
    if n_left == 0 or n_known == len(entries):
        return entries[:n_left], entries[n_left:]
    left, right = np.concatenate((entries[:n_left], entries[n_known:])), entries[n_left:].copy()
    for i in range(len(entries) - n_known):
        on_left = left[n_left + i]
        on_right = right[n_known - n_left + i]
        on_left.weight *= left_weight / (left_weight + right_weight)
        on_right.weight *= right_weight / (left_weight + right_weight)
        on_left.counted &= counted_left
        on_right.counted &= not counted_left
    return left, right


@kernel
def _added_charge(
    nodes: np.ndarray,
    source: tuple,
    bin_values: np.ndarray | None,
    start: tuple[int, np.ndarray],
    held: np.ndarray,
    limit: _Limit,
) -> float:
    """What some entries add to the charge of a subtree's leaves, beyond the sums that are ``held``.

    With no rows in ``held``, the leaves start empty.
    """
    stack = [start]
    total = 0.0
    sums = np.empty(held.shape[1])
    while len(stack):
        i, entries = stack.pop()
        while len(entries) and not nodes[i].test & IS_LEAF:
            entries, right = _divide(nodes[i], source, bin_values, entries)
            i = nodes[i].child + 0
            if len(right):
                stack.append((i + 1, right))
        if len(entries):
            _tally(entries, sums)
            if len(held):
                total -= _charge(held[i], limit)
                for k in range(len(sums)):
                    sums[k] += held[i, k]
            total += _charge(sums, limit)
    return total


@kernel
def _send_down(
    nodes: np.ndarray,
    source: tuple,
    bin_values: np.ndarray | None,
    all_entries: np.ndarray,
    out: tuple[np.ndarray, np.ndarray],
    prunes: bool,
    limit: _Limit,
) -> None:
    """Tally each node on the way down and, if it ``prunes``, decide its fate on the way up.

    Raising a child adds its siblings' rows to what its leaves hold. But where splits share rows,
    in proportions that would change, all the rows must go through again.
    """
    sums, counts = out
    charges = np.empty(len(nodes))
    weights = np.zeros(len(nodes))
    offsets = np.zeros(len(nodes), np.int64)  # of entries
    sizes = np.empty(len(nodes), np.int64)
    heaviest = np.arange(len(nodes))  # under a IS_JOINED node, its heaviest branch
    stack = [(np.int64(0), all_entries, False)]
    while len(stack):
        i, entries, returning = stack.pop()
        node = nodes[i]
        first = np.int64(nodes[i].child)
        if not returning:
            counts[i] = _tally(entries, sums[i])
            charges[i] = _charge(sums[i], limit)
            weights[i] = sums[i].sum()
            sizes[i] = len(entries)
            if not node.test & IS_LEAF:
                left, right = _divide(node, source, bin_values, entries)
                offsets[first], offsets[first + 1] = offsets[i], offsets[i] + len(left)
                if prunes:
                    stack.append((i, entries, True))
                stack.append((first + 1, right, False))
                stack.append((first, left, False))
            continue
        a = heaviest[first]
        b = heaviest[first + 1]
        child = b if weights[b] > weights[a] - _SMALL else a
        kept = charges[first] + charges[first + 1]
        if node.test & IS_JOINED:
            heaviest[i] = child
            charges[i] = kept
            continue
        if source[2]:
            raised = _added_charge(nodes, source, bin_values, (child, entries), sums[:0], limit)
        else:
            at = offsets[child] - offsets[i]
            others = child, np.concatenate((entries[:at], entries[at + sizes[child] :]))
            raised = charges[child] + _added_charge(nodes, source, bin_values, others, sums, limit)
        if charges[i] <= min(kept, raised) + _SLACK:
            node.test = IS_LEAF
        elif raised <= kept + _SLACK:
            nodes[i] = nodes[child]
            stack.append((i, entries, False))
        else:
            charges[i] = kept
