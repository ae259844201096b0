"""The columns of cuDF are read as those of pandas are, and stay on their GPU."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gputree.data.tables.device_columns import gpu_of_series, is_cudf_series, read_series
from tests.emulator.cudf import emulated_cudf


@pytest.fixture
def cudf(cuda):
    with emulated_cudf() as module:
        yield module


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pd.Series([3, -1], dtype="int16"), np.int16([3, -1])),
        (pd.Series([3, -1], dtype="Int16"), np.int16([3, -1])),
        (pd.Series([3, None], dtype="Int16"), [3, np.nan]),
        (pd.Series([True, None], dtype="boolean"), [1, np.nan]),
        (pd.Series([0.5, None], dtype="float32"), np.float32([0.5, np.nan])),
        (pd.Series(np.array([-1500, "NaT"], "M8[ms]")), [-1.5, np.nan]),
        (pd.Series(pd.to_datetime(["1970-01-01 01:00:02+01:00"])), [2.0]),
        (pd.Series(np.array([90], "m8[s]")), [90.0]),
    ],
)
def test_numbers(cudf, series, expected):
    there = cudf.from_pandas(series)
    assert (is_cudf_series(there), is_cudf_series(series)) == (True, False)
    assert gpu_of_series(there) == 0
    assert_array_equal(read_series(there, "y").get(), expected, strict=True)


def test_text_is_sorted_and_declared_categories_keep_their_order(cudf):
    texts = pd.Series(["b", None, "a", "b"])
    column = read_series(cudf.from_pandas(texts), "y")
    assert (column.values, column.indices.tolist()) == (["a", "b"], [1, -1, 0, 1])
    column = read_series(cudf.from_pandas(texts.astype(pd.CategoricalDtype(list("bca")))), "y")
    assert (column.values, column.indices.tolist()) == (["b", "c", "a"], [0, -1, 2, 0])


def test_a_column_of_lists_is_refused_by_name(cudf):
    with pytest.raises(TypeError, match="Column 'tags' has type"):
        read_series(cudf.Series([[1], [2]]), "'tags'")
