"""Check the CUDA back end on a real GPU: `python -m bench.gpu_check`."""

import shutil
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
BUDGET_SECONDS = 480
SANITIZER = "compute-sanitizer"

_PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
# A sanitizer slows kernels many times over, so each gets small tests that reach what it watches.
_SANITIZED = {
    "memcheck": "not large and not fits",
    "racecheck": "test_grove and not large and (missing or gini or newton)",
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Outcome(NamedTuple):
    step: str
    verdict: str
    seconds: float


def commands() -> dict[str, list[str]]:
    steps = {"tests": _PYTEST}
    for tool, selection in _SANITIZED.items():
        watch = [SANITIZER, "--tool", tool, "--error-exitcode", "1"]
        steps[tool] = [*watch, *_PYTEST, "tests/kernels/cuda", "-k", selection]
    steps["benchmark"] = [sys.executable, "-m", "bench", "--case", "cuda", "--repeats", "2"]
    return steps


def run(step: str, command: list[str]) -> Outcome:
    if not shutil.which(command[0]):
        return Outcome(step, f"not run: {command[0]} is not on the PATH", 0.0)
    start = time.perf_counter()
    status = subprocess.run(command, cwd=ROOT, check=False).returncode
    verdict = f"failed with status {status}" if status else "passed"
    return Outcome(step, verdict, time.perf_counter() - start)


@app.command()
def main(
    step: Annotated[
        list[str] | None, typer.Option(help=f"Any of {', '.join(commands())}. Default: all.")
    ] = None,
) -> None:
    """Run the GPU tests, compute-sanitizer and the CUDA benchmark. Exit with 1 unless all pass."""
    console, steps = Console(markup=False, highlight=False), commands()
    chosen = check_choices("--step", step, steps) or list(steps)
    if problem := cuda_problem():
        console.print(f"There is no GPU to check: {problem}.")
        raise typer.Exit(1)
    outcomes = []
    for name in chosen:
        console.rule(name)
        outcomes.append(run(name, steps[name]))
    rows = [[name, verdict, f"{seconds:.0f}"] for name, verdict, seconds in outcomes]
    total = (
        f"{sum(outcome.seconds for outcome in outcomes):.0f} s, of a budget of {BUDGET_SECONDS}."
    )
    Grid("GPU check", ["Step", "Result", "Seconds"], rows, [total]).show(console)
    if any(outcome.verdict != "passed" for outcome in outcomes):
        raise typer.Exit(1)


if __name__ == "__main__":
    app(prog_name="python -m bench.gpu_check")
