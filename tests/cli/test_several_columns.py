"""Models of several quantiles or labels, and of probabilities."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import gputree
from tests.samples import numbers, outputs

BOOSTING = "train t.csv --out m --model boosting --set max_iter=10 --json"
QUANTILES = f"{BOOSTING} --target y --set loss=quantile --set quantile=0.1,0.5,0.9".split()
LABELS = f"{BOOSTING} --target a,b,c".split()


def write(X, **targets):
    frame = pd.DataFrame(X.round(3)).add_prefix("x")
    frame.assign(**targets).to_csv("t.csv", index=False)
    return frame


@pytest.fixture
def prices():
    X, y = numbers()
    return write(X, y=y), y


@pytest.fixture
def tags():
    X, y = outputs(300, 2, 3)
    y[:, 2] = 0
    return write(X, a=y[:, 0], b=y[:, 1] == 1, c=y[:, 2]), y


def test_quantiles_are_trained_predicted_and_scored(run, prices):
    X, y = prices
    trained = run(*QUANTILES).json
    assert trained["scores"]["pinball_loss"] < trained["constant"]["pinball_loss"]
    expected = gputree.load("m").predict(X)
    written = pd.DataFrame(run("predict", "m", "t.csv", "--shap", "--json").json)
    assert_allclose(written[["quantile_0.1", "quantile_0.5", "quantile_0.9"]], expected)
    assert "shap_x0_0.9" in written
    scores = run("evaluate", "m", "t.csv", "--json").json
    assert scores["coverage"] == pytest.approx(
        np.mean((expected[:, 0] <= y) & (y <= expected[:, 2]))
    )
    highest = metrics.mean_pinball_loss(y, expected[:, 2], alpha=0.9)
    assert scores["quantiles"][2]["pinball_loss"] == pytest.approx(highest)
    assert "share at or below" in run("evaluate", "m", "t.csv").out


@pytest.mark.parametrize("family", ["boosting", "forest"])
def test_labels_are_trained_predicted_and_scored(run, tags, family):
    X, y = tags
    trained = run(*f"train t.csv --out m --model {family} --target a,b,c --json".split()).json
    assert trained["scores"]["auc"] > 0.7
    model = gputree.load("m")
    assert list(model.feature_names_in_) == list(X)
    written = pd.DataFrame(run("predict", "m", "t.csv", "--proba", "--json").json)
    assert_array_equal(written[["prediction_a", "prediction_b", "prediction_c"]], model.predict(X))
    shares = model.predict_proba(X)
    assert_allclose(written["probability_b"], (shares[1] if family == "forest" else shares)[:, 1])
    assert_allclose(written["probability_c"], 0, atol=1e-12)
    scores = run("evaluate", "m", "t.csv", "--json").json
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(y, model.predict(X)))
    shares = written[["probability_a", "probability_b"]]
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y[:, :2], shares))
    assert "label" in run("evaluate", "m", "t.csv").out


def test_folds_of_quantiles_are_written(run, prices):
    scores = run(*QUANTILES, "--folds", 3, "--fold-predictions", "f.csv").json["scores"]
    folds = pd.read_csv("f.csv")
    assert scores["quantiles"][0]["share_below"] == (folds["y"] <= folds["quantile_0.1"]).mean()


def test_labels_take_folds_a_validation_file_and_a_binned_dataset(run, tags):
    scores = run(*LABELS, "--folds", 3, "--fold-predictions", "f.csv").json["scores"]
    folds = pd.read_csv("f.csv")
    auc = metrics.roc_auc_score(folds["b"], folds["probability_b"])
    assert scores["labels"][1]["auc"] == pytest.approx(auc)
    from_file = run(*LABELS, "--valid", "t.csv").json
    run("bin", "t.csv", "--target", "a,b,c", "--out", "t.bins")
    from_bins = run(*BOOSTING.replace("t.csv", "t.bins").split(), "--valid", "t.csv").json
    assert from_bins["scores"] == from_file["scores"]


def test_probabilities_are_trained_as_numbers(run):
    X, y = numbers()
    write(X, y=y / (1 + y))
    assert run(*BOOSTING.split(), "--target", "y", "--set", "loss=cross_entropy").status == 0
    assert run("evaluate", "m", "t.csv", "--json").json["r2"] > 0.4


def test_wrong_labels_are_named(run, fails, tags):
    run(*LABELS)
    assert "predicts 3 labels, but --target names 2" in fails(
        "evaluate", "m", "t.csv", "--target", "a,b"
    )
    assert "another order than training" in fails("evaluate", "m", "t.csv", "--target", "c,b,a")
    assert run("evaluate", "m", "t.csv", "--target", "a,b,c").status == 0
    assert "predicts 3 labels" in fails("report", "m", "t.csv", "--out", "r.html")
    assert "takes one --target" in fails("gains", "t.csv", "--target", "a,b")
    assert "leave out --stream" in fails(*LABELS, "--stream")
    for cell in ("2", ""):
        Path("t.csv").write_text(f"x,a,b,c\n1,0,1,0\n2,1,{cell},1\n")
        message = fails(*LABELS)
        assert "is no label" in message
        assert "'b'" in message
