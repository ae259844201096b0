"""From the runner's outcomes to what the user is told: progress, entries and notes."""

import sys
from collections.abc import Iterable, Iterator
from math import inf
from numbers import Integral
from statistics import median
from typing import Any

from gputree.comparison import machine
from gputree.comparison.contestants import LEARNING_RATE
from gputree.comparison.problem import Problem
from gputree.comparison.results import CONSTANT, Entry
from gputree.comparison.runner import Outcome
from gputree.comparison.words import duration
from gputree.export.text import printable

_LONGEST_LOADING = 5  # seconds, for kernels that an earlier run has compiled


def reported(turns: Iterator[dict[str, Outcome]], n_folds: int) -> Iterator[dict[str, Outcome]]:
    print("Warming up. On its first run, gputree compiles for a minute or more.", file=sys.stderr)
    said = set()
    for outcomes in turns:
        for name, outcome in outcomes.items():
            news = _problem(outcome)
            if not news and outcome.turns and (seconds := outcome.turns[-1].get("fit seconds")):
                news = f"fold {len(outcome.turns)} of {n_folds} in {duration(seconds)}"
            if news and (line := printable(f"{name}: {news}")) not in said:
                said.add(line)
                print(line, file=sys.stderr, flush=True)
        yield outcomes


def _problem(outcome: Outcome) -> str | None:
    if outcome.stopped_at is not None:
        return f"stopped at the time limit of {outcome.stopped_at:g} s"
    return outcome.problem and f"failed: {outcome.problem}"


def entries_of(outcomes: dict[str, Outcome], problem: Problem, saved: Iterable[str]) -> list[Entry]:
    loss, score = problem.metrics

    def entry(name: str, kind: str, outcome: Outcome) -> Entry:
        facts = outcome.facts
        known: dict[str, Any] = {"version": facts.get("version"), "device": facts.get("device")}
        if reason := _problem(outcome):  # A mean over other folds could not be compared.
            return Entry(name=name, kind=kind, problem=reason, **known)

        def middle(figure: str) -> Any:
            return median(values) if (values := outcome.values(figure)) else None

        late = sum(
            outcome.values("fit compile seconds") + outcome.values("predict compile seconds")
        )
        return Entry(
            name=name,
            kind=kind,
            losses=outcome.values(loss),
            scores=outcome.values(score),
            fit_seconds=middle("fit seconds"),
            predict_seconds=middle("predict seconds"),
            peak_bytes=max(outcome.values("fit bytes"), default=None),
            model_bytes=(size := middle("file_bytes")) and round(size),
            warm_up_seconds=facts["warm-up seconds"] + late if facts else None,
            compile_seconds=facts["compile seconds"] + late if facts else None,
            **known,
        )

    entries = [entry(n, "saved" if n in saved else "trained", o) for n, o in outcomes.items()]
    entries.sort(key=lambda e: (e.kind == "saved", inf if e.loss is None else e.loss))
    return [*entries, entry(CONSTANT, "constant", Outcome(turns=problem.constant))]


def setup_of(
    problem: Problem, cv: Any, size: tuple[int, int] | None, device: str, threads: int
) -> dict[str, str]:
    rows = problem.rows
    kind = "regression" if problem.classes is None else f"{len(problem.classes):,} classes"
    weighted = "" if rows.weight is None else ", with weights"
    by = [name for name in ("group", "time") if name in rows.present()]
    folds = f"folds by {' and '.join(by)}" if by else "random folds"
    if not isinstance(cv, Integral):
        folds = "given fold" + "s" * (len(problem.folds) > 1)
    mode = "Each library is at its defaults."
    if size:
        mode = f"All have {size[0]:,} rounds of {size[1]:,} leaves, at a rate of {LEARNING_RATE}."
    where = "the GPU" if device == "cuda" else "the CPU"
    return {
        "Table": f"{len(rows):,} rows and {rows.X.shape[1]:,} columns; {kind}{weighted}.",
        "Folds": f"Test scores on {len(problem.folds)} {folds}.",
        "Mode": mode,
        "Machine": f"{machine.describe()}. Run on {where}, with threads: {threads}.",
    }


def notes_on(entries: list[Entry], problem: Problem, absent: list[str]) -> list[str]:
    notes = []
    if any(entry.kind == "saved" for entry in entries):
        notes.append(
            "A saved model may have seen the test rows in training. If it did, its loss is too low."
        )
    if problem.n_unscored:
        notes.append(
            f"Rows that are not scored, as their class is absent from their fold's training rows: "
            f"{problem.n_unscored:,}."
        )
    compiling = [entry.compile_seconds or 0 for entry in entries]
    if max(compiling) > _LONGEST_LOADING:
        notes.append(
            f"gputree took {duration(sum(compiling))} to compile its kernels, which it keeps for "
            "later runs. That counts as warm-up."
        )
    if absent:
        notes.append(f"Not installed: {', '.join(absent)}.")
    return notes
