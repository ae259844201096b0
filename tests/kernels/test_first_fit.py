"""A first fit compiles on two cores what it will call, and leaves no process behind."""

import signal
import subprocess
import sys
from contextlib import nullcontext, suppress
from unittest import mock

import psutil
import pytest

from gputree.kernels import devices
from gputree.kernels.cpu import first_fit
from gputree.kernels.cpu.rehearsals import REHEARSALS, predict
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
        predict()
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


def test_the_helper_runs_its_kernel_and_exits():
    with first_fit._helper("rounds", "predict") as helper:
        assert helper.wait() == 0


def test_the_helper_and_its_children_exit_when_its_parent_is_gone():
    code = f"""
import os, time
from {first_fit.__name__} import _exit_with_parent
_exit_with_parent() if os.fork() else time.sleep(600)
"""
    # This returns only when the child has closed its end of the pipe, too.
    ended = subprocess.run(
        [sys.executable, "-c", code], input=b"", capture_output=True, process_group=0, timeout=60
    )
    assert ended.returncode == -signal.SIGKILL
