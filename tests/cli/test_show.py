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


def test_boosted_trees_are_counted_but_not_printed(run, fails, tree):
    tree("x,y\n1,0.5\n2,1.5\n", "--model", "boosting", "--set", "max_iter=3")
    assert run("show", "m", "--json").json["trees"] == 3
    assert "cannot be printed" in fails("show", "m", "--tree", 0)
