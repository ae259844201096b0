from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_poisson_deviance, root_mean_squared_error
from sklearn.utils.estimator_checks import check_estimator

import gputree
from gputree import AutoBoostingClassifier, AutoBoostingRegressor
from gputree.ensemble import boosting_data
from gputree.ensemble.boosting_data import PreparedTarget
from gputree.estimators._boosting import auto_rules
from gputree.estimators._boosting import booster as boosted
from gputree.estimators._boosting.auto_search import Outcome, Search
from tests.samples import numbers, untidy


def customers(n_rows, seed=0):
    """Far more categories than bins, each with an effect of its own."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(600, size=n_rows)
    X = pd.DataFrame(
        {"customer": np.char.add("c", codes.astype(str)), "u": rng.normal(size=n_rows)}
    )
    effects = np.random.default_rng(0).normal(size=600)
    return X, effects[codes] + X["u"].to_numpy() + 0.5 * rng.normal(size=n_rows)


def test_it_tells_apart_more_categories_than_bins_and_saves_them(tmp_path):
    X, y = customers(6000)
    X_test, y_test = customers(3000, seed=1)
    model = AutoBoostingRegressor(random_state=0).fit(X, y)
    assert root_mean_squared_error(y_test, model.predict(X_test)) < 0.7
    model.save(tmp_path / "model")
    loaded = gputree.load(tmp_path / "model")
    assert loaded.chosen_params_ == model.chosen_params_
    assert_array_equal(loaded.predict(X_test), model.predict(X_test))
    shap_values = loaded.shap_values(X_test[:5])
    assert_allclose(shap_values.sum(axis=1) + loaded.expected_value_, model.predict(X_test[:5]))


@pytest.mark.parametrize("n_rows", [200, 2000])
def test_noise_costs_under_a_hundredth(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 20_000, 8))
    y = rng.random(len(X)) < 0.3
    model = AutoBoostingClassifier(random_state=0).fit(X[:n_rows], y[:n_rows])
    constant = log_loss(y[n_rows:], np.full(20_000, y[:n_rows].mean()))
    assert log_loss(y[n_rows:], model.predict_proba(X[n_rows:])) < 1.01 * constant


def test_rare_counts_with_exposure_are_no_worse_than_a_constant_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 5))
    exposure = rng.uniform(0.1, 1, 60_000)
    y = rng.poisson(0.005 * exposure)
    train, test = slice(10_000), slice(10_000, None)
    model = AutoBoostingRegressor("poisson", random_state=0)
    model.fit(X[train], y[train], offset=np.log(exposure[train]))
    predicted = model.predict(X[test], offset=np.log(exposure[test]))
    constant = exposure[test] * y[train].sum() / exposure[train].sum()
    assert mean_poisson_deviance(y[test], predicted) < 1.01 * mean_poisson_deviance(
        y[test], constant
    )


def spy_on_outcomes(monkeypatch):
    outcomes = []
    run = Search.run
    monkeypatch.setattr(Search, "run", lambda search: outcomes.append(run(search)) or outcomes[-1])
    return outcomes


@pytest.mark.parametrize(("is_smooth", "wanted"), [(True, True), (False, False)])
def test_held_out_rows_choose_between_greedy_and_random_cuts(is_smooth, wanted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = X.sum(axis=1) if is_smooth else (X > 0.3).sum(axis=1) + 0.01 * rng.normal(size=600)
    assert AutoBoostingRegressor(random_state=0).fit(X, y).chosen_params_["extra_trees"] is wanted


@pytest.mark.parametrize("winner", [0, None])
def test_the_means_of_categories_stay_only_if_they_score_better(monkeypatch, winner):
    monkeypatch.setattr(auto_rules, "_MAX_ROUNDS", 3)
    used = []
    fit_member = AutoBoostingRegressor._fit_member

    def biased(auto, fit, **settings):
        used.append(fit.means_seed)
        member = fit_member(auto, fit, **settings)
        member.validation_score_ = member.validation_score_ + 10 * (fit.means_seed == winner)
        return member

    monkeypatch.setattr(AutoBoostingRegressor, "_fit_member", biased)
    AutoBoostingRegressor(random_state=0).fit(*customers(1000))
    assert used[-3:] == ([None] * 3 if winner is None else [0, 1, 2])


def test_the_model_is_the_mean_of_its_boosters(monkeypatch):
    X, y = numbers(400, 3)
    outcomes = spy_on_outcomes(monkeypatch)
    model = AutoBoostingClassifier(random_state=0).fit(X, y)
    members = outcomes[0].members
    assert len(members) == model.n_models_ == 3
    assert all(len(member.validation_score_) == 0 for member in members)  # They saw every row.
    assert_allclose(
        model.decision_function(X), np.mean([m.decision_function(X) for m in members], 0)
    )
    assert len(model.validation_score_) == model.n_iter_ + 1


def test_fixed_choices_give_the_plain_booster():
    X, y = numbers(400)
    model = AutoBoostingRegressor(max_iter=7, max_leaf_nodes=5, max_depth=3, random_state=0).fit(
        X, y
    )
    chosen = model.chosen_params_
    assert (model.n_models_, chosen["max_iter"], chosen["max_leaf_nodes"]) == (1, 7, 5)
    plain = gputree.HistGradientBoostingRegressor(max_depth=3, random_state=0, **chosen).fit(X, y)
    assert model.fingerprint_ == plain.fingerprint_
    longer = plain.set_params(max_iter=9).fit(X, y)
    assert (
        model.set_params(warm_start=True, max_iter=9).fit(X, y).fingerprint_ == longer.fingerprint_
    )


def test_a_monotonic_limit_holds_in_the_mean():
    X, y = customers(1500)
    model = AutoBoostingRegressor(monotonic_cst={"u": 1}, random_state=0).fit(X, y)
    grid = pd.DataFrame({"customer": "7", "u": np.linspace(-3, 3, 200)})
    assert np.diff(model.predict(grid)).min() >= 0 < np.ptp(model.predict(grid))


def test_a_callback_or_a_validation_set_follows_one_booster():
    X, y = numbers(400)
    rounds = []
    model = AutoBoostingRegressor(random_state=0)
    model.fit(X, y, callbacks=[lambda number, scores: rounds.append(number) or number == 5])
    assert rounds == [1, 2, 3, 4, 5]
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    error = 0.5 * np.mean((model.predict(X[300:]) - y[300:]) ** 2)
    assert_allclose(-model.validation_score_.max(), error)


def test_a_deadline_and_a_tiny_table_still_give_a_model():
    X, y = numbers(400, 2)
    assert AutoBoostingClassifier(max_time=1e-9).fit(X, y).n_iter_ == 1
    assert AutoBoostingClassifier().fit([[0], [1], [2], [3]], list("aabb")).score([[0]], ["a"]) == 1


def test_cuda_gives_the_same_model(cuda, monkeypatch):
    monkeypatch.setattr(auto_rules, "_PILOT_ROUNDS", 2)
    monkeypatch.setattr(auto_rules, "_MAX_ROUNDS", 2)
    monkeypatch.setattr(auto_rules, "_MAX_TRIALS", 3)
    X, y = untidy(200, 2)
    model = AutoBoostingClassifier(
        categorical_features=[1, 3], max_exhaustive_categories=6, max_leaf_nodes=4, random_state=0
    )
    on_cuda = clone(model).set_params(device="cuda").fit(X, y)
    assert on_cuda.fingerprint_ == model.set_params(device="cpu").fit(X, y).fingerprint_


def test_a_single_positive_count_reaches_every_booster():
    X, _ = numbers(300)
    y = np.r_[1, np.zeros(299)]
    rates = AutoBoostingRegressor("poisson", random_state=0).fit(X, y).predict(X)
    assert 0.1 < rates.sum() < 2


def test_no_validation_fraction_trains_on_all_rows_without_overfitting():
    X, y = numbers(200, 2)
    model = AutoBoostingClassifier(validation_fraction=None, random_state=0).fit(X, y)
    on_all_rows = AutoBoostingClassifier(early_stopping=False, random_state=0).fit(X, y)
    assert model.fingerprint_ == on_all_rows.fingerprint_


def test_a_trial_is_judged_by_its_best_round():
    X = np.random.default_rng(0).normal(size=(300, 3))
    member = gputree.HistGradientBoostingRegressor(
        early_stopping=True, keep_best=True, random_state=0
    ).fit(X[:, 1:], X[:, 0])
    assert Outcome({}, [member]).score == member.validation_score_[1:].max()
    assert member.validation_score_[-1] < member.validation_score_[1:].max()


def test_asking_to_keep_the_best_round_still_trains_on_all_rows():
    X, y = numbers(200, 2)
    model = AutoBoostingClassifier(keep_best=True, random_state=0).fit(X, y)
    assert model.fingerprint_ == AutoBoostingClassifier(random_state=0).fit(X, y).fingerprint_


class Squared:
    def gradients(self, y, raw):
        return raw - y, 1.0


def test_a_loss_that_cannot_be_scored_gets_a_warning():
    with pytest.warns(UserWarning, match="Squared has no method value"):
        AutoBoostingRegressor(Squared()).fit(*numbers(100))


def test_habits_from_xgboost_get_messages_that_name_the_fix():
    with pytest.raises(TypeError, match=r"loss=Squared\(\)"):
        AutoBoostingRegressor(Squared, max_iter=2).fit(*numbers(100))
    with pytest.raises(ValueError, match=r"scoring='auc' is unknown.*'roc_auc'"):
        AutoBoostingClassifier(scoring=["loss", "auc"]).fit(*numbers(100, 2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [AutoBoostingClassifier, AutoBoostingRegressor])
def test_scikit_learns_checks_pass(kind):
    """Like any ensemble that draws rows, it does not treat a row of weight 2 as two rows."""
    results = check_estimator(kind(learning_rate=0.5, n_iter_no_change=3), on_fail=None)
    failed = [r["check_name"] for r in results if r["status"] == "failed"]
    assert [name for name in failed if "sample_weight_equivalence" not in name] == []


def test_the_pilot_and_the_final_fit_of_a_large_table_share_their_preparation(monkeypatch):
    monkeypatch.setattr(auto_rules, "_MAX_HELD_OUT_ROWS", 100)
    monkeypatch.setattr(auto_rules, "_MAX_SMALL_WORK", 0)
    X, y = numbers(2000, 2)
    with (
        mock.patch.object(boosting_data, "PreparedTarget", wraps=PreparedTarget) as prepared,
        mock.patch.object(boosted, "BoostingFit", wraps=boosted.BoostingFit) as fits,
    ):
        gputree.AutoBoostingClassifier(random_state=0).fit(X, y)
    assert (prepared.call_count, fits.call_count) == (1, 2)
