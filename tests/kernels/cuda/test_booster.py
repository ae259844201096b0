"""Boosting rounds that stay on the device: their bits, and what they ask of the host."""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.ensemble.context import FitContext
from gputree.kernels.cuda import backend, tuning
from gputree.kernels.cuda.boosting import booster, exchange
from gputree.kernels.rules.gradient_scales import GradientOverflowError
from tests import emulator
from tests.emulator import emulated_gpu
from tests.kernels.test_sharded_booster import Sharded

pytestmark = pytest.mark.usefixtures("small_blocks")


def table(n_rows=400, n_classes=2, n_features=5):
    """Features with missing values and categories in the last; 0 classes gives positive targets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    X[:, -1] = rng.integers(40, size=n_rows)
    X[:, 1] = np.round(20 * X[:, 1])
    signal = X[:, 0] + np.sin(X[:, 1] / 9) + X[:, -1] % 3 + rng.normal(0, 0.5, n_rows)
    X[rng.random(X.shape) < 0.05] = np.nan
    y = signal.argsort().argsort() * n_classes // n_rows if n_classes else np.exp(signal / 3)
    return X, y


def estimator(n_classes=2, **parameters):
    usual = {"max_iter": 3, "max_leaf_nodes": 6, "min_samples_leaf": 5, "random_state": 0}
    kind = (
        gputree.HistGradientBoostingClassifier
        if n_classes
        else gputree.HistGradientBoostingRegressor
    )
    return kind(**{**usual, **parameters})


@pytest.fixture
def boosters(monkeypatch):
    """What the back end answered each time that a fit asked it for a booster."""
    made = []

    def make(gpu, inputs):
        made.append(booster.make_booster(gpu, inputs))
        return made[-1]

    monkeypatch.setattr(backend, "make_booster", make)
    return made


def assert_same_fit(actual, expected):
    assert actual.fingerprint_ == expected.fingerprint_
    assert_array_equal(actual.train_score_, expected.train_score_)
    assert_array_equal(actual.validation_score_, expected.validation_score_)


def compare(n_classes=2, n_rows=400, n_features=5, weighted=False, **parameters):
    X, y = table(n_rows, n_classes, n_features)
    weights = np.arange(n_rows) % 4 * 0.7 if weighted else None
    expected, actual = (
        estimator(n_classes, device=device, **parameters).fit(X, y, sample_weight=weights)
        for device in ("cpu", "cuda")
    )
    assert_same_fit(actual, expected)
    return actual


STOPPING = {"early_stopping": True, "validation_fraction": 0.3}
OPTIONS = {
    "best first": {"max_leaf_nodes": 20},
    "depth wise": {"max_leaf_nodes": None, "max_depth": 4},
    "both limits": {"max_leaf_nodes": 9, "max_depth": 4},
    "no limit": {"max_leaf_nodes": None, "max_iter": 2, "min_samples_leaf": 12},
    "stumps": {"max_depth": 1},
    "no split": {"min_samples_leaf": 300},
    "categories": {"categorical_features": [4], **STOPPING},
    "uint16": {"max_bins": 1000, "max_iter": 2},
    "lossy bins": {"max_bins": 40, "min_samples_leaf": 2, "subsample": 0.3},
    "many features": {"n_features": 70, "max_iter": 1, "max_bins": 15},
    "weights": {"weighted": True, "l2_regularization": 2.0, **STOPPING},
    "feature batches": {"max_features": 0.2, "max_leaf_nodes": 20, "min_samples_leaf": 14},
    "depth-wise batches": {"max_features": 0.4, "max_leaf_nodes": None, "min_samples_leaf": 30},
    "classes": {"n_classes": 3, "subsample": 0.8, "weighted": True, **STOPPING},
    "squared error": {"n_classes": 0, **STOPPING},
    "poisson": {"n_classes": 0, "loss": "poisson", **STOPPING},
    "huber": {"n_classes": 0, "loss": "huber", **STOPPING},
    "tweedie": {"n_classes": 0, "loss": "tweedie", **STOPPING},
    "gamma": {"n_classes": 0, "loss": "gamma", **STOPPING},
    "clipped leaves": {"learning_rate": 30.0, "min_samples_leaf": 1, **STOPPING},
    "scorer": {"scoring": "accuracy", **STOPPING},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_rounds_match_the_cpu(cuda, boosters, name):
    compare(**OPTIONS[name])
    assert [type(made) for made in boosters] == [booster.CudaBooster]


def test_early_stopping_discards_the_surplus_rounds(cuda):
    fitted = compare(max_iter=12, max_depth=1, n_iter_no_change=1, tol=0.05, **STOPPING)
    assert fitted.n_iter_ < 12


def test_a_warm_start_continues_the_numbering_of_rounds(cuda):
    X, y = table()
    fits = [
        estimator(device=device, warm_start=True, subsample=0.7, max_features=0.5, max_iter=2)
        for device in ("cuda", "cpu")
    ]
    assert_same_fit(*(fit.fit(X, y).set_params(max_iter=4).fit(X, y) for fit in fits))


@pytest.mark.parametrize("n_levels", [1, 3])
def test_a_round_that_outlasts_its_queued_levels_continues(cuda, tune, monkeypatch, n_levels):
    tune(ROUNDS_PER_READ=4)
    monkeypatch.setattr(booster.CudaBooster, "_levels_to_queue", lambda self, most: n_levels)
    compare(n_classes=3, max_iter=7, n_rows=200, **STOPPING)


@pytest.mark.parametrize("room", [1, 2])
def test_guessed_splits_leave_room_for_the_real_ones(cuda, tune, room):
    tune(BEST_FIRST_SPLITS=room, SPECULATION=0.0)
    compare(max_leaf_nodes=12, max_iter=2)


def test_overflow_is_reported_for_the_same_round(cuda):
    X, y = table(n_classes=0)
    rounds = []
    for device in ("cpu", "cuda"):
        with pytest.raises(GradientOverflowError) as caught:
            estimator(0, learning_rate=1e100, max_iter=6, device=device).fit(X, y)
        rounds.append(caught.value.args[0])
    assert rounds[0] == rounds[1] > 0


def test_the_host_takes_the_steps_for_the_quantile_loss(cuda, boosters):
    compare(n_classes=0, loss="quantile", quantile=0.3, max_iter=1)
    assert boosters == []


def test_the_hosts_steps_compute_gradients_once_a_round_after_the_first():
    with emulated_gpu(checks=False) as card:
        estimator(0, loss="quantile", quantile=0.3, max_iter=4, device="cuda").fit(*table(200, 0))
    assert card.launches_by_name["gradients"] == 4 + 1


def test_the_host_takes_the_steps_if_the_workspace_is_too_large(cuda, boosters, tune):
    tune(WORKSPACE_SHARE=1e-4, POOL_SHARE=3e-4)
    compare(max_iter=1)
    assert boosters == [None]


class CallCounter:
    """Counts calls of functions, those in C included, except inside the emulator."""

    def __init__(self):
        self.n_calls = 0
        self._folder = str(Path(emulator.__file__).parent)
        self._emulating = None  # the outermost frame of the emulator

    def __call__(self, frame, event, argument):
        if self._emulating is None:
            self.n_calls += event in ("call", "c_call")
            if event == "call" and frame.f_code.co_filename.startswith(self._folder):
                self._emulating = frame
        elif event == "return" and frame is self._emulating:
            self._emulating = None


@pytest.mark.parametrize(
    ("n_classes", "limits"),
    [
        (2, {"max_depth": 6, "max_leaf_nodes": None}),
        (7, {"max_depth": 6, "max_leaf_nodes": None}),
        (2, {"max_leaf_nodes": 31}),
        (7, {"max_leaf_nodes": 31}),
    ],
    ids=[
        "2 classes, depth 6",
        "7 classes, depth 6",
        "2 classes, 31 leaves",
        "7 classes, 31 leaves",
    ],
)
def test_a_steady_round_asks_little_of_the_host(monkeypatch, tune, n_classes, limits):
    """The counts are those between the ends of the first read's rounds and the second's."""
    tune(BLOCK=32, HISTOGRAM_THREADS=32, HISTOGRAM_TILES_PER_SM=1, PLAN_THREADS=32)
    n = tuning.ROUNDS_PER_READ
    calls = CallCounter()
    counts = []
    should_stop = FitContext.should_stop

    def watch(context, n_rounds, history=None):
        if n_rounds in (n, 2 * n):
            sys.setprofile(calls if n_rounds == n else None)
            names = "reads", "bytes_uploaded", "allocations", "launches", "array_operations"
            counts.append(Counter({name: getattr(card, name) for name in names}))
            counts[-1]["levels"] = card.launches_by_name["plan_level"]
        return should_stop(context, n_rounds, history)

    monkeypatch.setattr(FitContext, "should_stop", watch)
    options = {"max_iter": 2 * n, "n_iter_no_change": 2 * n, "max_bins": 15, **STOPPING, **limits}
    try:
        with emulated_gpu(checks=False, multiprocessors=1) as card:
            estimator(device="cuda", **options).fit(*table(200, n_classes, 3))
    finally:
        sys.setprofile(None)
    spent = counts[1] - counts[0]
    assert spent["reads"] <= n / 8
    assert spent["bytes_uploaded"] == spent["allocations"] == spent["array_operations"] == 0
    assert n <= spent["levels"] <= n * limits.get("max_depth", 24)
    assert spent["launches"] <= 4 * spent["levels"] + 8 * n
    assert spent["launches"] <= calls.n_calls <= 400 * n


SHARDED = "best first", "no limit", "no split", "categories", "feature batches", "classes"


@pytest.mark.parametrize("name", SHARDED)
def test_workers_that_share_the_rows_match_the_cpu(cuda, monkeypatch, name):
    """The first has so few rows that it has none in most nodes."""
    monkeypatch.setattr(exchange, "_SUMS_PER_COPY", 5000)
    with Sharded([1, 120], backend.CudaBackend) as sharded:
        compare(**{**OPTIONS[name], "max_iter": 2})
    assert [type(made) for made in sharded.boosters] == [booster.CudaBooster] * 3


def test_a_round_on_a_worker_takes_an_all_reduce_for_each_level_and_two_more(cuda):
    """Those are for the greatest gradients, and for the roots' totals."""
    with Sharded([200], backend.CudaBackend) as sharded:
        compare(max_leaf_nodes=None, max_depth=3, max_iter=2)
    assert [len(sizes) for sizes in sharded.sent] == [5, 5]
