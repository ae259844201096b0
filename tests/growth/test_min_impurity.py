"""``min_impurity`` on binary trees."""

import numpy as np
import pytest
from sklearn.base import is_classifier

from gputree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.growth import grow
from tests.compatibility.pins import table

TREES = [
    DecisionTreeClassifier(),
    DecisionTreeClassifier(criterion="entropy", max_features=2),
    DecisionTreeClassifier(max_leaf_nodes=40),
    DecisionTreeRegressor(min_samples_leaf=4),
    DecisionTreeRegressor(max_leaf_nodes=40, splitter="random"),
]


def fitted(tree, limit, device="cpu"):
    X, y, weights = table(400)
    X = X.select_dtypes("number")
    y = (y > np.median(y)) if is_classifier(tree) else y
    tree.set_params(min_impurity=limit, random_state=0, device=device)
    return tree.fit(X, y, weights + 0.5), X, y, weights + 0.5


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_a_tiny_limit_gives_plain_cart_on_the_same_kernels(tree, monkeypatch):
    monkeypatch.delattr(grow, "grow_multiway")
    plain = fitted(tree, 0.0)[0].fingerprint_
    assert fitted(tree, 1e-300)[0].fingerprint_ == plain


def test_the_same_tree_on_categories_has_the_same_fingerprint_under_a_limit():
    X, y, _ = table(400)
    plain, limited = (DecisionTreeRegressor(min_impurity=x).fit(X, y) for x in (0.0, 1e-300))
    assert (plain.tree_.is_categorical & plain.tree_.missing_go_to_left).any()
    assert limited.fingerprint_ == plain.fingerprint_


@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_no_node_below_the_limit_is_split_on_either_back_end(tree, cuda):
    limit = 0.3
    plain = fitted(tree, 0.0)[0].fingerprint_
    on_cuda = fitted(tree, limit, "cuda")[0].fingerprint_
    tree, X, y, weights = fitted(tree, limit)
    assert on_cuda == tree.fingerprint_ != plain
    paths = tree.decision_path(X).toarray().astype(bool)
    for node in np.flatnonzero(~tree.tree_.is_leaf):
        rows = paths[:, node]
        mean = np.average(y[rows], weights=weights[rows])
        impurity = np.average((y[rows] - mean) ** 2, weights=weights[rows])
        if tree.criterion == "entropy":
            impurity = -mean * np.log2(mean) - (1 - mean) * np.log2(1 - mean)
        assert impurity * (2 if tree.criterion == "gini" else 1) >= limit
