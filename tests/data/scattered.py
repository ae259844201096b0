"""A table with all that tends to go wrong when its rows are binned in parts."""

import numpy as np
import pandas as pd


def awkward_table(n_rows=3000):
    """Features, class labels, numbers to predict, and weights.

    A category and a class occur in the last rows alone; a column starts with no value; weights
    of 0 fill a whole run of rows.
    """
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n_rows),
            "rising": np.arange(n_rows, dtype=np.float32),
            "flag": (rng.random(n_rows) < 0.002).astype(np.int64),
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "town": rng.choice(["Oslo", "Lima", "Pune", "Kobe"], n_rows),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n_rows), ["S", "M", "L", "XL"]),
        }
    )
    X.loc[n_rows - 40 :, "town"] = "Accra"
    X.loc[:200, "town"] = None
    X.loc[:200, "gappy"] = np.nan
    score = X["smooth"] + X["gappy"].fillna(1) + (X["town"] == "Lima") + X["size"].cat.codes / 2
    score = (score + rng.normal(size=n_rows) / 2).to_numpy()
    labels = np.where(score > 1, "high", "low").astype(object)
    labels[-25:] = "early"
    weights = rng.random(n_rows) * (rng.random(n_rows) > 0.1)
    weights[300:500] = 0
    return X, labels, score, weights
