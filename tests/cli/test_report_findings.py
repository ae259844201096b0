"""The figures and verdicts of ``gputree report``. The pictures are in ``test_report.py``."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import gputree

pytest.importorskip("matplotlib")
pytest.importorskip("jinja2")

TRAIN = "train t.csv --target paid --ignore w --out m --model boosting --set max_iter=10"


@pytest.fixture
def report(run, monkeypatch):
    monkeypatch.setattr("gputree.cli.report.pictures.draw", lambda study, findings: [])
    return lambda file, *flags: run("report", "m", file, "--out", "r.html", *flags)


def page():
    return Path("r.html").read_text("utf-8")


def loans(name, n_rows=1500, seed=0, raise_by=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"pay": rng.normal(raise_by, 1, n_rows), "w": rng.integers(1, 4, n_rows)})
    frame["town"] = rng.choice(["Bern", "Oslo"], n_rows)
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, n_rows), "D")
    risk = frame["pay"] + (frame["town"] == "Oslo") + frame["day"].dt.month / 3
    frame["paid"] = np.where(risk + rng.normal(size=n_rows) > 0, "yes", "no")
    frame.to_csv(name, index=False)
    return frame


@pytest.mark.parametrize("flags", [[], ["--weight", "w"]])
def test_gini_the_brier_score_and_the_deciles(run, report, flags):
    loans("t.csv")
    run(*TRAIN.split())
    later = loans("later.csv", seed=1)
    found = report("later.csv", "--json", "--positive", "no", *flags).json
    weights = later["w"] if flags else np.ones(len(later))
    is_bad, score = later["paid"] == "no", gputree.load("m").predict_proba(later)[:, 0]
    assert found["gini"] == pytest.approx(
        2 * roc_auc_score(is_bad, score, sample_weight=weights) - 1
    )
    brier = brier_score_loss(is_bad, score, sample_weight=weights)
    assert found["brier_score"] == pytest.approx(brier)
    assert f"<dt>Brier score</dt><dd>{brier:.4f}</dd>" in page()
    groups = found["deciles"]["groups"]
    assert np.mean([g["observed"] for g in groups]) == pytest.approx(
        np.average(is_bad, None, weights)
    )
    assert f"<td>{groups[0]['lift']:.2f}</td>" in page()
    assert "Deciles of the probability of paid = no" in page()


@pytest.mark.parametrize(
    ("labels", "named", "label"), [((0, 1), "0", 0), ((True, False), "true", True)]
)
def test_a_class_that_is_no_text_can_be_named(tree, report, labels, named, label):
    tree("x,y\n" + "".join(f"{x},{labels[x % 2]}\n" for x in range(12)))
    assert report("table.csv", "--positive", named, "--json").json["deciles"]["positive"] == label


def test_the_brier_score_of_several_classes(run, forest, penguins, monkeypatch):
    monkeypatch.setattr("gputree.cli.report.pictures.draw", lambda study, findings: [])
    rows = pd.read_csv(penguins)[::2]
    rows.to_csv("half.csv", index=False)
    found = run("report", forest, "half.csv", "--out", "r.html", "--json").json
    proba = gputree.load(forest).predict_proba(rows.astype({"year": str}))
    assert found["brier_score"] == pytest.approx(brier_score_loss(rows["species"], proba))
    assert found["deciles"]["positive"] == "Chinstrap"


@pytest.mark.parametrize(
    ("flags", "has_cut"),
    [
        ("", False),
        ("--positive no", False),
        ("--weight w --no-cut", False),
        ("--weight w", True),
        ("--cut", True),
        ("--signal no", True),
        ("--goal purity", True),
        ("--yields 5,90", True),
    ],
)
def test_the_physicists_words_need_weights_or_a_flag(run, report, flags, has_cut):
    loans("t.csv")
    run(*TRAIN.split())
    said = report("t.csv", *flags.split()).out
    for text in (said, re.sub("<style>.*</style>", "", page(), flags=re.DOTALL)):
        assert bool(re.search("signal|background|purity|efficiency|AMS", text)) == has_cut


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--no-cut --goal ams", "ask for a cut"), ("--signal no --positive no", "Pass one")],
)
def test_flags_that_disagree_are_refused(run, report, flags, message):
    loans("t.csv", 100)
    run(*TRAIN.split())
    assert message in report("t.csv", *flags.split()).err


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_drift_needs_only_the_model_and_the_later_file(run, report, flags):
    loans("t.csv")
    assert "feature_counts" not in run(*TRAIN.split(), "--json", *flags).json
    loans("later.csv", seed=1, raise_by=1)
    alone = report("later.csv", "--json").json["drift"]
    shifts = {own["feature"]: own["shift"] for own in alone}
    assert shifts == {"pay": "large", "day": "small", "town": "small"}
    assert "these have drifted since training: pay." in page()
    assert re.search(r"(over|up to) 2020-0", page())
    assert report("later.csv", "--train", "t.csv", "--json").json["drift"] == alone
    assert "There is overtraining, drift or both" in page()


def test_without_counts_the_page_asks_for_the_file_of_training(report):
    frame = loans("t.csv")
    gputree.DecisionTreeClassifier(max_depth=3).fit(frame[["pay"]], frame["paid"]).save("m")
    loans("few.csv", 12, seed=2)
    assert report("few.csv", "--target", "paid", "--json").json["drift"] is None
    assert "To see drift, pass --train FILE" in page()
    said = report("few.csv", "--target", "paid", "--train", "t.csv").out
    assert "too few rows to tell drift" in said
    assert "finds no overtraining" not in said


@pytest.mark.parametrize("scoring", ["--holdout 0.3", "--folds 3"])
def test_stumps_are_not_called_overtrained_and_deep_trees_are(run, report, scoring):
    loans("t.csv")
    for leaves, outcome in [(2, "not found"), (200, "found")]:
        size = f"--set max_leaf_nodes={leaves} --set min_samples_leaf=1 --set min_child_weight=0"
        run(*f"{TRAIN} {scoring} {size}".split())
        assert report("t.csv", "--json").json["overtraining"]["outcome"] == outcome


def test_a_difference_across_time_is_not_blamed_on_overtraining_alone(run, report):
    loans("t.csv")
    size = "--set max_leaf_nodes=200 --set min_samples_leaf=1 --set min_child_weight=0"
    assert run(*f"{TRAIN} --time day --folds 3 {size}".split()).status == 0
    assert "There is overtraining, drift or both" in report("t.csv").out


def test_a_cut_that_disagrees_is_never_passed_over(run, report):
    """Of 100 background rows, 1 passes in training and 3 in the test, which may be chance."""
    for name, n_passed in {"t.csv": 1, "later.csv": 3}.items():
        x = np.r_[np.arange(100) < n_passed, np.arange(100) < 60]
        pd.DataFrame({"x": x * 1, "y": np.repeat(["b", "s"], 100)}).to_csv(name, index=False)
    run(*["train", "t.csv", "--target", "y", "--out", "m", "--model", "tree", "--holdout", "0"])
    said = report("later.csv", "--train", "t.csv", "--min-background", "0").out
    assert "too few rows to tell overtraining" in said
    assert "passes 1.0% of the background in training and 3.0% of unseen background" in said


def test_the_overtraining_of_a_cut_on_atlas_higgs_is_found(run, report):
    if "GPUTREE_DATA" not in os.environ:
        pytest.skip("GPUTREE_DATA does not name the folder of the real tables")
    path = Path(os.environ["GPUTREE_DATA"], "data", "atlas_higgs.parquet")
    flags = "--target Label --weight Weight --features DER_*,PRI_* --missing -999 --model boosting"
    run("train", path, *flags.split(), "--folds", "5", "--fold-by", "EventId", "--out", "m")
    said = report(path, "--yields", "692,411000").out
    shares = re.search(r"There is overtraining.* passes (\S+)% .* and (\S+)% of unseen", said)
    assert 1.5 * float(shares[1]) < float(shares[2])
