"""Small inputs that tree trainers get wrong, on each back end and each estimator that applies."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from tests.robustness import zoo
from tests.robustness.zoo import column, each, exact, noisy, small, without

# The automatic boosters hold rows out and average several fits, so they fit no table exactly. Each
# of those fits is an ordinary booster's.
ESTIMATORS = without(zoo.ESTIMATORS, "Auto")
CLASSIFIERS = without(zoo.CLASSIFIERS, "Auto")
REGRESSORS = without(zoo.REGRESSORS, "Auto")
LARGEST = np.finfo(np.float64).max
TINIEST = 5e-324
# Extra trees cut at random, and C4.5 at a value that it saw.
MIDWAY = without(ESTIMATORS, "ExtraTrees", "C45")


def assert_fits(model, X, y, sample_weight=None):
    model.fit(X, y, sample_weight)
    assert_allclose(model.predict(X), y, rtol=0, atol=1e-6)


# Features


@each(ESTIMATORS)
def test_close_and_extreme_values_are_told_apart(kind, device):
    for values in (
        [20261203, 20261204, 20261205],
        [1.8e9, 1.8e9 + 1, 1.8e9 + 2],
        [1e-9, 3e-9],
        [np.nextafter(1, 0), 1, np.nextafter(1, 2)],
        [-TINIEST, 0, TINIEST],
        [-LARGEST, np.nextafter(LARGEST, 0), LARGEST, np.inf],
        [-np.inf, -LARGEST, np.inf],
        [-np.inf, np.inf],
    ):
        assert_fits(exact(kind, device), column(values), np.arange(len(values)).repeat(20))


@each(ESTIMATORS)
def test_adjacent_and_subnormal_float32_values_are_told_apart(kind, device):
    X = column([0, 1e-45, 1, 1 + 2**-23]).astype(np.float32)
    assert_fits(exact(kind, device), X, np.arange(4).repeat(20))


@pytest.mark.parametrize("first", [20261203, 1.8e9, 1e-9, 0.1 + 0.2])
def test_printed_cuts_read_back_the_same(first, device):
    values = [first, first * (1 + 2**-30), first + 1, first + 2]
    tree = gputree.DecisionTreeClassifier(device=device).fit(column(values, 1), range(4))
    printed = {float(cut) for cut in re.findall(r"<= +([-+.e\d]+)", gputree.export_text(tree))}
    assert printed == set(tree.tree_.threshold[~tree.tree_.is_leaf])


@each(MIDWAY)
def test_a_cut_lies_midway(kind, device):
    y = np.repeat([0, 1], 20)
    model = exact(kind, device).fit(column([1, 4]), y)
    assert_allclose(model.predict([[2.5], [2.5 + 1e-9]]), [0, 1], atol=1e-6)
    model = exact(kind, device).fit(column([10, 110]), y)
    assert_allclose(model.predict([[20], [100]]), [0, 1], atol=1e-6)


@each(MIDWAY)
def test_a_cut_lies_midway_in_a_gap_that_only_a_child_has(kind, device):
    X = np.repeat([[0, 10], [0, 110], [1, 12], [1, 15], [1, 105], [1, 5], [1, 120]], 20, axis=0)
    model = exact(kind, device, max_features=1.0).fit(X, np.repeat([0, 1, 9, 9, 9, 9, 9], 20))
    assert_allclose(model.predict([[0, 20], [0, 100]]), [0, 1], atol=1e-6)


@each(without(ESTIMATORS, "C45"))  # which shares a missing value among all branches
def test_infinities_and_missing_are_values_of_their_own(kind, device):
    assert_fits(
        exact(kind, device), column([-np.inf, 2, 7, np.inf, np.nan]), np.arange(5).repeat(20)
    )


@each(ESTIMATORS)
def test_empty_constant_and_duplicate_columns_change_nothing(kind, device):
    x = column([1, 2, 3])
    y = np.arange(3).repeat(20)
    model = exact(kind, device).fit(np.hstack([x * np.nan, x * 0, x, x]), y)
    assert_allclose(model.predict(np.hstack([x, -x, x, x])), y, atol=1e-6)


@each(without(ESTIMATORS, "C45"))
def test_a_missing_value_first_met_in_prediction_takes_the_heavier_child(kind, device):
    for x, heavier in (([1, 2, 2, 2], 1), ([1, 1, 1, 2], 0)):
        model = exact(kind, device).fit(column(x), np.repeat(x, 20) - 1)
        assert_allclose(model.predict([[np.nan]]), [heavier], atol=1e-6)


@each(ESTIMATORS)
def test_negative_zero_is_zero(kind):
    y = np.repeat([0, 1, 1], 20)
    signed, plain = (small(kind).fit(column([zero, 0, 1]), y) for zero in (-0.0, 0.0))
    assert signed.fingerprint_ == plain.fingerprint_


# Bins


@pytest.mark.parametrize(
    ("x", "cut", "most_wrong"),
    [
        (np.r_[np.zeros(49_600), 1:401], 200, 2),
        (np.r_[np.linspace(0, 1, 19_990), 1000 + np.arange(10) / 10], 500, 0),
        (np.r_[-1000 - np.arange(10) / 10, np.linspace(0, 1, 19_990)], -500, 0),
    ],
    ids=["mostly zeros", "far above", "far below"],
)
class TestRareValuesKeepTheirBins:
    @each(ESTIMATORS)
    def test_with_every_estimator(self, kind, x, cut, most_wrong):
        rate = 1.0 if kind in REGRESSORS else 0.1
        model = exact(kind, n_estimators=5, max_iter=10, learning_rate=rate)
        model.fit(x[:, None], (x > cut) * 1)
        assert (np.rint(model.predict(x[:, None])) != (x > cut)).sum() <= most_wrong

    def test_boosting_stays_right_round_after_round(self, x, cut, most_wrong):
        model = gputree.HistGradientBoostingClassifier(early_stopping=False, min_samples_leaf=10)
        stages = model.fit(x[:, None], x > cut).staged_predict(x[:, None])
        assert max([(guess != (x > cut)).sum() for guess in stages][20:]) <= most_wrong

    def test_on_cuda(self, cuda, x, cut, most_wrong):
        model = gputree.DecisionTreeClassifier(device="cuda").fit(x[:, None], x > cut)
        assert (model.predict(x[:, None]) != (x > cut)).sum() <= most_wrong


def test_a_cut_between_lossy_bins_lies_in_the_wide_gap(device):
    """The node sees the far cluster's inner value in no row, and still cuts beyond it."""
    x = np.r_[np.linspace(-1, 0, 500), -1000, -1001]
    X, y = np.c_[x, x == -1000], np.r_[np.zeros(500), 50, 1]
    tree = gputree.DecisionTreeRegressor(max_bins=64, device=device).fit(X, y)
    assert_array_equal(tree.predict([[-400, 0], [-600, 0]]), [0, 1])


