import numpy as np
import pandas as pd
import pytest

import gputree
from gputree import metrics

plot = pytest.importorskip("gputree.plot")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 30))).add_prefix("a long name " * 4)
Y = X.iloc[:, 7] + X.iloc[:, 3] / 2


def test_importances_are_ranked(legible):
    forest = gputree.RandomForestRegressor(5, random_state=0).fit(X, Y)
    ax = plot.importances(forest)
    assert "top 20 of 30 features" in legible(ax)
    assert [bar.get_width() for bar in ax.patches] == sorted(forest.feature_importances_)[:-21:-1]
    assert [label.get_text()[-2:] for label in ax.get_yticklabels()[:2]] == [" 7", " 3"]


def test_a_curve_has_both_scores(legible):
    curve = metrics.depth_curve(gputree.DecisionTreeRegressor(), X[:200], Y[:200], X[200:], Y[200:])
    ax = plot.curve(curve)
    assert {"training", "validation", "depth", "R²"} <= set(legible(ax))
    assert np.array_equal([line.get_ydata() for line in ax.lines], [curve.train, curve.validation])


def test_the_best_gain_is_marked(legible):
    ax = plot.gain_scan(metrics.gain_scan([0, 0, 1, 1], [1, 2, 4, 5], criterion="entropy"))
    assert {"best: 1 at 3", "information gain, in bits"} <= set(legible(ax))


def test_the_scale_of_tiny_gains_is_clear_of_the_legend(legible):
    ax = plot.gain_scan(metrics.gain_scan([0, 0, 1e-4, 2e-4], range(4), criterion="squared_error"))
    legible(ax)
    scale = ax.yaxis.get_offset_text()
    assert scale.get_text()
    assert scale.get_window_extent().x1 <= ax.get_legend().get_window_extent().x0


def test_predictions_say_when_rows_are_left_out(legible):
    ax = plot.predictions(np.arange(5000) * 1e3, np.arange(5000) * 2e3)
    assert "2,000 of 5,000 rows" in legible(ax)
    true, predicted = ax.collections[0].get_offsets().T
    assert (predicted == 2 * true).all()


def test_residuals_show_the_signed_mean_error(legible):
    ax = plot.residuals([0, 4, 4, 12], [1, 1, 1, 10], [3, 2, -1, 1])
    legible(ax)
    assert ax.collections[0].get_offsets()[:, 1].tolist() == [-1, 3, 3, 2]
    assert ax.lines[1].get_xydata().tolist() == [[1, 0], [10, 2]]


def test_the_shap_summary_ranks_features_and_draws_each_rows_value(legible):
    model = gputree.HistGradientBoostingRegressor(max_iter=5).fit(X, Y)
    ax = plot.shap_summary(model, X[:50], top=2)
    assert "top 2 of 30 features" in legible(ax)
    assert [label.get_text()[-2:] for label in ax.get_yticklabels()] == [" 7", " 3"]
    values, heights = ax.collections[0].get_offsets().T
    assert values[heights < 0.5].tolist() == model.shap_values(X[:50])[:, 7].tolist()
    colours = ax.collections[0].get_array()[heights < 0.5]
    assert colours.argsort().tolist() == X.iloc[:50, 7].argsort().tolist()


def test_a_gain_scan_of_the_largest_floats_is_drawn(legible):
    scan = metrics.gain_scan([0, 1, 1, 0], [-1.7e308, -1.6e308, 1.6e308, 1.7e308])
    assert "threshold on x, in units of 1e+300" in legible(plot.gain_scan(scan, name="x"))
