"""Unusual tables give the result of the plain one, or a clear error; nothing given is changed."""

import copy
import datetime
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gputree
from gputree.kernels.layouts import MAX_BINS, MAX_CLASSES, MAX_FEATURES, MAX_ROWS
from tests.robustness.zoo import CLASSIFIERS, ESTIMATORS, column, each, noisy, small

X, Y = noisy(60)
GAPS = np.where(X == 3, np.nan, X)


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def misaligned(array):
    records = np.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def objects(array, kind):
    return np.vectorize(lambda v: None if np.isnan(v) else kind(int(v)), otypes="O")(array)


LAYOUTS = {
    "read-only": read_only,
    "by column": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "misaligned": misaligned,
    "big-endian": lambda a: a.astype(">f8"),
    "big-endian float32": lambda a: a.astype(">f4"),
    "list": lambda a: a.tolist(),
    "masked": np.ma.array,
    **{name: lambda a, t=name: a.astype(t) for name in ("int8", "uint64", "float16", "longdouble")},
}
TABLES = {
    **{name: (X, make) for name, make in LAYOUTS.items()},
    "matrix": (X, lambda a: a.view(np.matrix)),
    "csc": (GAPS, sparse.csc_array),
    "coo": (GAPS, sparse.coo_matrix),
    "masked gaps": (GAPS, lambda a: np.ma.masked_equal(X.astype(int), 3)),
    **{kind.__name__: (GAPS, lambda a, k=kind: objects(a, k)) for kind in (int, Decimal, Fraction)},
    **{
        name: (GAPS, lambda a, t=name: pd.DataFrame(a).astype(t))
        for name in ("Int8", "UInt64", "Float32", "int64[pyarrow]", "Sparse[float64]", "object")
    },
    "pd.NA": (GAPS, lambda a: pd.DataFrame(a).astype("Int64").astype(object)),
    "arrow": (
        GAPS,
        lambda a: pa.table({str(j): pa.array(a[:, j], from_pandas=True) for j in range(3)}),
    ),
    "dates": (GAPS, lambda a: pd.DataFrame(a).apply(pd.to_datetime, unit="s", utc=True)),
    "durations": (GAPS, lambda a: pd.DataFrame(a * 1000).apply(pd.to_timedelta, unit="ms")),
}


@pytest.mark.parametrize(("plain", "make"), TABLES.values(), ids=TABLES)
def test_a_table_in_any_form_gives_the_same_model(plain, make, device):
    expected = gputree.DecisionTreeClassifier().fit(plain, Y)
    model = gputree.DecisionTreeClassifier(device=device).fit(make(plain), Y)
    assert model.fingerprint_ == expected.fingerprint_
    assert_array_equal(model.predict(make(plain)), expected.predict(plain))


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_targets_and_weights_in_any_form_give_the_same_model(make):
    weights = X[:, 2]
    for kind in ESTIMATORS:
        expected = small(kind).fit(X, Y, weights).fingerprint_
        assert small(kind).fit(X, make(Y), make(weights)).fingerprint_ == expected, kind


@pytest.mark.parametrize(
    "dtype", ["Int64", "Float32", "boolean", "category", "string", "uint8[pyarrow]"]
)
def test_nullable_targets_fit_and_a_gap_is_named(dtype):
    expected = gputree.DecisionTreeClassifier().fit(X, Y).fingerprint_
    y = pd.Series(Y).astype(dtype)
    assert gputree.DecisionTreeClassifier().fit(X, y).fingerprint_ == expected
    y[7] = None
    with pytest.raises(ValueError, match="row 7"):
        gputree.DecisionTreeClassifier().fit(X, y)


def test_a_broadcast_table_fits(device):
    wide = np.broadcast_to(X[:, :1], (60, 3))
    first, second = (
        gputree.DecisionTreeClassifier(device=device).fit(x, Y) for x in (wide, X[:, :1])
    )
    assert first.fingerprint_ == second.fingerprint_


