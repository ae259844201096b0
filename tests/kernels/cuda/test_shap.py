"""SHAP values have the same bits on both back ends."""

import numpy as np
import pytest

import gputree
from gputree.kernels.cuda.predict import shap
from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.samples import quick, untidy


def assert_same_bits(ours, expected):
    assert ours.shape == expected.shape
    assert ours.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [("HistGradientBoostingClassifier", 3), ("RandomForestRegressor", 0), ("C45Classifier", 2)],
)
def test_a_table_on_the_host(cuda, monkeypatch, name, n_classes):
    X, y = untidy(150, n_classes)
    model = quick(name, categorical_features=[1, 3], device="cpu").fit(X, y)
    expected = model.shap_values(X)
    assert expected.any()
    monkeypatch.setattr(shap, "scratch_bytes", lambda gpu: 25_000)  # for several launches
    assert_same_bits(model.set_params(device="cuda").shap_values(np.asfortranarray(X)), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_table_on_the_gpu_gets_its_values_there(cuda, n_classes):
    X, y = untidy(150, n_classes)
    X = X.astype(np.float32)
    X[:, 0] *= 1e-41  # CUDA's own conversion would take these for zero.
    model = quick("HistGradientBoostingClassifier", device="cpu").fit(X, y)
    expected = model.shap_values(X[::2])
    values = model.set_params(device="auto").shap_values(Gpu().upload(X)[::2])
    assert_same_bits(values.get(), expected)


def test_a_path_that_needs_more_points_than_one_launch_takes(cuda):
    X = np.eye(41, 40)
    model = gputree.DecisionTreeRegressor(device="cpu").fit(X, ~X.any(axis=1))
    expected = model.shap_values(X)
    assert_same_bits(model.set_params(device="cuda").shap_values(X), expected)
