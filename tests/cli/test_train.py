from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import gputree
from gputree.cli._models import Task
from gputree.cli.inputs.problem import Roles, read_problem
from gputree.cli.training import fitting
from gputree.data.files import ReadOptions, read_table


@pytest.fixture
def train(run, penguins):
    def train(*flags, file=penguins, target="species"):
        return run("train", file, "--target", target, "--out", "m", *flags)

    return train


def test_it_says_what_it_inferred_and_what_it_saved(train):
    result = train()
    assert "Task: classification of 'species'" in result.err
    assert "Category columns (2): island, sex" in result.err
    assert "The trees grew in the CPU's tuned kernels." in result.out
    assert "Score on 69 held-out rows" in result.out
    assert "trained on a random 275 of the 344 rows of penguins.csv" in result.out
    assert gputree.load("m").classes_.tolist() == ["Adelie", "Chinstrap", "Gentoo"]


@pytest.mark.parametrize(
    ("model", "stem"),
    [
        ("tree", "DecisionTree"),
        ("forest", "RandomForest"),
        ("bagging", "Bagging"),
        ("extra-trees", "ExtraTrees"),
        ("adaboost", "AdaBoost"),
        ("boosting", "HistGradientBoosting"),
    ],
)
def test_every_model_learns_both_tasks_and_is_shown(run, train, model, stem):
    classes = train("--model", model, "--json").json
    assert classes["estimator"] == f"{stem}Classifier"
    assert classes["scores"]["accuracy"] > 0.9
    assert run("show", "m", "--json").json["fingerprint"] == classes["fingerprint"]
    numbers = train("--model", model, "--json", target="body_mass_g").json
    assert numbers["estimator"] == f"{stem}Regressor"
    assert numbers["scores"]["r2"] > 0.6


def test_the_model_is_the_one_that_python_fits(train, penguins):
    flags = "--holdout 0 --seed 7 --weight year --ignore sex,island --set n_estimators=5 --json"
    result = train(*flags.split()).json
    table = read_table(penguins)
    expected = gputree.RandomForestClassifier(5, random_state=7).fit(
        table.drop_columns(["species", "year", "sex", "island"]),
        table["species"].to_numpy(),
        sample_weight=table["year"].to_numpy(),
    )
    assert result["fingerprint"] == expected.fingerprint_
    assert (result["training_rows"], result["scores"]) == (344, None)


def test_every_form_of_a_table_gives_the_same_model(train, penguins):
    messy = penguins.read_text().replace(",", " ; ").replace(".", ",").replace("\n", "\r\n;;\r\n")
    Path("messy.csv").write_bytes(f"\ufeffPalmer penguins\r\n{messy}".encode())
    pq.write_table(read_table(penguins), "table.parquet")
    flags = ["--set", "n_estimators=3", "--json"]
    expected = train(*flags).json["fingerprint"]
    assert train(*flags, file="table.parquet").json["fingerprint"] == expected
    assert train(*flags, "--decimal", ",", file="messy.csv").json["fingerprint"] == expected


def test_held_out_rows_are_not_learnt(train):
    noise = np.random.default_rng(0).random((300, 2))
    np.savetxt("noise.csv", noise, delimiter=",", header="x,y", comments="")
    flags = {"file": "noise.csv", "target": "y"}
    assert train("--model", "tree", "--json", **flags).json["scores"]["r2"] < 0
    result = train("--model", "tree", "--valid", "noise.csv", "--json", **flags).json
    assert result["scores"]["r2"] > 0.7
    assert result["training_rows"] == result["scores"]["rows"] == 300


def test_a_perfect_score_on_many_rows_is_questioned(tree):
    rows = "x,y\n" + "0,a\n1,b\n" * 500
    assert "gives the target away" in tree(rows, "--holdout", "0.5").err
    assert "gives the target away" not in tree(rows + "0,b\n" * 50, "--holdout", "0.5").err


def test_a_class_of_one_row_is_not_held_out(tree):
    result = tree("x,y\n" + "1,a\n" * 10 + "2,b\n", "--holdout", "0.9").json
    assert [c["rows"] for c in result["scores"]["classes"]] == [9, 0]


