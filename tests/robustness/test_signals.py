"""A signal whose handler raises ends any call with that exception, and harms nothing."""

import pickle
import signal
import threading
import weakref
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba.core import event, serialize
from scipy import sparse

import gputree
from gputree.kernels.cpu.boosting.barrier import COUNTER_STRIDE, all_started
from gputree.kernels.cpu.predict import predictor as predict
from gputree.kernels.cpu.predict import prepared
from gputree.kernels.cpu.runtime.thread_pool import ABORTED, parallel_run
from gputree.kernels.numba import interrupts
from gputree.kernels.numba.disk_cache import KernelCache
from gputree.kernels.numba.interrupts import call_detached, interruptible
from gputree.kernels.numba.jit import _GuardedDispatcher
from gputree.kernels.rules import arithmetic
from tests.emulator import emulated_gpu
from tests.robustness.zoo import each, join_lanes, noisy, small

X, Y = noisy()
LARGE = noisy(60_000)  # enough to be shared among threads


# Ctrl-C


@contextmanager
def ctrl_c_after(cpu_seconds):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGVTALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
            yield
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("n_jobs", [1, 2])
@each(
    [
        gputree.RandomForestClassifier,
        gputree.AdaBoostClassifier,
        gputree.HistGradientBoostingRegressor,
    ]
)
def test_ctrl_c_ends_a_fit_of_hours_and_its_threads(kind, n_jobs):
    model = small(kind, n_jobs=n_jobs, early_stopping=False, learning_rate=0.001).fit(*LARGE)
    expected = model.fingerprint_
    rounds = {"n_estimators", "max_iter"} & model.get_params().keys()
    with ctrl_c_after(0.5):
        model.set_params(**dict.fromkeys(rounds, 500_000)).fit(*LARGE)
    join_lanes()
    assert model.fingerprint_ == expected
    assert model.set_params(**dict.fromkeys(rounds, 3)).fit(*LARGE).fingerprint_ == expected


def test_ctrl_c_is_safe_while_a_kernel_hands_back_its_results():
    """On a small table, that is where a fair share of the time goes."""
    model = small(gputree.HistGradientBoostingRegressor, early_stopping=False).fit(X, Y)
    for _ in range(60):
        with ctrl_c_after(0.02):
            model.set_params(max_iter=500_000).fit(X, Y)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError, SystemExit])
def test_a_signal_does_not_wait_for_a_long_kernel(error):
    caller = threading.get_ident()
    released = threading.Event()
    task_counters = []

    def long_kernel(task_counter):
        assert threading.get_ident() != caller
        task_counters.append(task_counter)
        while not released.wait(0.05):
            signal.pthread_kill(caller, signal.SIGUSR1)

    def interrupt_once(*arguments):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        raise error

    signal.signal(signal.SIGUSR1, interrupt_once)
    with pytest.raises(error):
        parallel_run(1, long_kernel, long=True)
    released.set()
    assert task_counters[0][0] > 2**40


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("max_depth", [2, None])
def test_ctrl_c_ends_a_long_prediction(max_depth, form, monkeypatch):
    """The kernel runs on other threads, which take no more rows after Ctrl-C."""
    model = gputree.RandomForestRegressor(100, max_depth=max_depth, n_jobs=1).fit(*noisy(2000))
    table = form(np.tile(LARGE[0], (4, 1)))
    task_counters = []

    def interrupt(task_counter, *arguments):
        task_counters.append(task_counter)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert stopped.wait(60)

    stopped = threading.Event()
    monkeypatch.setattr(predict, "_predict", interrupt)
    monkeypatch.setattr(predict, "_predict_sparse", interrupt)
    for name in ("descend_blocks", "sweep_rows", "sweep_bins"):
        monkeypatch.setattr(prepared, name, interrupt)
    monkeypatch.setattr(prepared, "_LONG_SWEEP", 0)  # Small trees would need millions of rows.
    with ctrl_c_after(0):
        model.predict(table)
    stopped.set()
    assert task_counters[0][0] > 2**40


def test_ctrl_c_does_not_wait_for_a_detached_call():
    assert call_detached(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        call_detached(divmod, 7, 0)
    stopped = threading.Event()

    def long_call():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        stopped.wait(60)

    with ctrl_c_after(0):
        call_detached(long_call)
    stopped.set()


# Other signals


def time_is_up(number, frame):
    raise TimeoutError


@contextmanager
def handling(number, handler=time_is_up):
    earlier = signal.signal(number, handler)
    try:
        yield
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, earlier)


class Trap(dict):
    """Numba's memo of the types that kernels return. Its n-th look-up sends a signal."""

    def __init__(self, memo, number, n):
        super().__init__(memo)
        self.number, self.n_left = number, n

    def __getitem__(self, key):
        self.n_left -= 1
        if not self.n_left:
            signal.raise_signal(self.number)
        return super().__getitem__(key)


def fitted(kind, **options):
    return small(kind, n_jobs=1, max_depth=3, **options).fit(X, Y)