# Growth


@each(without(ESTIMATORS, "Bagging"))  # whose max_features is for a whole tree
def test_more_features_are_drawn_until_one_splits(kind, device):
    y = np.repeat([0, 1], 20)
    X = np.insert(np.ones((40, 30)), 17, y, axis=1)
    assert_fits(exact(kind, device, max_features=0.01), X, y)


@each(without(ESTIMATORS, "ID3", "C45", "HistGradientBoosting"))  # these stop at a gain of zero
def test_xor_is_learnt(kind, device):
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 20, axis=0)
    assert_fits(exact(kind, device), X, X[:, 0] ^ X[:, 1])


# Targets


@each(REGRESSORS)
def test_a_small_step_on_a_large_target_is_found(kind, device):
    model = exact(kind, device)
    y = 1e9 + np.repeat([0, 0, 1, 1], 20)
    assert_fits(model, column(range(4)), y)
    if kind in MIDWAY:
        assert_allclose(model.predict([[1.5], [1.5 + 1e-9]]) - 1e9, [0, 1], atol=1e-6)


@each(without(REGRESSORS, "ExtraTrees"))
def test_small_steps_far_from_the_mean_are_found(kind, device):
    y = np.repeat([0, 0, 1, 1, 1e9, 1e9, 1e9 + 1, 1e9 + 1], 20)
    assert_fits(exact(kind, device, max_depth=2), column(range(8)), y)


@each(REGRESSORS)
@pytest.mark.parametrize("scale", [TINIEST, 1e-300, 1e-30, 1e30, 1e300, LARGEST / 4])
def test_tiny_and_huge_targets_fit_as_others_do(kind, device, scale):
    X = column(range(4))
    steps = np.repeat([-2.0, 1.0, 2.0, 4.0], 20)
    if hasattr(kind, "max_iter"):  # gradient boosting has the narrower range of docs/limits.md
        scale = np.clip(scale, 1e-300, 1e300)
    model = exact(kind, device).fit(X, steps * scale)
    assert_allclose(model.predict(X) / scale, steps, atol=1e-6)


