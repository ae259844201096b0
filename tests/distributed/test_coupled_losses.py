"""Queries stay whole, and risk sets on one worker, and both give the model of a fit in memory."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gputree
from tests.samples import numbers

pytest.importorskip("distributed")
from gputree.distributed import fit, predict

FEW = {"max_iter": 3, "max_leaf_nodes": 5, "early_stopping": True, "random_state": 0}


@pytest.mark.parametrize("kind", ["array", "frame", "dataset"])
def test_a_query_that_partitions_divide_is_kept_whole(client, partitioned, kind):
    X, y = numbers(900, 4)
    X = X if kind == "array" else pd.DataFrame(X).add_prefix("x")
    rows = np.arange(900)
    queries = np.where((rows > 140) & (rows < 320), -1, rows // 13 * 5 % 71)  # One spans three.
    weights = queries % 4 * (rows % 7 > 0) / 2

    def arguments(lazy):
        sets = {"lazy": (lazy(X[:500]), y[:500], None, None, lazy(queries[:500]))}
        later = X[500:], y[500:], None, None, queries[500:]
        return {"groups": lazy(queries), "eval_set": sets | {"later": later}}

    model = gputree.HistGradientBoostingRanker(**FEW).fit(X, y, weights, **arguments(lambda x: x))
    table = gputree.Dataset(X, y, weights) if kind == "dataset" else partitioned(X)
    other = fit(clone(model), table, partitioned(y), weights, client, **arguments(partitioned))
    assert other.fingerprint_ == model.fingerprint_
    np.testing.assert_equal(other.evals_result_, model.evals_result_)
    assert_array_equal(client.compute(predict(other, partitioned(X)), sync=True), model.predict(X))


def test_survival_says_that_one_worker_trains(client, partitioned, caplog):
    X, y = numbers(900, 4)
    y = np.column_stack([y, X[:, 4] < 1])
    model = gputree.HistGradientBoostingSurvival(**FEW).fit(X, y, X_val=X[:400], y_val=y[:400])
    validation = {"X_val": partitioned(X[:400]), "y_val": partitioned(y[:400], [7])}
    other = fit(clone(model), partitioned(X), partitioned(y), client=client, **validation)
    assert other.fingerprint_ == model.fingerprint_
    assert_array_equal(other.validation_score_, model.validation_score_)
    assert "One worker trains on the whole table, because Cox's risk sets" in caplog.text
