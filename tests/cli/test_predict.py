from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gputree
from gputree.data.files import TableFile, _delimited, read_table, write_tables


@pytest.fixture
def predict(run):
    """What the model m predicts for a file that holds `text`."""

    def predict(text, *flags):
        Path("new.csv").write_text(text, encoding="utf-8")
        return [row["prediction"] for row in run("predict", "m", "new.csv", "--json", *flags).json]

    return predict


@pytest.mark.parametrize("out", ["p.csv", "p.parquet"])
def test_batches_give_what_python_predicts(run, forest, penguins, out, monkeypatch):
    monkeypatch.setattr(_delimited, "_BLOCK_BYTES", 4096)
    result = run("predict", forest, penguins, "--proba", "--keep", "island", "--out", out)
    assert result.out == f"Wrote 344 predictions to {out}.\n"

    model = gputree.load(forest)
    written = read_table(out)
    X = TableFile(penguins).read().table(model.metadata_["columns"])
    assert written["island"].to_pylist() == X["island"].to_pylist()
    assert written["prediction"].to_pylist() == model.predict(X).tolist()
    np.testing.assert_array_equal(written["probability_Gentoo"], model.predict_proba(X)[:, 2])


def test_columns_match_by_name(run, forest, penguins):
    table = read_table(penguins).drop_columns("species")
    table = table.select(table.column_names[::-1]).append_column("junk", [[[1, 2]] * 344])
    write_tables([table], "new.parquet")
    expected = run("predict", forest, penguins, "--proba").out
    assert len(expected.splitlines()) == 345
    assert run("predict", forest, "new.parquet", "--proba").out == expected


def test_columns_keep_the_types_of_training(tree, predict):
    tree("code,y\n007,a\n7,b\nx,c\nz,c\nz,c\n")
    assert predict("code\n7\n007\n") == ["b", "a"]


def test_dates_are_ordered(tree, predict):
    tree("day,y\n2023-12-30,old\n2024-01-20,new\n")
    assert predict("day\n31/12/2023\n01/06/2030\n") == ["old", "new"]


def test_what_was_missing_in_training_still_is(tree, predict):
    tree("x,y\n1,low\n2,high\n-999,high\n", "--missing", "-999")
    assert predict("x,id\n-999,1\n-998,2\n,\n") == ["high", "low", "high"]


def test_what_was_a_category_in_training_still_is(tree, predict):
    tree("country,y\nNA,a\nZA,b\n,b\n", "--literal", "NA")
    assert predict("country\nNA\n") == ["a"]


def test_unseen_categories_are_reported(run, tree):
    tree("city,y\nOslo,a\nLima,b\n")
    Path("new.csv").write_text("city\nOslo\nRome\nRome\n")
    result = run("predict", "m", "new.csv")
    assert len(result.out.splitlines()) == 4
    assert "'city' has 2 values that training never saw, such as 'Rome'" in result.err


def test_a_label_like_a_formula_stays_text(run, tree):
    tree("x,y\n1,=1+1\n2,-1\n", "--categorical", "y")
    assert run("predict", "m", "table.csv").out == '"prediction"\n"\'=1+1"\n"-1"\n'


@pytest.mark.parametrize("values", [[" a", " b"], [10, 20], [0.5, 2.0], [True, False]])
def test_categories_of_a_model_fitted_in_python(predict, values):
    model = gputree.DecisionTreeClassifier(categorical_features=["c"])
    model.fit(pa.table({"c": values}), ["first", "second"]).save("m")
    assert predict(f"c\n{values[1]}\n{values[0]}\n") == ["second", "first"]


def test_a_model_fitted_on_an_array_takes_columns_in_order(predict, fails):
    gputree.DecisionTreeRegressor().fit([[0, 1], [0, 2]], [5, 7]).save("m")
    assert predict("a,b\n0,2\n0,1\n") == [7, 5]
    Path("new.csv").write_text("a,b,c\n0,1,2\n")
    assert "fitted on an array of 2 columns" in fails("predict", "m", "new.csv")


def test_mistakes_leave_the_old_output(tree, fails):
    tree("x,y\n1,0.5\n2,1.5\n")
    Path("old.csv").write_text("old")
    for text, flags, message in [
        ("z\n1\n", [], "no column 'x'"),
        ("x\n1\nmany\n", [], "row 2: 'many' is not a number"),
        ("x\n1\n", ["--proba"], "needs a classifier"),
        ("x,prediction\n1,1\n", ["--keep", "prediction"], "Cannot keep"),
        ("x\n1\n", ["--device", "cuda:99"], "Cannot use cuda:99"),
        ("x\n1\n", ["--out", "m"], "would overwrite"),
    ]:
        Path("new.csv").write_text(text)
        assert message in fails("predict", "m", "new.csv", "--out", "old.csv", *flags)
    assert "table.csv" in fails("predict", "table.csv", "m")
    assert Path("old.csv").read_text() == "old"


def test_shap_values_add_up_to_each_probability(run, forest, penguins):
    run("predict", forest, penguins, "--proba", "--shap", "--out", "p.parquet")
    written = pd.read_parquet("p.parquet")
    for label in ("Adelie", "Gentoo"):
        parts = written.filter(regex=f"^(shap_.*|expected_value)_{label}$")
        assert parts.shape == (344, 8)
        assert parts.sum(axis=1).tolist() == pytest.approx(written[f"probability_{label}"])


def test_shap_values_worked_by_hand(run, tree):
    tree("a,b,y\n0,0,0.5\n1,0,4.5\n")
    first, _ = run("predict", "m", "table.csv", "--shap", "--json").json
    assert first == {"prediction": 0.5, "expected_value": 2.5, "shap_a": -2, "shap_b": 0}


@pytest.mark.parametrize("flags", [["--proba", "--shap"], ["--keep", "y"], ["--json"]])
def test_a_terminal_is_sent_no_control_characters(run, tree, flags):
    label = "a\x1b]0;title\x07\x9b2J\u202e"
    trained = tree(f"x\x1b[2Jx,y\n0,{label}b\n1,b\n")
    shown = run("predict", "m", "table.csv", *flags, is_terminal=True).out
    others = run("evaluate", "m", "table.csv").out + run("gains", "table.csv", "--target", "y").out
    assert "title" in shown
    assert (shown + others + trained.out + trained.err).replace("\n", "").isprintable()
    assert label in run("predict", "m", "table.csv").out
