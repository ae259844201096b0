"""Boosters that each have some of the rows must give the bits of one that has them all.

The workers here are threads. tests/distributed has those on a cluster.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import gputree
from gputree.data.binning.binner import with_columns, with_rows
from gputree.kernels.booster import Workers
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.boosting import booster
from gputree.kernels.histogram_sums import HistogramSums
from gputree.kernels.layouts import GRADIENT_BITS
from tests.communicators import ThreadCommunicator, communicators
from tests.kernels.test_cpu_booster import OPTIONS, fitted, mostly_zeros
from tests.samples import numbers, untidy


def side_by_side(calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


def rows_of(backend, inputs, start, stop, communicator):
    """One worker's inputs. Its raw scores are a view of those of the whole fit."""

    def cut(by_row, rows=slice(start, stop)):
        return None if by_row is None else by_row[rows]

    def own_part(eval_set):
        part = slice(*map(int, np.searchsorted(backend.read(eval_set.rows), [start, stop])))
        rows = eval_set.rows[part] - start
        return eval_set._replace(rows=rows, weights=cut(eval_set.weights, part))

    labels = inputs.labels
    row_numbers = backend.upload(np.arange(start, stop, dtype=np.uint32))
    columns = inputs.bins.by_column[:, start:stop].copy()
    return inputs._replace(
        bins=with_rows(backend, with_columns(inputs.bins, columns)),
        labels=labels._replace(targets=cut(labels.targets), weights=cut(labels.weights)),
        raw_scores=cut(inputs.raw_scores),
        hessians=cut(inputs.hessians),
        eval_sets=tuple(map(own_part, inputs.eval_sets)),
        workers=Workers(communicator, len(inputs.raw_scores), row_numbers),
    )


class Sharded:
    """Within it, each booster of a back end is several, among which ``cuts`` divide the rows."""

    def __init__(self, cuts, backend_class=CpuBackend):
        self.cuts, self.backend_class = cuts, backend_class
        self.sent = []  # for each round, the bytes of each all-reduce

    def __enter__(self):
        self.patch = pytest.MonkeyPatch()
        make = self.backend_class.booster
        self.patch.setattr(self.backend_class, "booster", lambda *given: self.start(make, *given))
        return self

    def __exit__(self, *error):
        self.patch.undo()

    def start(self, make, backend, inputs):
        bounds = [0, *self.cuts, len(inputs.raw_scores)]
        self.links = communicators(len(bounds) - 1)
        parts = map(partial(rows_of, backend, inputs), bounds, bounds[1:], self.links)
        self.boosters = side_by_side([partial(make, backend, part) for part in parts])
        return self

    def run(self, first_round, n_needed, n_allowed):
        self.links[0].sent = []
        first, *others = side_by_side([partial(b.run, first_round, 1, 1) for b in self.boosters])
        for other in others:
            np.testing.assert_equal(other, first)
        self.sent.append(self.links[0].sent)
        return first


def assert_as_in_one_process(X, y, weights=None, cuts=(3, 700), **parameters):
    expected = fitted(X, y, weights, **parameters)
    with Sharded(cuts) as sharded:
        assert fitted(X, y, weights, **{"n_jobs": 1, **parameters}) == expected
    return sharded.sent


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("table", "n_classes"), [(untidy, 0), (untidy, 3), (mostly_zeros, 2)])
def test_the_options_of_a_fit(table, n_classes, options):
    X, y = table(2000, n_classes)
    assert_as_in_one_process(X, y, categorical_features=[1, 3], **options)


@pytest.mark.parametrize("n_jobs", [2, 3])
def test_workers_of_several_threads(monkeypatch, n_jobs):
    """With signed weights, and with so many categories that the nodes need their squares."""
    monkeypatch.setattr(booster, "_WORK_PER_THREAD", 1)
    X, y = untidy(1500)
    X[:, 3] = np.argsort(np.argsort(y + X[:, 4])) // 30
    weights = np.random.default_rng(0).normal(1, 0.5, 1500)
    options = {"categorical_features": [3], "negative_weights": "keep", "early_stopping": True}
    assert_as_in_one_process(X, y, weights, [900], n_jobs=n_jobs, max_iter=2, **options)


def test_the_tables_of_threads_that_sit_out_a_round_are_not_read(monkeypatch):
    """A worker whose cores are busy uses fewer threads, and the others' nodes may be anything."""
    run = booster.CpuBooster.run

    def with_one_thread(self, *rounds):
        self._pace.n_threads = 1
        self._workspace.nodes["parent"][1:] = 1 << 46
        return run(self, *rounds)

    monkeypatch.setattr(booster.CpuBooster, "run", with_one_thread)
    monkeypatch.setattr(booster, "_WORK_PER_THREAD", 1)
    assert_as_in_one_process(*numbers(1000), n_jobs=2, max_iter=2)


def test_workers_agree_on_columns_that_look_different_to_each():
    X, y = mostly_zeros(2000, 0)
    X[:, -4:] = 0
    X[:200, -1] = 1  # The first worker has no other value.
    X[185:215, -2] = 1  # No worker has enough of these rows for a leaf.
    X[:30, -3], X[30:60, -3] = np.nan, 1  # Only the first has a missing value.
    y = y + 9 * (X[:, -3:] != 0) @ [1, 2, 3]
    assert_as_in_one_process(X, y, cuts=[200])


