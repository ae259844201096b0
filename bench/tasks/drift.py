"""``gputree train --model auto`` with and without ``--time``, scored on later rows than it saw."""

import io
import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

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
from gputree import cli

# What orders each table's rows. A random order cannot drift, so there --time can only cost.
_ORDERS = {
    "flights": "date",
    "electricity": "row",
    "bike_sharing": "row",
    "house_sales": "date",
    "magic": "random",
    "california_housing": "random",
}


def _past_and_future(name: str, data: Path | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The future is the last quarter of the rows, or for ``flights`` of the year."""
    frame = tables.read_real(name, data)
    if name == "flights":
        frame["when"] = pd.to_datetime(frame[["month", "day"]].assign(year=2013))
        return frame[frame["month"] < 10], frame[frame["month"] >= 10]
    shuffled = np.random.default_rng(0).permutation(len(frame))
    orders = {"date": frame.get("date"), "row": np.arange(len(frame)), "random": shuffled}
    frame["when"] = orders[_ORDERS[name]]
    is_past = frame["when"] <= frame["when"].quantile(0.75)
    return frame[is_past], frame[~is_past]


def _losses(name: str, folder: Path, flags: list[str]) -> list[float]:
    """Of a constant on the future, of the model in its own validation, and of it on the future."""
    is_regression = name in tables.REGRESSIONS
    command = [
        *("train", folder / "past.parquet", "--valid", folder / "future.parquet"),
        *("--target", tables.ALL_TARGETS[name], "--model", "auto", "--device", "cpu"),
        *("--task", "regression" if is_regression else "classification"),
        *("--out", folder / "model", "--json", *flags),
    ]
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), suppress(SystemExit):
        cli.main(list(map(str, command)))
    if not out.getvalue():
        raise RuntimeError(err.getvalue())
    found = json.loads(out.getvalue())
    reported = -gputree.load(folder / "model").validation_score_[-1]
    if is_regression:  # The loss is half the squared error.
        return [found["constant"]["rmse"], (2 * reported) ** 0.5, found["scores"]["rmse"]]
    return [found["constant"]["log_loss"], reported, found["scores"]["log_loss"]]


def _row(name: str, data: Path | None, threads: int, n_seeds: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for part, frame in zip(("past", "future"), _past_and_future(name, data), strict=True):
            frame.to_parquet(folder / f"{part}.parquet", index=False)
        by_seed = []
        for seed in range(n_seeds):
            flags = ["--seed", str(seed), "--set", f"n_jobs={threads}"]
            at_random = _losses(name, folder, [*flags, "--ignore", "when"])
            by_seed.append(at_random + _losses(name, folder, [*flags, "--time", "when"])[1:])
    return np.mean(by_seed, axis=0)


def _shown(loss: float) -> str:
    return f"{loss:,.0f}" if loss >= 100 else f"{loss:#.3g}"


def main(
    table: NamesOption = None,
    seeds: Annotated[int, typer.Option(min=1)] = 3,
    data: DataOption = None,
    threads: ThreadsOption = 2,
    markdown: MarkdownOption = None,
) -> None:
    """Validating by time, on tables that drift and on tables that do not."""
    names = check_choices("--table", table, _ORDERS)
    losses = {name: _row(name, data, threads, seeds) for name in names}
    header = ["table", "order", "constant", "reported", "later"]
    header += ["reported, --time", "later, --time"]
    rows = [[name, _ORDERS[name], *map(_shown, own)] for name, own in losses.items()]
    note = f"Log loss, or RMSE for a number. Means of {seeds} seeds."
    grid = Grid("AutoBoosting on the last quarter of a table", header, rows, [note])
    conclude([grid], markdown, all(own[-1] < own[0] for own in losses.values()))
