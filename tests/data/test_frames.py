"""Tables in Python that could be misread: each is read as it was meant, or gets a warning."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree import Dataset, DecisionTreeClassifier, DecisionTreeRegressor

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

U, V = np.random.default_rng(0).normal(size=(2, 200))
Y = U > 0
STEPS = np.arange(200) % 4


def fits_exactly(X, y, **parameters):
    return np.array_equal(DecisionTreeClassifier(**parameters).fit(X, y).predict(X), y)


# Names


@pytest.mark.parametrize(
    "labels",
    [[2019, 2020], ["left", 7], [1, 0], [("a", 1), ("a", 2)], pd.date_range("2020", periods=2)],
    ids=repr,
)
def test_columns_are_found_by_labels_of_any_type(labels, tmp_path):
    X = pd.DataFrame(dict(zip(labels, (U, V), strict=True)))
    DecisionTreeClassifier().fit(X, Y).save(tmp_path / "tree")
    assert_array_equal(gputree.load(tmp_path / "tree").predict(X.iloc[:, ::-1]), Y)


def test_columns_that_pandas_numbered_must_stay_in_order():
    X = pd.DataFrame(np.c_[U, V])
    tree = DecisionTreeClassifier().fit(X, Y)
    assert not hasattr(tree, "feature_names_in_")
    with pytest.raises(ValueError, match="not in order"):
        tree.predict(X[[1, 0]])


def test_a_parameter_may_name_a_column_by_its_label():
    X = pd.DataFrame({2019: U, 2020: STEPS})
    tree = DecisionTreeClassifier(categorical_features=[2020]).fit(X, Y)
    assert tree.is_categorical_.tolist() == [False, True]
    with pytest.raises(ValueError, match=r"lacks .*'2019'"):
        tree.predict(X.set_axis([2020, 2021], axis=1))


def test_dicts_are_rows():
    X = pd.DataFrame({"u": U, "colour": np.where(V > 0, "red", "blue")})
    y = 2 * Y + (V > 0)
    tree = DecisionTreeClassifier().fit(X, y)
    assert tree.predict({"colour": "red", "id": [7, 8], "u": 2}).tolist() == [3]
    assert tree.predict(X.iloc[5]).tolist() == [y[5]]
    assert_array_equal(tree.predict(X.to_dict("records")), y)
    assert_array_equal(tree.predict(X.to_dict("list")), y)
    assert_array_equal(tree.predict(X.to_records()), y)
    assert tree.predict([{"u": -2, "colour": "red"}, {"u": 2}])[0] == 1
    with pytest.raises(ValueError, match=r"lacks .*'u'"):
        tree.predict({"colour": "red"})


# Types of column


@pytest.mark.parametrize(
    "make",
    [
        lambda keys: keys[:, None],
        lambda keys: keys[:, None].astype(np.uint64) + np.uint64(2**63),
        lambda keys: pd.DataFrame({"key": keys, "other": 0.5}),
        lambda keys: pd.DataFrame({"key": pd.Series(keys, dtype="Int64").where(STEPS > 0)}),
        lambda keys: pa.table({"key": -keys}),
        lambda keys: [[key, 0.5] for key in keys.tolist()],
        lambda keys: np.ma.masked_equal(keys[:, None], 2**60),
        lambda keys: keys[:, None].astype(object) + 2**70,
    ],
    ids=["array", "unsigned", "frame", "nullable", "arrow", "rows", "masked", "beyond 64 bits"],
)
def test_large_integer_keys_stay_apart(make):
    X = make(2**60 + STEPS)
    assert fits_exactly(X, STEPS, categorical_features=[0], missing_values=-999)
    data = Dataset.from_batches([(X, STEPS)], categorical_features=[0])
    assert_array_equal(DecisionTreeClassifier().fit(data).predict(X), STEPS)


def test_large_integer_keys_on_a_gpu(cuda):
    import cupy

    X = 2**60 + STEPS[:, None]
    tree = DecisionTreeClassifier(categorical_features=[0]).fit(X, STEPS)
    data = Dataset(cupy.asarray(X), STEPS, categorical_features=[0])
    assert DecisionTreeClassifier(device="cpu").fit(data).fingerprint_ == tree.fingerprint_


@pytest.mark.parametrize(
    "values",
    [
        pd.Categorical([1, 2, "3+", None]),
        [b"a", b"b", b"\xff", b"\xfe"],
        np.array(list("abcd"), "S"),
    ],
    ids=["mixed", "bytes", "NumPy's bytes"],
)
def test_categories_of_unusual_types(values):
    assert fits_exactly(pd.DataFrame({"x": values}).iloc[STEPS], STEPS)


def test_a_number_finds_its_place_among_mixed_categories():
    X = pd.DataFrame({"rooms": pd.Categorical([1, 2, "3+"])})
    tree = DecisionTreeClassifier().fit(X, [0, 1, 2])
    assert tree.predict({"rooms": [2, 1]}).tolist() == [1, 0]
    assert tree.predict(X.to_dict("records")).tolist() == [0, 1, 2]
    assert fits_exactly(X.astype(object), [0, 1, 2], categorical_features=["rooms"])
    with pytest.raises(ValueError, match="'rooms' holds numbers"):
        tree.predict({"rooms": 3})


def test_periods_are_ordered():
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=24, freq="M")})
    y = np.arange(24) > 12
    stump = DecisionTreeClassifier(max_depth=1).fit(months[::2], y[::2])
    assert_array_equal(stump.predict(months[14:]), y[14:])
    assert_array_equal(stump.predict(months[::2].to_dict("records")), y[::2])


@pytest.mark.parametrize("nothing", [None, np.nan])
def test_a_column_that_was_empty_in_training_is_ignored(nothing, tmp_path):
    X = pd.DataFrame({"u": U, "note": nothing})
    for data in (Dataset(X, Y), Dataset.from_batches([(X, Y)])):
        data.save(tmp_path / "bins")
        DecisionTreeClassifier().fit(Dataset.open(tmp_path / "bins")).save(tmp_path / "tree")
        assert_array_equal(gputree.load(tmp_path / "tree").predict(X.assign(note="late")), Y)


# Targets


def test_targets_of_objects_can_be_scored():
    y = pd.Series(STEPS, dtype=object)
    assert DecisionTreeClassifier().fit(STEPS[:, None], y).score(STEPS[:, None], y) == 1


@pytest.mark.parametrize(
    "y",
    [
        np.array([60, 120], "m8[s]"),
        pd.Series(np.array([1, 2], "m8[m]").astype("m8[ns]")),
        [datetime.timedelta(minutes=1), datetime.timedelta(minutes=2)],
    ],
    ids=["s", "ns", "objects"],
)
def test_durations_are_seconds(y):
    tree = DecisionTreeRegressor().fit([[0], [1]], y)
    assert tree.predict([[0], [1]]).tolist() == [60, 120]
    assert tree.score([[0], [1]], y) == 1


# Tables that may not be what they seem


def test_an_index_in_another_order():
    X = pd.DataFrame({"u": U})
    y = pd.Series(Y)
    tree = DecisionTreeClassifier().fit(X[::-1], y[::-1])
    tree.fit(X.set_index(X.index + 1000), y)
    tree.fit(X, y.set_axis(y.index % 100))  # as after pd.concat
    for call in (tree.score, tree.fit, Dataset):
        with pytest.raises(ValueError, match="index of y"):
            call(X, y[::-1])
    with pytest.raises(ValueError, match="index of sample_weight"):
        tree.fit(X, y, y[::-1] + 1.0)


@pytest.mark.parametrize(
    ("texts", "looks"),
    [
        ([f"{u:.2f}" for u in U], "numeric"),
        (["n/a", *(f"${2000 + 500 * u:,.2f}" for u in U[1:])], "numeric"),
        (pd.date_range("2020", periods=200).strftime("%Y-%m-%d"), "like dates"),
    ],
    ids=["numbers", "money", "dates"],
)
def test_numbers_and_dates_held_as_text(texts, looks):
    X = pd.DataFrame({"price": texts})
    for make in (Dataset, lambda X, y: Dataset.from_batches([(X, y)])):
        with pytest.raises(ValueError, match=f"'price' looks {looks}"):
            make(X, Y)
        with pytest.warns(UserWarning, match=f"'price' looks {looks}"):  # Each has many rows.
            make(X.iloc[np.arange(200) % 12], Y)
    Dataset(X, Y, categorical_features=["price"])
    Dataset(X.astype("category"), Y)


def test_whole_numbers_held_as_text_may_be_codes():
    with pytest.warns(UserWarning, match="'id' looks numeric") as caught:
        Dataset(pd.DataFrame({"id": [str(i) for i in range(200)]}), Y)
    assert caught[0].filename == __file__


def test_categories_that_training_never_saw():
    X = pd.DataFrame({"colour": np.where(Y, "red", "blue"), "code": STEPS})
    tree = DecisionTreeClassifier(categorical_features=["code"]).fit(X, Y)
    with pytest.raises(ValueError, match=r"'colour' .* 'BLUE', where training had 'blue'"):
        tree.predict(X.assign(colour=X.colour.str.upper()))
    with pytest.warns(UserWarning, match=r"'colour' .* 'blue ', where training had 'blue'"):
        tree.predict(X.assign(colour=["blue ", *X.colour[1:]]))
    by_code = DecisionTreeClassifier(categorical_features=["code"]).fit(X[["code"]], Y)
    tree.predict(X.assign(code=STEPS + 10))  # No split uses it.
    with pytest.warns(UserWarning, match=r"'code' .* 100% of its values"):
        by_code.predict(X.assign(code=STEPS + 10))
    tree.predict(X.assign(colour=["green", *X.colour[1:]]))
    tree.predict({"colour": "green", "code": 9})
    by_code.predict({"code": 9})


@pytest.mark.parametrize("cabins", [["1A", "2B"], ["1", "2B"], [2**60, 2**60 + 1], [3, 4]])
def test_categorical_features_of_a_file(cabins, tmp_path):
    X = pd.DataFrame({"cabin": cabins})
    X.assign(y=[0, 1]).to_csv(path := tmp_path / "t.csv", index=False)
    data = Dataset.from_file(path, "y", categorical_features=["cabin"])
    assert DecisionTreeClassifier().fit(data).predict(X).tolist() == [0, 1]


def test_a_message_in_python_names_an_argument(tmp_path):
    (path := tmp_path / "t.csv").write_text("cabin,y\n1A,0\n2B,1\n")
    with pytest.raises(ValueError, match=r"pass categorical_features=\['cabin'\]"):
        Dataset.from_file(path, "y")


def test_a_dict_of_series_is_read_as_its_frame():
    codes = np.arange(200) % 10
    frame = pd.DataFrame({"c": pd.Categorical(codes), "x": np.arange(200.0) % 3})
    stump = gputree.DecisionTreeRegressor(max_depth=1)
    expected = stump.fit(frame, codes % 2).fingerprint_
    assert stump.fit(dict(frame.items()), codes % 2).fingerprint_ == expected
    with pytest.raises(ValueError, match="'c' and 'x' of X have the same index labels"):
        stump.predict({"c": frame["c"], "x": frame["x"].iloc[::-1]})
