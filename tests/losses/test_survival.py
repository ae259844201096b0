"""Cox's loss and concordance, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from gputree import Dataset, HistGradientBoostingRegressor
from gputree import HistGradientBoostingSurvival as Survival
from gputree.data.labels.record import Labels
from gputree.kernels import devices
from gputree.losses._survival import survival_codes
from gputree.losses.cox import RiskSets
from gputree.metrics import concordance

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(4, size=(301, 3)).astype(float)
TIME = (RANDOM.exponential(size=301) * 20 / 2 ** X[:, 0]).round()  # with many ties, and zeros
EVENT = RANDOM.random(301) < 0.7
Y = np.column_stack([TIME, EVENT])
WEIGHTS = RANDOM.integers(3, size=301).astype(float)


def breslow(scores, weights, rows=...):
    """The negative log partial likelihood."""
    time, event, scores, weights = TIME[rows], EVENT[rows], scores[rows], weights[rows]
    return sum(
        weights[i] * (logsumexp(scores[at_risk], b=weights[at_risk]) - scores[i])
        for i in np.flatnonzero(event & (weights > 0))
        for at_risk in [time >= time[i]]
    )


@pytest.mark.parametrize("spread", [0, 3])  # Under the second, late hazards are below 1e-60.
def test_the_gradient_is_the_slope_of_the_partial_likelihood_on_both_back_ends(cuda, spread):
    scores = np.random.default_rng(1).normal(size=301) - spread * TIME
    results = []
    for backend in (devices.cpu(1), devices.cuda(0)):
        with backend.current():
            risk_sets = RiskSets(backend, Labels(survival_codes(Y, "y"), WEIGHTS))
            own, hessians, pulls = map(backend.upload, (scores, np.zeros(301), np.zeros(301)))
            risk_sets.derive(own, hessians, pulls)
            results.append(
                [*backend.read(hessians), risk_sets.mean_loss(own), *backend.read(pulls)]
            )
    assert_array_equal(*results)
    for row in [*range(10), *np.argsort(TIME)[-5:]]:
        step = 1e-5 * (np.arange(301) == row)
        fall = breslow(scores - step, WEIGHTS) - breslow(scores + step, WEIGHTS)
        assert results[0][302 + row] * WEIGHTS[row] == pytest.approx(fall / 2e-5, abs=1e-5)


def test_the_ratio_of_risks_reaches_the_maximum_likelihood():
    treated = X[:, :1] > 1
    model = Survival(max_iter=60, learning_rate=0.5).fit(treated, Y, WEIGHTS)
    best = minimize_scalar(lambda beta: breslow(beta * treated[:, 0], WEIGHTS)).x
    low, high = model.predict([[False], [True]])
    assert np.log(high / low) == pytest.approx(best, abs=1e-4)


def test_a_weight_of_two_is_the_row_twice():
    model = Survival(max_iter=5, max_depth=2, min_samples_leaf=1)
    rows = np.repeat(np.arange(301), WEIGHTS.astype(int))
    assert_allclose(
        model.fit(X, Y, WEIGHTS).predict(X), model.fit(X[rows], Y[rows]).predict(X), 1e-6
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_concordance_counts_the_pairs(weights):
    risk = X[:, 0] + X[:, 1] / 2
    outlasts = (TIME[:, None] < TIME) | ((TIME[:, None] == TIME) & ~EVENT)
    pairs = EVENT[:, None] * outlasts * (1 if weights is None else np.outer(weights, weights))
    expected = np.average(0.5 + 0.5 * np.sign(risk[:, None] - risk), weights=pairs)
    assert concordance(Y, risk, weights) == pytest.approx(expected, rel=1e-12)


def test_held_out_rows_are_in_no_risk_set_of_training():
    seen = []

    frame = pd.DataFrame(X)

    def note_rows(model, X, y):
        assert_array_equal(y, Y[X.index])
        seen.append(X.index)
        return 0.0

    model = Survival(max_iter=4, early_stopping=True, validation_fraction=0.3)
    model.set_params(scoring=["loss", "concordance", note_rows]).fit(frame, Y)
    trained, held = seen[:2]
    alone = Survival(max_iter=4).fit(frame.loc[trained], Y[trained])
    assert_array_equal(model.predict(frame), alone.predict(frame))
    scores = model.evals_result_["validation"]
    expected = breslow(np.log(model.predict(frame)), np.ones(301), held) / len(held)
    assert scores["loss"][-1] == pytest.approx(-expected)
    assert scores["concordance"][-1] == pytest.approx(model.score(frame.loc[held], Y[held]))


def test_y_may_be_a_frame_of_durations_or_be_in_a_dataset():
    expected = Survival(max_iter=3).fit(X, Y)
    y = pd.DataFrame({"time": pd.to_timedelta(TIME, "D"), "event": EVENT})
    model = Survival(max_iter=3).fit(X, y, eval_set=[(X, y)])
    assert model.fingerprint_ == expected.fingerprint_
    assert model.score(X, y) == expected.score(X, Y) > 0.7
    dataset = Dataset(X, Y)
    assert Survival(max_iter=3).fit(dataset).fingerprint_ == expected.fingerprint_
    assert HistGradientBoostingRegressor(max_iter=1).fit(dataset).n_outputs_ == 2


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, TIME, "survival needs two columns"),
        ({}, Y[:, ::-1], "The time goes in the first column"),
        ({}, Y - [1, 0], "the negative time -1 in row"),
        ({}, Y * [np.nan, 1], "contains NaN"),
        ({}, [[time, "died"] for time in TIME], "The event in y must be numeric"),
        ({}, Y * [1, 0], "No row that is trained on has an event"),
        ({"scoring": "r2"}, Y, "'r2' cannot judge a HistGradientBoostingSurvival"),
    ],
)
def test_nonsense_is_named(settings, y, message):
    with pytest.raises(ValueError, match=message):
        Survival(max_iter=1, **settings).fit(X, y)


@pytest.mark.parametrize("scoring", ["loss", "concordance"])
def test_a_validation_set_with_no_event_stops_nothing(scoring):
    with pytest.warns(UserWarning, match="has no event"):
        model = Survival(max_iter=12, scoring=scoring).fit(X, Y, X_val=X, y_val=Y * [1, 0])
    assert model.n_iter_ == 12
