"""The tables that the benchmarks train on: generated, read from a folder, or fetched."""

import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.datasets import fetch_covtype, fetch_openml
from sklearn.model_selection import train_test_split

from bench import gbm_bench
from gputree.comparison.contestants import as_codes
from gputree.comparison.trial import Rows

PENGUINS = Path(__file__).parents[1] / "examples/penguins.csv"
TEST_ROWS = 100_000
WIDE_COLUMNS = 1_000
FEWEST_ROWS = 300  # however small the scale, enough to grow a tree and to hold every class
_FETCHERS = {
    "full-covertype": fetch_covtype,
    "full-higgs": partial(fetch_openml, data_id=45570),  # all 11 million rows
}
TARGETS = {
    "magic": "class",
    "adult": "income",
    "letter": "lettr",
    "covertype": "Cover_Type",
    "california_housing": "medianHouseValue",
    "atlas_higgs": "Label",
    "flights": "late",
    "lectures": "rating",
    "caravan": "Purchase",
    "grants": "class",
    "doctor_visits": "mdu",
}
# In these three, every category matters.
LOOKUPS = {"fertility": "fertility", "cigarettes": "sales", "diseases": "log_cases"}
PUBLIC_BENCHMARKS = {
    "amazon_access": "ACTION",
    "bank_marketing": "deposit",
    "credit_default": "default",
    "coupons": "Y",
    "online_shoppers": "Revenue",
    "electricity": "class",
    "phoneme": "class",
    "maternal_risk": "RiskLevel",
    "satimage": "Class",
    "house_sales": "log_price",
    "bike_sharing": "cnt",
    "pol": "y",
    "elevators": "y",
}
ALL_TARGETS = TARGETS | LOOKUPS | PUBLIC_BENCHMARKS
REGRESSIONS = (
    *("events-score", "gbm-year", "california_housing", "lectures", "doctor_visits"),
    *("house_sales", "bike_sharing", "pol", "elevators", *LOOKUPS),
)
SEVERAL_CLASSES = ("letter", "covertype")
SPARSE_COLUMNS = 20_000
SPARSE_SHARE = 0.001
FRAME_CATEGORIES = {3: 200, 6: 50, 9: 12, 10: 7, 14: 2, 15: 4, 17: 30, 18: 100}  # by column


class UnavailableError(Exception):
    """Something that a case needs is not on this machine; the message says what."""


class Split(NamedTuple):
    """Rows to train on and rows to score."""

    X: Any
    y: Any
    X_test: Any
    y_test: Any


@dataclass(frozen=True)
class Table:
    """A source of rows, and how many to train on where the source is a generator."""

    source: str
    rows: int | None = None
    as_frame: bool = False  # A real table then keeps its dtypes and its categories.

    def __str__(self) -> str:
        return f"{self.source}, {self.rows:,} rows" if self.rows else self.source

    @property
    def regression(self) -> bool:
        return self.source in REGRESSIONS


