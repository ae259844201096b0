"""Full-size fits stay on the device: real plans and allocations, on cards that only count."""

import math
from contextlib import nullcontext, suppress
from functools import cache
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import gputree
from gputree.kernels.batches import BatchPlan
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cuda import backend, builder
from gputree.kernels.cuda.finish import finishing_bytes
from gputree.kernels.cuda.levels.planning import Card
from gputree.kernels.layouts import TreeInputs, TreeLimits, make_scale
from tests.emulator import emulated_gpu
from tests.kernels.cuda.test_booster import table

# Multiprocessors, shared bytes and free GiB.
CARDS = {
    "H100": (132, 232_448, 78),
    "RTX 4090": (128, 101_376, 23),
    "T4": (40, 65_536, 14),
    "laptop": (24, 101_376, 7),
}
# Rows, features, classes (0 for regression) and parameters.
FORESTS = {
    "11M x 28": (11_000_000, 28, 2, {}),
    "11M x 28, depth 16": (11_000_000, 28, 2, {"max_depth": 16}),
    "581k x 54, 7 classes": (581_000, 54, 7, {}),
    "1M x 100": (1_000_000, 100, 2, {}),
    "1M x 28, regression": (1_000_000, 28, 0, {}),
    "11M x 28, regression": (11_000_000, 28, 0, {}),
}
BOOSTERS = {
    "11M x 28": (11_000_000, 28, 2, {}),
    "500k x 2000, 63 leaves": (500_000, 2000, 2, {"max_leaf_nodes": 63}),
    "500k x 2000, 3 classes": (500_000, 2000, 3, {}),
    "60k x 784, 10 classes": (60_000, 784, 10, {}),
}
LABEL_BYTES = 32  # for each row: its target, its weight and its statistics


class ReachedError(Exception):
    """Ends a fit once it has come far enough."""


class CountingGpu:
    """Its arrays have shapes but no memory, and are never freed. Its kernels do nothing."""

    def __init__(self, multiprocessors, shared_limit, free_gib):
        self.multiprocessors = multiprocessors
        self.shared_limit = shared_limit
        self.free = free_gib << 30

    current = nullcontext

    def free_bytes(self):
        return self.free

    def empty(self, shape, dtype):
        shape = tuple(np.atleast_1d(shape).tolist())
        self.free -= math.prod(shape) * np.dtype(dtype).itemsize
        assert self.free >= 0, "the card is full"
        return np.ndarray(shape, dtype, np.zeros(1, dtype), strides=(0,) * len(shape))

    zeros = empty

    def upload(self, array):
        return self.empty(array.shape, array.dtype)

    def read(self, array):
        raise ReachedError

    def kernel(self, file, name, **defines):
        return mock.Mock()


@cache
def request_of(method, kind, n_features, n_classes, parameters):
    """What a real fit of 300 rows passes to that method of its back end."""
    X = np.random.default_rng(0).random((300, n_features), np.float32)
    y = np.arange(300) % n_classes if n_classes else X[:, 0]
    model = getattr(gputree, kind + ("Classifier" if n_classes else "Regressor"))
    with (
        mock.patch.object(CpuBackend, method, side_effect=ReachedError) as spy,
        suppress(ReachedError),
    ):
        model(device="cpu", **dict(parameters)).fit(X, y)
    assert spy.call_args.args[0].bins.n_bins.min() == 255
    return spy.call_args.args[0]


def at_full_size(card, method, kind, n_rows, n_features, n_classes, parameters):
    """That request with all its rows, on a card that holds the binned table and the labels."""
    request = request_of(method, kind, n_features, n_classes, tuple(parameters.items()))
    gpu = CountingGpu(*card)
    gpu.empty((n_rows, LABEL_BYTES), np.uint8)
    bins = request.bins._replace(
        by_row=gpu.empty((n_rows, request.bins.by_row.shape[1]), np.uint8),
        by_column=gpu.empty((n_features, n_rows), np.uint8),
    )
    with mock.patch.object(backend, "Gpu", return_value=gpu):
        return gpu, backend.CudaBackend(0), request._replace(bins=bins)


