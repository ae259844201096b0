"""Small tables, and the twelve estimators in quick forms."""

import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import is_classifier

import gputree

KINDS = ["DecisionTree", "RandomForest", "ExtraTrees", "Bagging", "AdaBoost"]
KINDS += ["HistGradientBoosting"]
NAMES = [kind + task for kind in KINDS for task in ("Classifier", "Regressor")]


def quick(name, **parameters):
    """A seeded estimator of few trees."""
    model = getattr(gputree, name)(random_state=0)
    few = {key: 3 for key in ("n_estimators", "max_iter") if key in model.get_params()}
    return model.set_params(**{**few, **parameters})


def numbers(n_rows=300, n_classes=0, seed=0, n_values=None):
    """Five columns of which the last is noise, and a noisy target: positive numbers, or classes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    if n_values:
        X = np.floor(rng.random(X.shape) * n_values) * 4 / n_values - 2
        X = X.astype(np.float32).astype(np.float64)  # as scikit-learn's trees read them
    signal = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + rng.normal(0, 0.5, n_rows)
    if not n_classes:
        return X, np.exp(signal / 3)
    return X, np.argsort(np.argsort(signal)) * n_classes // n_rows


def outputs(n_rows, n_classes, n_outputs, **options):
    """As ``numbers``, with further targets that each follow other columns."""
    X, y = numbers(n_rows, n_classes, **options)
    noise = np.random.default_rng(7).normal(0, 0.5, (n_outputs, n_rows))
    signals = [X[:, j] - X[:, 0] / 2 + noise[j] for j in range(1, n_outputs)]
    if n_classes:
        others = [np.argsort(np.argsort(signal)) * n_classes // n_rows for signal in signals]
    else:
        others = [np.exp(signal / 3) for signal in signals]
    return X, np.column_stack([y, *others]) if others else y


def numbers_for(model, n_rows=300, n_classes=3, **options):
    return numbers(n_rows, n_classes if is_classifier(model) else 0, **options)


def untidy(n_rows, n_classes=0, seed=0):
    """As ``numbers``, with missing values, ties, and categories in columns 1 (5) and 3 (12)."""
    X, y = numbers(n_rows, n_classes, seed)
    rng = np.random.default_rng(seed + 1)
    X[:, 1] = np.clip(np.rint(X[:, 1]), -2, 2) * 3 % 5
    X[:, 2] = X[:, 2].round(1)
    X[:, 3] = np.floor(X[:, 3] * 4) % 12
    X[:, :4][rng.random((n_rows, 4)) < 0.08] = np.nan
    return X, y


def real_table(name, target):
    if "GPUTREE_DATA" not in os.environ:
        pytest.skip("GPUTREE_DATA does not name the folder of the real tables")
    from pyarrow import parquet

    table = parquet.read_table(Path(os.environ["GPUTREE_DATA"], "data", f"{name}.parquet"))
    return table.drop_columns(target), table[target].to_numpy()
