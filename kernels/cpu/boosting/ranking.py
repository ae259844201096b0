"""Sorting queries by score, and LambdaMART's derivatives. A thread takes some queries at a time.

Both inner loops are free of branches, so that they are vectorised. The terms of a pair are rounded
to integers, which may be added in any order.
"""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.numba.intrinsics import fetch_add, float_bits
from gputree.kernels.numba.jit import inline, kernel, routine
from gputree.kernels.queries import MAX_COUNTED_ROWS, LambdaInputs, QueryRows
from gputree.kernels.rules.arithmetic import LOG2_E, exp, log

_QUERIES_PER_TASK = 16
_LANES = 16  # Loops over a query are padded to a multiple of this, to leave no scalar remainder.
_UNIT = 2.0**-30  # of the integers. A term is at most 100 in size.
_ROUNDER = 1.5 * 2.0**52 * _UNIT  # Adding it leaves the nearest integer in the low bits.
_LEAST_DISTANCE = 0.01
_SCORE, _ODDS, _GAIN, _DISCOUNT = range(4)


def sort_queries(queries: QueryRows, scores: np.ndarray, n_threads: int) -> np.ndarray:
    order = np.empty_like(queries.rows)
    n_threads = threads_for(30 * len(order), n_threads)
    parallel_run(n_threads, _sort_queries, queries, scores, MAX_COUNTED_ROWS, order)
    return order


def lambdas(
    ranked: QueryRows, inputs: LambdaInputs, by_row: tuple[np.ndarray, ...], n_threads: int
) -> None:
    steps = 2 * len(ranked.rows) * min(inputs.n_top, len(inputs.discounts))
    arguments = ranked, inputs, *by_row
    parallel_run(threads_for(steps, n_threads), _lambdas, *arguments, long=steps > 1 << 30)


@inline
def _padded(n: int) -> int:
    return (n + _LANES - 1) // _LANES * _LANES


@kernel
def _sort_queries(
    task_counter: np.ndarray, queries: QueryRows, scores: np.ndarray, most: int, order: np.ndarray
) -> None:
    starts = queries.starts
    own = np.empty(_padded(most))
    n_placed = np.empty(most, np.int64)  # of the rows that have so many rows above them
    while True:
        first = fetch_add(task_counter, 0, _QUERIES_PER_TASK)
        if first >= len(starts) - 1:
            break
        for query in range(first, min(first + _QUERIES_PER_TASK, len(starts) - 1)):
            start, n = starts[query], starts[query + 1] - starts[query]
            if n > most:
                continue
            rows = queries.rows[start : start + n]
            for i in range(n):
                own[i] = scores[uint64(rows[i])]
                n_placed[i] = 0
            for i in range(n, _padded(n)):
                own[i] = -np.inf
            for i in range(n):
                n_above = 0
                for j in range(_padded(n)):
                    n_above += own[j] > own[i]
                order[uint64(start + n_above + n_placed[uint64(n_above)])] = rows[i]
                n_placed[uint64(n_above)] += 1


@kernel
def _lambdas(
    task_counter: np.ndarray,
    ranked: QueryRows,
    inputs: LambdaInputs,
    scores: np.ndarray,
    hessians: np.ndarray,
    neg_gradients: np.ndarray,
) -> None:
    starts = ranked.starts
    length = _padded(len(inputs.discounts))
    values = np.empty((4, length))  # by position
    sums = np.empty((2, length), np.int64)
    while True:
        first = fetch_add(task_counter, 0, _QUERIES_PER_TASK)
        if first >= len(starts) - 1:
            break
        for query in range(first, min(first + _QUERIES_PER_TASK, len(starts) - 1)):
            rows = ranked.rows[starts[query] : starts[query + 1]]
            _gather(rows, inputs, scores, values, sums)
            total = 2.0 * _UNIT * _add_pairs(len(rows), inputs.n_top, values, sums)
            # A query with many pairs out of order counts for more, but only logarithmically.
            factor = _UNIT * LOG2_E * log(1.0 + total) / max(total, _UNIT)
            for i in range(len(rows)):
                hessians[uint64(rows[i])] = factor * sums[0, i]
                neg_gradients[uint64(rows[i])] = factor * sums[1, i]


@routine
def _gather(
    rows: np.ndarray, inputs: LambdaInputs, scores: np.ndarray, values: np.ndarray, sums: np.ndarray
) -> None:
    n = len(rows)
    for i in range(n):
        values[_SCORE, i] = scores[uint64(rows[i])]
        values[_GAIN, i] = inputs.gains[uint64(rows[i])]
        values[_DISCOUNT, i] = inputs.discounts[i]
    top = values[_SCORE, 0]
    for i in range(uint64(n), uint64(_padded(n))):  # With the top discount, these are in no pair.
        values[_SCORE, i] = top
        values[_GAIN, i] = 0.0
        values[_DISCOUNT, i] = 1.0
    own_scores, odds = values[_SCORE], values[_ODDS]
    for i in range(_padded(n)):
        odds[i] = exp(own_scores[i] - top)
    for i in range(_padded(n)):
        sums[0, i] = 0
        sums[1, i] = 0


@inline
def _whole(term: float) -> int:
    return float_bits(term + _ROUNDER) - float_bits(_ROUNDER)


@routine
def _add_pairs(n: int, n_top: int, values: np.ndarray, sums: np.ndarray) -> int:
    """Add each pair's terms to the sums of both its rows, and return the total size of the pulls.

    A pair pulls by the change of NDCG if its rows were swapped, times the modelled chance that the
    worse row comes first, divided by the distance of their scores.
    """
    scores, odds, gains, discounts = values[_SCORE], values[_ODDS], values[_GAIN], values[_DISCOUNT]
    hessians, pulls = sums[0], sums[1]
    least_distance = 1.0 if scores[0] == scores[n - 1] else _LEAST_DISTANCE
    total = int64(0)
    for i in range(min(n_top, n - 1)):
        score, own_odds, gain, discount = scores[i], odds[i], gains[i], discounts[i]
        own_hessian, own_pull = int64(0), int64(0)
        for j in range(uint64((i + 1) // _LANES * _LANES), uint64(_padded(n))):
            change = (gain - gains[j]) * max(discount - discounts[j], 0.0)
            distance = least_distance + abs(score - scores[j])
            inverse = 1.0 / ((own_odds + odds[j]) * distance)
            worse, better = (odds[j], own_odds) if change > 0 else (own_odds, odds[j])
            term = change * (worse * inverse)
            hessian = _whole(abs(term) * (better * inverse * distance))
            pull = _whole(term)
            hessians[j] += hessian
            pulls[j] -= pull
            own_hessian += hessian
            own_pull += pull
            total += abs(pull)
        hessians[i] += own_hessian
        pulls[i] += own_pull
    return total
