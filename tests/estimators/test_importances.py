"""Importances by gain, and the leaves of boosted trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from gputree.model.tree import Tree
from tests.samples import numbers, quick


@pytest.mark.parametrize("n_classes", [0, 2])
def test_they_are_lightgbms_total_gain(n_classes):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = numbers(500, n_classes, n_values=10)
    task = "Classifier" if n_classes else "Regressor"
    # LightGBM estimates a leaf's rows from its hessians, so only that limit gives the same trees.
    ours = quick("HistGradientBoosting" + task, max_iter=10, max_leaf_nodes=6, min_samples_leaf=1)
    ours.set_params(min_child_weight=4.9).fit(X, y)
    peer = getattr(lightgbm, "LGBM" + task)(n_estimators=10, num_leaves=6, min_child_samples=1)
    peer.set_params(min_child_weight=4.9, importance_type="gain", n_jobs=1, verbose=-1)
    gains = peer.fit(X, y).feature_importances_
    assert_allclose(ours.feature_importances_, gains / gains.sum(), atol=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_target_does_not_matter(unit):
    X, y = numbers()
    model = quick("HistGradientBoostingRegressor")
    expected = model.fit(X, y).feature_importances_
    assert_allclose(model.fit(X, y * unit).feature_importances_, expected, atol=1e-6)


def test_a_booster_without_splits_has_zeros():
    model = gputree.HistGradientBoostingRegressor(max_iter=2).fit([[1, 2], [3, 4]], [1, 2])
    assert_array_equal(model.feature_importances_, [0, 0])


def test_the_values_of_the_leaves_from_apply_add_up_to_the_raw_scores():
    X, y = numbers(n_classes=3)
    model = quick("HistGradientBoostingClassifier").fit(X, y)
    leaves = model.apply(X)
    assert leaves.shape == (len(X), 9)
    scores = np.tile(model._model.baseline, (len(X), 1))
    for t in range(9):
        scores[:, t % 3] += Tree(model._model.take(t, t + 1)).value[leaves[:, t], 0, 0]
    assert_allclose(scores, model.decision_function(X))
