"""``cv=``, ``gputree.cv`` and out-of-fold predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)

import gputree
from gputree import (
    AutoBoostingClassifier,
    AutoBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)


def table(n_rows=400, seed=0):
    """Few distinct values, so that any part of the rows has the bins of the whole."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (n_rows, 4)).astype(float)
    return X, X[:, 0] - (X[:, 1] > 1) + rng.normal(size=n_rows)


def booster(kind=HistGradientBoostingRegressor, **parameters):
    return kind(learning_rate=0.3, random_state=0).set_params(**parameters)


def plain(model, **parameters):
    return clone(model).set_params(cv=None, early_stopping=False, **parameters)


@pytest.mark.parametrize("splitter", [KFold(3), TimeSeriesSplit(2, gap=20, max_train_size=200)])
def test_each_round_scores_as_separate_fits_on_the_folds_do(splitter):
    X, y = table()
    model = booster(max_iter=12, early_stopping=False)
    expected = []
    for train, test in splitter.split(X):
        stages = clone(model).fit(X[train], y[train]).staged_predict(X[test])
        expected.append([-0.5 * mean_squared_error(y[test], stage) for stage in stages])
    result = gputree.cv(model, X, y, cv=splitter)
    assert_allclose(result.scores["loss"][:, 1:], expected, rtol=1e-3)
    assert_allclose(result.mean[1:], np.mean(expected, axis=0), rtol=1e-3)
    assert_allclose(result.std[1:], np.std(expected, axis=0), atol=1e-3)
    assert result.best_iteration == 1 + np.mean(expected, axis=0).argmax()
    assert not hasattr(model, "n_iter_")


def test_the_folds_stop_together_and_the_model_trains_on_all_rows():
    X, y = table()
    heard = []
    model = booster(cv=4, n_iter_no_change=3, callbacks=[lambda i, scores: heard.append(scores)])
    model.fit(X, y)
    whole = gputree.cv(booster(max_iter=30, early_stopping=False), X, y, cv=4)
    assert model.n_iter_ == model.best_iteration_ == whole.best_iteration
    assert_array_equal(model.validation_score_, whole.mean[: model.n_iter_ + 4])
    assert [scores["validation"] for scores in heard] == model.validation_score_[1:].tolist()
    on_all = plain(model, max_iter=model.n_iter_).fit(X, y)
    assert model.fingerprint_ == on_all.fingerprint_


def test_every_metric_is_kept_and_the_first_chooses():
    X, y = table()
    model = booster(HistGradientBoostingClassifier, scoring=["roc_auc", "loss"], max_iter=6)
    result = gputree.cv(model, gputree.Dataset(X, y > 1))
    assert_allclose(result.mean, result.scores["roc_auc"].mean(axis=0))
    best = result.scores["loss"][:, result.best_iteration]
    assert -best.mean() == pytest.approx(log_loss(y > 1, result.oof_prediction), rel=1e-2)
    assert repr(result).startswith("<5 folds: roc_auc 0.")


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
def test_out_of_fold_predictions_are_scikit_learns(as_given):
    X, y = table()
    y = np.digitize(y, [0, 2])
    model = booster(HistGradientBoostingClassifier, cv=KFold(3), max_leaf_nodes=4)
    model.fit(as_given(X), y)
    same = plain(model, max_iter=model.n_iter_)
    expected = cross_val_predict(same, X, y, cv=KFold(3), method="predict_proba")
    assert_allclose(model.oof_prediction_, expected, atol=1e-3)


def test_they_include_the_offset_and_average_repeats_and_skip_rows_of_no_weight():
    X, y = table()
    offset, weights = 100.0 * X[:, 3], (np.arange(400) % 9 > 0) * 1.0
    y = np.column_stack([y + offset, -y])
    model = booster(cv=RepeatedKFold(n_splits=2, n_repeats=2))
    model.fit(X, y, weights, offset=np.column_stack([offset, 0 * offset]))
    assert_array_equal(np.isnan(model.oof_prediction_).any(axis=1), weights == 0)
    assert np.nanmean((model.oof_prediction_ - y) ** 2) < 1.5


