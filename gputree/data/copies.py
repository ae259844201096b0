"""Finding the rows of a table that are copies of one another, as after a join or oversampling.

A held-out row whose copy is trained on rewards a model for memorising. But equal rows need not be
copies: in a table of a few categorical columns they are separate observations, and holding all of
them out would hide what there is to learn. So rows with equal bins count as copies only if

- the columns could tell more rows apart than the table has,
- equal rows nearly always have equal targets, although other rows do not,
- the table is not a list of a categorical column's values, such as products with their prices, in
  which each value comes many times, and
- their group is small, or is one of many of its size in a table of mostly small groups.

A sample of rows decides this, so that a large table without copies costs almost nothing.
"""

import math

import numpy as np

from gputree.data.training_data import TrainingData
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array, BinnedData
from gputree.kernels.rules import arithmetic
from gputree.model.schema import Schema

_SAMPLE_ROWS = 1 << 16
_MIN_COPIED_SHARE = 0.1  # of the rows. Fewer copies hardly change the best round.
_MAX_DISAGREEMENT = 0.05  # among equal rows, as a share of that among other rows
_SMALL_GROUP_SHARE = 0.01  # of the rows
_MIN_LARGE_GROUPS = 5  # Fewer are common patterns, such as a row of zeros, which training needs.
_MAX_TYPICAL_COPIES = 10  # Where most rows come more often, new rows will be the same ones again.
_MAX_COPIES_OF_AN_ID = 3  # A category that comes more often is worth learning.
_BLOCK_VALUES = 1 << 20


def first_copies(backend: Backend, data: TrainingData, targets: Array) -> np.ndarray | None:
    """For each row, the first row that it is a copy of, or itself; None if copies do not matter."""
    if not has_copies(backend, data, targets, sampled_rows(data.n_rows), data.n_rows):
        return None
    rows = np.arange(data.n_rows)
    firsts = _first_equal_rows(backend, data, rows)
    y = devices.to_host(targets).reshape(data.n_rows, -1)
    # A row that followed one of another class could leave its own class with no training row.
    return np.where((y == y[firsts]).all(axis=1), firsts, rows)


def has_copies(
    backend: Backend, data: TrainingData, targets: Array, rows: np.ndarray, n_rows: int
) -> bool:
    """Judge a table of ``n_rows`` by its sample, which is those ``rows`` of ``data``."""
    bins = data.stored_bins(backend)
    # Every factor is at least 2, so 32 of them exceed any number of rows.
    if math.prod(bins.n_bins[bins.n_bins > 1][:32].tolist()) <= n_rows:
        return False
    firsts = _first_equal_rows(backend, data, rows)
    copies = np.flatnonzero(firsts != np.arange(len(rows)))
    # A copy is seen only if its original is sampled too, so the sampled share counts twice.
    if len(copies) * (n_rows / len(rows)) ** 2 < _MIN_COPIED_SHARE * n_rows or len(copies) < 10:
        return False
    sampled = devices.to_host(targets[rows]).reshape(len(rows), -1)
    others = arithmetic.stream(np.uint64(1), copies) % np.uint64(len(rows))
    n_disagreeing, n_by_chance = (
        np.count_nonzero((sampled[copies] != sampled[partners]).any(axis=1))
        for partners in (firsts[copies], others)
    )
    return bool(n_disagreeing < _MAX_DISAGREEMENT * n_by_chance)


def sampled_rows(n_rows: int) -> np.ndarray:
    """Ascending rows that are drawn independently, since copies are often neighbours."""
    if n_rows <= _SAMPLE_ROWS:
        return np.arange(n_rows)
    drawn = arithmetic.stream(np.uint64(0), np.arange(_SAMPLE_ROWS)) % np.uint64(n_rows)
    return np.unique(drawn.astype(np.int64))


def _first_equal_rows(backend: Backend, data: TrainingData, rows: np.ndarray) -> np.ndarray:
    """For each of some ascending rows, the position of the first of them that has the same bins.

    A row whose group is too large to be copies gets its own position.
    """
    hashes = np.zeros(len(rows), np.int64)
    held, positions = data.shard.locate(rows)
    hashes[held] = _hashes(backend, data.stored_bins(backend), positions)
    hashes = data.shard.communicator.sum(hashes)  # Each row is zero on all workers but one.
    _, firsts, groups, sizes = np.unique(hashes, True, True, True)
    are_copies = sizes <= _most_copies(sizes, data.schema)
    return np.where(are_copies[groups], firsts[groups], np.arange(len(rows)))


def _most_copies(sizes: np.ndarray, schema: Schema) -> float:
    """The largest group of equal rows that counts as copies, given the sizes of all groups."""
    typical = np.median(sizes)
    n_codes = max((known.n_codes for known in schema.categories.values()), default=0)
    if typical > _MAX_COPIES_OF_AN_ID and 2 * n_codes > len(sizes):
        return 1
    small = _SMALL_GROUP_SHARE * sizes.sum()
    repeated = sizes[sizes > 1]
    if typical > _MAX_TYPICAL_COPIES or len(repeated) < _MIN_LARGE_GROUPS:
        return small
    return max(small, 3 * np.median(repeated))  # as in a short table, or an oversampled rare class


def _hashes(backend: Backend, bins: BinnedData, rows: np.ndarray) -> np.ndarray:
    """The sum of each bin times a random number of its feature, modulo 2^64."""
    factors = arithmetic.stream(np.uint64(2), np.arange(len(bins.n_bins))).view(np.int64)
    if (sparse := bins.sparse) is not None:
        features = np.repeat(np.arange(len(factors)), np.diff(sparse.starts))
        sums = np.full(len(bins.by_row), (factors * sparse.default_bins).sum())
        changes = sparse.bins - sparse.default_bins[features]
        np.add.at(sums, sparse.rows, factors[features] * changes)
        return sums[rows]
    factors = backend.upload(factors[:, None])
    step = max(1, _BLOCK_VALUES // len(factors))
    parts = [np.empty(0, np.int64)]
    for first in range(0, len(rows), step):
        block = bins.by_column.take(backend.upload(rows[first : first + step]), axis=1)
        parts.append(backend.read((block * factors).sum(axis=0)))
    return np.concatenate(parts)
