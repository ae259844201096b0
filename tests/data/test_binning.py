"""Bins, as seen in the table that a Dataset keeps and in the trees that grow from it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputree import Dataset, DecisionTreeClassifier, DecisionTreeRegressor
from gputree.kernels import devices
from tests.samples import quick, untidy


def binned(column, max_bins=255):
    data = Dataset(np.asarray(column)[:, None], np.zeros(len(column)), max_bins=max_bins)
    bins = data._binned.bins(devices.cpu())
    assert_array_equal(bins.by_row[:, 0], bins.by_column[0])
    return bins.by_column[0]


@pytest.mark.parametrize(
    ("n_values", "dtype"), [(2, np.uint8), (255, np.uint8), (256, np.uint16), (65_535, np.uint16)]
)
def test_few_enough_values_get_a_bin_each_and_missing_the_next(n_values, dtype):
    rng = np.random.default_rng(0)
    x = rng.permutation(np.append(np.repeat(rng.normal(size=n_values), 2), np.nan))
    bins = binned(x, n_values)
    assert bins.dtype == dtype
    assert_array_equal(bins, np.unique(x, return_inverse=True)[1])


@pytest.mark.parametrize("max_bins", [2, 10, 255, 1000])
def test_many_values_are_shared_equally_and_in_order(max_bins):
    x = np.random.default_rng(0).random(20_000) ** 3
    bins = binned(x, max_bins)
    assert (np.diff(bins[np.argsort(x)].astype(int)) >= 0).all()
    assert np.abs(np.bincount(bins) - 20_000 / max_bins).max() <= 1


@pytest.mark.parametrize("seed", range(30))
def test_lumpy_columns_stay_in_order_and_within_max_bins(seed):
    rng = np.random.default_rng(seed)
    max_bins = int(rng.integers(2, 40))
    values = np.sort(rng.standard_cauchy(60))
    x = np.repeat(values, np.ceil(rng.pareto(0.7, 60)).clip(1, 2000).astype(int))
    bins = binned(x, max_bins).astype(int)
    assert set(np.diff(bins)) == {0, 1}
    assert bins[0] == 0
    assert max_bins // 2 <= bins[-1] < max_bins


def test_a_rare_flag_and_a_far_tail_that_a_sample_would_miss_keep_their_bins():
    n_rows = 1_000_000
    flag = np.zeros(n_rows)
    tail = np.random.default_rng(0).random(n_rows)
    flag[[5, 77_777, 999_999]] = [1, 2, 3]
    tail[123_456] = 1e6
    assert_array_equal(binned(flag), flag)
    bins = binned(tail)
    assert np.count_nonzero(bins == bins[123_456]) == 1


def test_chunks_change_no_edge(monkeypatch):
    X, y = untidy(3000)
    monkeypatch.setattr("gputree.data.binning.binner._SAMPLE_ROWS", 500)
    model = quick("DecisionTreeRegressor", max_bins=40, categorical_features=[1])
    expected = model.fit(X, y).fingerprint_
    monkeypatch.setattr("gputree.kernels.cpu.backend.CpuBackend.chunk_bytes", 4000)
    assert model.fit(X, y).fingerprint_ == expected


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_raw_training_rows_reach_the_leaves_that_their_bins_did(splitter):
    X, y = untidy(3000)
    model = DecisionTreeRegressor(splitter=splitter, max_bins=7, categorical_features=[1, 3])
    tree = model.fit(X, y).tree_
    assert_array_equal(np.bincount(model.apply(X)), tree.n_node_samples * tree.is_leaf)


def test_the_rarest_categories_share_a_bin():
    x = np.repeat(list("abcde"), [2, 9, 1, 8, 7]).astype(object)
    tree = DecisionTreeClassifier(max_bins=4).fit(x[:, None], x)
    assert tree.predict(np.array(list("abcde"), object)[:, None]).tolist() == list("abade")
