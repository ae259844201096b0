"""A sparse matrix gives the bins, the model and the predictions of the same table made dense."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import gputree
from gputree.data.binning import binner
from gputree.data.tables.kinds import _SparseMatrix
from tests.samples import quick


def table(n_rows=2500, n_classes=0):
    """About 1.5% is stored: signed numbers, flags, small counts, and some missing values."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 150))
    X[:, ::3] = 1
    X[:, 1::3] = np.abs(X[:, 1::3] * 2).round()
    X *= rng.random(X.shape) < 0.012
    X[:, 2] = rng.normal(size=n_rows) * (rng.random(n_rows) < 0.5)
    signal = X @ rng.normal(size=150) + rng.normal(0, 0.3, n_rows)
    X[:, 4:6][rng.random((n_rows, 2)) < 0.02] = np.nan
    return X, np.argsort(np.argsort(signal)) * n_classes // n_rows if n_classes else signal


MODELS = [
    ("RandomForestClassifier", 2, {}),
    ("RandomForestClassifier", 4, {"criterion": "entropy", "min_samples_leaf": 3}),
    ("RandomForestRegressor", 0, {"max_features": 0.1}),
    ("ExtraTreesClassifier", 2, {}),
    ("BaggingRegressor", 0, {"max_features": 0.5}),
    ("DecisionTreeClassifier", 3, {"max_depth": 12}),
    ("HistGradientBoostingClassifier", 3, {"max_iter": 4, "min_samples_leaf": 5}),
    ("HistGradientBoostingRegressor", 0, {"max_iter": 10, "early_stopping": True}),
]


@pytest.mark.parametrize("form", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize(("name", "n_classes", "options"), MODELS)
def test_the_cpu_never_makes_it_dense(monkeypatch, form, name, n_classes, options):
    X, y = table(n_classes=n_classes)
    dense = quick(name, device="cpu", **options).fit(X, y)
    monkeypatch.delattr("gputree.data.training_data.dense_bins")
    monkeypatch.setattr(_SparseMatrix, "reader", None)
    sparse = quick(name, device="cpu", **options).fit(form(X), y)
    assert sparse.fingerprint_ == dense.fingerprint_
    method = "predict_proba" if n_classes else "predict"
    for rows in (X, X[:100]):
        assert_array_equal(getattr(sparse, method)(form(rows)), getattr(dense, method)(rows))


@pytest.mark.parametrize("n_rows", [1, 63, 64, 65, 200])
@pytest.mark.parametrize("share", [0.0, 0.1, 1.0])
def test_rows_reach_the_same_leaves_however_many_values_are_stored(n_rows, share):
    rng = np.random.default_rng(1)
    X = rng.choice([-2, -1, 0, 1, 2, np.nan], (400, 8))
    forest = quick("RandomForestRegressor", device="cpu").fit(X, rng.normal(size=400))
    stored = np.nonzero(rng.random((n_rows, 8)) < share)  # Some of these are stored zeros.
    matrix = scipy.sparse.csr_array((X[stored], stored), (n_rows, 8))
    assert_array_equal(forest.apply(matrix), forest.apply(matrix.toarray()))


@pytest.mark.parametrize(
    "options",
    [
        {"categorical_features": [1, 4]},
        {"missing_values": 0},
        {"missing_values": 1},
        {"max_leaf_nodes": 9},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["RandomForestRegressor", "HistGradientBoostingRegressor"])
def test_categories_markers_and_rows_of_no_weight(name, options):
    X, y = table()
    weights = np.arange(len(y)) % 4
    dense = quick(name, **options).fit(X, y, weights)
    sparse = quick(name, **options).fit(scipy.sparse.csr_array(X), y, weights)
    assert sparse.fingerprint_ == dense.fingerprint_
    assert_array_equal(sparse.predict(scipy.sparse.csr_array(X)), dense.predict(X))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "HistGradientBoostingClassifier"])
def test_cuda_gives_the_same_model(cuda, name):
    X, y = table(500, 2)
    on_gpu = quick(name, device="cuda", max_depth=4).fit(scipy.sparse.csr_array(X[:, :20]), y)
    assert (
        on_gpu.fingerprint_ == quick(name, device="cpu", max_depth=4).fit(X[:, :20], y).fingerprint_
    )


@pytest.mark.parametrize("max_bins", [4, 40])
def test_the_edges_beyond_the_sample_and_a_saved_dataset(monkeypatch, tmp_path, max_bins):
    monkeypatch.setattr(binner, "_SAMPLE_ROWS", 200)
    X, y = table()
    X[:, 7] = np.arange(len(y)) != 1234  # Its one zero is outside the sample.
    gputree.Dataset(X, y, max_bins=max_bins).save(tmp_path / "dense")
    data = gputree.Dataset(scipy.sparse.csr_array(X), y, max_bins=max_bins)
    pickle.loads(pickle.dumps(data)).save(tmp_path / "sparse")
    assert (tmp_path / "sparse").read_bytes() == (tmp_path / "dense").read_bytes()


def test_entries_that_are_stored_twice_are_added():
    X = scipy.sparse.csr_array(([1.0, 2.0, 2.5], [0, 0, 0], [0, 2, 3, 3]), (3, 1))
    tree = gputree.DecisionTreeRegressor().fit(X, [3, 2, 1])
    assert tree.predict([[3.0], [2.5], [0.0]]).tolist() == [3, 2, 1]
    assert X.nnz == 3
