"""Boosters validate by group and by time."""

import pickle
import uuid

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate

import gputree
from gputree import AutoBoostingClassifier, HistGradientBoostingClassifier
from gputree import HistGradientBoostingRegressor as Booster


def patients(n_groups=60, size=10, seed=0):
    """A row's features tell its patient, whose class is a coin toss."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(n_groups).repeat(size))
    X = rng.normal(size=(n_groups, 4))[groups] + 0.01 * rng.normal(size=(len(groups), 4))
    return X, rng.integers(0, 2, n_groups)[groups], groups


def parts(n_rows, share=0.2, **labels):
    """The rows that a booster trains and validates on, as its scorer is shown them."""
    seen = []

    def note_rows(model, X, y, sample_weight=None):
        seen.append(X[:, 0].astype(int))
        return 0.0

    model = Booster(max_iter=1, early_stopping=True, validation_fraction=share, scoring=note_rows)
    model.set_params(random_state=0).fit(np.arange(n_rows)[:, None], np.arange(n_rows), **labels)
    return seen[:2]


def stopping(**parameters):
    return HistGradientBoostingClassifier(
        early_stopping=True, max_iter=8, random_state=0, **parameters
    )


def test_no_group_is_divided_and_about_the_share_is_held_out():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(200).repeat(rng.integers(1, 20, 200)))
    trained, held = parts(len(groups), groups=groups)
    assert not set(groups[trained]) & set(groups[held])
    assert len(trained) + len(held) == len(groups)
    assert len(held) / len(groups) == pytest.approx(0.2, abs=0.03)


def test_one_of_few_groups_is_held_out_and_never_the_largest():
    groups = np.repeat([0, 1, 2], [10, 70, 20])
    assert set(groups[parts(100, 0.1, groups=groups)[1]]) in ({0}, {2})


def test_the_latest_rows_are_held_out_and_ties_stay_together():
    times = np.random.default_rng(0).permutation(np.arange(100) // 7)
    trained, held = parts(100, times=times)
    assert times[trained].max() < times[held].min()
    assert (len(trained), len(held)) == (77, 23)


def test_with_groups_and_times_only_groups_that_begin_later_are_held_out():
    rng = np.random.default_rng(0)
    groups = np.arange(50).repeat(6)
    times = groups + rng.integers(0, 8, 300)
    trained, held = parts(300, groups=groups, times=times)
    assert times[trained].max() < times[held].min()
    assert not set(groups[trained]) & set(groups[held])
    assert_array_equal(trained, np.flatnonzero(times < times[held].min()))


def test_rows_of_weight_zero_act_as_if_dropped():
    X, y, groups = patients()
    kept = (groups % 7 != 0) & (np.arange(len(y)) % 5 != 0)
    weighted = stopping().fit(X, y, kept * 1.0, groups=groups)
    dropped = stopping().fit(X[kept], y[kept], groups=groups[kept])
    assert weighted.fingerprint_ == dropped.fingerprint_


def test_groups_keep_an_automatic_booster_from_learning_who_is_who():
    X, y, groups = patients()
    new_X, new_y, _ = patients(200, seed=1)
    fooled = AutoBoostingClassifier(random_state=0).fit(X, y)
    model = AutoBoostingClassifier(random_state=0).fit(X, y, groups=groups)
    assert log_loss(new_y, fooled.predict_proba(new_X)) > 1.5
    assert log_loss(new_y, model.predict_proba(new_X)) < 0.8


@pytest.mark.parametrize(
    "name",
    [
        lambda g: [f"p{i:03}" for i in g],
        lambda g: pd.Series(g).map("p{:03}".format).astype("category"),
        lambda g: g / 7,
        lambda g: g + 2**60,
        lambda g: np.datetime64("2020-01-01") + g,
        lambda g: pd.Series([uuid.UUID(int=int(i)) for i in g]),
        lambda g: pd.Series([(i // 10, i % 10) for i in g]),
    ],
)
def test_groups_may_have_any_names(name):
    X, y, groups = patients()
    expected = stopping().fit(X, y, groups=groups).fingerprint_
    assert stopping().fit(X, y, groups=name(groups)).fingerprint_ == expected


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_may_be_dates(zone):
    X, y, days = patients()
    dates = pd.Series(pd.to_datetime(days, unit="D")).dt.tz_localize(zone)
    expected = stopping().fit(X, y, times=days).fingerprint_
    assert stopping().fit(X, y, times=dates).fingerprint_ == expected
    assert stopping().fit(X, y, times=dates.dt.date).fingerprint_ == expected
    periods = dates.dt.tz_localize(None).dt.to_period("D")
    assert stopping().fit(X, y, times=periods).fingerprint_ == expected
    descending = np.arange(days.max(), -1, -1)
    for names in (descending, descending.astype(str)):
        ordered = pd.Categorical.from_codes(days, names, ordered=True)
        assert stopping().fit(X, y, times=pd.Series(ordered)).fingerprint_ == expected
    with pytest.raises(ValueError, match="row 1 is nan"):
        stopping().fit(X[:2], y[:2], times=pd.Categorical(["May", None], ordered=True))


@pytest.mark.parametrize("role", ["group", "time"])
def test_every_kind_of_dataset_carries_them(role, tmp_path):
    X, y, codes = patients()
    given = {f"{role}s": codes}
    expected = stopping().fit(X, y, **given).fingerprint_
    assert expected != stopping().fit(X, y).fingerprint_
    data = gputree.Dataset(X, y, **given)
    data.save(tmp_path / "table.bins")
    column = codes if role == "time" else [f"p{i:03}" for i in codes]
    pd.DataFrame(X).add_prefix("x").assign(y=y, id=column).to_parquet(tmp_path / "table.parquet")
    gaps = [None] * (1 if role == "group" else 2)
    batches = [(X[rows], y[rows], *gaps, codes[rows]) for rows in np.split(np.arange(600), 3)]
    for dataset in (
        data,
        pickle.loads(pickle.dumps(data)),
        gputree.Dataset.open(tmp_path / "table.bins"),
        gputree.Dataset.from_batches(batches),
        gputree.Dataset.from_file(tmp_path / "table.parquet", "y", **{role: "id"}),
    ):
        assert_array_equal(getattr(dataset, f"{role}s"), codes)
        assert stopping().fit(dataset).fingerprint_ == expected
    assert stopping().fit(gputree.Dataset(X, y), **given).fingerprint_ == expected
    assert_array_equal(getattr(data[::-3], f"{role}s"), codes[::-3])


def test_metadata_routing_gives_the_groups_to_each_fit():
    X, y, groups = patients()
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            stopping(), X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )
    rows, _ = next(GroupKFold(2).split(X, y, groups))
    expected = stopping().fit(X[rows], y[rows], groups=groups[rows])
    assert found["estimator"][0].fingerprint_ == expected.fingerprint_


@pytest.mark.parametrize("roles", [["groups"], ["times"], ["groups", "times"]])
def test_both_back_ends_give_one_model(cuda, roles):
    X, y, codes = patients(20)
    cpu, gpu = (
        stopping(device=device).set_params(max_iter=3).fit(X, y, **dict.fromkeys(roles, codes))
        for device in ("cpu", "cuda")
    )
    assert gpu.fingerprint_ == cpu.fingerprint_
    assert_array_equal(gpu.validation_score_, cpu.validation_score_)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"groups": ["a"] * 6}, "only 1 group"),
        ({"groups": [0, 0, 0, 1, 1, 1]}, "each has a class that no other has"),
        ({"groups": "id"}, "not a name"),
        ({"times": [1, 2, "3", 4, 5, 6]}, "cannot be put in order"),
        ({"groups": [3, 3]}, "X has 6 rows and groups has 2"),
        ({"groups": ["a", "b", None, "a", "b", "c"]}, "groups .* row 2 is None"),
        ({"groups": [1, 2, 3, np.nan, 1, 2]}, "groups .* row 3 is nan"),
        ({"times": [5] * 6}, "only 1 distinct time"),
        ({"times": ["2020-01-01"] * 6}, "Row 0 of times holds '2020-01-01'"),
        ({"times": pd.to_datetime([1, 2, None, 4, 5, 6])}, "times .* row 2 is NaT"),
        ({"groups": [0, 1, 2] * 2, "times": [0, 0, 0, 1, 1, 1]}, "at which a group begins"),
    ],
)
def test_nonsense_is_named(labels, message):
    with pytest.raises(ValueError, match=message):
        stopping().fit(np.arange(6)[:, None], [0, 0, 0, 1, 1, 1], **labels)
