"""Large batches go down packed trees, and must end where a plain walk does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor

import gputree
from gputree.kernels.cpu.predict import predictor
from gputree.kernels.cpu.predict.prepared import PreparedTrees
from gputree.kernels.fast_paths import FastPath, turned_off
from tests.samples import untidy

LARGEST = float(np.finfo(np.float32).max)


@pytest.fixture(autouse=True)
def prepared_at_once(monkeypatch):
    monkeypatch.setattr(predictor, "_VISITS_TO_PREPARE", 0)
    monkeypatch.setattr(predictor, "_ROWS_TO_PREPARE", 0)
    monkeypatch.setattr(predictor, "_KEYS_PER_STEP", 100)


def leaves_by_hand(tree, X):
    at = np.zeros(len(X), int)
    while (walking := tree.children_left[at] >= 0).any():
        x = X[np.arange(len(X)), np.maximum(tree.feature[at], 0)].astype(np.float64)
        left = np.where(np.isnan(x), tree.missing_go_to_left[at], x <= tree.threshold[at])
        at = np.where(walking, np.where(left, tree.children_left[at], tree.children_right[at]), at)
    return at


def assert_packed_trees_find_the_same_leaves(forest, X):
    expected = [leaves_by_hand(member.tree_, X) for member in forest.estimators_]
    assert_array_equal(forest.apply(X).T, expected)


@pytest.mark.parametrize("n_features", [1, 4, 33])
@pytest.mark.parametrize("max_depth", [1, 7, None])
def test_values_beside_a_threshold_that_float32_cannot_hold(n_features, max_depth):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, n_features)), rng.normal(size=300)
    X[:4] = np.array([-1e300, -1e39, 1e39, 1e300])[:, None]
    forest = gputree.RandomForestRegressor(3, max_depth=max_depth, max_bins=300, random_state=0)
    thresholds = np.concatenate([member.tree_.threshold for member in forest.fit(X, y).estimators_])
    near = np.float32(thresholds.clip(-1e38, 1e38))
    beside = [np.nextafter(near, np.float32(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([near, *beside, np.float32([-LARGEST, LARGEST])])
    rows = rng.choice(values, (9001, n_features))
    assert_packed_trees_find_the_same_leaves(forest, rows)
    rows[-1, 0] = np.nan
    assert_packed_trees_find_the_same_leaves(forest, np.asfortranarray(rows))


def test_a_tree_with_more_crowded_splits_than_a_top_can_hold():
    X = np.arange(400, dtype=np.float32)[:, None]
    forest = gputree.RandomForestClassifier(1, bootstrap=False, max_bins=400)
    assert forest.fit(X, np.arange(400) % 2).estimators_[0].get_depth() > 300
    assert_packed_trees_find_the_same_leaves(forest, X.repeat(3, 0))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        gputree.RandomForestClassifier(20, max_bins=400),
        gputree.RandomForestClassifier(20, max_depth=3),
        gputree.AdaBoostClassifier(n_estimators=20),
        gputree.HistGradientBoostingClassifier(max_iter=20, max_leaf_nodes=200, min_samples_leaf=2),
    ],
)
def test_a_large_batch_with_categories_and_missing_values_equals_a_walk(model, n_classes):
    X, y = untidy(3000, n_classes)
    X[:, 4] = np.arange(3000) % 300
    X = np.hstack([np.zeros((3000, 2)), X])
    model.set_params(categorical_features=[3, 5, 6], device="cpu").fit(X[:2000], y[:2000])
    X[::7, 6] = 999  # a category that training never saw
    with turned_off(FastPath.PACKED_TREES), turned_off(FastPath.SWEEP):
        expected = model.predict_proba(X)
    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.predict_proba(X[:40]), expected[:40])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_of_either_sign_and_the_smallest_numbers(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 1], (200, 3)) * np.array([1, 1e-60, 2 * tiny]) - [0, 1e-61, 0]
    forest = gputree.RandomForestRegressor(3, random_state=0).fit(X, rng.normal(size=200))
    rows = rng.choice(np.array([-1, -tiny, -0.0, 0.0, tiny, 1], dtype), (500, 3))
    assert_packed_trees_find_the_same_leaves(forest, rows)


def test_more_thresholds_than_a_hash_table_holds_or_two_bytes_can_number():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 1))
    peer = ExtraTreesRegressor(4, random_state=0).fit(X, rng.normal(size=20_000))
    forest = gputree.import_model(peer)
    rows = rng.normal(size=(12_000, 1)).astype(np.float32)
    np.testing.assert_allclose(forest.predict(rows), peer.predict(rows), rtol=1e-12, atol=1e-14)
    assert len(PreparedTrees(forest._model.trees, 1)._thresholds.values) > 1 << 16