@pytest.mark.parametrize(
    ("values", "flags", "classes"),
    [
        ("-1 1 -1 1", [], [-1, 1]),
        ("true false", [], [False, True]),
        ("01 02 01 02", [], ["01", "02"]),
        ("1 2 3 4", [], None),
        ("0.5 1.5 0.5 1.5", [], None),
        ("0.5 1.5", ["--task", "classification"], ["0.5", "1.5"]),
        ("0 1 0 1", ["--task", "regression"], None),
        ("1A 2B", ["--categorical", "y"], ["1A", "2B"]),
    ],
)
def test_the_task_and_the_labels(run, tree, values, flags, classes):
    result = tree("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(values.split())), *flags)
    assert result.json["task"] == ("classification" if classes else "regression")
    assert repr(run("show", "m", "--json").json["classes"]) == repr(classes)
    scores = run("evaluate", "m", "table.csv", "--json").json
    assert scores["accuracy" if classes else "r2"] == pytest.approx(1)


def test_rows_without_a_target_are_counted(tree):
    result = tree("x,w,y\n1,1,a\n2,,\n3,1,b\n", "--weight", "w")
    assert "Left out 1 row of table.csv with no 'y', the first being row 2" in result.err
    assert result.json["training_rows"] == 2


def test_categories_that_differ_only_in_case_are_pointed_out(tree):
    assert "'Oslo' and 'oslo'" in tree("x,y\nOslo,a\noslo,b\n").err


def test_settings_reach_the_estimator_and_its_trees(train):
    settings = ["n_estimators=2", "estimator__max_depth=2", "estimator__criterion=entropy"]
    train("--model", "bagging", "--set", "bootstrap=false", *(f"--set={s}" for s in settings))
    model = gputree.load("m")
    assert (model.bootstrap, len(model.estimators_)) == (False, 2)
    assert (model.estimator.max_depth, model.estimator.criterion) == (2, "entropy")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target specis", "The nearest is 'species'"),
        ("--ignore sex,colour", "no column 'colour'"),
        ("--weight species", "is the target"),
        ("--weight body_mass_g", "row 4: 'NA' cannot be a weight"),
        ("--task regression", "row 1: 'Adelie' is not a number"),
        ("--set max_depth", "NAME=VALUE"),
        ("--set max_dept=3", "Did you mean max_depth?"),
        ("--set max_depth=deep", "max_depth"),
        ("--set random_state=1", "--seed"),
        ("--model adaboost --set max_depth=3", "--set estimator__max_depth"),
        ("--holdout 20", "less than 1"),
        ("--device tpu", "'cuda:N'"),
        ("--device cuda:99", "Cannot use cuda:99"),
        ("--out absent/m", "does not exist"),
        ("--out m.onnx", "Save m.gputree, and convert that"),
        ("--valid absent.csv", "absent.csv: No such file"),
    ],
)
def test_mistakes(fails, penguins, flags, message):
    assert message in fails("train", penguins, "--target", "species", "--out", "m", *flags.split())
    assert not Path("m").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y\na\nb\n", "no column left"),
        ("x,y\n1,a\n2,a\n", "'a' in every row"),
        ("x,y\n1,\n2,\n", "has no values"),
        ("x,y\n1,0.5\n2,inf\n", "row 2: 'inf' cannot be a target"),
        ("x,y\n1,2024-01-01\n", "holds dates"),
    ],
)
def test_tables_with_nothing_to_learn(tree, text, message):
    result = tree(text)
    assert result.status == 1
    assert message in result.err


def test_a_target_of_names_is_refused_unless_the_task_is_given(tree):
    rows = "x,y\n" + "".join(f"{x},person {x}\n" for x in range(101))
    assert "as in a column of names or ids" in tree(rows).err
    assert tree(rows, "--task", "classification").json["training_rows"] == 101


def test_the_table_is_never_overwritten(tree):
    assert "would overwrite" in tree("x,y\n1,a\n2,b\n", "--out", "./table.csv").err
    assert Path("table.csv").read_text() == "x,y\n1,a\n2,b\n"


def test_auto_says_what_it_chose_and_keeps_what_was_set(train):
    result = train("--model", "auto", "--set", "max_iter=5", "--set", "learning_rate=0.5")
    model = gputree.load("m")
    assert isinstance(model, gputree.AutoBoostingClassifier)
    assert (model.learning_rate, model.n_iter_ <= 5) == (0.5, True)
    lines = {" ".join(line.split()) for line in result.out.splitlines()}
    assert model.chosen_params_
    assert {f"{name} {value}" for name, value in model.chosen_params_.items()} <= lines


@pytest.mark.parametrize(("n_columns", "compiles_ahead"), [(3, True), (200, False)])
def test_only_a_dense_table_has_its_kernels_compiled_ahead(
    n_columns, compiles_ahead, monkeypatch, tmp_path
):
    """A LIBSVM file of many columns stays sparse, and its trees need other kernels."""
    path = tmp_path / "table.libsvm"
    path.write_text("".join(f"{row % 2} 1:{row} {n_columns}:1\n" for row in range(4)))
    roles = Roles("label", None, [], [], [], None, None)
    rows = read_problem(path, roles, ReadOptions(), stream=False).examples
    calls = []
    monkeypatch.setattr(fitting, "compiling_ahead", lambda *given, **_: calls.append(given))
    tree = gputree.DecisionTreeClassifier(device="cpu")
    fitting.Trainer(tree, Task.CLASSIFICATION, 0, None).compiling(rows)
    assert bool(calls) == compiles_ahead


@pytest.mark.parametrize("target", ["number", "label"])
def test_a_validation_file_is_read_as_evaluate_reads_it(run, tmp_path, target):
    regions = np.array(["NA", "EU", "x "])[np.arange(90) % 3]
    frame = pd.DataFrame({"region": regions, "number": np.arange(90) % 3 / 2, "label": regions})
    train, valid, model = (tmp_path / name for name in ("t.parquet", "v.csv", "m.gputree"))
    frame[["region", target]].to_parquet(train)
    frame.to_csv(valid, index=False)
    flags = "--target", target, "--valid", valid, "--out", model, "--json"
    scores = run("train", train, *flags).json["scores"]
    assert (scores["rows"], scores["r2" if target == "number" else "accuracy"]) == (90, 1)
    assert scores.items() <= run("evaluate", model, valid, "--json").json.items()
