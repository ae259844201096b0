"""``--group``, ``--time``, copies of rows, and saved folds."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree

TRAIN = ["train", "visits.csv", "--target", "y", "--out", "m", "--model", "tree"]
BOOST = [*TRAIN[:-1], "boosting", "--set", "early_stopping=true", "--set", "max_iter=5"]


@pytest.fixture
def visits():
    """A row's features tell its patient, whose target is noise."""
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.arange(50).repeat(8))
    table = pd.DataFrame(rng.normal(size=(50, 2)).round(3)[patient], columns=["a", "b"]).assign(
        c=rng.normal(size=400).round(3),
        patient=[f"p{i}" for i in patient],
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(400) // 10, "D"),
        event=rng.permutation(400) - 100,
        y=rng.normal(size=50)[patient].round(3),
    )
    table.to_csv("visits.csv", index=False)
    return table


def reported(run, model="m", file="visits.csv"):
    return run("report", model, file, "--out", "report.html", "--json").json["scores"]


@pytest.mark.parametrize("how", [[], ["--folds", 3], ["--stream"]])
def test_no_patient_is_scored_by_a_model_that_knows_them(run, visits, how):
    assert run(*TRAIN, "--features", "a,b,c", "--json", *how).json["scores"]["r2"] > 0.9
    found = run(*TRAIN, "--ignore", "day,event", "--group", "patient", "--json", *how).json
    assert found["scores"]["r2"] < 0.1
    assert (found["group"], list(found["columns"])) == ("patient", ["a", "b", "c"])
    assert reported(run) == found["scores"]


def test_the_latest_days_are_held_out_and_the_booster_is_told_the_times(run, visits):
    found = run(*BOOST, "--features", "a,b,c", "--time", "day", "--json").json
    past = visits[visits.day < "2024-02-02"]
    model = gputree.HistGradientBoostingRegressor(early_stopping=True, max_iter=5, random_state=0)
    model.fit(past[["a", "b", "c"]], past.y, times=past.day)
    assert found["fingerprint"] == model.fingerprint_
    assert found["trained_on"] == "the earliest 320 of the 400 rows of visits.csv, by 'day'"
    assert reported(run) == found["scores"]
    assert run("show", "m", "--json").json["time"] == "day"


def test_the_time_is_a_feature_only_if_it_is_named(run, visits):
    for features, is_feature in (("*", False), ("*,day", True)):
        found = run(*TRAIN, "--time", "day", "--features", features, "--json").json
        assert ("day" in found["columns"]) == is_feature


def test_folds_by_time_are_scored_by_models_of_earlier_rows(run, visits):
    flags = ["--time", "day", "--folds", 3, "--save-folds", "folds", "--features", "a,b,c"]
    found = run(*TRAIN, *flags, "--json").json
    written = pd.read_csv("folds/folds.csv")
    rows = visits.iloc[written.row - 1]
    assert_array_equal(written.fold, (rows.day - visits.day.min()).dt.days // 10 - 1)
    assert len(written) == found["scores"]["rows"] == 300
    past = visits[visits.day < "2024-01-21"]
    expected = gputree.DecisionTreeRegressor(random_state=0).fit(past[["a", "b", "c"]], past.y)
    assert gputree.load("folds/fold1.gputree").fingerprint_ == expected.fingerprint_
    assert reported(run) == found["scores"]
    assert reported(run, "folds/fold1.gputree")["rows"] == 100


def test_a_binned_file_keeps_the_groups(run, visits):
    roles = ["--group", "patient", "--features", "a,b,c"]
    assert run("bin", "visits.csv", "--target", "y", "--out", "bins", *roles).status == 0
    found = run("train", "bins", *BOOST[4:], "--json").json
    expected = run(*BOOST, *roles, "--holdout", 0, "--json").json
    assert (found["fingerprint"], found["group"]) == (expected["fingerprint"], "patient")


@pytest.mark.parametrize("how", [[], ["--folds", 3], ["--stream"]])
def test_copies_of_a_row_are_held_out_together(run, how):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)).round(3), columns=[*"abcy"])
    table.loc[table.index.repeat(3)].to_csv("visits.csv", index=False)
    found = run(*TRAIN, "--json", *how).json
    assert found["scores"]["r2"] < 0.1
    assert found["copies"] == 600
    assert reported(run) == found["scores"]


def test_each_event_is_predicted_by_the_saved_model_that_never_saw_it(run, visits):
    flags = ["--features", "a,b,c", "--folds", 3, "--fold-by", "event", "--save-folds", "folds"]
    assert run(*TRAIN, *flags).status == 0
    found = pd.DataFrame(run("predict", "folds", "visits.csv", "--keep", "c", "--json").json)
    assert list(found) == ["c", "fold", "prediction"]
    assert_array_equal(found.fold, visits.event % 3)
    X = visits[["a", "b", "c"]]
    for fold in range(3):
        inside = visits.event % 3 == fold
        tree = gputree.DecisionTreeRegressor(random_state=0).fit(X[~inside], visits.y[~inside])
        assert_array_equal(found.prediction[inside], tree.predict(X[inside]))
    assert_allclose(pd.read_csv("folds/folds.csv").prediction, found.prediction)

    rule = "This model never saw the rows whose 'event' mod 3 is 2."
    assert rule in run("export", "folds/fold2.gputree", "--out", "two.h").out
    header = Path("two.h").read_text()
    assert header.startswith(f"// {rule}\n")
    assert "fold2_predict" in header
    assert run("export", "folds/fold2.gputree", "--out", "two.onnx").status == 0
    facts = {entry.key: entry.value for entry in onnx.load("two.onnx").metadata_props}
    assert [json.loads(facts[key]) for key in ("fold", "folds", "fold_by")] == [2, 3, "event"]


def test_folds_of_two_runs_are_not_mixed(run, fails, visits):
    for folder, seed in (("first", 0), ("second", 1)):
        run(*TRAIN, "--folds", 2, "--fold-by", "event", "--save-folds", folder, "--seed", seed)
    Path("second/fold1.gputree").replace("first/fold1.gputree")
    assert "is not fold 1 of the run" in fails("predict", "first", "visits.csv")
    run(*TRAIN, "--folds", 2, "--save-folds", "first")
    assert "without --fold-by" in fails("predict", "first", "visits.csv")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group patient --folds 51", "50 groups, too few for 51 folds"),
        ("--time day --folds 40", "40 distinct times, too few for 40 folds by time"),
        ("--time patient", "is no date or number"),
        ("--group y", "'y' is the target"),
        ("--group patients", "patients"),
        ("--group patient --folds 2 --fold-by event", "divides the group"),
        ("--time day --folds 2 --fold-by event", "leave out --fold-by"),
        ("--save-folds folds", "needs the number of folds"),
        ("--folds 2 --save-folds visits.csv", "is a file"),
    ],
)
def test_nonsense_is_named_before_anything_is_written(fails, visits, flags, message):
    assert message in fails(*TRAIN, *flags.split())
    assert not Path("m").exists()


@pytest.mark.parametrize(("flag", "column"), [("--group", "patient"), ("--time", "day")])
def test_a_row_without_a_group_or_time_is_named(fails, visits, flag, column):
    visits.assign(**{column: visits[column].where(visits.index != 6)}).to_csv("visits.csv")
    assert "row 7" in fails(*TRAIN, flag, column)
