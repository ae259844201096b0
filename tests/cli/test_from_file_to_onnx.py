"""Real tables, through the commands that a new user would run."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gputree


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("adult", "--target income --set n_estimators=10"),
        ("atlas_higgs", "--target Label --weight Weight --model boosting --set max_iter=20"),
    ],
)
def test_a_model_its_report_and_its_export_agree(run, name, flags):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("matplotlib")
    if "GPUTREE_DATA" not in os.environ:
        pytest.skip("GPUTREE_DATA names no folder of real tables")
    table = pd.read_parquet(Path(os.environ["GPUTREE_DATA"], "data", f"{name}.parquet"))
    table = table.drop(columns=["EventId", "KaggleSet", "KaggleWeight"], errors="ignore")
    table.to_csv("t.csv", index=False)

    scores = run("train", "t.csv", "--out", "m", "--json", *flags.split()).json["scores"]
    assert 0.85 < scores["auc"] < 0.97
    assert run("report", "m", "t.csv", "--out", "r.html", "--json").json["scores"] == scores
    assert run("export", "m", "--out", "m.onnx").status == 0
    model = gputree.load("m")
    session = onnxruntime.InferenceSession("m.onnx")
    [got] = session.run(["probabilities"], {"X": gputree.export.encode(model, table)})
    np.testing.assert_allclose(got, model.predict_proba(table), atol=1e-12)
