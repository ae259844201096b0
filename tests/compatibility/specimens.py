"""One small model of each kind, and the committed files that hold them in format version 1.

``python -m tests.compatibility.specimens`` writes the files that are missing. A file that has been
released must never change, so delete one only while its format is unreleased.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import gputree
from tests.robustness.zoo import CLASSIFIERS, ESTIMATORS, small, without

FOLDER = Path(__file__).with_name("version_1")


def table(n_rows):
    """Numbers with gaps, text with gaps, and a column of codes. No random generator is involved."""
    i = np.arange(n_rows)
    return pd.DataFrame(
        {
            "size": np.where(i % 11 == 3, np.nan, i * 7 % 13 / 4),
            "colour": np.array(["red", "grün", "blue", None, "青"], object)[i % 5],
            "floor": pd.Categorical(i * i % 7),
        }
    )


def unfitted():
    released = without(ESTIMATORS, "Auto", "QuantileForest")
    models = {kind.__name__: small(kind, max_depth=3, min_samples_leaf=2) for kind in released}
    tree = gputree.DecisionTreeClassifier(max_depth=2, criterion="entropy")
    models["two-classes"] = gputree.BaggingClassifier(tree, 2, voting="hard", random_state=0)
    models["out-of-bag"] = gputree.RandomForestClassifier(
        24, max_depth=1, oob_score=True, class_weight="balanced", random_state=0
    )
    models["early-stopping"] = gputree.HistGradientBoostingRegressor(
        "poisson",
        max_iter=2,
        min_samples_leaf=5,
        early_stopping=True,
        random_state=np.random.RandomState(0),
    )
    models["multiway"] = gputree.DecisionTreeClassifier(
        max_depth=2, categorical_split="multiway", numeric_branches=3
    )
    return models


def fit(name, model):
    X, i = table(60), np.arange(60)
    y = (X["size"].fillna(0).to_numpy() + i % 5 + i % 2).astype(np.int64) // 2 % 3
    if name == "two-classes":
        y = y == 1
    elif type(model) in CLASSIFIERS:
        y = np.array(["low", "mid", "high"])[y]
    return model.fit(X, y, i % 4)


def answers(model):
    X = table(72)[60:]
    numbers = getattr(model, "predict_proba", model.predict)(X)
    return {
        "fingerprint": model.fingerprint_,
        "predict": model.predict(X).tolist(),
        "numbers": numbers.tolist(),
    }


def main():
    FOLDER.mkdir(exist_ok=True)
    for name, model in unfitted().items():
        if not (path := FOLDER / f"{name}.gputree").exists():
            fit(name, model).save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model)) + "\n")
            print("Wrote", path.name)


if __name__ == "__main__":
    main()
