"""Tables on which a model at its defaults must not overfit or blow up."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import accuracy_score, log_loss, r2_score, roc_auc_score

import gputree
from tests.samples import quick, real_table

TEST_ROWS = 5000


def mean_score(name, make, n_rows, metric, **options):
    """Over three seeds, on fresh rows. ``make`` adds columns to u and v, and returns the target."""
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(n_rows + max(n_rows, TEST_ROWS), 2)), columns=["u", "v"])
        y = np.asarray(make(X, rng))
        model = getattr(gputree, name)(random_state=seed, **options).fit(X[:n_rows], y[:n_rows])
        if metric in (log_loss, roc_auc_score):
            scores.append(metric(y[n_rows:], model.predict_proba(X[n_rows:])[:, 1]))
        else:
            scores.append(metric(y[n_rows:], model.predict(X[n_rows:])))
    return np.mean(scores)


def with_ids(X, rng):
    X["id"] = [f"row {i}" for i in rng.permutation(len(X))]
    return X.u + X.v + 0.4 * rng.normal(size=len(X)) > 0


def noisy_categories(X, rng):
    for name in "abc":
        X[name] = np.char.add("c", rng.integers(200, size=len(X)).astype(str))
    return X.u + 0.6 * X.v


@pytest.mark.parametrize(
    ("kind", "least"),
    [("DecisionTree", 0.78), ("RandomForest", 0.86), ("HistGradientBoosting", 0.86)],
)
@pytest.mark.filterwarnings("ignore:.*training never saw")
def test_a_column_of_ids_does_no_harm(kind, least):
    assert mean_score(f"{kind}Classifier", with_ids, 250, accuracy_score) >= least


def test_noisy_categories_do_not_ruin_a_booster():
    def make(X, rng):
        return rng.random(len(X)) < expit(noisy_categories(X, rng))

    name = "HistGradientBoostingClassifier"
    assert mean_score(name, make, 2000, log_loss) <= 0.70
    assert mean_score(name, make, 2000, log_loss, max_exhaustive_categories=None) > 1


def test_noisy_categories_do_not_ruin_a_forest():
    def make(X, rng):
        return noisy_categories(X, rng) + rng.normal(size=len(X))

    assert mean_score("RandomForestRegressor", make, 2000, r2_score) >= 0.48


@pytest.mark.parametrize("kind", ["RandomForest", "HistGradientBoosting"])
def test_many_categories_keep_their_real_effects(kind):
    def make(X, rng):
        codes = rng.integers(200, size=len(X))
        X["town"] = np.char.add("c", codes.astype(str))
        return rng.normal(size=200)[codes] + 0.5 * X.u + 0.5 * rng.normal(size=len(X))

    assert mean_score(f"{kind}Regressor", make, 4000, r2_score) > 0.76


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "loss", [{"loss": "absolute_error"}, {"loss": "quantile", "quantile": 0.3}]
)
def test_quantile_losses_learn_from_tied_residuals(loss, sign):
    X = np.arange(100)[:, None]
    y = sign * 10 * (X[:, 0] >= 70)
    model = gputree.HistGradientBoostingRegressor(**loss).fit(X, y)
    assert np.abs(model.predict(X) - y).mean() < 0.1


def test_rare_events_are_ranked():
    def make(X, rng):
        return rng.random(len(X)) < expit(1.4 * X.u + X.v - 8)

    assert mean_score("HistGradientBoostingClassifier", make, 20_000, roc_auc_score) >= 0.76


def test_skewed_weights_do_better_than_a_constant():
    table, labels = real_table("atlas_higgs", "Label")
    frame = table.to_pandas()
    X, y, w = frame.filter(regex="^(DER|PRI)_"), labels == "s", frame["Weight"]
    model = gputree.HistGradientBoostingClassifier(random_state=0).fit(X[::2], y[::2], w[::2])
    constant = np.full(len(y[1::2]), np.average(y[::2], weights=w[::2]))
    predicted = model.predict_proba(X[1::2])[:, 1]
    ours, plain = (log_loss(y[1::2], p, sample_weight=w[1::2]) for p in (predicted, constant))
    assert ours < plain


def test_many_classes_survive_a_high_learning_rate():
    rng = np.random.default_rng(0)
    y = rng.integers(30, size=4000)
    X = rng.normal(size=(30, 4))[y] * 2 + rng.normal(size=(4000, 4))
    model = gputree.HistGradientBoostingClassifier(learning_rate=0.8, max_iter=20)
    assert log_loss(y[3000:], model.fit(X[:3000], y[:3000]).predict_proba(X[3000:])) < np.log(30)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_early_stopping_does_not_depend_on_the_unit_of_y(loss):
    X = np.random.default_rng(0).normal(size=(12_000, 2))
    y = X[:, 0] + np.sin(2 * X[:, 1])
    model = gputree.HistGradientBoostingRegressor(loss, max_iter=40, random_state=0)
    assert_allclose(model.fit(X, y / 2**20).predict(X) * 2**20, model.fit(X, y).predict(X))


@pytest.mark.parametrize("kind", ["DecisionTree", "RandomForest", "HistGradientBoosting"])
def test_unseen_grades_follow_their_neighbours(kind):
    def grades(codes):
        return pd.DataFrame({"grade": pd.Categorical.from_codes(codes, list("JIHGFEDCBA"), True)})

    met = np.repeat([1, 2, 4, 5, 6, 8], [30, 30, 30, 60, 60, 60])
    model = quick(f"{kind}Classifier").fit(grades(met), met >= 5)
    if "Boosting" in kind:
        model.set_params(max_iter=30).fit(grades(met), met >= 5)
    assert model.predict(grades(range(10))).tolist() == [False] * 5 + [True] * 5
