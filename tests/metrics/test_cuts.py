import pickle

import numpy as np
import pytest
from scipy.stats import gamma
from sklearn.metrics import roc_curve

from gputree.metrics import cut_scan


def sample(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(200) < 0.4
    score = np.round(rng.normal(y, 1.0), 1)
    score[:6] = [np.nan, np.nan, np.inf, -np.inf, np.inf, -np.inf]
    return y, score, rng.exponential(size=200) * (rng.random(200) > 0.1)


@pytest.mark.parametrize("passing", ["above", "below"])
@pytest.mark.parametrize("seed", range(4))
def test_each_threshold_gives_the_figures_of_applying_it(seed, passing):
    y, score, w = sample(seed)
    scan = cut_scan(y, score, w, passing=passing)
    cuts = scan.threshold[:, None]
    passes = score > cuts if passing == "above" else score <= cuts
    s = passes @ (w * y)
    b = passes @ (w * ~y)

    np.testing.assert_allclose(scan.efficiency, s / w[y].sum())
    np.testing.assert_allclose(scan.rejection, 1 - b / w[~y].sum(), atol=1e-12)
    np.testing.assert_allclose(scan.purity, s / (s + b))
    np.testing.assert_allclose(scan.significance, s / np.sqrt(s + b))
    np.testing.assert_allclose(scan.purity_significance, s**2 / (s + b) ** 1.5)
    assert len(np.unique(passes, axis=0)) == len(cuts)


def test_the_cuts_are_the_points_of_the_roc_curve():
    y, score, w = (array[6:] for array in sample(0))
    scan = cut_scan(y, score, w)
    false, true, _ = roc_curve(y, score, sample_weight=w, drop_intermediate=False)
    np.testing.assert_allclose(scan.efficiency, true[:0:-1])
    np.testing.assert_allclose(scan.rejection, 1 - false[:0:-1], atol=1e-12)


@pytest.mark.parametrize(
    ("goal", "threshold"),
    [
        ("efficiency", 2.5),  # Looser cuts keep all the signal too, but more background.
        ("rejection", 4.5),
        ("purity", 4.5),
        ("significance", 2.5),
        ("purity_significance", 4.5),
    ],
)
def test_best_cut(goal, threshold):
    scan = cut_scan([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6], min_background=0)
    assert scan.best(goal).threshold == threshold


def test_neighbouring_floats_are_told_apart():
    score = np.array([1.0 + 2**-52, 1.0 + 2**-51])
    assert (score > cut_scan([0, 1], score, min_background=0).best().threshold).tolist() == [
        False,
        True,
    ]


def test_a_light_tail_survives_heavy_rows():
    scan = cut_scan([0, 1, 0, 1], [1, 2, 3, 4], [1e20, 1e20, 1, 3])
    assert scan.purity[-2:].tolist() == [0.75, 1.0]


def test_signal_is_the_later_label_unless_named():
    assert cut_scan(["sig", "bkg"], [1, 0]).signal == "sig"
    assert (
        cut_scan(["a", "b", "c"], [3, 2, 1], signal="a", min_background=0).best().threshold == 2.5
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, 1, 1]}, "only 1"),
        ({"y": [0, 1, 2]}, "as signal"),
        ({"y": [0, 1, np.nan]}, "Row 2 has no label"),
        ({"y": ["a", None, "b"]}, "Row 1 has no label"),
        ({"signal": "1"}, "as signal"),
        ({"score": [1, 2]}, "inconsistent"),
        ({"score": np.ones((3, 2))}, "one value per row"),
        ({"score": [np.nan] * 3}, "No row can pass"),
        ({"sample_weight": [1, -1, 1]}, "signal add up to 0"),
        ({"sample_weight": [1, np.inf, 1]}, "Row 1 has the weight inf"),
        ({"yields": (1, 0)}, "two positive numbers"),
        ({"min_background": -1}, "min_background"),
        ({"sample_weight": [0, 0, 0]}, "no row with a weight"),
        ({"passing": "left"}, "'above' or 'below'"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        cut_scan(**{"y": [0, 1, 1], "score": [1, 2, 3], **arguments})


def test_unknown_goal():
    with pytest.raises(ValueError, match="purity_significance"):
        cut_scan([0, 1], [0, 1]).best("threshold")


def rare_signal():
    """Heavy background rows, a tenth of them negative, and none among the highest scores."""
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.5
    signs = np.where(rng.random(2000) < 0.1, -1, 1)
    return y, rng.normal(2.0 * y), np.where(y, 0.2, 50.0) * rng.uniform(0.5, 1.5, 2000) * signs


def test_signed_yields_their_errors_and_ams_are_those_of_applying_the_cut():
    y, score, w = rare_signal()
    scan = cut_scan(y, score, w, yields=(70, 9000), ams_regularization=3)
    w = w * np.where(y, 70 / w[y].sum(), 9000 / w[~y].sum())
    passes = score > scan.threshold[:, None]
    s, b = passes @ (w * y), passes @ (w * ~y)
    np.testing.assert_allclose([scan.s, scan.b], [s, b], atol=1e-9)
    np.testing.assert_allclose(scan.s_error**2, passes @ (w * y) ** 2)
    np.testing.assert_allclose(scan.b_error**2, passes @ (w * ~y) ** 2)
    # Twice the log-likelihood ratio of the Poisson means s + b and b, where s + b are observed.
    s, b = s[:1500], b[:1500] + 3
    ratio = gamma.logpdf(s + b, s + b + 1) - gamma.logpdf(b, s + b + 1)
    np.testing.assert_allclose(scan.ams[:1500], np.sqrt(2 * ratio), rtol=1e-6)


def test_the_error_of_ams_is_its_spread_over_resampled_events():
    y, score, w = rare_signal()
    passes = score > 1
    counts = np.random.default_rng(1).poisson(size=(300, len(y)))
    values = [cut_scan(y, passes, w * n).ams[1] for n in counts]
    assert cut_scan(y, passes, w).ams_error[1] == pytest.approx(np.std(values), rel=0.15)


@pytest.mark.parametrize("goal", ["significance", "ams", "purity"])
def test_the_best_cut_keeps_enough_background(goal):
    y, score, w = rare_signal()
    assert cut_scan(y, score, w, min_background=0).best(goal).effective_background < 10
    scan = cut_scan(y, score, w)
    passes = score > scan.threshold[:, None]
    b = passes @ (w * ~y)
    is_allowed = (b > 0) & (b**2 >= 10 * (passes @ (w * ~y) ** 2))
    assert getattr(scan.best(goal), goal) == getattr(scan, goal)[is_allowed].max()


def test_too_little_background_is_a_warning_by_default_and_an_error_if_asked_for():
    with pytest.warns(UserWarning, match="more than 2 effective rows"):
        assert cut_scan([0, 0, 1], [1, 2, 3]).best().threshold == 2.5
    with pytest.raises(ValueError, match="least allowed is 5"):
        cut_scan([0, 0, 1], [1, 2, 3], min_background=5).best()
    assert cut_scan([0] * 10 + [1], range(11), [0.1] * 11).best().threshold == -np.inf


@pytest.mark.parametrize("passing", ["above", "below"])
@pytest.mark.parametrize("offset", [1, 0, -1e6])
@pytest.mark.parametrize("spread", [1e-3, 1e-9, 1e-15, 1e20])
def test_a_printed_threshold_selects_the_same_rows(offset, spread, passing):
    y, score, w = rare_signal()
    score = offset + spread * (score if passing == "above" else -score)
    cut = cut_scan(y, score, w, passing=passing).best()
    assert np.array_equal(score > float(cut.threshold_text), score > cut.threshold)
    assert f"threshold={cut.threshold_text}," in repr(cut)


def test_a_cut_unpacks_into_five_figures_and_pickles_whole():
    cut = cut_scan(*rare_signal()).best()
    threshold, *_, significance = cut
    assert (len(cut), threshold, significance) == (5, cut.threshold, cut.significance)
    assert repr(pickle.loads(pickle.dumps(cut))) == repr(cut)
