"""With lossless bins, a tree is the one that exhaustive search finds."""

from fractions import Fraction
from math import isnan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as theirs

import gputree
from tests.growth.brute_force import Cart, Row, class_weights, mean, weight
from tests.samples import numbers

CRITERIA = [("gini", 2), ("gini", 4), ("entropy", 2), ("entropy", 3), ("squared_error", 0)]


def random_case(seed, criterion, n_classes):
    rng = np.random.default_rng([seed, n_classes, len(criterion)])
    n_rows = rng.integers(5, 32)
    categorical = [[], [], [0], [2]][seed % 4]
    X = rng.integers(0, rng.integers(2, 9, 3), (n_rows, 3)) * rng.choice([1.0, 0.25, -3.0], 3)
    X[rng.random(X.shape) < rng.choice([0, 0.2], 3)] = np.nan
    y = rng.integers(0, n_classes or 6, n_rows)
    y[:n_classes] = range(n_classes)
    weights = [np.ones(n_rows), rng.integers(0, 4, n_rows), rng.lognormal(0, 2, n_rows)][seed % 3]
    weights[0] = 1
    # Sorting categories by their mean finds the best set only where a leaf may have any size.
    sized = not categorical or n_classes > 2
    parameters = {
        "criterion": criterion,
        "max_depth": [None, None, 2, 4][rng.integers(4)],
        "min_samples_split": int(rng.choice([2, 2, 6])),
        "min_samples_leaf": int(rng.choice([1, 1, 3])) if sized else 1,
        "min_weight_fraction_leaf": rng.choice([0, 0, 0.125]) * sized,
        "min_impurity_decrease": rng.choice([0, 0, 1 / 64]),
    }
    return X, y, weights, categorical, parameters


def divide(tree, node, rows):
    def goes_left(value):
        if isnan(value):
            return tree.missing_go_to_left[node]
        if tree.is_categorical[node]:
            return value in tree.left_categories(node)
        return value <= tree.threshold[node]

    left = [row for row in rows if goes_left(row.x[tree.feature[node]])]
    return left, [row for row in rows if not goes_left(row.x[tree.feature[node]])]


def check_split(tree, node, cart, best, left, right, exact):
    """With ``exact`` sums, equal gains are equal floats, so the order of ties is checked too."""
    feature = tree.feature[node]
    total = weight(left + right)
    assert cart.allows(left)
    assert cart.allows(right)
    assert abs(cart.gain(left, right) - best.gain) <= (0 if exact else 1e-12) * total
    assert tree.gain[node] == pytest.approx(float(best.gain / total), abs=1e-9)
    if exact:
        assert feature == best.feature
        assert best.threshold is None or left == best.left
    if not tree.is_categorical[node]:
        low = max(row.x[feature] for row in left if not isnan(row.x[feature]))
        high = min((row.x[feature] for row in right if not isnan(row.x[feature])), default=np.inf)
        assert tree.threshold[node] == (low + high) / 2
    if not any(isnan(row.x[feature]) for row in left + right):
        assert tree.missing_go_to_left[node] == (weight(left) > weight(right))


@pytest.mark.parametrize(("criterion", "n_classes"), CRITERIA)
@pytest.mark.parametrize("small", [0, 10, 100], ids=["levels", "both", "subtrees"])
def test_every_node_is_what_exhaustive_search_gives(criterion, n_classes, small, subtrees_from):
    subtrees_from(small)
    kind = gputree.DecisionTreeClassifier if n_classes else gputree.DecisionTreeRegressor
    for seed in range(small * 24, small * 24 + 24):
        X, y, weights, categorical, parameters = random_case(seed, criterion, n_classes)
        tree = kind(categorical_features=categorical, **parameters).fit(X, y, weights).tree_
        table = zip(X.tolist(), y.tolist(), weights.tolist(), strict=True)
        everything = [Row(tuple(x), Fraction(t), Fraction(w)) for x, t, w in table if w]
        cart = Cart(everything, categorical, parameters)
        stack = [(0, 0, everything)]
        exact = criterion != "entropy" and seed % 3 < 2
        while stack:
            node, depth, rows = stack.pop()
            shares = [class_weights(rows)[k] / weight(rows) for k in range(n_classes)]
            assert_allclose(tree.value[node, 0], np.array(shares or mean(rows), float), 0, 1e-9)
            assert tree.n_node_samples[node] == len(rows)
            assert tree.weighted_n_node_samples[node] == pytest.approx(float(weight(rows)))
            best = cart.best(rows, depth)
            assert tree.is_leaf[node] == (best is None), seed
            if best:
                left, right = divide(tree, node, rows)
                check_split(tree, node, cart, best, left, right, exact)
                stack.append((tree.children_left[node], depth + 1, left))
                stack.append((tree.children_right[node], depth + 1, right))


def preorder(tree):
    order = []
    stack = [0]
    while stack:
        order.append(node := stack.pop())
        if tree.children_left[node] >= 0:
            stack += tree.children_right[node], tree.children_left[node]
    return order


