"""Cox's model beside XGBoost's: concordance on ``flchain``."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit

import gputree
from bench import tables
from bench.output import DataOption, Grid, MarkdownOption, ThreadsOption, conclude
from gputree.metrics import concordance

_N_SPLITS = 10
_MAX_SHORTFALL = 0.01
_OUR_TREES = {"learning_rate": 0.1, "max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}


def main(
    data: DataOption = None, threads: ThreadsOption = 2, markdown: MarkdownOption = None
) -> None:
    """Concordance on flchain, beside XGBoost."""
    from xgboost import XGBRegressor

    frame = tables.read_real("flchain", data)
    y = np.column_stack([frame.pop("futime"), frame.pop("death")])
    X = pd.get_dummies(frame).to_numpy(float)
    signed = (y[:, 0] + 1) * (2 * y[:, 1] - 1)  # XGBoost takes a censored time as a negative one.
    cox = {"objective": "survival:cox", "n_jobs": threads}
    contestants: dict[str, tuple[Any, np.ndarray]] = {
        "gputree": (gputree.HistGradientBoostingSurvival(n_jobs=threads, device="cpu"), y),
        "XGBoost": (XGBRegressor(**cox), signed),
        "XGBoost, 31 leaves at a rate of 0.1": (XGBRegressor(**cox, **_OUR_TREES), signed),
    }
    splits = list(ShuffleSplit(_N_SPLITS, test_size=0.25, random_state=0).split(X))
    scores = {
        name: np.array(
            [
                concordance(y[test], model.fit(X[train], own[train]).predict(X[test]))
                for train, test in splits
            ]
        )
        for name, (model, own) in contestants.items()
    }
    rows = [[name, f"{own.mean():.4f}", f"{own.std(ddof=1):.4f}"] for name, own in scores.items()]
    note = f"{_N_SPLITS} splits that each hold out a quarter. Other settings are the defaults."
    grid = Grid("Concordance on flchain", ["library", "mean", "deviation"], rows, [note])
    best = max(own.mean() for own in scores.values())
    conclude([grid], markdown, scores["gputree"].mean() >= best - _MAX_SHORTFALL)
