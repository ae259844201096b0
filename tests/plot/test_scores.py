import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from gputree import metrics

plot = pytest.importorskip("gputree.plot")
rng = np.random.default_rng(0)
Y = rng.random(5000) < 0.3
W = rng.random(5000)
SCORE = rng.normal(size=5000) + Y


@pytest.mark.parametrize(("sign", "passing"), [(1, "above"), (-1, "below")])
def test_efficiency_against_rejection_encloses_the_auc(legible, sign, passing):
    scan = metrics.cut_scan(Y, sign * SCORE, W, passing=passing)
    ax = plot.efficiency_rejection({"_$x$": scan})
    auc = roc_auc_score(Y, SCORE, sample_weight=W)
    assert rf"_\$x\$, AUC {auc:.3f}" in legible(ax)
    assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(auc, abs=1e-3)


@pytest.mark.parametrize("goal", ["significance", "purity_significance", "efficiency"])
def test_the_cut_scan_marks_the_best_cut(legible, goal):
    scan = metrics.cut_scan(Y, SCORE, W)
    ax = plot.cut_scan(scan, goal=goal)
    legible(ax)
    assert ax.lines[-1].get_xdata()[0] == scan.best(goal).threshold
    x, purity = ax.lines[2].get_data()
    assert purity.tolist() == scan.purity[np.searchsorted(scan.threshold, x)].tolist()


def test_overtraining_shows_each_class_on_both_sets(legible):
    labels = np.where(Y, "a signal with a long name", "background")
    ax = plot.overtraining(labels, SCORE + Y, labels, SCORE, weight_train=W, weight_test=W)
    words = legible(ax)
    assert "background: test, p = 1.000" in words
    assert sum(word.endswith("p < 0.001") for word in words) == 1
    shares, edges, _ = ax.patches[1].get_data()
    assert shares == pytest.approx(np.histogram(SCORE[~Y], edges, weights=W[~Y])[0] / W[~Y].sum())


def test_a_cut_near_one_is_printed_so_that_it_selects_the_same_rows(legible):
    probability = 1 / (1 + np.exp(-12 - SCORE))
    scan = metrics.cut_scan(Y, probability, W - 0.1, yields=(50, 1e4))
    words = legible(plot.cut_scan(scan, goal="ams"))
    [typed] = [float(word.split()[-1]) for word in words if word.startswith("best AMS")]
    assert np.array_equal(probability > typed, probability > scan.best("ams").threshold)
    assert "too little background" in words


@pytest.mark.parametrize(("signal_weight", "scale"), [(1, "linear"), (1e-3, "log")])
def test_calibration_draws_each_group_on_axes_that_suit_the_class(legible, signal_weight, scale):
    odds = signal_weight * 3 / 7 * np.exp(SCORE - 0.5)
    found = metrics.calibration(Y, odds / (1 + odds), np.where(Y, signal_weight, 1))
    ax = plot.calibration(found)
    legible(ax)
    assert ax.get_xscale() == scale
    assert np.array_equal(ax.lines[0].get_data(), found[:2])
    assert (np.abs(found.observed - found.predicted) < 4 * found.error).all()


def test_the_roc_curve_is_scikit_learns(legible):
    ax = plot.roc_curve(metrics.cut_scan(Y, SCORE.round(1), W))
    legible(ax)
    expected = roc_curve(Y, SCORE.round(1), sample_weight=W, drop_intermediate=False)[:2]
    np.testing.assert_allclose(np.array(ax.lines[0].get_data())[:, :-1], expected, atol=1e-12)
