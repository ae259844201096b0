"""Huber and Tweedie losses, a loss of the user's own, and offsets."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_tweedie_deviance

import gputree
from gputree import HistGradientBoostingClassifier as Classifier
from gputree import HistGradientBoostingRegressor as Regressor
from tests.samples import numbers

SMALL = {"max_iter": 5, "max_leaf_nodes": 6, "min_samples_leaf": 10, "random_state": 0}
# LightGBM only estimates the rows of a leaf, so neither library gets a least number.
AS_LIGHTGBM = SMALL | {"min_samples_leaf": 1, "min_child_weight": 1e-3}
ONE_FULL_STEP = {"max_iter": 1, "learning_rate": 1.0, "max_leaf_nodes": 2, "min_samples_leaf": 1}


class Squared:
    def gradients(self, y, raw):
        return raw - y, np.ones_like(raw)


class ScoredSquared(Squared):
    def value(self, y, raw):
        return 0.5 * (raw - y) ** 2


class Poisson:
    def gradients(self, y, raw):
        return np.exp(raw) - y, np.exp(raw)


class CrossEntropy:
    def gradients(self, y, raw):
        if raw.ndim == 1:
            shares, observed = expit(raw), y
        else:
            shares, observed = softmax(raw, axis=1), np.eye(raw.shape[1])[y]
        return shares - observed, shares * (1 - shares)


class Returning:
    def __init__(self, answer):
        self.answer = answer

    def gradients(self, y, raw):
        return self.answer(raw - y)


def claims(n_rows=400):
    """Amounts that are mostly 0, with each row's exposure."""
    X, rate = numbers(n_rows, n_values=12)
    rng = np.random.default_rng(1)
    exposure = rng.uniform(0.2, 2.0, n_rows)
    return X, rng.poisson(rate * exposure) * rng.gamma(2.0, 0.5, n_rows), exposure


def lightgbm_round(X, gradients, hessians):
    """What LightGBM adds to the raw scores in one round of AS_LIGHTGBM."""
    lightgbm = pytest.importorskip("lightgbm")
    parameters = {"num_leaves": 6, "min_data_in_leaf": 0, "min_data_in_bin": 1}
    parameters |= {"verbose": -1, "num_threads": 1, "objective": lambda *_: (gradients, hessians)}
    return lightgbm.train(parameters, lightgbm.Dataset(X), 1).predict(X, raw_score=True)


# Huber and Tweedie


def test_a_huber_leaf_is_a_mean_in_which_far_residuals_weigh_less():
    X = np.repeat([[0.0], [1.0]], [5, 4], axis=0)
    y = np.array([0, 1, 2, 3, 100, 10, 11, 12, 13.0])
    model = Regressor("huber", huber_delta=2.5, **ONE_FULL_STEP).fit(X, y)
    weights = 1 / np.maximum(np.abs(y - np.median(y)), 2.5)
    expected = [np.average(y[rows], weights=weights[rows]) for rows in (slice(5), slice(5, 9))]
    assert model.predict([[0], [1]]) == pytest.approx(expected, rel=1e-6)


def test_huber_grows_lightgbms_trees_for_the_same_derivatives():
    X, y = numbers(401, n_values=12)
    model = Regressor("huber", huber_delta=0.4, **AS_LIGHTGBM).fit(X, y)
    raw = np.full(len(y), np.median(y))
    for _ in range(5):
        raw += lightgbm_round(X, np.clip(raw - y, -0.4, 0.4), 0.4 / np.maximum(abs(raw - y), 0.4))
    assert model.predict(X) == pytest.approx(raw, abs=1e-5)


def test_outliers_do_not_move_a_huber_fit_far():
    X, y = numbers(600)
    spoilt = np.where(np.arange(600) % 30 == 0, 500.0, y)
    errors = {
        loss: np.abs(Regressor(loss, max_iter=40).fit(X, spoilt).predict(X) - y).mean()
        for loss in ("huber", "squared_error")
    }
    assert errors["huber"] < 0.3 < 5 < errors["squared_error"]


def test_the_default_huber_delta_follows_the_unit_of_y():
    X, y = numbers()
    small, large = (Regressor("huber", **SMALL).fit(X, y * unit).predict(X) for unit in (1, 1024))
    assert large == pytest.approx(small * 1024)


