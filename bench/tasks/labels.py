"""Several labels beside XGBoost on ``emotions``, and probabilities beside LightGBM on ``pol``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import xlog1py, xlogy
from sklearn.metrics import hamming_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

import gputree
from bench import tables
from bench.output import DataOption, Grid, MarkdownOption, ThreadsOption, conclude

_N_LABELS = 6
_N_SPLITS = 10
_N_SOFT_SPLITS = 3
_MAX_EXCESS = 0.01


def _cross_entropy(y: np.ndarray, p: np.ndarray) -> float:
    return -float(np.mean(xlogy(y, p) + xlog1py(1 - y, -p.astype(np.float64))))


def _several_labels(data: Path | None, threads: int) -> tuple[Grid, bool]:
    from xgboost import XGBClassifier

    table = tables.read_real("emotions", data).to_numpy(float)
    X, y = table[:, _N_LABELS:], table[:, :_N_LABELS].astype(int)
    options: dict[str, Any] = {"n_jobs": threads, "device": "cpu", "random_state": 0}
    models = {
        "HistGradientBoostingClassifier": gputree.HistGradientBoostingClassifier(**options),
        "AutoBoostingClassifier": gputree.AutoBoostingClassifier(**options),
        "XGBoost": XGBClassifier(**options),
    }

    def losses(model: Any, seed: int) -> list[float]:
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
        p = model.fit(X_train, y_train).predict_proba(X_test)
        return [_cross_entropy(y_test, p), hamming_loss(y_test, p > 0.5), roc_auc_score(y_test, p)]

    means = np.array(
        [np.mean([losses(model, k) for k in range(_N_SPLITS)], 0) for model in models.values()]
    )
    rows = [[name, *(f"{x:.4f}" for x in own)] for name, own in zip(models, means, strict=True)]
    note = f"Means of {_N_SPLITS} splits that each hold out a quarter, at the defaults."
    header = ["model", "log loss", "Hamming loss", "macro AUC"]
    excesses = (means[:-1] / means[-1] - 1) * [1, 1, -1]
    return Grid("Six labels on emotions", header, rows, [note]), excesses.max() <= _MAX_EXCESS


def _probabilities(data: Path | None, threads: int) -> tuple[Grid, bool]:
    from lightgbm import LGBMRegressor

    models: dict[str, Any] = {
        "gputree": gputree.HistGradientBoostingRegressor(
            "cross_entropy", n_jobs=threads, device="cpu", random_state=0
        ),
        "LightGBM": LGBMRegressor(objective="cross_entropy", n_jobs=threads, verbose=-1),
    }
    table = tables.real("pol", data)
    table = replace(table, y=minmax_scale(table.y).clip(0, 1))
    splits = [tables.quartered(table, seed) for seed in range(_N_SOFT_SPLITS)]
    ours, theirs = means = [
        np.mean(
            [
                _cross_entropy(test.y, model.fit(train.X, train.y).predict(test.X))
                for train, test in splits
            ]
        )
        for model in models.values()
    ]
    rows = [[name, f"{loss:.5f}"] for name, loss in zip(models, means, strict=True)]
    note = f"Its target is scaled to run from 0 to 1. Means of {_N_SOFT_SPLITS} splits, as above."
    grid = Grid("Probabilities on pol", ["library", "cross-entropy"], rows, [note])
    return grid, bool(ours <= theirs * (1 + _MAX_EXCESS))


def main(
    data: DataOption = None, threads: ThreadsOption = 2, markdown: MarkdownOption = None
) -> None:
    """Several labels beside XGBoost, and probabilities beside LightGBM."""
    results = _several_labels(data, threads), _probabilities(data, threads)
    conclude([grid for grid, _ in results], markdown, all(passed for _, passed in results))
