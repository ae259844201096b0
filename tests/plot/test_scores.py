import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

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
