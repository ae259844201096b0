import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from tests.samples import quick


def towns(n_rows, n_towns, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_towns, size=n_rows)
    X = pd.DataFrame(
        {
            "town": np.where(rng.random(n_rows) < 0.05, None, np.char.add("c", codes.astype(str))),
            "u": rng.normal(size=n_rows),
            "kind": rng.choice(list("abc"), n_rows),
        }
    )
    effects = rng.normal(size=n_towns)[codes] + (X["kind"] == "b")
    return X, (effects + X["u"] + rng.normal(size=n_rows)).to_numpy()


def test_a_stump_on_well_filled_categories_is_that_of_the_exhaustive_search():
    X, y = towns(6000, 30)
    X = X[["town"]].fillna("none")
    stump = gputree.DecisionTreeRegressor(max_depth=1, category_smoothing=1e-9)
    expected = gputree.DecisionTreeRegressor(max_depth=1, max_exhaustive_categories=None).fit(X, y)
    assert_allclose(stump.fit(X, y).predict(X), expected.predict(X))


def test_leaves_hold_the_means_of_the_rows_that_the_saved_sets_send_to_them(tmp_path):
    X, y = towns(9000, 40)
    gputree.DecisionTreeRegressor(max_depth=6).fit(X, y).save(tmp_path / "tree")
    tree = gputree.load(tmp_path / "tree")
    assert {0, 2} <= set(tree.tree_.feature[tree.tree_.is_categorical])
    assert_allclose(tree.predict(X), pd.Series(y).groupby(tree.apply(X)).transform("mean"))


def test_each_of_many_classes_is_found_from_its_categories():
    codes = np.random.default_rng(0).integers(60, size=9000)
    X = pd.DataFrame({"town": np.char.add("c", codes.astype(str))})
    assert gputree.DecisionTreeClassifier().fit(X, codes % 5).score(X, codes % 5) == 1


def test_the_targets_of_held_out_rows_do_not_leak_into_their_scores():
    X, y = towns(1500, 250)
    noise = np.random.default_rng(1).normal(size=len(y))
    options = {"early_stopping": True, "validation_fraction": 0.5, "category_smoothing": 0.1}
    model = gputree.HistGradientBoostingRegressor(random_state=0, **options).fit(X[["town"]], noise)
    assert model.validation_score_.max() < 0.98 * model.validation_score_[0]


@pytest.mark.parametrize("as_dataset", [False, True])
def test_a_warm_start_equals_one_longer_fit(as_dataset):
    X, y = towns(800, 100)
    rows = (gputree.Dataset(X, y),) if as_dataset else (X, y)
    model = quick("HistGradientBoostingRegressor", warm_start=True).fit(*rows)
    longer = quick("HistGradientBoostingRegressor", max_iter=6).fit(*rows)
    assert model.set_params(max_iter=6).fit(*rows).fingerprint_ == longer.fingerprint_


def test_a_dataset_file_and_batches_keep_the_order_of_grades(tmp_path):
    codes = np.random.default_rng(0).integers(8, size=400)
    X = pd.DataFrame({"grade": pd.Categorical(codes, range(8), ordered=True)})
    y = codes % 2
    gputree.Dataset.from_batches([(X[:99], y[:99]), (X[99:], y[99:])]).save(tmp_path / "bins")
    stump = gputree.DecisionTreeClassifier(max_depth=1).fit(gputree.Dataset.open(tmp_path / "bins"))
    left = stump.tree_.left_categories(0)
    assert_array_equal(left, range(len(left)))
    assert stump.set_params(max_exhaustive_categories=None).fit(X, y).score(X, y) == 1
