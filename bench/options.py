"""Compare boosters that are given the same options: `python -m bench.options`."""

from importlib import import_module
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from rich.console import Console
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error, mean_tweedie_deviance

import gputree
from bench import losses, machine
from bench.losses import Problem
from bench.output import DataOption, Grid

_MAX_LOSS_RATIO = 1.01
_MAX_CONSTRAINED_COST = 1.3
_REPEATS = 3
_TABLES = ("magic", "adult", "california_housing", "doctor_visits")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Option(NamedTuple):
    ours: dict[str, Any]
    theirs: dict[str, Any]  # LightGBM's


def options_for(problem: Problem) -> dict[str, Option]:
    """Each option at a strength that changes the model, in the units of the table's target."""
    X, y, _ = problem.train
    unit = 1.0 if problem.metric == "log loss" else float(y.std())
    correlations = X.select_dtypes("number").corrwith(X.assign(y=y)["y"]).reindex(X.columns)
    directions = np.where(correlations.abs() > 0.1, np.sign(correlations), 0).astype(int).tolist()
    halves = [list(range(first, X.shape[1], 2)) for first in range(2)]
    options = {
        "none": Option({}, {}),
        "monotonic_cst": Option(
            {"monotonic_cst": directions}, {"monotone_constraints": directions}
        ),
        "interaction_cst": Option({"interaction_cst": halves}, {"interaction_constraints": halves}),
        "min_child_weight": Option({"min_child_weight": 50}, {"min_child_weight": 50}),
        "l1_regularization": Option({"l1_regularization": 3 * unit}, {"reg_alpha": 3 * unit}),
        "min_split_gain": Option({"min_split_gain": 2 * unit**2}, {"min_split_gain": 2 * unit**2}),
        "max_delta_step": Option({"max_delta_step": unit / 2}, {"max_delta_step": unit / 2}),
        "max_features_per_tree": Option({"max_features_per_tree": 0.5}, {"colsample_bytree": 0.5}),
    }
    if problem.metric != "log loss":
        huber = {"loss": "huber", "huber_delta": unit}
        options["huber"] = Option(huber, {"objective": "huber", "alpha": unit})
        options["tweedie"] = Option({"loss": "tweedie"}, {"objective": "tweedie"})
    return options


def _models(problem: Problem, option: Option, seed: int, threads: int) -> tuple[Any, Any]:
    task = "Classifier" if problem.metric == "log loss" else "Regressor"
    shared = {"n_jobs": threads, "random_state": seed}
    ours = getattr(gputree, f"HistGradientBoosting{task}")
    theirs = getattr(import_module("lightgbm"), f"LGBM{task}")
    return (
        ours(early_stopping=False, **shared, **option.ours),
        theirs(verbose=-1, **shared, **option.theirs),
    )


def _measure(model: Any, problem: Problem, option: str, repeats: int) -> tuple[float, float]:
    """The test loss, and the least time of a fit."""
    times = []
    for _ in range(repeats):
        began = perf_counter()
        model.fit(problem.train.X, problem.train.y)
        times.append(perf_counter() - began)
    X, y, _ = problem.test
    if problem.metric == "log loss":
        return log_loss(y, model.predict_proba(X)), min(times)
    predicted = model.predict(X)
    if option == "tweedie":
        return mean_tweedie_deviance(y, predicted, power=1.5), min(times)
    if option == "huber":
        return mean_absolute_error(y, predicted), min(times)
    return mean_squared_error(y, predicted) ** 0.5, min(times)


def compare(table: str, splits: int, threads: int, data: Path | None) -> dict[str, np.ndarray]:
    """By option, [[our loss, our time], [the peer's loss, its time]], timed on split 0."""
    measured: dict[str, list[Any]] = {}
    for split in range(splits):
        problem = losses.load(table, split, data)
        for name, option in options_for(problem).items():
            models = _models(problem, option, split, threads)
            with machine.threads(threads):
                pair = [
                    _measure(model, problem, name, 1 if split else _REPEATS) for model in models
                ]
            measured.setdefault(name, []).append(pair)
    return {
        name: np.array([[fmean(p[who][0] for p in pairs), pairs[0][who][1]] for who in range(2)])
        for name, pairs in measured.items()
    }


@app.command()
def main(
    table: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: four.")] = None,
    splits: Annotated[int, typer.Option(min=1)] = 3,
    threads: Annotated[int, typer.Option(min=1)] = 2,
    data: DataOption = None,
    markdown: Annotated[Path | None, typer.Option(help="Also write the tables here.")] = None,
) -> None:
    """Compare losses with LightGBM's, and time constraints. Exit with 1 unless the targets hold."""
    results = {name: compare(name, splits, threads, data) for name in table or _TABLES}
    names = dict.fromkeys(option for by_option in results.values() for option in by_option)
    loss_rows = []
    cost_rows = []
    is_met = True
    for name in names:
        ratios = [r[name][0, 0] / r[name][1, 0] if name in r else None for r in results.values()]
        loss_rows.append([name, *("" if ratio is None else f"{ratio:.3f}" for ratio in ratios)])
        is_met &= all(ratio is None or ratio <= _MAX_LOSS_RATIO for ratio in ratios)
        if name.endswith("_cst"):
            times = [(*r[name][:, 1], r["none"][0, 1]) for r in results.values()]
            cells = (f"{own / free:.2f}, {own / peer:.2f}" for own, peer, free in times)
            cost_rows.append([name, *cells])
            is_met &= all(
                own <= min(_MAX_CONSTRAINED_COST * free, peer) for own, peer, free in times
            )
    header = ["Option", *results]
    grids = (
        Grid("Test loss over that of LightGBM with the same option", header, loss_rows, []),
        Grid("Time over that of a free fit, and over LightGBM's", header, cost_rows, []),
    )
    for grid in grids:
        grid.show(Console())
    if markdown:
        markdown.write_text("\n".join(grid.markdown() for grid in grids), encoding="utf-8")
    raise typer.Exit(0 if is_met else 1)


if __name__ == "__main__":
    app(prog_name="python -m bench.options")
