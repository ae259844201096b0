"""Fits and predictions on side streams. The emulator fails any use of an array out of order."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.kernels import devices
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import Stream, StreamRace, emulated_gpu
from tests.emulator.cudf import emulated_cudf

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
Y = X[:, 0] + X[:, 1] > 0
MODELS = {
    "forest": lambda **options: gputree.RandomForestClassifier(4, max_depth=3, **options),
    "booster": lambda **options: gputree.HistGradientBoostingClassifier(max_iter=3, **options),
}


def fit(name, *data, device="cuda"):
    return MODELS[name](device=device, random_state=0).fit(*data)


def side():
    return Stream(non_blocking=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_on_a_side_stream_gives_the_cpus_model(name, monkeypatch):
    monkeypatch.setattr(tuning, "BATCH_MIN_ROWS", 1)  # Batches grow on threads of their own.
    monkeypatch.setattr(tuning, "STAGING_BYTES", 512)
    with emulated_gpu():
        for _ in range(2):  # The staging buffers pass from one stream to the next.
            with side():
                assert fit(name, X, Y).fingerprint_ == fit(name, X, Y, device="cpu").fingerprint_


def test_the_threads_of_a_fit_make_no_context_on_another_gpu(monkeypatch):
    monkeypatch.setattr(tuning, "BATCH_MIN_ROWS", 1)
    with emulated_gpu(devices=2) as card, Gpu(1).current():
        fit("forest", X, Y, device="cuda:1")
        assert card.contexts == {1}


def test_a_dataset_binned_on_one_stream_serves_others():
    expected = gputree.Dataset(X, Y)
    with emulated_gpu():

        def binned():
            with side():
                return gputree.Dataset(devices.cuda(0).upload(X), Y)

        data = binned()
        with side():
            model = fit("forest", data)
        assert model.fingerprint_ == fit("forest", expected, device="cpu").fingerprint_
        data = binned()
        with side():
            half = data[::2]
        del data  # while the rows may still be being gathered
        with side():
            assert_array_equal(model.predict(half), model.predict(expected[::2]))


def test_cudf_does_not_get_its_memory_back_while_a_side_stream_reads_it():
    frame = pd.DataFrame({"count": pd.array([1, None, 3, 4] * 50, "Int32"), "x": X[:, 0]})
    model = fit("booster", frame, Y, device="cpu")
    expected = model.decision_function(frame)
    with emulated_gpu(), emulated_cudf() as cudf, side():
        scores = model.set_params(device="cuda").decision_function(cudf.from_pandas(frame))
        assert_array_equal(scores.get(), expected)


def predict_on_two_streams():
    model = fit("booster", X, Y, device="cpu")
    expected = model.decision_function(X)
    model.set_params(device="cuda")

    def predict(_):
        with side() as stream:
            return stream, model.decision_function(devices.cuda(0).upload(X))

    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(predict, range(4)))
    model._model.cache.clear()  # while the kernels may still be reading the trees
    for stream, scores in results:
        with stream:
            assert_array_equal(scores.get(), expected)


def test_a_model_predicts_on_several_streams_at_once():
    with emulated_gpu() as card:
        predict_on_two_streams()
    assert card.launches_by_name["sum_packed_leaves"] == 4


def test_without_its_event_the_model_would_race(monkeypatch):
    monkeypatch.setattr(CudaBackend, "share", devices.cpu().share)
    with pytest.raises(StreamRace), emulated_gpu():
        predict_on_two_streams()
