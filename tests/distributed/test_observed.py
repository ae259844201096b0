import numpy as np
import pytest

import gputree

pytest.importorskip("distributed")
from gputree.distributed import fit


@pytest.mark.parametrize("row", [0, 89])
def test_a_missing_value_on_any_worker_is_noted(client, partitioned, row):
    X = np.arange(180.0).reshape(90, 2)
    X[row, 1] = np.nan
    tree = gputree.DecisionTreeRegressor(max_depth=2)
    fit(tree, partitioned(X, [30, 60]), X[:, 0], client=client)
    assert tree._model.schema.with_missing == (1,)
