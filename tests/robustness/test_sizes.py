"""Sizes at which float32 counts and 32-bit offsets go wrong. Too large for the emulator."""

import numpy as np
import pytest

import gputree

pytestmark = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("real", marks=pytest.mark.gpu)], indirect=True
)


def test_more_rows_than_float32_counts(device):
    n = 2**24 + 1001
    ones = 2**24 + 1
    X, y = np.zeros((n, 1), np.uint8), np.arange(n) < ones
    for kind in (gputree.DecisionTreeClassifier, gputree.DecisionTreeRegressor):
        tree = kind(device=device).fit(X, y).tree_
        assert tree.n_node_samples[0] == tree.weighted_n_node_samples[0] == n
        assert tree.value[0, 0, -1] == pytest.approx(ones / n, rel=1e-15)


@pytest.mark.skipif("not config.getoption('--huge')", reason="needs --huge, and 5 GB of memory")
def test_more_cells_than_32_bits_index(device):
    n_rows = 2**21 + 2**12
    n_columns = 1024
    X, y = np.zeros((n_rows, n_columns), np.uint8), np.arange(n_rows) >= 2**21
    X[:, -1] = y
    stump = gputree.DecisionTreeClassifier(max_depth=1, device=device).fit(X, y)
    assert (stump.tree_.feature[0], stump.tree_.threshold[0]) == (n_columns - 1, 0.5)
    assert stump.tree_.n_node_samples.tolist() == [n_rows, 2**21, 2**12]
    assert (stump.predict(X) == y).all()
