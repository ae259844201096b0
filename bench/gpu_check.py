"""Check the CUDA back end on a real GPU: `python -m bench.gpu_check`."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from rich.console import Console

from bench.output import Grid, check_choices
from gputree.kernels.devices import cuda_problem

ROOT = Path(__file__).parent.parent
STEP_SECONDS = 540
SANITIZER = "compute-sanitizer"

_PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
# A sanitizer slows kernels many times over, so each gets small tests that reach what it watches.
_SANITIZED = {
    "memcheck": "not large and not fits",
    "racecheck": "test_builder and not large and (missing or gini or newton)",
}
# CuPy probes the driver with calls that are meant to fail, and those would count as errors.
_SANITIZER_FLAGS = ["--error-exitcode", "1", "--report-api-errors", "no"]

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Outcome(NamedTuple):
    step: str
    verdict: str
    seconds: float


def commands() -> dict[str, list[str]]:
    """The steps in order. The benchmark comes early, since a sanitizer may use up its time."""
    steps = {
        "tests": _PYTEST,
        "benchmark": [sys.executable, "-m", "bench", "--case", "cuda", "--repeats", "2"],
    }
    for tool, selection in _SANITIZED.items():
        # An overrun into the spare part of a pooled block would go unseen.
        tests = [*_PYTEST, "--no-memory-pool", "tests/kernels/cuda", "-k", selection]
        steps[tool] = [SANITIZER, "--tool", tool, *_SANITIZER_FLAGS, *tests]
    return steps


def run(step: str, command: list[str], limit: float) -> Outcome:
    """Run one step. After ``limit`` seconds, kill it and every process that it started."""
    if not shutil.which(command[0]):
        return Outcome(step, f"not run: {command[0]} is not on the PATH", 0.0)
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            status = process.wait(limit)
            verdict = f"failed with status {status}" if status else "passed"
        except subprocess.TimeoutExpired:
            verdict = f"stopped at its limit of {limit:g} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    return Outcome(step, verdict, time.perf_counter() - start)


@app.command()
def main(
    step: Annotated[
        list[str] | None, typer.Option(help=f"Any of {', '.join(commands())}. Default: all.")
    ] = None,
    limit: Annotated[float, typer.Option(help="Seconds that each step may take.")] = STEP_SECONDS,
) -> None:
    """Run the GPU tests, the CUDA benchmark and compute-sanitizer. Exit with 1 unless all pass."""
    console = Console(markup=False, highlight=False)
    steps = commands()
    chosen = check_choices("--step", step, steps) or list(steps)
    if problem := cuda_problem():
        console.print(f"There is no GPU to check: {problem}.")
        raise typer.Exit(1)
    outcomes = []
    for name in chosen:
        console.rule(name)
        outcomes.append(run(name, steps[name], limit))
    rows = [[name, verdict, f"{seconds:.0f}"] for name, verdict, seconds in outcomes]
    total = f"{sum(outcome.seconds for outcome in outcomes):.0f} s in all."
    Grid("GPU check", ["Step", "Result", "Seconds"], rows, [total]).show(console)
    if any(outcome.verdict != "passed" for outcome in outcomes):
        raise typer.Exit(1)


if __name__ == "__main__":
    app(prog_name="python -m bench.gpu_check")
