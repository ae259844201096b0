import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn import tree as theirs

import gputree
from gputree import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from tests.growth.multiway.tables import mixed

METHODS = ["reduced_error", "cost_complexity", "pessimistic", "chi2", "mdl"]


def table(*counts):
    """One categorical column, with so many rows of each class in each category."""
    x = np.repeat(list("abcdef"[: len(counts)]), np.sum(counts, 1))[:, None]
    return x, np.repeat([0, 1] * len(counts), np.ravel(counts))


def flipped(n_rows, seed, share):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((n_rows, 3)).round(2), columns=list("abc"))
    X["kind"] = rng.choice(list("wxyz"), n_rows)
    y = (X["a"] + X["b"] > 1) ^ (X["kind"] == "w")
    return X, y.to_numpy() ^ (rng.random(n_rows) < share)


@pytest.mark.parametrize("split", ["subset", "multiway"])
@pytest.mark.parametrize("method", METHODS)
def test_pruning_undoes_flipped_labels(method, split, tmp_path):
    training = flipped(4000, 0, 0.08)
    test = flipped(4000, 2, 0)
    full = DecisionTreeClassifier(categorical_split=split).fit(*training)
    before = full.fingerprint_
    pruned = full.prune(method, *(flipped(1500, 1, 0.08) if method in METHODS[:2] else ()))
    assert pruned.get_n_leaves() < full.get_n_leaves()
    assert pruned.score(*test) > full.score(*test)
    assert full.fingerprint_ == before
    assert pruned.tree_.n_node_samples[0] == 4000
    pruned.save(tmp_path / "tree")
    assert gputree.load(tmp_path / "tree").fingerprint_ == pruned.fingerprint_


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_the_path_is_scikit_learns(criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (600, 4)) * 1.0
    w = rng.integers(500, 1500, 600)
    y = X[:, 0] + X[:, 1] + rng.normal(0, 60, 600)
    name = "DecisionTreeRegressor" if criterion == "squared_error" else "DecisionTreeClassifier"
    y = y if criterion == "squared_error" else np.digitize(y, [150, 250])
    ours, its = (
        getattr(m, name)(criterion=criterion, min_samples_leaf=8) for m in (gputree, theirs)
    )
    found, expected = (tree.cost_complexity_pruning_path(X, y, w) for tree in (ours, its))
    np.testing.assert_allclose(found.ccp_alphas, expected.ccp_alphas, 1e-8)
    np.testing.assert_allclose(found.impurities, expected.impurities, 1e-8)
    for alpha in found.ccp_alphas[[3, 20, -1]] * 1.0001:
        trees = [tree.set_params(ccp_alpha=alpha).fit(X, y, w) for tree in (ours, its)]
        assert trees[0].tree_.node_count == trees[1].tree_.node_count
        np.testing.assert_allclose(trees[0].predict(X), trees[1].predict(X))
    assert ours.set_params(ccp_alpha=found.ccp_alphas[-1]).fit(X, y, w).get_n_leaves() == 1


@pytest.mark.parametrize("n_classes", [0, 3])
def test_validation_picks_the_best_tree_of_the_path(n_classes):
    X, y = mixed(300, n_classes)
    held = mixed(300, n_classes, seed=1)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    full = kind(categorical_split="multiway", min_samples_leaf=3)
    w = np.arange(300) % 3
    alphas = full.fit(X, y).cost_complexity_pruning_path(X, y).ccp_alphas
    trees = [full.prune("cost_complexity", alpha=alpha * (1 + 1e-9)) for alpha in alphas]
    best = max(reversed(trees), key=lambda tree: round(tree.score(*held, w), 12))
    assert full.prune("cost_complexity", *held, w).fingerprint_ == best.fingerprint_


def test_ccp_alpha_prunes_each_tree_of_a_forest():
    X, y = mixed(400)
    forest = gputree.RandomForestClassifier(3, random_state=0)
    whole = list(forest.fit(X, y).estimators_)
    for tree, pruned in zip(
        whole, forest.set_params(ccp_alpha=0.01).fit(X, y).estimators_, strict=True
    ):
        assert pruned.get_n_leaves() < tree.get_n_leaves()
        afterwards = tree.prune("cost_complexity", alpha=0.01)
        assert np.array_equal(pruned.apply(X), afterwards.apply(X))
        assert np.array_equal(pruned.tree_.value, afterwards.tree_.value)


def test_reduced_error_takes_the_most_helpful_removal_first():
    x = np.arange(4)[:, None]
    tree = DecisionTreeRegressor().fit(x, [0, 2, 10, 12])  # the halves predict 1 and 11, the root 6

    def pruned(y, weights=None):
        return tree.prune("reduced_error", x, y, weights).predict(x).tolist()

    assert pruned([1, 1, 10, 12]) == [1, 1, 10, 12]  # the left split costs 2, the right saves 2
    assert pruned([1, 2, 10, 12], [3, 1, 1, 1]) == [1, 1, 10, 12]  # it costs 3 and saves 1
    assert pruned([1, 2, 10, 12], [1, 3, 1, 1]) == [0, 2, 10, 12]
    # Cutting the root saves 40 - 16 of squared error, and cutting a half only 20 - 18.
    assert pruned([4, 4, 8, 8]) == [6, 6, 6, 6]
    # The root saves 106 - 74, more than a half's 53 - 37, though both halves would save as much.
    assert pruned([7, 0, 12, 5]) == [6, 6, 6, 6]
    # Without the last row the halves save 53 - 37 and 4 - 1, and the root would cost 73 - 57.
    assert pruned([7, 0, 12, 5], [1, 1, 1, 0]) == [1, 1, 11, 11]


