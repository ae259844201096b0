"""Whole rounds inside the CPU kernel must give the bits of the rounds that Python drives."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import gputree
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.boosting import booster, layout, pace
from tests.samples import numbers, untidy


def fitted(X, y, weights=None, **parameters):
    kind = "Classifier" if y.dtype.kind == "i" else "Regressor"
    estimator = getattr(gputree, f"HistGradientBoosting{kind}")
    options = {"max_iter": 6, "random_state": 0, "device": "cpu", **parameters}
    model = estimator(**options).fit(X, y, sample_weight=weights)
    return model.fingerprint_, list(model.train_score_), list(model.validation_score_)


@pytest.fixture
def assert_as_stepwise(monkeypatch):
    monkeypatch.setattr(booster, "_WORK_PER_THREAD", 1)

    def check(X, y, weights=None, **parameters):
        with monkeypatch.context() as patch:
            patch.setattr(CpuBackend, "booster", lambda backend, inputs: None)
            expected = fitted(X, y, weights, n_jobs=1, **parameters)
        with monkeypatch.context() as patch:
            patch.delattr("gputree.ensemble.boosted_target.StepwiseBooster")
            for n_jobs in (1, 2, 3):
                assert fitted(X, y, weights, n_jobs=n_jobs, **parameters) == expected

    return check


def mostly_zeros(n_rows, n_classes, n_columns=60):
    """Flags, counts and signed numbers, each stored in about 4% of the rows, beside dense ones."""
    X, y = untidy(n_rows, n_classes)
    rng = np.random.default_rng(0)
    rare = rng.normal(size=(n_rows, n_columns)) + y[:, None] * rng.normal(size=n_columns)
    rare[:, ::3] = 1
    rare[:, 1::3] = np.rint(rare[:, 1::3] * 2)
    return np.hstack([X, rare * (rng.random(rare.shape) < 0.03 + 0.02 * (y[:, None] > 0))]), y


OPTIONS = [
    {},
    {"max_leaf_nodes": None, "max_depth": 5, "min_samples_leaf": 2},
    {"max_features": 0.3, "subsample": 0.5, "l2_regularization": 3.0},
    {"early_stopping": True, "max_iter": 40, "learning_rate": 0.9, "n_iter_no_change": 2},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("n_classes", [0, 2, 6])
@pytest.mark.parametrize("table", [untidy, mostly_zeros])
def test_the_options_of_a_fit(assert_as_stepwise, table, n_classes, options):
    assert_as_stepwise(*table(2000, n_classes), categorical_features=[1, 3], **options)


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma"])
def test_the_losses_with_weights_and_early_stopping(assert_as_stepwise, loss):
    weights = np.random.default_rng(0).exponential(size=1500).round(1)
    assert_as_stepwise(*numbers(1500), weights, loss=loss, early_stopping=True)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("n_classes", [0, 2, 6])
def test_features_that_are_searched_from_their_columns(
    assert_as_stepwise, monkeypatch, n_classes, options
):
    monkeypatch.setattr(layout, "_MAX_SPARSE_BINS", 0)
    assert_as_stepwise(*mostly_zeros(3000, n_classes), **options)


@pytest.mark.parametrize("max_bins", [255, 300])
@pytest.mark.parametrize(
    ("n_columns", "is_gathered"),
    [(1, False), (9, False), (16, False), (37, False), *((n, True) for n in (17, 31, 32, 70))],
)
def test_rows_of_any_length_in_several_tiles(
    assert_as_stepwise, monkeypatch, n_columns, is_gathered, max_bins
):
    monkeypatch.setattr(layout, "_CACHED_BYTES", 0 if is_gathered else 1 << 30)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, n_columns))
    assert_as_stepwise(X, X[:, ::-3].sum(axis=1), max_iter=2, max_bins=max_bins)


def test_gathered_rows_of_few_bins_and_many_categories(assert_as_stepwise, monkeypatch):
    monkeypatch.setattr(layout, "_CACHED_BYTES", 0)
    X = np.random.default_rng(0).integers(0, [90, *[5] * 40], (5000, 41))
    y = np.sin(X[:, 0]) + X[:, ::-3].sum(axis=1)
    assert_as_stepwise(X, y, max_iter=2, categorical_features=[0])


@pytest.mark.parametrize("n_jobs", [4, 5, 7])
def test_barriers_of_several_steps(monkeypatch, n_jobs):
    """Equal columns tie, so the threads must also agree on the first of them."""
    monkeypatch.setattr(booster, "_WORK_PER_THREAD", 1)
    X, y = numbers(1000, 2)
    X = np.tile(X, 3)
    options = {"max_iter": 2, "max_leaf_nodes": 6, "early_stopping": True}
    assert fitted(X, y, n_jobs=n_jobs, **options) == fitted(X, y, n_jobs=1, **options)


def test_the_search_of_a_huge_table_skips_a_feature_that_cannot_split(
    assert_as_stepwise, monkeypatch
):
    monkeypatch.setattr(booster, "MAX_ROWS", 1000)
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(3000, 4)).astype(float)
    X[7:, 0] = 0
    assert_as_stepwise(X, X[:, 1] * X[:, 2] + X[:, 3] + rng.normal(size=3000))


def test_nodes_whose_sums_do_not_fit_in_a_packed_word(assert_as_stepwise):
    X, y = numbers(600_000, 2)
    assert_as_stepwise(X[:, :2], y, max_iter=2, max_leaf_nodes=4, early_stopping=False)


@pytest.mark.parametrize(("error", "expected"), [(0.0, {1, 2}), (1 / 64, {2})])
def test_threads_that_got_no_time_are_halved_unless_the_clock_cannot_tell(
    error, expected, monkeypatch
):
    """Each call seems to take 15 ms, in which Windows may count no time for a busy thread."""
    clock = SimpleNamespace(perf_counter=count(0, 0.015).__next__, thread_time=lambda: 0.0)
    used = set()

    def parallel_run(n_threads, *arguments, run=booster.parallel_run, **options):
        used.add(n_threads)
        return run(n_threads, *arguments, **options)

    monkeypatch.setattr(booster, "time", clock)
    monkeypatch.setattr(booster, "parallel_run", parallel_run)
    monkeypatch.setattr(pace, "_THREAD_TIME_ERROR", error)
    monkeypatch.setattr(booster, "_WORK_PER_THREAD", 1)
    fitted(*numbers(300), n_jobs=2, max_iter=30)
    assert used == expected
