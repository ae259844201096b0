"""Making and converting ``SparseBins``."""

from typing import Any

import numpy as np

from gputree.kernels.layouts import BinnedData, SparseBins
from gputree.kernels.numba.jit import kernel


def empty_sparse_bins(dtype: np.dtype) -> SparseBins:
    starts = np.zeros(1, np.int64)
    none = np.empty(0, np.int32)
    return SparseBins(starts, np.empty(0, np.uint32), np.empty(0, dtype), none, starts, none)


def bin_sparse(columns: Any, default_values: np.ndarray, edges: BinnedData) -> SparseBins:
    """Bin a SciPy CSC matrix, in which each column has its default value where it stores none."""
    bounds = edges.bin_upper_bounds
    by_value = (bounds < default_values[:, None]).sum(axis=1)
    default_bins = np.where(np.isnan(default_values), edges.n_bins, by_value).astype(np.int32)
    sparse = empty_sparse_bins(edges.by_column.dtype)._replace(
        starts=columns.indptr.astype(np.int64),
        rows=columns.indices.astype(np.uint32),
        bins=np.empty(columns.nnz, edges.by_column.dtype),
        default_bins=default_bins,
    )
    _bin_stored_values(columns.data.astype(np.float64, copy=False), bounds, edges.n_bins, sparse)
    return sparse._replace(
        rows=sparse.rows[: sparse.starts[-1]], bins=sparse.bins[: sparse.starts[-1]]
    )


@kernel
def _bin_stored_values(
    values: np.ndarray, bin_upper_bounds: np.ndarray, n_bins: np.ndarray, sparse: SparseBins
) -> None:
    """Fill in the bins, and close up the places of the values that fall in a default bin."""
    n_kept = 0
    start = 0
    for feature in range(len(n_bins)):
        bounds = bin_upper_bounds[feature]
        stop = sparse.starts[feature + 1]
        for at in range(start, stop):
            below = 0
            step = len(bounds) >> 1
            while step:
                below += step * (bounds[below + step - 1] < values[at])
                step >>= 1
            sparse.bins[n_kept] = n_bins[feature] if np.isnan(values[at]) else below
            sparse.rows[n_kept] = sparse.rows[at]
            n_kept += sparse.bins[n_kept] != sparse.default_bins[feature]
        sparse.starts[feature + 1] = n_kept
        start = stop


@kernel
def dense_columns(sparse: SparseBins, features: np.ndarray, n_rows: int) -> np.ndarray:
    """The bins of some features: [features, rows]."""
    columns = np.empty((len(features), n_rows), sparse.bins.dtype)
    for j in range(len(features)):
        feature = features[j]
        column = columns[j]
        default = sparse.default_bins[feature]
        for row in range(n_rows):
            column[row] = default
        for at in range(sparse.starts[feature], sparse.starts[feature + 1]):
            column[sparse.rows[at]] = sparse.bins[at]
    return columns
