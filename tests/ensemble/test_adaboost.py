"""AdaBoost against the textbook's formulas in plain NumPy, and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree

import gputree
from gputree import AdaBoostClassifier, AdaBoostRegressor
from tests.samples import numbers, quick, untidy


def best_stump(X, y, w):
    """The predictions of the stump with the least weighted Gini impurity; y is -1 or +1."""
    cuts = np.concatenate([column <= np.unique(column)[:-1, None] for column in X.T])
    sums = [(side @ (w * y), side @ w) for side in (cuts, ~cuts)]
    best = np.argmax(sum(signed**2 / total for signed, total in sums))
    return np.where(cuts[best], *(1 if signed[best] > 0 else -1 for signed, _ in sums))


@pytest.mark.parametrize(("rate", "weighted"), [(1.0, False), (1.0, True), (0.3, True)])
def test_a_hundred_rounds_follow_the_textbook(rate, weighted):
    X, y = numbers(250, 2, n_values=64)
    y = 2 * y - 1
    first = np.random.default_rng(0).uniform(0.1, 3, 250) if weighted else None
    model = AdaBoostClassifier(n_estimators=100, learning_rate=rate).fit(X, y, first)
    w = np.ones(250) if first is None else first
    score = np.zeros(250)
    stages = list(model.staged_predict(X))
    assert len(stages) == 100
    for t, predicted in enumerate(stages):
        w = w / w.sum()
        h = best_stump(X, y, w)
        error = w[h != y].sum()
        vote = rate * 0.5 * np.log((1 - error) / error)
        w = w * np.exp(-vote * y * h)
        score = score + vote * h
        assert model.estimator_errors_[t] == pytest.approx(error, rel=1e-9)
        assert model.estimator_weights_[t] == pytest.approx(2 * vote, rel=1e-9)
        assert_array_equal(predicted, np.sign(score))


@pytest.mark.parametrize(("n_classes", "depth"), [(2, 1), (4, 1), (3, 2)])
def test_samme_is_scikit_learns(n_classes, depth):
    X, y = numbers(800, n_classes, n_values=64)
    weights = np.random.default_rng(0).uniform(0.1, 3, 800)
    unseen = numbers(seed=1)[0]
    ours, theirs = (
        ensembles.AdaBoostClassifier(
            trees.DecisionTreeClassifier(max_depth=depth, min_samples_leaf=20),
            n_estimators=100,
            learning_rate=0.7,
            random_state=0,
        ).fit(X, y, weights)
        for ensembles, trees in ((gputree, gputree), (ensemble, tree))
    )
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-7, err_msg=name)
    for name in ("predict", "decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(unseen), getattr(theirs, name)(unseen), 1e-7, 1e-9)
    assert_allclose(*(list(model.staged_score(X, y, weights)) for model in (ours, theirs)))


def test_a_perfect_tree_ends_the_fit():
    model = AdaBoostClassifier().fit([[0], [1], [2]], [0, 0, 1])
    assert len(model.estimators_) == 1
    assert model.estimator_errors_[0] == 0


def test_a_mistake_of_tiny_weight_is_still_a_mistake():
    X, y = [[0], [1], [2], [3]], [0, 0, 1, 0]
    model = AdaBoostClassifier(n_estimators=5).fit(X, y, [1, 1, 1, 1e-300])
    assert model.estimator_errors_[0] > 0
    assert len(model.estimators_) > 1


def test_a_tree_no_better_than_chance_is_dropped_or_if_first_an_error():
    assert len(AdaBoostClassifier().fit([[0]] * 3, [0, 0, 1]).estimators_) == 1
    with pytest.raises(ValueError, match="no better than chance"):
        AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


def test_thousands_of_rounds_neither_overflow_nor_lose_a_row():
    X, y = numbers(60, 2)
    deep = gputree.DecisionTreeClassifier(max_depth=2)
    with np.errstate(over="raise", invalid="raise"):
        model = AdaBoostClassifier(deep, n_estimators=2000).fit(X, y)
    assert len(model.estimators_) == 2000
    assert model.estimators_[-1].tree_.n_node_samples[0] == 60
    assert model.score(X, y) == 1


def test_errors_count_missing_values_and_categories_as_prediction_does():
    X, y = untidy(400, 3)
    deep = gputree.DecisionTreeClassifier(max_depth=3)
    model = AdaBoostClassifier(deep, n_estimators=15, categorical_features=[1, 3], max_bins=9)
    w = np.ones(400)
    for t, member in enumerate(model.fit(X, y).estimators_):
        wrong = member.predict(X) != y
        assert model.estimator_errors_[t] == pytest.approx(np.average(wrong, weights=w))
        w *= np.exp(model.estimator_weights_[t] * wrong)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_druckers_formulas(loss):
    X, y = numbers(400)
    w = np.random.default_rng(0).uniform(0.5, 2, 400)
    model = AdaBoostRegressor(n_estimators=20, learning_rate=0.6, loss=loss, random_state=0)
    each = np.array([member.predict(X) for member in model.fit(X, y, w).estimators_])
    assert len(each) == 20
    for t, predicted in enumerate(each):
        miss = np.abs(predicted - y) / np.abs(predicted - y).max()
        miss = {"linear": miss, "square": miss**2, "exponential": 1 - np.exp(-miss)}[loss]
        error = np.average(miss, weights=w)
        beta = error / (1 - error)
        assert model.estimator_errors_[t] == pytest.approx(error)
        assert model.estimator_weights_[t] == pytest.approx(-0.6 * np.log(beta))
        w = w * beta ** ((1 - miss) * 0.6)
    median = np.quantile(each, 0.5, 0, weights=model.estimator_weights_, method="inverted_cdf")
    assert_array_equal(model.predict(X), median)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("kind", "rounds"), [("AdaBoost", "n_estimators"), ("HistGradientBoosting", "max_iter")]
)
def test_each_stage_is_the_model_of_so_many_rounds(kind, rounds, n_classes):
    X, y = numbers(200, n_classes)
    name = kind + ("Classifier" if n_classes else "Regressor")
    models = [quick(name, **{rounds: n}).fit(X, y) for n in (1, 2, 3, 4)]
    for method in ("predict", "predict_proba", "decision_function") if n_classes else ["predict"]:
        stages = list(getattr(models[-1], f"staged_{method}")(X))
        assert_array_equal(stages, [getattr(model, method)(X) for model in models])
