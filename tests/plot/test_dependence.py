import numpy as np
import pandas as pd
import pytest

import gputree as gt
from gputree import metrics

plot = pytest.importorskip("gputree.plot")

rng = np.random.default_rng(0)
DAYS, HOURS = rng.integers(0, 40, (2, 300))
X = pd.DataFrame(
    {
        "x": np.where(rng.random(300) < 0.1, np.nan, rng.normal(size=300)),
        "town": rng.choice(["Bern", "$a$", None], 300),
        "day": pd.Timestamp("2021-03-01") + pd.to_timedelta(DAYS, "D"),
        "wait": pd.to_timedelta(HOURS, "h"),
        "month": pd.Categorical(pd.to_datetime(rng.choice(["2020-01-01", "2020-02-01"], 300))),
        "unused": "same",
    }
)
Y = X["x"].fillna(2) + (X["town"] == "Bern") + DAYS / 20 + HOURS / 20 + X["month"].cat.codes


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        ("x", {"if it is missing", "mean prediction"}),
        ("town", {"Bern", r"\$a\$", "missing or new"}),
        ("day", {"day", "Apr"}),
        ("wait", {"wait, in hours"}),
        ("month", {"2020-01-01", "2020-02-01"}),
        ("unused", {"missing or new"}),
    ],
)
def test_each_kind_of_feature_is_drawn(legible, feature, words):
    model = gt.RandomForestRegressor(3, random_state=0).fit(X, Y)
    ax = plot.partial_dependence(model, X, feature)
    assert words <= set(legible(ax))
    expected = metrics.partial_dependence(model, X, feature).average
    drawn = ax.lines[0].get_data()[0 if feature in ("town", "month", "unused") else 1]
    assert np.array_equal(drawn[: len(expected)], expected)


def test_classes_are_chosen_by_position(legible):
    model = gt.DecisionTreeClassifier().fit(
        X, np.array(["low", "mid", "top"])[np.digitize(Y, [2, 4])]
    )
    assert {"low", "mid", "top"} <= set(legible(plot.partial_dependence(model, X, "day")))
    ax = plot.partial_dependence(model, X, "day", output=2)
    assert ax.get_ylabel() == "mean probability of top"
    expected = metrics.partial_dependence(model, X, "day").average[:, 2]
    assert np.array_equal(ax.lines[0].get_ydata(), expected)
    with pytest.raises(ValueError, match="from 0 to 2"):
        plot.partial_dependence(model, X, "day", output=3)


@pytest.mark.parametrize(
    ("values", "label"),
    [
        (np.array([-1.7e308, 0, 1.7e308]), "x, in units of 1e+300"),
        (np.array(["2020-01-01", "2021-01-01", "9999-12-31"], "M8[s]"), "x, as a year"),
    ],
)
def test_values_at_the_end_of_their_type_are_drawn(legible, values, label):
    tree = gt.DecisionTreeRegressor().fit({"x": values}, [1, 2, 3])
    assert label in legible(plot.partial_dependence(tree, {"x": values}, "x"))
