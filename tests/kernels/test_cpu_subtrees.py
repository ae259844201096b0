"""The subtree kernel has several searches, and each must find the splits of the level kernels."""

import numpy as np
import pytest

from tests.samples import quick


def table(rng, n_classes):
    """Few values, so that scores tie. A third of the columns have missing values."""
    X = rng.integers(0, rng.choice([2, 4, 30, 200], 9), (500, 9)).astype(float)
    signal = X @ (rng.normal(size=9) / X.std(0)) + rng.normal(0, 3, 500)
    X[:, ::3][rng.random((500, 3)) < [0.02, 0.3, 0.9]] = np.nan
    ranks = np.argsort(np.argsort(signal))
    return X, ranks * (n_classes or 20) // 500


@pytest.mark.parametrize("max_features", range(1, 9))
@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_samples_leaf": 2},
        {"min_weight_fraction_leaf": 0.003},
        {"categorical_features": [0, 1]},
    ],
    ids=str,
)
def test_subtrees_equal_levels(subtrees_from, max_features, n_classes, options):
    rng = np.random.default_rng(max_features)
    X, y = table(rng, n_classes)
    weights = rng.integers(0, 4, len(y)) if max_features % 2 else None
    name = "RandomForestClassifier" if n_classes else "RandomForestRegressor"
    forest = quick(name, device="cpu", max_features=max_features, **options)
    by_subtrees = forest.fit(X, y, weights).fingerprint_
    subtrees_from(0)
    assert forest.fit(X, y, weights).fingerprint_ == by_subtrees
