import numpy as np
import pandas as pd
import pytest

import gputree

plot = pytest.importorskip("gputree.plot")


def wordy_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a very long name of a column, with its unit in WWW": rng.normal(size=3000),
            "trade": [f"worker of kind {i}" for i in rng.integers(0, 30, 3000)],
            "day": 20261200.0 + rng.integers(0, 28, 3000),
        }
    )
    return X.mask(rng.random(X.shape) < 0.05), rng.integers(0, 3, 3000)


@pytest.mark.parametrize("kind", [gputree.DecisionTreeClassifier, gputree.DecisionTreeRegressor])
def test_five_levels_are_legible(legible, kind):
    model = kind(min_samples_leaf=20, max_exhaustive_categories=None).fit(*wordy_table())
    ax = plot.tree(model)
    legible(ax)
    frames = [patch.get_window_extent() for patch in ax.patches]
    assert len(frames) == (model.tree_.depth <= 5).sum() > 31
    assert all(frame.count_overlaps(frames) == 1 for frame in frames)
    for text in ax.texts:  # inside one box, or clear of them all
        words = text.get_window_extent()
        assert all(f.count_contains(words.corners()) == 4 for f in frames if f.overlaps(words))


def test_nodes_show_their_cut_and_gain_and_leaves_their_prediction(legible):
    X, y = [[20261203]] * 3 + [[20261204]] * 4, ["no"] * 4 + ["yes"] * 3
    words = legible(plot.tree(gputree.DecisionTreeClassifier().fit(X, y), feature_names=["day"]))
    assert words == [
        *("day ≤ 20261203.5", "gain 0.276, 7 rows", "yes", "no"),
        *("no", "100.0% of 3 rows", "yes", "75.0% of 4 rows"),
    ]


def test_close_predictions_are_told_apart(legible):
    words = legible(plot.tree(gputree.DecisionTreeRegressor().fit([[0], [1]], [1e9, 1e9 + 1])))
    assert {"1,000,000,000", "1,000,000,001"} <= set(words)


def test_names_are_not_read_as_formulas(legible):
    X = pd.DataFrame({r"$\frac{$": ["$a^$", "line\nbreak"]})
    words = legible(plot.tree(gputree.DecisionTreeClassifier().fit(X, ["$_$", "_x"])))
    assert {r"\$\frac{\$", r"\$_\$", r"line\nbreak"} <= set(words)


def test_what_does_not_fit_a_picture_is_refused():
    with pytest.raises(ValueError, match="Lower max_depth"):
        plot.tree(gputree.DecisionTreeClassifier().fit(*wordy_table()), max_depth=None)
    with pytest.raises(TypeError, match="estimators_"):
        plot.tree(gputree.RandomForestClassifier(2).fit(*wordy_table()))


def test_a_multiway_split_is_one_box_with_a_branch_for_each_answer(legible):
    X, y = [[0], [1], [2], [np.nan]] * 3, ["a", "b", "c", "c"] * 3
    ax = plot.tree(gputree.DecisionTreeClassifier(numeric_branches=3).fit(X, y))
    assert len(ax.patches) == 5
    assert {"≤ 0.5", "> 0.5 and ≤ 1.5", "> 1.5", "missing"} <= set(legible(ax))


def test_wide_splits_are_legible(legible):
    X, y = wordy_table()
    ax = plot.tree(gputree.ID3Classifier().fit(X[["trade"]], y))
    assert {"worker of kind 29", "missing"} <= set(legible(ax))
    assert len(ax.patches) == 1 + 31


def test_a_boosters_tree_is_headed_by_the_score_that_it_adds_to(legible):
    model = gputree.HistGradientBoostingClassifier(max_iter=2, learning_rate=0.5)
    words = legible(plot.tree(model.fit([[0], [1]] * 20, ["no", "yes"] * 20)))
    assert words[:3] == [
        "Tree 0 (round 1) adds to the raw score of class yes",
        *("feature_0 ≤ 0.5", "40 rows"),
    ]
    assert [word[0] for word in words[5::2]] == ["-", "+"]
