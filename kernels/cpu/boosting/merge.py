"""Turning partial histograms into the running sums of a node, and of its sibling."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.kernels.cpu.boosting.histogram import has_carries
from gputree.kernels.cpu.boosting.workspace import Team, Workspace
from gputree.kernels.cpu.levels.packed import BIAS, COUNT_SHIFT, ONE_ROW, unpack
from gputree.kernels.layouts import COUNT, VALUE, WEIGHT
from gputree.kernels.numba.intrinsics import array_arguments
from gputree.kernels.numba.jit import routine
from gputree.kernels.numba.lanes import Lanes, for_lanes
from gputree.kernels.numba.units import optional_unit

_LONG = ir.IntType(64)


@routine
def merge(ws: Workspace, team: Team, node: int, sibling: int, start: int, stop: int) -> None:
    """Write the running sums of positions ``start..stop - 1`` to a node's slot.

    The slot of ``sibling``, unless that is -1, holds the parent's sums. They become the sibling's.
    """
    nodes = ws.nodes[team.thread]
    sums = ws.pool[team.first, nodes[node].slot]
    parent = ws.pool[team.first, nodes[max(sibling, 0)].slot]
    if has_carries(ws, team, node):
        _merge_large(ws, team, sums, start, stop)
        for k in range(3 if sibling >= 0 else 0):
            for at in range(uint64(start), uint64(stop)):
                parent[k, at] -= sums[k, at]
    else:
        partial = ws.partials[team.thread]
        _merge_packed(partial, ws.layout.continues, sums, parent, sibling >= 0, (start, stop))


@intrinsic
def _merge_packed(
    typing: Any, partial: Any, continues: Any, sums: Any, parent: Any, subtracts: Any, span: Any
) -> Any:
    """One loop takes the running sums while they are packed, unpacks them and subtracts them.

    Each running sum waits for the one before it, and the other steps fill that time.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, continues, sums, parent, subtracts, span = array_arguments(
            context, builder, signature, args
        )
        n_positions = builder.extract_value(sums.shape, 1)
        latest = cgutils.alloca_once_value(builder, ir.VectorType(_LONG, 2)(None))

        def running_sum(at: Any) -> Lanes:
            kept = Lanes(builder, builder.load(latest))
            kept &= builder.load(builder.gep(continues.data, [at]))
            pair = kept + Lanes.load(builder, partial.data, builder.add(at, at), 2)
            builder.store(pair.vector, latest)
            return pair

        def body(first: Any, width: int) -> None:
            pairs = [running_sum(builder.add(first, _LONG(j))) for j in range(width)]
            while len(pairs) > 1:
                places = list(range(2 * pairs[0].vector.type.count))
                pairs = [a.pick(places, b) for a, b in zip(pairs[::2], pairs[1::2], strict=True)]
            words, gradients = (pairs[0].pick(list(range(k, 2 * width, 2))) for k in range(2))
            words += BIAS
            parts = {COUNT: words >> COUNT_SHIFT, WEIGHT: (words & ONE_ROW - 1) - BIAS}
            parts[VALUE] = gradients
            at = {k: builder.add(builder.mul(n_positions, _LONG(k)), first) for k in parts}
            for k, part in parts.items():
                part.store(sums.data, at[k])
            with builder.if_then(subtracts):
                for k, part in parts.items():
                    (Lanes.load(builder, parent.data, at[k], width) - part).store(
                        parent.data, at[k]
                    )

        start, stop = cgutils.unpack_tuple(builder, span)
        for_lanes(builder, start, stop, 4, body)

    return types.void(partial, continues, sums, parent, types.boolean, span), emit


@optional_unit
def _merge_large(ws: Workspace, team: Team, sums: np.ndarray, start: int, stop: int) -> None:
    partials = ws.partials
    carries = ws.carries
    continues = ws.layout.continues
    count = 0
    hessian = 0
    gradient = 0
    for at in range(uint64(start), uint64(stop)):
        count &= continues[at]
        hessian &= continues[at]
        gradient &= continues[at]
        for member in range(uint64(team.first), uint64(team.first + team.size)):
            own_count, own_hessian = unpack(partials[member, at, 0])
            count += carries[member, COUNT, at] + own_count
            hessian += carries[member, WEIGHT, at] + own_hessian
            gradient += partials[member, at, 1]
        sums[COUNT, at] = count
        sums[WEIGHT, at] = hessian
        sums[VALUE, at] = gradient
