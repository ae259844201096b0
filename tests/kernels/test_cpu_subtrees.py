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
    assert_equals_levels(subtrees_from, name, X, y, weights, max_features=max_features, **options)


def assert_equals_levels(subtrees_from, name, X, y, weights=None, **options):
    forest = quick(name, device="cpu", **options)
    by_subtrees = forest.fit(X, y, weights).fingerprint_
    subtrees_from(0)
    assert forest.fit(X, y, weights).fingerprint_ == by_subtrees


# Sums of such targets do not fit beside a large node's weight, and so lose their lowest bits.
TARGETS = {
    "real numbers": lambda rng, y: y + rng.normal(size=len(y)),
    "two numbers that nearly agree": lambda rng, y: np.where(y % 2, 0.3, 0.1 + 0.2) + (y == 0),
    "an outlier": lambda rng, y: np.r_[1e12, rng.normal(y[1:])],
    "tenths": lambda rng, y: y % 3 / 10,
}


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize(
    "options",
    [{}, {"bootstrap": False, "min_samples_leaf": 3}, {"categorical_features": [2, 3]}],
    ids=str,
)
def test_rounding_never_changes_a_regression_split(subtrees_from, targets, options):
    rng = np.random.default_rng(0)
    X, y = table(rng, 0)
    X = np.hstack([X, X[:, :4], -X[:, 4:]])  # Every cut ties with one on another feature.
    y = TARGETS[targets](rng, y)
    assert_equals_levels(subtrees_from, "RandomForestRegressor", X, y, **options)


@pytest.mark.parametrize("n_classes", [0, 2, 30, 120])
@pytest.mark.parametrize("heaviest", [1, 1000, 200_000])
def test_any_number_of_classes_and_size_of_weights(subtrees_from, n_classes, heaviest):
    rng = np.random.default_rng(n_classes)
    X, y = (
        np.concatenate(parts)
        for parts in zip(*[table(rng, n_classes) for _ in range(3)], strict=True)
    )
    weights = rng.integers(1, heaviest + 1, len(y))
    name = "RandomForestClassifier" if n_classes else "RandomForestRegressor"
    assert_equals_levels(subtrees_from, name, X, y, weights)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("most", [None, 16])
def test_columns_of_many_bins_and_many_categories(subtrees_from, n_classes, most):
    rng = np.random.default_rng(n_classes)
    X = rng.integers(0, [5, 17, 40, 300, 450, 12], (900, 6)).astype(float)
    effects = rng.normal(size=450)[X.astype(int)].sum(1) + rng.normal(size=900)
    y = np.argsort(np.argsort(effects)) * (n_classes or 5) // 900
    X[rng.random(X.shape) < 0.05] = np.nan
    name = "RandomForestClassifier" if n_classes else "RandomForestRegressor"
    options = {"categorical_features": range(4), "max_exhaustive_categories": most}
    assert_equals_levels(subtrees_from, name, X, y, max_bins=500, max_features=4, **options)
