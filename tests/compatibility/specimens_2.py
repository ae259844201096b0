"""Small models and datasets, and the committed files that hold them in format version 2.

They use what that version added. The files were written by running this module as a script under
the second release, and must never change.
"""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import gputree
from gputree import metrics
from gputree.data.files import ReadOptions

FOLDER = Path(__file__).with_name("version_2")
READING = ["--decimal", ",", "--date-format", "%d/%m/%Y", "--missing", "-999", "--literal", "NA"]


def table(n_rows):
    """A column of each type. No random generator is involved."""
    i = np.arange(n_rows)
    hours = pd.to_timedelta(i * 5 % 24, "h")
    return pd.DataFrame(
        {
            "size": np.where(i % 11 == 3, -999, i * 7 % 13 / 4),
            "colour": np.array(["red", "grün", "blue", None, "青"], object)[i % 5],
            "grade": pd.Categorical.from_codes(i * i % 3, ["low", "mid", "high"], ordered=True),
            "shop": [f"shop {k}" for k in i * 3 % 40],
            "day": pd.Timestamp("2013-05-01") + pd.to_timedelta(i * 3 % 17, "D"),
            "opened": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + hours,
            "wait": pd.to_timedelta(i * 2 % 7, "m"),
            "blank": np.nan,
        }
    )


def counts(n_rows):
    """A target that depends on every column of the table."""
    i = np.arange(n_rows)
    terms = [i * 7 % 13 > 6, i % 5 == 1, i * i % 3, i * 3 % 40 % 3 == 0, i * 3 % 17 > 8]
    return np.sum([*terms, i * 5 % 24 > 11, i * 2 % 7 > 3], axis=0)


def offset(n_rows):
    return np.log(1 + np.arange(n_rows) % 4)