@pytest.mark.parametrize("power", [1.2, 1.8])
def test_tweedie_with_weights_and_exposure_grows_lightgbms_trees_and_keeps_the_total(power):
    X, y, exposure = claims()
    weights = np.arange(len(y)) % 3 + 1.0
    offset = np.log(exposure)
    model = Regressor("tweedie", tweedie_variance_power=power, **AS_LIGHTGBM)
    model.fit(X, y, weights, offset=offset)

    def slope(constant):
        mean = exposure * np.exp(constant)
        return weights @ ((mean - y) * mean ** (1 - power))

    raw = offset + brentq(slope, -5, 5)
    for _ in range(5):
        mean = np.exp(raw)
        observed_hessian = (power - 1) * y * mean ** (1 - power) + (2 - power) * mean ** (2 - power)
        hessians = (observed_hessian + mean ** (2 - power)) / 2
        raw += lightgbm_round(X, weights * (mean - y) * mean ** (1 - power), weights * hessians)
        raw += np.log((weights @ y) / (weights @ mean))
    assert model.predict(X, offset=offset) == pytest.approx(np.exp(raw), rel=1e-4)


def test_the_tweedie_score_falls_as_half_of_scikit_learns_deviance():
    X, y, _ = claims()
    model = Regressor("tweedie", early_stopping=True, validation_fraction=None, **SMALL).fit(X, y)
    deviances = [mean_tweedie_deviance(y, mean, power=1.5) for mean in model.staged_predict(X)]
    assert np.diff(model.train_score_[1:]) == pytest.approx(-np.diff(deviances) / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"huber_delta": 1.0}, "huber_delta is for loss='huber'"),
        ({"loss": "huber", "huber_delta": 0.0}, "huber_delta"),
        ({"loss": "poisson", "tweedie_variance_power": 1.2}, "is for loss='tweedie'"),
        ({"loss": "tweedie", "tweedie_variance_power": 2.5}, "tweedie_variance_power"),
        ({"loss": "tweedie"}, "(?is)tweedie.*row 3"),
        ({"loss": object()}, "gradients"),
    ],
)
def test_a_loss_that_makes_no_sense_is_named(parameters, message):
    X, y = numbers(50)
    y[3] = -1.0
    with pytest.raises(ValueError, match=message):
        Regressor(**parameters).fit(X, y)


# A loss of the user's own


@pytest.mark.parametrize(
    ("own", "name", "link"),
    [(Squared(), "squared_error", np.array), (Poisson(), "poisson", np.exp)],
)
def test_a_users_regression_loss_predicts_the_raw_scores_of_the_built_in_one(own, name, link):
    X, y, exposure = claims()
    weights = np.arange(len(y)) % 3 + 0.5
    offset = np.log(exposure)
    raw, expected = (
        Regressor(loss, subsample=0.7, **SMALL).fit(X, y, weights, offset=offset).predict(X, offset)
        for loss in (own, name)
    )
    assert link(raw) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_users_cross_entropy_gives_the_probabilities_of_the_log_loss(n_classes):
    X, codes = numbers(n_classes=n_classes + 1)
    y = np.array(["a", "b", "c"])[np.minimum(codes, n_classes - 1)]
    own, expected = (
        Classifier(loss, min_child_weight=0.1, **SMALL).fit(X, y).predict_proba(X)
        for loss in (CrossEntropy(), "log_loss")
    )
    assert own == pytest.approx(expected, abs=1e-5)


def test_a_users_loss_grows_the_trees_that_xgboost_grows_with_it():
    xgboost = pytest.importorskip("xgboost")
    X, y = numbers(400, n_values=12)

    def slope(errors):
        return errors / np.sqrt(1 + errors**2)

    loss = Returning(lambda errors: (slope(errors), (1 + errors**2) ** -1.5))
    shared = {"learning_rate": 0.3, "max_depth": 3, "min_child_weight": 2.0}
    model = Regressor(loss, max_iter=4, min_samples_leaf=1, l2_regularization=1.0, **shared)
    start = brentq(lambda constant: slope(constant - y).sum(), 0, 5)
    rows = xgboost.DMatrix(X, y)
    peer = xgboost.train(
        {**shared, "base_score": start, "tree_method": "exact", "nthread": 1},
        rows,
        4,
        obj=lambda raw, _: loss.gradients(y, raw),
    )
    assert model.fit(X, y).predict(X) == pytest.approx(peer.predict(rows), abs=1e-5)


