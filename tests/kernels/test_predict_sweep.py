"""Many small trees are swept, and must give the sums that a plain walk gives."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import gputree
from gputree.kernels.chunks import Chunk
from gputree.kernels.cpu.predict.prepared import PreparedTrees
from gputree.kernels.fast_paths import FastPath, turned_off


def assert_a_sweep_equals_a_walk(model, X):
    with turned_off(FastPath.SWEEP), turned_off(FastPath.PACKED_TREES):
        expected = model.predict(X)
    prepared = PreparedTrees(model._model.trees, 2)
    sums = np.tile(model._model.baseline, (X.shape[0], 1))
    if scipy.sparse.issparse(X):
        prepared.sweep_sparse(X, sums)
    else:
        prepared.sweep(Chunk(X), sums)
    assert_array_equal(sums.reshape(expected.shape), expected)
    assert_array_equal(model.predict(X), expected)


def booster(**options):
    return gputree.HistGradientBoostingRegressor(
        max_iter=21, min_samples_leaf=1, early_stopping=False, device="cpu", **options
    )


@pytest.mark.parametrize("max_bins", [3, 255, 256, 900])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thresholds_on_several_pages_with_missing_and_infinite_values(max_bins, dtype):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=1801), np.zeros(1801), rng.integers(2, size=1801)])
    X[rng.random(X.shape) < 0.1] = np.nan
    model = booster(max_bins=max_bins, max_leaf_nodes=128).fit(X, rng.normal(size=1801))
    X[:20, 0] = np.tile([np.inf, -np.inf], 10)
    assert_a_sweep_equals_a_walk(model, X.astype(dtype))
    assert_a_sweep_equals_a_walk(model, scipy.sparse.csr_array(X.astype(dtype)))


@pytest.mark.parametrize("categorical", [[0, 2], [0, 1, 2]])
def test_sets_of_few_and_of_many_categories(categorical):
    rng = np.random.default_rng(0)
    codes = rng.integers([5, 32, 300], size=(2500, 3))
    y = rng.normal(size=(300, 3))[codes, range(3)].sum(axis=1)
    X = np.where(rng.random(codes.shape) < 0.05, np.nan, codes)
    model = booster(categorical_features=categorical, max_bins=400).fit(X, y)
    known = model._model.schema.categories
    assert all(known[j].codes == known[j].values for j in categorical)
    assert_a_sweep_equals_a_walk(model, X)


def test_each_output_gets_its_own_trees_from_dense_and_sparse_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 6)) * (rng.random((700, 6)) < 0.3)
    model = booster().fit(X, np.column_stack([X[:, 0], np.ones(700), X[:, 3] * X[:, 4]]))
    assert_a_sweep_equals_a_walk(model, X)
    assert_a_sweep_equals_a_walk(model, scipy.sparse.csr_array(X))
