import numpy as np
import pytest
from numpy.testing import assert_allclose

import gputree
from gputree.export import to_shap

shap = pytest.importorskip("shap")


def test_values_add_up_to_the_prediction(numeric_case):
    model = numeric_case.model
    X = numeric_case.X[:100]
    expected = numeric_case.expected[:100]
    if hasattr(model, "decision_function"):
        expected = model.decision_function(X)
    elif getattr(model, "loss", None) in ("poisson", "gamma", "tweedie"):
        expected = np.log(expected)
    explainer = shap.TreeExplainer(to_shap(model))
    assert_allclose(explainer.shap_values(X).sum(1) + explainer.expected_value, expected, atol=1e-9)


@pytest.mark.parametrize("task", ["labels", "probabilities", "quantiles"])
def test_a_booster_is_explained_by_its_raw_scores(task):
    X = np.random.default_rng(0).normal(size=(80, 2))
    model, y = {
        "labels": (gputree.HistGradientBoostingClassifier(), X > 0),
        "probabilities": (gputree.HistGradientBoostingRegressor("cross_entropy"), X[:, 0] % 1),
        "quantiles": (
            gputree.HistGradientBoostingRegressor("quantile", quantile=[0.4, 0.5]),
            X[:, 0],
        ),
    }[task]
    explainer = shap.TreeExplainer(to_shap(model.set_params(max_iter=3).fit(X, y)))
    assert_allclose(explainer.shap_values(X), model.shap_values(X), atol=1e-9)
    assert_allclose(explainer.expected_value, model.expected_value_, atol=1e-9)


def test_an_additive_target_gives_each_feature_its_own_term():
    X = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1)], float)
    weights = np.where(X[:, 0] == 1, 3, 1)
    model = gputree.DecisionTreeRegressor().fit(X, X @ [8, 2, 0], sample_weight=weights)
    values = shap.TreeExplainer(to_shap(model)).shap_values(X)
    assert_allclose(values, (X - [0.75, 0.5, 0.5]) * [8, 2, 0], atol=1e-12)


def test_a_boosted_classifier_can_be_explained_in_probabilities():
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = gputree.HistGradientBoostingClassifier(max_iter=5).fit(X, X.sum(1) > 0.5)
    explainer = shap.TreeExplainer(to_shap(model), X, model_output="probability")
    explained = explainer.shap_values(X).sum(1) + explainer.expected_value
    assert_allclose(explained, model.predict_proba(X)[:, 1], atol=1e-6)


def test_categories_are_refused():
    with pytest.raises(ValueError, match="'feature_1' is categorical"):
        to_shap(gputree.DecisionTreeClassifier().fit([[1, "a"], [2, "b"]], [0, 1]))
