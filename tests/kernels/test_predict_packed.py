"""Large batches go down packed trees, and must end where a plain walk does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.kernels.cpu.predict.packed import pack
from tests.samples import quick, untidy

LARGEST = float(np.finfo(np.float32).max)


def leaves_by_hand(tree, X):
    at = np.zeros(len(X), int)
    while (walking := tree.children_left[at] >= 0).any():
        x = X[np.arange(len(X)), np.maximum(tree.feature[at], 0)].astype(np.float64)
        left = np.where(np.isnan(x), tree.missing_go_to_left[at], x <= tree.threshold[at])
        at = np.where(walking, np.where(left, tree.children_left[at], tree.children_right[at]), at)
    return at


def assert_packed_trees_find_the_same_leaves(forest, X):
    assert len(pack(forest._model.trees, X, 1).nodes)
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


def test_a_tree_deeper_than_the_steps_that_are_counted():
    X = np.arange(400, dtype=np.float32)[:, None]
    forest = gputree.RandomForestClassifier(1, bootstrap=False, max_bins=400)
    assert forest.fit(X, np.arange(400) % 2).estimators_[0].get_depth() > 300
    assert_packed_trees_find_the_same_leaves(forest, X.repeat(3, 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["RandomForestClassifier", "HistGradientBoostingClassifier"])
def test_a_large_batch_with_categories_and_missing_values_equals_its_small_parts(name, dtype):
    X, y = untidy(3000, 3)
    X[:, 4] = np.arange(3000) % 70
    X = np.hstack([X, np.zeros((3000, 9))]).astype(dtype)
    model = quick(name, categorical_features=[1, 3, 4]).fit(X[:2000], y[:2000])
    X[::7, 4] = 99  # a category that training never saw
    parts = [model.predict_proba(X[first : first + 100]) for first in range(0, 3000, 100)]
    assert_array_equal(model.predict_proba(X), np.concatenate(parts))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros_of_either_sign_and_the_smallest_numbers(dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    rng = np.random.default_rng(0)
    X = rng.choice([-1, 1], (200, 3)) * np.array([1, 1e-60, 2 * tiny]) - [0, 1e-61, 0]
    forest = gputree.RandomForestRegressor(3, random_state=0).fit(X, rng.normal(size=200))
    rows = rng.choice(np.array([-1, -tiny, -0.0, 0.0, tiny, 1], dtype), (500, 3))
    assert_packed_trees_find_the_same_leaves(forest, rows)


@pytest.mark.parametrize("offset", [0, 1e-9])
def test_large_trees_on_float64_values_that_float32_holds_or_would_round(offset):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 100, (4000, 3)).astype(np.float64)
    forest = gputree.RandomForestRegressor(2, random_state=0).fit(X, rng.normal(size=4000))
    assert forest.estimators_[0].tree_.node_count > 4000
    rows = X + 0.5 + offset  # on a threshold, or just above it
    rows[0, 0] = np.nan
    assert_packed_trees_find_the_same_leaves(forest, rows)
