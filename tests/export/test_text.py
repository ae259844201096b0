import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gputree
from gputree import DecisionTreeClassifier, export_text
from gputree.export import to_dot, to_rules


def cuts(model):
    return re.findall(r"<= (\S+?):? ", export_text(model, max_depth=None))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("pair", [(42.3, 42.4), (-50.1, 50.2), (0.1, 0.2), (1.1e-9, 1.2e-9)])
def test_a_threshold_has_no_rounding_error(pair, dtype):
    [cut] = cuts(DecisionTreeClassifier().fit(np.array(pair, dtype)[:, None], [0, 1]))
    assert float(cut) == pytest.approx(sum(pair) / 2, rel=1e-4)
    assert len(cut) <= 13


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, gputree.C45Classifier])
@pytest.mark.parametrize(
    "pair",
    [
        (0.1 + 0.7, 0.8),
        (0.1 + 0.2, 0.5),
        (2.0**45 - 1, 2.0**45 + 1),
        (float(np.float32(42.35)), float(np.nextafter(np.float32(42.35), np.float32(43)))),
        (-1e308, 1e308),
    ],
)
def test_a_printed_threshold_divides_the_training_rows(kind, pair):
    model = kind().fit(np.repeat(pair, 9)[:, None], np.repeat([0, 1], 9))
    assert [pair[0] <= float(cut) < pair[1] for cut in cuts(model)] in ([True], [])
    assert cuts(model) or kind is gputree.C45Classifier  # It takes close values for one.


ROWS = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0, np.nan]])
TARGETS = [0, 1, 10, 11, 1]


def said_missing(model, **options):
    return set(re.findall(r"(\w+) [<>]=? \S+ or missing", export_text(model, **options)))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_missing_is_said_only_of_columns_that_had_missing_values(form, tmp_path):
    gputree.DecisionTreeRegressor().fit(form(ROWS), TARGETS).save(tmp_path / "m")
    assert said_missing(gputree.load(tmp_path / "m")) == {"feature_1"}


def test_cuda_notes_the_same_columns(cuda):
    model = gputree.DecisionTreeRegressor(device="cuda").fit(ROWS, TARGETS)
    assert said_missing(model) == {"feature_1"}


def test_markers_count_as_missing_and_rows_of_no_weight_do_not():
    tree = gputree.DecisionTreeRegressor(missing_values=-9)
    assert said_missing(tree.fit(np.nan_to_num(ROWS, nan=-9), TARGETS)) == {"feature_1"}
    assert not said_missing(tree.fit(ROWS, TARGETS, sample_weight=[1, 1, 1, 1, 0]))


def test_a_warm_start_remembers_the_earlier_rows():
    forest = gputree.RandomForestRegressor(1, bootstrap=False, warm_start=True).fit(ROWS, TARGETS)
    forest.set_params(n_estimators=2).fit(ROWS[:4], TARGETS[:4])
    assert said_missing(forest, tree_index=0) == {"feature_1"}


def test_a_branch_without_training_rows_claims_no_share_of_them():
    X = pd.DataFrame({"x": pd.Categorical(["a"] * 6 + ["b"] * 3 + [None], ["a", "b", "unused"])})
    model = gputree.C45Classifier().fit(X, [0] * 6 + [1] * 4)
    assert re.findall(r'label="\d\\n(.*?)"', to_dot(model)) == [
        "90.0% of weight 6.67",
        "100.0% of weight 3.33",
        "no training rows",
    ]


def test_a_boosters_printed_leaves_add_up_to_its_raw_scores():
    X, y = [[0], [1], [2]] * 20, ["a", "b", "c"] * 20
    model = gputree.HistGradientBoostingClassifier(max_iter=2, max_depth=1).fit(X, y)
    scores = np.zeros(3)  # of the first row, which goes left; balanced classes start level
    for t in range(6):
        heading, _, left, _ = export_text(model, tree_index=t, decimals=12).splitlines()
        assert heading == f"Tree {t} (round {t // 3 + 1}) adds to the raw score of class {y[t]}"
        scores[t % 3] += float(re.search(r": (\S+)", left)[1])
    raw = model.decision_function(X)[0]
    assert scores - scores[0] == pytest.approx(raw - raw[0], abs=1e-10)
    assert export_text(model) == export_text(model, tree_index=0)


def test_every_model_shows_a_line_a_box_and_a_rule_for_each_leaf(case):
    rules = to_rules(case.model, tree_index=0)
    lines = export_text(case.model, tree_index=0, max_depth=None, show_weights=False).splitlines()
    assert sum(": " in line for line in lines) == len(rules)
    dot = to_dot(case.model, tree_index=0)
    assert dot.count("fillcolor") - len(set(re.findall(r"(\d+) -> ", dot))) == len(rules)
    reached = np.unique(np.reshape(case.model.apply(case.X), (len(case.X), -1))[:, 0])
    assert len(rules) / 3 <= len(reached) <= len(rules)
    assert not re.search(r"\b(nan|of 0 rows)\b", dot + "".join(lines))


@pytest.mark.parametrize("show", [export_text, to_dot, to_rules])
def test_tree_index_chooses_a_member(show):
    forest = gputree.RandomForestRegressor(3, random_state=0).fit(ROWS, TARGETS)
    assert show(forest, tree_index=2) == show(forest.estimators_[2]) != show(forest, tree_index=0)
    for wrong in (3, -1, 0.5):
        with pytest.raises(ValueError, match="Use 0 to 2"):
            show(forest, tree_index=wrong)
