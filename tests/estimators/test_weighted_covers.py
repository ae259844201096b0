"""A boosted model's SHAP values average over its training rows by their weights."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gputree
from gputree import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from gputree.export import to_shap
from tests.samples import numbers

WEIGHTS = np.random.default_rng(0).integers(0, 5, 300)
FEW = {"max_iter": 5, "max_leaf_nodes": 5, "min_samples_leaf": 1, "learning_rate": 0.5}


@pytest.mark.parametrize("n_rows", [100, 40_000])
def test_the_expected_value_is_the_weighted_mean(n_rows):
    y = np.arange(n_rows) % 2 * 10.0
    model = HistGradientBoostingRegressor(**FEW, early_stopping=False)
    assert model.fit(y[:, None], y, 1 + 0.8 * y).expected_value_ == pytest.approx(9)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (HistGradientBoostingRegressor("absolute_error", **FEW), 0),
        (HistGradientBoostingClassifier(**FEW), 2),
        (HistGradientBoostingClassifier(**FEW, class_weight={0: 1, 1: 9, 2: 3}), 3),
        (gputree.AutoBoostingClassifier(max_iter=40, subsample=1.0), 2),
        (gputree.AdaBoostClassifier(n_estimators=5), 2),
    ],
)
def test_it_is_under_any_loss_and_class_weights(model, n_classes, tmp_path):
    X, y = numbers(300, n_classes)
    model.fit(X, y, WEIGHTS).save(tmp_path / "model")
    factors = getattr(model, "class_weight", None) or {}
    weights = WEIGHTS * [factors.get(label, 1) for label in y]
    for own in gputree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        outputs = getattr(own, "decision_function", own.predict)(X)
        assert_allclose(own.expected_value_, np.average(outputs, 0, weights))
        assert_allclose(own.shap_values(X).sum(axis=1) + own.expected_value_, outputs)


def test_a_weight_counts_as_that_many_rows():
    X, y = numbers(300, 2, n_values=8)
    model = HistGradientBoostingClassifier(**FEW)
    repeated = model.fit(X.repeat(WEIGHTS, 0), y.repeat(WEIGHTS)).shap_values(X)
    for table in X, csr_array(X):
        assert_allclose(model.fit(table, y, WEIGHTS).shap_values(X), repeated, atol=1e-6)


def test_truncated_and_continued_models_keep_their_covers():
    X, y = numbers(300)
    whole = HistGradientBoostingRegressor(**FEW).fit(X, y, WEIGHTS)
    warm = HistGradientBoostingRegressor(**FEW | {"max_iter": 2}, warm_start=True)
    assert_array_equal(warm.fit(X, y, WEIGHTS).shap_values(X), whole.truncate(2).shap_values(X))
    warm.set_params(max_iter=5).fit(X, y, WEIGHTS)
    assert_array_equal(warm.shap_values(X), whole.shap_values(X))


@pytest.mark.parametrize("marker", [None, -999])
def test_the_export_has_the_same_covers(marker):
    shap = pytest.importorskip("shap")
    X, y = numbers(300, 2)
    model = HistGradientBoostingClassifier(**FEW, class_weight={1: 9}, missing_values=marker)
    X[::7, 0] = -999
    model.fit(X, y, WEIGHTS)
    assert_allclose(
        shap.TreeExplainer(to_shap(model)).shap_values(X), model.shap_values(X), 0, 1e-9
    )


def test_cuda_gives_the_same_covers(cuda):
    X, y = numbers(300, 2)
    fits = [
        HistGradientBoostingClassifier(**FEW, device=d).fit(X, y, WEIGHTS) for d in ("cpu", "cuda")
    ]
    assert fits[0].expected_value_ == fits[1].expected_value_


def test_adaboost_counts_the_class_weights_of_its_tree():
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = (X.sum(axis=1) > 0).astype(int)
    tree = gputree.DecisionTreeClassifier(max_depth=2, class_weight={0: 1, 1: 8})
    model = gputree.AdaBoostClassifier(tree, n_estimators=3, random_state=0).fit(X, y)
    expected = np.average(model.decision_function(X), weights=1 + 7 * y)
    np.testing.assert_allclose(model.expected_value_, expected)
