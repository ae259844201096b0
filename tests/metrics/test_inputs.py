"""Every metric takes negative weights, and arrays that are on a GPU."""

import numpy as np
import pytest

import gputree as gt
from gputree import metrics
from gputree.kernels import devices

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 2)).round(1)
Y = (X[:, 0] + rng.normal(size=120) > 0).astype(np.int64)
SCORE = (1 / (1 + np.exp(-X[:, 0]))).round(1)
W = rng.uniform(0.5, 2, 120)


@pytest.fixture(scope="module")
def forest():
    return gt.RandomForestClassifier(4, max_depth=2, random_state=0, device="cpu").fit(X, Y)


def curve(metric):
    def scores(forest, X, y, score, w):
        weights = {"sample_weight": w, "sample_weight_val": w}
        return metrics.ensemble_curve(forest, X, y, X, y, metric=metric, **weights).validation

    return scores


def gains(criterion):
    return lambda _, X, y, score, w: metrics.gain_scan(y, score, w, criterion=criterion).gain


METRICS = {
    "cut_scan": lambda _, X, y, score, w: metrics.cut_scan(y, score, w).ams,
    "roc_auc": lambda _, X, y, score, w: metrics.roc_auc(y, score, w),
    "calibration": lambda _, X, y, score, w: metrics.calibration(y, score, w, n_bins=999).observed,
    "overtraining": lambda _, X, y, score, w: metrics.overtraining_check(
        y, score, Y, SCORE**2, weight_train=w
    )[1][:3],
    "correlation": lambda forest, X, y, score, w: metrics.tree_correlation(forest, X, y, w),
    **{name: gains(name) for name in ("gini", "entropy", "squared_error")},
    **{f"{name} curve": curve(name) for name in ("accuracy", "log_loss", "roc_auc")},
}


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_a_negative_weight_subtracts_from_a_copy_of_its_row(forest, metric):
    twice = np.tile(np.arange(120), 2)
    extra = np.random.default_rng(1).uniform(0, 5, 120)
    signed = metric(forest, X[twice], Y[twice], SCORE[twice], np.r_[W + extra, -extra])
    np.testing.assert_allclose(signed, metric(forest, X, Y, SCORE, W), atol=1e-12)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_cuda_arrays_give_what_numpys_do(cuda, forest, metric):
    on_device = metric(forest, X, *map(devices.cuda(0).upload, (Y, SCORE, W)))
    np.testing.assert_array_equal(on_device, metric(forest, X, Y, SCORE, W))


def test_a_split_gains_nothing_unless_both_sides_have_positive_weight():
    scan = metrics.gain_scan([0, 0, 1, 1], [1, 2, 3, 4], [-1, 3, 1, 1])
    assert scan.gain == pytest.approx([0, 1 / 2, 1 / 6])
