"""Launching ``ranking.cu``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.runtime.grids import row_blocks
from gputree.kernels.layouts import Array
from gputree.kernels.queries import MAX_COUNTED_ROWS, LambdaInputs, QueryRows


class _QueryRows(NamedTuple):
    starts: Array
    rows: Array
    n_queries: np.int64


class _LambdaInputs(NamedTuple):
    gains: Array
    discounts: Array
    n_top: np.int32


def _launch(gpu: Gpu, name: str, queries: QueryRows, *arguments: object) -> None:
    n_queries = len(queries.starts) - 1
    on_device = _QueryRows(*queries, np.int64(n_queries))
    launch = gpu.kernel("boosting/ranking", name)
    launch(row_blocks(32 * n_queries), tuning.BLOCK, on_device, *arguments)


def sort_queries(gpu: Gpu, queries: QueryRows, scores: Array) -> Array:
    order = gpu.empty(len(queries.rows), np.int32)
    _launch(gpu, "sort_queries", queries, scores, np.int32(MAX_COUNTED_ROWS), order)
    return order


def lambdas(gpu: Gpu, ranked: QueryRows, inputs: LambdaInputs, by_row: tuple[Array, ...]) -> None:
    on_device = _LambdaInputs(inputs.gains, inputs.discounts, np.int32(inputs.n_top))
    _launch(gpu, "lambdas", ranked, on_device, *by_row)
