"""Forests and bagging, against their own members taken one at a time."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import is_classifier

import gputree
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.builder import CpuTreeBuilder
from gputree.model.trees import TreeBuffer
from tests.samples import NAMES, numbers, numbers_for, quick, real_table, untidy

BAGGED = NAMES[2:8]


def draws_of(model, n_rows):
    return np.array([np.bincount(rows, None, n_rows) for rows in model.estimators_samples_])


def test_a_bootstrap_makes_n_uniform_and_independent_draws():
    forest = quick("RandomForestRegressor", n_estimators=20, max_depth=1).fit(*numbers(20_000))
    sample_counts = draws_of(forest, 20_000)
    assert (sample_counts.sum(1) == 20_000).all()
    assert np.mean(sample_counts > 0) == pytest.approx(0.632, abs=0.003)
    assert np.mean(sample_counts > 1) == pytest.approx(0.264, abs=0.003)
    assert np.abs(np.corrcoef(sample_counts) - np.eye(20)).max() < 0.035
    assert_allclose(sample_counts.reshape(20, 10, -1).mean((0, 2)), 1, atol=0.025)


def test_draws_and_collected_trees_are_freed_before_the_next_nodes_grow(monkeypatch):
    draw = CpuBackend.draw
    add = TreeBuffer.add
    subtrees = CpuTreeBuilder.subtrees
    spent = []
    n_alive = []

    def noted(array):
        spent.append(weakref.ref(array))
        return array

    def counting(*arguments):
        n_alive.append(sum(reference() is not None for reference in spent))
        return subtrees(*arguments)

    forest = quick("RandomForestClassifier", n_estimators=4, n_jobs=1)
    forest.fit(*numbers_for(forest))  # compiling holds on to its callers' frames
    monkeypatch.setattr(CpuBackend, "draw", lambda *arguments: noted(draw(*arguments)))
    monkeypatch.setattr(TreeBuffer, "add", lambda to, trees: (noted(trees.nodes), add(to, trees)))
    monkeypatch.setattr(CpuTreeBuilder, "subtrees", counting)
    forest.fit(*numbers_for(forest))
    assert n_alive == [0, 0]


def test_a_subsample_repeats_no_row_and_favours_none():
    model = quick("BaggingRegressor", n_estimators=1000, bootstrap=False, max_samples=0.3)
    sample_counts = draws_of(model.fit(*numbers(50)), 50)
    assert sample_counts.max() == 1
    assert (sample_counts.sum(1) == 15).all()
    assert_allclose(sample_counts.mean(0), 0.3, atol=0.06)


@pytest.mark.parametrize("class_weight", [None, "balanced_subsample", {0: 4}])
def test_a_member_weighs_each_row_by_its_multiplicity_times_its_weight(class_weight):
    X, y = numbers(300, 3)
    y = y // 2
    weights = np.random.default_rng(0).integers(0, 4, 300)
    forest = quick("RandomForestClassifier", class_weight=class_weight).fit(X, y, weights)
    for member, sample_counts in zip(forest.estimators_, draws_of(forest, 300), strict=True):
        w = sample_counts * weights * 1.0
        if class_weight == "balanced_subsample":
            w *= sample_counts.sum() / 2 / np.bincount(y, sample_counts)[y]
        tree = member.tree_
        leaves = member.apply(X)
        at = tree.is_leaf
        assert_allclose(tree.weighted_n_node_samples[at], np.bincount(leaves, w)[at])
        assert_array_equal(tree.n_node_samples[at], np.bincount(leaves, w > 0)[at])


def test_class_weight_sets_the_odds_of_a_draw():
    X, y = numbers(5000, 10)
    forest = quick("RandomForestClassifier", class_weight="balanced", max_depth=1).fit(X, y == 0)
    assert_allclose(draws_of(forest, 5000) @ (y == 0) / 5000, 0.5, atol=0.03)


def test_a_bagged_tree_is_the_single_tree_of_its_rows_and_features():
    X, y = numbers(400, n_values=64)
    limited = gputree.DecisionTreeRegressor(min_samples_leaf=15)
    model = quick("BaggingRegressor", estimator=limited, n_estimators=6, max_features=3).fit(X, y)
    members = zip(model.estimators_, draws_of(model, 400), model.estimators_features_, strict=True)
    for member, sample_counts, features in members:
        assert len(set(features)) == 3
        alone = limited.fit(X[:, features], y, sample_counts)
        assert_allclose(
            member.predict(X)[sample_counts > 0], alone.predict(X[:, features])[sample_counts > 0]
        )
    assert len({tuple(features) for features in model.estimators_features_}) > 1


@pytest.mark.parametrize("name", BAGGED)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_tree_counts_the_same_in_and_out_of_bag(name, n_classes):
    model = quick(name, n_estimators=30, bootstrap=True, oob_score=True, max_bins=11)
    model.set_params(categorical_features=[1, 3])
    classifies = is_classifier(model)
    X, y = untidy(300, n_classes * classifies)
    model.fit(X, y)
    method = "predict_proba" if classifies else "predict"
    each = np.array([getattr(member, method)(X) for member in model.estimators_])
    assert_allclose(getattr(model, method)(X), each.mean(0), atol=1e-12)
    assert_array_equal(model.apply(X).T, [member.apply(X) for member in model.estimators_])
    unseen = draws_of(model, 300) == 0
    expected = ((each.T * unseen.T).sum(-1) / unseen.sum(0)).T
    if classifies:
        assert_allclose(model.oob_decision_function_, expected, atol=1e-12)
        assert model.oob_score_ == np.mean(model.oob_decision_function_.argmax(1) == y)
    else:
        assert_allclose(model.oob_prediction_, expected)
        assert model.oob_score_ == pytest.approx(metrics.r2_score(y, expected))


def test_a_callable_scores_the_out_of_bag_predictions():
    X, y = numbers()
    forest = quick("RandomForestRegressor", n_estimators=30, oob_score=metrics.max_error).fit(X, y)
    assert forest.oob_score_ == np.abs(forest.oob_prediction_ - y).max()


def test_out_of_bag_needs_rows_that_are_left_out():
    with pytest.raises(ValueError, match="bootstrap=True"):
        quick("ExtraTreesRegressor", oob_score=True).fit(*numbers())


@pytest.mark.parametrize("name", BAGGED[::2])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_hard_voting_takes_the_majority_and_the_first_class_in_a_tie(name, n_classes):
    X, y = numbers(300, n_classes)
    model = quick(name, n_estimators=4, voting="hard", max_bins=3).fit(X, y)
    votes = sum(np.eye(n_classes)[member.predict(X)] for member in model.estimators_)
    assert_array_equal(model.predict_proba(X), votes / 4)
    assert_array_equal(model.predict(X), votes.argmax(1))


@pytest.mark.parametrize("name", BAGGED)
def test_a_warm_start_is_one_longer_fit(name):
    settings = {"bootstrap": True, "oob_score": True, "max_features": 0.6}
    whole = quick(name, n_estimators=40, **settings)
    X, y = numbers_for(whole, 100)
    warm = quick(name, n_estimators=25, warm_start=True, **settings).fit(X, y)
    warm.set_params(n_estimators=40).fit(X, y)
    assert warm.fingerprint_ == whole.fit(X, y).fingerprint_
    assert warm.oob_score_ == whole.oob_score_
    with pytest.warns(UserWarning, match="adds no trees"):
        warm.fit(X, y)
    with pytest.raises(ValueError, match="40 trees already grown"):
        warm.set_params(n_estimators=39).fit(X, y)


@pytest.mark.filterwarnings("ignore:.*drawn by every tree")
@pytest.mark.parametrize("tree", [None, gputree.ID3Classifier(), gputree.C45Classifier()], ids=repr)
def test_out_of_bag_refuses_a_warm_start_on_shuffled_rows(tree, cuda):
    X, y = numbers(100, 2)
    X, y = X[np.argsort(y)], np.sort(y)
    model = gputree.BaggingClassifier(tree, 2, warm_start=True, random_state=0, device="cuda")
    model.fit(X, y).set_params(n_estimators=3, oob_score=True).fit(X, y)
    order = np.lexsort([np.random.default_rng(0).random(100), y])  # It leaves y as it was.
    with pytest.raises(ValueError, match="same table in the same order"):
        model.set_params(n_estimators=4).fit(X[order], y)
    assert len(model.set_params(oob_score=False).fit(X[order], y).estimators_) == 4


@pytest.mark.parametrize(
    "change",
    [{"random_state": 1}, {"max_samples": 0.5}, {"max_features": 2}, {"bootstrap_features": True}],
    ids=str,
)
def test_what_earlier_trees_drew_is_remembered_when_a_warm_start_draws_otherwise(change):
    X, y = numbers(100)
    model = quick("BaggingRegressor", n_estimators=25, max_features=3, warm_start=True).fit(X, y)
    rows = model.estimators_samples_
    features = model.estimators_features_
    model.set_params(n_estimators=50, oob_score=True, **change).fit(X, y)
    assert_array_equal(model.estimators_samples_[:25], rows)
    assert_array_equal(model.estimators_features_[:25], features)
    each = np.array([tree.predict(X) for tree in model.estimators_])
    unseen = draws_of(model, 100)
    assert_allclose(model.oob_prediction_, np.average(each, 0, unseen == 0))


def test_a_warm_start_may_bring_other_rows_but_then_has_none_out_of_bag(tmp_path):
    forest = quick("RandomForestRegressor", warm_start=True).fit(*numbers(50))
    forest.set_params(n_estimators=4).fit(*numbers(70)).save(tmp_path / "forest")
    drawn = gputree.load(tmp_path / "forest").estimators_samples_
    assert [len(rows) for rows in drawn] == [50, 50, 50, 70]
    with pytest.raises(ValueError, match="rows that the earlier trees grew on"):
        forest.set_params(n_estimators=5, oob_score=True).fit(*numbers(70))


def test_importances_are_the_members_mean_and_find_the_noise():
    forest = quick("RandomForestRegressor", n_estimators=10).fit(*numbers(1000))
    each = [member.feature_importances_ for member in forest.estimators_]
    assert_allclose(forest.feature_importances_, np.mean(each, 0))
    assert forest.feature_importances_.argmin() == 4


def test_on_letter_a_forest_beats_bagging_which_beats_a_tree():
    X, y = real_table("letter", "lettr")
    forest, bagging, tree = (
        model.fit(X[:15_000], y[:15_000]).score(X[15_000:], y[15_000:])
        for model in (
            quick("RandomForestClassifier", n_estimators=40),
            quick("BaggingClassifier", n_estimators=40),
            quick("DecisionTreeClassifier"),
        )
    )
    assert forest > bagging > tree > 0.8


@pytest.mark.parametrize("kind", [gputree.BaggingRegressor, gputree.AdaBoostRegressor])
def test_members_predict_on_the_ensembles_device_and_threads(kind):
    X = np.arange(40.0).reshape(20, 2)
    member = kind(n_estimators=2, device="cpu", n_jobs=1).fit(X, X[:, 0]).estimators_[0]
    assert (member.device, member.n_jobs) == ("cpu", 1)
