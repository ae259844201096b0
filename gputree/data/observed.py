"""What a fit notes about its columns, so that its trees can be printed well."""

from dataclasses import replace

import numpy as np

from gputree.data.training_data import TrainingData
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import BinnedData
from gputree.model.model import Model

_CLOSE = 1e-8  # as a share of the values' size
_CELLS_AT_ONCE = 2**31 - 1  # Beyond this, a reduction along an axis crashes older CuPy.


def with_observations(
    model: Model, backend: Backend, data: TrainingData, earlier: Model | None
) -> Model:
    """The model, with ``with_missing`` and ``with_close_values`` set in its schema.

    ``earlier`` is the model that a warm start continued, whose rows count too.
    """
    bins = data.stored_bins(backend)
    has_missing = data.shard.communicator.max(_greatest_bins(backend, bins)) == bins.n_bins
    has_close_values = _has_close_values(bins)
    if earlier is not None:
        has_missing[list(earlier.schema.with_missing or ())] = True
        has_close_values[list(earlier.schema.with_close_values)] = True
    schema = replace(
        model.schema,
        with_missing=tuple(np.flatnonzero(has_missing).tolist()),
        with_close_values=tuple(np.flatnonzero(has_close_values).tolist()),
    )
    return replace(model, schema=schema, cache={})


def _greatest_bins(backend: Backend, bins: BinnedData) -> np.ndarray:
    """The greatest bin that any of this worker's rows has in each feature: int32 [features]."""
    n_rows = len(bins.by_row)
    if not n_rows:
        return np.zeros_like(bins.n_bins)
    if (sparse := bins.sparse) is None:
        step = max(1, _CELLS_AT_ONCE // n_rows)
        parts = (bins.by_column[j : j + step] for j in range(0, len(bins.n_bins), step))
        return np.concatenate([backend.read(part.max(axis=1)) for part in parts]).astype(np.int32)
    n_stored = np.diff(sparse.starts)
    greatest = np.where(n_stored < n_rows, sparse.default_bins, 0)
    filled = np.flatnonzero(n_stored)
    stored = np.maximum.reduceat(sparse.bins, sparse.starts[filled])
    greatest[filled] = np.maximum(greatest[filled], stored)
    return greatest


def _has_close_values(bins: BinnedData) -> np.ndarray:
    """Whether two bins of each feature agree in their first eight digits: bool [features]."""
    centres = bins.bin_centres[:, : bins.n_bins.max()]
    is_bin = np.arange(1, centres.shape[1]) < bins.n_bins[:, None]
    half_gaps = 0.5 * centres[:, 1:] - 0.5 * centres[:, :-1]  # halved, so that none overflows
    is_close = (half_gaps > 0) & (half_gaps < _CLOSE * np.abs(centres[:, 1:]))
    return (is_close & is_bin).any(axis=1)
