"""Giving every class the same weight, and what that does to the out-of-bag rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gputree
from gputree import balanced_weights
from tests.samples import KINDS, quick

RARE_X = np.random.default_rng(0).normal(size=(1000, 2))
RARE_Y = np.arange(1000) < 20


def test_rows_that_class_weight_always_draws_are_explained():
    forest = quick("RandomForestClassifier", n_estimators=30, max_depth=2, oob_score=True)
    with pytest.warns(
        UserWarning, match="20 rows.*class_weight.*25 times.*balanced_subsample"
    ) as got:
        forest.set_params(class_weight="balanced").fit(RARE_X, RARE_Y)
    assert "More trees" not in str(got[0].message)
    forest.set_params(class_weight="balanced_subsample").fit(RARE_X, RARE_Y)
    assert not np.isnan(forest.oob_decision_function_).any()


@pytest.mark.parametrize(("max_samples", "advice"), [(None, "More trees"), (6.0, "max_samples")])
def test_other_rows_that_every_tree_drew_get_other_advice(max_samples, advice):
    forest = quick("RandomForestClassifier", max_depth=2, oob_score=True, max_samples=max_samples)
    with pytest.warns(UserWarning, match=advice):
        forest.fit(RARE_X, RARE_Y)


def test_balanced_weights_give_each_class_an_equal_share_of_the_total():
    y = np.array(["a", "a", "b", "b", "b", "c", "absent"])
    weights = np.array([1, 3, 50, -10, 0, 16, 0.0])
    balanced = balanced_weights(y, weights)
    assert_allclose(balanced, [5, 15, 25, -5, 0, 20, 0])
    assert weights[0] == 1
    assert_allclose(balanced_weights([0, 1, 1, 1]), [2, 2 / 3, 2 / 3, 2 / 3])
    with pytest.raises(ValueError, match="class 'no' add up to -1"):
        balanced_weights(["yes", "no"], [5, -1])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "AdaBoost"] + ["ID3", "C45"])
def test_with_balanced_weights_a_classifier_has_no_favourite_class(kind):
    weights = np.where(RARE_Y, 0.01, 3.0) * (1 + np.arange(1000) % 2)
    model = getattr(gputree, kind + "Classifier")()
    if "bootstrap" in model.get_params():
        model.set_params(bootstrap=False, n_estimators=2)
    model.fit(np.zeros((1000, 1)), RARE_Y, balanced_weights(RARE_Y, weights))
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]], atol=1e-6)
