"""What crosses the bus: a table on the host goes once, as it is; one on the device stays there."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from bench.host import frames
from gputree import Dataset, DecisionTreeRegressor, HistGradientBoostingRegressor
from gputree.export import encode
from tests.emulator import emulated_gpu
from tests.emulator.cudf import emulated_cudf


def every_kind(n_rows):
    rng = np.random.default_rng(0)
    k = rng.integers(6, size=(9, n_rows))
    X = pd.DataFrame(
        {
            "float": (k[0] * 1e-45).astype(np.float32),
            "nullable": pd.array(np.int8([-128, 127, 0, 1, 2, 3])[k[1]], "Int8"),
            "flag": pd.array(k[2] > 2, "boolean"),
            "date": pd.to_datetime(k[3] * 1500, unit="ms", utc=True).tz_convert("Asia/Tokyo"),
            "text": np.array(["é", "b", "Z", "a", "?", ""])[k[4]],
            "grade": pd.Categorical.from_codes(k[5], list("gfedcba"), ordered=True),
            "key": pd.array(2**63 - 1 - k[6], "Int64"),
            "blank": np.nan,
        }
    ).mask(rng.random((n_rows, 8)) < 0.1)
    return X.assign(code=k[7].astype(np.uint16), plain=k[8] > 1), np.sin(k).sum(axis=0)


OPTIONS = {"categorical_features": ["key", "code", "grade"], "missing_values": ["?", 3]}


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_a_cudf_frame_gives_the_model_and_predictions_of_pandas(cuda, device):
    import cupy

    X, y = every_kind(300)
    weights = np.arange(300) % 5
    expected = DecisionTreeRegressor(device="cpu", **OPTIONS).fit(X, y, weights)
    assert np.count_nonzero(expected.feature_importances_) == 9
    with emulated_cudf() as cudf:
        tree = DecisionTreeRegressor(device=device, **OPTIONS).fit(cudf.from_pandas(X), y, weights)
        assert tree.device_ == ("cpu" if device == "cpu" else "cuda:0")
        assert tree.fingerprint_ == expected.fingerprint_
        other = cudf.from_pandas(X.assign(blank="late", unused=[[1]] * 300).iloc[:, ::-1])
        assert_array_equal(encode(tree, other), encode(expected, X))
        predictions = expected.set_params(device="auto").predict(other)
        assert isinstance(predictions, cupy.ndarray)
        assert_array_equal(predictions.get(), expected.predict(X))
        assert expected.predict(cudf.from_pandas(X[:0])).shape == (0,)
        data = Dataset.from_batches([(cudf.from_pandas(X), y, weights)], **OPTIONS)
        assert DecisionTreeRegressor(device="cpu").fit(data).fingerprint_ == tree.fingerprint_


def test_a_frame_on_the_host_serves_validation_and_shap_on_a_gpu(cuda):
    X, y = every_kind(200)
    cpu, gpu = (
        HistGradientBoostingRegressor(max_iter=2, max_depth=2, device=device, **OPTIONS)
        for device in ("cpu", "cuda")
    )
    for model in (cpu, gpu):
        model.fit(X, y, X_val=X[::2], y_val=y[::2])
    assert gpu.fingerprint_ == cpu.fingerprint_
    assert_array_equal(gpu.validation_score_, cpu.validation_score_)
    assert_array_equal(gpu.shap_values(X[:20]), cpu.shap_values(X[:20]))


@pytest.mark.parametrize("kind", ["cudf", "array"])
def test_reads_from_a_table_on_the_device_do_not_grow_with_its_rows(kind, monkeypatch):
    monkeypatch.setattr("gputree.data.binning.binner._SAMPLE_ROWS", 200)
    reads = []
    for n_rows in (1000, 4000):
        X, y = every_kind(n_rows)
        with emulated_gpu(checks=False) as card, emulated_cudf() as cudf:
            import cupy

            if kind == "cudf":
                there, options = cudf.from_pandas(X), OPTIONS
            else:
                there = cupy.asarray(X[["code"]].to_numpy(np.int64) + np.array([0, 2**60, 0]))
                options = {"categorical_features": [0, 1]}
            data = Dataset(there, y, max_bins=15, **options)
            in_binning = card.bytes_read
            tree = DecisionTreeRegressor(max_depth=2).fit(data)
            card.bytes_read = 0
            tree.predict(there)
            reads.append((in_binning, card.bytes_read))
    assert reads[0][0] == reads[1][0]
    assert reads[1][1] <= reads[0][1] < 1000  # It depends on the columns that the tree uses.


@pytest.mark.parametrize("kind", frames.KINDS)
def test_a_table_on_the_host_is_uploaded_in_its_own_types(kind):
    own, in_fit, in_prediction = frames.uploads(frames.make_frame(70_000, kind))
    assert min(in_fit, in_prediction) >= 70_000 * 28
    assert max(in_fit, in_prediction) < 1.05 * own


def test_nulls_and_markers_widen_no_column():
    values = np.arange(70_000) % 100
    X = pa.table({str(t): pa.array(values, t, mask=values == 5) for t in (pa.int8(), pa.uint16())})
    with emulated_gpu(checks=False) as card:
        tree = DecisionTreeRegressor(max_depth=1, missing_values=7, device="cpu").fit(X, values)
        tree.set_params(device="cuda").apply(X)
    assert 3 * len(X) <= card.bytes_uploaded < X.nbytes


def test_threads_change_no_bin(monkeypatch):
    monkeypatch.setattr("gputree.data.tables.threads._MIN_STEPS", 0)
    monkeypatch.setattr("gputree.kernels.cpu.runtime.thread_pool._MIN_STEPS_PER_THREAD", 100)
    monkeypatch.setattr("gputree.data.binning.binner._SAMPLE_ROWS", 200)
    X, y = every_kind(9000)
    options = {**OPTIONS, "max_bins": 4, "max_depth": 6}
    trees = [DecisionTreeRegressor(n_jobs=n, **options).fit(X, y, y > 0) for n in (1, 3)]
    assert trees[0].fingerprint_ == trees[1].fingerprint_
    assert_array_equal(encode(trees[0], X), encode(trees[1], X))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_benchmark_of_host_work_runs(device):
    seconds, parallel_share = frames.host_work(frames.make_frame(2000), device, repeats=1)
    assert seconds > 0
    assert parallel_share <= 1
