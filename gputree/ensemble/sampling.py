"""The rows and features that the trees of a bagged ensemble sample.

A sample is a hash of the seed, so a model keeps only the parameters that reproduce it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gputree.ensemble.context import FitContext
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array, Sampling
from gputree.kernels.rules.arithmetic import RngStream, tree_keys
from gputree.model.checks import is_count, require


def drawn_indices(sampling: Sampling, key: np.ndarray) -> np.ndarray:
    """What one key, in an array of its own, draws: ascending, with repeats."""
    return np.repeat(np.arange(sampling.n_rows), devices.cpu(1).draw(sampling, key)[0])


def sampling_on(backend: Backend, sampling: Sampling) -> Sampling:
    if sampling.cumulative is None:
        return sampling
    return sampling._replace(cumulative=backend.upload(sampling.cumulative))


def other_rows_error() -> ValueError:
    return ValueError(
        "oob_score needs the rows that the earlier trees grew on. Pass the same table in the same "
        "order, with the same rows of weight 0 and the same max_bins, or set oob_score=False."
    )


class SamplingRecord(NamedTuple):
    """How trees ``first..stop - 1`` drew. A warm start may bring other rows or another seed."""

    first: int
    stop: int
    seed: int
    rows: Sampling
    features: Sampling
    # The table's rows of non-zero weight, which ``rows`` samples from; None for all rows.
    kept: np.ndarray | None

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...]) -> "SamplingRecord":
        """A model file gives named tuples back as plain ones."""
        first, stop, seed, rows, features, kept = plain
        return cls(first, stop, seed, Sampling(*rows), Sampling(*features), kept)

    def _keys(self, rng_stream: RngStream) -> np.ndarray:
        return tree_keys(self.seed, range(self.first, self.stop), rng_stream)[:, None]

    def row_indices(self) -> list[np.ndarray]:
        drawn = [drawn_indices(self.rows, key) for key in self._keys(RngStream.ROWS)]
        return drawn if self.kept is None else [self.kept[rows] for rows in drawn]

    def feature_indices(self) -> list[np.ndarray]:
        return [drawn_indices(self.features, key) for key in self._keys(RngStream.FEATURES)]

    def sample_counts(self, context: FitContext) -> Iterator[Array]:
        """For each tree, how often it drew each training row: [1, rows]."""
        same_kept = np.array_equal(np.asarray(self.kept), np.asarray(context.data.kept))
        if self.rows.n_rows != context.data.n_rows or not same_kept:
            raise other_rows_error()
        rows = sampling_on(context.backend, self.rows)
        return (context.backend.draw(rows, key) for key in self._keys(RngStream.ROWS))


def check_records(records: list[SamplingRecord], n_trees: int, n_features: int) -> None:
    """Check records that came from a file. The trees before the first record were imported."""
    next_tree = records[0].first if records else n_trees
    require(is_count(next_tree, 0, n_trees), "draws and trees disagree")
    for first, stop, seed, rows, features, kept in records:
        require(is_count(first, next_tree, next_tree), "draws and trees disagree")
        require(is_count(stop, first + 1, n_trees), "draws and trees disagree")
        require(is_count(seed, 0, 2**64 - 1), "no seed")
        _check_sampling(rows)
        _check_sampling(features)
        require(features.n_draws <= features.n_rows == n_features, "impossible draws")
        if kept is not None:
            require(kept.dtype == np.int64 and kept.shape == (rows.n_rows,), "impossible rows")
        next_tree = stop
    require(next_tree == n_trees, "draws and trees disagree")


def _check_sampling(sampling: Sampling) -> None:
    n_rows, n_draws, replace, cumulative = sampling
    require(is_count(n_rows, 1, 2**31 - 1) and is_count(n_draws, 1, 2**31 - 1), "impossible draws")
    require(replace is True or (replace is False and n_draws <= n_rows), "impossible draws")
    if cumulative is not None:
        fits = cumulative.dtype == np.int64 and cumulative.shape == (n_rows,)
        require(replace and fits, "impossible odds")
        rising = (cumulative[1:] >= cumulative[:-1]).all()
        require(rising and cumulative[0] >= 0 and cumulative[-1] > 0, "impossible odds")
