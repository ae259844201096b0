"""A unit is compiled when it is first run, apart from its caller, and a failure ends the kernel."""

import importlib
import signal
import sys
import threading
from unittest import mock

import numba
import numpy as np
import pytest

from gputree.kernels.cpu.boosting import booster
from gputree.kernels.numba import units
from gputree.kernels.numba.jit import _digests
from tests.samples import numbers, quick

SOURCES = {
    "scaling": """
from typing import NamedTuple
from gputree.kernels.numba.jit import inline
from gputree.kernels.numba.units import optional_unit
from gputree.kernels.numba.methods import with_methods

@with_methods
class Scale(NamedTuple):
    factor: float

    @inline
    def of(self, x):
        return self.times(x)

    @optional_unit
    def times(self, x) -> float:
        return self.factor * x
""",
    "parts": """
from gputree.kernels.numba.jit import kernel
from gputree.kernels.numba.units import optional_unit, unit

@optional_unit
def rare(values, scale) -> tuple[float, int]:
    if values[0] < 0:
        raise ValueError("negative")
    return scale.of(values[0]), len(values)

@unit
def usual(values, scale, option) -> float:
    return rare(values, scale)[0] if option else values[0]

@kernel
def whole(values, scale, option):
    return usual(values, scale, option)
""",
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import the sources as a new process would. Return them, and a call of the kernel."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)

    def start():
        for name in SOURCES:
            sys.modules.pop(name, None)
            _digests.pop(name, None)
        scaling, parts = map(importlib.import_module, SOURCES)
        return parts, lambda x, option: parts.whole(np.array([x]), scaling.Scale(2.0), option)

    with mock.patch("gputree.kernels.numba.jit.KERNELS", []):
        yield start


def test_only_what_runs_is_compiled_and_it_is_kept(start):
    for n_hits in (0, 1):
        parts, call = start()
        assert call(3.0, False) == 3
        assert not parts.rare.signatures
        assert call(3.0, True) == 6
        assert [f.stats.cache_hits.total() for f in (parts.usual, parts.rare)] == [n_hits] * 2
    with pytest.raises(ValueError, match="negative"):
        call(-3.0, True)


def test_others_hear_of_the_units_that_every_fit_needs_and_can_load_all(start, monkeypatch):
    heard = []
    monkeypatch.setattr(units, "listeners", [heard.append])
    start()[1](3.0, False)
    parts, call = start()
    (description,) = heard
    assert units.load(description) in parts.usual.overloads.values()
    call(3.0, False)
    units.load_all_of(*parts.whole.overloads.values())
    assert parts.rare.signatures


def test_an_edit_of_an_arguments_method_reaches_the_unit(start, tmp_path):
    assert start()[1](3.0, True) == 6
    (tmp_path / "scaling.py").write_text(SOURCES["scaling"].replace("*", "+"))
    assert start()[1](3.0, True) == 5


def test_ctrl_c_while_a_unit_loads_ends_the_kernel_and_it_still_works(start):
    _, call = start()

    def interrupted(description, load=units.load):
        signal.raise_signal(signal.SIGINT)
        return load(description)

    with mock.patch.object(units, "load", interrupted), pytest.raises(KeyboardInterrupt):
        call(3.0, True)
    assert call(3.0, True) == 6
    with mock.patch.object(units, "load", side_effect=MemoryError), pytest.raises(MemoryError):
        start()[1](3.0, True)


def test_a_boosters_threads_do_not_wait_for_one_that_failed(monkeypatch):
    run_rounds, main = booster.run_rounds, threading.current_thread()

    def fail_off_the_main_thread(task_counter, workspace, first_round, n_rounds, *others):
        if threading.current_thread() is main:
            return run_rounds(task_counter, workspace, first_round, n_rounds, *others)
        run_rounds(task_counter, workspace, first_round, 0, *others)  # It meets no barrier.
        raise MemoryError

    monkeypatch.setattr(booster, "run_rounds", fail_off_the_main_thread)
    monkeypatch.setattr(booster, "_WORK_PER_THREAD", 1)
    with pytest.raises(MemoryError):
        quick("HistGradientBoostingRegressor", device="cpu", n_jobs=2).fit(*numbers(200, 3))
