from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree.export import encode


def test_onnx_predicts_as_the_predict_command_does(run, forest, penguins):
    onnxruntime = pytest.importorskip("onnxruntime")
    facts = run("export", forest, "--out", "m.onnx", "--json").json
    X = pd.read_csv(penguins, dtype={"year": str})[facts["features"]]
    for name, pairs in facts["categories"].items():
        X[name] = X[name].map(dict(pairs))
    session = onnxruntime.InferenceSession("m.onnx")
    labels, probabilities = session.run(None, {"X": X.to_numpy(float)})
    run("predict", forest, penguins, "--proba", "--out", "p.csv")
    expected = pd.read_csv("p.csv")
    assert labels.tolist() == expected.pop("prediction").tolist()
    assert probabilities == pytest.approx(expected.to_numpy())


def test_treelite_loads_the_checkpoint(run, forest, penguins):
    treelite = pytest.importorskip("treelite")
    said = run("export", forest, "--out", "m.bin", "--format", "treelite").out
    assert "as codes" in said
    assert "island, sex, year" in said
    model = gputree.load(forest)
    X = pd.read_csv(penguins, dtype={"year": str})
    got = treelite.gtil.predict(treelite.Model.deserialize("m.bin"), encode(model, X))
    np.testing.assert_allclose(got[:, 0], model.predict_proba(X), atol=1e-12)


def test_dot_draws_the_chosen_tree(run, forest):
    assert run("export", forest, "--out", "t.dot", "--tree", 3, "--depth", 2).status == 0
    expected = gputree.export.to_dot(gputree.load(forest).estimators_[3], max_depth=2)
    assert Path("t.dot").read_text("utf-8") == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out m.pmml", "--format"),
        ("--out t.dot", "--tree 0"),
        ("--out t.dot --tree 10", "has 10 trees"),
        ("--out m.onnx --depth 2", "--depth is for DOT"),
        ("--out nowhere/m.onnx", "does not exist"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(fails, forest, flags, message):
    assert message in fails("export", forest, *flags.split())
    assert list(Path().iterdir()) == []
