"""A matrix of floats as a kernel takes it: ``Values`` in ``values.cuh``."""

from typing import NamedTuple

import numpy as np

from gputree.kernels.layouts import Array


class Values(NamedTuple):
    first: Array
    n_rows: np.int64
    row_step: np.int64
    column_step: np.int64
    n_columns: np.int32


def strided(values: Array) -> Values:
    row_step, column_step = (np.int64(step // values.dtype.itemsize) for step in values.strides)
    n_rows, n_columns = values.shape
    return Values(values[:1, :1], np.int64(n_rows), row_step, column_step, np.int32(n_columns))
