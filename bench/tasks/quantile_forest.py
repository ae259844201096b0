"""The quantile forest's intervals and speed, beside those of the package quantile-forest."""

from pathlib import Path
from time import perf_counter, process_time
from typing import Annotated, Any

import numpy as np
import typer
from sklearn.metrics import mean_pinball_loss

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
from gputree.comparison import machine

_QUANTILES = [0.05, 0.5, 0.95]
_TABLES = [name for name in tables.REGRESSIONS if name in tables.ALL_TARGETS]
_COVERAGE = 0.86, 0.96
_MIN_SPEED = 3


def _figures(model: Any, split: tables.Split, threads: int) -> list[float]:
    """Seconds, the pinball loss, and the shares of rows in the closed and in the open interval."""
    with machine.threads(threads):
        timing = timed(
            lambda: model.fit(split.X, split.y).predict(split.X_test, quantiles=_QUANTILES),
            clock=process_time if threads == 1 else perf_counter,
        )
    y, columns = split.y_test, timing.result.T
    losses = [
        mean_pinball_loss(y, own, alpha=q) for own, q in zip(columns, _QUANTILES, strict=True)
    ]
    low, high = columns[[0, -1]]
    means = losses, (low <= y) & (y <= high), (low < y) & (y < high)
    return [timing.least, *(float(np.mean(each)) for each in means)]


def _compare(name: str, data: Path | None, threads: int, n_trees: int) -> np.ndarray:
    """The peer takes no categories, and so gets their codes."""
    from quantile_forest import RandomForestQuantileRegressor

    options: dict[str, Any] = {"n_estimators": n_trees, "n_jobs": threads, "random_state": 0}
    ours = gputree.QuantileForestRegressor(device="cpu", **options)
    theirs = RandomForestQuantileRegressor(**options)
    return np.transpose(
        [
            _figures(model, tables.build(tables.Table(name, as_frame=as_frame), data=data), threads)
            for model, as_frame in ((ours, True), (theirs, False))
        ]
    )


def main(
    table: NamesOption = None,
    trees: Annotated[int, typer.Option(min=1)] = 100,
    data: DataOption = None,
    threads: ThreadsOption = 2,
    markdown: MarkdownOption = None,
) -> None:
    """The coverage of a quantile forest's 90% interval, and its speed beside quantile-forest."""
    rows = []
    passed = True
    for name in check_choices("--table", table, _TABLES):
        seconds, losses, closed, inside = _compare(name, data, threads, trees)
        speed = seconds[1] / seconds[0]
        # Where y has few values, many rows lie on an end, and no interval need hold just 90%.
        passed &= speed >= _MIN_SPEED and closed[0] >= _COVERAGE[0] and inside[0] <= _COVERAGE[1]
        shares = [" / ".join(f"{share:.1%}" for share in pair) for pair in (closed, inside)]
        pinball = " / ".join(f"{loss:.4g}" for loss in losses)
        rows.append([name, *shares, pinball, f"{seconds[0]:.3g}", f"{speed:.1f}x"])
    header = ["table", "coverage", "without the ends", "pinball loss", "seconds", "speed"]
    note = (
        f"gputree / quantile-forest, at their defaults with {trees} trees, on {threads} threads. A "
        f"quarter is held out, and the time is that of fitting and of predicting {_QUANTILES}."
    )
    conclude(
        [Grid("The 90% interval of a quantile forest", header, rows, [note])], markdown, passed
    )
