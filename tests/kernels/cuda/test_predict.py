"""Prediction and routing, on random trees with every kind of node."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree.kernels.cuda.backend import CudaBackend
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
QUERIES = [(SUM_NUMBERS, 1), (SUM_NUMBERS, 3), (SUM_FRACTIONS, 3), (SUM_VOTES, 3), (FIND_LEAVES, 0)]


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
@pytest.mark.parametrize(("mode", "n_outputs"), QUERIES)
def test_predictions_match(cpu, gpu, n_rows, dtype, mode, n_outputs):
    compare_predictions(cpu, gpu, n_rows, dtype, mode, n_outputs)


@pytest.mark.gpu
@pytest.mark.parametrize(("mode", "n_outputs"), QUERIES)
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
