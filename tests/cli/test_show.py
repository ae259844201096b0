import pytest

import gputree


def test_a_tree_is_printed_with_its_names(run, tree):
    tree("day,size,y\n2024-01-01,1,small\n2024-01-01,4,large\n")
    shown = run("show", "m").out
    assert "Trained to predict 'y' on all 2 rows of table.csv" in shown
    assert "size <= 2.5" in shown
    assert run("show", "m", "--json").json["columns"] == [
        {"name": "day", "kind": "date", "importance": 0},
        {"name": "size", "kind": "number", "importance": pytest.approx(1)},
    ]


def test_an_ensembles_tree_is_printed_on_request(run, fails, forest):
    assert run("show", forest, "--json").json["tree"] is None
    expected = gputree.export_text(gputree.load(forest).estimators_[3], max_depth=1)
    assert expected.rstrip() in run("show", forest, "--tree", 3, "--depth", 1).out
    assert "has 10 trees" in fails("show", forest, "--tree", 10)


def test_a_booster_shows_its_importances_and_any_tree(run, fails, tree):
    tree("x,z,y\n" + "1,0,0.5\n2,0,1.5\n" * 20, "--model", "boosting", "--set", "max_iter=3")
    shown = run("show", "m", "--tree", 2, "--json").json
    assert shown["trees"] == 3
    assert [column["importance"] for column in shown["columns"]] == [1, 0]
    assert shown["tree"].startswith("Tree 2 (round 3)")
    assert "x <= 1.5: -" in shown["tree"]
    assert "x 100.0%" in run("show", "m").out
    assert "has 3 trees" in fails("show", "m", "--tree", 3)
