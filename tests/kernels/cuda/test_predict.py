"""Prediction and routing, on random trees with every kind of node."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.layouts import (
    FIND_LEAVES,
    HAS_FRACTIONS,
    INDEX_SHIFT,
    IS_CATEGORICAL,
    IS_LEAF,
    SUM_FRACTIONS,
    SUM_NUMBERS,
    SUM_VOTES,
    TREE_NODE,
    PredictMode,
    Trees,
)
from tests.kernels.cuda.scenes import make_bins, upload_bins

N_CLASSES = 3
N_SPLITS = 20
SET_WORDS = 2
MODES = [(SUM_NUMBERS, 1), (SUM_NUMBERS, 3), (SUM_FRACTIONS, 3), (SUM_VOTES, 3), (FIND_LEAVES, 0)]


def make_table(rng, n_rows, most_bins=200):
    bins = make_bins(rng, n_rows, (most_bins, 50, 7, 30), categorical=(1, 2), missing=0.1)
    values = np.take_along_axis(bins.bin_upper_bounds, bins.by_column.astype(int), 1).T
    return bins, np.where(np.isinf(values), np.nan, values)


def make_trees(rng, bins, n_trees):
    """Heaps: node i has the children 2 i + 1 and 2 i + 2."""
    nodes = np.zeros((n_trees, 2 * N_SPLITS + 1), TREE_NODE)
    splits = nodes[:, :N_SPLITS]
    leaves = nodes[:, N_SPLITS:]
    features = rng.integers(len(bins.n_bins), size=splits.shape)
    is_set = bins.categorical[features]
    thresholds = bins.bin_upper_bounds[features, rng.integers(bins.n_bins[features])]
    splits["number"] = np.where(is_set, SET_WORDS * np.arange(N_SPLITS), thresholds)
    splits["child"] = 2 * np.arange(N_SPLITS) + 1
    splits["test"] = (
        features << INDEX_SHIFT | IS_CATEGORICAL * is_set | rng.integers(2, size=splits.shape)
    )
    mixed = rng.random(leaves.shape) < 0.5
    classes = rng.integers(N_CLASSES, size=leaves.shape)
    leaves["child"] = np.arange(N_SPLITS + 1)
    leaves["number"] = np.where(mixed, leaves["child"], rng.normal(size=leaves.shape))
    leaves["test"] = classes << INDEX_SHIFT | IS_LEAF | HAS_FRACTIONS * mixed
    sizes = [nodes.shape[1], N_SPLITS + 1, SET_WORDS * N_SPLITS, N_SPLITS + 1]
    return Trees(
        np.arange(n_trees + 1)[:, None] * sizes,
        nodes.reshape(-1),
        np.ones(leaves.size),
        np.ones(leaves.size, np.uint32),
        rng.integers(2**32, size=SET_WORDS * splits.size, dtype=np.uint32),
        rng.random((leaves.size, N_CLASSES)),
    )


def compare_predictions(cpu, gpu, n_rows, dtype, mode, n_outputs):
    rng = np.random.default_rng(0)
    bins, values = make_table(rng, n_rows)
    trees = make_trees(rng, bins, 7)
    values = values.astype(dtype)
    predict_mode = PredictMode(
        mode, rng.normal(size=n_outputs), rng.random(7 * (mode == SUM_VOTES))
    )
    actual = gpu.predictor(trees)(gpu.upload(values.T).T, predict_mode)
    assert_array_equal(gpu.read(actual), cpu.predictor(trees)(values, predict_mode), strict=True)


@pytest.mark.parametrize(
    ("n_rows", "dtype"), [(1, np.float64), (300, np.float64), (300, np.float32)]
)
@pytest.mark.parametrize(("mode", "n_outputs"), MODES)
def test_predictions_match(cpu, gpu, n_rows, dtype, mode, n_outputs):
    compare_predictions(cpu, gpu, n_rows, dtype, mode, n_outputs)


@pytest.mark.gpu
@pytest.mark.parametrize(("mode", "n_outputs"), MODES)
def test_large_predictions_match(cpu, real_gpu, mode, n_outputs):
    compare_predictions(cpu, CudaBackend(0), 1_000_003, np.float32, mode, n_outputs)


@pytest.mark.parametrize("most_bins", [255, 700])
def test_routes_and_scores_match(cpu, gpu, most_bins):
    rng = np.random.default_rng(0)
    host, _ = make_table(rng, 300, most_bins)
    bins = upload_bins(gpu, host)
    tree = make_trees(rng, host, 1)
    trees = make_trees(rng, host, 6)
    assert_array_equal(gpu.read(gpu.route(bins, tree)), cpu.route(host, tree))
    expected = rng.normal(size=(300, 3))
    scores = gpu.upload(expected)
    gpu.add_scores(bins, trees, scores)
    cpu.add_scores(host, trees, expected)
    assert_array_equal(gpu.read(scores), expected)


# The fast path for float32 rows

LAYOUTS = {
    "by row": lambda backend, values: backend.upload(values),
    "by column": lambda backend, values: backend.upload(values.T).T,
    "strided": lambda backend, values: backend.upload(np.repeat(values[::-1], 2, 1))[::-1, ::2],
}
SUM = PredictMode(SUM_NUMBERS, np.zeros(1), np.empty(0))


@pytest.fixture
def launched(monkeypatch):
    """The names of the kernels that have been asked for."""
    names = []
    kernel = Gpu.kernel

    def recorded(gpu, file, name, **defines):
        names.append(name)
        return kernel(gpu, file, name, **defines)

    monkeypatch.setattr(Gpu, "kernel", recorded)
    return names


def make_stumps(features, thresholds, missing_left):
    """Tree t is one split, whose leaves hold 0 and 1."""
    n_trees = len(thresholds)
    nodes = np.zeros((n_trees, 3), TREE_NODE)
    nodes["number"][:, 0] = thresholds
    nodes["number"][:, 2] = 1
    nodes["child"] = 1, 0, 1
    nodes["test"] = IS_LEAF
    nodes["test"][:, 0] = features << INDEX_SHIFT | missing_left
    return Trees(
        np.arange(n_trees + 1)[:, None] * [3, 2, 0, 0],
        nodes.reshape(-1),
        np.ones(2 * n_trees),
        np.ones(2 * n_trees, np.uint32),
        np.empty(0, np.uint32),
        np.empty((0, 0)),
    )


def check_stumps(gpu, values, features, thresholds, layout="by row"):
    """Give each stump an output of its own, and compare that with NumPy's float64 comparison."""
    missing_left = np.arange(len(thresholds)) % 2
    predictor = gpu.predictor(make_stumps(features, thresholds, missing_left))
    predict_mode = SUM._replace(initial=np.zeros(len(thresholds)))
    actual = gpu.read(predictor(LAYOUTS[layout](gpu, values), predict_mode))
    x = values[:, features].astype(np.float64)
    assert_array_equal(actual, np.where(np.isnan(x), 1 - missing_left, x > thresholds))


