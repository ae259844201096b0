import pickle

import numpy as np
import pytest
from scipy.stats import fisher_exact, ks_2samp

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


def one_class(a, b, weight_a=None, weight_b=None):
    weights = {"weight_train": weight_a, "weight_test": weight_b}
    return overtraining_check(np.zeros(len(a)), a, np.zeros(len(b)), b, **weights)[0]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_thin_tail_in_training_is_found_though_the_bulk_agrees(sign):
    a, b = np.random.default_rng(0).random((2, 4000))
    a[np.flatnonzero(a > 0.978)[36:]] -= 0.1  # A cut passes 0.9% of these, and 2.2% of the others.
    found = one_class(sign * a, sign * b)
    assert found.overall_p_value < 0.001 < 0.05 < found.p_value
    assert found.tail.passing == ("above" if sign > 0 else "below")
    passed = [np.mean(own >= sign * found.tail.threshold) for own in (a, b)]
    assert [found.tail.train_share, found.tail.test_share] == pytest.approx(passed)
    assert pickle.loads(pickle.dumps(found)).tail == found.tail


def test_a_lone_tail_gets_about_fishers_exact_test():
    found = one_class(np.arange(3000) < 30, np.arange(1000) < 21)
    expected = fisher_exact([[30, 2970], [21, 979]], alternative="less").pvalue
    assert found.overall_p_value == pytest.approx(2 * expected, rel=0.1)


WEIGHTS = {
    "equal": lambda rng, scores, is_test: None,
    "skewed": lambda rng, scores, is_test: rng.lognormal(0, 1.5, len(scores)),
    "signed": lambda rng, scores, is_test: rng.choice([1, -1], len(scores), p=[0.8, 0.2]),
    "falling with the score": lambda rng, scores, is_test: np.exp(-1.5 * scores),
    "only in the test": lambda rng, scores, is_test: rng.lognormal(0, is_test, len(scores)),
}


@pytest.mark.parametrize("weigh", WEIGHTS.values(), ids=WEIGHTS)
def test_false_alarms_are_rare(weigh):
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(100):
        a, b = np.split(rng.normal(size=2000), [1600])
        alarms += one_class(a, b, weigh(rng, a, 0), weigh(rng, b, 1)).overall_p_value < 0.05
    assert alarms <= 5