@pytest.mark.parametrize(("criterion", "n_classes"), CRITERIA)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4, "min_samples_leaf": 15},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 19},
        {"max_leaf_nodes": 12, "max_depth": 4},
        {"min_samples_leaf": 0.02, "min_samples_split": 0.1},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.008},
    ],
    ids=str,
)
def test_trees_are_scikit_learns_where_no_gains_tie(criterion, n_classes, limits):
    X, y = numbers(1500, n_classes, n_values=128)
    y = y if n_classes else np.log(y)  # several features could cut the same outlier off: a tie
    weights = np.random.default_rng(1).uniform(0.2, 2, len(y))  # which break the ties
    name = "DecisionTreeClassifier" if n_classes else "DecisionTreeRegressor"
    ours, expected = (
        getattr(library, name)(criterion=criterion, random_state=0, **limits).fit(X, y, weights)
        for library in (gputree, theirs)
    )
    mine = preorder(ours.tree_)
    its = preorder(expected.tree_)
    for array in ("feature", "threshold", "n_node_samples", "weighted_n_node_samples", "value"):
        got = getattr(ours.tree_, array)[mine]
        wanted = getattr(expected.tree_, array)[its]
        assert_allclose(got, wanted, 1e-9, 1e-12, err_msg=array)
    assert_allclose(ours.feature_importances_, expected.feature_importances_, atol=1e-9)
    assert ours.get_depth() == expected.get_depth()
    assert ours.get_n_leaves() == expected.get_n_leaves()
    unseen = numbers(300, seed=2)[0].astype(np.float32)
    assert_allclose(ours.predict(unseen), expected.predict(unseen))
    paths = ours.decision_path(unseen).toarray()[:, mine]
    assert_array_equal(paths, expected.decision_path(unseen).toarray()[:, its])
    assert_array_equal(
        np.argsort(mine)[ours.apply(unseen)], np.argsort(its)[expected.apply(unseen)]
    )


@pytest.mark.parametrize("speculation", [0.0, 0.5, 1.0])
def test_a_leaf_limit_keeps_what_a_heap_takes_from_the_whole_tree(speculation, monkeypatch):
    monkeypatch.setattr("gputree.kernels.cpu.builder.CpuTreeBuilder.speculation", speculation)
    X, y = numbers(400, n_values=32)
    whole = gputree.DecisionTreeRegressor().fit(X, y).tree_
    gains = whole.gain * whole.weighted_n_node_samples
    leaves = [0]
    for n_leaves in range(2, 60):
        leaves.remove(best := max(leaves, key=gains.__getitem__))
        leaves += whole.children_left[best], whole.children_right[best]
        tree = gputree.DecisionTreeRegressor(max_leaf_nodes=n_leaves).fit(X, y).tree_
        assert_allclose(np.sort(tree.value[tree.is_leaf], None), np.sort(whole.value[leaves], None))


def test_over_eight_categories_take_the_best_prefix_of_any_classs_order():
    rng = np.random.default_rng(0)
    for _ in range(10):
        counts = rng.integers(1, 40, (13, 4))
        x, y = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 4)
        stump = gputree.DecisionTreeClassifier(max_depth=1, categorical_features=[0])
        total = counts.sum(0)
        orders = np.argsort(counts / counts.sum(1)[:, None], 0).T
        lefts = np.concatenate([np.cumsum(counts[order], 0)[:-1] for order in orders])
        purity = sum((side**2).sum(1) / side.sum(1) for side in (lefts, total - lefts))
        gain = (purity.max() - total @ total / len(y)) / len(y)
        assert stump.fit(x[:, None], y).tree_.gain[0] == pytest.approx(gain)


def test_features_are_drawn_uniformly_and_anew_at_each_node():
    X, y = numbers(200)
    forest = gputree.RandomForestRegressor(500, max_features=1, max_depth=2, random_state=0)
    trees = [member.tree_ for member in forest.fit(X, y).estimators_]
    pairs = np.array([tree.feature[[0, 1 + tree.is_leaf[1]]] for tree in trees])
    assert_allclose(np.bincount(pairs[:, 0]) / len(pairs), 0.2, atol=0.06)
    assert np.mean(pairs[:, 0] == pairs[:, 1]) == pytest.approx(0.2, abs=0.06)


def test_a_random_cut_is_uniform_within_the_nodes_own_range():
    x = np.linspace(0, 1, 250) ** 2  # so that uniform in value is not uniform in rank
    extra = gputree.ExtraTreesRegressor(600, max_depth=2, random_state=0).fit(x[:, None], x)
    trees = [member.tree_ for member in extra.estimators_]
    roots = np.array([tree.threshold[0] for tree in trees])
    lefts = [tree.threshold[1] / tree.threshold[0] for tree in trees if not tree.is_leaf[1]]
    for shares in (roots, lefts):
        assert 0 < min(shares) < max(shares) < 1
        assert_allclose(np.quantile(shares, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.06)