def test_boosting_says_when_its_gradients_overflow(device):
    model = exact(gputree.HistGradientBoostingRegressor, device)
    with pytest.raises(ValueError, match="scale y down"):
        model.fit(column(range(3)), np.repeat([-LARGEST, LARGEST, LARGEST], 20))


@each(ESTIMATORS)
def test_one_row_or_one_target_gives_a_constant(kind, device):
    for X in ([[1.0]], [[1.0], [2.0], [3.0]]):
        model = small(kind, device).fit(X, [7] * len(X))
        assert_array_equal(model.predict([[0], [np.nan], [9]]), [7, 7, 7])
        if kind in CLASSIFIERS:
            assert_array_equal(model.predict_proba([[0]]), [[1.0]])


@each(CLASSIFIERS)
def test_labels_come_back_as_they_were(kind, device):
    for labels in (
        ["bkg", "sig"],
        [-1, 1],
        [False, True],
        [-3.0, 1e18],
        np.array([2**63, 2**63 + 1], np.uint64),
        np.array(["", "ü"], object),
        np.array(["2026-01-01", "2026-01-02"], "M8[D]"),
    ):
        y = np.repeat(labels, 20)
        predicted = exact(kind, device).fit(column([0, 1]), y).predict(column([0, 1]))
        assert predicted.dtype == y.dtype
        assert_array_equal(predicted, y)


@each(without(CLASSIFIERS, "HistGradientBoosting", "AdaBoost"))  # which take many seconds
def test_a_thousand_classes(kind):
    X, y = column(range(1000), 2), np.arange(1000).repeat(2)
    model = exact(kind, max_bins=1000, bootstrap=False, max_iter=1, n_estimators=1).fit(X, y)
    assert model.predict_proba(X[:3]).shape == (3, 1000)
    assert_array_equal(model.predict(X), y)


@each([gputree.HistGradientBoostingClassifier, gputree.AdaBoostClassifier])
def test_a_thousand_classes_in_boosting(kind):
    X, y = column(range(1000), 1), np.arange(1000)
    shares = small(kind, max_iter=1, n_estimators=2).fit(X, y).predict_proba(X)
    assert_allclose(shares.sum(axis=1), 1)
    assert shares.shape == (1000, 1000)
    assert shares[y, y].mean() > 1 / 1000


def test_a_thousand_classes_on_cuda(cuda):
    X, y = column(np.arange(1000) % 6, 1), np.arange(1000)
    on_cpu, on_gpu = (gputree.DecisionTreeClassifier(device=d).fit(X, y) for d in ("cpu", "cuda"))
    assert on_cpu.fingerprint_ == on_gpu.fingerprint_
    assert_array_equal(on_gpu.predict(X[:6]), range(6))


def test_a_tree_thousands_of_levels_deep(tmp_path):
    X, y = column(range(4000), 1), np.arange(4000) % 2
    tree = gputree.DecisionTreeClassifier(max_bins=4000).fit(X, y)
    tree.save(tmp_path / "deep")
    assert tree.get_depth() > 3000
    assert_array_equal(gputree.load(tmp_path / "deep").predict(X), y)
    assert tree.decision_path(X[[0, -1]]).sum(axis=1).max() == tree.get_depth() + 1
    assert len(gputree.export_text(tree, max_depth=4000).splitlines()) > 4000


def test_a_deep_tree_on_cuda(cuda):
    X, y = column(range(200), 1), np.arange(200) % 2
    tree = gputree.DecisionTreeClassifier(device="cuda").fit(X, y)
    assert tree.get_depth() == 199
    assert_array_equal(tree.predict(X), y)


# Weights


@each(without(ESTIMATORS, "C45"))  # whose limits and pruning read weights as numbers of cases
def test_equal_weights_of_any_size_change_nothing(kind, device):
    X, y = noisy(60)
    plain = small(kind, min_samples_leaf=5).fit(X, y)
    for weight in (TINIEST, 1e-200, 1e-8, 1e200):
        weighted = small(kind, device, min_samples_leaf=5).fit(X, y, np.full(60, weight))
        assert weighted.fingerprint_ == plain.fingerprint_
        assert_array_equal(weighted.predict(X), plain.predict(X))


@each(MIDWAY)
def test_rows_of_no_weight_are_as_if_dropped(kind, device):
    y = np.repeat([0, 50, 50, 1], 20)
    weights = np.repeat([1, 0, 0, 1], 20)
    model = exact(kind, device).fit(column([10, 11, 12, 20]), y, weights)
    assert_allclose(model.predict([[11], [14], [16]]), [0, 0, 1], atol=1e-6)


