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
from collections import Counter
from functools import partial

import numpy as np

from gputree.data.exchange import minima, totals
from gputree.data.training_data import TrainingData
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import LOCAL, Communicator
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
    """For each row, the number of its first copy, or its own; None if copies do not matter."""
    if not has_copies(backend, data, targets, sampled_rows(data.n_rows), data.n_rows):
        return None
    positions = np.arange(data.n_own_rows)
    rows = data.shard.numbers(positions)
    hashes = _hashes(backend, data.stored_bins(backend), positions)
    firsts = _first_equal_rows(hashes, rows, data.schema, data.communicator)
    y = devices.to_host(targets).reshape(len(rows), -1)
    # A row that followed one of another class could leave its own class with no training row.
    return np.where((y == data.shard.fetch(y, firsts)).all(axis=1), firsts, rows)


def has_copies(
    backend: Backend, data: TrainingData, targets: Array, rows: np.ndarray, n_rows: int
) -> bool:
    """Judge a table of ``n_rows`` by its sample, which is those ``rows`` of ``data``."""
    bins = data.stored_bins(backend)
    # Every factor is at least 2, so 32 of them exceed any number of rows.
    if math.prod(bins.n_bins[bins.n_bins > 1][:32].tolist()) <= n_rows:
        return False
    hashes = data.shard.sample(rows, partial(_hashes, backend, bins))
    firsts = _first_equal_rows(hashes, np.arange(len(rows)), data.schema, LOCAL)
    copies = np.flatnonzero(firsts != np.arange(len(rows)))
    # A copy is seen only if its original is sampled too, so the sampled share counts twice.
    if len(copies) * (n_rows / len(rows)) ** 2 < _MIN_COPIED_SHARE * n_rows or len(copies) < 10:
        return False
    sampled = data.shard.sample(rows, lambda at: devices.to_host(targets[at]))
    sampled = sampled.reshape(len(rows), -1)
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


def _first_equal_rows(
    hashes: np.ndarray, rows: np.ndarray, schema: Schema, communicator: Communicator
) -> np.ndarray:
    """For each of some ascending rows, the first row that has the same hash.

    A row whose group is too large to be copies gets itself.
    """
    distinct, own_firsts, groups, own_sizes = np.unique(hashes, True, True, True)
    firsts = minima(distinct, rows[own_firsts], communicator)
    sizes = totals(distinct, own_sizes, communicator)
    # Each group is counted by the worker that holds its first row.
    by_size = Counter[int]()
    for own in communicator.gather(np.unique_counts(sizes[firsts == rows[own_firsts]])):
        by_size.update(dict(zip(own.values.tolist(), own.counts.tolist(), strict=True)))
    distinct_sizes, n_groups = np.array(sorted(by_size.items())).T
    are_copies = sizes <= _most_copies(distinct_sizes, n_groups, schema)
    return np.where(are_copies[groups], firsts[groups], rows)


def _most_copies(sizes: np.ndarray, n_groups: np.ndarray, schema: Schema) -> float:
    """The largest group of equal rows that counts as copies, given the groups of each size."""
    typical = _median(sizes, n_groups)
    n_codes = max((known.n_codes for known in schema.categories.values()), default=0)
    if typical > _MAX_COPIES_OF_AN_ID and 2 * n_codes > n_groups.sum():
        return 1
    small = _SMALL_GROUP_SHARE * (sizes * n_groups).sum()
    n_repeated = n_groups * (sizes > 1)
    if typical > _MAX_TYPICAL_COPIES or n_repeated.sum() < _MIN_LARGE_GROUPS:
        return small
    # Groups are larger in a short table, or in an oversampled rare class.
    return max(small, 3 * _median(sizes, n_repeated))


def _median(ascending: np.ndarray, repeats: np.ndarray) -> float:
    n = repeats.sum()
    return ascending[np.searchsorted(np.cumsum(repeats), [(n - 1) // 2, n // 2], "right")].mean()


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
