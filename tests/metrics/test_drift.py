import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.stats import entropy

import gputree as gt
from gputree.metrics import drift, remember_features


@pytest.fixture
def fitted(loans):
    X, y = loans(3000)
    return gt.HistGradientBoostingRegressor(max_iter=30, random_state=0).fit(X, y), X


def shares(column, found):
    if found.categories is None:
        groups = pd.cut(column, [-np.inf, *found.edges, np.inf]).value_counts(sort=False)
    else:
        groups = [column.isin(group).sum() for group in found.categories]
    return np.r_[groups, len(column) - sum(groups)] / len(column)


def test_the_index_is_that_of_the_groups_and_finds_what_moved(loans, fitted):
    model, X = fitted
    later = loans(2000, seed=1)[0]
    later["income"] += 6
    later["town"] = later["town"].replace("Riga", "Lima").mask(later.index < 99, "Riga")
    found = {own.feature: own for own in drift(model, later, X)}
    assert set(list(found)[:2]) == {"town", "income"}
    assert "unused" not in found
    for name in ("income", "town"):
        p, q = shares(X[name], found[name]), shares(later[name], found[name])
        np.testing.assert_allclose([found[name].train_shares, found[name].shares], [p, q])
        assert found[name].psi == pytest.approx(entropy(p, q) + entropy(q, p))
        assert found[name].p_value < 1e-9
    assert found["income"].train_shares[:-1] == pytest.approx(0.09, abs=0.03)
    assert all(found[name].psi < 0.02 < found[name].p_value for name in ("opened", "wait"))


def test_a_saved_model_needs_no_training_rows_and_holds_no_new_value(loans, fitted, tmp_path):
    model, X = fitted
    later = loans(300, seed=1)[0]
    with pytest.raises(ValueError, match="X_train"):
        drift(model, later)
    remember_features(model, X)
    model.save(tmp_path / "model")
    alone = drift(gt.load(tmp_path / "model"), later)
    assert [own[:3] for own in alone] == [own[:3] for own in drift(model, later, X)]
    assert b"secret" not in (tmp_path / "model").read_bytes()
    thresholds = set(model._model.trees.nodes["number"].tolist())
    assert all(set(own.edges) <= thresholds for own in alone if own.feature != "town")
    with pytest.raises(ValueError, match="X_train"):
        drift(model.fit(*loans(100)), later)


def test_many_categories_are_pooled_but_a_common_one_is_not():
    rng = np.random.default_rng(0)
    shops = np.where(rng.random(4000) < 0.2, 77, rng.integers(0, 200, 4000))
    X = {"shop": [f"shop {n}" for n in shops]}
    [found] = drift(gt.DecisionTreeRegressor(max_depth=2).fit(X, shops % 7), X, X)
    assert (found.psi, found.p_value) == (0, 1)
    assert ["shop 77"] in found.categories
    assert len(found.categories) <= 12
    assert found.shares == pytest.approx(shares(pd.Series(X["shop"]), found))


def test_every_form_of_table_gives_the_same_counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3)) * (rng.random((900, 3)) < 0.5)
    model = gt.DecisionTreeRegressor(max_depth=4).fit(X, X.sum(1))
    for table in (scipy.sparse.csr_array(X), gt.Dataset(X, X.sum(1))):
        assert [own.psi for own in drift(model, X, table)] == [0, 0, 0]


def test_a_column_that_pruning_dropped_is_left_out():
    X = {"x": np.arange(40), "kind": ["a", "b"] * 20}
    tree = gt.DecisionTreeRegressor().fit(X, 100 * (X["x"] > 19) + X["x"] % 2)
    remember_features(tree, X)
    pruned = tree.prune("cost_complexity", alpha=1)
    pruned.metadata_ = tree.metadata_
    assert [(own.feature, own.psi) for own in drift(pruned, X)] == [("x", 0)]
