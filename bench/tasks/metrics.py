"""What it costs a booster to score its rounds by a built-in metric, in place of the loss."""

from functools import partial
from pathlib import Path
from time import perf_counter, process_time

import gputree
from bench import tables
from bench.output import (
    DataOption,
    Grid,
    MarkdownOption,
    NamesOption,
    ThreadsOption,
    check_choices,
    conclude,
)
from bench.timer import timed

_OF_CLASSES = ["roc_auc", "average_precision", "error_rate"]
_OF_NUMBERS = ["neg_root_mean_squared_error", "neg_mean_absolute_error"]
_TABLES = ("magic", "adult", "atlas_higgs", "flights", "california_housing", "house_sales")
_ROUNDS = 100
_TURNS = 5
_MAX_COST = 1.5


def _seconds(name: str, data: Path | None, threads: int) -> dict[str, float]:
    """The least time of a fit under each metric. They take turns, and none stops early."""
    rows = tables.real(name, data)
    is_regression = name in tables.REGRESSIONS
    kind = getattr(gputree, f"HistGradientBoosting{'Regressor' if is_regression else 'Classifier'}")
    options = {"early_stopping": False, "keep_best": True, "max_iter": _ROUNDS, "random_state": 0}
    make = partial(kind, device="cpu", n_jobs=threads, **options)
    clock = process_time if threads == 1 else perf_counter
    times: dict[str, list[float]] = {}
    for _ in range(_TURNS):
        for metric in ("loss", *(_OF_NUMBERS if is_regression else _OF_CLASSES)):
            fit = partial(make(scoring=metric).fit, rows.X, rows.y)
            times.setdefault(metric, []).append(timed(fit, clock=clock).least)
    return {metric: min(own) for metric, own in times.items()}


def main(
    table: NamesOption = None,
    data: DataOption = None,
    threads: ThreadsOption = 2,
    markdown: MarkdownOption = None,
) -> None:
    """The time of a fit that scores its rounds by AUC, RMSE and the other built-in metrics."""
    rows, costs = [], []
    for name in check_choices("--table", table, _TABLES):
        seconds = _seconds(name, data, threads)
        by_loss = seconds.pop("loss")
        for metric, own in seconds.items():
            costs.append(own / by_loss)
            rows.append([name, metric, f"{by_loss:.3g}", f"{own:.3g}", f"{costs[-1]:.2f}"])
    header = ["table", "metric", "by the loss, s", "by the metric, s", "ratio"]
    note = f"{_ROUNDS} rounds with a tenth held out, on {threads} threads. The least of {_TURNS}."
    conclude(
        [Grid("The cost of a metric", header, rows, [note])], markdown, max(costs) <= _MAX_COST
    )
