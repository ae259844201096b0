"""Compare test losses at every library's defaults: `python -m bench.accuracy`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated, Any, NamedTuple

import typer

from bench import quality
from bench.output import (
    DataOption,
    Grid,
    MarkdownOption,
    NamesOption,
    ThreadsOption,
    check_choices,
    conclude,
    log,
)
from bench.quality import GENERATED
from bench.tables import ALL_TARGETS, LOOKUPS, PUBLIC_BENCHMARKS, UnavailableError
from gputree.comparison.contestants import (
    BOOSTING,
    CATBOOST,
    LIGHTGBM,
    OURS,
    SKLEARN,
    Contestant,
    as_codes,
)
from gputree.comparison.runner import Outcome


class _OnCodes(Contestant):
    def as_input(self, X: Any) -> Any:
        return as_codes(X)


AUTO = "Auto"
FOREST = "forest"
FOREST_ON_CODES = "forest on codes"
CONSTANT = "constant"
CONTESTANTS = {
    AUTO: Contestant(OURS, "AutoBoosting"),
    CATBOOST: Contestant(CATBOOST, BOOSTING),
    BOOSTING: Contestant(OURS, BOOSTING),
    LIGHTGBM: Contestant(LIGHTGBM, BOOSTING),
    FOREST: Contestant(OURS, "RandomForest"),
    FOREST_ON_CODES: _OnCodes(OURS, "RandomForest"),
    CONSTANT: Contestant(SKLEARN, "Dummy"),
}
# The same, with no correction for noise.
UNCORRECTED = {f"uncorrected {name}": name for name in (AUTO, BOOSTING, FOREST)}
CONTESTANTS |= {
    name: replace(CONTESTANTS[usual], parameters={"max_exhaustive_categories": None})
    for name, usual in UNCORRECTED.items()
}
CACHE = Path("build/bench/accuracy-peers.json")
EQUAL_LOSS = 1.01  # A speed counts only where our loss is at most this many times the peer's.

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Results = dict[str, dict[str, Outcome]]  # by table, then by contestant


class Target(NamedTuple):
    """Limits on the loss of one contestant divided by that of another."""

    ours: str
    peer: str
    mean: float | None  # geometric, over the tables
    worst: float | None
    speedup: float | None = None  # the least, for the total time of all fits
    tables: Collection[str] | None = None  # None for all
    scope: str = ""  # those tables, in words


_OTHERS = PUBLIC_BENCHMARKS.keys() - {"amazon_access"}
_UNWEIGHTED = ALL_TARGETS.keys() - {"atlas_higgs"}
TARGETS_OF_LOSS = (
    Target(AUTO, CATBOOST, 0.965, 1.10, 4, PUBLIC_BENCHMARKS, "the public benchmarks"),
    Target(AUTO, CATBOOST, None, 1.04, None, _OTHERS, "those without amazon_access"),
    Target(AUTO, CONSTANT, mean=None, worst=1.01),
    Target(BOOSTING, LIGHTGBM, 1.0, 1.05, None, _UNWEIGHTED, "without atlas_higgs"),
    Target(FOREST, FOREST_ON_CODES, mean=1.0, worst=1.02),
    *(Target(ours, peer, mean=1.12, worst=1.25) for peer, ours in UNCORRECTED.items()),
)


class Verdict(NamedTuple):
    claim: str
    measured: str
    is_met: bool


def _loss(outcome: Outcome) -> float:
    return outcome.mean(next(name for name in GENERATED.values() if name in outcome.turns[0]))


def judge(target: Target, results: Results) -> Iterator[Verdict]:
    """Judge a target on the tables that both of its contestants have."""
    ours, peer = target.ours, target.peer
    pairs = {name: (r[ours], r[peer]) for name, r in results.items() if {ours, peer} <= r.keys()}
    if target.tables is not None:
        pairs = {name: pair for name, pair in pairs.items() if name in target.tables}
        peer += f" ({target.scope})"
    if not pairs:
        return
    ratios = {name: _loss(own) / _loss(other) for name, (own, other) in pairs.items()}
    best, *others = sorted(ratios, key=ratios.__getitem__)
    if target.mean:
        mean = geometric_mean(ratios.values())
        measured = f"{mean:.4f}"
        if others:
            measured += f"; {geometric_mean(map(ratios.__getitem__, others)):.4f} without {best}"
        claim = f"{ours} / {peer}: geometric mean at most {target.mean:g}"
        yield Verdict(claim, measured, mean <= target.mean)
    if target.worst:
        name = [best, *others][-1]
        claim = f"{ours} / {peer}: at most {target.worst:g} on any table"
        yield Verdict(claim, f"{ratios[name]:.4f} on {name}", ratios[name] <= target.worst)
    if target.speedup:
        worse = [name for name in pairs if ratios[name] > EQUAL_LOSS]
        equal = [pair for name, pair in pairs.items() if name not in worse]
        own, other = (sum(pair[side].mean("fit seconds") for pair in equal) for side in range(2))
        claim = f"{ours}: at least {target.speedup:g}x as fast as {peer} in total"
        measured = f"{other / own:.1f}x ({own:.1f} s, {other:.1f} s)" if equal else "none"
        measured += f"; left out for a worse loss: {', '.join(worse)}" if worse else ""
        yield Verdict(claim, measured, bool(equal) and other >= target.speedup * own)


def _entrants(problem: quality.Problem, names: list[str]) -> dict[str, Contestant]:
    """Those of the contestants that this table can say something about."""
    left_out = set() if problem.name in LOOKUPS else set(UNCORRECTED)
    if problem.name in GENERATED:
        left_out = CONTESTANTS.keys() - {AUTO, CONSTANT}
    elif problem.split(0)[0].X.select_dtypes("category").empty:
        left_out |= {FOREST, FOREST_ON_CODES}
    entrants = {name: CONTESTANTS[name] for name in names if name not in left_out}
    if problem.metrics == ("Poisson deviance",) and AUTO in entrants:
        entrants[AUTO] = replace(entrants[AUTO], parameters={"loss": "poisson"})
    return entrants


def _cell(outcome: Outcome | None) -> str:
    if outcome is None:
        return ""
    area = f", AUC {outcome.mean('AUC'):.3f}" if outcome.values("AUC") else ""
    return f"{_loss(outcome):.5g}{area} ({outcome.mean('fit seconds'):.1f} s)"


@app.command()
def main(
    table: NamesOption = None,
    contestant: NamesOption = None,
    splits: Annotated[int, typer.Option(min=1)] = 3,
    threads: ThreadsOption = 2,
    data: DataOption = None,
    cache: Annotated[Path, typer.Option(help="JSON of the peers' results.")] = CACHE,
    markdown: MarkdownOption = None,
) -> None:
    """Measure log loss or RMSE on the real tables. Exit with 1 unless every target holds."""
    names = check_choices("--contestant", contestant, CONTESTANTS)
    results: Results = {}
    notes = []
    for name in check_choices("--table", table, [*ALL_TARGETS, *GENERATED]):
        log(name)
        try:
            problem = quality.problem(name, data)
            entrants = _entrants(problem, names)
            results[name] = quality.measure(problem, entrants, splits, threads, cache)
        except UnavailableError as reason:
            notes.append(f"{name} skipped: {reason}.")
    rows = [[name, *(_cell(r.get(who)) for who in names)] for name, r in results.items()]
    verdicts = [verdict for target in TARGETS_OF_LOSS for verdict in judge(target, results)]
    lines = [[claim, measured, "met" if met else "missed"] for claim, measured, met in verdicts]
    grids = [
        Grid(f"Test loss and time, means of {splits} splits", ["Table", *names], rows, notes),
        Grid("Targets", ["Target", "Measured", ""], lines, []),
    ]
    conclude(grids, markdown, not notes and all(verdict.is_met for verdict in verdicts))


if __name__ == "__main__":
    app(prog_name="python -m bench.accuracy")
