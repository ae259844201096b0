"""Results as tables, for the terminal and for Markdown, and as JSON."""

from collections.abc import Iterable
from dataclasses import asdict
from statistics import geometric_mean
from typing import Any, NamedTuple

from bench.cases import CASES, GROUPS, MEAN_TARGETS
from bench.output import Grid
from bench.results import OURS_ON_A_TENTH, Record, Result, Sheet
from bench.targets import Faster, judge
from gputree.comparison.contestants import OURS

TARGET_THREADS = 2
OTHER_SETUP = "other setup"


class Line(NamedTuple):
    """One target, and what became of it."""

    case: str
    target: str
    measured: str
    verdict: str


def verdicts(sheet: Sheet, names: Iterable[str]) -> list[Line]:
    """Judge the named cases' targets. A run on another setup than theirs cannot settle them."""
    names = list(names)
    lines = [_mean_verdict(sheet, group) for group in MEAN_TARGETS if {*GROUPS[group]} <= {*names}]
    for name in names:
        for target in CASES[name].targets:
            word, evidence = judge(target, sheet.results(name))
            is_measured = name in sheet.records
            outcome = (evidence, word) if is_measured else ("", "not measured")
            lines.append(Line(name, str(target), *outcome))
    if (sheet.device, sheet.threads, sheet.scale) == ("cpu", TARGET_THREADS, 1):
        return lines
    return [line._replace(verdict=OTHER_SETUP) if line.measured else line for line in lines]


def _mean_verdict(sheet: Sheet, group: str) -> Line:
    """A speed counts only on the tables where gputree's score is as good as that peer's."""
    claim = f"{MEAN_TARGETS[group]:g}x the fastest peer, as a geometric mean"
    equal = []
    worse = []
    for name in GROUPS[group]:
        results = sheet.results(name)
        ratios = sheet.records[name].ratios() if results else {}
        if not {*CASES[name].peers} <= {*ratios}:
            return Line(group, claim, "", "not measured")
        race = next(target for target in CASES[name].targets if isinstance(target, Faster))
        fastest = race.fastest(results, ratios)
        if (quality := race.quality(results[OURS], results[fastest])) and quality[0]:
            equal.append(ratios[fastest].median)
        else:
            worse.append(CASES[name].table.source)
    mean = geometric_mean(equal) if equal else 0
    measured = f"{mean:.2f}x on {len(equal)} tables" if equal else "none"
    measured += f"; left out for a worse score: {', '.join(worse)}" if worse else ""
    return Line(group, claim, measured, "met" if mean >= MEAN_TARGETS[group] else "missed")


def case_grid(name: str, record: Record) -> Grid:
    """List each contestant's time, its ratio to gputree's, its test score and its memory."""
    ratios = record.ratios()
    rows = []
    notes = []
    for who, result in record.results.items():
        score = "" if result.score is None else f"{result.score:.4f}"
        loss = "" if result.loss is None else f"{result.loss:.5g}"
        peak = "" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.0f} MB"
        label = f"{who} (GPU)" if result.device == "cuda" else who
        times = [_time(result), _runs(result), str(ratios.get(who, ""))]
        rows.append([label, *times, score, loss, peak])
        if result.problem:
            notes.append(f"{who}: {result.problem}.")
        if who in ratios and result.run != record.results[OURS].run:
            notes.append(f"{who} was timed in another run than {OURS}, not in alternation.")
    header = ["Contestant", "Time", "Runs", "Time / gputree's", "Test score", "Loss", "Peak memory"]
    return Grid(f"{name}. {record.work}", header, rows, notes)


def target_grid(sheet: Sheet, names: Iterable[str]) -> Grid:
    """List every target of the named cases with its verdict, and state the setup."""
    lines = verdicts(sheet, names)
    versions = {
        f"{who} {result.version}"
        for record in sheet.records.values()
        for who, result in record.results.items()
        if result.version and who != OURS_ON_A_TENTH
    }
    notes = [f"{sheet.setup}.", f"Versions: {', '.join(sorted(versions)) or 'none'}."]
    if any(line.verdict == OTHER_SETUP for line in lines):
        notes.append(f"A verdict needs the CPU, scale 1 and {TARGET_THREADS} threads.")
    return Grid("Targets", ["Case", "Target", "Measured", "Verdict"], [*map(list, lines)], notes)


def markdown(sheet: Sheet) -> str:
    """Give the verdicts on all targets, measured or not, and then each case that was run."""
    cases = (case_grid(name, sheet.records[name]) for name in CASES if name in sheet.records)
    return "\n".join(grid.markdown() for grid in (target_grid(sheet, CASES), *cases))


def as_json(sheet: Sheet) -> dict[str, Any]:
    """Give what `Sheet.read` reads back, with the ratios and verdicts that follow from it."""
    content = asdict(sheet)
    for name, record in sheet.records.items():
        ratios = {peer: ratio._asdict() for peer, ratio in record.ratios().items()}
        content["records"][name]["ratios"] = ratios
    return content | {"targets": [line._asdict() for line in verdicts(sheet, CASES)]}


def _time(result: Result) -> str:
    if (seconds := result.time) is None:
        return "no result"
    if not result.seconds:
        return f"over {seconds:.1f} s"
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.4g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.4g} µs"


def _runs(result: Result) -> str:
    if not result.seconds:
        return "stopped" if result.over else ""
    return "once" if len(result.seconds) == 1 else str(len(result.seconds))
