"""Random tables and options, by every route to a prediction. Each gives one answer, or refuses.

The answer is the fitted estimator's, for a pandas frame of the types that it was trained on.
"""

import pickle
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import gputree
from gputree.export import encode, to_c, to_onnx, to_shap, to_treelite
from tests.cli.conftest import run_command
from tests.export.test_c import Library
from tests.robustness.zoo import ESTIMATORS, small, without

N_CASES = 32
N_ROWS = 150
LEVELS = 6  # Training sees all but the last.
START = pd.Timestamp("2013-05-01")


def hours(k):
    return pd.to_timedelta(k * 7, "h")


def of(*values, dtype=None):
    return lambda k: pd.Series([values[i] for i in k], dtype=dtype)


# Each makes a column from the level of each row.
COLUMNS = {
    "float": of(-999, -1.25, 0.1, 1.2, 950, 12500),
    "float32": of(-999, -0.5, 0.25, 1.5, 3, 8, dtype="float32"),
    "integer": of(-999, 0, 3, 7, 1200, 5, dtype="Int64"),
    "key": of(*range(2**53, 2**53 + LEVELS), dtype="Int64"),
    "boolean": lambda k: pd.Series(k % 2 == 0, dtype="boolean"),
    "text": of("Oslo", "NA", "unknown", "a,b", "None", "Rome"),
    "untidy": of(" Oslo", "3", "3.0", "007", "-999", "7"),
    "twins": of("Oslo", "Oslo ", "", "oslo", "Lima", "Lima "),
    "declared": of(*"dbaecf", dtype=pd.CategoricalDtype(list("fedcbaz"))),
    "ordered": of(*"abcefd", dtype=pd.CategoricalDtype(list("abcdef"), ordered=True)),
    "date": lambda k: pd.Series(START + hours(k)),
    "zoned": lambda k: pd.Series(START.tz_localize("Asia/Tokyo") + hours(k)),
    "days": lambda k: pd.Series(START + hours(24 * k)).astype("category"),
    "duration": lambda k: pd.Series(hours(k)),
    "email": lambda k: pd.Series(["someone@example.org"] * len(k)),
}
# Other types that a user may have the same values in.
RETYPED = {
    "integer": lambda column: column.astype(float),
    "declared": lambda column: column.astype(object),
    "date": lambda column: column.astype("datetime64[s]").astype("int64").where(column.notna()),
    "zoned": lambda column: column.dt.tz_localize(None),
    "days": lambda column: column.astype("datetime64[ms]"),
    "duration": lambda column: column / pd.Timedelta(minutes=1),
}
# How the training file is written, and the flags that read it.
DIALECTS = [
    ({}, []),
    ({"sep": ";", "decimal": ","}, ["--decimal", ","]),
    ({"sep": "\t", "date_format": "%m/%d/%Y %H:%M:%S"}, ["--date-format", "%m/%d/%Y"]),
]
# These do not survive pandas' to_csv, or the tidying of cells.
NOT_FOR_CSV = ["untidy", "twins", "duration", "zoned"]


class Case(NamedTuple):
    model: Any
    folder: Any
    X: pd.DataFrame
    dialect: dict
    expected: np.ndarray
    library: Any = None  # the C exports of all cases, compiled


def numbers(model, X, **given):
    return getattr(model, "predict_proba", model.predict)(X, **given).reshape(N_ROWS, -1)


def table(rng, names, n_levels):
    levels = {name: rng.integers(0, n_levels, N_ROWS) for name in names}
    X = pd.DataFrame({name: COLUMNS[name](k) for name, k in levels.items()})
    effects = sum(rng.normal(size=LEVELS)[k] for k in levels.values())
    return X.mask(rng.random(X.shape) < rng.choice([0, 0.1])), effects


def fit_in_python(rng, X, effects, folder):
    kinds = without(ESTIMATORS, "QuantileForest")  # It has no exports.
    kind = kinds[rng.integers(len(kinds))]
    codes = [name for name in X if name == "key" or (name == "integer" and rng.random() < 0.5)]
    model = small(
        kind,
        missing_values=[None, -999, ["-999", "unknown"]][rng.integers(3)],
        categorical_features=codes or "from_dtype",
    )
    y = np.digitize(effects, np.quantile(effects, [0.3, 0.6])) if is_classifier(model) else effects
    has_offset = hasattr(model, "without_offset") and not is_classifier(model)
    model.fit(X, y, **({"offset": rng.random(N_ROWS)} if has_offset else {})).save(folder / "m")
    return model


def fit_by_command(rng, X, effects, folder, dialect, flags):
    if flags is None:
        X.assign(y=effects).to_parquet(path := folder / "train.parquet")
    else:
        X.assign(y=effects).to_csv(path := folder / "train.csv", index=False, **dialect)
    flags = [*(flags or []), "--literal", "NA", "--model", rng.choice(["tree", "boosting"])]
    flags += ["--missing", "-999"] * rng.integers(2) + ["--stream"] * rng.integers(2)
    result = run_command("train", path, "--target", "y", "--out", folder / "m", *flags)
    assert result.status == 0, result.err
    return gputree.load(folder / "m")


