"""One booster for several quantiles."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor as Reference
from sklearn.metrics import mean_pinball_loss

import gputree
from tests.samples import numbers

# They are so close that their own trees often cross.
QUANTILES = [0.1, 0.45, 0.5, 0.9]


def booster(quantile=QUANTILES, kind=gputree.HistGradientBoostingRegressor, **options):
    few = {"max_iter": 12, "max_leaf_nodes": 6, "learning_rate": 0.3, "random_state": 0}
    return kind("quantile", quantile=quantile, **few | options)


def separately(X, y, rows, **given):
    return np.column_stack([booster(q).fit(X, y, **given).predict(rows) for q in QUANTILES])


def test_it_predicts_the_sorted_columns_of_separate_fits():
    X, y = numbers()
    rows = numbers(seed=1)[0]
    weights = np.arange(len(y)) % 4
    apart = separately(X, y, rows, sample_weight=weights)
    model = booster().fit(X, y, sample_weight=weights)
    assert (np.diff(apart) < 0).any()
    assert_array_equal(model.predict(rows), np.sort(apart))
    assert (model.n_outputs_, model.n_iter_, list(model.quantiles_)) == (4, 12, QUANTILES)


def test_its_pinball_loss_is_that_of_scikit_learn():
    (X, y), (rows, truth) = numbers(2000), numbers(4000, seed=1)
    options = {"max_iter": 30, "max_leaf_nodes": 8, "learning_rate": 0.2}
    for q, column in zip(QUANTILES, booster(**options).fit(X, y).predict(rows).T, strict=True):
        theirs = Reference(loss="quantile", quantile=q, **options).fit(X, y).predict(rows)
        loss = mean_pinball_loss(truth, column, alpha=q)
        assert loss < 1.05 * mean_pinball_loss(truth, theirs, alpha=q)
        assert np.mean(truth <= column) == pytest.approx(q, abs=0.05)


def test_no_stage_file_or_offset_lets_them_cross(tmp_path):
    X, y = numbers()
    model = booster(np.array(QUANTILES)).fit(X, y)
    stages = list(model.staged_predict(X))
    assert all((np.diff(stage) >= 0).all() for stage in stages)
    assert_array_equal(stages[4], model.truncate(5).predict(X))
    assert (np.diff(model.predict(X, offset=np.tile([9, 6, 3, 0], (len(X), 1)))) >= 0).all()
    model.set_params(quantile=0.3).save(tmp_path / "m")  # The fit decides, and not the parameter.
    for copy in (gputree.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), stages[-1])
        assert copy.score(X, y) == model.score(X, y)


def test_shap_values_add_up_to_each_quantiles_own_trees():
    X, y = numbers()
    model = booster().fit(X, y)
    sums = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert_allclose(sums, separately(X, y, X))
    assert_allclose(np.sort(sums), model.predict(X))


def test_the_score_is_the_mean_share_of_a_constants_loss_that_is_removed():
    X, y = numbers(301)
    model = booster().fit(X, y)
    shares = []
    for q, column in zip(QUANTILES, model.predict(X).T, strict=True):
        losses = [np.maximum(q * (y - p), (q - 1) * (y - p)).sum() for p in (column, *y)]
        shares.append(1 - losses[0] / min(losses[1:]))
    assert model.score(X, y) == pytest.approx(np.mean(shares), abs=1e-3)


def test_a_validation_set_has_one_column_of_y():
    (X, y), validation = numbers(), numbers(seed=1)
    model = booster(scoring=["loss", None]).fit(X, y, eval_set={"later": validation})
    scores = model.evals_result_["later"]
    assert scores["loss"][-1] > scores["loss"][0]
    assert scores["score"][-1] == pytest.approx(model.score(*validation))


def test_a_warm_start_is_one_longer_fit_of_the_same_quantiles():
    X, y = numbers()
    model = booster(max_iter=5, warm_start=True).fit(X, y).set_params(max_iter=12)
    assert model.fit(X, y).fingerprint_ == booster().fit(X, y).fingerprint_
    for other in ([0.1, 0.4, 0.5, 0.9], 0.5):
        with pytest.raises(ValueError, match="quantiles of the earlier fit"):
            model.set_params(quantile=other).fit(X, y)


def test_a_list_of_one_is_that_number():
    X, y = numbers()
    model = booster().fit(X, y).set_params(quantile=[0.3]).fit(X, y)
    assert_array_equal(model.predict(X), booster(0.3).fit(X, y).predict(X), strict=True)


@pytest.mark.parametrize("options", [{}, {"cv": 3}])
def test_the_automatic_booster_takes_them(options):
    (X, y), (rows, truth) = numbers(400), numbers(2000, seed=1)
    auto = gputree.AutoBoostingRegressor("quantile", quantile=[0.1, 0.9], random_state=0)
    auto.set_params(learning_rate=0.3, n_iter_no_change=3, max_depth=3, **options).fit(X, y)
    low, high = auto.predict(rows).T
    assert (low <= high).all()
    assert 0.65 < np.mean((low <= truth) & (truth <= high)) < 0.9
    assert not (np.diff(auto.oof_prediction_) < 0).any()


def test_both_back_ends_give_the_same_model(cuda):
    X, y = numbers()
    model = booster(max_iter=3, early_stopping=True)
    on_cpu, on_cuda = (clone(model).set_params(device=d).fit(X, y) for d in ("cpu", "cuda"))
    assert on_cpu.fingerprint_ == on_cuda.fingerprint_
    assert_array_equal(on_cpu.validation_score_, on_cuda.validation_score_)
    assert_array_equal(on_cpu.predict(X), on_cuda.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantile": [0.5, 1.2]}, "quantile holds 1.2"),
        ({"quantile": 1.2}, "'quantile' parameter.*Got 1.2"),
        ({"quantile": [0.0, 0.5]}, "quantile holds 0.0"),
        ({"quantile": [0.5, np.nan]}, "quantile holds nan"),
        ({"quantile": ["low", 0.5]}, "quantile holds 'low'"),
        ({"quantile": [[0.1, 0.5]]}, r"quantile holds \[0.1, 0.5\]"),
        ({"quantile": [0.1, 0.5, 0.5]}, "quantile holds 0.5 twice"),
        ({"quantile": []}, "quantile is an empty list"),
        ({"quantile": [0.9, 0.1]}, r"must ascend.*Use \[0.1, 0.9\]"),
        ({"loss": "huber"}, "quantile is for loss='quantile'"),
        ({"scoring": "neg_mean_absolute_error"}, "cannot judge several quantiles"),
    ],
)
def test_nonsense_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        booster().set_params(**options).fit(*numbers())


def test_several_columns_of_y_are_refused():
    X, y = numbers()
    with pytest.raises(ValueError, match="need a y of one column, but it has 2"):
        booster().fit(X, np.column_stack([y, y]))
