from dataclasses import replace

import pytest
from typer.testing import CliRunner

from bench.__main__ import app
from bench.cases import CASES
from gputree.comparison import trial


@pytest.fixture(autouse=True)
def _each_call_is_timed_once(monkeypatch):
    monkeypatch.setattr(trial, "SHORTEST_TIMING", 0)


@pytest.fixture
def toy_cases(monkeypatch):
    """Every case with two trees at most."""
    for name, case in CASES.items():
        monkeypatch.setitem(CASES, name, replace(case, model=case.model.with_at_most(2)))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results.json"


@pytest.fixture
def command(toy_cases, tmp_path, out):
    """Run `python -m bench` on the smallest tables."""

    def run(options):
        files = ["--out", str(out), "--cache", str(tmp_path / "tables")]
        arguments = [*files, "--scale", "1e-6", "--repeats", "1", *options.split()]
        return CliRunner().invoke(app, arguments, env={"COLUMNS": "200"}, catch_exceptions=False)

    return run
