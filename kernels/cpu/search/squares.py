"""A node's sum of squares about its mean, from which ``rules/categories.py`` estimates noise."""

import numpy as np
from numba import int64, uint64

from gputree.kernels.cpu.search.scores import weight_of
from gputree.kernels.cpu.views import RowBuffers, span
from gputree.kernels.layouts import COUNT, NEWTON, VALUE, SplitParams
from gputree.kernels.numba.intrinsics import fetch_add
from gputree.kernels.numba.jit import Record, kernel, routine
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.rules.categories import (
    deviation_unit,
    excess_of,
    fraction_scale,
    gradient_square,
    split_square,
)


@routine
def sum_squares(
    params: SplitParams, total: np.ndarray, stats: np.ndarray, rows: np.ndarray
) -> tuple[int, int]:
    """Over the statistics of ``rows``, or over all of ``stats`` if no rows are listed.

    With over two classes, a row's deviation is that of the indicators of all classes.
    """
    by_class = params.stats.by_class
    node_weight = weight_of(by_class, total)
    inverse = 1.0 / float(max(node_weight, 1))
    mean = float(total[VALUE]) * inverse
    unit = deviation_unit(params, node_weight)
    scale = fraction_scale(total[COUNT])
    purity = 0.0
    for k in range(1, len(total) if len(total) > 3 else 0):
        purity += (float(total[k]) * inverse) * (float(total[k]) * inverse)
    wholes = int64(0)
    fractions = int64(0)
    for i in range(uint64(len(rows) or len(stats))):
        at = uint64(rows[i]) if len(rows) else i
        weight = int64(stats[at, 0])
        value = int64(stats[at, 1])
        if params.criterion == NEWTON:
            whole, fraction = gradient_square(value)
        elif len(total) > 3:
            size = float(weight) * unit
            distance = 1.0 - 2.0 * (float(total[uint64(1 + value)]) * inverse) + purity
            whole, fraction = split_square(size * size * distance, scale)
        else:
            size = excess_of(value * weight if by_class else value, weight, mean) * unit
            whole, fraction = split_square(size * size, scale)
        wholes += whole
        fractions += fraction
    return wholes, fractions


@optional_unit
def node_squares(
    params: SplitParams, row_buffers: RowBuffers, node: Record, total: np.ndarray
) -> tuple[int, int]:
    start, stop = span(row_buffers, node)
    no_rows = row_buffers.row_indices[:0]
    return sum_squares(params, total, row_buffers.row_stats[start:stop], no_rows)


@kernel
def level_squares(
    task_counter: np.ndarray,
    params: SplitParams,
    row_buffers: RowBuffers,
    nodes: np.ndarray,
    totals: np.ndarray,
    squares: np.ndarray,
) -> None:
    """A thread takes a node at a time. ``squares`` is int64 [nodes, 2]."""
    while True:
        i = fetch_add(task_counter, 0, 1)
        if i >= len(nodes):
            break
        squares[i, 0], squares[i, 1] = node_squares(params, row_buffers, nodes[i], totals[i])