def start_batch(cuda, work, size):
    """A builder that has allocated all that its levels need."""
    row_stats = SimpleNamespace(dtype=work.row_stat_dtype, shape=(1, len(work.bins.by_row), 2))
    features = np.tile(np.arange(work.n_candidates, dtype=np.int32), (size, 1))
    started = cuda.tree_builder(
        TreeInputs(work.bins, work.split_params, row_stats, None, features, None)
    )
    with suppress(ReachedError):
        started.start_and_grow(np.zeros(size, np.uint64), make_scale(1.0), TreeLimits())
    return started


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("name", FORESTS)
def test_every_batch_in_flight_keeps_the_level_loop(name, card):
    _, cuda, work = at_full_size(CARDS[card], "plan_batches", "RandomForest", *FORESTS[name])
    plan = cuda.plan_batches(work)
    for _ in range(plan.n_concurrent):
        assert start_batch(cuda, work, plan.size).path == ("device_levels", "")
    if card == "H100":
        assert plan.n_concurrent == 4


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("name", FORESTS)
def test_every_batch_in_flight_has_room_to_lay_out_its_nodes(name, card):
    gpu, cuda, work = at_full_size(CARDS[card], "plan_batches", "RandomForest", *FORESTS[name])
    plan = cuda.plan_batches(work)
    n_leaves = plan.size * min(FORESTS[name][0], 2 ** min(work.split_params.max_depth, 40))
    for _ in range(plan.n_concurrent):
        with mock.patch.object(builder, "DeviceLevels", side_effect=ReachedError):
            needed = finishing_bytes(start_batch(cuda, work, plan.size)._batch, n_leaves)
        assert needed <= Card.of(gpu).workspace_bytes
        gpu.empty(needed, np.uint8)


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("name", BOOSTERS)
def test_boosters_keep_their_rounds_on_the_device(name, card):
    shape = BOOSTERS[name]
    gpu, cuda, inputs = at_full_size(CARDS[card], "booster", "HistGradientBoosting", *shape)
    paths = []
    raw_scores = gpu.empty((shape[0], inputs.raw_scores.shape[1]), np.float64)
    assert cuda.booster(inputs._replace(raw_scores=raw_scores, note_path=paths.append))
    assert not paths


def test_a_tree_that_is_too_large_for_the_card_says_so():
    shape = FORESTS["11M x 28, regression"]
    _, cuda, work = at_full_size((24, 101_376, 4), "plan_batches", "RandomForest", *shape)
    assert cuda.plan_batches(work) == (1, 1)
    path = start_batch(cuda, work, 1).path
    assert path.name == "host_levels"
    assert "histograms may need" in path.reason


@pytest.mark.parametrize("n_classes", [0, 5])
def test_finishing_takes_no_more_than_was_planned(n_classes, monkeypatch):
    """Every row of the regression tree gets a leaf, which is the most that there can be."""
    finish_on_device = builder.CudaTreeBuilder.finish_on_device
    shares = []

    def measure(self, scales):
        before = card.peak_bytes = card.live_bytes
        trees = finish_on_device(self, scales)
        shares.append((card.peak_bytes - before) / finishing_bytes(self._batch, 3000))
        return trees

    monkeypatch.setattr(builder.CudaTreeBuilder, "finish_on_device", measure)
    kind = gputree.DecisionTreeClassifier if n_classes else gputree.DecisionTreeRegressor
    with emulated_gpu(checks=False, multiprocessors=1) as card:
        kind(device="cuda", max_bins=63).fit(*table(3000, n_classes))
    assert 0.3 < shares[0] <= 1


def test_a_plan_is_halved_down_to_one_tree():
    plans = [BatchPlan(3, 4)]
    while plans[-1].halved() != plans[-1]:
        plans.append(plans[-1].halved())
    assert plans == [(3, 4), (1, 4), (1, 2), (1, 1)]
