"""Results as tables, for the terminal and for Markdown."""

from bench.cases import CASES
from bench.contestants import OURS
from bench.output import Grid
from bench.results import Record, Result, Sheet, ratio
from bench.targets import OURS_ON_A_TENTH, judge

TARGET_THREADS = 2


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def case_grid(name: str, record: Record) -> Grid:
    """List each contestant's time, its ratio to gputree's, its test score and its memory."""
    ours = record.results.get(OURS)
    rows, notes = [], []
    for who, result in record.results.items():
        is_peer = who not in (OURS, OURS_ON_A_TENTH)
        times = ratio(result, ours) if ours and is_peer else None
        score = "" if result.score is None else f"{result.score:.4f}"
        peak = "" if result.peak_bytes is None else f"{result.peak_bytes / 1e6:,.0f} MB"
        rows.append([who, _time(result), _runs(result), str(times or ""), score, peak])
        if result.problem:
            notes.append(f"{who}: {result.problem}.")
        if ours and times and result.run != ours.run:
            notes.append(f"{who} was timed in another run than {OURS}, not in alternation.")
    header = ["Contestant", "Time", "Runs", "Time / gputree's", "Test score", "Peak memory"]
    return Grid(f"{name}. {record.work}", header, rows, notes)


def target_grid(sheet: Sheet, names: list[str]) -> Grid:
    """List every target of the named cases with its verdict, and state the setup."""
    rows = []
    for name in names:
        for target in CASES[name].targets:
            if name in sheet.records:
                word, evidence = judge(target, sheet.records[name].results)
                rows.append([name, str(target), evidence, word])
            else:
                rows.append([name, str(target), "", "not measured"])
    versions = {
        f"{who} {result.version}"
        for record in sheet.records.values()
        for who, result in record.results.items()
        if result.version and who != OURS_ON_A_TENTH
    }
    notes = [f"{sheet.setup}.", f"Versions: {', '.join(sorted(versions)) or 'none'}."]
    if sheet.scale != 1 or sheet.threads != TARGET_THREADS:
        notes.append(f"The targets are set for scale 1 and, on the CPU, {TARGET_THREADS} threads.")
    return Grid("Targets", ["Case", "Target", "Measured", "Verdict"], rows, notes)


def markdown(sheet: Sheet) -> str:
    """Give the verdicts on all targets, measured or not, and then each case that was run."""
    cases = (case_grid(name, sheet.records[name]) for name in CASES if name in sheet.records)
    return "\n".join(grid.markdown() for grid in (target_grid(sheet, list(CASES)), *cases))


def _time(result: Result) -> str:
    if result.time is None:
        return "no result"
    return duration(result.time) if result.seconds else f"over {result.over:g} s"


def _runs(result: Result) -> str:
    if not result.seconds:
        return "stopped" if result.over else ""
    return "once" if len(result.seconds) == 1 else str(len(result.seconds))
