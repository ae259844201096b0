import numpy as np
import pandas as pd
import pytest

from bench import tables
from bench.tables import Table


def test_events_are_the_numbers_that_the_targets_were_set_on():
    X, y = tables.events(1000, 0)
    assert (X.shape, X.dtype) == ((1000, 28), np.float32)
    np.testing.assert_allclose(X[0, :3], [1.9553579, -1.3871249, -0.4265716], rtol=1e-6)
    assert np.packbits(y[:64]).tobytes().hex() == "7ce6f16638f6a8ea"
    assert y.sum() == 525


def test_the_regression_target_is_the_score_behind_the_label():
    _, score = tables.events(1000, 0, continuous=True)
    np.testing.assert_array_equal(score > 0.2, tables.events(1000, 0)[1])


def test_a_stored_table_is_scaled_and_tested_on_other_rows(tmp_path):
    split = tables.load(tables.store(Table("wide", 50_000), 0.01, None, tmp_path))
    assert split.X.shape == (500, 1000)
    assert not np.isin(split.X_test[:, -1], split.X[:, -1]).any()


def test_a_slice_that_lacks_a_class_numbers_the_others_without_gaps(tmp_path):
    codes = np.arange(2000) // 2  # too many classes for a slice to hold
    pd.DataFrame({"code": codes, "lettr": codes}).to_parquet(tmp_path / "letter.parquet")
    X, y, X_test, y_test = tables.build(Table("letter"), 0.2, tmp_path)
    present = np.unique(X)
    np.testing.assert_array_equal(present[y], X[:, 0])
    np.testing.assert_array_equal(present[y_test], X_test[:, 0])
    assert len(y_test)


def test_a_missing_table_names_the_option(tmp_path):
    with pytest.raises(tables.UnavailableError, match=r"--data.*letter\.parquet"):
        tables.build(Table("letter"), data=tmp_path)
