from pathlib import Path

import pyarrow as pa
import pytest
from sklearn import metrics

import gputree
from gputree.data.files import TableFile


@pytest.fixture
def evaluate(run):
    def evaluate(text, *flags):
        Path("new.csv").write_text(text)
        return run("evaluate", "m", "new.csv", *flags)

    return evaluate


def test_weighted_classes_worked_by_hand(tree, evaluate):
    tree("x,w,y\n0,1,bkg\n1,1,sig\n", "--weight", "w")
    rows = "x,w,y\n0,4,bkg\n1,1,bkg\n0,2,sig\n1,3,sig\n"
    scores = evaluate(rows, "--json").json
    assert scores["confusion"] == [[4, 1], [2, 3]]
    assert (scores["accuracy"], scores["auc"]) == pytest.approx((0.7, 0.7))
    assert scores["classes"][1] == pytest.approx(
        {"label": "sig", "rows": 2, "efficiency": 0.6, "purity": 0.75, "auc": 0.7}
    )
    assert evaluate(rows, "--json", "--unweighted").json["accuracy"] == 0.5

    lines = [" ".join(line.split()) for line in evaluate(rows).out.splitlines()]
    assert lines[0] == "Score on 4 rows of new.csv, weighted by 'w':"
    assert [line.rpartition(" ")[0] for line in lines[1:4]] == ["log loss", "AUC", ""]
    assert "accuracy" in evaluate(rows, "--unweighted").out
    assert {"sig 2 0.6000 0.7500 0.7000", "bkg 4.0000 1.0000"} <= set(lines)
    assert "--unweighted" in evaluate("x,y\n0,bkg\n").err


def test_weighted_numbers_worked_by_hand(tree, evaluate):
    tree("x,y\n0,0.5\n1,4.5\n")
    scores = evaluate("x,w,y\n0,3,0.5\n1,1,8.5\n", "--weight", "w", "--json").json
    assert (scores["rmse"], scores["mae"], scores["r2"]) == pytest.approx((2, 1, 2 / 3))
    assert evaluate("x,y\n0,1\n", "--json").json["r2"] is None


def test_a_score_on_the_file_of_training_comes_with_a_warning(tree, evaluate):
    tree(rows := "x,y\n0,a\n1,b\n")
    assert "2 rows of table.csv, so this score flatters it" in evaluate(rows).err
    assert not evaluate("x,y\n0,b\n1,b\n").err


def test_many_classes_agree_with_scikit_learn(run, forest, penguins):
    scores = run("evaluate", forest, penguins, "--weight", "year", "--json").json
    model = gputree.load(forest)
    rows = TableFile(penguins).read()
    proba = model.predict_proba(rows.table(model.metadata_["columns"]))
    y = rows.column("species").to_numpy()
    w = rows.column("year").to_numpy()
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(y, proba, sample_weight=w))
    auc = metrics.roc_auc_score(y, proba, sample_weight=w, multi_class="ovr")
    assert scores["auc"] == pytest.approx(auc)


def test_unseen_and_absent_classes(tree, evaluate):
    tree("x,y\n0,a\n1,b\n")
    scores = evaluate("x,y\n0,a\n0,c\n", "--json").json
    assert (scores["accuracy"], scores["log_loss"], scores["unseen"]) == (0.5, None, ["c"])
    assert [c["efficiency"] for c in scores["classes"]] == [1, None, 0]
    assert "never saw these labels" in evaluate("x,y\n0,c\n").err
    assert evaluate("x,y\n0,a\n", "--json").json["auc"] is None


def test_a_model_fitted_in_python_needs_its_target_named(evaluate):
    gputree.DecisionTreeClassifier().fit(pa.table({"x": [0, 1]}), [" a", " b"]).save("m")
    assert "--target" in evaluate("x,y\n0,a\n").err
    assert evaluate("x,y\n0, a\n1, b\n", "--target", "y", "--json").json["accuracy"] == 1


def test_only_weighted_rows_get_the_words_of_physics(tree, evaluate):
    tree(rows := "x,w,y\n0,1,repaid\n1,2,defaulted\n", "--ignore", "w")
    assert "class rows recall precision AUC" in " ".join(evaluate(rows).out.split())
    assert "rows efficiency purity AUC" in " ".join(evaluate(rows, "--weight", "w").out.split())
