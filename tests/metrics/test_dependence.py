import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import inspection

import gputree as gt
from gputree.metrics import partial_dependence


@pytest.mark.parametrize("feature", ["income", "arrears", "town", "opened", "wait"])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_it_is_the_mean_prediction_of_the_changed_table(loans, feature, method):
    X, y = loans(400)
    weights = np.random.default_rng(0).integers(-1, 5, len(X))
    if method == "predict":
        model = gt.HistGradientBoostingRegressor("poisson", max_iter=20).fit(X, y)
    else:
        model = gt.RandomForestClassifier(5, random_state=0).fit(X, np.digitize(y, [7, 9]))

    def mean_with(value):
        changed = X.assign(**{feature: pd.Series(value, X.index, X[feature].dtype)})
        return np.average(getattr(model, method)(changed), axis=0, weights=weights)

    found = partial_dependence(model, X, feature, weights)
    values = pd.to_datetime(found.values, utc=True) if feature == "opened" else found.values
    assert len(values) == 3 if feature == "town" else 15 <= len(values) <= 20
    assert pd.Series(values).isin(X[feature]).all()
    np.testing.assert_allclose(found.average, [mean_with(value) for value in values])
    assert np.ptp(found.average, axis=0).max() > 0
    if X[feature].isna().any():
        np.testing.assert_allclose(found.missing, mean_with(None))
    else:
        assert found.missing is None


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, gt.Dataset])
def test_it_agrees_with_scikit_learn_and_leaves_the_table_alone(form):
    X = np.random.default_rng(0).poisson(1, (200, 3)).astype(float)
    y = X[:, 0] * X[:, 1]
    model = gt.RandomForestRegressor(5, random_state=0).fit(X, y)
    expected = inspection.partial_dependence(model, X, [1], method="brute")
    table = form(X, y) if form is gt.Dataset else form(X)
    for _ in range(2):
        found = partial_dependence(model, table, 1)
        assert found.values.tolist() == expected["grid_values"][0].tolist()
        np.testing.assert_allclose(found.average, expected["average"][0])


def test_the_commonest_categories_are_tried():
    X = {"shop": np.repeat(list("abcd"), [5, 30, 10, 20])}
    model = gt.DecisionTreeRegressor().fit(X, np.repeat([1, 2, 3, 4], [5, 30, 10, 20]))
    found = partial_dependence(model, X, "shop", n_points=2)
    assert dict(zip(found.values, found.average.round(9), strict=True)) == {"b": 2, "d": 4}


def test_bad_input(loans):
    X, y = loans(50)
    model = gt.DecisionTreeRegressor().fit(X, y)
    for given, message in [
        ((X, "wage"), "'wage', which is no column"),
        ((X[:0], "town"), "no rows"),
        ((X[["town"]], "town"), "lacks columns"),
        ((X, "town", [1, 2]), "inconsistent"),
        ((X, "town", np.r_[1, -np.ones(49)]), "positive total"),
    ]:
        with pytest.raises(ValueError, match=message):
            partial_dependence(model, *given)
    with pytest.raises(ValueError, match="n_points"):
        partial_dependence(model, X, 0, n_points=0)
