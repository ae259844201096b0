"""Queries and risk sets span the workers, and give the model of a fit in memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gputree
from tests.samples import numbers

pytest.importorskip("distributed")
from gputree.distributed import fit, predict


@pytest.mark.parametrize("task", ["Ranker", "Survival"])
def test_the_rows_stay_apart(client, partitioned, task):
    X, y = numbers(900, 4)
    y = y if task == "Ranker" else np.column_stack([y, X[:, 4] < 1])
    groups = np.arange(900) % 50
    weights = groups % 4 * (np.arange(900) % 7 > 0) / 2
    model = getattr(gputree, f"HistGradientBoosting{task}")(max_iter=3, max_leaf_nodes=5)
    model.set_params(early_stopping=True, random_state=0).fit(X, y, weights, groups=groups)
    table, *labels = map(partitioned, (X, y, weights))
    other = fit(clone(model), table, *labels, client, groups=partitioned(groups))
    assert other.fingerprint_ == model.fingerprint_
    assert_array_equal(other.validation_score_, model.validation_score_)
    assert other.path_ == model.path_
    assert_array_equal(client.compute(predict(other, table), sync=True), model.predict(X))
