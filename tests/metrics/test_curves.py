from functools import partial

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    log_loss,
    mean_absolute_error,
    roc_auc_score,
)

import gputree as gt
from gputree.metrics import depth_curve, ensemble_curve

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
W = rng.random(300)
NUMBER = X[:, 0] * X[:, 1] + rng.normal(size=300)
LABEL = np.array(["low", "mid", "top"])[np.digitize(NUMBER, [-0.5, 0.5])]
TRAIN = slice(200)
VALID = slice(200, None)


def curve_of(function, model, y, **options):
    weights = {"sample_weight": W[TRAIN], "sample_weight_val": W[VALID]}
    return function(model, X[TRAIN], y[TRAIN], X[VALID], y[VALID], **weights, **options)


def assert_point(curve, i, model, y):
    model.fit(X[TRAIN], y[TRAIN], W[TRAIN])
    expected = [model.score(X[rows], y[rows], W[rows]) for rows in (TRAIN, VALID)]
    assert [curve.train[i], curve.validation[i]] == pytest.approx(expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda depth: gt.DecisionTreeClassifier(max_depth=depth),
        lambda depth: gt.BaggingClassifier(gt.DecisionTreeClassifier(max_depth=depth)),
    ],
)
def test_each_depth_scores_as_its_own_fit(make):
    given = make(None).set_params(random_state=0)
    curve = curve_of(depth_curve, given, LABEL, depths=[1, 4])
    assert curve.values.tolist() == [1, 4]
    for i, depth in enumerate([1, 4]):
        assert_point(curve, i, make(depth).set_params(random_state=0), LABEL)
    assert not hasattr(given, "classes_")


@pytest.mark.parametrize(
    ("model", "size"),
    [
        (gt.RandomForestClassifier(max_depth=4), "n_estimators"),
        (gt.RandomForestClassifier(max_depth=4, voting="hard"), "n_estimators"),
        (gt.BaggingRegressor(), "n_estimators"),
        (gt.AdaBoostClassifier(), "n_estimators"),
        (gt.HistGradientBoostingClassifier(), "max_iter"),
    ],
)
def test_each_size_scores_as_its_own_fit(model, size):
    y = LABEL if is_classifier(model) else NUMBER
    model = clone(model).set_params(random_state=0, **{size: 6}).fit(X[TRAIN], y[TRAIN], W[TRAIN])
    curve = curve_of(ensemble_curve, model, y)
    assert curve.values.tolist() == [1, 2, 3, 4, 5, 6]
    for n in (1, 3, 6):
        assert_point(curve, n - 1, clone(model).set_params(**{size: n}), y)


def test_another_metric_is_used_and_named():
    tree = gt.DecisionTreeRegressor()
    curve = curve_of(depth_curve, tree, NUMBER, depths=[99], metric=mean_absolute_error)
    assert (curve.metric, curve.train[0]) == ("mean absolute error", pytest.approx(0, abs=1e-9))


def test_a_model_with_nothing_to_vary_is_refused():
    with pytest.raises(ValueError, match="Give it a tree"):
        curve_of(depth_curve, gt.AdaBoostClassifier(), LABEL)
    with pytest.raises(TypeError, match="Pass a forest"):
        curve_of(ensemble_curve, gt.DecisionTreeClassifier().fit(X, LABEL), LABEL)


@pytest.mark.parametrize(
    "model",
    [gt.RandomForestClassifier(4, max_depth=3), gt.HistGradientBoostingClassifier(max_iter=4)],
)
@pytest.mark.parametrize(
    "metric", [roc_auc_score, log_loss, brier_score_loss, partial(roc_auc_score, average="macro")]
)
def test_metrics_of_probabilities_are_given_probabilities(model, metric):
    y = NUMBER > 0
    model = clone(model).set_params(random_state=0).fit(X[TRAIN], y[TRAIN])
    expected = metric(y[VALID], model.predict_proba(X[VALID])[:, 1], sample_weight=W[VALID])
    curve = curve_of(ensemble_curve, model, y, metric=metric)
    assert curve.validation[-1] == pytest.approx(expected)


def test_a_function_of_ones_own_can_ask_for_probabilities():
    def mean(y, predicted, sample_weight):
        return predicted[:, 2].mean()

    tree = gt.DecisionTreeClassifier()
    curve = curve_of(
        depth_curve, tree, LABEL, depths=[1], metric=mean, response_method="predict_proba"
    )
    proba = (
        tree.set_params(max_depth=1).fit(X[TRAIN], LABEL[TRAIN], W[TRAIN]).predict_proba(X[VALID])
    )
    assert curve.validation == pytest.approx([proba[:, 2].mean()])


def test_no_curve_shows_a_metric_of_another_task():
    X = np.arange(120.0)[:, None]
    grade, tags = X[:, 0] // 60, np.column_stack([X[:, 0] > 30, X[:, 0] > 90])
    ranker = gt.HistGradientBoostingRanker(max_iter=2).fit(X, grade, groups=X[:, 0] % 4)
    band = gt.HistGradientBoostingRegressor("quantile", quantile=[0.1, 0.9], max_iter=2)
    for model in (ranker, band.fit(X, grade)):
        with pytest.raises(ValueError, match="R² cannot judge"):
            ensemble_curve(model, X, grade, X, grade)
    tagger = gt.HistGradientBoostingClassifier(max_iter=2).fit(X, tags)
    with pytest.raises(ValueError, match="takes one column of y"):
        ensemble_curve(tagger, X, tags, X, tags, metric="log_loss")
    curve = ensemble_curve(tagger, X, tags, X, tags, metric=average_precision_score)
    assert curve.train[-1] == average_precision_score(tags, tagger.predict_proba(X))


@pytest.mark.parametrize(("labels", "positive"), [([1, 2], 1), (["fraud", "ok"], "fraud")])
def test_a_metric_gets_the_probability_of_its_positive_label(labels, positive):
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.array(labels)[(X.sum(axis=1) > 0).astype(int)]
    forest = gt.RandomForestClassifier(3, max_depth=2, random_state=0).fit(X, y)
    metric = partial(average_precision_score, pos_label=positive)
    expected = metric(y, forest.predict_proba(X)[:, 0])
    assert ensemble_curve(forest, X, y, X, y, metric=metric).train[-1] == pytest.approx(expected)
