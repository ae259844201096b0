"""A GPU that is full or broken, threads, processes, and many fits in a row."""

import gc
import multiprocessing
import re
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import cycle, islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from gputree.kernels import devices
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.boosting.booster import CudaBooster
from tests.emulator import DeviceArray, emulated_gpu
from tests.robustness.zoo import ESTIMATORS, each, in_a_fork, join_lanes, noisy, small

X, Y = noisy()
LARGE = noisy(60_000)  # enough to be shared among threads


def forest(**parameters):
    return small(gputree.RandomForestClassifier, **parameters)


# A full GPU


@each([gputree.RandomForestClassifier, gputree.HistGradientBoostingClassifier])
def test_a_full_gpu_shrinks_the_batch(kind, monkeypatch):
    sizes = []
    tree_builder = CudaBackend.tree_builder

    def one_tree_at_most(backend, inputs):
        sizes.append(len(inputs.features))
        if len(inputs.features) > 1:
            backend.empty((1 << 40,), np.uint8)
        return tree_builder(backend, inputs)

    def no_room_for_whole_rounds(booster, batch, *arguments):
        batch.gpu.empty((1 << 40,), np.uint8)

    monkeypatch.setattr(CudaBackend, "tree_builder", one_tree_at_most)
    monkeypatch.setattr(CudaBooster, "__init__", no_room_for_whole_rounds)
    data = noisy(60, 4)
    with emulated_gpu():
        model = small(kind, "cuda", n_estimators=4, max_iter=1).fit(*data)
    assert sizes[0] > 1 == sizes[-1]
    assert model.fingerprint_ == small(kind, n_estimators=4, max_iter=1).fit(*data).fingerprint_


def test_a_gpu_of_any_size_gives_the_model_or_says_what_it_needed():
    data = noisy(500)
    outcomes = set()
    expected = forest(max_depth=2).fit(*data).fingerprint_
    for memory in (1 << n for n in range(10, 25)):
        with emulated_gpu(memory=memory, checks=False) as card:
            try:
                outcomes.add(forest(device="cuda", max_depth=2).fit(*data).fingerprint_)
            except MemoryError as error:
                outcomes.add(re.search(r"\d (bytes)", str(error))[1])
            gc.collect()
            assert card.live_bytes == 0
    assert outcomes == {expected, "bytes"}


# A broken GPU


@pytest.fixture
def cupy(monkeypatch):
    """An emulated GPU that ``"auto"`` wants for a fit of any size."""
    monkeypatch.setattr("gputree.kernels.costs.STEP_SECONDS", 1e6)
    monkeypatch.setattr(devices, "_NVIDIA_FILES", (__file__,))
    with emulated_gpu():
        yield sys.modules["cupy"]


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


def no_driver(cupy, monkeypatch):
    error = RuntimeError("cudaErrorInsufficientDriver")
    error.status = 35
    cupy.cuda.runtime.getDeviceCount = failing(error)
    return "driver is missing"


def no_cupy(cupy, monkeypatch):
    sys.modules["cupy"] = None
    return "CuPy is not installed"


def broken_cupy(cupy, monkeypatch):
    del cupy.cuda
    return "CuPy does not work"


def no_nvrtc(cupy, monkeypatch):
    cupy.RawModule = failing(OSError("libnvrtc.so.13: cannot open shared object file"))
    return "libnvrtc"


def one_kernel_fails(cupy, monkeypatch):
    compile_ = cupy.RawModule

    def all_but_init_roots(*, code, **options):
        if "init_roots" in code:
            raise RuntimeError("ptxas fatal")
        return compile_(code=code, **options)

    cupy.RawModule = all_but_init_roots
    return "ptxas fatal"


def no_headers(cupy, monkeypatch):
    monkeypatch.setattr(DeviceArray, "__array_ufunc__", failing(RuntimeError("no CUDA headers")))
    return "no CUDA headers"


def test_auto_takes_a_gpu_that_works(cupy):
    with warnings.catch_warnings(action="error"):
        assert forest(device="auto").fit(X, Y).device_ == "cuda:0"


