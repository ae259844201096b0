"""An imported model of scikit-learn predicts what scikit-learn does, or is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import ensemble
from sklearn.linear_model import LinearRegression

import gputree
from tests.importing.peers import frame, imported, numbers, target, with_surprises

pytest.importorskip("treelite")

X, NEW = frame(), with_surprises(frame(seed=5))
LABELS = np.array(["low", "mid", "high"])
TARGETS = {
    "numbers": target(X),
    "two numbers": np.c_[target(X), target(X, 5)],
    "one class": np.full(len(X), "only"),
    "two classes": LABELS[target(X, 2)],
    "three classes": LABELS[target(X, 3)],
    "two labels": np.c_[target(X, 2), target(X, 3)],
}


def fitted(family, task, X, **parameters):
    kind = getattr(ensemble, family + ("Regressor" if "numbers" in task else "Classifier"))
    size = {"max_iter" if "Hist" in family else "n_estimators": 5}
    return kind(random_state=0, **size | parameters).fit(X, TARGETS[task])


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_forests(family, task):
    theirs = fitted(family, task, numbers(X), max_depth=7)
    ours = imported(theirs, numbers(NEW))
    assert type(ours).__name__ == type(theirs).__name__
    assert (
        ours.estimators_[1].tree_.weighted_n_node_samples[0]
        == theirs.estimators_[1].tree_.weighted_n_node_samples[0]
    )
    if task != "two numbers":
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("criterion", ["absolute_error", "poisson"])
def test_other_criteria(criterion):
    filled = numbers(X).fillna(0)
    imported(fitted("RandomForest", "numbers", filled, criterion=criterion, max_depth=3), filled)


def test_values_beside_a_threshold_go_where_their_float32_does():
    values = np.float32([-3.7, 0, 0.1, 0.3, 1, 2**24, 2**24 + 2, 2**24 + 4])[:, None]
    theirs = ensemble.RandomForestRegressor(1, bootstrap=False).fit(values, range(8))
    cuts = theirs.estimators_[0].tree_.threshold
    near = cuts + np.spacing(cuts.astype(np.float32)) * np.arange(-8, 9)[:, None] / 4
    near = np.concatenate([near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)])
    imported(theirs, near.reshape(-1, 1))


@pytest.mark.parametrize(
    ("task", "parameters"),
    [
        ("numbers", {}),
        ("numbers", {"loss": "quantile", "alpha": 0.2}),
        ("numbers", {"loss": "huber", "init": "zero"}),
        ("numbers", {"n_estimators": 500, "n_iter_no_change": 1, "learning_rate": 1}),
        ("two classes", {"init": "zero"}),
        ("two classes", {"loss": "exponential"}),
        ("three classes", {}),
    ],
    ids=str,
)
def test_gradient_boosting(task, parameters):
    theirs = fitted("GradientBoosting", task, numbers(X).fillna(0), **parameters)
    imported(theirs, numbers(NEW).fillna(1))


@pytest.mark.parametrize(
    ("task", "parameters"),
    [
        ("numbers", {}),
        ("numbers", {"loss": "quantile", "quantile": 0.2}),
        ("numbers", {"loss": "poisson"}),
        ("numbers", {"loss": "gamma"}),
        ("numbers", {"categorical_features": ["colour", "count", "shop"]}),
        ("two classes", {}),
        ("three classes", {"early_stopping": True}),
    ],
    ids=str,
)
def test_histogram_boosting_with_new_categories(task, parameters):
    rows = NEW.assign(colour=NEW["colour"].cat.rename_categories({"r": "new"}))
    ours = imported(fitted("HistGradientBoosting", task, X, **parameters), rows)
    assert ours.loss == parameters.get("loss", type(ours)().loss)
    imported(fitted("HistGradientBoosting", "two classes", numbers(X).to_numpy()), np.eye(3))


def test_a_booster_that_starts_from_another_model_is_refused():
    theirs = fitted("GradientBoosting", "numbers", X[["price"]], init=LinearRegression())
    with pytest.raises(ValueError, match=r"cannot import.*init=LinearRegression"):
        gputree.import_model(theirs)


def test_a_forest_grows_further_but_does_not_know_its_samples(tmp_path):
    theirs = fitted("RandomForest", "three classes", numbers(X))
    ours = gputree.import_model(theirs).set_params(warm_start=True, n_estimators=7)
    ours.fit(numbers(X), TARGETS["three classes"]).save(tmp_path / "model")
    ours = gputree.load(tmp_path / "model")
    first = np.mean([tree.predict_proba(numbers(X)) for tree in ours.estimators_[:5]], axis=0)
    assert len(ours.estimators_) == 7
    assert_allclose(first, theirs.predict_proba(numbers(X)))
    assert not hasattr(ours, "estimators_samples_")
    with pytest.raises(ValueError, match=r"oob_score needs .* an imported forest"):
        ours.set_params(oob_score=True, n_estimators=8).fit(numbers(X), TARGETS["three classes"])


@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", "c", "d"], ["a", "b", "a"]])
def test_a_forest_needs_one_label_for_each_class(classes):
    source = ensemble.RandomForestClassifier(1).fit([[0], [1], [2]], [0, 1, 2])
    assert gputree.import_model(source, classes=["x", "y", "z"]).classes_.tolist() == list("xyz")
    with pytest.raises(ValueError, match="has 3 classes"):
        gputree.import_model(source, classes=classes)
