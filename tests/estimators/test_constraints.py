"""Monotonic and interaction constraints, and the penalties of boosting."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import ensemble, tree
from sklearn.base import is_classifier

import gputree
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.boosting import layout
from gputree.model.tree import Tree
from tests.samples import numbers, numbers_for, quick, untidy

DIRECTIONS = [-1, 0, 1, 0, 1]  # The first is against the data.


def splits_on_paths(model):
    """The set of features on the way to each leaf of each tree."""
    for t in range(len(model._model)):
        view = Tree(model._model.take(t, t + 1))
        for path in view.paths_to(np.flatnonzero(view.is_leaf)).toarray():
            yield set(view.feature[(path > 0) & ~view.is_leaf].tolist())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DecisionTreeClassifier", {}),
        ("DecisionTreeClassifier", {"criterion": "entropy", "max_leaf_nodes": 40}),
        ("DecisionTreeRegressor", {"ccp_alpha": 1e-4}),
        ("DecisionTreeRegressor", {"criterion": "poisson"}),
        ("RandomForestClassifier", {"voting": "hard"}),
        ("ExtraTreesRegressor", {}),
        ("HistGradientBoostingClassifier", {"max_iter": 20}),
        ("HistGradientBoostingRegressor", {"max_iter": 20, "l1_regularization": 1}),
        ("HistGradientBoostingRegressor", {"max_iter": 20, "loss": "quantile", "quantile": 0.9}),
        ("HistGradientBoostingRegressor", {"max_iter": 20, "loss": "absolute_error"}),
    ],
)
def test_predictions_follow_the_directions_beside_missing_values_and_categories(name, options):
    model = quick(name, monotonic_cst=DIRECTIONS, categorical_features=[1, 3], **options)
    X, y = untidy(1500, 2 if is_classifier(model) else 0)
    model.fit(X, y)
    predict = (lambda X: model.predict_proba(X)[:, 1]) if is_classifier(model) else model.predict
    assert len(np.unique(predict(X))) > 2
    for feature in np.flatnonzero(DIRECTIONS):
        grid = np.repeat(X[:150], 40, axis=0)
        grid[:, feature] = np.tile(np.linspace(-3, 3, 40), 150)
        assert (np.diff(predict(grid).reshape(150, 40)) * DIRECTIONS[feature] >= 0).all()


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "DecisionTreeClassifier"])
def test_a_monotonic_tree_is_that_of_scikit_learn(name):
    options = {"monotonic_cst": [1, 0, -1, 1, 0], "max_depth": 4, "min_samples_leaf": 25}
    ours = getattr(gputree, name)(**options)
    X, y = numbers_for(ours, 2000, 2, n_values=40)
    theirs = getattr(tree, name)(**options).fit(X, y)
    method = "predict_proba" if is_classifier(ours) else "predict"
    assert_allclose(getattr(ours.fit(X, y), method)(X), getattr(theirs, method)(X), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"interaction_cst": [[0, 1], [1, 2]]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
    ],
)
def test_interaction_constraints_are_those_of_scikit_learn(options):
    X, y = numbers(2000, n_values=40)
    shared = {"max_iter": 8, "max_leaf_nodes": 8, **options}
    ours = gputree.HistGradientBoostingRegressor(**shared).fit(X, y)
    theirs = ensemble.HistGradientBoostingRegressor(**shared).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"l1_regularization": 20}, {"reg_alpha": 20}),
        ({"min_child_weight": 300}, {"min_child_weight": 300}),
        ({"monotonic_cst": [1, 0, -1, 1, 0]}, {"monotone_constraints": (1, 0, -1, 1, 0)}),
        ({"min_split_gain": 30}, {"gamma": 30}),
        ({"max_delta_step": 0.2}, {"max_delta_step": 0.2}),
    ],
)
def test_penalties_and_monotonic_constraints_are_those_of_xgboost(ours, theirs):
    xgboost = pytest.importorskip("xgboost")
    X, y = numbers(1000, n_values=40)
    weights = np.arange(1000) % 3 + 1.0
    shared = {"max_depth": 3, "learning_rate": 0.5}
    free = {"max_iter": 3, "min_samples_leaf": 1, "l2_regularization": 1, **shared}
    model = gputree.HistGradientBoostingRegressor(**free, **ours).fit(X, y, weights)
    base = np.average(y, weights=weights)
    peer = xgboost.XGBRegressor(n_estimators=3, base_score=base, n_jobs=1, **shared, **theirs)
    assert_allclose(model.predict(X), peer.fit(X, y, sample_weight=weights).predict(X), atol=1e-4)
    unpenalised = gputree.HistGradientBoostingRegressor(**free).fit(X, y, weights)
    assert model.fingerprint_ != unpenalised.fingerprint_


def test_over_64_groups_are_kept_apart():
    X = np.random.default_rng(0).normal(size=(1000, 140))
    y = X[:, 138] * X[:, 139] + X[:, 0] * X[:, 138] + X[:, 138]
    groups = [[j, j + 1] for j in range(0, 140, 2)]
    model = quick("HistGradientBoostingRegressor", interaction_cst=groups).fit(X, y)
    paths = list(splits_on_paths(model))
    assert {138, 139} in paths
    assert all(len({feature // 2 for feature in path}) == 1 for path in paths)


def test_each_tree_draws_its_own_features():
    X, y = numbers(1000)
    model = quick("HistGradientBoostingRegressor", max_iter=12, max_features_per_tree=0.4).fit(X, y)
    views = (Tree(model._model.take(t, t + 1)) for t in range(12))
    used = [frozenset(view.feature[~view.is_leaf].tolist()) for view in views]
    assert {len(features) for features in used} == {2}
    assert len(set(used)) > 3


@pytest.mark.parametrize("max_sparse_bins", [1 << 17, 0])
@pytest.mark.parametrize("signed", [False, True])
def test_constraints_on_a_sparse_table_give_the_trees_of_single_steps(
    monkeypatch, max_sparse_bins, signed
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 40)) * (rng.random((3000, 40)) < 0.08)
    y = X @ rng.normal(size=40) + rng.normal(size=3000)
    weights = rng.normal(1, 1, 3000) if signed else None
    options = {"monotonic_cst": rng.integers(-1, 2, 40), "min_samples_leaf": 3}
    model = quick("HistGradientBoostingRegressor", negative_weights="keep", **options)
    monkeypatch.setattr(layout, "_MAX_SPARSE_BINS", max_sparse_bins)
    fused = model.fit(scipy.sparse.csr_array(X), y, weights).fingerprint_
    monkeypatch.setattr(CpuBackend, "booster", lambda *_: None)
    assert model.fit(X, y, weights).fingerprint_ == fused


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, "'town', which is categorical"),
        ({"monotonic_cst": {"size": 1}}, "'size', which is no column"),
        ({"monotonic_cst": [1]}, "1 values, but X has 2"),
        ({"monotonic_cst": [2, 0]}, "is 2 for column 'age'"),
        ({"interaction_cst": [0, 1]}, "interaction_cst holds 0"),
        ({"interaction_cst": [["age", 7]]}, "interaction_cst holds 7"),
    ],
)
def test_a_senseless_constraint_is_named(options, message):
    X = pd.DataFrame({"age": range(6), "town": list("aabbcc")})
    with pytest.raises(ValueError, match=message):
        gputree.HistGradientBoostingRegressor(**options).fit(X, range(6))


def test_monotonic_constraints_need_two_classes_and_binary_splits():
    with pytest.raises(ValueError, match="the 3 classes"):
        gputree.RandomForestClassifier(monotonic_cst=[1]).fit([[0], [1], [2]], [0, 1, 2])
    with pytest.raises(ValueError, match="monotonic_cst does not go with"):
        gputree.DecisionTreeRegressor(monotonic_cst=[1], numeric_branches=3).fit([[0]], [0])


def test_constraints_are_saved(tmp_path):
    X, y = numbers()
    options = {"monotonic_cst": {0: 1}, "interaction_cst": [{0, 1}, (2, 3)]}
    model = quick("HistGradientBoostingRegressor", **options).fit(X, y)
    model.save(tmp_path / "model")
    assert gputree.load(tmp_path / "model").fit(X, y).fingerprint_ == model.fingerprint_
