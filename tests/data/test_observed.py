"""What a fit notes about its columns."""

import numpy as np
import pytest

from gputree import DecisionTreeRegressor
from gputree.data import observed


@pytest.mark.parametrize("n_cells", [1, 20, 50])
def test_missing_values_are_found_in_every_part_of_a_large_table(cuda, monkeypatch, n_cells):
    X = np.arange(50.0).reshape(10, 5)
    X[3, [1, 4]] = np.nan
    monkeypatch.setattr(observed, "_CELLS_AT_ONCE", n_cells)
    for device in ("cpu", "cuda"):
        tree = DecisionTreeRegressor(device=device).fit(X, X[:, 0])
        assert tree._model.schema.with_missing == (1, 4)