def test_packed_thresholds_divide_every_kind_of_float32_exactly(gpu, launched):
    limits = np.finfo(np.float32)
    tiny = limits.smallest_subnormal
    sizes = [0, tiny, 2 * tiny, limits.smallest_normal, 0.1, 1, 16777216, limits.max, np.inf]
    centres = np.float32([*sizes, *np.negative(sizes)])
    with np.errstate(over="ignore"):
        neighbours = [np.nextafter(centres, np.float32(end)) for end in (-np.inf, np.inf)]
        values = np.concatenate([centres, *neighbours, np.float32([np.nan, -np.nan])])
        exact = centres.astype(np.float64)
        near = [np.nextafter(exact, end) for end in (-np.inf, np.inf)]
    thresholds = np.concatenate([exact, *near, 1.5 * exact, [1e-60, -1e-60, 1e300, -1e300]])
    check_stumps(gpu, np.tile(values, 3)[:, None], np.zeros(len(thresholds), int), thresholds)
    assert "sum_packed_leaves" in launched


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        ((128, 8), "sum_packed_leaves"),
        ((301, 29), "sum_packed_leaves"),
        ((130, 128), "sum_packed_leaves"),
        ((130, 129), "sum_leaves"),
        ((127, 8), "sum_leaves"),
    ],
)
def test_every_column_of_every_layout_is_read(gpu, launched, shape, kernel, layout):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape).astype(np.float32)
    values[rng.random(shape) < 0.1] = np.nan
    check_stumps(gpu, values, np.arange(shape[1]), rng.normal(size=shape[1]) / 4, layout)
    assert launched[-1] == kernel


def test_trees_are_packed_once_and_only_for_float32(cpu, gpu, launched):
    rng = np.random.default_rng(0)
    bins, values = make_table(rng, 200)
    trees = make_trees(rng, bins, 3)
    predictor = gpu.predictor(trees)
    for dtype in (np.float64, np.float32, np.float32):
        rows = np.ascontiguousarray(values, dtype)
        actual = gpu.read(predictor(gpu.upload(rows), SUM))
        assert_array_equal(actual, cpu.predictor(trees)(rows, SUM))
    assert launched == ["sum_leaves", "pack_nodes", "sum_packed_leaves", "sum_packed_leaves"]


def test_with_no_memory_for_packed_nodes_the_general_kernel_predicts(gpu, launched, monkeypatch):
    empty = Gpu.empty

    def all_but_nodes(device, shape, dtype):
        if dtype == np.uint64:
            raise MemoryError
        return empty(device, shape, dtype)

    monkeypatch.setattr(Gpu, "empty", all_but_nodes)
    values = np.linspace(-1, 1, 200, dtype=np.float32)[:, None]
    check_stumps(gpu, values, np.zeros(2, int), np.array([0.0, 0.5]))
    assert launched == ["sum_leaves"]
