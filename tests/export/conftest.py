from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone, is_classifier

import gputree as gt


class Logistic:
    def gradients(self, y, raw):
        p = expit(raw)
        return p - (y if raw.ndim == 1 else np.eye(raw.shape[1])[y]), p * (1 - p)


class SmoothL1:
    def gradients(self, y, raw):
        return np.tanh(raw - y), np.ones_like(raw)


_CLASSIFIERS = {
    "tree": gt.DecisionTreeClassifier(),
    "shallow tree": gt.DecisionTreeClassifier(max_depth=3),
    "lone leaf": gt.DecisionTreeClassifier(min_samples_split=10_000),
    "id3": gt.ID3Classifier(),
    "intervals": gt.DecisionTreeClassifier(numeric_branches=4, categorical_split="one_vs_rest"),
    "multiway bagging": gt.BaggingClassifier(
        gt.DecisionTreeClassifier(categorical_split="multiway"), n_estimators=3
    ),
    "bagged c4.5": gt.BaggingClassifier(gt.C45Classifier(), 2),  # whose members do not mix
    "forest": gt.RandomForestClassifier(7),
    "hard votes": gt.RandomForestClassifier(7, max_depth=4, voting="hard"),
    "extra trees": gt.ExtraTreesClassifier(5, min_samples_leaf=3),
    "bagging": gt.BaggingClassifier(n_estimators=5, max_features=0.7),
    "adaboost": gt.AdaBoostClassifier(gt.DecisionTreeClassifier(max_depth=2), n_estimators=8),
    "boosting": gt.HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=3),
    "automatic": gt.AutoBoostingClassifier(learning_rate=1.0, n_iter_no_change=1, max_depth=2),
    "signed forest": gt.RandomForestClassifier(2, max_depth=5, negative_weights="keep"),
    "boosting by a user's loss": gt.HistGradientBoostingClassifier(Logistic(), max_iter=2),
}
_REGRESSORS = {
    "tree": gt.DecisionTreeRegressor(),
    "lone leaf": gt.DecisionTreeRegressor(min_samples_split=10_000),
    "multiway": gt.DecisionTreeRegressor(categorical_split="multiway", numeric_branches=3),
    "quantile boosting": gt.HistGradientBoostingRegressor("quantile", quantile=0.8, max_iter=6),
    "forest": gt.RandomForestRegressor(5),
    "extra trees": gt.ExtraTreesRegressor(5),
    "bagging": gt.BaggingRegressor(n_estimators=4),
    "few bins": gt.DecisionTreeRegressor(max_bins=8),
    "median tree": gt.DecisionTreeRegressor(criterion="absolute_error", max_depth=3),
    "poisson tree": gt.DecisionTreeRegressor(criterion="poisson", max_depth=4),
    "monotonic forest": gt.RandomForestRegressor(2, max_depth=4, monotonic_cst={"size": 1}),
    "monotonic boosting": gt.HistGradientBoostingRegressor(max_iter=3, monotonic_cst={"size": -1}),
    "signed boosting": gt.HistGradientBoostingRegressor(max_iter=3, negative_weights="keep"),
    "boosting by a user's loss": gt.HistGradientBoostingRegressor(SmoothL1(), max_iter=3),
    "many categories": gt.DecisionTreeRegressor(max_depth=5, max_exhaustive_categories=3),
    **{
        f"{loss} boosting": gt.HistGradientBoostingRegressor(loss, max_iter=6)
        for loss in ("squared_error", "absolute_error", "poisson", "gamma", "huber", "tweedie")
    },
}
_CASES = {
    **{f"{name}, {n} classes": (model, n) for name, model in _CLASSIFIERS.items() for n in (2, 4)},
    **{f"{name}, regression": (model, 0) for name, model in _REGRESSORS.items()},
}
# Of all the exports that predict, only C can express these.
_C_CASES = {
    "c4.5, 2 classes": (gt.C45Classifier(), 2),
    "c4.5, 4 classes": (gt.C45Classifier(pruning=False), 4),
    "adaboost, regression": (gt.AdaBoostRegressor(n_estimators=6), 0),
    "tree, 1 class": (gt.DecisionTreeClassifier(), 1),
    "boosting, 1 class": (gt.HistGradientBoostingClassifier(max_iter=1), 1),
    "adaboost, 1 class": (gt.AdaBoostClassifier(n_estimators=1), 1),
}
_SEVERAL_OUTPUTS = {
    "forest, 2 outputs of classes": (gt.RandomForestClassifier(3, max_depth=5), 4),
    "tree, 2 outputs of 2 classes": (gt.DecisionTreeClassifier(max_depth=4), 2),
    "forest, 2 outputs": (gt.RandomForestRegressor(2, max_depth=4), 0),
    "boosting, 2 outputs": (gt.HistGradientBoostingRegressor("poisson", max_iter=3), 0),
}
# The other runtimes get such models in ``test_runtimes.py``.
_LINKED = {
    "boosting, 2 labels": (gt.HistGradientBoostingClassifier(max_iter=3), 0),
    "boosting, probabilities": (gt.HistGradientBoostingRegressor("cross_entropy", max_iter=3), 0),
    "boosting, quantiles": (
        gt.HistGradientBoostingRegressor("quantile", quantile=[0.49, 0.5, 0.51], max_iter=3),
        0,
    ),
}
_ALL_CASES = _CASES | _C_CASES | _SEVERAL_OUTPUTS | _LINKED