def make_case(seed, folder):
    rng = np.random.default_rng(seed)
    source = ["python", "python", "csv", "parquet"][seed % 4]
    dialect, flags = DIALECTS[rng.integers(len(DIALECTS))] if source == "csv" else ({}, None)
    offered = [name for name in COLUMNS if source != "csv" or name not in NOT_FOR_CSV]
    names = rng.choice(offered, rng.integers(1, 5), replace=False).tolist()
    X, effects = table(rng, names, LEVELS - 1)
    if source == "python":
        model = fit_in_python(rng, X, effects, folder)
    else:
        model = fit_by_command(rng, X, effects, folder, dialect, flags)
    X, _ = table(rng, names, LEVELS)
    try:
        expected = numbers(model, X)
    except ValueError as error:
        assert "with an offset" in str(error)  # noqa: PT017
        expected = np.full((N_ROWS, 1), np.inf)  # Every route must refuse.
    return Case(model, folder, X, dialect, expected)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        made = [make_case(seed, tmp_path_factory.mktemp("case")) for seed in range(N_CASES)]
    models = {case.folder: case.model for case in made if np.isfinite(case.expected).all()}
    library = Library(tmp_path_factory.mktemp("c"), models)
    return [case._replace(library=library) for case in made]


def by_command(case, name):
    flags = ["--proba"] * is_classifier(case.model)
    result = run_command("predict", case.folder / "m", case.folder / name, "--json", *flags)
    if result.status:
        raise ValueError(result.err)
    return pd.DataFrame(result.json).to_numpy()[:, len(flags) :].astype(float)


def by_csv(case):
    case.X.to_csv(case.folder / "new.csv", index=False, **case.dialect)
    return by_command(case, "new.csv")


def by_parquet(case):
    case.X.iloc[:, ::-1].to_parquet(case.folder / "new.parquet")
    return by_command(case, "new.parquet")


def retyped(case):
    return case.X.assign(**{name: RETYPED[name](case.X[name]) for name in RETYPED.keys() & case.X})


def by_retyped_parquet(case):
    retyped(case).to_parquet(case.folder / "retyped.parquet")
    return by_command(case, "retyped.parquet")


def by_polars(case):
    return numbers(case.model, pytest.importorskip("polars").from_pandas(case.X))


def by_c(case):
    to_c(case.model)  # The library lacks the models that this refuses.
    return case.library.predict(case.folder, encode(case.model, case.X))


def by_onnx(case):
    session = pytest.importorskip("onnxruntime").InferenceSession
    rows = {"X": encode(case.model, case.X)}
    return session(to_onnx(case.model).SerializeToString()).run(None, rows)[-1]


def by_treelite(case):
    predict = pytest.importorskip("treelite").gtil.predict
    return predict(to_treelite(case.model), encode(case.model, case.X), nthread=1)


def by_shap(case):
    ensemble = pytest.importorskip("shap").TreeExplainer(to_shap(case.model)).model
    if hasattr(case.model, "decision_function"):
        raise ValueError("SHAP explains the raw scores.")
    return ensemble.predict(encode(case.model, case.X))


# Each route, and the least share of the cases that it must answer.
ROUTES = {
    "saved": (lambda case: numbers(gputree.load(case.folder / "m"), case.X), 0.8),
    "pickled": (lambda case: numbers(pickle.loads(pickle.dumps(case.model)), case.X), 0.8),
    "arrow": (lambda case: numbers(case.model, pa.table(case.X)), 0.8),
    "polars": (by_polars, 0.8),
    "records": (lambda case: numbers(case.model, case.X.to_dict("records")), 0.8),
    "retyped": (lambda case: numbers(case.model, retyped(case)), 0.4),
    "parquet": (by_parquet, 0.8),
    "retyped parquet": (by_retyped_parquet, 0.4),
    "csv": (by_csv, 0.5),
    "c": (by_c, 0.8),
    "onnx": (by_onnx, 0.6),
    "treelite": (by_treelite, 0.6),
    "shap": (by_shap, 0.1),
}


@pytest.mark.filterwarnings("ignore::gputree.data.cautions.CategoryWarning")
@pytest.mark.parametrize("name", ROUTES)
def test_one_answer_or_a_refusal(cases, name):
    route, least_share = ROUTES[name]
    refusals = []
    for seed, case in enumerate(cases):
        try:
            answer = route(case)
        except ValueError as error:
            refusals.append(f"{seed}: {error}")
            continue
        about = f"Case {seed}: {case.model} on {list(case.X)}"
        tolerance = 1e-6 if name == "treelite" else 1e-12
        answer = np.reshape(answer, (N_ROWS, -1))
        assert_allclose(answer, case.expected, tolerance, tolerance, err_msg=about)
    assert len(refusals) <= (1 - least_share) * N_CASES, "\n".join(refusals)