def test_a_loss_that_overwrites_its_arguments_does_not_harm_the_fit():
    class InPlace:
        def gradients(self, y, raw):
            raw -= y
            y[:] = 1.0
            return raw, y

    X, y = numbers()
    first, second = (Regressor(loss, **SMALL).fit(X, y) for loss in (InPlace(), Squared()))
    assert first.fingerprint_ == second.fingerprint_


def test_a_users_value_scores_the_rounds():
    X, y = numbers()
    model = Regressor(ScoredSquared(), **SMALL).fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])
    expected = [-0.5 * np.mean((p - y[200:]) ** 2) for p in model.staged_predict(X[200:])]
    assert model.validation_score_[1:] == pytest.approx(expected)


def test_a_loss_without_a_value_needs_a_scorer_to_stop_early():
    X, y = numbers()
    with pytest.raises(ValueError, match=r"Squared has no method value\(y, raw\)"):
        Regressor(Squared(), early_stopping=True, **SMALL).fit(X, y)
    model = Regressor(Squared(), scoring="r2", **SMALL).fit(X, y, X_val=X, y_val=y)
    assert model.validation_score_[-1] == pytest.approx(model.score(X, y))


@pytest.mark.parametrize(("kind", "n_classes"), [(Regressor, 0), (Classifier, 2), (Classifier, 3)])
def test_a_model_loads_without_the_class_of_its_loss(kind, n_classes, tmp_path):
    class Unimportable(CrossEntropy if n_classes else Squared):
        pass

    X, y = numbers(n_classes=n_classes)
    model = kind(Unimportable(), **SMALL).fit(X, y)
    model.save(tmp_path / "model.gputree")
    assert b"Unimportable" not in (tmp_path / "model.gputree").read_bytes()
    loaded = gputree.load(tmp_path / "model.gputree")
    method = "predict_proba" if n_classes else "predict"
    assert np.array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    with pytest.raises(ValueError, match=r"set_params\(loss="):
        loaded.fit(X, y)
    loaded.set_params(loss=Unimportable(), warm_start=True, max_iter=8).fit(X, y)
    assert loaded.fingerprint_ == model.set_params(max_iter=8).fit(X, y).fingerprint_


def at_row_7(values, value):
    return np.where(np.arange(len(values)) == 7, value, values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda errors: (at_row_7(errors, np.nan), 1.0), "gradient nan in row 7"),
        (lambda errors: (at_row_7(errors, np.inf), 1.0), "gradient inf in row 7"),
        (lambda errors: (errors, at_row_7(errors**2, np.nan)), "hessian nan in row 7"),
        (lambda errors: (errors, at_row_7(errors**2, -1.0)), "hessian -1.0 in row 7"),
        (lambda errors: (np.sign(errors), 0.0), "hessian of 0 in every row"),
        (lambda errors: (errors[1:], 1.0), r"gradient of shape \(49,\)"),
        (lambda errors: errors, "no pair"),
    ],
)
def test_derivatives_that_make_no_sense_are_named(answer, message):
    with pytest.raises(ValueError, match=rf"Returning\.gradients returned .*{message}"):
        Regressor(Returning(answer), **SMALL).fit(*numbers(50))


# Offsets


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber"])
def test_without_a_link_an_offset_is_subtracted_from_the_target(loss):
    X, y = numbers()
    offset = np.rint(np.random.default_rng(0).normal(0, 30, len(y)))
    y = np.rint(y * 1024) / 1024
    model = Regressor(loss, **SMALL).fit(X, y + offset, offset=offset)
    expected = Regressor(loss, **SMALL).fit(X, y).predict(X)
    assert model.predict(X, offset=0) == pytest.approx(expected, abs=1e-6)
    assert model.predict(X, offset=offset) == pytest.approx(expected + offset, abs=1e-6)