@pytest.mark.parametrize(
    "harm", [no_driver, no_cupy, broken_cupy, no_nvrtc, no_headers, one_kernel_fails]
)
def test_auto_falls_back_with_one_warning_that_says_why(harm, cupy, monkeypatch):
    reason = harm(cupy, monkeypatch)
    expected = forest().fit(X, Y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = forest(device="auto").fit(X, Y)
    assert [reason in str(warning.message) for warning in caught] == [True]
    assert (model.device_, model.fingerprint_) == ("cpu", expected.fingerprint_)
    with warnings.catch_warnings(action="ignore"):
        assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("harm", [no_driver, no_cupy, broken_cupy, no_nvrtc, one_kernel_fails])
def test_cuda_never_falls_back(harm, cupy, monkeypatch):
    with pytest.raises(RuntimeError, match=harm(cupy, monkeypatch)):
        forest(device="cuda").fit(X, Y)


def test_auto_is_silent_where_there_is_no_gpu(cupy, monkeypatch):
    no_cupy(cupy, monkeypatch)
    monkeypatch.setattr(devices, "_NVIDIA_FILES", ())
    with warnings.catch_warnings(action="error"):
        assert forest(device="auto").fit(X, Y).device_ == "cpu"


def test_a_child_forked_after_cuda_uses_the_cpu_or_says_why_not(cupy):
    model = forest(device="cuda").fit(X, Y)
    expected = model.predict(X)

    def child():
        with pytest.warns(UserWarning, match="forked"):
            assert forest(device="auto").fit(X, Y).fingerprint_ == model.fingerprint_
        with pytest.warns(UserWarning, match="forked"):
            assert_array_equal(model.predict(X), expected)
        with pytest.raises(RuntimeError, match="spawn"):
            forest(device="cuda").fit(X, Y)

    assert in_a_fork(child) == 0


# Threads and processes


def test_threads_fit_and_predict_at_once(device):
    data = LARGE if device == "cpu" else (X, Y)
    shared = forest(device=device, n_jobs=2).fit(*data)

    def work(kind):
        fingerprint = small(kind, device, n_jobs=2, max_depth=3).fit(*data).fingerprint_
        return fingerprint, shared.predict_proba(data[0]).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, ESTIMATORS)) == list(map(work, ESTIMATORS))


@each(
    [
        gputree.DecisionTreeClassifier,
        gputree.RandomForestRegressor,
        gputree.HistGradientBoostingClassifier,
    ]
)
def test_a_forked_child_fits_after_its_parent_used_threads(kind):
    model = small(kind, n_jobs=2).fit(*LARGE)
    expected = model.predict(LARGE[0])

    def child():
        assert small(kind, n_jobs=2).fit(*LARGE).fingerprint_ == model.fingerprint_
        assert_array_equal(model.predict(LARGE[0]), expected)

    assert in_a_fork(child) == 0


def test_a_spawned_child_fits_and_predicts():
    model = forest(n_jobs=2).fit(*LARGE)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(forest(n_jobs=2).fit, *LARGE).result().fingerprint_ == model.fingerprint_
        assert_array_equal(pool.submit(model.predict, X).result(), model.predict(X))


# Many fits


def fit_many(n, device):
    for kind in islice(cycle(ESTIMATORS), n):
        small(kind, device, n_estimators=2, max_iter=1, max_depth=2).fit(X[:20], Y[:20]).predict(
            X[:9]
        )
    join_lanes()
    gc.collect()


def test_two_hundred_fits_leak_no_host_memory_and_no_threads():
    fit_many(2 * len(ESTIMATORS), "cpu")
    n_threads = threading.active_count()
    tracemalloc.start()  # sees NumPy's arrays, and Numba's
    try:
        fit_many(200, "cpu")
        # Python's cache of attribute look-ups keeps the names that Numba passes it.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        assert tracemalloc.get_traced_memory()[0] < 200 * 100
    finally:
        tracemalloc.stop()
    assert threading.active_count() <= n_threads


def test_two_hundred_fits_leak_no_device_memory():
    with emulated_gpu(checks=False) as card:
        fit_many(200, "cuda")
        assert card.peak_bytes > card.live_bytes == 0
