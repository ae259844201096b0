"""The splits of the textbook's options, against searches written out in full."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, entropy

from gputree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from tests.growth.multiway.tables import mixed, weather

IMPURITY = {
    "gini": lambda y, w: 1 - ((np.bincount(y, w) / w.sum()) ** 2).sum(),
    "entropy": lambda y, w: entropy(np.bincount(y, w), base=2),
    "squared_error": lambda y, w: np.cov(y, aweights=w, ddof=0),
    "sdr": lambda y, w: np.cov(y, aweights=w, ddof=0) ** 0.5,
}
KINDS = {"gini": 3, "entropy": 2, "squared_error": 0, "sdr": 0}


def tree_for(criterion, **parameters):
    kind = DecisionTreeClassifier if KINDS[criterion] else DecisionTreeRegressor
    return kind(criterion=criterion, **parameters)


def gain(criterion, groups, y, w):
    groups = np.asarray(groups)
    impurity = IMPURITY[criterion]
    parts = [groups == g for g in np.unique(groups)]
    return impurity(y, w) - sum(w[p].sum() / w.sum() * impurity(y[p], w[p]) for p in parts)


@pytest.mark.parametrize("criterion", KINDS)
@pytest.mark.parametrize("kind", ["subset", "one_vs_rest", "multiway"])
def test_a_stump_is_the_best_of_its_kind(criterion, kind):
    X, y = mixed(300, KINDS[criterion])
    w = np.random.default_rng(0).random(300)
    codes = X["colour"].cat.codes.to_numpy()
    stump = tree_for(criterion, max_depth=1, categorical_split=kind, min_impurity=1e-9)
    found = stump.fit(X[["colour"]], y, w).apply(X[["colour"]])
    sizes = {"subset": (1, 2, 3), "one_vs_rest": (1,), "multiway": ()}[kind]
    splits = [np.isin(codes, left) for n in sizes for left in combinations(range(-1, 5), n)]
    best = max(gain(criterion, groups, y, w) for groups in splits or [codes])
    assert gain(criterion, found, y, w) == pytest.approx(best)
    assert stump.get_n_leaves() == (6 if kind == "multiway" else 2)


@pytest.mark.parametrize("criterion", KINDS)
def test_several_cuts_are_chosen_together_and_missing_is_a_branch(criterion):
    X, y = mixed(200, KINDS[criterion])
    x = (X[["size"]] * 2).round().to_numpy()
    w = np.ones(200)
    stump = tree_for(criterion, max_depth=1, numeric_branches=4).fit(x, y)
    best = max(
        gain(criterion, np.where(np.isnan(x[:, 0]), -1, np.searchsorted(cuts, x[:, 0])), y, w)
        for cuts in combinations(np.unique(x)[:-2], 3)
    )
    assert gain(criterion, stump.apply(x), y, w) == pytest.approx(best)
    assert [b.missing for b in stump.tree_.branches(0)] == [False] * 4 + [True]


@pytest.mark.parametrize("n_values", [30, 3000])
def test_no_more_intervals_are_made_than_help(n_values):
    x = np.arange(n_values)[:, None]
    y = (x[:, 0] >= n_values // 3) * 1 + (x[:, 0] >= n_values // 2)
    tree = DecisionTreeClassifier(numeric_branches=8, max_bins=4000).fit(x, y)
    assert tree.score(x, y) == 1
    if n_values == 30:
        assert [(b.low, b.high) for b in tree.tree_.branches(0)] == [
            (None, 9.5),
            (9.5, 14.5),
            (14.5, None),
        ]


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("entropy", 4), ("squared_error", 0)]
)
@pytest.mark.parametrize("limits", [{}, {"max_leaf_nodes": 9}, {"min_impurity_decrease": 0.004}])
def test_the_search_on_the_host_agrees_with_the_back_ends(criterion, n_classes, limits):
    X, y = mixed(1500, n_classes)
    w = np.random.default_rng(1).random(1500)
    plain = tree_for(criterion, min_samples_leaf=25, min_weight_fraction_leaf=0.02, **limits)
    expected = plain.fit(X, y, w).apply(X)
    assert (plain.set_params(min_impurity=1e-12).fit(X, y, w).apply(X) == expected).all()


def test_gain_ratio_chooses_among_features_of_average_gain():
    y = np.repeat([0, 1], 20)
    many = np.arange(40) // 5
    fair = (np.arange(40) >= 18) * 1
    rare = (np.arange(40) == 0) * 1
    X = pd.DataFrame({"many": many, "fair": fair, "rare": rare}).astype("category")

    def root(columns, criterion):
        stump = DecisionTreeClassifier(criterion=criterion, categorical_split="multiway")
        return columns[stump.fit(X[columns], y).tree_.feature[0]]

    assert root(["many", "fair", "rare"], "entropy") == "many"  # gains 1, 0.76 and 0.03
    assert root(["many", "fair", "rare"], "gain_ratio") == "fair"  # ratios 0.33, 0.76 and 0.15
    assert root(["many", "fair"], "gain_ratio") == "many"  # 0.76 is now under the mean


def test_a_split_beyond_max_leaf_nodes_is_passed_over():
    X, y, _ = weather()
    trees = {n: ID3Classifier(max_leaf_nodes=n).fit(X, y) for n in range(2, 7)}
    assert [tree.get_n_leaves() for tree in trees.values()] == [2, 3, 4, 5, 5]
    assert [X.columns[trees[n].tree_.feature[0]] for n in (2, 3)] == ["humidity", "outlook"]


def test_every_branch_meets_min_samples_leaf():
    X, y = mixed(800)
    options = {"categorical_split": "multiway", "numeric_branches": 5, "min_samples_leaf": 12}
    tree = DecisionTreeClassifier(**options).fit(X, y)
    view = tree.tree_
    assert view.n_children.max() > 2
    assert view.n_node_samples.min() >= 12
    assert (np.asarray(tree.decision_path(X).sum(0))[0] == view.n_node_samples).all()


def test_chi2_alpha_allows_only_significant_splits():
    x = np.repeat(["a", "b", "c"], 10)[:, None]
    y = np.repeat([0, 1] * 3, [8, 2, 5, 5, 3, 7])
    p = chi2_contingency([[8, 2], [5, 5], [3, 7]], correction=False).pvalue
    for weight in (1.0, 1e-200, 1e200):
        trees = [
            ID3Classifier(chi2_alpha=p * k).fit(x, y, np.full(30, weight)) for k in (0.99, 1.01)
        ]
        assert [tree.get_n_leaves() for tree in trees] == [1, 3]


@pytest.mark.parametrize("criterion", KINDS)
def test_a_node_under_min_impurity_is_a_leaf(criterion):
    X, y = mixed(300, KINDS[criterion], missing=0)
    least = 0.6 * IMPURITY[criterion](y, np.ones(300))
    tree = tree_for(criterion, min_impurity=least, max_exhaustive_categories=None).fit(X, y)
    passes = tree.decision_path(X).toarray().T > 0
    found = np.array([IMPURITY[criterion](y[rows], np.ones(rows.sum())) for rows in passes])
    assert ((found < least) == tree.tree_.is_leaf).all()


@pytest.mark.parametrize("criterion", ["sdr", "squared_error"])
def test_targets_far_from_the_mean_are_fitted_exactly(criterion):
    x = np.repeat(np.arange(8), 20)[:, None]
    y = np.repeat([0, 1, 1e9, 1e9 + 1], 40)
    tree = DecisionTreeRegressor(criterion=criterion, max_depth=2, categorical_split="multiway")
    assert (tree.fit(x, y).predict(x) == y).all()


@pytest.mark.parametrize("tree", [ID3Classifier(), DecisionTreeClassifier(numeric_branches=4)])
def test_infinities_and_missing_are_told_apart(tree):
    x = np.repeat([-np.inf, 2, 7, np.inf, np.nan], 20)[:, None]
    y = np.repeat(range(5), 20)
    assert tree.fit(np.hstack([x * np.nan, x]), y).score(np.hstack([x, x]), y) == 1


def test_cart_splits_on_zero_gain_and_id3_does_not():
    X, y = [["a", "a"], ["a", "b"], ["b", "a"], ["b", "b"]], [0, 1, 1, 0]
    assert DecisionTreeClassifier(categorical_split="multiway").fit(X, y).score(X, y) == 1
    assert ID3Classifier().fit(X, y).get_n_leaves() == 1


@pytest.mark.parametrize("kind", ["subset", "one_vs_rest", "multiway"])
def test_random_cuts_and_drawn_features_follow_the_seed(kind):
    X, y = mixed(200, missing=0)
    options = {"splitter": "random", "max_features": 1, "categorical_split": kind}
    trees = [
        DecisionTreeClassifier(numeric_branches=3, random_state=seed, **options).fit(X, y)
        for seed in (0, 0, 1)
    ]
    assert trees[0].fingerprint_ == trees[1].fingerprint_ != trees[2].fingerprint_
    assert trees[2].score(X, y) > 0.99
