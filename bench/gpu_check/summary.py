"""A report as tables."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from bench.gpu_check.report import Check, Facts, Report, Status
from bench.output import Grid
from gputree.comparison.contestants import OURS

_SHOWN_KERNELS = 5
_SECONDS = "{:.3f}".format


def _megabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e6:,.0f}"


_TIMES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "Cold fit": ("cold_fit", _SECONDS),
    "Warm fit": ("warm_fit", _SECONDS),
    "Over gputree": ("ratio", "{:.2f}x".format),
    "Host": ("host_seconds", _SECONDS),
    "Kernels": ("kernel_seconds", _SECONDS),
    "Cold predict": ("cold_predict", _SECONDS),
    "Warm predict": ("warm_predict", _SECONDS),
}
_MODELS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "Path": ("path", str),
    "Rounds": ("rounds", str),
    "Device MB": ("device_bytes", _megabytes),
    "Host MB": ("host_bytes", _megabytes),
    "Log loss": ("log_loss", "{:.4f}".format),
    "Accuracy": ("accuracy", "{:.4f}".format),
}


def grids(report: Report) -> list[Grid]:
    checks = list(report.checks.values())
    timed = _with_ratios([check for check in checks if "cold_fit" in check.facts])
    every = [
        _facts_grid("Seconds", _TIMES, timed),
        _facts_grid("Paths, peak memory and test scores", _MODELS, timed),
        _kernel_grid(timed),
        *(Grid(**check.facts["grid"]) for check in checks if "grid" in check.facts),
        _status_grid(report),
    ]
    return [grid for grid in every if grid.rows]


def _with_ratios(checks: list[Check]) -> dict[str, Facts]:
    """Put each peer after gputree's run of the same work, with the ratio of their warm fits."""
    ours = {
        c.facts["work"]: c.facts.get("warm_fit") for c in checks if c.facts["contestant"] == OURS
    }
    works = [check.facts["work"] for check in checks]
    timed = {}
    for check in sorted(checks, key=lambda check: works.index(check.facts["work"])):
        timed[check.name] = facts = dict(check.facts)
        if facts["contestant"] != OURS and "warm_fit" in facts and (own := ours.get(facts["work"])):
            facts["ratio"] = facts["warm_fit"] / own
    return timed


def _facts_grid(
    title: str, columns: dict[str, tuple[str, Callable[[Any], str]]], timed: dict[str, Facts]
) -> Grid:
    rows = [
        [
            name,
            *("" if facts.get(key) is None else show(facts[key]) for key, show in columns.values()),
        ]
        for name, facts in timed.items()
    ]
    return Grid(title, ["Work", *columns], rows, [])


def _kernel_grid(timed: dict[str, Facts]) -> Grid:
    rows = []
    for name, facts in timed.items():
        seconds: Counter[str] = Counter(facts.get("kernels"))
        if longest := seconds.most_common(_SHOWN_KERNELS):
            rows.append([name, ", ".join(f"{kernel} {1000 * s:.1f}" for kernel, s in longest)])
    return Grid("The longest kernels", ["Work", "Milliseconds in one fit"], rows, [])


def _status_grid(report: Report) -> Grid:
    """List the checks that did not pass, with the tests of a file together, and count them all."""
    others = Counter(
        (check.name.partition("::")[0], check.status)
        for check in report.checks.values()
        if check.status is not Status.PASSED
    )
    rows = [[name, status, str(number)] for (name, status), number in others.items()]
    rows.append(["All others", Status.PASSED, str(len(report.checks) - others.total())])
    notes = [f"{step} took {s:.0f} s." for step, s in report.steps.items() if s is not None]
    for check in report.checks.values():
        if files := check.facts.get("skipped_files"):
            notes.append(f"These files of tests need packages that are absent: {', '.join(files)}.")
    return Grid("Checks", ["Check", "Result", "Count"], rows, notes)
