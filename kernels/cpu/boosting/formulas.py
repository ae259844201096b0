"""Compiling the ``Formulas`` of a loss into loops over rows, which kernels call by their address.

A fit therefore compiles only its own loss, and the edit of a loss recompiles nothing else. A call
serves a tile of several hundred rows, so it costs nothing that the loop is not inlined.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import float64, types
from numba.extending import intrinsic

from gputree.kernels.booster import Formulas, LossInputs
from gputree.kernels.numba.interrupts import call_guarded
from gputree.kernels.numba.jit import inline, source_digest, standalone

_VECTOR, _TABLE = float64[::1], float64[:, ::1]
_formula: Any = None  # Each compiled copy of the next two functions has its own.


def _derive_rows(
    targets: np.ndarray,
    scores: np.ndarray,
    parameter: float,
    hessians: np.ndarray,
    neg_gradients: np.ndarray,
) -> None:
    flat = scores.reshape(-1)
    for i in range(len(targets)):
        hessians[0, i], neg_gradients[0, i] = _formula(targets[i], flat[i], parameter)


def _score_rows(targets: np.ndarray, scores: np.ndarray, parameter: float, out: np.ndarray) -> None:
    flat = scores.reshape(-1)
    for i in range(len(targets)):
        out[i] = _formula(targets[i], flat[i], parameter)


source_digest(_derive_rows)


@cache
def _loop(loss: type[Formulas], formula: Callable[..., Any], over_rows: Callable[..., None]) -> Any:
    # A closure would be plainer, but Numba cannot find one in its cache on disk.
    source = formula if loss.couples_outputs else over_rows
    function = FunctionType(source.__code__, {**source.__globals__, "_formula": inline(formula)})
    function.__qualname__ = f"{formula.__qualname__}_{source_digest(formula)}"
    return standalone(function)


@cache
def _address(loop: Any, *outputs: Any) -> int:
    signature = (_VECTOR, _TABLE, float64, *outputs)
    call_guarded(loop.compile, signature)
    compiled = loop.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


class CpuLoss(NamedTuple):
    """``LossInputs`` for compiled code."""

    derivatives: int  # This and the next are addresses, for ``call_loop``.
    row_loss: int
    parameter: float
    targets: np.ndarray
    weights: np.ndarray  # An empty array stands for None.


def cpu_loss(inputs: LossInputs, is_scored: bool = False) -> CpuLoss:
    loss, parameter, targets, weights = inputs
    return CpuLoss(
        _address(_loop(loss, loss.derivatives, _derive_rows), _TABLE, _TABLE),
        _address(_loop(loss, loss.row_loss, _score_rows), _VECTOR) if is_scored else 0,
        parameter,
        np.ascontiguousarray(targets),
        np.empty(0) if weights is None else weights,
    )


def row_losses(inputs: LossInputs, scores: np.ndarray) -> np.ndarray:
    loss, parameter, targets, _ = inputs
    losses = np.empty(len(targets))
    targets, scores = (np.require(array, requirements=["C", "W"]) for array in (targets, scores))
    scores = scores.copy() if loss.couples_outputs else scores
    _loop(loss, loss.row_loss, _score_rows)(targets, scores, parameter, losses)
    return losses


@intrinsic
def call_loop(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the loop at an address with a tuple of arguments, whose arrays must be contiguous."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention, kinds = context.call_conv, arguments.types
        shape = convention.get_function_type(types.none, kinds)
        loop = builder.inttoptr(args[0], shape.as_pointer())
        values = [builder.extract_value(args[1], i) for i in range(len(kinds))]
        status, _ = convention.call_function(builder, loop, types.none, kinds, values)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    is_contiguous = all(getattr(kind, "layout", "C") == "C" for kind in arguments)
    return (types.none(types.intp, arguments), emit) if is_contiguous else None
