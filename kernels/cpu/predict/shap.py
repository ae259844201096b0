"""SHAP values, as ``gputree.kernels.shap`` describes: a block of rows goes over every edge.

The innermost loops run over the rows of the block, and compile to vector instructions.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.layouts import INDEX_SHIFT, IS_CATEGORICAL
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import Record, inline, kernel, routine
from gputree.kernels.rules.splits import value_goes_right
from gputree.kernels.shap import FAILED_EARLIER, FAILS, PASSES, Paths

_BLOCK = 128  # With this many rows, two depths of a stack stay in the L1 cache.
_MIN_BLOCK = 32  # With fewer, most of the time goes to what an edge costs for any number of rows.
_STEPS_PER_CALL = 1 << 27  # rows x edges x points for each thread, so that Ctrl-C need not wait


class _Stack(NamedTuple):
    """For each depth of the present path, from the root's."""

    outcomes: np.ndarray  # int64 [depths, rows]: FAILED_EARLIER, FAILS or PASSES
    reach: np.ndarray  # float64 [depths, points, rows]: the probability of coming to the node
    below: np.ndarray  # the same shape: reach times value, summed over the leaves visited below


def add_shap_values(
    values: np.ndarray, paths: Paths, rule: np.ndarray, sums: np.ndarray, n_threads: int
) -> None:
    columns = np.require(values.T, np.float64, ["C", "A", "W"])
    n_rows = len(values)
    steps_per_row = len(paths.edges) * len(rule)
    n_threads = threads_for(n_rows * steps_per_row, n_threads)
    rows_per_thread = max(_MIN_BLOCK, _STEPS_PER_CALL // steps_per_row)
    block = min(_BLOCK, rows_per_thread, -(-n_rows // n_threads))
    step = n_threads * (rows_per_thread - rows_per_thread % block)
    for start in range(0, n_rows, step):
        rows = start, min(start + step, n_rows), block
        parallel_run(n_threads, _add_shap_values, columns, rows, paths, rule, sums)


@kernel
def _add_shap_values(
    task_counter: np.ndarray,
    columns: np.ndarray,
    rows: tuple[int, int, int],
    paths: Paths,
    rule: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A thread takes ``block`` rows at a time. ``columns`` and ``sums`` are [features, rows]."""
    first_row, stop_row, block = rows
    shape = paths.max_depth + 1, len(rule), block
    stack = _Stack(np.full((shape[0], block), PASSES), np.ones(shape), np.zeros(shape))
    while True:
        start = first_row + fetch_add(task_counter, 0, block)
        if start >= stop_row:
            break
        _visit_edges(columns, start, min(start + block, stop_row), paths, rule, stack, sums)


@routine
def _visit_edges(
    columns: np.ndarray,
    start: int,
    stop: int,
    paths: Paths,
    rule: np.ndarray,
    stack: _Stack,
    sums: np.ndarray,
) -> None:
    edges = paths.edges
    for i in range(len(edges)):
        _test(edges[i], paths, columns[edges[i].test >> INDEX_SHIFT, start:stop], stack)
        _descend(edges[i], rule, stack, stop - start)
        next_parent = edges[i + 1].parent if i + 1 < len(edges) else -1
        at = i
        while at != next_parent:
            _ascend(edges[at], rule, stack, sums[edges[at].test >> INDEX_SHIFT, start:stop])
            at = edges[at].parent


@inline
def _test(edge: Record, paths: Paths, x: np.ndarray, stack: _Stack) -> None:
    """Write each row's outcome at an edge, given its values ``x`` of the edge's feature."""
    earlier = stack.outcomes[edge.earlier_depth]
    outcomes = stack.outcomes[edge.depth]
    is_right = edge.is_right != 0
    if edge.test & IS_CATEGORICAL:
        for i in range(len(x)):
            outcomes[i] = PASSES if value_goes_right(edge, x[i], paths.sets) == is_right else FAILS
    else:
        no_sets = paths.sets[:0]
        for i in range(len(x)):
            outcomes[i] = PASSES if value_goes_right(edge, x[i], no_sets) == is_right else FAILS
    if edge.earlier_depth:
        for i in range(len(x)):
            outcomes[i] = outcomes[i] if earlier[i] == PASSES else FAILED_EARLIER
    if paths.mixes_missing:  # Such a row takes each branch by its share, known or not.
        for i in range(len(x)):
            outcomes[i] = outcomes[i] if x[i] == x[i] else FAILED_EARLIER


@inline
def _by_outcome(outcome: int, passes: float, fails: float, failed_earlier: float) -> float:
    return passes if outcome == PASSES else fails if outcome == FAILS else failed_earlier


@inline
def _descend(edge: Record, rule: np.ndarray, stack: _Stack, n_rows: int) -> None:
    outcomes = stack.outcomes[edge.depth]
    share = edge.share
    value = edge.value
    for point in range(len(rule)):
        t = rule[point, 0]
        before = edge.earlier_share * (1.0 - t) + t
        unknown = edge.earlier_share * share * (1.0 - t)
        passes = (unknown + t) / before
        fails = unknown / before
        above = stack.reach[edge.depth - 1, point]
        reach = stack.reach[edge.depth, point]
        below = stack.below[edge.depth, point]
        for i in range(n_rows):
            probability = above[i] * _by_outcome(outcomes[i], passes, fails, share)
            reach[i] = probability
            below[i] = probability * value


@inline
def _ascend(edge: Record, rule: np.ndarray, stack: _Stack, sums: np.ndarray) -> None:
    outcomes = stack.outcomes[edge.depth]
    earlier = edge.earlier_share
    share = earlier * edge.share
    for point in range(len(rule)):
        t = rule[point, 0]
        before = (1.0 - earlier) / (earlier * (1.0 - t) + t)
        passes = ((1.0 - share) / (share * (1.0 - t) + t) - before) * rule[point, 1]
        fails = (-1.0 / (1.0 - t) - before) * rule[point, 1]
        below = stack.below[edge.depth, point]
        above = stack.below[edge.depth - 1, point]
        for i in range(len(sums)):
            output = below[i]
            sums[i] += output * _by_outcome(outcomes[i], passes, fails, 0.0)
            above[i] += output
