"""``missing_values`` belongs to the model: a marker acts as NaN in every way to predict."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from gputree import Dataset, DecisionTreeClassifier
from gputree.cli import main
from gputree.export import encode, to_onnx
from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.compatibility.specimens import FOLDER
from tests.robustness.zoo import ESTIMATORS, each, small


def tables(n_rows=200, marker=-999.0):
    """The same numbers with NaN and with a marker. Missing rows resemble the greatest values."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 12, (n_rows, 3)).astype(np.float64)
    y = (X[:, 0] + X[:, 1] > 12).astype(int)
    X[(X > 8) & (rng.random(X.shape) < 0.5)] = np.nan
    return X, np.nan_to_num(X, nan=marker), y


@each(ESTIMATORS)
def test_a_marker_acts_as_nan_in_training_and_in_every_prediction(kind, tmp_path):
    X, marked, y = tables()
    expected = small(kind).fit(X, y)
    model = small(kind, missing_values=-999).fit(marked, y)
    assert model.fingerprint_ == expected.fingerprint_
    model.save(tmp_path / "model")
    for copy in (model, gputree.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        for method in ("predict", "predict_proba", "decision_function", "apply"):
            if hasattr(model, method):
                assert_array_equal(getattr(copy, method)(marked), getattr(expected, method)(X))
    if hasattr(model, "staged_predict"):
        assert_array_equal([*model.staged_predict(marked)], [*expected.staged_predict(X)])
    if hasattr(model, "estimators_"):
        assert_array_equal(model.estimators_[0].predict(marked), expected.estimators_[0].predict(X))
    assert (marked == -999).any()


def test_a_table_on_a_gpu(cuda):
    X, marked, y = tables(marker=0.0)
    expected = DecisionTreeClassifier(device="cpu").fit(X, y)
    on_gpu = Gpu().upload(marked.astype(np.float32))
    model = DecisionTreeClassifier(missing_values=0, device="cuda").fit(on_gpu, y)
    assert model.fingerprint_ == expected.fingerprint_
    assert_array_equal(model.predict(on_gpu).get(), expected.predict(X))


def test_markers_in_every_kind_of_column():
    i = np.arange(40)
    gap = i % 3 == 0
    columns = {
        "float32": (np.float32(i % 7), np.float32(-99.9)),
        "integer": (i % 5 + 1, -1),
        "text": (np.array(list("abcd"), object)[i % 4], "unknown"),
        "mixed": ((i % 6).astype(object), "?"),
    }
    for name, (values, marker) in columns.items():
        marked = pd.DataFrame({name: np.where(gap, marker, values)})
        clean = pd.DataFrame({name: np.where(gap, None, values)})
        model = DecisionTreeClassifier(missing_values=[-99.9, "-1", "unknown", "?"])
        expected = DecisionTreeClassifier().fit(clean, i % 2)
        assert model.fit(marked, i % 2).fingerprint_ == expected.fingerprint_, name


def test_validation_rows_and_a_warm_start_use_the_markers():
    def fit(X, y, **options):
        model = gputree.HistGradientBoostingClassifier(max_iter=3, warm_start=True, **options)
        model.fit(X, y, X_val=X[:50], y_val=y[:50])
        return model.set_params(max_iter=6).fit(X, y, X_val=X[:50], y_val=y[:50])

    X, marked, y = tables()
    model = fit(marked, y, missing_values=-999)
    assert_array_equal(model.validation_score_, fit(X, y).validation_score_)
    with pytest.raises(ValueError, match=r"warm_start needs .*missing_values"):
        model.set_params(missing_values=-1, max_iter=7).fit(marked, y)


def test_a_dataset_passes_its_markers_on(tmp_path):
    X, marked, y = tables()
    expected = DecisionTreeClassifier().fit(X, y).predict(X)
    Dataset(marked, y, missing_values=-999).save(tmp_path / "bins")
    frame = pd.DataFrame(marked, columns=list("abc"))
    frame.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    for dataset in (
        Dataset.open(tmp_path / "bins"),
        Dataset.from_batches([(marked[:70], y[:70]), (marked[70:], y[70:])], missing_values=-999),
        Dataset.from_file(tmp_path / "rows.csv", "y", missing_values=-999),
    ):
        assert_array_equal(DecisionTreeClassifier().fit(dataset).predict(frame), expected)
    with pytest.raises(ValueError, match="Set it on the Dataset"):
        DecisionTreeClassifier(missing_values=-1).fit(dataset)


def test_a_marker_of_the_wrong_type_is_refused():
    with pytest.raises(ValueError, match=r"missing_values holds \{'a': 1\}"):
        DecisionTreeClassifier(missing_values={"a": 1}).fit([[0], [1]], [0, 1])


def test_onnx_honours_markers_in_numbers_and_not_in_codes():
    onnxruntime = pytest.importorskip("onnxruntime")
    _, marked, y = tables(marker=0.0)
    frame = pd.DataFrame(marked).assign(word=np.array(["a", "b"])[y ^ (np.arange(200) % 7 == 0)])
    model = gputree.RandomForestClassifier(5, missing_values=0, random_state=0).fit(frame, y)
    inputs = np.column_stack([marked, encode(model, frame)[:, -1]])
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": inputs})[1], model.predict_proba(frame), atol=1e-12)


@pytest.mark.parametrize("name", ["marked.model", "marked.pickle", "marked.bins", "new", "stream"])
def test_the_flag_of_the_command_line_holds_in_python(name, tmp_path):
    """The first three were written by release 0.1, with --missing -999 --missing unknown."""
    path = FOLDER / name
    if name in ("new", "stream"):
        path = tmp_path / "model"
        x = np.tile([1, 5, 8, -999], 10)
        pd.DataFrame({"x": x, "y": np.tile(["low", "low", "high", "high"], 10)}).to_csv(
            tmp_path / "rows.csv", index=False
        )
        flags = ["--target", "y", "--missing", "-999", *["--stream"] * (name == "stream")]
        with pytest.raises(SystemExit, match="0"):
            main(["train", str(tmp_path / "rows.csv"), *flags, "--out", str(path)])
    if name.endswith(".bins"):
        model = DecisionTreeClassifier().fit(Dataset.open(path))
    else:
        model = pickle.loads(path.read_bytes()) if name.endswith("pickle") else gputree.load(path)
    rows = pd.DataFrame({"x": [1, -999], "word": ["a", "unknown"]})
    assert model.predict(rows).tolist() == ["low", "high"]