def fitted():
    X, y = table(160), counts(160)
    labels = np.array(["low", "mid", "high"])[y // 2 % 3]
    shared = {"missing_values": -999, "random_state": 0}
    booster = gputree.HistGradientBoostingRegressor
    small = {"max_iter": 6, "max_leaf_nodes": 6, "min_samples_leaf": 5, "learning_rate": 0.5}
    return {
        "auto-classifier": gputree.AutoBoostingClassifier(max_iter=2, **shared).fit(X, labels),
        "auto-regressor": gputree.AutoBoostingRegressor(max_iter=2, **shared).fit(X, y),
        "offset": booster("poisson", **small, **shared).fit(X, y, offset=offset(160)),
        "monotonic": booster(monotonic_cst={"size": 1}, **small, **shared).fit(X, y),
        "forest": gputree.RandomForestClassifier(3, max_depth=4, **shared).fit(X, labels),
        "two-outputs": gputree.DecisionTreeRegressor(max_depth=4, **shared).fit(X, np.c_[y, y % 2]),
        "weighted": booster(**small, **shared).fit(X, y, 1 + y),
        "bagging": gputree.BaggingClassifier(gputree.ID3Classifier(max_depth=1), 2, **shared).fit(
            X[["size", "colour"]], labels
        ),
        "c45": gputree.C45Classifier(max_depth=3, **shared).fit(X.drop(columns="shop"), labels),
    }


def answers(name, model):
    X = table(176)[160:]
    given = {"offset": offset(len(X))} if name == "offset" else {}
    numbers = getattr(model, "predict_proba", model.predict)(X, **given)
    return {
        "fingerprint": model.fingerprint_,
        "predict": model.predict(X, **given).tolist(),
        "numbers": numbers.tolist(),
    }


def sales():
    """A file that needs all of `READING`."""
    lines = ["price;day;country;year;sold"]
    for i in range(60):
        price, day, country = 950 + i * 7 % 13 * 1050, 1 + i * 5 % 12, ["NA", "ZA", "", "BW"][i % 4]
        sold = (price > 7000) + (day > 6) + (country == "NA") + (i % 3 == 0)
        written = "-999" if i % 11 == 3 else f"{price:,}".replace(",", ".")
        lines.append(f"{written};{day:02}/03/2024;{country};{2020 + i % 3};{'ABCDE'[sold]}")
    return "\n".join(lines) + "\n"


def days():
    dates = pd.date_range("2013-05-01", periods=3)
    return pd.DataFrame({"day": pd.Categorical(dates)})


def write_days():
    tree = gputree.DecisionTreeRegressor().fit(days(), range(3))
    tree.save(FOLDER / "days.gputree")
    (FOLDER / "days.pickle").write_bytes(pickle.dumps(tree))


def parts():
    """What a user can reach and pickle, besides estimators and datasets."""
    X, y = table(160).drop(columns="shop"), counts(160)
    forest = gputree.RandomForestClassifier(3, max_depth=3, random_state=0).fit(X, y > 3)
    booster = gputree.HistGradientBoostingRegressor(max_iter=3, early_stopping=True, random_state=0)
    booster.fit(X, y)
    tree = gputree.DecisionTreeRegressor(max_depth=2).fit(X, y)
    assert tree.tree_.depth.any()  # A pickle holds the arrays that ``tree_`` has worked out.
    score = forest.predict_proba(X)[:, 1]
    halves = (y[:80] > 3, score[:80]), (y[80:] > 3, score[80:])
    scan = metrics.cut_scan(y > 3, score)
    return {
        "estimators_": forest.estimators_,
        "member": forest.estimators_[1],
        "estimator_": forest.estimator_,
        "early stopping": booster,
        "tree_": tree.tree_,
        "branches": tree.tree_.branches(0),
        "describe": tree.describe(),
        "pruning path": tree.cost_complexity_pruning_path(X, y),
        "gains": gputree.split_gains(X[["size", "colour"]], y),
        "cut scan": scan,
        "cut": scan.best(),
        "curve": metrics.ensemble_curve(forest, X, y > 3, X[:50], y[:50] > 3),
        "gain scan": metrics.gain_scan(y > 3, X["size"]),
        "correlation": metrics.tree_correlation(forest, X),
        "overtraining": metrics.overtraining_check(*halves[0], *halves[1]),
        "calibration": metrics.calibration(y > 3, score),
        "read options": ReadOptions(decimal=",", missing=("-999",)),
        "rows of a dataset": gputree.Dataset(X, y)[:20],
        "sparse dataset": gputree.Dataset(sparse.csr_matrix(np.eye(20)), y[:20]),
    }


def write_parts():
    (FOLDER / "parts.pickle").write_bytes(pickle.dumps(parts()))


def _gputree(*arguments):
    command = [sys.executable, "-m", "gputree", *arguments]
    subprocess.run(command, cwd=FOLDER, check=True)


def main():
    FOLDER.mkdir()
    for name, model in fitted().items():
        model.save(FOLDER / f"{name}.gputree")
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
        (FOLDER / f"{name}.json").write_text(json.dumps(answers(name, model)) + "\n")

    weights = np.arange(160) % 4
    dataset = gputree.Dataset(table(160), counts(160), weights, 16, missing_values=-999)
    dataset.save(FOLDER / "dataset.bins")
    (FOLDER / "dataset.pickle").write_bytes(pickle.dumps(dataset))
    tree = gputree.DecisionTreeRegressor(max_depth=5, random_state=0).fit(dataset)
    tree.save(FOLDER / "dataset.gputree")
    (FOLDER / "dataset.json").write_text(json.dumps(tree.predict(dataset).tolist()) + "\n")

    write_days()
    write_parts()
    (FOLDER / "sales.csv").write_text(sales())
    roles = ["sales.csv", "--target", "sold", "--categorical", "year", *READING]
    _gputree("train", *roles, "--model", "tree", "--holdout", "0", "--out", "sales.gputree")
    _gputree("bin", *roles, "--out", "sales.bins")
    _gputree("predict", "sales.gputree", "sales.csv", *READING, "--out", "sales-predicted.csv")


if __name__ == "__main__":
    main()
