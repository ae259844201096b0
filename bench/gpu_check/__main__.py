"""The command, which runs the steps in turn and gives the verdict."""

import re
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Annotated

import typer
from rich.console import Console
from typer import Option

from bench.gpu_check import card, correctness, gpu_tests, sanitizers, speed, summary
from bench.gpu_check.jobs import Job, Scheduler
from bench.gpu_check.report import Report, Status
from bench.output import check_choices

STEPS = ("correctness", "speed", "sanitizers")
STEP_SECONDS = 450  # With the imports and the summary, a step then ends within 8 minutes.

_SANITIZERS_SHARE = 0.7  # of their step's time; the sweep has the rest
_SHOWN_OBJECTIONS = 20
_WIDTH = 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _phases(
    step: str, sizes: card.Sizes, tests: list[str], scratch: Path
) -> list[tuple[list[Job], int, float]]:
    """List a step's jobs, how many run at once, and the share of its time by which they end."""
    if step == "correctness":
        return [([*correctness.jobs(sizes), gpu_tests.job(tests)], sizes.processes, 1)]
    if step == "speed":
        return [(speed.jobs(sizes, scratch), 1, 1)]
    return [
        (sanitizers.jobs(sizes), sizes.processes, _SANITIZERS_SHARE),
        (sanitizers.sweep_jobs(sizes), 1, 1),
    ]


def _run(scheduler: Scheduler, scratch: Path, console: Console) -> None:
    report = scheduler.report
    options = report.options
    began = monotonic()
    scheduler.run([card.job()], 1, began + options["seconds"])
    found = report.checks[card.NAME]
    if found.status is not Status.PASSED:
        return
    sizes = card.sizes(found.facts, options["rows"], options["trees"])
    found.facts["sizes"] = sizes._asdict()
    console.print(f"{found.facts['machine']}. Tables have up to {sizes.rows:,} rows.")
    scheduler.only = options["only"]
    for step in report.steps:
        console.rule(step)
        scheduler.step = step
        for jobs, n_processes, share in _phases(step, sizes, options["tests"], scratch):
            scheduler.run(jobs, n_processes, began + share * options["seconds"])
        report.steps[step] = monotonic() - began
        began = monotonic()
    if len(report.checks) == 1:
        report.end(card.NAME, Status.FAILED, f"--only {options['only']!r} matches no check")


def _conclude(report: Report, path: Path, console: Console) -> None:
    grids = summary.grids(report)
    path.with_suffix(".md").write_text("\n".join(grid.markdown() for grid in grids), "utf-8")
    for grid in grids:
        grid.show(console)
    for objection in report.objections()[:_SHOWN_OBJECTIONS]:
        console.print(f"- {objection}", soft_wrap=True)
    counts = ", ".join(f"{number} {status}" for status, number in report.counts().items())
    console.print(f"{report.verdict}: {counts}. The file to send is {path}", soft_wrap=True)


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise typer.BadParameter(f"it is no regular expression: {error}") from None


@app.command()
def main(
    step: Annotated[
        list[str] | None, Option(help=f"Any of {', '.join(STEPS)}. Default: all.")
    ] = None,
    out: Annotated[Path, Option(file_okay=False, help="Folder of the results.")] = Path(
        "build/gpu-check"
    ),
    limit: Annotated[float, Option(min=1, help="Seconds that each step may take.")] = STEP_SECONDS,
    rows: Annotated[
        int | None, Option(min=1200, help="Of the largest table. Default: what the machine fits.")
    ] = None,
    trees: Annotated[int | None, Option(min=1, help="The most trees or rounds of a model.")] = None,
    tests: Annotated[
        list[str] | None, Option(help="Files or folders of the gpu tests. Default: tests.")
    ] = None,
    only: Annotated[
        str, Option(callback=_pattern, help="A regular expression for the names of the checks.")
    ] = "",
) -> None:
    """Check gputree's results and speed on this machine's GPU. Exit with 0 for PASS, 1 for FAIL."""
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else _WIDTH)
    steps = check_choices("--step", step, STEPS)
    options = {"seconds": limit, "rows": rows, "trees": trees, "tests": tests or ["tests"]}
    report = Report(options | {"only": only}, dict.fromkeys(steps))
    path = out.resolve() / f"{'-'.join(steps)}.json"
    path.with_suffix(".log").unlink(missing_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        scheduler = Scheduler(report, path, Path(scratch), console)
        try:
            _run(scheduler, Path(scratch), console)
        except KeyboardInterrupt:
            console.print("Interrupted.")
        scheduler.save()
    _conclude(report, path, console)
    raise typer.Exit(0 if report.verdict == "PASS" else 1)


if __name__ == "__main__":
    app(prog_name="python -m bench.gpu_check")