def test_a_class_of_one_row_is_held_out_too():
    X, y = table()
    y = np.append(y[1:] > 1, 2)
    result = gputree.cv(booster(HistGradientBoostingClassifier), X, y)
    assert np.isfinite(result.mean).all()
    assert result.oof_prediction[-1, 2] < 0.01


def test_folds_by_time_never_hold_out_the_first_period():
    X, y = table()
    times = np.random.default_rng(0).permutation(400) // 10
    result = gputree.cv(booster(), X, y, times=times, cv=3)
    assert_array_equal(np.isnan(result.oof_prediction), times < 10)
    same = [
        (np.flatnonzero(times < t), np.flatnonzero(times // 10 == t // 10)) for t in (10, 20, 30)
    ]
    assert_array_equal(result.mean, gputree.cv(booster(), X, y, cv=same).mean)


def shops(n_rows=600):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 80, n_rows)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shop], "size": rng.normal(size=n_rows)})
    return X, rng.normal(size=80)[shop] + X["size"].to_numpy() + rng.normal(size=n_rows)


def test_no_target_of_an_unused_row_reaches_a_fold():
    """Neither through the means of categories nor through Huber's default delta."""
    X, y = shops()
    fold = [(np.arange(300), np.arange(300, 450))]
    changed = np.append(y[:450], y[450:][::-1].clip(-1, 1))
    model = AutoBoostingRegressor(loss="huber", cv=fold, random_state=0, max_iter=30)
    first, second = (clone(model).fit(X, targets).oof_prediction_ for targets in (y, changed))
    assert_array_equal(np.isnan(first), (np.arange(600) // 150) != 2)
    assert_array_equal(first, second)


def test_the_means_of_categories_cannot_tell_a_held_out_group():
    X, y = shops()
    y = y - X["size"].to_numpy()
    by_row = AutoBoostingRegressor(cv=3, random_state=0).fit(X, y)
    by_shop = clone(by_row).set_params(cv=GroupKFold(3)).fit(X, y, groups=X["shop"])
    assert mean_squared_error(y, by_row.oof_prediction_) < 0.8 * y.var()
    assert mean_squared_error(y, by_shop.oof_prediction_) > 0.97 * y.var()


def test_an_automatic_booster_has_predictions_for_the_rows_that_its_trials_held_out():
    X, y = table()
    model = AutoBoostingClassifier(random_state=0).fit(X, y > 1)
    is_held = ~np.isnan(model.oof_prediction_[:, 0])
    assert is_held.mean() == pytest.approx(0.6, abs=0.01)
    loss = log_loss(y[is_held] > 1, model.oof_prediction_[is_held])
    assert loss == pytest.approx(-model.validation_score_[-1], rel=1e-2)
    assert not hasattr(model.fit(X, y > 1, X_val=X, y_val=y > 1), "oof_prediction_")


def test_times_keep_an_automatic_booster_from_learning_each_day():
    rng = np.random.default_rng(0)
    day = np.arange(120).repeat(25)
    X = np.column_stack([day % 30, day // 30, rng.normal(size=3000)])
    y = rng.random(3000) < 1 / (1 + np.exp(-X[:, 2] - 2 * rng.normal(size=120)[day]))
    past = day < 90
    surprises = []
    for times in (None, day[past]):
        model = AutoBoostingClassifier(random_state=0).fit(X[past], y[past], times=times)
        later = log_loss(y[~past], model.predict_proba(X[~past]))
        surprises.append(later + model.validation_score_[-1])
    assert surprises[0] > 0.4
    assert abs(surprises[1]) < 0.1


def test_a_shuffling_splitter_follows_the_models_seed_and_is_left_as_it_was():
    X, y = table()
    splitter = KFold(3, shuffle=True)
    first, second = (booster(cv=splitter).fit(X, y).validation_score_ for _ in range(2))
    assert_array_equal(first, second)
    assert splitter.random_state is None


def test_a_file_keeps_neither_the_splitter_nor_the_predictions(tmp_path):
    X, y = table()
    model = booster(cv=TimeSeriesSplit(2)).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).oof_prediction_, model.oof_prediction_)
    model.save(tmp_path / "model")
    loaded = gputree.load(tmp_path / "model")
    assert loaded.fingerprint_ == model.fingerprint_
    assert_array_equal(loaded.validation_score_, model.validation_score_)
    assert not hasattr(loaded, "oof_prediction_")
    with pytest.raises(ValueError, match="A model file holds no splitter"):
        loaded.fit(X, y)


def test_when_time_runs_out_the_model_is_that_of_a_fold():
    X, y = table()
    model = booster(cv=KFold(2), max_time=1e-9).fit(X, y)
    assert_allclose(model.predict(X[200:]), model.oof_prediction_[200:])


@pytest.mark.parametrize("kind", [HistGradientBoostingRegressor, AutoBoostingRegressor])
def test_both_back_ends_agree(cuda, kind):
    X, y = shops(120)
    model = kind(cv=TimeSeriesSplit(2), max_iter=2, max_leaf_nodes=3, extra_trees=False)
    model.set_params(random_state=0, max_features=1.0, learning_rate=0.5, min_samples_leaf=5)
    cpu, gpu = (clone(model).set_params(device=name).fit(X, y) for name in ("cpu", "cuda"))
    assert gpu.fingerprint_ == cpu.fingerprint_
    assert_array_equal(gpu.validation_score_, cpu.validation_score_)
    assert_array_equal(gpu.oof_prediction_, cpu.oof_prediction_)


@pytest.mark.parametrize(
    ("cv", "labels", "message"),
    [
        (5, {"groups": np.arange(400) % 3}, "3 groups, too few for 5 folds"),
        (5, {"times": np.arange(400) % 5}, "5 distinct times, too few for 5 folds by time"),
        (401, {}, "400 distinct rows, too few for 401 folds"),
        (KFold(2), {"groups": np.arange(400) % 3}, "trains on others of its group"),
        (KFold(2), {"times": np.arange(400)}, "whose times are not earlier"),
        (GroupKFold(2), {}, "'groups' parameter should not be None"),
        ([([0, 1], [1, 2])], {}, "both trains and validates on row 1"),
        ([([0, 0], [1])], {}, "names a row twice"),
        ([([0], [400])], {}, "does not name rows of X"),
        ([([0], [])], {}, "no row with weight to validate on"),
        ([], {}, "no folds"),
        (np.arange(400) % 3, {}, "PredefinedSplit"),
        (KFold, {}, "is no splitter"),
        (3, {"eval_set": [table()]}, "beside a validation set"),
    ],
)
def test_nonsense_is_named(cv, labels, message):
    with pytest.raises(ValueError, match=message):
        booster(cv=cv).fit(*table(), **labels)


@pytest.mark.filterwarnings("ignore:.*lacks one of the classes")
def test_a_fold_that_has_no_score_is_named():
    X, y = table()
    model = booster(HistGradientBoostingClassifier, cv=KFold(4), scoring="roc_auc")
    with pytest.raises(ValueError, match="score of fold 3 is NaN"):
        model.fit(X, (y > 1) & (np.arange(400) < 300))


def test_other_models_are_pointed_elsewhere():
    with pytest.raises(TypeError, match="oof_prediction_"):
        gputree.cv(AutoBoostingRegressor(), *table())
    with pytest.raises(TypeError, match="cross_validate"):
        gputree.cv(gputree.RandomForestRegressor(), *table())
    with pytest.raises(ValueError, match="cv and validation_fraction"):
        gputree.cv(booster(validation_fraction=0.3), *table())


def test_a_truncated_model_drops_the_predictions_of_more_rounds():
    X = np.arange(200.0)[:, None]
    model = HistGradientBoostingRegressor(max_iter=5, cv=2, random_state=0).fit(X, X[:, 0])
    assert_array_equal(model.truncate(5).oof_prediction_, model.oof_prediction_)
    with pytest.raises(AttributeError, match="was truncated"):
        _ = model.truncate(2).oof_prediction_


def test_a_search_without_routing_tells_a_ranker_to_enable_it():
    search = GridSearchCV(gputree.HistGradientBoostingRanker(), {}, cv=GroupKFold(2))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(np.eye(4), [0, 1, 0, 1], groups=[0, 0, 1, 1])
