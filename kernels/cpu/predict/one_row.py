"""Predicting a single row, where the cost of calling a kernel matters as much as its work.

An ordinary call of a kernel looks up the types of its arguments and guards against signals, which
takes several times as long as a row's way through 100 small trees. These kernels are compiled for
one signature, which accepts any layout, and are called through their entry points. They return
nothing, so Numba runs no Python code in which a signal could land. The caller must pass exactly
the dtypes of the signature, because an entry point does not check them.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import from_dtype, int64, types, uint64

from gputree.kernels.cpu.predict.leaves import record_leaves
from gputree.kernels.cpu.predict.softmax import softmax
from gputree.kernels.layouts import (
    INDEX_SHIFT,
    IS_LEAF,
    NODES_AT,
    SETS_AT,
    TREE_NODE,
    PredictMode,
    Trees,
)
from gputree.kernels.numba.interrupts import interruptible
from gputree.kernels.numba.jit import kernel, standalone
from gputree.kernels.rules.arithmetic import exp
from gputree.kernels.rules.splits import value_goes_right


class RowKernels(NamedTuple):
    """The entry points. Every array is float64, and each output has the shape [1, outputs]."""

    sum_leaves: Callable[[np.ndarray, Trees, PredictMode, np.ndarray], None]
    exponentiate: Callable[[np.ndarray], None]
    softmax: Callable[[np.ndarray, np.ndarray], None]


@cache
def row_kernels() -> RowKernels:
    """Compile the kernels, or load them from the disk."""
    vector = _read_only(np.float64, 1)
    trees = [
        _read_only(np.int64, 2),
        _read_only(TREE_NODE, 1),
        vector,
        _read_only(np.uint32, 1),
        _read_only(np.uint32, 1),
        _read_only(np.float64, 2),
    ]
    mode = types.NamedTuple([types.int64, vector, vector], PredictMode)
    out = types.float64[:, ::1]
    with interruptible():
        return RowKernels(
            _sum_leaves.compile((vector, types.NamedTuple(trees, Trees), mode, out)),
            _exponentiate.compile((out,)),
            softmax.compile((out, out)),
        )


def _read_only(dtype: np.dtype | type, n_axes: int) -> types.Array:
    return types.Array(from_dtype(np.dtype(dtype)), n_axes, "A", readonly=True)


@kernel
def _sum_leaves(row: np.ndarray, trees: Trees, predict_mode: PredictMode, sums: np.ndarray) -> None:
    """All trees take each step together, so that they wait for memory at the same time."""
    starts = trees.starts
    n_trees = len(starts) - 1
    positions = np.zeros(n_trees, np.uint32)
    unfinished = np.empty(n_trees, np.uint32)
    size = 0
    for t in range(n_trees):
        unfinished[size] = t
        size += trees.nodes[starts[t, NODES_AT]].test & IS_LEAF == 0
    while size:
        n_unfinished = uint64(0)
        for i in range(size):
            t = unfinished[i]
            root = uint64(starts[t, NODES_AT])
            node = trees.nodes[root + positions[t]]
            x = row[uint64(node.test >> INDEX_SHIFT)]
            child = uint64(node.child + value_goes_right(node, x, trees.sets[starts[t, SETS_AT] :]))
            positions[t] = child
            unfinished[n_unfinished] = t
            n_unfinished += uint64(trees.nodes[root + child].test & IS_LEAF == 0)
        size = int64(n_unfinished)
    for k in range(sums.shape[1]):
        sums[0, k] = predict_mode.initial[k]
    no_leaves = np.empty((0, 0), np.int32)
    for t in range(n_trees):
        record_leaves(predict_mode, trees, t, positions[t : t + 1], sums, no_leaves)


@standalone
def _exponentiate(scores: np.ndarray) -> None:
    for k in range(scores.shape[1]):
        scores[0, k] = exp(scores[0, k])
