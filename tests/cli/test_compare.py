import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gputree
from tests.comparison.conftest import in_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_process")
SMALL = ["--mode", "same", "--rounds", "5", "--leaves", "4"]
QUICK = [*SMALL, "--threads", "1", "--time-limit", "0", "--device", "cpu"]


def test_the_command_gives_the_figures_of_the_function(run, penguins):
    flags = ["--target", "species", "--peers", "scikit-learn", "--seed", "3", "--folds", "2"]
    found = run("compare", penguins, *flags, *QUICK, "--json").json
    X = pd.read_csv(penguins)
    options = {"rounds": 5, "leaves": 4, "cv": 2, "time_limit": None, "random_state": 3}
    y = X.pop("species")
    expected = gputree.compare(X, y, mode="same", peers=["scikit-learn"], **options)
    assert [(e["name"], e["losses"]) for e in found["entries"]] == [
        (entry.name, entry.losses) for entry in expected.entries
    ]
    assert f"{expected['scikit-learn'].loss:.4f}" in run("compare", penguins, *flags, *QUICK).out


@pytest.mark.parametrize(
    ("flag", "argument"),
    [("--group", "groups"), ("--time", "times"), ("--weight", "sample_weight")],
)
def test_a_column_with_a_role_is_no_feature(flag, argument, run, penguins):
    flags = ["--target", "species", "--peers", "none", "--folds", "2", flag, "year"]
    found = run("compare", penguins, *flags, *QUICK, "--json").json
    X = pd.read_csv(penguins)
    labels = {"y": X.pop("species"), argument: X.pop("year")}
    options = {"mode": "same", "rounds": 5, "leaves": 4, "cv": 2, "peers": []}
    assert (
        found["entries"][0]["losses"] == gputree.compare(X, **labels, **options).entries[0].losses
    )


def test_a_saved_model_reads_the_file_as_its_training_did(run, penguins, forest):
    """It takes the year for a category, and the libraries that are trained here do not."""
    flags = ["--target", "species", "--peers", "none", "--ignore", "island", "--saved", forest]
    found = run("compare", penguins, *flags, *QUICK, "--json").json
    assert [entry["kind"] for entry in found["entries"]] == ["trained", "saved", "constant"]
    whole = run("evaluate", forest, penguins, "--json").json
    assert found["entries"][1]["loss"] == pytest.approx(whole["log_loss"], rel=0.02)
    assert "may have seen the test rows" in found["notes"][0]


def test_a_saved_file_of_xgboost_is_scored_as_xgboost_predicts(run, penguins):
    xgboost = pytest.importorskip("xgboost")
    pytest.importorskip("treelite")
    table = pd.read_csv(penguins).dropna(subset="body_mass_g")
    X = table[["bill_length_mm", "island"]].astype({"island": "category"})
    model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1)
    model.fit(X, table["body_mass_g"]).save_model("xgb.json")
    flags = ["--target", "body_mass_g", "--peers", "none", "--folds", "2", "--saved", "xgb.json"]
    losses = run("compare", penguins, *flags, *QUICK, "--json").json["entries"][1]["losses"]
    squares = (model.predict(X) - table["body_mass_g"]) ** 2
    assert np.mean(np.square(losses)) == pytest.approx(squares.mean(), rel=1e-5)


def test_the_page_stands_alone_and_escapes_what_the_user_named(run):
    target = "<script>alert(1)</script>"
    x = np.arange(60)
    pd.DataFrame({"x": x, target: x**2}).to_csv("a&b.csv", index=False)
    model = gputree.DecisionTreeRegressor(max_depth=1).fit(pd.DataFrame({"x": x}), x**2)
    model.save("<b>$old$")
    flags = [
        "--target",
        target,
        "--peers",
        "scikit-learn",
        "--saved",
        "<b>$old$",
        "--out",
        "p.html",
    ]
    result = run("compare", "a&b.csv", *flags, *QUICK)
    assert result.status == 0, result.err
    page = Path("p.html").read_text("utf-8")
    assert not re.search("<script|<b>|https?:", page)
    assert "&lt;script&gt;alert(1)&lt;/script&gt;” in a&amp;b.csv" in page
    assert "&lt;b&gt;$old$ (saved)" in page
    for loss in re.findall(r"\S+(?= \+-[\d,.]+ )", result.out):
        assert f">{loss} ±" in page
    charts = [base64.b64decode(data).decode() for data in re.findall('base64,([^"]+)', page)]
    assert len(charts) == 2
    assert all("scikit-learn" in chart and "gputree boosting" in chart for chart in charts)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rounds 5", "are for --mode same"),
        ("--task ranking --group island", "and not ranking"),
        ("--task survival", "and not survival"),
        ("--peers xgb", "no peer 'xgb'"),
        ("--weight year --negative-weights keep", "cannot keep negative weights"),
        ("--saved absent.gputree", "absent.gputree"),
        ("--out nowhere/page.html", "the folder nowhere does not exist"),
        ("--device cuda:x", "is unknown"),
    ],
)
def test_bad_flags_are_explained(flags, message, fails, penguins):
    assert message in fails("compare", penguins, "--target", "species", *flags.split())


def test_the_page_never_replaces_an_input(fails, penguins, forest):
    flags = ["--target", "species", "--saved", forest, "--out", forest]
    assert "would overwrite the input" in fails("compare", penguins, *flags)
