"""Small tables with every kind of column, and comparing an imported model with its source."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import gputree


def frame(n_rows=500, seed=0):
    """Numbers with gaps and zeros, and categories of text and of numbers, in no sorted order."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "colour": pd.Categorical.from_codes(rng.integers(-1, 4, n_rows), list("rgby")),
            "count": rng.integers(-2, 4, n_rows).astype(float),
            "shop": pd.Categorical.from_codes(rng.integers(0, 40, n_rows), range(400, 0, -10)),
            "price": rng.random(n_rows).round(2),
        }
    )
    X.loc[rng.random(n_rows) < 0.15, "size"] = np.nan
    return X


def numbers(X):
    return X[["size", "count", "price"]]


def target(X, n_classes=0):
    """Positive numbers or classes, which depend on every column and on its gaps."""
    noise = np.random.default_rng(1).normal(0, 0.3, len(X))
    y = X["size"].fillna(2) + X["colour"].cat.codes % 3 + (X["count"] == 0) + X["price"] + noise
    y = (y + X["shop"].cat.codes % 2).to_numpy()
    return np.argsort(np.argsort(y)) * n_classes // len(y) if n_classes else np.exp(y / 4)


def with_surprises(X):
    """Other rows, with gaps in every column, and categories in another order."""
    rng = np.random.default_rng(2)
    X = X.mask(rng.random(X.shape) < 0.1)
    for name in X.select_dtypes("category"):
        X[name] = X[name].cat.reorder_categories(X[name].cat.categories[::-1])
    return X


def assert_agree(ours, theirs, X):
    if is_classifier(theirs):
        for own, other in zip(ours.predict_proba(X), theirs.predict_proba(X), strict=True):
            assert_allclose(own, other, rtol=0, atol=1e-6)
        assert_array_equal(np.hstack(ours.classes_), np.hstack(theirs.classes_))
    else:
        assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6, atol=1e-6)


def imported(theirs, X, **options):
    """The imported model, which must agree with its source on ``X``."""
    ours = gputree.import_model(theirs, **options)
    assert_agree(ours, theirs, X)
    return ours
