"""An imported model of LightGBM predicts what LightGBM does, or is refused."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gputree
from tests.importing.peers import assert_agree, frame, imported, numbers, target, with_surprises

lgb = pytest.importorskip("lightgbm")
pytest.importorskip("treelite")

X, NEW = frame(), with_surprises(frame(seed=5))
SMALL = {"n_estimators": 8, "min_child_samples": 5, "min_data_per_group": 5, "learning_rate": 0.4}
SMALL |= {"verbose": -1, "n_jobs": 1}
FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}


def regressor(X=X, fit=None, **parameters):
    return lgb.LGBMRegressor(**SMALL | parameters).fit(X, target(frame()), **fit or {})


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, {"loss": "squared_error", "max_iter": 8}),
        ({"objective": "mae"}, {"loss": "absolute_error"}),
        ({"objective": "quantile", "alpha": 0.3}, {"loss": "quantile", "quantile": 0.3}),
        ({"objective": "huber", "alpha": 0.4}, {"loss": "huber", "huber_delta": 0.4}),
        ({"objective": "poisson"}, {"loss": "poisson"}),
        ({"objective": "gamma"}, {"loss": "gamma"}),
        ({"objective": "tweedie"}, {"loss": "tweedie", "tweedie_variance_power": 1.5}),
        ({"objective": "mape"}, {"loss": "custom"}),
        pytest.param(
            {"objective": lambda y, raw: (raw - y, np.ones_like(y))}, {"loss": "custom"}, id="own"
        ),
        ({"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}, {}),
        (FOREST, {}),
        (FOREST | {"objective": "poisson"}, {}),
        ({"use_missing": False}, {"missing_values": None}),
        ({"zero_as_missing": True}, {"missing_values": [0.0]}),
        ({"min_child_samples": 400}, {"max_iter": 1}),
        ({"num_leaves": 400, "min_child_samples": 1}, {}),
    ],
    ids=str,
)
def test_regressors(parameters, expected, tmp_path):
    theirs = regressor(**parameters)
    ours = imported(theirs, NEW)
    assert ours.get_params() | expected == ours.get_params()
    theirs.booster_.save_model(tmp_path / "model.txt")
    for source in (theirs.booster_, tmp_path / "model.txt"):
        assert gputree.import_model(source).fingerprint_ == ours.fingerprint_


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (2, {"sigmoid": 0.3}),
        (2, FOREST),
        (2, {"objective": "cross_entropy"}),
        (3, {}),
        (3, FOREST),
    ],
    ids=str,
)
def test_classifiers_keep_their_labels(n_classes, parameters):
    y = np.array(["low", "mid", "high"])[target(X, n_classes)]
    theirs = lgb.LGBMClassifier(**SMALL | parameters).fit(X, y)
    assert (imported(theirs, NEW).predict(NEW) == theirs.predict(NEW)).all()


def test_a_ranker_trains_further():
    y, groups = target(X, 4), np.arange(len(X)) // 50
    theirs = lgb.LGBMRanker(**SMALL).fit(X, y, group=[50] * 10)
    ours = imported(theirs, NEW).set_params(warm_start=True, max_iter=10).fit(X, y, groups=groups)
    assert ours.n_iter_ == 10
    assert_agree(ours.truncate(8), theirs, NEW)


def test_the_model_ends_at_the_best_round():
    rows, valid = (lgb.Dataset(part, target(part)) for part in (X, frame(seed=5)))
    stop = [lgb.early_stopping(3, verbose=False)]
    settings = {"learning_rate": 1, "verbose": -1}
    booster = lgb.train(settings, rows, 50, [valid], callbacks=stop, keep_training_booster=True)
    ours = gputree.import_model(booster)
    assert ours.n_iter_ == booster.best_iteration < booster.current_iteration()
    assert_allclose(ours.predict(NEW), booster.predict(NEW))


@pytest.mark.filterwarnings("ignore:.*training never saw")
def test_new_categories_and_codes():
    rows = NEW.assign(colour=NEW["colour"].cat.rename_categories({"r": "new"}))
    imported(regressor(), rows.assign(shop=rows["shop"].cat.rename_categories({10: 11})))
    codes = np.c_[X["colour"].cat.codes, X["shop"].astype(int)]
    theirs = regressor(codes, {"categorical_feature": [0, 1]})
    imported(theirs, np.r_[codes, codes + 2, -codes, codes * np.nan])


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_a_sparse_matrix(zero_as_missing):
    matrix = sparse.csr_matrix(numbers(X).to_numpy())
    imported(regressor(matrix, zero_as_missing=zero_as_missing), matrix)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_an_ordered_categorical_needs_the_frame(zero_as_missing):
    ordered = X.assign(colour=X["colour"].cat.as_ordered())
    theirs = regressor(ordered, zero_as_missing=zero_as_missing)
    with pytest.raises(ValueError, match=r"ordered.*pass X"):
        gputree.import_model(theirs)
    with pytest.raises(ValueError, match="not the 2 of training"):
        gputree.import_model(theirs, ordered.assign(shop=1))
    assert_agree(gputree.import_model(theirs, ordered.head(0)), theirs, ordered)


def test_codes_beside_categoricals_need_the_frame():
    rows = X.assign(shop=X["shop"].astype(int))
    theirs = regressor(rows, {"categorical_feature": ["colour", "shop"]})
    with pytest.raises(ValueError, match=r"column of codes.*pass X"):
        gputree.import_model(theirs)
    assert_agree(gputree.import_model(theirs, rows), theirs, rows)


def test_the_frame_restores_the_spaces_in_names():
    spaced = X.rename(columns={"size": "floor size"})
    theirs = regressor(spaced)
    assert gputree.import_model(theirs).feature_names_in_[0] == "floor_size"
    assert_agree(gputree.import_model(theirs, spaced[spaced.columns[::-1]]), theirs, spaced)
    with pytest.raises(ValueError, match="lacks the column 'floor_size'"):
        gputree.import_model(theirs, X)


def test_shap_values_and_importances_are_lightgbms():
    theirs = lgb.LGBMClassifier(**SMALL, importance_type="gain", cat_l2=0).fit(X, target(X, 2))
    ours = gputree.import_model(theirs)
    assert_allclose(ours.shap_values(X), theirs.predict(X, pred_contrib=True)[:, :-1], atol=1e-9)
    gains = theirs.feature_importances_
    assert_allclose(ours.feature_importances_, gains / gains.sum(), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "parameters", "named"),
    [
        ("LGBMRegressor", {"linear_tree": True}, "linear_tree"),
        ("LGBMRegressor", {"reg_sqrt": True}, "reg_sqrt"),
        ("LGBMClassifier", {"objective": "multiclassova"}, "multiclassova"),
        ("LGBMRegressor", {"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(kind, parameters, named):
    y = target(X, 3) if kind == "LGBMClassifier" else target(X, 2)
    theirs = getattr(lgb, kind)(**SMALL | parameters).fit(X, y)
    with pytest.raises(ValueError, match=f"cannot import.*{named}"):
        gputree.import_model(theirs)


@pytest.mark.parametrize(
    ("key", "number"),
    [
        ("left_child", 0),
        ("right_child", 999),
        ("num_cat", 0),
        ("split_feature", 9),
        ("feature_names", "two names"),
    ],
)
def test_a_damaged_tree_is_refused(key, number, tmp_path):
    text = regressor().booster_.model_to_string()
    (tmp_path / "model").write_text(re.sub(rf"(?m)^{key}=\S+", f"{key}={number}", text))
    with pytest.raises(ValueError, match=r"damaged|cannot read"):
        gputree.import_model(tmp_path / "model")


def test_zero_cannot_be_both_missing_and_a_category():
    codes = np.c_[X["count"], X["colour"].cat.codes + 1]
    theirs = regressor(codes, {"categorical_feature": [1]}, zero_as_missing=True)
    with pytest.raises(ValueError, match="0 is a category of column"):
        gputree.import_model(theirs)
