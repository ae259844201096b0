"""Score each default ensemble beside its scikit-learn namesake: `python -m bench.parity`."""

import json
from collections.abc import Sequence
from importlib import import_module
from math import sqrt
from pathlib import Path
from statistics import fmean, variance
from typing import Annotated, Any, NamedTuple

import pandas as pd
import sklearn
import typer
from rich.console import Console
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.utils import get_tags

from bench import machine
from bench.output import DataOption, Grid, check_choices, write_json
from bench.tables import TARGETS, UnavailableError, read_real

ENSEMBLES = ("RandomForest", "ExtraTrees", "Bagging", "AdaBoost", "HistGradientBoosting")
BEST_TO_WORST_ON_LETTER = ("RandomForest", "Bagging", "DecisionTree")
TABLES = ("magic", "adult", "letter", "covertype", "california_housing", "atlas_higgs")
TOLERANCE = 0.005
CACHE = Path("build/bench/parity-peers.json")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Scores = dict[str, list[float]]  # for each metric, a score per seed


class Rows(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weight: pd.Series | None


class Settings(NamedTuple):
    seeds: int
    threads: int
    data: Path | None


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


def split(table: str, data: Path | None) -> tuple[Rows, Rows]:
    """Return the training and test rows, with text columns as categories."""
    frame = read_real(table, data)
    y = frame.pop(TARGETS[table])
    weight = None
    if table == "atlas_higgs":  # its other columns leak the label
        weight = frame["Weight"]
        frame = frame.filter(regex="^(DER|PRI)_")
    X = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    train, test = (
        Rows(X.loc[rows], y.loc[rows], None if weight is None else weight.loc[rows])
        for rows in train_test_split(X.index, test_size=0.25, random_state=0)
    )
    return train, test


def score(library: str, family: str, table: str, settings: Settings) -> Scores:
    """Fit one library's default estimator once per seed, and score it on the test rows."""
    name = family + ("Regressor" if table == "california_housing" else "Classifier")
    module = {"gputree": "gputree", "sklearn": "sklearn.ensemble"}[library]
    model = getattr(import_module(module), name)()
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=settings.threads)
    train, test = split(table, settings.data)
    if library == "sklearn" and family != "HistGradientBoosting":
        train, test = _as_numbers(train, test, impute=not get_tags(model).input_tags.allow_nan)
    runs = []
    with machine.threads(settings.threads):
        for seed in range(settings.seeds):
            model.set_params(random_state=seed).fit(train.X, train.y, sample_weight=train.weight)
            runs.append(_metrics(model, test))
    return {metric: [run[metric] for run in runs] for metric in runs[0]}


def peer_score(family: str, table: str, settings: Settings, cache: Path) -> Scores:
    """Return scikit-learn's scores, from the cache if it has them for this version."""
    key = f"scikit-learn {sklearn.__version__}, {family}, {table}, {settings.seeds} seeds"
    if key in (known := _cached(cache)):
        return known[key]
    scores = score("sklearn", family, table, settings)
    write_json(cache, _cached(cache) | {key: scores})  # another run may have added to it meanwhile
    return scores


def _cached(cache: Path) -> dict[str, Scores]:
    return json.loads(cache.read_text(encoding="utf-8")) if cache.exists() else {}


def _as_numbers(train: Rows, test: Rows, *, impute: bool) -> tuple[Rows, Rows]:
    def coded(X: pd.DataFrame) -> pd.DataFrame:
        categories = X.select_dtypes("category").items()
        # A missing category has the code -1, which keeps it apart where a median would not.
        return X.assign(**{name: c.cat.codes.where(c.notna() | impute) for name, c in categories})

    X = coded(train.X)
    X_test = coded(test.X)
    if impute:
        X_test = X_test.fillna(X.median())
        X = X.fillna(X.median())
    return train._replace(X=X), test._replace(X=X_test)


def _metrics(model: Any, test: Rows) -> dict[str, float]:
    if test.weight is None:
        name = "accuracy" if hasattr(model, "classes_") else "R^2"
        return {name: float(model.score(test.X, test.y))}
    # Signal is 0.3% of the weight in atlas_higgs, so accuracy would pass a constant model.
    shares = model.predict_proba(test.X)[:, 1]
    return {
        "minus weighted log loss": -float(log_loss(test.y, shares, sample_weight=test.weight)),
        "weighted AUC": float(roc_auc_score(test.y, shares, sample_weight=test.weight)),
    }


def _lines(table: str, family: str, ours: Scores, theirs: Scores) -> list[list[str]]:
    lines = []
    for metric in ours:
        strict = family == "RandomForest" and table != "atlas_higgs"
        verdict = judge(ours[metric], theirs[metric], strict=strict)
        means = (f"{fmean(scores[metric]):.4f}" for scores in (ours, theirs))
        margin = (f"{verdict.difference:+.4f}", f"{verdict.tolerance:.4f}")
        lines.append([table, family, metric, *means, *margin, _word(verdict.passed)])
    return lines


def _word(passed: bool) -> str:
    return "pass" if passed else "FAIL"


@app.command()
def main(
    table: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: all.")] = None,
    ensemble: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: all.")] = None,
    seeds: Annotated[int, typer.Option(min=2)] = 5,
    threads: Annotated[int, typer.Option(min=1)] = 2,
    data: DataOption = None,
    cache: Annotated[Path, typer.Option(help="JSON of scikit-learn's scores.")] = CACHE,
    peers_only: Annotated[bool, typer.Option(help="Fill the cache and stop.")] = False,
    markdown: Annotated[Path | None, typer.Option(help="Also write the table here.")] = None,
) -> None:
    """Compare test scores with scikit-learn's on the real tables; exit with 1 unless all pass."""
    tables = check_choices("--table", table, TABLES) or list(TABLES)
    families = check_choices("--ensemble", ensemble, ENSEMBLES) or ENSEMBLES
    settings = Settings(seeds, threads, data)
    log = Console(stderr=True, markup=False)
    lines = []
    notes = []
    ours = {}
    for name in tables:
        try:
            for family in families:
                log.print(f"{name}: {family}")
                theirs = peer_score(family, name, settings, cache)
                if not peers_only:
                    ours[name, family] = score("gputree", family, name, settings)
                    lines += _lines(name, family, ours[name, family], theirs)
        except UnavailableError as reason:
            notes.append(f"{name} skipped: {reason}.")
            log.print(notes[-1])
    if peers_only:
        raise typer.Exit(1 if notes else 0)
    passed = not notes and all(line[-1] == _word(True) for line in lines)
    if ("letter", "RandomForest") in ours and ("letter", "Bagging") in ours:
        ours["letter", "DecisionTree"] = score("gputree", "DecisionTree", "letter", settings)
        errors = {f: 1 - fmean(ours["letter", f]["accuracy"]) for f in BEST_TO_WORST_ON_LETTER}
        forest, bagging, tree = errors.values()
        passed &= (ordered := forest < bagging < tree)
        order = " < ".join(f"{family} {error:.4f}" for family, error in errors.items())
        notes.append(f"Test error on letter, {order}: {_word(ordered)}.")
    header = ["Table", "Model", "Score", "gputree", "scikit-learn", "Difference", "Tolerance", ""]
    grid = Grid(f"Mean test scores over {seeds} seeds", header, lines, notes)
    grid.show(Console())
    if markdown:
        markdown.write_text(grid.markdown(), encoding="utf-8")
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    app(prog_name="python -m bench.parity")