def test_pessimistic_pruning_on_quinlans_example():
    # Pure leaves of 6, 9 and 1 rows estimate 1.24 + 1.28 + 0.75; as one leaf with an error, 2.5.
    tree = ID3Classifier().fit(*table((6, 0), (9, 0), (0, 1)))
    assert tree.prune("pessimistic").get_n_leaves() == 1
    # With 3 rows in the last they estimate 3.63, and one leaf with three errors 4.7.
    tree = ID3Classifier().fit(*table((6, 0), (9, 0), (0, 3)))
    assert tree.prune("pessimistic").get_n_leaves() == 3
    weighted = ID3Classifier().fit([["a"], ["b"], ["c"]], [0, 0, 1], [6, 9, 3])
    assert weighted.prune("pessimistic").get_n_leaves() == 3


def test_a_subtree_is_raised_given_the_training_rows():
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [10, 10, 2, 2], 0)
    first = DecisionTreeClassifier().fit(
        X, np.repeat([0, 1, 2, 2], [10, 10, 2, 2]), [1] * 20 + [50] * 4
    )
    assert first.tree_.feature[:2].tolist() == [0, 1]
    # On these labels the second feature alone is right: 2 leaves of 12 beat 10, 10 and 2 + 2.
    raised = first.prune("pessimistic", X, X[:, 1])
    assert raised.tree_.feature.tolist() == [1, -2, -2]
    assert raised.tree_.n_node_samples.tolist() == [24, 12, 12]
    assert first.prune("pessimistic", X, X[:, 1], subtree_raising=False).get_n_leaves() == 3


def test_pruning_an_unpruned_c45_tree_gives_the_pruned_one():
    X, y = mixed(600)
    unpruned = C45Classifier(pruning=False).fit(X, y)
    for rows, raising in (((X, y), True), ((), False)):
        expected = C45Classifier(subtree_raising=raising).fit(X, y)
        found = unpruned.prune("pessimistic", *rows)
        assert found.tree_.node_count == expected.tree_.node_count < unpruned.tree_.node_count
        np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-9)


def test_chi2_keeps_a_split_that_is_significant_or_leads_to_one():
    counts = (8, 2), (5, 5), (3, 7)
    tree = ID3Classifier().fit(*table(*counts))
    p = chi2_contingency(counts, False).pvalue
    assert [tree.prune("chi2", alpha=p * k).get_n_leaves() for k in (0.99, 1.01)] == [1, 3]
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 10, 0)
    assert DecisionTreeClassifier().fit(X, X[:, 0] ^ X[:, 1]).prune("chi2").get_n_leaves() == 4


@pytest.mark.parametrize(("rows", "n_leaves"), [(3, 1), (4, 3)])
def test_mdl_keeps_a_split_that_shortens_the_message(rows, n_leaves):
    # A leaf takes 2 + log2(n + 1) + n H bits, and this split 1. For three pure branches:
    # of 2, 2 and 3 rows, 1 + 3.58 + 3.58 + 4 = 12.17 against 2 + 3 + 6.90 = 11.90 as a leaf;
    # of 2, 2 and 4 rows, 1 + 3.58 + 3.58 + 4.32 = 12.49 against 2 + 3.17 + 8 = 13.17.
    x, y = table((2, 0), (2, 0), (0, rows))
    tree = ID3Classifier().fit(x, y)
    assert tree.prune("mdl").get_n_leaves() == tree.prune("mdl", x, y).get_n_leaves() == n_leaves


@pytest.mark.parametrize("method", METHODS)
def test_equal_weights_of_any_size_change_nothing(method):
    X, y = mixed(300)
    held = mixed(200, seed=1) if method in METHODS[:2] else ()
    trees = [ID3Classifier().fit(X, y, np.full(300, w)) for w in (1, 1e-200, 1e200)]
    assert len({tree.prune(method, *held).fingerprint_ for tree in trees}) == 1


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_pruning_nothing_keeps_the_fingerprint(n_classes):
    X, y = mixed(300, n_classes)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    tree = kind(categorical_split="multiway", max_depth=2, min_impurity_decrease=1e-6).fit(X, y)
    assert tree.prune("cost_complexity", alpha=0).fingerprint_ == tree.fingerprint_


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("hard",), {}, "is unknown. Use one of reduced_error"),
        (("reduced_error",), {}, "needs validation rows"),
        (("cost_complexity",), {}, "either validation rows"),
        (("mdl",), {"alpha": 0.1}, "alpha has no meaning"),
        (("chi2",), {"alpha": 5}, "'alpha' parameter"),
        (("pessimistic",), {"subtree_raising": True}, "needs the training rows"),
        (("pessimistic", [[0]]), {}, "go together"),
        (("pessimistic", [[0], [1]], [0, 7]), {}, "Row 1 of y"),
        (("reduced_error", [[0]], ["0"]), {}, "none of the tree's classes"),
    ],
)
def test_a_wrong_request_is_explained(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier().fit([[0], [1]], [0, 1]).prune(*arguments, **options)


def test_methods_for_classes_refuse_a_regressor():
    with pytest.raises(ValueError, match="defined for classes"):
        DecisionTreeRegressor().fit([[0], [1]], [0, 1]).prune("mdl")
