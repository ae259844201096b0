"""A single row takes a path of its own, which must do all that the path for tables does."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import gputree as gt
from gputree.estimators._core import fitted
from gputree.prediction.one_row import predict_row
from tests.robustness.zoo import CLASSIFIERS, REGRESSORS, each, noisy, small

METHODS = ("predict", "predict_proba", "decision_function")
NOON = datetime(2020, 3, 1, 12)
ODD = [
    *(None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.inf, -np.inf, True, False, np.True_),
    *(0, -0.0, 1, 2.5, np.float32(0.1), np.float16(3), np.int8(2), np.uint64(2**63), 1e308),
    *(2**53, 2**53 + 1, -(2**63), 10**30, 10**400, np.longdouble(1), Decimal("1.5"), 1j, [1], ()),
    *(-999, -999.0, "-999", np.float32(-999), 0.1, "?", "1", "2.5", "nan", "", " ", b"oslo"),
    *("Oslo", " oslo", "OSLO", "Paris", "Zürich", "a\0", "\ud800", np.str_("Oslo"), "3+"),
    *(
        NOON,
        NOON.date(),
        NOON.replace(tzinfo=UTC),
        pd.Timestamp(NOON),
        np.datetime64(NOON),
        date.min,
    ),
    *(NOON.replace(tzinfo=timezone(timedelta(hours=9))), datetime(1969, 5, 1, 0, 0, 0, 7)),
    *(datetime(1970, 1, 1), "2020-03-01", timedelta(hours=3), "1:02:10"),
]


@pytest.fixture
def both_paths(monkeypatch):
    """Assert that a call does the same with the fast path and without. Says if that answered."""

    def outcome(method, X, shortcut):
        with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            patch.setattr(fitted, "predict_row", shortcut)
            try:
                results = method(X)
            except Exception as error:
                return type(error), str(error)
        arrays = results if isinstance(results, list) else [results]
        bits = [
            (a.dtype, a.shape, a.tolist() if a.dtype == object else a.tobytes()) for a in arrays
        ]
        return bits, [str(warning.message) for warning in caught]

    def compare(method, X):
        answers = []
        fast = outcome(method, X, lambda *given: answers.append(predict_row(*given)) or answers[-1])
        assert fast == outcome(method, X, lambda *given: None), X
        return any(answer is not None for answer in answers)

    return compare


def mixed_table(n=600):
    rng = np.random.default_rng(0)
    seconds = pd.to_timedelta(rng.integers(-(10**15), 10**15, n), "us")
    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n) * 2),
            "count": rng.choice([-999, 0, 1, 2, 3], n),
            "flag": rng.random(n) < 0.5,
            "town": rng.choice(["Oslo", "Bern", "Zürich", "?", "", None], n),
            "rooms": rng.choice(["1", "2", "3+"], n),
            "code": pd.Categorical(rng.choice([0, 1, 2, 7], n), [0, 1, 2, 5, 7]),
            "key": pd.Categorical(rng.choice([1, 2**53, 2**53 + 1], n)),
            "day": NOON + seconds,
            "moment": (NOON - seconds[::-1]).tz_localize("UTC"),
            "wait": abs(seconds / 1000).round("s")[rng.permutation(n)],
            "unused": "same",
            "blank": np.nan,
        }
    )
    ranks = frame.apply(lambda column: pd.factorize(column, sort=True)[0])
    return frame, np.sin(3 * ranks / (ranks.max() + 2)).sum(axis=1).to_numpy()


def plain(value):
    """A value as a request would hold it."""
    if isinstance(value, pd.Timedelta):
        return None
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime()
    return 1 if isinstance(value, int) and value >= 2**53 else value


@pytest.mark.parametrize("markers", [None, ["?", -999, 0], [0.1]], ids=str)
def test_odd_values_get_the_answers_errors_and_warnings_of_a_table(both_paths, markers):
    frame, y = mixed_table()
    options = {"max_features": 1, "missing_values": markers, "device": "cpu", "random_state": 0}
    model = gt.RandomForestRegressor(12, **options).fit(frame, y)
    rng = np.random.default_rng(1)
    records = [{k: plain(v) for k, v in row.items()} for row in frame.to_dict("records")]
    is_fast = []
    cases = [(name, value) for name in frame for value in ODD]
    for name, value in cases[:: 9 if markers == [0.1] else 1]:
        record = records[rng.integers(len(records))] | {name: value}
        record = {key: record[key] for key in rng.permutation(list(record)).tolist()}
        is_fast.append(both_paths(model.predict, [record] if rng.random() < 0.3 else record))
    # No float32 is 0.1, so that marker depends on a value's type.
    assert not any(is_fast) if markers == [0.1] else 0.2 < np.mean(is_fast) < 0.8


def test_keys_and_forms_are_checked_as_for_a_table(both_paths):
    frame, y = mixed_table()
    frame = frame[["x", "count", "town", "code"]].rename(columns={"count": "1"})
    model = small(gt.HistGradientBoostingRegressor, max_iter=20).fit(frame, y)
    row = {"x": 1.0, "1": 2, "town": "Oslo", "code": 7}
    one = frame.iloc[[3]]
    usual = [row, row | {"extra": object()}, [row], one, one.iloc[:, ::-1], one.assign(more="a")]
    assert all(both_paths(model.predict, X) for X in usual)
    others = [
        *({}, [], [{}], [None], {"x": 1.0}, row | {1: 3}, row | {"x": [1, 2]}, [row, row]),
        *([list(row.values())], np.ones((1, 4)), one.iloc[0], one.iloc[:, [0, 0, 1, 2, 3]]),
        one.assign(x=pd.Categorical([1], [1, "3+"])),
        one.assign(x=pd.to_datetime([None])),
        one.set_axis(range(4), axis=1),
    ]
    assert not any(both_paths(model.predict, X) for X in others)
    for i in range(40):
        both_paths(model.predict, frame.iloc[[i]].convert_dtypes() if i % 2 else frame.iloc[[i]])


@pytest.mark.parametrize("markers", [None, [-999, 2]], ids=str)
@pytest.mark.parametrize("categorical", [None, [1]], ids=str)
def test_arrays_and_lists_of_every_type(both_paths, markers, categorical):
    X, y = noisy(300)
    options = {"missing_values": markers, "categorical_features": categorical, "max_iter": 20}
    predict = small(gt.HistGradientBoostingClassifier, **options).fit(X, y).predict_proba
    for i, dtype in enumerate(["f8", ">f8", "f4", "f2", "i8", "u1", "?", "O"] * 4):
        assert both_paths(predict, np.asfortranarray(X.astype(dtype))[i : i + 1]) == (dtype != "O")
    for j, value in ((j, value) for j in (0, 1) for value in ODD):
        row = [3.0, 4, 5]
        row[j] = value
        both_paths(predict, [row])
        if isinstance(value, float | int | np.number):
            both_paths(predict, np.array([row]))
    shapes = [(3,), (1,), (1, 2), (1, 3, 1), (0, 3), (2, 3), ()]
    assert not any(both_paths(predict, np.ones(shape)) for shape in shapes)


def same_on_rows(both_paths, model, X):
    methods = [getattr(model, name) for name in METHODS if hasattr(model, name)]
    return all(both_paths(method, row[None]) for method in methods for row in X[:8])


@each(CLASSIFIERS)
@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_every_classifier(both_paths, kind, n_classes):
    X, y = noisy(n_classes=n_classes)
    X[::5, 0] = np.nan
    model = small(kind).fit(X, np.array(["a", "b", "c"])[y])
    assert same_on_rows(both_paths, model, X) != model._model.mixes_missing


@each(REGRESSORS)
def test_every_regressor(both_paths, kind):
    X, y = noisy(n_classes=3)
    assert same_on_rows(both_paths, small(kind).fit(X, y), X)


@pytest.mark.parametrize(
    ("model", "n_outputs"),
    [
        (gt.HistGradientBoostingRegressor("poisson", max_iter=5), 1),
        (gt.HistGradientBoostingRegressor("poisson", max_iter=5), 2),
        (gt.RandomForestRegressor(3), 2),
        (gt.RandomForestClassifier(3), 2),
        (gt.RandomForestClassifier(3, voting="hard"), 1),
    ],
)
def test_links_votes_and_several_outputs(both_paths, model, n_outputs):
    X, y = noisy(n_classes=3)
    model.set_params(device="cpu").fit(X, np.column_stack([y, X[:, 2]]) if n_outputs == 2 else y)
    assert same_on_rows(both_paths, model, X)


def test_offsets_overflows_and_bad_settings_take_the_general_path(both_paths):
    X, y = noisy()
    booster = small(gt.HistGradientBoostingRegressor).fit(X, y, offset=X[:, 2])
    assert not both_paths(booster.predict, X[:1])
    assert not both_paths(lambda row: booster.predict(row, offset=2), X[:1])
    forest = small(gt.RandomForestRegressor).fit(X, np.full(len(X), 1.7e308))
    assert not both_paths(forest.predict, X[:1])
    assert not both_paths(forest.fit(X, y).set_params(n_jobs=0).predict, X[:1])
    assert not both_paths(forest.set_params(n_jobs=1, device="tpu").predict, X[:1])
    assert not both_paths(gt.RandomForestRegressor().predict, X[:1])


def test_nothing_goes_stale_or_is_saved(tmp_path):
    frame, y = mixed_table()
    frame = frame[["x", "town"]].fillna({"town": "Riga"})
    records = frame[:30].to_dict("records")

    def check(model):
        by_row = np.concatenate([model.predict_proba(record) for record in records])
        assert np.array_equal(by_row, model.predict_proba(frame[:30]))
        assert [model.predict(r)[0] for r in records] == model.predict(frame[:30]).tolist()
        return model

    y = y > np.median(y)
    forest = small(gt.RandomForestClassifier, min_samples_leaf=9).fit(frame, y)
    pickled = pickle.dumps(forest)
    assert pickle.dumps(check(forest)) == pickled
    check(forest.set_params(voting="hard"))
    check(pickle.loads(pickled))
    check(copy.deepcopy(forest)).save(tmp_path / "model")
    check(gt.load(tmp_path / "model"))
    forest.classes_ = np.array(["no", "yes"])
    check(forest)
    other = frame["town"] != "Bern"  # The codes of the later towns change.
    check(forest.fit(frame[other], ~y[other]))
    check(forest.set_params(warm_start=True, n_estimators=6).fit(frame, y))
    check(check(small(gt.DecisionTreeClassifier).fit(frame, y)).prune("pessimistic"))
    adaboost = check(small(gt.AdaBoostClassifier).fit(frame, y))
    adaboost.estimator_weights_[0] = 0
    check(adaboost)


def test_threads_share_a_model():
    frame, y = mixed_table()
    frame = frame[["x", "town", "code"]]
    model = small(gt.HistGradientBoostingClassifier, max_iter=30).fit(frame, y > np.median(y))
    with ThreadPoolExecutor(8) as pool:
        by_row = list(pool.map(model.predict_proba, frame.to_dict("records") * 3))
    assert np.array_equal(np.concatenate(by_row), np.tile(model.predict_proba(frame), (3, 1)))
