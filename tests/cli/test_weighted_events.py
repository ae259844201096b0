"""Signed weights, folds and cuts, from ``train`` to ``report``."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gputree

FEATURES = ["DER_a", "PRI_b"]
TRAIN = "train t.parquet --target label --weight w --features DER_*,PRI_? --out m"
SMALL = "--model boosting --set max_iter=4 --set max_leaf_nodes=4"


@pytest.fixture
def events():
    rng = np.random.default_rng(0)
    is_signal = rng.random(600) < 0.5
    signs = np.where(rng.random(600) < 0.1, -1, 1)
    frame = pd.DataFrame(
        {
            "event": 2**60 + rng.permutation(600),
            "DER_a": rng.normal(is_signal),
            "leak": is_signal,
            "PRI_b": rng.normal(is_signal),
            "w": np.where(is_signal, 0.2, 1.0) * rng.uniform(0.5, 1.5, 600) * signs,
            "label": np.where(is_signal, "s", "b"),
        }
    )
    frame.to_parquet("t.parquet")
    return frame


@pytest.fixture
def train(run, events):
    def train(flags="", policy="keep", model=SMALL):
        return run(*f"{TRAIN} {model} --negative-weights {policy} {flags}".split())

    return train


def signed_scores(frame, probability):
    y = (frame["label"] == "s").to_numpy()
    w = frame["w"].to_numpy()
    probability = np.broadcast_to(probability, y.shape)
    wins = (1 + np.sign(probability[y, None] - probability[~y])) / 2
    return {
        "auc": w[y] @ wins @ w[~y] / w[y].sum() / w[~y].sum(),
        "log_loss": -w @ np.log(np.where(y, probability, 1 - probability)) / w.sum(),
    }


def assert_scores(scores, expected):
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_a_negative_weight_is_refused_with_its_row_and_the_flag(fails, events):
    message = fails(*TRAIN.split())
    assert f"column 'w', row {np.argmax(events['w'] < 0) + 1}:" in message
    assert "--negative-weights keep" in message


@pytest.mark.parametrize(
    ("policy", "changed"), [("keep", np.array), ("drop", lambda w: w.clip(0)), ("absolute", abs)]
)
def test_training_follows_the_policy_and_scores_keep_the_signs(run, train, events, policy, changed):
    trained = train("--valid t.parquet --json", policy).json
    assert list(trained["columns"]) == FEATURES
    model = clone(gputree.load("m")).set_params(negative_weights="keep")
    model.fit(events[FEATURES], events["label"], changed(events["w"]))
    assert trained["fingerprint"] == model.fingerprint_
    expected = signed_scores(events, model.predict_proba(events[FEATURES])[:, 1])
    assert_scores(trained["scores"], expected)
    assert_scores(run("evaluate", "m", "t.parquet", "--json").json, expected)

    flags = f"--target label --weight w --features DER_*,PRI_* --negative-weights {policy}"
    assert run("bin", "t.parquet", "--out", "bins", *flags.split()).status == 0
    from_bins = run(*f"train bins --out m {SMALL} --valid t.parquet --json".split()).json
    assert from_bins["fingerprint"] == model.fingerprint_
    assert train("--holdout 0 --stream --json", policy).json["fingerprint"] == model.fingerprint_


def test_signed_regression_scores_worked_by_hand(run, tree, fails):
    tree("x,y\n0,0.5\n1,4.5\n")
    Path("new.csv").write_text("x,w,y\n0,3,0.5\n1,2,8.5\n1,-1,8.5\n")
    command = ["evaluate", "m", "new.csv", "--weight", "w", "--json"]
    assert_scores(run(*command).json, {"rmse": 2, "mae": 1, "r2": 2 / 3})
    assert run(*command, "--negative-weights", "absolute").json["mae"] == 2
    Path("new.csv").write_text("x,w,y\n0,1,0.5\n1,-2,8.5\n")
    assert "add up to -1" in fails(*command)


def test_weighted_rows_are_judged_beside_a_constant_and_not_by_accuracy(train, events):
    share = events["w"][events["label"] == "s"].sum() / events["w"].sum()
    result = train("--valid t.parquet")
    constant = signed_scores(events, share)["log_loss"]
    assert re.search(rf"model +constant\n +log loss +0\.\d+ +{constant:.4f}\n +AUC", result.out)
    assert "accuracy" not in result.out
    assert "worse" not in result.err
    assert "worse than a constant" in train(model="--model tree").err


@pytest.mark.parametrize("flags", ["--fold-by event", "--fold-by event --stream", ""])
def test_each_row_is_scored_by_a_model_of_the_other_folds(train, events, flags):
    trained = train(f"--folds 3 --fold-predictions folds.parquet --json {flags}").json
    written = pd.read_parquet("folds.parquet")
    if flags:
        assert written["fold"].equals(events["event"] % 3)
        assert written["event"].equals(events["event"])
    else:
        assert np.ptp(pd.crosstab(written["fold"], events["label"]).to_numpy(), axis=0).max() <= 1

    def fit(rows):
        return clone(gputree.load("m")).fit(rows[FEATURES], rows["label"], rows["w"])

    for k in range(3):
        inside = written["fold"] == k
        expected = fit(events[~inside]).predict_proba(events[inside][FEATURES])[:, 1]
        assert written["probability_s"][inside].tolist() == expected.tolist()
    assert_scores(trained["scores"], signed_scores(events, written["probability_s"].to_numpy()))
    assert trained["fingerprint"] == fit(events).fingerprint_


def test_folds_take_rows_without_a_target_and_a_class_of_one_row(run):
    Path("t.csv").write_text("n,x,y\n0,0,a\n,1,\n1,0,a\n2,5,c\n3,5,c\n4,9,b\n")
    flags = "--target y --out m --model tree --folds 2 --fold-by n --fold-predictions f.csv --json"
    assert list(run("train", "t.csv", *flags.split()).json["columns"]) == ["x"]
    written = pd.read_csv("f.csv")
    assert written["row"].tolist() == [1, 3, 4, 5, 6]
    assert written.iloc[-1, -4:].tolist() == ["c", 0, 0, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--features JET_*", "No column of t.parquet matches 'JET_*'"),
        ("--folds 2 --holdout 0.1", "leave out --holdout"),
        ("--model tree --prune mdl", "Choose drop or absolute"),
        ("--fold-by event", "Add --folds"),
        ("--folds 2 --fold-by DER_a", "needs whole numbers"),
        ("--folds 2 --fold-by label", "is the target"),
        ("--folds 601", "more than the 600 rows"),
        ("--folds 2 --fold-predictions m", "overwrite the model"),
        ("--folds 2 --fold-predictions t.parquet", "--fold-predictions would overwrite"),
        ("--set monotonic_cst={DER_c:1}", "'DER_c', which is no column"),
        ("--set monotonic_cst={DER_a=1}", "a dict as {a:1,b:-1}"),
    ],
)
def test_mistakes(train, flags, message):
    result = train(flags)
    assert (result.status, Path("m").exists()) == (1, False)
    assert message in result.err


def test_limits_are_set_by_column_name(train, events):
    train("--set monotonic_cst={DER_a:-1} --set interaction_cst=[[DER_a],['PRI_b']]")
    model = gputree.load("m")
    assert model.interaction_cst == [["DER_a"], ["PRI_b"]]
    rising = pd.DataFrame({"DER_a": np.linspace(-3, 3, 20), "PRI_b": 0.0})
    assert (np.diff(model.decision_function(rising)) <= 0).all()


@pytest.fixture
def report(run, monkeypatch):
    """Report without the pictures, which take most of the time."""
    pytest.importorskip("matplotlib")
    monkeypatch.setattr("gputree.cli.report.pictures.draw", lambda study, findings: [])
    return lambda *flags, file="t.parquet": run("report", "m", file, "--out", "r.html", *flags)


def test_held_out_weights_are_scaled_to_the_whole_file_or_to_given_yields(train, report, events):
    train()
    totals = events.groupby("label")["w"].sum()
    for flags, (s, b) in [([], totals[["s", "b"]]), (["--yields", "7,4e3"], (7, 4000))]:
        cut = report("--json", *flags).json["cut"]
        assert cut["s"] == pytest.approx(s * cut["efficiency"])
        assert cut["b"] == pytest.approx(b * (1 - cut["rejection"]))
        assert cut["effective_background"] >= 10
    assert "two positive numbers" in report("--yields", "7").err
    assert "least allowed is 500" in report("--min-background", "500").err


@pytest.mark.parametrize("model", [SMALL, "--model tree --prune cost_complexity"])
def test_the_report_of_folds_has_a_cut_that_can_be_typed_back(train, report, model):
    flags = "--folds 3 --fold-by event --fold-predictions f.parquet --json"
    trained = train(flags, "absolute", model).json
    reported = report("--json").json
    assert reported["scores"] == trained["scores"]
    typed = re.search(r"probability of s > (\S+)", report().out)[1]
    assert f"probability of s &gt; {typed}<" in Path("r.html").read_text("utf-8")
    kept = pd.read_parquet("f.parquet").query(f"probability_s > {typed}").groupby("label")["w"]
    assert_scores(reported["cut"], kept.sum().to_dict())


def test_the_cut_on_atlas_higgs_can_be_believed(run, report):
    if "GPUTREE_DATA" not in os.environ:
        pytest.skip("GPUTREE_DATA does not name the folder of the real tables")
    path = Path(os.environ["GPUTREE_DATA"], "data", "atlas_higgs.parquet")
    flags = "--target Label --weight Weight --features DER_*,PRI_* --model boosting --out m"
    assert "worse" not in run("train", path, *flags.split()).err
    cut = report("--yields", "692,411000", "--json", file=path).json["cut"]
    assert cut["effective_background"] >= 10
    assert 2 < cut["ams"] < 3.8  # The challenge's winner reached 3.8, with 250,000 events.