CALLS = {
    "fit a forest": lambda: partial(fitted, gputree.RandomForestClassifier),
    "fit a booster": lambda: partial(fitted, gputree.HistGradientBoostingRegressor),
    "Dataset": lambda: partial(gputree.Dataset, X, Y),
    # Of the kernels that predict, only that of a log link returns an array.
    "predict": lambda: partial(
        fitted(gputree.HistGradientBoostingRegressor, loss="poisson").predict, X
    ),
    "SHAP": lambda: partial(fitted(gputree.RandomForestClassifier).shap_values, X),
    "prune": lambda: partial(fitted(gputree.DecisionTreeClassifier).prune, "reduced_error", X, Y),
    "describe": lambda: partial(
        lambda data: pickle.loads(data).describe(),
        pickle.dumps(fitted(gputree.RandomForestClassifier)),
    ),
    "a bare kernel": lambda: partial(arithmetic.exps, np.zeros(3)),
}


@pytest.mark.parametrize("number", [signal.SIGALRM, signal.SIGTERM])
@pytest.mark.parametrize("name", CALLS)
def test_a_signal_is_safe_at_each_array_that_a_kernel_returns(name, number, monkeypatch):
    call = CALLS[name]()
    call()
    monkeypatch.setattr(serialize, "_unpickled_memo", Trap(serialize._unpickled_memo, number, 0))
    call()
    n_places = -serialize._unpickled_memo.n_left
    assert n_places > 0
    for place in np.unique(np.linspace(1, n_places, 12, dtype=int)):
        serialize._unpickled_memo.n_left = place
        with handling(number), pytest.raises(TimeoutError):
            call()


@each([gputree.RandomForestClassifier, gputree.HistGradientBoostingRegressor])
def test_a_time_limit_ends_a_fit_wherever_it_lands(kind):
    fitted(kind)
    model = small(kind, n_jobs=1, n_estimators=5000, max_iter=500_000, early_stopping=False)
    for microseconds in range(1000, 9000, 200):
        with handling(signal.SIGALRM), pytest.raises(TimeoutError):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, microseconds / 1e6)
            while True:
                model.fit(X, Y)


def test_a_signal_ends_compiling_at_the_next_pass_and_the_kernel_still_works():
    kernel = numba.njit(lambda x: x + 1)
    kernel.__class__ = _GuardedDispatcher
    kernel._cache = KernelCache(kernel.py_func)
    kernel._cache.disable()
    passes = []

    class Sender(event.Listener):
        def on_start(self, started):
            pass

        def on_end(self, ended):
            passes.append(ended)
            if len(passes) == 3:
                signal.raise_signal(signal.SIGTERM)

    with handling(signal.SIGTERM), event.install_listener("numba:run_pass", Sender()):
        with pytest.raises(TimeoutError):
            kernel(1)
        assert len(passes) <= 4
        assert kernel(1) == 2


def in_a_weak_reference(*numbers):
    """Python would discard an exception there."""
    for number in numbers:
        weakref.finalize(set(), signal.raise_signal, number)


def test_each_held_handler_runs_once_even_if_another_raises():
    calls = []
    with (
        handling(signal.SIGTERM),
        handling(signal.SIGUSR1, lambda number, frame: calls.append(number)),
        pytest.raises(TimeoutError),
        interruptible(),
    ):
        in_a_weak_reference(signal.SIGTERM, signal.SIGUSR1)
    assert calls == [signal.SIGUSR1]


def test_a_handler_that_a_handler_installs_is_guarded_and_kept():
    earlier = signal.signal(signal.SIGUSR1, lambda number, frame: signal.signal(number, time_is_up))
    with pytest.raises(TimeoutError), interruptible():  # noqa: PT012
        signal.raise_signal(signal.SIGUSR1)
        in_a_weak_reference(signal.SIGUSR1)
    assert signal.signal(signal.SIGUSR1, earlier) is time_is_up


def test_a_boosters_threads_all_go_on_or_all_stop_whenever_the_signal_comes():
    starts = numba.njit(lambda *arguments: all_started(*arguments))
    for seen_by_first, expected in ((2, True), (ABORTED, False)):
        counters = np.zeros(3 * COUNTER_STRIDE, np.int64)
        assert starts(np.array([seen_by_first]), counters, 0, 2) == expected
        assert starts(np.array([ABORTED]), counters, 1, 2) == expected


def test_a_wait_ends_though_the_signal_does_not_wake_it():
    """As on Windows, where no signal does. Here it goes to another thread."""
    sender = threading.Timer(0.1, signal.raise_signal, [signal.SIGTERM])
    with handling(signal.SIGTERM), pytest.raises(TimeoutError):  # noqa: PT012
        sender.start()
        interrupts.result_of(Future())


def test_a_time_limit_is_not_taken_for_a_broken_gpu():
    with emulated_gpu(), handling(signal.SIGALRM):
        import cupy

        cupy.cuda.runtime.getDeviceCount = partial(signal.raise_signal, signal.SIGALRM)
        with pytest.raises(TimeoutError):
            small(gputree.RandomForestClassifier, "cuda").fit(X, Y)


@pytest.mark.parametrize("status", ["pending", "finished"], ids=["a slow task", "a slow fetch"])
def test_a_time_limit_is_not_taken_for_a_slow_dask_worker(monkeypatch, status):
    from gputree.distributed import _cluster

    def run_out_of_time(*arguments, **options):
        signal.raise_signal(signal.SIGALRM)

    monkeypatch.setattr(_cluster, "wait", run_out_of_time)
    client = SimpleNamespace(as_current=nullcontext, sync=run_out_of_time, gather=None)
    future = SimpleNamespace(status=status)
    with handling(signal.SIGALRM), pytest.raises(TimeoutError), interruptible():
        next(_cluster.results(client, [future]))
