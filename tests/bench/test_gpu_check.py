import sys

from typer.testing import CliRunner

from bench import gpu_check
from tests.emulator import emulated_gpu


def exiting(status):
    return [sys.executable, "-c", f"raise SystemExit({status})"]


def test_without_a_gpu_it_says_why(monkeypatch):
    monkeypatch.setattr(gpu_check, "cuda_problem", lambda: "CUDA sees no GPU")
    result = CliRunner().invoke(gpu_check.app)
    assert result.exit_code == 1
    assert "CUDA sees no GPU" in result.output


def test_it_passes_only_if_every_step_ran_and_passed(monkeypatch):
    steps = {"good": exiting(0), "bad": exiting(3), "absent": ["no-such-program"]}
    monkeypatch.setattr(gpu_check, "commands", lambda: steps)
    with emulated_gpu():
        results = {name: CliRunner().invoke(gpu_check.app, ["--step", name]) for name in steps}
    assert [result.exit_code for result in results.values()] == [0, 1, 1]
    assert "failed with status 3" in results["bad"].output
    assert "no-such-program is not on the PATH" in results["absent"].output


def test_a_step_is_stopped_at_its_limit_and_the_next_one_runs(monkeypatch):
    steps = {"slow": [sys.executable, "-c", "import time; time.sleep(600)"], "next": ["true"]}
    monkeypatch.setattr(gpu_check, "commands", lambda: steps)
    with emulated_gpu():
        result = CliRunner().invoke(gpu_check.app, ["--limit", "1"])
    assert result.exit_code == 1
    assert "stopped at its limit of 1 s" in result.output
    assert "passed" in result.output


def test_the_sanitizers_come_last_and_see_every_allocation():
    steps = gpu_check.commands()
    assert list(steps) == ["tests", "benchmark", "memcheck", "racecheck"]
    for tool in ("memcheck", "racecheck"):
        assert "--no-memory-pool" in steps[tool]
        assert "--report-api-errors no" in " ".join(steps[tool])
