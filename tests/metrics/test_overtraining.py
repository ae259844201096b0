import numpy as np
import pytest
from scipy.stats import ks_2samp

from gputree.metrics import overtraining_check


def scores(seed, separation, n=1000):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, n)
    return y, rng.normal(separation * y)


def test_unweighted_rows_give_scipys_test():
    y_a, a = scores(0, 1.1)
    y_b, b = scores(1, 1, n=700)
    for label, result in overtraining_check(y_a, a, y_b, b).items():
        expected = ks_2samp(a[y_a == label], b[y_b == label], method="asymp")
        assert result.distance == pytest.approx(expected.statistic)
        assert result.p_value == pytest.approx(expected.pvalue)
        assert result.test_mean == pytest.approx(b[y_b == label].mean())


def test_only_the_flattered_class_is_flagged():
    check = overtraining_check(*scores(0, 2), *scores(1, 1))
    assert check[1].p_value < 1e-9 < 0.05 < check[0].p_value


def test_weights_act_as_repeats_but_their_scale_does_not_matter():
    y, a = scores(0, 1)
    test = scores(1, 1)
    w = np.random.default_rng(2).integers(0, 4, len(y))
    weighted = overtraining_check(y, a, *test, weight_train=w)[1]
    repeated = overtraining_check(y.repeat(w), a.repeat(w), *test)[1]
    assert weighted[:3] == pytest.approx(repeated[:3])
    assert weighted == pytest.approx(overtraining_check(y, a, *test, weight_train=w * 1e-200)[1])


def test_each_class_is_judged_on_its_own_probability():
    y = ["a", "b", "c"]
    check = overtraining_check(y, np.eye(3), y[1:], [[0, 1, 0], [0.5, 0.25, 0.25]])
    assert {label: result.test_mean for label, result in check.items()} == {"b": 1, "c": 0.25}


@pytest.mark.parametrize(
    ("y_test", "score_test", "message"),
    [
        ([0, 1], np.eye(2), "shapes"),
        ([0, 1], [0, np.nan], "NaN"),
        ([2, 3], [0, 1], "no label in common"),
    ],
)
def test_bad_input(y_test, score_test, message):
    with pytest.raises(ValueError, match=message):
        overtraining_check([0, 1], [0, 1], y_test, score_test)