def events(n_rows: int, seed: int, *, continuous: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Generate 28 float32 features, the shape of HIGGS, with a label noisy enough for deep trees.

    With `continuous`, the target is the noisy score whose threshold gives the label.
    """
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 28), dtype=np.float32)
    X[:, ::4] = np.exp(0.6 * X[:, ::4])
    x = X.T
    # Float32 sums depend on their grouping, and the tests pin these labels.
    strong = x[1] * x[2] + np.sin(2 * x[3]) + np.log(x[0]) * x[5] + 0.7 * np.abs(x[6])
    weak = 0.5 * (x[8] > 1.2) - 0.5 * x[7] ** 2 + 0.4 * x[9] - 0.3 * x[10] + 0.3 * x[11] * x[13]
    score = (strong + weak).astype(np.float32) + 0.8 * random.logistic(size=n_rows)
    return X, score.astype(np.float32) if continuous else (score > 0.2).astype(np.int32)


def wide(n_rows: int, seed: int, n_columns: int = WIDE_COLUMNS) -> tuple[np.ndarray, np.ndarray]:
    """Generate `events` followed by columns of noise."""
    X, y = events(n_rows, seed)
    size = (n_rows, n_columns - X.shape[1])
    noise = np.random.default_rng([seed, 1]).standard_normal(size, dtype=np.float32)
    return np.hstack([X, noise]), y


def mixed_events(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Generate `events` with seven columns of few values, four flags and four of mostly zeros."""
    X, y = events(n_rows, seed)
    X[:, 1::4] = np.rint(2 * X[:, 1::4])
    X[:, 14::4] = X[:, 14::4] > 1.5
    X[:, 15::4] = np.maximum(X[:, 15::4] - 1, 0)
    return X, y


def event_frame(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Generate `events` as a frame of 19 float32 columns, one of int64 and eight of categories."""
    X, y = events(n_rows, seed)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])
    frame["x4"] = (1000 * X[:, 4]).astype(np.int64)
    for j, n_categories in FRAME_CATEGORIES.items():
        # Each category is a range of the feature, and their names are in no useful order.
        ranges = np.clip((X[:, j] + 3) / 6 * n_categories, 0, n_categories - 1).astype(np.int16)
        codes = np.random.default_rng(j).permutation(n_categories)[ranges]
        frame[f"x{j}"] = pd.Categorical.from_codes(codes, [f"c{k}" for k in range(n_categories)])
    return frame, y


def sparse(n_rows: int, seed: int) -> tuple[Any, np.ndarray]:
    """Generate a float32 CSR matrix with 0.1% stored, and a label from a tenth of its columns."""
    random = np.random.default_rng(seed)
    shape = n_rows, SPARSE_COLUMNS
    X = scipy.sparse.random(*shape, SPARSE_SHARE, "csr", np.float32, random)
    effects = np.random.default_rng(0).standard_normal(SPARSE_COLUMNS)
    effects[SPARSE_COLUMNS // 10 :] = 0
    return X, (X @ effects + 0.2 * random.logistic(size=n_rows) > 0).astype(np.int32)


def generate(source: str, n_rows: int, n_test_rows: int) -> Split:
    """Return one of the generated tables."""
    generators: dict[str, Callable[[int, int], tuple[Any, np.ndarray]]] = {
        "events": events,
        "events-score": partial(events, continuous=True),
        "events-mixed": mixed_events,
        "events-frame": event_frame,
        "events-36": partial(wide, n_columns=36),
        "events-100": partial(wide, n_columns=100),
        "wide": wide,
        "sparse": sparse,
    }
    return Split(*generators[source](n_rows, 0), *generators[source](n_test_rows, 1))


def _find(name: str, data: Path | None) -> Path:
    """gbm-bench keeps each table's files in a folder of their own."""
    if data is None and (shared := os.environ.get("GPUTREE_DATA")):
        data = Path(shared, "data")
    if data is None or not (found := [*data.glob(name), *data.glob(f"*/{name}")]):
        raise UnavailableError(f"pass --data, the folder that holds {name}")
    return found[0]


def read_real(name: str, data: Path | None) -> pd.DataFrame:
    """Read one of the real tables from the folder `data`, by default $GPUTREE_DATA/data."""
    return pd.read_parquet(_find(f"{name}.parquet", data))


def real(name: str, data: Path | None) -> Rows:
    """Return a real table with its text as categories, and its classes numbered from 0."""
    frame = read_real(name, data)
    y = frame.pop(ALL_TARGETS[name]).to_numpy()
    weight = None
    if name == "atlas_higgs":  # Its other columns leak the label.
        weight = frame["Weight"].to_numpy()
        frame = frame.filter(regex="^(DER|PRI)_")
    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    frame = frame.astype(dict.fromkeys(text, "category"))
    # LightGBM and XGBoost refuse some characters in names.
    X = frame.set_axis([f"x{j}" for j in range(frame.shape[1])], axis=1).copy()
    y = y.astype(float) if name in REGRESSIONS else np.unique(y, return_inverse=True)[1]
    return Rows(y, weight, X=X)


def quartered(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    """Return the rows to train on, and the quarter that is held out."""
    train, test = train_test_split(np.arange(len(rows.y)), test_size=0.25, random_state=seed)
    return rows.take(train), rows.take(test)


def build(table: Table, scale: float = 1.0, data: Path | None = None) -> Split:
    """Return the table in its own form, by default C-ordered float32, with classes from 0."""

    def scaled(n_rows: int) -> int:
        return max(FEWEST_ROWS, round(n_rows * scale))

    if table.as_frame:
        return _scaled(*quartered(real(table.source, data), seed=0), scale, table.regression)
    if table.rows is None:
        X, y, X_test, y_test = _scaled(*_real_arrays(table.source, data), scale, table.regression)
        return Split(
            np.ascontiguousarray(X, np.float32), y, np.ascontiguousarray(X_test, np.float32), y_test
        )
    test_rows = TEST_ROWS // 5 if table.source in ("wide", "sparse", "events-mixed") else TEST_ROWS
    return generate(table.source, scaled(table.rows), scaled(test_rows))


def store(table: Table, scale: float, data: Path | None, cache: Path) -> Path:
    """Write the table under `cache` unless it is there, and return its folder."""
    folder = (
        cache / f"{table.source}-{table.rows or ('frame' if table.as_frame else 'all')}-x{scale:g}"
    )
    if not folder.exists():
        split = build(table, scale, data)
        # Renamed when whole, so that an interrupted run leaves no half table to be reused.
        draft = folder.with_name(folder.name + ".part")
        draft.mkdir(parents=True, exist_ok=True)
        for name, part in split._asdict().items():
            if isinstance(part, np.ndarray):
                np.save(draft / name, part)
            else:
                (draft / f"{name}.pickle").write_bytes(pickle.dumps(part))
        draft.rename(folder)
    return folder


def shape(folder: Path) -> tuple[int, int]:
    """Return the training rows and columns of a stored table."""
    return _read(folder, "X", mmap_mode="r").shape


def load(folder: Path) -> Split:
    """Read a stored table into memory, so that no fit waits for the disk."""
    return Split(*(_read(folder, name) for name in Split._fields))


def _read(folder: Path, name: str, **options: Any) -> Any:
    if (pickled := folder / f"{name}.pickle").exists():
        return pickle.loads(pickled.read_bytes())
    return np.load(folder / f"{name}.npy", **options)


def _real_arrays(source: str, data: Path | None) -> tuple[Rows, Rows]:
    if source == "penguins":  # The command line reads the file itself, and holds out its own rows.
        frame = pd.read_csv(PENGUINS, dtype="category")
        rows = Rows(frame.pop("species").cat.codes.to_numpy(), X=as_codes(frame).to_numpy(float))
        return rows, rows
    if source in gbm_bench.TABLES:
        read, files = gbm_bench.TABLES[source]
        return read(*(_find(name, data) for name in files))
    if source not in _FETCHERS:
        rows = real(source, data)
        return quartered(Rows(rows.y, X=as_codes(rows.X).to_numpy(np.float32)), seed=0)
    try:
        X, y = _FETCHERS[source](return_X_y=True, as_frame=False)
    except OSError as error:
        raise UnavailableError(f"{source} could not be downloaded ({error})") from error
    return quartered(Rows(y, X=X), seed=0)


def _scaled(train: Rows, test: Rows, scale: float, regression: bool) -> Split:
    kept = slice(max(FEWEST_ROWS, round(len(train) * scale)))
    train = train.take(kept)
    if regression:
        test = test.take(kept)
        return Split(train.X, train.y, test.X, test.y)
    # XGBoost wants the training labels numbered without gaps, and a slice may lack a class.
    classes, y = np.unique(train.y, return_inverse=True)
    test = test.take(np.flatnonzero(np.isin(test.y, classes))[kept])
    y_test = np.searchsorted(classes, test.y)
    return Split(train.X, y.astype(np.int32), test.X, y_test.astype(np.int32))
