"""A numeric category that has changed its type is the same category, or is refused."""

import numpy as np
import pandas as pd
import pytest

from gputree import DecisionTreeRegressor

CODES = np.arange(100) % 5


def fitted(categories, dtype):
    X = pd.DataFrame({"id": np.array(categories, dtype)[CODES], "x": 0.5})
    return X, DecisionTreeRegressor(categorical_features=["id"]).fit(X, CODES)


@pytest.mark.parametrize(
    ("categories", "trained", "given"),
    [
        ([0.1, 0.5, 1, 2, 3], "f8", "f4"),
        ([0.1, 0.5, 1, 2, 3], "f4", "f8"),
        (2**60 + np.arange(5), "i8", "f8"),
        (2**30 + np.arange(5), "i8", "f4"),
    ],
)
def test_rounded_categories_are_refused(categories, trained, given):
    X, model = fitted(categories, trained)
    np.testing.assert_array_equal(model.predict(X), CODES)
    rounded = X.assign(id=np.array(categories, given)[CODES])
    for rows in (rounded, rounded.astype(given).to_numpy(), rounded[:1]):
        with pytest.raises(ValueError, match="One of them has been rounded"):
            model.predict(pd.DataFrame(rows, columns=X.columns))


def test_one_row_is_refused_as_a_table_is():
    _, model = fitted([0.1, 0.5, 1, 2, 3], "f4")
    with pytest.raises(ValueError, match=r"'id' holds 0\.1, where training had"):
        model.predict({"id": 0.1, "x": 0.5})


@pytest.mark.parametrize(
    ("categories", "trained", "given"),
    [([0.25, 0.5, 1, 2, 3], "f8", "f4"), (2**30 + np.arange(5), "i8", "f8")],
)
def test_a_type_that_holds_them_exactly_gives_the_same_result(categories, trained, given):
    X, model = fitted(categories, trained)
    np.testing.assert_array_equal(model.predict(X.astype({"id": given})), CODES)


def test_an_id_beside_a_known_one_is_unseen():
    X, model = fitted(2**30 + 256 * np.arange(5), "i8")
    unseen, missing = X[:2].assign(id=2**30 + 1), X[:2].assign(id=np.nan)
    np.testing.assert_array_equal(model.predict(unseen), model.predict(missing))
