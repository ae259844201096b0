"""The C headers of these models are in ``test_c.py``."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from gputree.export import encode, to_dot, to_onnx, to_shap, to_treelite


def test_onnx_gives_every_output(several_outputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, X, expected = several_outputs
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    rows = {"X": encode(model, X)}
    if not isinstance(expected, list):
        assert_allclose(session.run(["prediction"], rows)[0], expected, rtol=1e-12, strict=True)
        return
    for k, wanted in enumerate(expected):
        labels, probabilities = session.run([f"label_{k}", f"probabilities_{k}"], rows)
        assert_allclose(probabilities, wanted, rtol=1e-12, strict=True)
        assert_array_equal(labels, model.predict(X)[:, k])


def test_treelite_gives_every_output(several_outputs):
    treelite = pytest.importorskip("treelite")
    model, X, expected = several_outputs
    found = treelite.gtil.predict(to_treelite(model), encode(model, X), nthread=1)
    for k, wanted in enumerate(expected if isinstance(expected, list) else expected.T[..., None]):
        padding = found.shape[2] - wanted.shape[1]
        assert_allclose(found[:, k], np.pad(wanted, [(0, 0), (0, padding)]), rtol=1e-6)


def test_a_leaf_shows_the_value_of_each_output():
    model = gputree.DecisionTreeRegressor().fit([[0], [1]], [[1, 20], [3, 40]])
    assert gputree.export_text(model).splitlines()[:2] == [
        "all rows  (weight 2; mean [2, 30]; gain 50.5)",
        "|--- feature_0 <= 0.5: [1, 20]  (weight 1)",
    ]
    assert r'"[3, 40]\n1 row"' in to_dot(model)
    assert model.describe().facts["Outputs"] == "2"


def test_a_leaf_shows_the_class_of_each_output():
    X, y = [[0], [0], [0], [1]], [["a", "x"], ["a", "y"], ["a", "y"], ["b", "z"]]
    model = gputree.DecisionTreeClassifier().fit(X, y)
    text = gputree.export_text(model, class_names=[["A", "B"], ["X", "Y", "Z"]])
    assert "<= 0.5: [A, Y]  (weight 3; A 1; X 0.333, Y 0.667)" in text
    assert r'"[a, y]\n[100.0%, 66.7%] of 3 rows"' in to_dot(model)
    assert model.describe().facts["Classes of output 1"] == "x, y, z"
    with pytest.raises(ValueError, match="one for each"):
        gputree.export_text(model, class_names=["A", "B"])
    with pytest.raises(ValueError, match="several outputs"):
        to_shap(model)


def test_a_boosters_tree_names_its_output():
    model = gputree.HistGradientBoostingRegressor(max_iter=2).fit([[0], [1]], [[1, 2], [3, 4]])
    heading = gputree.export_text(model, tree_index=3).splitlines()[0]
    assert heading == "Tree 3 (round 2) adds to the raw score of output 1"
