"""A model keeps no value of a column that none of its splits uses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gputree
from tests.robustness.zoo import ESTIMATORS, each, small

ROWS = np.arange(120)
Y = ROWS % 2
# Each address has both classes, so a split on it gains nothing.
X = pd.DataFrame({"x": Y, "email": [f"user{i // 2}@example.org" for i in ROWS]})


def holds_an_address(model, tmp_path):
    model.save(tmp_path / "m")
    forms = [(tmp_path / "m").read_bytes(), pickle.dumps(model)]
    if not isinstance(model, gputree.QuantileForestRegressor):  # It has no exports.
        forms.append(gputree.export.to_c(model).encode())
    found = {b"example.org" in form for form in forms}
    assert len(found) == 1
    return found.pop()


@each(ESTIMATORS)
def test_no_estimator_keeps_them(kind, tmp_path):
    model = small(kind, max_features=1.0, bootstrap=False, max_iter=1).fit(X, Y)
    assert not model.feature_importances_[1]
    assert not holds_an_address(model, tmp_path)
    for anything in (X.email, np.nan, ROWS, ROWS + 2**60, [1, "a"] * 60):
        assert_array_equal(model.predict(X.assign(email=anything)), model.predict(X))
    assert_array_equal(model.predict(gputree.Dataset(X, Y)), model.predict(X))


@each([gputree.DecisionTreeRegressor, gputree.RandomForestRegressor, gputree.AutoBoostingRegressor])
def test_noise_does_not_make_a_model_split_on_distinct_addresses(kind, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    table = pd.DataFrame({"x": x, "email": [f"user{i}@example.org" for i in range(600)]})
    assert not holds_an_address(kind(random_state=0).fit(table, x + noise), tmp_path)


@pytest.mark.parametrize("is_binned", [False, True])
def test_a_split_on_a_repeated_address_keeps_none_of_the_distinct_ones(is_binned, tmp_path):
    emails = [f"user{i}@example.org" for i in range(570)] + ["shared"] * 30 + [None] * 100
    table = pd.DataFrame({"email": emails})
    y = (table.email == "shared") + 0.1 * table.email.isna()
    given = gputree.Dataset(table, y) if is_binned else table
    model = gputree.HistGradientBoostingRegressor(warm_start=True).fit(given, y)
    assert not holds_an_address(model, tmp_path)
    assert model.predict(table[570:])[0] == pytest.approx(1, abs=0.01)
    assert not holds_an_address(model.set_params(max_iter=101).fit(given, y), tmp_path)


def test_nor_does_a_part_of_a_model_that_used_them(tmp_path):
    table = X.assign(email=[f"user{i // 2 % 2}@example.org" for i in ROWS])
    y = 10 * Y + ROWS // 2 % 2
    tree = gputree.DecisionTreeRegressor().fit(table, y)
    booster = gputree.HistGradientBoostingRegressor(max_depth=1, learning_rate=1, max_iter=2)
    forest = gputree.RandomForestRegressor(9, max_depth=1, max_features=1, random_state=0)
    member = max(forest.fit(table, y).estimators_, key=lambda tree: tree.feature_importances_[0])
    for whole, part in [
        (tree, tree.prune("cost_complexity", alpha=1)),
        (booster.fit(table, y), booster.truncate(1)),
        (forest, member),
    ]:
        assert holds_an_address(whole, tmp_path)
        assert not holds_an_address(part, tmp_path)


@pytest.mark.parametrize("is_binned", [False, True])
@pytest.mark.parametrize("dtype", [object, "category", pd.CategoricalDtype(list("cxab"), True)])
def test_a_warm_start_can_begin_to_use_the_column(dtype, is_binned):
    table = pd.DataFrame({"x": Y, "c": pd.Series(list("abc" * 40), dtype=dtype)})
    data = (table, 10 * Y + ROWS % 3 % 2)
    data = (gputree.Dataset(*data),) if is_binned else data
    settings = {"max_depth": 1, "learning_rate": 1, "warm_start": True}
    booster = gputree.HistGradientBoostingRegressor(max_iter=1, **settings).fit(*data)
    assert not booster.feature_importances_[1]
    longer = gputree.HistGradientBoostingRegressor(max_iter=4, **settings).fit(*data)
    assert longer.feature_importances_[1]
    assert booster.set_params(max_iter=4).fit(*data).fingerprint_ == longer.fingerprint_
    assert_array_equal(booster.predict(table), longer.predict(table))
