import numpy as np
import pytest

from gputree import HistGradientBoostingRegressor


def test_a_booster_states_its_validation_loss_or_score():
    X = np.arange(100.0)[:, None]
    y = 1000 * X[:, 0]
    model = HistGradientBoostingRegressor(max_iter=3).fit(X, y, eval_set=[(X, y)])
    half_squared_error = 0.5 * np.mean((model.predict(X) - y) ** 2)
    loss = float(model.describe().facts["Validation loss"])
    assert loss == pytest.approx(half_squared_error, rel=1e-3)
    model.set_params(scoring="r2").fit(X, y, eval_set=[(X, y)])
    score = float(model.describe().facts["Validation score"])
    assert score == pytest.approx(model.score(X, y), rel=1e-3)


def test_the_validation_loss_is_that_of_the_rounds_that_were_kept():
    X = np.arange(100.0)[:, None]
    y = X[:, 0]
    flatter = 0.5 * (y + y.mean())
    model = HistGradientBoostingRegressor(max_iter=30, keep_best=True)
    model.fit(X, y, eval_set=[(X, flatter)])
    assert model.n_iter_ < len(model.validation_score_) - 1
    loss = float(model.describe().facts["Validation loss"])
    assert loss == pytest.approx(0.5 * np.mean((model.predict(X) - flatter) ** 2), rel=1e-3)