class Case(NamedTuple):
    model: Any
    X: pd.DataFrame  # rows that training did not see
    expected: np.ndarray  # probabilities, or numbers


def _table(rng, n, n_towns):
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "day": 20261200.0 + rng.integers(0, 9, n),  # closer than float32 can tell
            "reach": rng.choice([-np.inf, 1e-9, 3e-9, np.inf], n),
            "colour": rng.choice(["red", "green", "blue", "grey"], n),
            "town": [f"town {i}" for i in rng.integers(0, n_towns, n)],
            "floor": pd.Categorical(rng.choice([10, 20, 30], n), categories=[5, 30, 20, 10]),
        }
    )
    return X.mask(rng.random(X.shape) < 0.1)


@cache
def _fit(name, numeric):
    model, n_classes = _ALL_CASES[name]
    rng = np.random.default_rng(0)
    X = _table(rng, 500, 70)
    unseen = _table(rng, 1000, 80)
    signal = X["size"].fillna(2) + X["day"].fillna(0) % 2 + (X["reach"] > 2e-9) + rng.random(500)
    if numeric:
        X = X.iloc[:, :3]
        unseen = unseen.iloc[:, :3]
    else:
        signal += 2 * X["colour"].isin(["red", "grey"]) + X["town"].str.endswith("1").eq(True)
    y = pd.qcut(signal, n_classes, list("abcd"[:n_classes])) if n_classes else np.exp(signal / 3)
    if name in _SEVERAL_OUTPUTS:
        y = np.column_stack([np.where(X["size"] > 0, "up", "down") if n_classes else 1 / y, y])
    if name in _LINKED:
        y = np.column_stack([signal > 1, signal > 4]) if is_classifier(model) else y / (1 + y)
    model = clone(model).set_params(random_state=0, device="cpu")
    weights = rng.integers(1, 4, 500)
    if model.negative_weights == "keep":
        weights[::6] = -1
    model.fit(X, np.asarray(y), sample_weight=weights)
    predict = model.predict_proba if is_classifier(model) else model.predict
    return Case(model, unseen, predict(unseen))


@pytest.fixture(params=_CASES)
def case(request):
    """Each kind of model, on numbers and categories with missing and unseen values."""
    return _fit(request.param, numeric=False)


@pytest.fixture(params=_CASES)
def numeric_case(request):
    return _fit(request.param, numeric=True)


@pytest.fixture(scope="session")
def every_case():
    return {name: _fit(name, numeric=False) for name in _ALL_CASES}


@pytest.fixture(params=_ALL_CASES)
def case_name(request):
    return request.param


@pytest.fixture(params=_SEVERAL_OUTPUTS)
def several_outputs(request):
    return _fit(request.param, numeric=False)