@each(without(ESTIMATORS, "C45", "HistGradientBoosting", "AdaBoostRegressor"))
def test_a_light_signal_is_found(kind, device):
    y = np.repeat([0, 1], 40)
    for light in [1e-5] if kind is gputree.ID3Classifier else [1e-5, 1e-300]:  # ID3 needs a gain
        assert_fits(exact(kind, device), column([0, 1, 5, 6]), y, np.where(y, light, 1.0))


def test_the_mean_of_vanishingly_light_rows_stays_within_the_targets(device):
    tree = gputree.DecisionTreeRegressor(max_depth=1, device=device)
    tree.fit(column([0, 1, 1], 1), [0, 1.2, 1.19], [1, 1e-100, 1e-100])
    assert 0 < tree.predict([[1]])[0] <= 1.2


@each(ESTIMATORS)
def test_bad_weights_are_refused_by_row(kind, device):
    X, y = noisy(20)
    for bad in (-1.0, np.nan, np.inf, -np.inf, None):
        with pytest.raises(ValueError, match=r"sample_weight .* row 3\b"):
            small(kind, device).fit(X, y, [1, 1, 1, bad, 1, bad] + [1] * 14)
    with pytest.raises(ValueError, match=r"sample_weight is zero in row 0\b"):
        small(kind, device).fit(X, y, np.zeros(20))


# Columns


@each(ESTIMATORS)
def test_columns_are_matched_by_name(kind, device):
    X, y = noisy(60)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = small(kind, device).fit(frame, y)
    assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.predict(frame))
    with pytest.raises(ValueError, match="'b'"):
        model.predict(frame.rename(columns={"b": "B"}))


@each(ESTIMATORS)
def test_an_unseen_category_is_missing(kind, device):
    colours = pd.DataFrame({"c": np.repeat(["red", "red", "blue", None], 20)})
    model = exact(kind, device).fit(colours, np.repeat([0, 0, 1, 2], 20))
    unseen, missing = model.predict(pd.DataFrame({"c": ["green", None]}))
    assert unseen == missing
    codes = exact(kind, device, categorical_features=[0]).fit(
        column([3, 3, 8, np.nan]), np.repeat([0, 0, 1, 2], 20)
    )
    assert len(set(codes.predict([[np.nan], [-1], [3.5], [1e300], [np.inf]]))) == 1


# Ensembles


def test_the_floor_under_hessians_holds_when_all_of_them_vanish(device):
    """No step may exceed the rate times the rows over the floor of 1e-3."""
    model = exact(gputree.HistGradientBoostingClassifier, device, learning_rate=100.0)
    model.fit(column([0, 0, 0, 1, 1, 1], 1), [0, 0, 1, 0, 1, 1])
    assert np.abs(model.decision_function([[0], [1]])).max() <= 3 * 100 * 6 / 1e-3


@each([gputree.AdaBoostClassifier, gputree.AdaBoostRegressor])
def test_adaboost_does_not_overflow_at_a_high_learning_rate(kind, device):
    X, y = noisy(200)
    with warnings.catch_warnings(action="error"):
        model = kind(learning_rate=30, n_estimators=20, random_state=0, device=device).fit(X, y)
        scores = model.decision_function(X) if kind in CLASSIFIERS else model.predict(X)
    assert np.isfinite(scores).all()
    assert np.isfinite(model.estimator_weights_).all()


@each([gputree.AdaBoostClassifier, gputree.AdaBoostRegressor])
def test_a_perfect_tree_ends_adaboost(kind, device):
    model = kind(learning_rate=30, random_state=0, device=device)
    assert_fits(model, column([0, 1]), np.repeat([0, 1], 20))
    assert len(model.estimators_) == 1


@each([kind for kind in ESTIMATORS if "oob_score" in kind().get_params()])
def test_rows_never_out_of_bag_are_nan_and_not_scored(kind, device):
    model = small(kind, device, bootstrap=True, oob_score=True)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        model.fit(column([0, 1]), np.repeat([5, 6], 20))
    always_drawn = set.intersection(*map(set, model.estimators_samples_))
    guesses = model.oob_decision_function_[:, 0] if kind in CLASSIFIERS else model.oob_prediction_
    assert set(np.flatnonzero(np.isnan(guesses))) == always_drawn
    assert model.oob_score_ == 1
