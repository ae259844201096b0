"""SHAP values, against their definition and against the ``shap`` package."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import gputree
from gputree.export import to_shap
from gputree.kernels.cpu.predict import shap as cpu_shap
from gputree.model.tree import Tree
from gputree.prediction import shap as explanation
from tests.estimators.shapley import shapley_values
from tests.samples import NAMES, numbers, numbers_for, quick, untidy

CATEGORICAL = {"categorical_features": [1, 3]}
UNSEEN = 77
ADDITIVE = [name for name in NAMES if name != "AdaBoostRegressor"]
CASES = [(name, 2) for name in ADDITIVE] + [(name, 3) for name in ADDITIVE if "Classifier" in name]


def raw_output(model, X):
    for name in ("decision_function", "predict_proba", "predict"):
        if hasattr(model, name):
            return getattr(model, name)(X)
    raise AssertionError


def assert_adds_up(model, X, expected=None):
    expected = raw_output(model, X) if expected is None else expected
    total = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(total, expected, rtol=1e-11, atol=1e-12)


def odd_rows(X):
    """A few rows, with missing values and a category that training never met."""
    rows = X[:5, :4].copy()
    rows[0, 1] = UNSEEN
    rows[1, [0, 3]] = np.nan
    rows[2, 1:3] = np.nan
    return rows


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_they_equal_the_shap_packages_and_add_up(name, n_classes):
    shap = pytest.importorskip("shap")
    model = quick(name)
    X, y = numbers_for(model, 150, n_classes)
    X[::7, 1] = np.nan
    model.fit(X, y, sample_weight=1 + np.arange(len(y)) % 3)
    explainer = shap.TreeExplainer(to_shap(model))
    assert_allclose(model.shap_values(X), explainer.shap_values(X), atol=1e-12, strict=True)
    assert_allclose(model.expected_value_, np.squeeze(explainer.expected_value), atol=1e-12)
    assert_adds_up(model, X)


@pytest.mark.parametrize(
    ("model", "n_classes", "is_multiway"),
    [
        (gputree.DecisionTreeRegressor(max_depth=5, **CATEGORICAL), 0, False),
        (gputree.DecisionTreeClassifier(max_depth=3, numeric_branches=3, **CATEGORICAL), 3, True),
        (gputree.ID3Classifier(max_depth=2, **CATEGORICAL), 2, True),
        (gputree.C45Classifier(**CATEGORICAL), 2, True),
        (gputree.C45Classifier(**CATEGORICAL), 3, True),
    ],
    ids=["binary", "numeric branches", "ID3", "C4.5", "C4.5 of three classes"],
)
def test_a_trees_values_are_shapleys_with_categories_and_missing_values(
    model, n_classes, is_multiway
):
    X, y = untidy(150, n_classes)
    tree = model.fit(X[:, :4], y, sample_weight=1 + np.arange(len(y)) % 2).tree_
    assert tree.is_multiway == is_multiway
    assert tree.is_categorical.any()
    rows = odd_rows(X)
    for row, values in zip(rows, model.shap_values(rows), strict=True):
        as_missing = np.where(row == UNSEEN, np.nan, row)
        expected, mean = shapley_values(tree, tree.weighted_n_node_samples, as_missing)
        assert_allclose(values.reshape(expected.shape), expected, atol=1e-12)
        assert_allclose(model.expected_value_, mean, atol=1e-12)
    assert_adds_up(model, X[:, :4])


def test_a_boosters_values_are_shapleys_with_rows_as_the_cover():
    X, y = untidy(300, 3)
    model = quick("HistGradientBoostingClassifier", max_iter=2, **CATEGORICAL).fit(X[:, :4], y)
    rows = odd_rows(X)
    expected = np.zeros((*rows.shape, 3))
    for t in range(6):
        tree = Tree(model._model.take(t, t + 1))
        expected[:, :, t % 3] += [
            shapley_values(tree, tree.n_node_samples, row)[0][:, 0] for row in rows
        ]
    assert_allclose(model.shap_values(rows), expected, atol=1e-12)
    assert_adds_up(model, rows)


def test_a_path_of_many_features_is_exact():
    """The output is 1 if all 70 flags are 0, so the one leaf with a value is below them all."""
    n = 70
    X = np.eye(n + 1, n)
    model = gputree.DecisionTreeRegressor().fit(X, ~X.any(axis=1))
    assert model.get_depth() == n
    # Known at 0, flag d no longer stops the 1 / (n + 1 - d) of the rows that its split sends away.
    shares = 1 - 1 / (n + 1 - np.arange(n))
    expected = []
    for d in range(n):
        polynomial = np.ones(1)
        for share in np.delete(shares, d):
            polynomial = np.convolve(polynomial, [share, 1 - share])
        expected.append((1 - shares[d]) * (polynomial / np.arange(1, n + 1)).sum())
    order = model.tree_.feature[~model.tree_.is_leaf]
    assert_allclose(model.shap_values(X[-1:])[0, order], expected, rtol=1e-11)
    assert_adds_up(model, X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_hard_votes_are_explained_as_shares_of_the_vote(n_classes):
    X, y = numbers(150, n_classes)
    assert_adds_up(quick("BaggingClassifier", voting="hard").fit(X, y), X)


@pytest.mark.parametrize("kind", ["RandomForest", "HistGradientBoosting"])
def test_several_targets_have_a_last_axis(kind):
    X, y = numbers(150)
    model = quick(kind + "Regressor").fit(X, np.column_stack([y, -2 * y, X[:, 4]]))
    values = model.shap_values(X)
    assert_allclose(values[:, :, 1], -2 * values[:, :, 0], atol=1e-6)
    assert np.abs(values[:, :, 2]).sum(axis=0).argmax() == 4
    assert_adds_up(model, X)


def test_vector_leaves_give_shapleys_values():
    X, y = untidy(150)
    model = gputree.DecisionTreeRegressor(max_depth=4, **CATEGORICAL)
    tree = model.fit(X[:, :4], np.column_stack([y, X[:, 4]])).tree_
    rows = odd_rows(X)
    expected = [shapley_values(tree, tree.weighted_n_node_samples, row)[0] for row in rows]
    assert_allclose(model.shap_values(rows), expected, atol=1e-12)


def test_the_classes_of_several_targets_follow_each_other():
    X, y = numbers(150, 3)
    model = quick("RandomForestClassifier").fit(X, np.column_stack([X[:, 4] > 0, y]))
    assert_adds_up(model, X, np.hstack(model.predict_proba(X)))


def test_leaves_that_hold_medians_add_up():
    X, y = numbers(100)
    assert_adds_up(quick("RandomForestRegressor", criterion="absolute_error").fit(X, y), X)


def test_a_link_function_and_an_offset_are_left_out():
    X, y = numbers(200)
    model = quick("HistGradientBoostingRegressor", loss="poisson").fit(X, y, offset=X[:, 4])
    assert_adds_up(model, X, np.log(model.predict(X, offset=0)))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "HistGradientBoostingClassifier"])
def test_they_add_up_under_negative_weights(name):
    X, y = numbers(200, 2)
    weights = np.where(np.arange(200) % 5, 1.0, -0.5)
    assert_adds_up(quick(name, negative_weights="keep").fit(X, y, weights), X)


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestClassifier"])
def test_a_model_without_splits_gives_zeros(name):
    X, _ = numbers(20)
    model = quick(name).fit(X, np.ones(20))
    assert_array_equal(model.shap_values(X), np.zeros(X.shape), strict=True)
    assert model.expected_value_ == pytest.approx(1.0)


def test_huge_targets_and_tiny_weights_stay_finite():
    X, y = numbers(100)
    model = quick("RandomForestRegressor").fit(X, y * 1e300, np.full(100, 1e-300))
    assert_adds_up(model, X)


def test_every_form_of_a_table_gives_the_same_values():
    X, y = numbers(100, n_values=8)
    X[::9, 0] = np.nan
    model = quick("RandomForestRegressor", missing_values=-999).fit(X, y)
    expected = model.shap_values(X)
    read_only = np.asfortranarray(X)
    read_only.flags.writeable = False
    marked = np.nan_to_num(X, nan=-999)
    for table in (X.astype(np.float32), read_only, marked, scipy.sparse.csr_array(marked)):
        assert_array_equal(model.shap_values(table), expected)
    assert model.shap_values(X[:0]).shape == (0, 5)


def test_columns_are_found_by_name_and_answered_in_the_order_of_training():
    frame = pd.DataFrame({"size": [0, 0, 1, 1], "colour": ["red", "blue"] * 2})
    model = gputree.DecisionTreeRegressor().fit(frame, [10, 12, 18, 20])
    assert_allclose(model.shap_values(frame[["colour", "size"]])[2], [4, -1])


def test_no_division_of_the_rows_changes_a_bit(monkeypatch):
    X, y = numbers(300, 3)
    model = quick("RandomForestClassifier", n_jobs=1).fit(X, y)
    expected = model.shap_values(X)
    assert_array_equal(model.shap_values(X[7:8]), expected[7:8])
    monkeypatch.setattr(cpu_shap, "_STEPS_PER_CALL", 1)
    monkeypatch.setattr("gputree.kernels.cpu.backend.CpuBackend.chunk_bytes", 40_000)
    assert_array_equal(model.set_params(n_jobs=2).shap_values(X), expected)


@pytest.mark.parametrize("name", ["HistGradientBoostingClassifier", "AdaBoostClassifier"])
def test_trees_may_be_taken_in_batches(monkeypatch, name):
    X, y = numbers(200, 3)
    model = quick(name).fit(X, y)
    expected = model.shap_values(X)
    monkeypatch.setattr(explanation, "_BATCH_NODES", 5)
    assert_allclose(model.shap_values(X), expected, atol=1e-14)
    assert_adds_up(model, X)


@pytest.mark.parametrize("n_classes", [3, 30])
def test_a_boosters_nodes_are_listed_once_however_many_classes_it_has(monkeypatch, n_classes):
    X = numbers(600)[0]
    model = quick("HistGradientBoostingClassifier").fit(X, np.arange(len(X)) % n_classes)
    listed = []

    def find_paths(trees, *others, find=explanation.find_paths):
        listed.append(len(trees.nodes))
        return find(trees, *others)

    monkeypatch.setattr(explanation, "find_paths", find_paths)
    monkeypatch.setattr("gputree.kernels.cpu.backend.CpuBackend.chunk_bytes", 40_000)
    assert_adds_up(model, X[:50])
    assert sum(listed) == len(model._model.trees.nodes)


def test_each_kernel_call_is_short_so_that_ctrl_c_is_heard(monkeypatch):
    X, y = numbers(300)
    model = quick("RandomForestRegressor", n_jobs=1).fit(X, y)
    calls = []
    monkeypatch.setattr(cpu_shap, "_STEPS_PER_CALL", 200_000)
    monkeypatch.setattr(cpu_shap, "parallel_run", lambda *arguments: calls.append(arguments[3:6]))
    model.shap_values(X)
    assert sum(stop - start for (start, stop, _), _, _ in calls) == len(X)
    for (start, stop, _), paths, rule in calls:
        assert (stop - start) * len(paths.edges) * len(rule) <= 200_000


def test_a_median_of_trees_is_refused():
    X, y = numbers(100)
    model = quick("AdaBoostRegressor").fit(X, y)
    with pytest.raises(ValueError, match="AdaBoostRegressor takes their weighted median"):
        model.shap_values(X)
    assert not hasattr(model, "expected_value_")


def test_an_unfitted_model_says_so():
    model = gputree.HistGradientBoostingRegressor()
    with pytest.raises(NotFittedError):
        model.shap_values([[1.0]])
    assert not hasattr(model, "expected_value_")
