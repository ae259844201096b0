import numpy as np
import pytest

import gputree as gt
from gputree.metrics import tree_correlation

rng = np.random.default_rng(0)
X, UNSEEN = rng.normal(size=(2, 400, 6))
Y, UNSEEN_Y = (table[:, :3].sum(1) + rng.normal(size=400) / 4 for table in (X, UNSEEN))


def test_it_is_the_mean_over_all_pairs_of_trees():
    forest = gt.RandomForestRegressor(8, random_state=0).fit(X, Y)
    weights = rng.random(400)
    errors = [tree.predict(UNSEEN) - UNSEEN_Y for tree in forest.estimators_]
    covariances = np.cov(errors, aweights=weights, ddof=0)
    found = tree_correlation(forest, UNSEEN, UNSEEN_Y, weights)
    assert found.tree_variance == pytest.approx(covariances.diagonal().mean())
    pairs = covariances[np.triu_indices(8, 1)]
    assert found.correlation == pytest.approx(pairs.mean() / found.tree_variance)
    assert found.variance(1) == pytest.approx(found.tree_variance)
    assert found.variance(np.inf) == pytest.approx(pairs.mean())


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_the_variance_left_is_that_of_the_forest(edges):
    forest = gt.RandomForestClassifier(9, random_state=0).fit(X, np.digitize(Y, edges))
    variances = forest.predict_proba(UNSEEN).var(0)
    expected = variances[1] if len(edges) == 1 else variances.sum()
    assert tree_correlation(forest, UNSEEN).variance() == pytest.approx(expected)


def test_drawing_fewer_features_makes_trees_err_less_alike():
    few, every = (
        gt.RandomForestRegressor(20, max_features=n, random_state=0).fit(X, Y) for n in (2, 6)
    )
    few, every = (tree_correlation(forest, UNSEEN, UNSEEN_Y) for forest in (few, every))
    assert few.correlation < every.correlation


def test_a_dict_of_columns_is_a_table_too():
    columns = {f"x{j}": column for j, column in enumerate(X.T)}
    forest = gt.RandomForestRegressor(3, random_state=0).fit(columns, Y)
    from_array = gt.RandomForestRegressor(3, random_state=0).fit(X, Y)
    assert tree_correlation(forest, columns, Y) == tree_correlation(from_array, X, Y)


def test_constant_trees_have_no_correlation_and_no_variance():
    found = tree_correlation(gt.RandomForestRegressor(3).fit(X, np.ones(400)), UNSEEN)
    assert np.isnan(found.correlation)
    assert found.variance() == 0


def test_boosted_trees_are_refused():
    with pytest.raises(TypeError, match="not a mean of trees"):
        tree_correlation(gt.HistGradientBoostingRegressor(max_iter=3).fit(X, Y), X)


def test_labels_that_the_forest_does_not_know_are_refused():
    X, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
    forest = gt.RandomForestClassifier(3, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="y holds '0' and none of the forest's classes"):
        tree_correlation(forest, X, y.astype(str))