def test_counts_with_an_exposure_are_rates_weighted_by_it():
    X, amounts, exposure = claims()
    counts = np.ceil(amounts)
    model = Regressor("poisson", **SMALL).fit(X, counts, offset=np.log(exposure))
    rates = Regressor("poisson", **SMALL).fit(X, counts / exposure, exposure).predict(X)
    assert model.predict(X, offset=0) == pytest.approx(rates, rel=1e-5)
    assert model.predict(X, offset=np.log(exposure)) == pytest.approx(rates * exposure, rel=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_improves_on_the_raw_scores_of_an_earlier_model(n_classes):
    X, y = numbers(n_classes=n_classes)
    earlier = Classifier(**SMALL).fit(X[:, :1], y)
    offset = earlier.decision_function(X[:, :1])
    model = Classifier(**SMALL).fit(X[:, 1:], y, offset=offset)
    raw = model.decision_function(X[:, 1:], offset=0) + offset
    expected = softmax(np.c_[np.zeros(len(y)), raw] if n_classes == 2 else raw, axis=1)
    assert model.predict_proba(X[:, 1:], offset=offset) == pytest.approx(expected)
    assert list(model.staged_predict_proba(X[:, 1:], offset))[-1] == pytest.approx(expected)
    assert model.score(X[:, 1:], y, offset=offset) == np.mean(expected.argmax(axis=1) == y)
    assert log_loss(y, expected) < log_loss(y, earlier.predict_proba(X[:, :1])) - 0.02


def test_a_row_of_weight_0_takes_its_offset_with_it():
    X, y, exposure = claims()
    kept = np.arange(len(y)) % 4 > 0
    weighted = Regressor("tweedie", **SMALL).fit(X, y, kept * 1.0, offset=np.log(exposure))
    dropped = Regressor("tweedie", **SMALL).fit(X[kept], y[kept], offset=np.log(exposure[kept]))
    assert weighted.fingerprint_ == dropped.fingerprint_


def test_a_validation_set_is_scored_with_its_own_offset():
    X, y, exposure = claims()
    offset = np.log(exposure)
    model = Regressor("poisson", scoring=["loss", "r2"], **SMALL)
    model.fit(X[:300], y[:300], offset=offset[:300], eval_set=[(X, y, None, offset)])
    mean = model.predict(X, offset=offset)
    scores = model.evals_result_["validation_0"]
    assert scores["loss"][-1] == pytest.approx(np.mean(y * np.log(mean) - mean))
    assert scores["r2"][-1] == pytest.approx(1 - np.mean((y - mean) ** 2) / y.var())
    with pytest.raises(ValueError, match="'validation' has none"):
        model.fit(X, y, offset=offset, X_val=X, y_val=y)


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        (np.zeros(49), "49"),
        (np.zeros((50, 2)), r"\(50, 2\)"),
        (at_row_7(np.zeros(50), np.nan), "(?i)row 7"),
        (at_row_7(np.zeros(50), -np.inf), "(?i)row 7"),
        (["high"] * 50, "numeric"),
    ],
)
def test_an_offset_that_makes_no_sense_is_named(offset, message):
    X, y = numbers(50)
    model = Regressor(**SMALL).fit(X, y)
    for call in (lambda: model.fit(X, y, offset=offset), lambda: model.predict(X, offset=offset)):
        with pytest.raises(ValueError, match=message) as error:
            call()
        assert "offset" in str(error.value)


# CUDA


@pytest.mark.parametrize("loss", ["huber", "tweedie", Poisson()], ids=["huber", "tweedie", "own"])
def test_regression_with_an_offset_is_the_same_on_cuda(cuda, loss):
    X, y, exposure = claims(150)
    offset = np.log(exposure)
    on_cpu, on_cuda = (
        Regressor(loss, device=device, **SMALL | {"max_iter": 2}).fit(X, y, offset=offset)
        for device in ("cpu", "cuda")
    )
    assert on_cuda.fingerprint_ == on_cpu.fingerprint_
    assert np.array_equal(on_cuda.predict(X, offset), on_cpu.predict(X, offset))


@pytest.mark.parametrize("loss", ["log_loss", CrossEntropy()], ids=["log_loss", "own"])
def test_several_classes_with_an_offset_are_the_same_on_cuda(cuda, loss):
    X, y = numbers(150, n_classes=3)
    offset = X[:, :3] / 2
    on_cpu, on_cuda = (
        Classifier(loss, device=device, **SMALL | {"max_iter": 2}).fit(X, y, offset=offset)
        for device in ("cpu", "cuda")
    )
    assert on_cuda.fingerprint_ == on_cpu.fingerprint_
    assert np.array_equal(on_cuda.predict_proba(X, offset), on_cpu.predict_proba(X, offset))
