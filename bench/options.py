"""Compare boosters that are given the same options: `python -m bench.options`."""

from pathlib import Path
from statistics import median
from typing import Annotated, Any

import numpy as np
import typer

from bench import quality
from bench.output import DataOption, Grid, MarkdownOption, ThreadsOption, conclude
from gputree.comparison.contestants import BOOSTING, LIGHTGBM, OURS, Contestant

_MAX_LOSS_RATIO = 1.01
_MAX_CONSTRAINED_COST = 1.3
_METRICS = {"huber": ("MAE",), "tweedie": ("Tweedie deviance",)}
_TABLES = ("magic", "adult", "california_housing", "doctor_visits")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def options_for(problem: quality.Problem) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Each option in our words and in LightGBM's, at a strength that changes the model."""
    train, _ = problem.split(0)
    X, y = train.X, train.y
    is_regression = "RMSE" in problem.metrics
    unit = float(y.std()) if is_regression else 1.0
    correlations = X.select_dtypes("number").corrwith(X.assign(y=y)["y"]).reindex(X.columns)
    directions = np.where(correlations.abs() > 0.1, np.sign(correlations), 0).astype(int).tolist()
    halves = [list(range(first, X.shape[1], 2)) for first in range(2)]
    values = {
        ("monotonic_cst", "monotone_constraints"): directions,
        ("interaction_cst", "interaction_constraints"): halves,
        ("min_child_weight", "min_child_weight"): 50,
        ("l1_regularization", "reg_alpha"): 3 * unit,
        ("min_split_gain", "min_split_gain"): 2 * unit**2,
        ("max_delta_step", "max_delta_step"): unit / 2,
        ("max_features_per_tree", "colsample_bytree"): 0.5,
    }
    options: dict[str, Any] = {"none": ({}, {})}
    options |= {ours: ({ours: value}, {theirs: value}) for (ours, theirs), value in values.items()}
    if is_regression:
        huber = {"loss": "huber", "huber_delta": unit}
        options["huber"] = huber, {"objective": "huber", "alpha": unit}
        options["tweedie"] = {"loss": "tweedie"}, {"objective": "tweedie"}
    return options


def compare(table: str, splits: int, threads: int, data: Path | None) -> dict[str, np.ndarray]:
    """By option, [[our loss, our time], [the peer's loss, its time]]."""
    problem = quality.problem(table, data)
    measured = {}
    for name, (ours, theirs) in options_for(problem).items():
        metrics = _METRICS.get(name, problem.metrics)
        pair = {
            OURS: Contestant(OURS, BOOSTING, ours | {"early_stopping": False}),
            LIGHTGBM: Contestant(LIGHTGBM, BOOSTING, theirs),
        }
        outcomes = quality.measure(problem._replace(metrics=metrics), pair, splits, threads)
        measured[name] = np.array(
            [[o.mean(metrics[0]), median(o.values("fit seconds"))] for o in outcomes.values()]
        )
    return measured


@app.command()
def main(
    table: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: four.")] = None,
    splits: Annotated[int, typer.Option(min=1)] = 3,
    threads: ThreadsOption = 2,
    data: DataOption = None,
    markdown: MarkdownOption = None,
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
    grids = [
        Grid("Test loss over that of LightGBM with the same option", header, loss_rows, []),
        Grid("Time over that of a free fit, and over LightGBM's", header, cost_rows, []),
    ]
    conclude(grids, markdown, is_met)


if __name__ == "__main__":
    app(prog_name="python -m bench.options")
