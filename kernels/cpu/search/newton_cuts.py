"""The best Newton score among many cuts, from a loop that is vectorised.

Fast path VECTOR_CUTS: 2.5 x as fast for a booster on 5,000 rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.search.scores import bounded_score, newton_score, own_decrease
from gputree.kernels.layouts import COUNT, GRADIENT_BITS, VALUE, WEIGHT
from gputree.kernels.numba.intrinsics import bits_float, float_bits
from gputree.kernels.numba.jit import inline, routine
from gputree.kernels.numba.lanes import Lanes, for_lanes
from gputree.kernels.rules.arithmetic import ROUNDER, ROUNDER_BITS
from gputree.kernels.rules.splits import NO_SCORE, NodeStats, is_allowed

MAX_ROWS = 1 << (51 - GRADIENT_BITS)  # With fewer rows, every sum suits ``exact_float``.
_LONG, _FLOAT = ir.IntType(64), ir.DoubleType()


@inline
def exact_float(x: int) -> float:
    """``float(x)`` for |x| < 2^51, by steps that every processor has as vector instructions."""
    return bits_float(x + float_bits(ROUNDER)) - ROUNDER


@routine
def best_cut(
    node: NodeStats, sums: np.ndarray, start: int, stop: int, missing: int, direction: int
) -> float:
    """``sums`` is [3, cuts]: one side of each. Position ``missing``, unless -1, joins that side.

    ``direction`` is 1 if that side's step must be the lower, -1 if the higher, and otherwise 0.
    """
    more_rows = sums[COUNT, missing] if missing >= 0 else 0
    more_hessian = sums[WEIGHT, missing] if missing >= 0 else 0
    more_gradient = sums[VALUE, missing] if missing >= 0 else 0
    if not node.limits_values:
        more = more_rows, more_hessian, more_gradient
        least = int64(node.min_rows), int64(node.min_weight)
        total = node.rows, node.weight, node.value
        return _best_newton_score(sums, (start, stop), more, total, least, node.l2)
    h_total = float(node.weight)
    g_total = float(node.value)
    own = own_decrease(node)
    best = float_bits(NO_SCORE)  # Scores are compared as integers, which allows vectorising.
    counts, hessians, gradients = sums[COUNT], sums[WEIGHT], sums[VALUE]
    for i in range(uint64(start), uint64(stop)):
        h = exact_float(hessians[i] + more_hessian)
        g = exact_float(gradients[i] + more_gradient)
        score = bounded_score(node, own, direction, h, g, h_total - h, g_total - g)
        allowed = is_allowed(node, counts[i] + more_rows, hessians[i] + more_hessian)
        allowed &= counts[i] > 0  # Missing values on their own always go right.
        best = max(best, float_bits(score if allowed else NO_SCORE))
    return bits_float(best)


@intrinsic
def _best_newton_score(
    typing: Any, sums: Any, span: Any, more: Any, total: Any, least: Any, l2: Any
) -> Any:
    """``more`` joins each side in ``sums``. ``least`` is the rows and hessian that a side needs.

    The score is symmetric, so missing values alone on the left tie with the same cut on the right.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = context.make_array(signature.args[0])(context, builder, args[0])
        span, more, total, least = (cgutils.unpack_tuple(builder, arg) for arg in args[1:5])
        n_cuts = builder.extract_value(sums.shape, 1)
        greatest = cgutils.alloca_once_value(builder, ir.VectorType(_FLOAT, 4)([NO_SCORE] * 4))

        def body(first: Any, width: int) -> None:
            rows, hessian, gradient = (
                Lanes.load(
                    builder, sums.data, builder.add(builder.mul(n_cuts, _LONG(k)), first), width
                )
                for k in (COUNT, WEIGHT, VALUE)
            )
            # A limit that is not met leaves a negative difference, whose sign survives the "or".
            slack = [
                (side - builder.sub(least[k], more[k]))
                | side.rest_of(builder.sub(builder.sub(total[k], least[k]), more[k]))
                for k, side in ((COUNT, rows), (WEIGHT, hessian))
            ]
            h, g = (
                (side + builder.add(more[k], _LONG(ROUNDER_BITS))).convert("bitcast", _FLOAT)
                - ROUNDER
                for k, side in ((WEIGHT, hessian), (VALUE, gradient))
            )
            h_total, g_total = (builder.sitofp(total[k], _FLOAT) for k in (WEIGHT, VALUE))
            scores = newton_score.py_func(h, g, h.rest_of(h_total), g.rest_of(g_total), args[5])
            scores = scores.where((slack[0] | slack[1]) > -1, NO_SCORE)
            scores = scores.pick([lane % width for lane in range(4)])
            best = Lanes(builder, builder.load(greatest))
            builder.store(scores.where(scores > best, best).vector, greatest)

        for_lanes(builder, span[0], span[1], 4, body)
        best = Lanes(builder, builder.load(greatest))
        for places in ([2, 3, 0, 1], [1, 0, 3, 2]):
            best = best.where(best > best.pick(places), best.pick(places))
        return best[0]

    return types.float64(sums, span, more, total, least, types.float64), emit


@inline
def best_sparse_cut(
    node: NodeStats, sums: np.ndarray, start: int, stop: int, default_bin: int, direction: int
) -> float:
    """``best_cut`` for a sparse feature, whose sums from ``default_bin`` on are of right sides."""
    middle = start + default_bin if direction else stop
    best = best_cut(node, sums, start, middle, int64(-1), direction)
    return max(best, best_cut(node, sums, middle, stop, int64(-1), -direction))
