"""One varied set of models, on every runtime that the manual names.

``.ci/oldest`` runs this file on the oldest onnxruntime, and ``.ci/run`` on the newest.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.datasets import load_iris

import gputree as gt
from gputree.export import encode, to_onnx, to_treelite
from tests.export import runtimes


class Case(NamedTuple):
    model: Any
    X: Any
    rows: np.ndarray  # X as an export takes it


def fitted(model, X, y, unseen=None):
    """The model, with rows that keep their markers where only numbers are given."""
    model.set_params(random_state=0, device="cpu").fit(X, y)
    X = X if unseen is None else unseen
    return Case(model, X, X if isinstance(X, np.ndarray) else encode(model, X))


def iris(model):
    return fitted(model, *load_iris(return_X_y=True))


def categories(model, sizes, n_classes=0, n_rows=1500, ordered=False):
    """Only categorical columns, with missing values. Code 0 predicts unlike a missing value."""
    rng = np.random.default_rng(0)
    codes = [np.where(rng.random(n_rows) < 0.1, -1, rng.permutation(n_rows) % n) for n in sizes]
    y = sum(np.r_[3, rng.normal(size=n - 1), -3][c] for n, c in zip(sizes, codes, strict=True))
    columns = (
        pd.Categorical.from_codes(c, range(n), ordered) for n, c in zip(sizes, codes, strict=True)
    )
    X = pd.DataFrame({f"c{j}": column for j, column in enumerate(columns)})
    return fitted(model, X, pd.qcut(y, n_classes, False) if n_classes else y, X[:1500])


def numbers(model, target, special=(np.nan,)):
    """Columns with some ``special`` values, which the rows to predict also just miss."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3)).round(1)
    y = target(X + 0.3 * rng.normal(size=X.shape))[:300]
    is_special = rng.random(X.shape) < 0.2
    X[is_special] = rng.choice(special, is_special.sum())
    others = [np.nan, np.inf, -np.inf, *np.multiply(special, 1.001), *np.multiply(special, 0.999)]
    is_other = (rng.random(X.shape) < 0.2) & (np.arange(1500) >= 300)[:, None]
    X[is_other] = rng.choice(others, is_other.sum())
    return fitted(model, X[:300], y, X)


def one_leaf_among_others():
    """AdaBoost's first tree gains too little to split. The others see the classes reweighted."""
    X = np.repeat([[0.0], [1], [2]], [16, 2, 2], axis=0)
    stump = gt.DecisionTreeClassifier(max_depth=1, min_impurity_decrease=0.3)
    case = fitted(gt.AdaBoostClassifier(stump, n_estimators=6), X, X[:, 0].astype(int))
    assert {tree.get_n_leaves() for tree in case.model.estimators_} == {1, 2}
    return case


def first(X):
    return X[:, 0] + X[:, 1] * X[:, 2]


def signs(X):
    return (X[:, :2] > 0).sum(1)


def words(X):
    return np.column_stack([np.where(X[:, 2] > 0, "up", "down"), np.array(list("abc"))[signs(X)]])