def test_integers_beyond_float64_stay_apart_as_categories():
    keys = pd.DataFrame({"key": pd.Categorical([2**60, 2**60 + 1, 2**60 + 2])})
    assert_array_equal(
        gputree.DecisionTreeClassifier().fit(keys, [0, 1, 2]).predict(keys), [0, 1, 2]
    )


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        (pd.DataFrame({"a": [1, "two", 3]}), "'a' holds 'two' in row 1"),
        (pd.DataFrame({"a": [[1], [2], [3]]}), "Column 'a'"),
        (pd.DataFrame({"a": [1j, 2, 3]}), "column 'a'"),
        (pd.DataFrame({"a": [1, datetime.date(2026, 1, 1), 3]}), "'a' holds .* in row 1"),
        (pd.DataFrame({"a": [10**400, 2, 3]}, dtype=object), "'a' .* row 0"),
        (pd.DataFrame([[1, 2]] * 3, columns=["a", "a"]), "'a'"),
        ([[1, 2], [3], [4, 5]], "[Rr]ow 1"),
        (np.arange(3), "Reshape your data"),
        (np.zeros((3, 1, 1)), "dim 3"),
        (np.zeros((3, 0)), "0 feature"),
        (np.zeros((4, 1)), "X has 4 rows and y has 3"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(table, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        gputree.DecisionTreeClassifier().fit(table, [0, 1, 0])


@pytest.mark.parametrize(
    ("y", "weights"),
    [
        ([0, np.inf, 1], None),
        ([0, None, 1], None),
        ([0, 10**400, 1], None),
        (np.array(["2026", "NaT", "2027"], "M8[Y]"), None),
        (np.ma.array([0, 1, 1], mask=[0, 1, 0]), None),
        (["a", np.nan, "b"], None),
        (["a", 1, "b"], None),
        ([0, 1, 1], np.ma.array([1, 1, 1], mask=[0, 1, 0])),
        ([0, 1, 1], [1, "heavy", 1]),
        ([0, 1, 1], [1, 10**400, 1]),
        ([0, 1, 1], [1, 1.7e308, 1]),
    ],
)
@each([gputree.DecisionTreeClassifier, gputree.DecisionTreeRegressor])
def test_a_bad_target_or_weight_is_refused_by_row(kind, y, weights):
    with pytest.raises(ValueError, match=r"row 1\b"):
        kind().fit(X[:3], y, weights)


@each(ESTIMATORS)
def test_fitting_and_predicting_change_no_input(kind, device):
    inputs = GAPS.copy(), Y.astype(np.float64), X[:, 2].copy()
    before = copy.deepcopy(inputs)
    small(kind, device, categorical_features=[1]).fit(*inputs).predict(inputs[0])
    for given, original in zip(inputs, before, strict=True):
        assert_array_equal(given, original)


@each(ESTIMATORS)
def test_a_failed_fit_leaves_the_earlier_model(kind, monkeypatch):
    model = small(kind).fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="row 0"):
        model.fit(X[:, :2], Y + 5, -np.ones(60))

    def interrupt(*arguments):
        raise KeyboardInterrupt

    for method in ("tree_builder", "booster"):
        monkeypatch.setattr(type(gputree.kernels.devices.cpu()), method, interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], Y + 5)
    assert pickle.dumps(model) == before


@each(ESTIMATORS)
def test_no_rows_give_no_predictions(kind, device):
    assert small(kind, device).fit(X, Y).predict(X[:0]).shape == (0,)


# Models that were changed after the fit


@each(CLASSIFIERS)
def test_classes_may_be_renamed_but_not_recounted(kind, device):
    model = small(kind, device).fit(*noisy(60, 3))
    expected = model.predict(X)
    model.classes_ = np.array([10, 11, 12])
    assert_array_equal(model.predict(X), expected + 10)
    for n in (1, 2, 4):
        model.classes_ = np.arange(n)
        with pytest.raises(ValueError, match="classes_"):
            model.predict(X)


@each([gputree.AdaBoostClassifier, gputree.AdaBoostRegressor])
def test_adaboost_needs_a_vote_for_each_tree(kind, device):
    model = small(kind, device).fit(X, Y)
    model.estimator_weights_ = model.estimator_weights_[:0]
    with pytest.raises(ValueError, match="estimator_weights_"):
        model.predict(X)


@each(ESTIMATORS)
def test_training_parameters_set_after_the_fit_change_no_prediction(kind):
    model = small(kind).fit(X, Y)
    expected = model.predict(X)
    for name in model.get_params().keys() - {"device", "n_jobs", "estimator", "voting"}:
        model.set_params(**{name: -7})
    assert_array_equal(model.predict(X), expected)


def test_a_member_of_the_wrong_kind_reaches_no_kernel():
    model = gputree.BaggingRegressor(n_estimators=2).fit(X, Y)
    model.estimator = gputree.DecisionTreeClassifier()
    member = model.estimators_[0]
    member.classes_ = np.arange(2)
    with pytest.raises(ValueError, match="no longer"):
        member.predict(X)


def test_out_of_bag_means_of_huge_targets_do_not_overflow(device):
    y = np.repeat([-1.7e308, 1.7e308], 20)
    model = gputree.RandomForestRegressor(30, oob_score=lambda *_: 0, random_state=0, device=device)
    assert_allclose(model.fit(column([0, 1]), y).oob_prediction_, y)


# Limits


@pytest.mark.parametrize(
    ("shape", "limit"), [((MAX_ROWS + 1, 1), MAX_ROWS), ((1, MAX_FEATURES + 1), MAX_FEATURES)]
)
def test_too_large_a_table_is_refused_before_it_is_read(shape, limit):
    table = np.broadcast_to(np.uint8(0), shape)
    with pytest.raises(ValueError, match=f"the limit is {limit:,}"):
        gputree.DecisionTreeClassifier().fit(table, table[:, 0])


def test_the_most_classes_fit_and_one_more_is_refused():
    y = np.arange(MAX_CLASSES + 1)
    stump = gputree.DecisionTreeClassifier(max_depth=1)
    assert_array_equal(stump.fit(y[1:, None] > 9, y[1:]).predict([[0], [1]]), [1, 10])
    with pytest.raises(ValueError, match=f"the limit is {MAX_CLASSES:,}"):
        stump.fit(y[:, None] > 9, y)


@pytest.mark.filterwarnings("ignore:.*identifier")
def test_past_the_most_bins_the_rarest_categories_share_one():
    keys = np.r_[: MAX_BINS + 9, :1000][:, None]
    y = keys[:, 0] < 500
    tree = gputree.DecisionTreeClassifier(max_bins=MAX_BINS, categorical_features=[0]).fit(keys, y)
    assert_array_equal(tree.predict(keys), y)
    with pytest.raises(ValueError, match="max_bins"):
        gputree.DecisionTreeClassifier(max_bins=MAX_BINS + 1).fit(keys, y)