def test_ties_and_wrong_guesses_leave_the_tree_of_best_first_growth():
    """In a full factorial design of an additive target, all nodes of a level have the same gain."""
    X = np.arange(1024)[:, None] >> np.arange(10) & 1
    for n_leaves in (2, 5, 11, 24):
        options = {"max_leaf_nodes": n_leaves, "min_samples_leaf": 1, "max_iter": 3}
        assert_as_in_one_process(X, X @ np.arange(10.0), cuts=[300], **options)


@pytest.mark.parametrize("options", [{"max_leaf_nodes": None, "max_depth": 7}, {}], ids=str)
def test_a_small_pool_makes_the_batches_smaller(monkeypatch, options):
    X, y = numbers(2000)
    options = {**options, "max_bins": 10, "max_iter": 2, "min_samples_leaf": 1}
    roomy = assert_as_in_one_process(X[:, :4], y, **options)
    monkeypatch.setattr(booster, "_POOL_BYTES", 32 * 24 * 41)
    assert len(assert_as_in_one_process(X[:, :4], y, **options)[1]) > len(roomy[1])


@pytest.mark.parametrize("extra_trees", [False, True])
def test_a_table_too_large_for_the_vectorised_search(monkeypatch, extra_trees):
    X, y = mostly_zeros(1000, 2)
    expected = fitted(X, y, extra_trees=extra_trees)
    monkeypatch.setattr(booster, "MAX_ROWS", 1000)
    with Sharded([400]) as sharded:
        assert fitted(X, y, extra_trees=extra_trees) == expected
    assert all(own._workspace.table.fast_paths != -1 for own in sharded.boosters)


@pytest.mark.parametrize(
    ("options", "least", "most"),
    [
        ({"max_leaf_nodes": None, "max_depth": 5}, 6, 6),  # the gradients' sizes, and each level
        ({"max_leaf_nodes": None, "max_depth": 5, "early_stopping": True}, 8, 8),
        ({"max_leaf_nodes": 31}, 6, 14),
    ],
    ids=["levels", "losses", "best first"],
)
def test_the_all_reduces_of_a_round(options, least, most):
    """A round whose gradients need a new scale takes one more, so this counts the median."""
    X, y = numbers(5000, 2)
    sent = assert_as_in_one_process(X, y, cuts=[2500], max_iter=9, **options)
    assert least <= np.median([len(sizes) for sizes in sent]) <= most


def test_only_the_bins_in_use_are_sent_in_two_words_each():
    X, y = numbers(5000, 2)
    X = np.column_stack([X[:, 0], X[:, 1] > 0, np.ones(5000)])  # 255, 2 and no useful bins
    [sizes] = assert_as_in_one_process(X, y, max_iter=1, max_leaf_nodes=2)
    assert 16 * 257 < max(sizes) < 16 * 257 + 100


@pytest.mark.parametrize("n_rows", [1, 255, 256, 2**17, 2**18, 2**31 - 1])
def test_packed_sums_are_exact_at_their_bounds(n_rows):
    """The first worker has all of a node's rows at some positions, and the second at the others."""
    rng = np.random.default_rng(0)
    totals = n_rows * rng.integers(-1, 2, (4, 3, 40)) << [[0], [GRADIENT_BITS], [GRADIENT_BITS]]
    totals[:, 0] = abs(totals[:, 0])
    first = totals * rng.integers(2, size=40)
    pools = first, totals - first
    arguments = (
        np.array([[3, -1], [0, -1], [1, -1], [2, -1]]),
        np.full(4, n_rows),
        np.array([-5, 7]),
    )
    workers = zip(communicators(2), pools, strict=True)
    extras = side_by_side(
        [partial(HistogramSums(link, 40).all_reduce, pool, *arguments) for link, pool in workers]
    )
    np.testing.assert_equal(pools, (totals, totals))
    np.testing.assert_equal(extras, [[-10, 14]] * 2)


@pytest.mark.parametrize("n_calls", [8, 9, 11])
def test_an_error_of_the_communicator_ends_every_thread(monkeypatch, n_calls):
    all_reduce = ThreadCommunicator._all_reduce

    def failing(self, array, combine):
        self.n_calls = getattr(self, "n_calls", 0) + 1
        if self.n_calls == n_calls:
            raise ConnectionError("A worker was lost.")
        return all_reduce(self, array, combine)

    timed_rounds, running = booster._timed_rounds, threading.Semaphore(0)

    def counted(*arguments):
        try:
            return timed_rounds(*arguments)
        finally:
            running.release()

    monkeypatch.setattr(ThreadCommunicator, "_all_reduce", failing)
    monkeypatch.setattr(booster, "_timed_rounds", counted)
    monkeypatch.setattr(booster, "_WORK_PER_THREAD", 1)
    with Sharded([500]), pytest.raises(ConnectionError, match="was lost"):
        gputree.HistGradientBoostingRegressor(device="cpu", n_jobs=3).fit(*numbers(1000))
    assert all(running.acquire(timeout=60) for _ in range(2 * 3))
