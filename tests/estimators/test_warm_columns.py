"""A warm start on a table with a column that was empty in the first fit."""

import numpy as np
import pyarrow as pa
import pytest

from gputree import HistGradientBoostingRegressor

X = np.arange(80.0)
EMPTY = pa.table({"x": X % 2, "late": np.full(80, np.nan)})
TEXT = pa.table({"x": X % 2, "late": ["new"] * 80})


def continued(table):
    model = HistGradientBoostingRegressor(max_iter=2, warm_start=True).fit(EMPTY, X)
    return model.set_params(max_iter=4).fit(table, X)


def test_text_in_it_is_ignored_as_in_prediction():
    assert continued(TEXT).fingerprint_ == continued(EMPTY).fingerprint_


def test_it_is_read_once_it_has_held_numbers():
    model = continued(pa.table({"x": X % 2, "late": X}))
    with pytest.raises(ValueError, match="'late' holds text"):
        model.predict(TEXT)
