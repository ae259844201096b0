import numpy as np
import pandas as pd
import pytest

import gputree

plot = pytest.importorskip("gputree.plot")
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"side": ["up"] * 150 + ["down"] * 50, "a": rng.random(200), "b": 100 * rng.random(200)}
)
Y = np.where((X["a"] > 0.25) & (X["b"] > 50) & (X["side"] == "up"), "in", "out")


def test_regions_are_the_predictions_with_other_features_at_their_commonest(legible):
    ax = plot.decision_regions(
        gputree.DecisionTreeClassifier().fit(X, Y), X, Y, features=["a", "b"]
    )
    assert {"in", "out", "a", "b"} <= set(legible(ax))
    rows, columns = np.nonzero(ax.images[0].get_array() == 0)
    left, right, bottom, top = ax.images[0].get_extent()
    assert left + (right - left) * columns.min() / 300 == pytest.approx(0.25, abs=0.03)
    assert bottom + (top - bottom) * rows.min() / 300 == pytest.approx(50, abs=3)
    assert sum(len(points.get_offsets()) for points in ax.collections) == 200


def test_a_regressor_is_a_surface(legible):
    model = gputree.HistGradientBoostingRegressor(max_iter=20).fit(X, X["b"])
    ax = plot.decision_regions(model, X, X["b"], features=(1, 2))
    legible(ax)
    surface = ax.images[0].get_array()
    assert surface[0].max() < 20 < 80 < surface[-1].min()


def test_steps_stand_exactly_at_the_thresholds(legible):
    x = [[0], [1], [1.001], [1.002], [9]]
    y = [1, 1, 7, 2, 2]
    ax = plot.fitted_steps(gputree.DecisionTreeRegressor().fit(x, y), x, y)
    legible(ax)
    heights, edges, _ = ax.patches[0].get_data()
    assert (heights.tolist(), edges[1:-1]) == ([1, 7, 2], pytest.approx([1.0005, 1.0015]))


def test_marker_areas_are_the_weights_that_gave_each_rounds_error(legible):
    first = rng.integers(1, 5, 200)
    model = gputree.AdaBoostClassifier(n_estimators=9, learning_rate=0.7).fit(X, Y, first)
    panels = plot.row_weights(model, X, Y, first, features=["a", "b"])
    legible(panels[0])
    rounds = [int(ax.get_title().split()[1].rstrip(":")) for ax in panels]
    assert (len(rounds), rounds[0], rounds[-1]) == (6, 1, 9)
    for number, ax in zip(rounds, panels, strict=True):
        areas = np.concatenate([points.get_sizes() for points in ax.collections])
        wrong = (model.estimators_[number - 1].predict(X) != Y)[np.argsort(Y, kind="stable")]
        assert areas[wrong].sum() / areas.sum() == pytest.approx(
            model.estimator_errors_[number - 1]
        )


@pytest.mark.parametrize(
    ("features", "message"),
    [((0, 1), "categorical"), (("a", "c"), "no column"), (("a", 1), "twice"), ([1], "two")],
)
def test_features_that_cannot_be_axes_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        plot.decision_regions(gputree.DecisionTreeClassifier().fit(X, Y), X, Y, features=features)
