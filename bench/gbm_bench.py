"""The five tables of NVIDIA's gbm-bench, from the files that their authors publish.

Each is divided as gbm-bench divides it. None of the files has a header.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import train_test_split

from gputree.comparison.trial import Rows, Split

_SEED = 77
_TEST_SHARE = 0.2
_AIRLINE_TEXT = (6, 9, 10)  # the carrier, the origin and the destination
# The first 463,715 of 515,345 songs train, so that no artist is on both sides.
_YEAR_TRAINING_SHARE = 463_715 / 515_345


def _read(path: Path) -> np.ndarray:
    return pd.read_csv(path, header=None, dtype=np.float32).to_numpy()


def _at_random(X: np.ndarray, y: np.ndarray) -> Split:
    train, test = train_test_split(np.arange(len(y)), test_size=_TEST_SHARE, random_state=_SEED)
    rows = Rows(y.astype(np.int32), X=X)
    return rows.take(train), rows.take(test)


def _higgs(path: Path) -> Split:
    values = _read(path)
    return _at_random(values[:, 1:], values[:, 0])


def _covtype(path: Path) -> Split:
    values = _read(path)
    return _at_random(values[:, :-1], values[:, -1] - 1)


def _airline(path: Path) -> Split:
    """The last column is the delay of the arrival. Text becomes its place in sorted order."""
    types = {j: "category" if j in _AIRLINE_TEXT else np.float32 for j in range(14)}
    frame = pd.read_csv(path, header=None, dtype=types)
    for j in _AIRLINE_TEXT:
        frame[j] = frame[j].cat.reorder_categories(sorted(frame[j].cat.categories)).cat.codes
    is_late = frame.pop(13).to_numpy() > 0
    return _at_random(frame.to_numpy(np.float32), is_late)


def _year(path: Path) -> Split:
    values = _read(path)
    rows = Rows(values[:, 0].astype(float), X=values[:, 1:])
    cut = round(len(rows) * _YEAR_TRAINING_SHARE)
    return rows.take(slice(cut)), rows.take(slice(cut, None))


def _epsilon(*paths: Path) -> Split:
    """It comes divided, in LIBSVM's format, with the labels -1 and 1."""
    parts = (load_svmlight_file(str(path), dtype=np.float32, zero_based=False) for path in paths)
    train, test = (Rows((y > 0).astype(np.int32), X=X.toarray()) for X, y in parts)
    return train, test


TABLES: dict[str, tuple[Callable[..., Split], list[str]]] = {
    "gbm-higgs": (_higgs, ["HIGGS.csv.gz"]),
    "gbm-airline": (_airline, ["airline_14col.data.bz2"]),
    "gbm-epsilon": (_epsilon, ["epsilon_normalized.bz2", "epsilon_normalized.t.bz2"]),
    "gbm-year": (_year, ["YearPredictionMSD.txt.zip"]),
    "gbm-covtype": (_covtype, ["covtype.data.gz"]),
}
