"""Score each default ensemble beside its scikit-learn namesake: `python -m bench.parity`."""

from collections.abc import Iterator, Sequence
from math import sqrt
from pathlib import Path
from statistics import fmean, variance
from typing import Annotated, NamedTuple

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
from bench.tables import UnavailableError
from gputree.comparison.contestants import BOOSTING, OURS, SKLEARN, Contestant
from gputree.comparison.runner import Outcome

ENSEMBLES = ("RandomForest", "ExtraTrees", "Bagging", "AdaBoost", BOOSTING)
BEST_TO_WORST_ON_LETTER = ("RandomForest", "Bagging", "DecisionTree")
TABLES = ("magic", "adult", "letter", "covertype", "california_housing", "atlas_higgs")
TOLERANCE = 0.005
CACHE = Path("build/bench/parity-peers.json")
# Signal is 0.3% of the weight in atlas_higgs, so accuracy would pass a constant model there.
_SCORES: dict[tuple[str, ...], tuple[str, ...]] = {
    ("log loss",): ("accuracy",),
    ("RMSE",): ("R^2",),
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Verdict(NamedTuple):
    difference: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.difference >= -self.tolerance


def judge(ours: Sequence[float], theirs: Sequence[float], *, strict: bool) -> Verdict:
    """Allow 0.005 or, unless `strict`, three standard errors of the difference if that is more."""
    error = sqrt(variance(ours) / len(ours) + variance(theirs) / len(theirs))
    return Verdict(fmean(ours) - fmean(theirs), TOLERANCE if strict else max(TOLERANCE, 3 * error))


def _one_split(table: str, data: Path | None) -> quality.Problem:
    """Only the seed changes from turn to turn."""
    name, split, metrics = quality.problem(table, data)
    return quality.Problem(name, lambda turn: split(0), _SCORES.get(metrics, metrics))


def _lines(problem: quality.Problem, family: str, *outcomes: Outcome) -> Iterator[list[str]]:
    for metric in problem.metrics:
        sign, name = (-1, "minus log loss") if metric == "log loss" else (1, metric)
        ours, theirs = ([sign * score for score in outcome.values(metric)] for outcome in outcomes)
        strict = family == "RandomForest" and problem.name != "atlas_higgs"
        verdict = judge(ours, theirs, strict=strict)
        means = f"{fmean(ours):.4f}", f"{fmean(theirs):.4f}"
        margin = f"{verdict.difference:+.4f}", f"{verdict.tolerance:.4f}"
        yield [problem.name, family, name, *means, *margin, _word(verdict.passed)]


def _word(passed: bool) -> str:
    return "pass" if passed else "FAIL"


@app.command()
def main(
    table: NamesOption = None,
    ensemble: NamesOption = None,
    seeds: Annotated[int, typer.Option(min=2)] = 5,
    threads: ThreadsOption = 2,
    data: DataOption = None,
    cache: Annotated[Path, typer.Option(help="JSON of scikit-learn's scores.")] = CACHE,
    markdown: MarkdownOption = None,
) -> None:
    """Compare test scores with scikit-learn's on the real tables; exit with 1 unless all pass."""
    families = check_choices("--ensemble", ensemble, ENSEMBLES)
    lines: list[list[str]] = []
    notes = []
    passed = True
    for name in check_choices("--table", table, TABLES):
        log(name)
        entrants = {
            f"{library} {family}": Contestant(library, family)
            for family in families
            for library in (OURS, SKLEARN)
        }
        if checks_order := name == "letter" and {"RandomForest", "Bagging"} <= {*families}:
            entrants[f"{OURS} DecisionTree"] = Contestant(OURS, "DecisionTree")
        try:
            problem = _one_split(name, data)
            found = quality.measure(problem, entrants, seeds, threads, cache)
        except UnavailableError as reason:
            notes.append(f"{name} skipped: {reason}.")
            passed = False
            continue
        for family in families:
            lines += _lines(
                problem, family, found[f"{OURS} {family}"], found[f"{SKLEARN} {family}"]
            )
        if checks_order:
            errors = {f: 1 - found[f"{OURS} {f}"].mean("accuracy") for f in BEST_TO_WORST_ON_LETTER}
            forest, bagging, tree = errors.values()
            passed &= (ordered := forest < bagging < tree)
            order = " < ".join(f"{family} {error:.4f}" for family, error in errors.items())
            notes.append(f"Test error on letter, {order}: {_word(ordered)}.")
    header = ["Table", "Model", "Score", "gputree", "scikit-learn", "Difference", "Tolerance", ""]
    grid = Grid(f"Mean test scores over {seeds} seeds", header, lines, notes)
    conclude([grid], markdown, passed and all(line[-1] == _word(True) for line in lines))


if __name__ == "__main__":
    app(prog_name="python -m bench.parity")
