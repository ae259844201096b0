import numpy as np
import pytest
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
