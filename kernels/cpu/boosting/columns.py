"""Searching an unbinned feature straight from its sparse column.

Scanning every column for every node would read the whole table 60 times for a tree. But a split of
a sparse table mostly takes a few rows away, and so a column's last scan bounds its gain in the
larger child. A column is scanned again only if that bound reaches the best score so far.

Take a node with sums G and H, and let m = G / (H + l2). One side of a cut lacks the default bin;
let it have sums g and h, x = h + l2 and r = g - m x. The gain of the cut is then at most

    r^2 / x  +  (|r| + |m| l2)^2 / (H - h + l2).

A scan notes m, the greatest deviation |r| / sqrt(x), and the least x. If k stored rows with hessian
b have left since then, r has moved by at most k max|g_i| + |m| b + |change of m| x.

Fast path COLUMN_BOUNDS: 3.8 x as fast for a booster on a sparse table.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.boosting.layout import position_of
from gputree.kernels.cpu.boosting.workspace import Team, Workspace
from gputree.kernels.cpu.search.newton_cuts import best_sparse_cut, exact_float
from gputree.kernels.cpu.search.scores import own_decrease
from gputree.kernels.fast_paths import FastPath, uses
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.intrinsics import bits_float, float_bits
from gputree.kernels.numba.jit import Record, inline, routine
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.rules.constraints import direction_of
from gputree.kernels.rules.splits import NO_SCORE, NodeStats

_SAFETY = 1 + 1e-9  # far more than the rounding of a bound or of a score


@optional_unit
def score_column(
    ws: Workspace,
    team: Team,
    output: int,
    node: int,
    stats: NodeStats,
    feature: int,
    to_beat: float,
) -> float:
    """The feature's best score, or NO_SCORE if that is sure to be below ``to_beat``."""
    own = ws.nodes[team.thread, node]
    position = ws.layout.offsets[feature]
    count = ws.pool[team.first, own.slot, COUNT, position]
    if count < stats.min_rows:
        return NO_SCORE
    hessian = ws.pool[team.first, own.slot, WEIGHT, position]
    bound = ws.bounds[team.first, own.slot, feature]
    max_gradient = ws.max_gradients[team.thread, output]
    # Limits on values only lower a gain. Negative hessians break the bound.
    if stats.limits_values:
        to_beat += own_decrease(stats)
    is_beaten = _score_bound(bound, stats, count, hessian, max_gradient) * _SAFETY < to_beat
    is_beaten &= uses(ws.table.fast_paths, FastPath.COLUMN_BOUNDS)
    if is_beaten and not ws.split_params.stats.signed:
        return NO_SCORE

    column_histogram(ws, team, output, node, feature)
    sums = ws.column_sums[team.thread]
    n = _running_sums(
        ws.histograms[team.thread], ws.table.n_bins[feature], ws.layout.default_bins[feature], sums
    )
    # Every thread searches the run of a node that is being expanded, so none may write then.
    if own.gain < 0:
        _note_bound(bound, stats, sums, n)
        bound.count = count
        bound.hessian = hessian
    direction = direction_of(ws.split_params.constraints, feature)
    return best_sparse_cut(stats, sums, int64(0), n, ws.layout.default_bins[feature], direction)


@inline
def _score_bound(
    bound: Record, stats: NodeStats, count: int, hessian: int, max_gradient: float
) -> float:
    if bound.deviation == np.inf:
        return np.inf
    mean = stats.value / (stats.weight + stats.l2)
    gone = float(bound.hessian - hessian)
    least = max(bound.least_hessian - gone, stats.min_weight + stats.l2)
    moved = (bound.count - count) * max_gradient + abs(bound.mean) * gone
    root_of_most = np.sqrt(hessian + stats.l2)
    deviation = (bound.deviation * np.sqrt(least + gone) + moved) / np.sqrt(least)
    deviation += abs(mean - bound.mean) * root_of_most
    residual = deviation * root_of_most + abs(mean) * stats.l2
    other_side = max(stats.weight - hessian, stats.min_weight) + stats.l2
    return deviation * deviation + residual * residual / other_side + mean * stats.value


@routine
def _note_bound(bound: Record, stats: NodeStats, sums: np.ndarray, n: int) -> None:
    """Over the cuts whose side has enough rows: no other can be allowed in a descendant."""
    mean = stats.value / (stats.weight + stats.l2)
    greatest = 0
    least = float_bits(np.inf)
    for i in range(uint64(n)):
        x = exact_float(sums[WEIGHT, i]) + stats.l2
        residual = exact_float(sums[VALUE, i]) - mean * x
        is_large = sums[COUNT, i] >= stats.min_rows
        greatest = max(greatest, float_bits(residual * residual / x if is_large else 0.0))
        least = min(least, float_bits(x if is_large else np.inf))
    bound.deviation = np.sqrt(bits_float(greatest))
    bound.mean = mean
    bound.least_hessian = min(bits_float(least), 1e300)


@optional_unit
def column_histogram(ws: Workspace, team: Team, output: int, node: int, feature: int) -> None:
    """Fill this thread's ``histograms`` from the feature's stored rows that are in the node."""
    sparse = ws.layout.sparse_columns
    histogram = ws.histograms[team.thread, : ws.table.n_bins[feature] + 1]
    gradients = ws.gradients[output]
    labels = ws.row_leaves[output]
    label = ws.nodes[team.thread, node].label
    flat = histogram.reshape(-1)
    for i in range(uint64(len(flat))):
        flat[i] = 0
    count = 0
    hessian = 0
    gradient = 0
    for at in range(uint64(sparse.starts[feature]), uint64(sparse.starts[feature + 1])):
        row = sparse.rows[at]
        is_inside = int64((labels[row] == label) & (gradients[row, 0] != 0))
        h = gradients[row, 0] & -is_inside
        g = gradients[row, 1] & -is_inside
        own = histogram[sparse.bins[at]]
        own[COUNT] += is_inside
        own[WEIGHT] += h
        own[VALUE] += g
        count += is_inside
        hessian += h
        gradient += g
    for k, stored in enumerate((count, hessian, gradient)):
        histogram[ws.layout.default_bins[feature], k] = ws.totals[team.thread, node, k] - stored


@inline
def _running_sums(histogram: np.ndarray, n_bins: int, default: int, sums: np.ndarray) -> int:
    """Write them as ``layout.py`` has them for a sparse feature, and return their number."""
    count = 0
    hessian = 0
    gradient = 0
    for position in range(n_bins - 1):
        own = histogram[uint64(position_of(position, int64(default), int64(n_bins)))]
        continues = -int64(position != default)
        count = (count & continues) + own[COUNT]
        hessian = (hessian & continues) + own[WEIGHT]
        gradient = (gradient & continues) + own[VALUE]
        sums[COUNT, uint64(position)] = count
        sums[WEIGHT, uint64(position)] = hessian
        sums[VALUE, uint64(position)] = gradient
    return n_bins - 1
