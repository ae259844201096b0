import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gputree
from gputree.export import encode, to_treelite

treelite = pytest.importorskip("treelite")


def assert_same(model, X, expected):
    exported = treelite.Model.deserialize_bytes(to_treelite(model).serialize_bytes())
    got = treelite.gtil.predict(exported, encode(model, X), nthread=1)[:, 0]
    wanted = expected.reshape(len(X), -1)
    is_logistic = hasattr(model, "decision_function") and wanted.shape[1] == 2
    assert_allclose(got, wanted[:, 1:] if is_logistic else wanted, rtol=1e-6, atol=1e-12)


def test_treelite_predicts_the_same(case):
    assert_same(*case)


def test_treelite_predicts_the_same_without_categories(numeric_case):
    assert_same(*numeric_case)


def test_attributes_list_the_categories_and_an_unknown_code_is_missing():
    X = pd.DataFrame({'"colour"': ["<script>", "=1+1", "röd", None] * 5})
    exported = to_treelite(gputree.DecisionTreeRegressor().fit(X, [1, 2, 3, 4] * 5))
    listed = {'"colour"': [["<script>", 0], ["=1+1", 1], ["röd", 2]]}
    assert exported.attributes["categories"] == listed
    codes = np.array([[0.0], [1], [2], [-1], [99], [np.nan]])
    assert treelite.gtil.predict(exported, codes).ravel().tolist() == [1, 2, 3, 4, 4, 4]


def test_many_classes_are_announced_and_written_in_pieces():
    X, y = np.arange(1100.0)[:, None], np.arange(1100)
    model = gputree.ExtraTreesClassifier(4, max_bins=1100, random_state=0).fit(X, y)
    tracemalloc.start()
    try:
        with pytest.warns(UserWarning, match="about 39 MB in Treelite"):
            exported = to_treelite(model)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10e6
    assert len(exported.serialize_bytes()) == pytest.approx(39e6, rel=0.02)
    assert treelite.gtil.predict(exported, X[::100], nthread=1)[:, 0].argmax(1).tolist() == [
        *y[::100]
    ]
