from functools import partial

import pytest

import gputree
from gputree.comparison import machine, runner, trial


@pytest.fixture
def in_process(monkeypatch):
    """Run every contestant here, and time each call once. A new process takes seconds."""
    monkeypatch.setattr(trial, "SHORTEST_TIMING", 0)
    monkeypatch.setattr(machine, "resident_bytes", lambda: None)  # It collects the garbage.
    monkeypatch.setattr(runner, "run", partial(runner.run, in_process=True))


@pytest.fixture
def compare(in_process):
    options = {"mode": "same", "rounds": 5, "leaves": 4, "peers": [], "n_jobs": 1}
    return partial(gputree.compare, **options, device="cpu", time_limit=None, verbose=False)
