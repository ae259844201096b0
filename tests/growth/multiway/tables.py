"""The textbooks' tables, and Weka's."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

_WEATHER = """
sunny hot high no no 25        sunny hot high yes no 30       overcast hot high no yes 46
rainy mild high no yes 45      rainy cool normal no yes 52    rainy cool normal yes no 23
overcast cool normal yes yes 43    sunny mild high no no 35   sunny cool normal no yes 38
rainy mild normal no yes 46    sunny mild normal yes yes 48   overcast mild high yes yes 52
overcast hot normal no yes 44  rainy mild high yes no 30
"""


def weather():
    """The features, whether there was play, and for how many hours."""
    names = ["outlook", "temperature", "humidity", "windy", "play", "hours"]
    table = pd.DataFrame(np.reshape(_WEATHER.split(), (14, 6)), columns=names)
    return table[names[:4]], table["play"].to_numpy(), table["hours"].astype(int).to_numpy()


def weka(name):
    """The features, the classes, and what J48 made of them."""
    folder = Path(os.environ.get("GPUTREE_DATA", "")) / "c45"
    if not (folder / f"{name}.json").exists():
        pytest.skip("set GPUTREE_DATA to a folder that holds c45/")
    reference = json.loads((folder / f"{name}.json").read_text())
    text = pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False, na_values=[""])
    X = {
        a["name"]: pd.Categorical(text[a["name"]], a["categories"])
        if a["type"] == "nominal"
        else text[a["name"]].map(float)
        for a in reference["attributes"]
    }
    return pd.DataFrame(X), text[reference["target"]].to_numpy(), reference


def mixed(n_rows, n_classes=3, seed=0, missing=0.1):
    """Numbers and categories with gaps; noisy classes, or with ``n_classes=0`` a number."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=n_rows)
    steps = rng.integers(0, 6, n_rows)
    colour = rng.integers(0, 5, n_rows)
    town = rng.integers(0, 40, n_rows)
    y = size + (colour % 3) + 0.7 * (steps % 2) + 0.5 * (town % 2) + rng.normal(0, 0.5, n_rows)
    X = pd.DataFrame(
        {
            "size": size,
            "steps": steps * 1.0,
            "colour": pd.Categorical.from_codes(colour, list("abcdef")),
            "town": pd.Categorical.from_codes(town, [f"t{i}" for i in range(40)]),
        }
    ).mask(rng.random((n_rows, 4)) < missing)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return X, y
