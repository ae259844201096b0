"""Time gputree beside its peers: `python -m bench`."""

from math import inf, isfinite
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from typer import Option

from bench import report, speed
from bench.cases import CASES, GROUPS
from bench.contestants import library_of
from bench.output import DataOption, Grid, ThreadsOption, check_choices, write_json
from bench.results import Sheet
from bench.tables import UnavailableError
from gputree.comparison import machine
from gputree.comparison.contestants import OURS, installed
from gputree.comparison.runner import NOT_INSTALLED

TIMEOUT = 20.0
CONTESTANTS = (OURS, *sorted({peer for case in CASES.values() for peer in case.peers}))

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _positive(value: float) -> float:
    if not (value > 0 and isfinite(value)):
        raise typer.BadParameter("must be a number above 0")
    return value


@app.command()
def main(
    case: Annotated[
        list[str] | None, Option(help="Cases or groups (see --list). Default: cpu.")
    ] = None,
    contestant: Annotated[
        list[str] | None, Option(help=f"Any of {', '.join(CONTESTANTS)}. Default: all.")
    ] = None,
    scale: Annotated[float, Option(callback=_positive, help="Multiplies the rows.")] = 1.0,
    threads: ThreadsOption = 2,
    gpu: Annotated[bool, Option("--gpu", help="Give the GPU to all that can use it.")] = False,
    repeats: Annotated[int, Option(min=1, help="Rounds of alternation.")] = 3,
    slow: Annotated[float, Option(min=0, help="Run once what takes more seconds.")] = 10.0,
    timeout: Annotated[
        float | None,
        Option(
            min=0,
            help="Stop a peer after so many seconds, unless a verdict needs its time. 0: never.",
            show_default=f"{TIMEOUT:g}",
        ),
    ] = None,
    data: DataOption = None,
    cache: Annotated[Path, Option(help="Keeps the tables as arrays.")] = Path("build/bench/tables"),
    out: Annotated[
        Path, Option(help="JSON to write or merge into; the .md and .png go beside it.")
    ] = Path("build/bench/results.json"),
    resume: Annotated[bool, Option("--resume", help="Skip cases that --out has whole.")] = False,
    in_process: Annotated[
        bool, Option("--in-process", help="Run all in this process, as for a profiler.")
    ] = False,
    list_cases: Annotated[bool, Option("--list", help="Show the cases and stop.")] = False,
) -> None:
    """Time gputree beside its peers, and judge its targets. Exit with 1 if a contestant fails."""
    console = Console(markup=False, highlight=False)
    if list_cases:
        _catalogue().show(console)
        return
    asked = check_choices("--case", case or ["cpu"], [*GROUPS, *CASES])
    names = list(dict.fromkeys(name for word in asked for name in GROUPS.get(word, [word])))
    if in_process and timeout:
        raise typer.BadParameter("--in-process cannot stop a peer: leave out --timeout")
    plan = speed.Plan(
        cache=cache,
        data=data,
        contestants=tuple(check_choices("--contestant", contestant, CONTESTANTS)),
        scale=scale,
        threads=threads,
        device="cuda" if gpu else "cpu",
        repeats=repeats,
        slow=slow,
        timeout=inf if in_process or timeout == 0 else timeout or TIMEOUT,
        in_process=in_process,
    )
    sheet = _open(out, Sheet(machine.describe(), scale, threads, device=plan.device))
    try:
        for name in names:
            if not (resume and _is_whole(name, sheet, plan)):
                _run(name, sheet, plan, out, console)
    finally:
        report.target_grid(sheet, names).show(console)
        _publish(sheet, out, console)
    results = (result for record in sheet.records.values() for result in record.results.values())
    if any(r.run == plan.run and r.problem not in (None, NOT_INSTALLED) for r in results):
        raise typer.Exit(1)


def _catalogue() -> Grid:
    rows = [
        [name, f"{case.measure}: {case.model}", str(case.table), "; ".join(map(str, case.targets))]
        for name, case in CASES.items()
    ]
    groups = [f"{group}: {names[0]} to {names[-1]}" for group, names in GROUPS.items()]
    return Grid("Cases", ["Case", "Work", "Table", "Targets"], rows, ["Groups:", *groups])


def _open(out: Path, new: Sheet) -> Sheet:
    if out.suffix != ".json":
        raise typer.BadParameter("must end in .json", param_hint="--out")
    if not out.exists():
        return new
    try:
        sheet = Sheet.read(out)
    except (ValueError, KeyError, TypeError) as error:
        message = f"{out} is not a file of results ({error}): name another"
        raise typer.BadParameter(message, param_hint="--out") from None
    if sheet.setup != new.setup:
        message = f"{out} holds results for another setup ({sheet.setup}): name another file"
        raise typer.BadParameter(message, param_hint="--out")
    return sheet


def _is_whole(name: str, sheet: Sheet, plan: speed.Plan) -> bool:
    whole = {who for who, result in sheet.results(name).items() if result.whole}
    entrants = plan.entrants(CASES[name])
    return all(who in whole or not installed(library_of(who)) for who in entrants)


def _run(name: str, sheet: Sheet, plan: speed.Plan, out: Path, console: Console) -> None:
    case = CASES[name]
    if not plan.entrants(case):
        return
    try:
        with console.status(name):
            for record in speed.run(case, plan):
                sheet.merge(name, record)
                write_json(out, report.as_json(sheet))
    except UnavailableError as reason:
        console.print(f"{name} skipped: {reason}.")
        return
    report.case_grid(name, sheet.records[name]).show(console)


def _publish(sheet: Sheet, out: Path, console: Console) -> None:
    from bench import chart  # The GPU check collects the tests of this module without matplotlib.

    if not sheet.records:
        return
    written = [out, out.with_suffix(".md")]
    written[1].write_text(report.markdown(sheet), encoding="utf-8")
    if chart.draw(sheet, out.with_suffix(".png")):
        written.append(out.with_suffix(".png"))
    console.print(f"Results are in {', '.join(map(str, written))}.")


if __name__ == "__main__":
    app(prog_name="python -m bench")
