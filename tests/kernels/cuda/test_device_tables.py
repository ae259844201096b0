"""Tables that are on a GPU already, where CuPy's own kernels prepare them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from bench.tables import events
from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import emulated_gpu


def test_subnormal_categories_stay_apart(cuda):
    codes = np.array([0, 1e-45, -1e-45, 1e-39, 1, np.inf, np.nan], np.float32)
    X, y = codes.repeat(3)[:, None], (np.arange(len(codes)) % 2).repeat(3)
    tree = gputree.DecisionTreeClassifier(categorical_features=[0])
    there = Gpu().upload(X)
    expected = tree.fit(X, y).fingerprint_
    assert tree.fit(there, y).fingerprint_ == expected
    assert_array_equal(tree.predict(there).get(), y)


@pytest.mark.parametrize("device", ["auto", "cpu", "cuda:0", "cuda:2"])
def test_a_table_need_not_be_on_the_current_gpu(device):
    X, y = events(200, seed=0)
    X = X[:, :4].round().astype(np.int16)
    weights = np.arange(len(y)) % 3
    model = gputree.RandomForestClassifier(2, max_depth=3, categorical_features=[1], random_state=0)
    expected = model.fit(X[:, ::2], y, weights).predict_log_proba(X[:, ::2])
    with emulated_gpu(devices=3, checks=False):
        there = Gpu(1).upload(X)[:, ::2]
        model.set_params(device=device).fit(there, y, weights)
        assert model.device_ == ("cuda:1" if device == "auto" else device)
        answer = model.predict_log_proba(there)
        if device != "cpu":
            assert answer.device.id == 1
            answer = answer.get()
    assert_array_equal(answer, expected)
