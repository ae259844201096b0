"""What the trees of a bagged ensemble drew. Only the rules are kept: the draws are hashes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gputree.ensemble.bagging import Bag, drawn_indices, sampling_on
from gputree.ensemble.job import FEATURES, ROWS, Job, keys
from gputree.kernels.layouts import Array, Sampling
from gputree.model.checks import is_count, require


class Draws(NamedTuple):
    """The rules of one fit. A warm start may bring other rows, parameters or a new seed."""

    first: int  # tree
    stop: int
    seed: int
    rows: Sampling
    features: Sampling
    kept: np.ndarray | None  # the table's rows of some weight, which ``rows`` counts; None for all

    @classmethod
    def of(cls, job: Job, bag: Bag, trees: range) -> "Draws":
        n_rows, n_features = job.data.n_rows, job.data.schema.n_features
        rows = bag.rows or Sampling(n_rows, n_rows, False)
        features = bag.features or Sampling(n_features, n_features, False)
        return cls(trees.start, trees.stop, job.seed, rows, features, job.data.kept)

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...]) -> "Draws":
        """A model file gives named tuples back without their names."""
        first, stop, seed, rows, features, kept = plain
        return cls(first, stop, seed, Sampling(*rows), Sampling(*features), kept)

    def _keys(self, purpose: int) -> np.ndarray:
        return keys(self.seed, range(self.first, self.stop), purpose)[:, None]

    def row_indices(self) -> list[np.ndarray]:
        drawn = [drawn_indices(self.rows, key) for key in self._keys(ROWS)]
        return drawn if self.kept is None else [self.kept[rows] for rows in drawn]

    def feature_indices(self) -> list[np.ndarray]:
        return [drawn_indices(self.features, key) for key in self._keys(FEATURES)]

    def multiplicities(self, job: Job) -> Iterator[Array]:
        """For each tree, how often it drew each of the job's rows: [1, rows]."""
        same_kept = np.array_equal(np.asarray(self.kept), np.asarray(job.data.kept))
        if self.rows.n_rows != job.data.n_rows or not same_kept:
            raise ValueError(
                "oob_score needs the rows that the earlier trees grew on. Pass the same table, "
                "with the same rows of weight 0, or set oob_score=False."
            )
        rows = sampling_on(job.backend, self.rows)
        return (job.backend.draw(rows, key) for key in self._keys(ROWS))


def check_draws(fits: list[Draws], n_trees: int, n_features: int) -> None:
    """For those that came from a file."""
    reached = 0
    for first, stop, seed, rows, features, kept in fits:
        require(is_count(first, reached, reached), "draws and trees disagree")
        require(is_count(stop, first + 1, n_trees), "draws and trees disagree")
        require(is_count(seed, 0, 2**64 - 1), "no seed")
        _check_sampling(rows)
        _check_sampling(features)
        require(features.n_draws <= features.n_rows == n_features, "impossible draws")
        if kept is not None:
            require(kept.dtype == np.int64 and kept.shape == (rows.n_rows,), "impossible rows")
        reached = stop
    require(reached == n_trees, "draws and trees disagree")


def _check_sampling(sampling: Sampling) -> None:
    n_rows, n_draws, replace, cumulative = sampling
    require(is_count(n_rows, 1, 2**31 - 1) and is_count(n_draws, 1, 2**31 - 1), "impossible draws")
    require(replace is True or (replace is False and n_draws <= n_rows), "impossible draws")
    if cumulative is not None:
        fits = cumulative.dtype == np.int64 and cumulative.shape == (n_rows,)
        require(replace and fits, "impossible odds")
        rising = (cumulative[1:] >= cumulative[:-1]).all()
        require(rising and cumulative[0] >= 0 and cumulative[-1] > 0, "impossible odds")
