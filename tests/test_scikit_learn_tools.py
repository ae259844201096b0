"""scikit-learn's pipelines, searches and inspection, on a table with text and missing values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gputree as gt

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": rng.integers(0, 10, 300).astype(float),
        "colour": rng.choice(["blue", "red"], 300),
        "noise": np.where(rng.random(300) < 0.2, np.nan, rng.random(300)),
    }
)
BOTH = (X["size"] > 4) & (X["colour"] == "red")
MODELS = [
    gt.DecisionTreeClassifier(),
    gt.DecisionTreeRegressor(),
    gt.ID3Classifier(),
    gt.C45Classifier(),
    gt.RandomForestClassifier(5, max_features=None),
    gt.ExtraTreesRegressor(5),
    gt.BaggingClassifier(gt.DecisionTreeClassifier(), 3),
    gt.AdaBoostRegressor(gt.DecisionTreeRegressor(), n_estimators=3),
    gt.HistGradientBoostingClassifier(max_iter=10, learning_rate=0.5),
    gt.HistGradientBoostingRegressor(max_iter=10, learning_rate=0.5),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param).set_params(random_state=0)


@pytest.fixture
def y(model):
    return np.where(BOTH, "yes", "no") if is_classifier(model) else BOTH.to_numpy(float)


def test_a_search_over_a_pipeline_finds_the_depth_that_is_needed(model, y):
    scale = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    pipeline = make_pipeline(scale.set_output(transform="pandas"), model)
    [depth] = [name for name in pipeline.get_params() if name.endswith("max_depth")]
    search = GridSearchCV(pipeline, {depth: [1, 8]}, cv=2, error_score="raise").fit(X, y)
    shallow, deep = search.cv_results_["mean_test_score"]
    assert deep >= shallow
    assert search.score(X, y) > 0.99


def test_permutation_importance_finds_the_columns_that_matter(model, y):
    found = permutation_importance(model.fit(X, y), X, y, n_repeats=2, random_state=0)
    size, colour, noise = found.importances_mean
    assert min(size, colour) > 0.15
    assert abs(noise) < 0.02


def test_partial_dependence_recovers_the_target(model, y):
    found = partial_dependence(
        model.fit(X, y), X, ["size", "colour"], categorical_features=["colour"]
    )
    sizes, colours = found["grid_values"]
    assert found["average"][0] == pytest.approx(
        np.outer(sizes > 4, colours == "red") * 1.0, abs=0.05
    )
