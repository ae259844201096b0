"""The same numbers give the same model, in whatever form they come."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gputree import Dataset
from tests.emulator import emulated_gpu
from tests.samples import NAMES, numbers, numbers_for, quick


def columns(X):
    return dict(zip("abcde", X.T, strict=True))


def polars(data):
    return pytest.importorskip("polars").DataFrame(data)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(columns(X)),
    "nullable": lambda X: pd.DataFrame(columns(X)).convert_dtypes(),
    "polars": lambda X: polars(columns(X)),
    "arrow": lambda X: pa.table(columns(X)),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
} | {
    dtype: lambda X, dtype=dtype: X.astype(dtype)
    for dtype in ("f2", "f4", ">f8", "g", "i1", "u1", "i2", "u4", "i8", "u8", "O")
}


@pytest.mark.parametrize("form", FORMS)
def test_layouts_dtypes_and_libraries(form):
    X, y = numbers(n_values=16)
    X = X * 4 + 8
    expected = quick("RandomForestRegressor").fit(X, y)
    model = quick("RandomForestRegressor").fit(FORMS[form](X), y)
    assert model.fingerprint_ == expected.fingerprint_
    assert_array_equal(model.predict(FORMS[form](X)), expected.predict(X))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        lambda data: pd.DataFrame(data).astype({"kind": "category"}),
        polars,
        pa.table,
        lambda data: pa.table({**data, "kind": pa.array(data["kind"]).dictionary_encode()}),
    ],
    ids=["pandas", "categorical", "polars", "arrow", "dictionary"],
)
def test_text_is_categories_and_null_is_missing(frame):
    data = {"kind": ["a", "b", "c", None] * 9, "size": [1.0, None, 3.0] * 12}
    y = np.tile([0, 5, 0, 7], 9) + np.tile([0, 20, 0], 12)
    tree = quick("DecisionTreeRegressor").fit(frame(data), y)
    assert_array_equal(tree.predict(frame(data)), y)
    assert tree.get_n_leaves() == 6
    assert tree.feature_names_in_.tolist() == ["kind", "size"]
    assert tree.is_categorical_.tolist() == [True, False]


@pytest.mark.parametrize("order", "CF")
def test_float32_is_never_copied(order):
    X = np.random.default_rng(0).random((300_000, 50), np.float32).copy(order)
    y = X[:, 0] > 0.5
    model = quick("DecisionTreeClassifier", max_depth=1)
    model.fit(X[:200_000], y[:200_000]).predict(X[:9])  # compiling allocates too
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes  # bins and the sample for edges; a float64 copy alone is 2


@pytest.mark.parametrize("name", NAMES)
def test_a_cuda_array_trains_and_predicts_on_its_device(name, cuda):
    import cupy

    model = quick(name)
    X, y = numbers_for(model, 120)
    X = X.astype(np.float32)
    expected = quick(name, device="cpu").fit(X, y)
    there = cupy.asarray(X)
    model.fit(there, cupy.asarray(y))
    assert (model.device_, expected.device_) == ("cuda:0", "cpu")
    assert model.fingerprint_ == expected.fingerprint_
    for method in ("predict", "predict_proba", "decision_function", "apply"):
        if hasattr(model, method):
            answer = getattr(model, method)(there)
            assert isinstance(answer, cupy.ndarray)
            assert_array_equal(answer.get(), getattr(expected, method)(X))
    if hasattr(model, "staged_predict"):
        assert_array_equal(list(model.staged_predict(there))[-1].get(), expected.predict(X))
    assert model.score(there, cupy.asarray(y)) == expected.score(X, y)


@pytest.mark.parametrize("name", NAMES[8:])
def test_rounds_of_boosting_bring_no_rows_back_from_the_device(name, monkeypatch):
    sizes = []
    with emulated_gpu(checks=False):
        import cupy

        get = cupy.ndarray.get

        def noting_get(array, *arguments, **options):
            sizes.append(array.size)
            return get(array, *arguments, **options)

        monkeypatch.setattr(cupy.ndarray, "get", noting_get)
        model = quick(name, device="cuda", **({"max_depth": 2} if "Hist" in name else {}))
        model.fit(*numbers_for(model, 3000))
    assert 0 < max(sizes) < 3000


@pytest.mark.parametrize("name", NAMES)
def test_a_dataset_gives_the_model_of_its_table(name):
    X, y = numbers_for(quick(name))
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    expected = quick(name, max_bins=20).fit(X, y, weights).fingerprint_
    data = Dataset(X, y, weights, max_bins=20)
    X[:] = 0  # it keeps nothing of the caller's
    y[:] = 0
    weights[:] = 1
    for given in (data, data, pickle.loads(pickle.dumps(data))):
        assert quick(name).fit(given).fingerprint_ == expected


def test_a_frame_is_read_the_same_however_pandas_stores_its_columns():
    rng = np.random.default_rng(0)
    codes = rng.integers(-2, 9, (9000, 7))
    kinds = dict(zip("abcdefg", ("f8", "i8", "category", "f8", "i8", "f2", "Int32"), strict=True))
    X = pd.DataFrame(codes, columns=list(kinds)).astype(kinds)
    model = quick("RandomForestRegressor", categorical_features=["c", "e"], missing_values=-1)
    model.fit({name: codes[:, j] for j, name in enumerate(kinds)}, codes @ rng.normal(size=7))
    expected = model.predict({name: codes[:, j] for j, name in enumerate(kinds)})
    edited = X.assign(unused=[[]] * len(X), h=0.5).copy()
    edited["a"] = X["a"].astype("i1")
    one_block = pd.DataFrame(codes[:, ::-1], columns=list(kinds)[::-1], copy=False)
    for frame in (X, X.copy(), edited, edited.iloc[:, ::-1], one_block):
        assert_array_equal(model.predict(frame), expected)
        assert_array_equal(model.predict(frame[20:0:-2]), expected[20:0:-2])
        assert model.predict(frame[:0]).shape == (0,)


def test_a_dataset_refuses_what_would_be_ignored():
    X, y = numbers()
    data = Dataset(X, y)
    name = "DecisionTreeRegressor"
    for key, value in (("max_bins", 9), ("categorical_features", [0])):
        with pytest.raises(ValueError, match=key):
            quick(name, **{key: value}).fit(data)