Booster = gt.HistGradientBoostingRegressor
ClassBooster = gt.HistGradientBoostingClassifier
Forest = gt.RandomForestRegressor
ClassForest = gt.RandomForestClassifier
CASES = {
    "iris tree": lambda: iris(gt.DecisionTreeClassifier()),
    "iris forest": lambda: iris(ClassForest(10)),
    "iris booster": lambda: iris(ClassBooster(max_iter=4)),
    "one leaf": lambda: iris(gt.DecisionTreeClassifier(min_samples_split=1000)),
    "one leaf among others": one_leaf_among_others,
    "few categories": lambda: categories(gt.DecisionTreeRegressor(), [2, 3, 7]),
    "deep in categories": lambda: categories(gt.DecisionTreeRegressor(), [12] * 4),
    "over 32 categories": lambda: categories(ClassForest(3, max_depth=4), [40, 70], 3),
    "ordered categories": lambda: categories(
        Booster(max_iter=3, max_bins=600), [600], ordered=True
    ),
    "16,000 categories, boosted": lambda: categories(
        ClassBooster(max_iter=3, max_depth=3, max_bins=16_000), [16_000, 300], 2, 50_000
    ),
    "16,000 categories, bagged": lambda: categories(
        Forest(2, max_depth=4, max_bins=16_000), [16_000, 5], 0, 50_000
    ),
    "missing values": lambda: numbers(ClassBooster(max_iter=4), lambda X: first(X) > 0),
    "infinite values": lambda: numbers(Forest(3), first, [np.inf, -np.inf, np.nan]),
    "random cuts": lambda: numbers(gt.ExtraTreesClassifier(3), signs),
    "a marker": lambda: numbers(ClassForest(3, missing_values=-999), signs, [-999]),
    "several markers": lambda: numbers(
        Booster(max_iter=2, max_depth=4, missing_values=[0, 0.5, -np.inf, np.inf]),
        first,
        [0, 0.5, -np.inf, np.inf],
    ),
    "bagged outputs": lambda: numbers(Forest(2, max_depth=4), lambda X: X + np.arange(3)),
    "boosted outputs": lambda: numbers(
        Booster("poisson", max_iter=2), lambda X: np.exp(X) * [1, 5, 9]
    ),
    "outputs of classes": lambda: numbers(ClassForest(2, max_depth=4), words),
    "labels": lambda: numbers(ClassBooster(max_iter=2), lambda X: (X > [0, 1, 9]).astype(int)),
    "probabilities": lambda: numbers(
        Booster("cross_entropy", max_iter=2), lambda X: expit(first(X))
    ),
    "quantiles": lambda: numbers(
        Booster("quantile", quantile=[0.49, 0.5, 0.51], max_iter=4), first
    ),
}


@cache
def case_of(name):
    return CASES[name]()


def has_labels(case):
    return isinstance(case.model, ClassBooster) and case.model.n_outputs_ > 1


def by_target(case):
    """The probabilities, or the one number, of each target: a list of [rows, classes or 1]."""
    if not is_classifier(case.model):
        return list(case.model.predict(case.X).reshape(len(case.X), -1).T[..., None])
    shares = case.model.predict_proba(case.X)
    if has_labels(case):
        return list(shares.T[..., None])
    return shares if isinstance(shares, list) else [shares]


def assert_onnx_equal(case, outputs):
    predicted = case.model.predict(case.X)
    if not is_classifier(case.model):
        assert_allclose(outputs["prediction"], predicted, rtol=1e-12, atol=1e-14)
        return
    if has_labels(case):
        assert_allclose(outputs["probabilities"], case.model.predict_proba(case.X), rtol=1e-12)
        assert_array_equal(outputs["label"], predicted)
        return
    for k, shares in enumerate(by_target(case)):
        suffix = f"_{k}" if predicted.ndim > 1 else ""
        assert_allclose(outputs[f"probabilities{suffix}"], shares, rtol=1e-12, atol=1e-14)
        assert_array_equal(outputs[f"label{suffix}"], predicted.reshape(len(shares), -1)[:, k])


@pytest.mark.parametrize("name", CASES)
def test_onnxruntime(name):
    case = case_of(name)
    assert_onnx_equal(case, runtimes.onnxruntime_outputs(to_onnx(case.model), case.rows))


def test_onnxruntime_web(tmp_path):
    cases = list(map(case_of, CASES))
    pairs = [(to_onnx(case.model), case.rows) for case in cases]
    for case, outputs in zip(cases, runtimes.onnxruntime_web_outputs(tmp_path, pairs), strict=True):
        assert_onnx_equal(case, outputs)


@pytest.mark.parametrize("runtime", ["gtil", "tl2cgen", "nvforest"])
@pytest.mark.parametrize("name", CASES)
def test_treelite(name, runtime, tmp_path):
    case = case_of(name)
    run = getattr(runtimes, f"{runtime}_outputs")
    wanted = by_target(case)
    if name == "quantiles":
        with pytest.raises(ValueError, match="Treelite cannot sort"):
            to_treelite(case.model)
        return
    if runtime == "nvforest" and len(wanted) > 1:
        with pytest.raises(RuntimeError, match="does not support multi-target"):
            run(to_treelite(case.model), case.rows, tmp_path)
        return
    found = run(to_treelite(case.model), case.rows, tmp_path)
    for k, values in enumerate(wanted):
        # Two boosted classes have one output, for the second. Treelite's softmax is in float32.
        values = values[:, -found.shape[2] :]
        assert_allclose(found[:, k, : values.shape[1]], values, rtol=1e-6, atol=1e-12)
