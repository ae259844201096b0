"""Which device a fit takes."""

import gc
import sys
import traceback
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import gputree
from gputree.kernels import costs, devices
from gputree.kernels.costs import GpuState, Work
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.predict.predictor import CudaPredictor
from tests.emulator import DeviceArray, emulated_gpu
from tests.samples import numbers, quick

X, Y = numbers(200)
FAMILIES = ["RandomForestRegressor", "HistGradientBoostingRegressor"]


def small(name=FAMILIES[0], **options):
    rounds = "n_estimators" if "Forest" in name else "max_iter"
    return getattr(gputree, name)(**{rounds: 3, "max_depth": 3, "random_state": 0, **options})


@pytest.fixture
def slow_cpu(monkeypatch):
    """Any work at all is worth a GPU."""
    monkeypatch.setattr(costs, "STEP_SECONDS", 1e6)


@contextmanager
def no_collection():
    """Memory must come back without help from the garbage collector."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def boosting(n_rows):
    return Work(n_rows * 28 * 100, n_rows * 28 * 4)


@pytest.mark.parametrize(
    ("work", "n_threads", "gpu", "wins"),
    [
        (boosting(11_000_000), 16, GpuState(False, False, 132), True),
        (boosting(11_000_000), 128, GpuState(True, True, 40), False),
        (boosting(500_000), 2, GpuState(False, True, 40), True),
        (boosting(500_000), 2, GpuState(False, False, 40), False),
        (boosting(500_000), 16, GpuState(False, True, 132), False),
        (boosting(500_000), 16, GpuState(True, True, 132), True),
        (boosting(5_000), 1, GpuState(), False),
        (boosting(11_000_000)._replace(n_bytes=10**12), 2, GpuState(), False),
        (boosting(11_000_000)._replace(is_sparse=True), 1, GpuState(), False),
    ],
)
def test_threads_start_up_and_the_bus_all_count(work, n_threads, gpu, wins):
    assert costs.gpu_wins(work, n_threads, gpu) == wins


def test_a_fit_too_short_for_a_cold_gpu_takes_a_warm_one(monkeypatch):
    monkeypatch.setattr(costs, "STEP_SECONDS", 0.5 / (3 * X.size))  # half a second in all
    model = small(FAMILIES[1], n_jobs=1)
    with emulated_gpu(multiprocessors=40) as card:
        assert (model.fit(X, Y).device_, card.allocations) == ("cpu", 0)
        devices.cuda(0)
        assert (model.fit(X, Y).device_, card.allocations) == ("cpu", 0)
        small(FAMILIES[1], device="cuda").fit(X, Y)
        assert model.fit(X, Y).device_ == "cuda:0"
        assert model.set_params(n_jobs=64).fit(X, Y).device_ == "cpu"


def test_shap_values_are_worth_a_gpu_sooner_than_predictions(monkeypatch):
    model = small(n_jobs=1).fit(X, Y)
    monkeypatch.setattr(costs, "STEP_SECONDS", 1e-3)
    with emulated_gpu() as card:
        model.predict(X)
        assert not card.launches
        model.shap_values(X)
        assert card.launches


@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_auto_keeps_a_sparse_table_on_the_cpu(name, binned, slow_cpu):
    table = gputree.Dataset(csr_array(X), Y) if binned else csr_array(X)
    with emulated_gpu() as card:
        model = small(name, n_jobs=1).fit(table, Y)
        model.predict(table)
        model.shap_values(table)
        assert (model.device_, card.allocations) == ("cpu", 0)
        assert model.fit(X, Y).device_ == "cuda:0"


# Memory


@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize("name", FAMILIES)
def test_auto_gives_the_cpus_model_with_any_memory_and_keeps_none(name, pool, slow_cpu):
    def fit(device):
        return small(name, device=device, n_jobs=1, random_state=np.random.RandomState(0)).fit(X, Y)

    expected = fit("cpu").fingerprint_
    outcomes = set()
    for memory in (0, 1 << 12, 1 << 14, 1 << 16, 1 << 24):
        with (
            emulated_gpu(memory=memory, pool=pool) as card,
            warnings.catch_warnings(record=True, action="always") as caught,
            no_collection(),
        ):
            model = fit("auto")
            assert (card.live_bytes, model.fingerprint_) == (0, expected)
            assert card.idle_bytes <= 1024  # the trial of CuPy's compiler
        outcomes.add((model.device_, *("memory" in str(each.message) for each in caught)))
    assert outcomes == {("cpu", True), ("cuda:0",)}


@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_table_on_a_full_gpu_is_trained_on_the_cpu(name, binned, monkeypatch):
    def no_memory(*arguments):
        raise MemoryError

    monkeypatch.setattr(CudaBackend, "tree_builder", no_memory)
    monkeypatch.setattr(CudaBackend, "booster", no_memory)
    with emulated_gpu():
        given = [devices.cuda(0).upload(X), devices.cuda(0).upload(Y)]
        with pytest.warns(UserWarning, match="memory ran out"):
            model = small(name).fit(*([gputree.Dataset(*given)] if binned else given))
    assert (model.device_, model.fingerprint_) == ("cpu", small(name).fit(X, Y).fingerprint_)


def test_a_gpu_too_full_for_a_context_is_passed_over(slow_cpu):
    def full():
        error = RuntimeError("cudaErrorMemoryAllocation")
        error.status = 2
        raise error

    with emulated_gpu():
        sys.modules["cupy"].cuda.runtime.memGetInfo = full
        with pytest.warns(UserWarning, match="memory is full"):
            assert small(n_jobs=1).fit(X, Y).device_ == "cpu"
        with pytest.raises(MemoryError, match="memory is full"):
            small(device="cuda").fit(X, Y)


def test_a_fit_that_ran_out_of_memory_on_the_cpu_is_not_tried_again(monkeypatch):
    calls = []

    def no_memory(*arguments):
        calls.append(1)
        raise MemoryError

    monkeypatch.setattr(CpuBackend, "bin", no_memory)
    with pytest.raises(MemoryError):
        small().fit(X, Y)
    assert calls == [1]


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failed_fit_gives_its_memory_back_while_the_error_is_kept(error, monkeypatch):
    def fail(*arguments):
        try:
            raise LookupError
        except LookupError as cause:
            raise error("planted") from cause

    monkeypatch.setattr(CudaBackend, "tree_builder", fail)
    with emulated_gpu() as card, no_collection():
        own = devices.cuda(0).upload(X)
        held = card.live_bytes
        with pytest.raises(error, match="planted") as caught:
            small(device="cuda").fit(own, Y)
        assert (card.live_bytes, card.idle_bytes) == (held, 0)
        assert_array_equal(own.get(), X)
    steps = traceback.extract_tb(caught.value.__traceback__)
    assert {"fit", "grow_batch"} < {step.name for step in steps}
    assert (steps[-1].name, steps[-1].line) == ("fail", 'raise error("planted") from cause')
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[0].line == "raise LookupError"


def test_a_pool_that_a_fit_did_not_grow_is_left_alone():
    with emulated_gpu() as card:
        devices.cuda(0).empty((64 << 20,), np.uint8)
        small(device="cuda").fit(X, Y)
        assert card.idle_bytes == 64 << 20


def test_only_a_large_prediction_gives_memory_back(monkeypatch):
    model = small(device="cpu").fit(X, Y).set_params(device="cuda")
    with emulated_gpu() as card:
        model.predict(X[:1])
        assert card.idle_bytes
        monkeypatch.setattr(devices, "_PREDICTION_SPARE_BYTES", X.nbytes // 2)
        model.predict(X)
        assert not card.idle_bytes


@pytest.mark.parametrize("method", ["predict", "apply", "shap_values"])
def test_a_full_gpu_leaves_a_prediction_to_the_cpu(method, slow_cpu):
    model = small(device="cpu", n_jobs=1).fit(X, Y)
    expected = getattr(model, method)(X)
    with emulated_gpu(memory=1024, pool=False), pytest.warns(UserWarning, match="memory ran out"):
        actual = getattr(model.set_params(device="auto"), method)(X)
    assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_cpu_takes_staged_predictions_over_midway(on_gpu, slow_cpu, monkeypatch):
    model = small(FAMILIES[1], device="cpu", n_jobs=1).fit(X, Y)
    expected = list(model.staged_predict(X))
    with emulated_gpu():
        table = devices.cuda(0).upload(X) if on_gpu else X
        stages = model.set_params(device="auto").staged_predict(table)
        actual = [next(stages)]
        monkeypatch.setattr(CudaPredictor, "__call__", lambda *_: np.empty(1 << 60, np.uint8))
        with pytest.warns(UserWarning, match="memory ran out"):
            actual += stages
        assert {isinstance(stage, DeviceArray) for stage in actual} == {on_gpu}
        assert_array_equal(list(map(devices.to_host, actual)), expected)


# Other choices


def test_a_card_before_turing_is_refused_in_plain_words(slow_cpu):
    message = "Emulated GPU is too old: it has compute capability 7.0, and gputree needs 7.5"
    with emulated_gpu(capability=(7, 0)):
        with pytest.raises(RuntimeError, match=message):
            small(device="cuda").fit(X, Y)
        with pytest.warns(UserWarning, match=message):
            assert small().fit(X, Y).device_ == "cpu"
    with emulated_gpu(capability=(7, 5)):
        assert devices.cuda_problem() is None


def test_cuda_never_falls_back_but_its_model_predicts_without_it(monkeypatch):
    X, y = numbers(40)
    with emulated_gpu():
        model = quick("DecisionTreeRegressor", device="cuda").fit(X, y)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"CuPy.*install"):
        model.fit(X, y)
    assert model.predict(X).tolist() == y.tolist()


@pytest.mark.gpu
def test_a_real_pool_is_as_a_fit_found_it(real_gpu):
    pool = sys.modules["cupy"].get_default_memory_pool()
    table = devices.cuda(0).upload(X)
    gc.collect()
    pool.free_all_blocks()
    before = pool.used_bytes()
    assert small(FAMILIES[1]).fit(table, Y).device_ == "cuda:0"
    assert pool.used_bytes() == before
    assert pool.free_bytes() < 1 << 20  # what shares a block with an array in use
