"""Time SHAP values beside those of LightGBM, XGBoost and shap: `python -m bench.explain`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from rich.console import Console

import gputree
from bench import machine
from bench.output import DataOption, Grid
from bench.tables import Split, Table, UnavailableError, build, take
from gputree.export import to_shap

EVENTS = Table("events", 50_000)
BOOSTED_TABLES = (EVENTS, Table("adult", as_frame=True))
LEAVES = 31
FOREST_DEPTH = 12
BOOSTING_TARGET = 5
FOREST_TARGET = 2
TOLERANCE = 1e-9

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Size(NamedTuple):
    trees: int
    rows: int  # to explain


BOOSTING_SIZE = Size(500, 10_000)
FOREST_SIZE = Size(100, 500)


class Race(NamedTuple):
    work: str
    seconds: float
    peer_seconds: dict[str, float]
    target: float  # the least speed-up over the fastest peer
    error: float  # the largest difference of our values from what they must be

    @property
    def speedup(self) -> float:
        return min(self.peer_seconds.values()) / self.seconds

    @property
    def is_met(self) -> bool:
        return self.speedup >= self.target and self.error <= TOLERANCE

    def cells(self) -> list[str]:
        peers = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in self.peer_seconds.items())
        verdict = f"{self.target:g}x: {'met' if self.is_met else 'missed'}"
        ours = f"{self.seconds:.2f} s"
        return [self.work, ours, peers, f"{self.speedup:.1f}x", f"{self.error:.0e}", verdict]


def timed(explain: Callable[[Any], Any], X: Any) -> tuple[float, Any]:
    """Explain two rows, which loads any kernels, and then time all the rows."""
    explain(take(X, slice(2)))
    start = perf_counter()
    values = explain(X)
    return perf_counter() - start, values


def _lightgbm(split: Split, n_trees: int, threads: int) -> Callable[[Any], Any]:
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(n_estimators=n_trees, num_leaves=LEAVES, n_jobs=threads, verbose=-1)
    return partial(model.fit(split.X, split.y).predict, pred_contrib=True)


def _xgboost(split: Split, n_trees: int, threads: int) -> Callable[[Any], Any]:
    from xgboost import DMatrix, XGBClassifier

    model = XGBClassifier(n_estimators=n_trees, learning_rate=0.1, n_jobs=threads)
    model.set_params(max_leaves=LEAVES, max_depth=0, grow_policy="lossguide")
    booster = model.set_params(enable_categorical=True).fit(split.X, split.y).get_booster()
    return lambda X: booster.predict(DMatrix(X, enable_categorical=True), pred_contribs=True)


def race_boosters(table: Table, split: Split, size: Size, threads: int) -> Race:
    X = take(split.X_test, slice(size.rows))
    model = gputree.HistGradientBoostingClassifier(
        max_iter=size.trees,
        max_leaf_nodes=LEAVES,
        early_stopping=False,
        device="cpu",
        n_jobs=threads,
        random_state=0,
    ).fit(split.X, split.y)
    seconds, values = timed(model.shap_values, X)
    error = np.abs(values.sum(axis=1) + model.expected_value_ - model.decision_function(X)).max()
    peers = {"LightGBM": _lightgbm, "XGBoost": _xgboost}
    times = {name: timed(fit(split, size.trees, threads), X)[0] for name, fit in peers.items()}
    work = f"{table.source}: {size.trees} trees of {LEAVES} leaves, {len(X):,} rows"
    return Race(work, seconds, times, BOOSTING_TARGET, error)


def race_forests(table: Table, split: Split, size: Size, threads: int) -> Race:
    from shap import TreeExplainer

    X = split.X_test[: size.rows]
    model = gputree.RandomForestClassifier(
        size.trees, max_depth=FOREST_DEPTH, device="cpu", n_jobs=threads, random_state=0
    ).fit(split.X, split.y)
    seconds, values = timed(model.set_params(n_jobs=1).shap_values, X)
    explain = partial(TreeExplainer(to_shap(model)).shap_values, check_additivity=False)
    peer_seconds, expected = timed(explain, X)
    work = (
        f"{table.source}: a forest of {size.trees} trees of depth {FOREST_DEPTH}, {len(X):,} rows"
    )
    return Race(work, seconds, {"shap": peer_seconds}, FOREST_TARGET, abs(values - expected).max())


@app.command()
def main(
    threads: Annotated[int, typer.Option(min=1)] = 2,
    scale: Annotated[float, typer.Option(min=0, max=1, help="Shrinks tables and models.")] = 1.0,
    data: DataOption = None,
    markdown: Annotated[Path | None, typer.Option(help="Also write the table here.")] = None,
) -> None:
    """Time SHAP values on the CPU. Exit with 1 unless every target holds."""
    entries = [(race_boosters, table, BOOSTING_SIZE) for table in BOOSTED_TABLES]
    entries.append((race_forests, EVENTS, FOREST_SIZE))
    races = []
    skipped = []
    for run, table, size in entries:
        try:
            scaled = Size(*(max(2, round(scale * count)) for count in size))
            races.append(run(table, build(table, scale, data), scaled, threads))
        except (UnavailableError, ModuleNotFoundError) as reason:
            skipped.append(f"{table.source} skipped: {reason}.")
    notes = [
        f"Each library explains a booster that it trained itself, on {threads} threads. The error "
        "is the largest distance of a row's sum from its raw score.",
        "The shap package has one thread, so gputree gets one too. Both explain the same forest, "
        "and the error is the largest difference between their values.",
        machine.describe(),
    ]
    header = ["Work", "gputree", "Peers", "Speed-up", "Error", "Target"]
    grid = Grid("SHAP values", header, [race.cells() for race in races], notes + skipped)
    grid.show(Console())
    if markdown:
        markdown.write_text(grid.markdown(), encoding="utf-8")
    raise typer.Exit(0 if not skipped and all(race.is_met for race in races) else 1)


if __name__ == "__main__":
    app(prog_name="python -m bench.explain")
