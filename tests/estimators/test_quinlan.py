import numpy as np
import pandas as pd
import pytest

from gputree import C45Classifier, ID3Classifier, export_text
from tests.growth.multiway.tables import mixed, weather, weka

MODES = {"default": {}, "no_raising": {"subtree_raising": False}, "unpruned": {"pruning": False}}
TABLES = "contact-lenses diabetes hypothyroid iris labor weather.nominal weather.numeric"


def test_id3_grows_the_well_known_tree():
    X, y, _ = weather()
    assert export_text(ID3Classifier().fit(X, y), show_weights=False).splitlines() == [
        "all rows",
        "|--- outlook = overcast: yes",
        "|--- outlook = rainy",
        "|   |--- windy = no: yes",
        "|   |--- windy = yes: no",
        "|--- outlook = sunny",
        "|   |--- humidity = high: no",
        "|   |--- humidity = normal: yes",
    ]


def test_id3_gives_missing_a_branch_which_unseen_categories_take():
    X = pd.DataFrame({"colour": ["red", "red", "blue", None]})
    tree = ID3Classifier().fit(X, ["a", "a", "b", "c"])
    assert tree.predict(pd.DataFrame({"colour": ["blue", None, "pink"]})).tolist() == list("bcc")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", TABLES.split())
def test_c45_gives_wekas_trees(name, mode):
    X, y, reference = weka(name)
    tree = C45Classifier(**MODES[mode]).fit(X, y)
    expected = reference["modes"][mode]
    assert (tree.get_n_leaves(), tree.tree_.node_count) == (expected["leaves"], expected["nodes"])
    found = tree.predict_proba(X[:500])[:, np.searchsorted(tree.classes_, reference["classes"])]
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-6)
    assert tree.tree_.n_node_samples[0] == len(X)


def test_c45_shares_a_row_among_the_branches_and_keeps_empty_ones():
    def frame(values):
        return pd.DataFrame({"x": pd.Categorical(values, ["unused", "a", "b"])})

    tree = C45Classifier().fit(frame(["a"] * 6 + ["b"] * 3 + [None]), [0] * 6 + [1] * 4)
    np.testing.assert_allclose(tree.tree_.weighted_n_node_samples, [10, 6 + 2 / 3, 3 + 1 / 3, 0])
    found = tree.predict_proba(frame(["a", "b", None, "unused"]))[:, 1]
    np.testing.assert_allclose(found, [0.1, 1, 0.4, 0.4])
    assert "x = unused: 0  (weight 0;" in export_text(tree)


def test_c45_cuts_at_a_value_of_the_whole_training_set():
    X = pd.DataFrame({"x": [1.0] * 8 + [9.0] * 8 + [1, 4, 6, 9] * 8, "g": ["a"] * 16 + ["b"] * 32})
    tree = C45Classifier().fit(X, [0] * 8 + [1] * 8 + [2] * 32).tree_
    assert tree.threshold[tree.feature == 0].tolist() == [4.0]


def test_c45_counts_weights_as_rows():
    X, y = mixed(300, missing=0)
    w = np.arange(300) % 3 + 1
    X = X[["colour", "town"]]
    repeated = C45Classifier().fit(X.loc[X.index.repeat(w)], y.repeat(w))
    np.testing.assert_allclose(
        C45Classifier().fit(X, y, w).predict_proba(X), repeated.predict_proba(X)
    )
    assert len({C45Classifier().fit(X, y, 0 * w + k).fingerprint_ for k in (1, 1e-200, 1e200)}) == 1


def test_an_identifier_draws_a_warning_and_can_be_left_out():
    X, y, _ = weather()
    X = X.assign(day=[f"D{i}" for i in range(14)])
    with pytest.warns(UserWarning, match=r"'day' has 14 categories.*max_categories"):
        assert ID3Classifier().fit(X, y).get_n_leaves() == 14
    assert ID3Classifier(max_categories=3).fit(X, y).get_n_leaves() == 5
    assert ID3Classifier(max_categories=1).fit(X, y).get_n_leaves() == 1


def test_c45_counts_declared_classes_in_the_least_size_of_a_cut():
    x = np.arange(100)[:, None]
    y = ["a"] * 3 + ["b"] * 97
    declared = pd.Categorical(y, ["a", "b", "c", "d"])
    roots = [C45Classifier(pruning=False).fit(x, labels).tree_ for labels in (y, declared)]
    assert [tree.threshold[0] for tree in roots] == [4, 2]  # 100 / 10 / K rows: 5, and 2.5
