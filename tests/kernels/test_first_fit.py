"""A first fit compiles on two cores what it will call, and leaves no process behind."""

import signal
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from unittest import mock

import numba
import psutil
import pytest

from gputree.kernels import devices
from gputree.kernels.cpu import first_fit
from gputree.kernels.cpu.rehearsals import REHEARSALS
from gputree.kernels.numba.disk_cache import KernelCache
from tests.samples import numbers, quick
from tests.variants import variants_called

X, Y = numbers(200, 3)


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "DecisionTreeRegressor", "HistGradientBoostingRegressor"]
)
def test_the_rehearsals_compile_what_a_default_fit_calls(name):
    spy = mock.Mock(return_value=nullcontext())
    with variants_called() as called, mock.patch.object(devices, "compiling_ahead", spy):
        quick(name, device="cpu").fit(X, Y).predict(X.astype(float)[:9])
    rehearsal = REHEARSALS[spy.call_args.args[1]]
    with variants_called() as rehearsed:
        rehearsal.run()
        REHEARSALS["finish and predict"].run()
    largest = {rehearsal.kernel.py_func.__name__, "_finish", "_predict"}
    assert {name for name, *_ in rehearsed & called} >= largest


@pytest.fixture
def helpers(monkeypatch):
    """The processes that are started, where the cache seems empty and the helper never ends."""
    started = []
    start = subprocess.Popen

    def start_sleeper(command, **options):
        started.append(start([command[0], "-c", "import time; time.sleep(600)"], **options))
        return started[-1]

    monkeypatch.setattr(first_fit, "unchecked", set(REHEARSALS))
    monkeypatch.setattr(first_fit, "subprocess", mock.Mock(wraps=subprocess, PIPE=-1, DEVNULL=-3))
    monkeypatch.setattr(KernelCache, "has_any", lambda *_: False)
    monkeypatch.setattr(KernelCache, "locked", lambda *_, **__: nullcontext(True))
    first_fit.subprocess.Popen = start_sleeper
    return started


def fit(y=Y, n_jobs=2):
    return quick("RandomForestClassifier", device="cpu", n_jobs=n_jobs).fit(X, y)


@pytest.mark.parametrize("y", [Y, Y[:5]], ids=["fitted", "refused"])
def test_the_helper_ends_with_the_fit(helpers, y):
    with suppress(ValueError):
        fit(y)
    fit()
    (helper,) = helpers
    assert not psutil.pid_exists(helper.pid)


def test_no_helper_starts_for_one_thread_or_in_another_program(helpers, monkeypatch):
    alone = fit(n_jobs=1)
    monkeypatch.setattr(sys, "executable", "/usr/bin/uwsgi")
    assert fit().fingerprint_ == alone.fingerprint_
    assert not helpers


def test_the_helper_compiles_what_it_is_told_and_all_ends_with_its_parent(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    with first_fit._helper() as helper:
        helper.stdin.write(b"finish\nrounds\n")
        while not any(tmp_path.rglob("*.nbc")):
            assert helper.poll() is None
            time.sleep(0.05)
        children = psutil.Process(helper.pid).children()
        helper.stdin.close()  # as the system does if the parent is killed
        assert helper.wait(60) == -signal.SIGKILL
        while any(map(is_running, children)):
            time.sleep(0.05)
    assert children
    assert not any(tmp_path.rglob("*run_rounds*.nbc"))


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
