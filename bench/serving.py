"""Time the prediction of one row beside LightGBM's: `python -m bench.serving`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
import typer

import gputree
from bench.output import Grid, MarkdownOption, conclude
from bench.timer import timed
from gputree.comparison import machine

TREES = 100
LEAVES = 31
COLUMNS = 30
CATEGORIES = 3000
TRAINING_ROWS = 30_000
FORMS = ("array", "dict", "frame")
TARGETS = {"array": 2.0, "dict": 1.0}  # the least speed-ups of a booster

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Tables(NamedTuple):
    numbers: np.ndarray
    raw: pd.DataFrame  # the same rows, with some columns as text or as integers
    y: np.ndarray


class Requests(NamedTuple):
    """A function, and the rows to give it one at a time."""

    predict: Callable[[Any], Any]
    rows: Sequence[Any]

    def answers(self) -> list[Any]:
        return list(map(self.predict, self.rows))


def make_tables(n_rows: int) -> Tables:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_rows, COLUMNS))
    shop = rng.integers(CATEGORIES, size=n_rows)
    numbers[:, 0] = rng.normal(size=CATEGORIES)[shop]
    y = np.sin(2 * numbers[:, :12]).sum(axis=1) + rng.normal(size=n_rows)
    raw = pd.DataFrame(numbers).add_prefix("column_")
    raw["column_0"] = [f"shop {number}" for number in shop]
    for j in (1, 2, 3):
        raw[f"column_{j}"] = [f"grade {round(2 * value)}" for value in numbers[:, j]]
    raw = raw.assign(**{f"column_{j}": (100 * numbers[:, j]).astype(int) for j in range(4, 10)})
    return Tables(numbers, raw, y)


def _ours(tables: Tables, n_trees: int) -> Iterator[tuple[str, Any, Any]]:
    """Each method's name, and that method of a model of the numbers and of the raw values."""
    shared: dict[str, Any] = {"max_leaf_nodes": LEAVES, "random_state": 0}
    boosted: dict[str, Any] = shared | {"max_iter": n_trees, "early_stopping": False}
    kinds = {
        "Boosted classifier": partial(gputree.HistGradientBoostingClassifier, **boosted),
        "Boosted regressor": partial(gputree.HistGradientBoostingRegressor, **boosted),
        "Forest classifier": partial(gputree.RandomForestClassifier, n_trees, **shared),
    }
    for name, kind in kinds.items():
        y = tables.y > 0 if name.endswith("classifier") else tables.y
        models = [kind().fit(X, y) for X in (tables.numbers, tables.raw)]
        for method in filter(partial(hasattr, models[0]), ("predict", "predict_proba")):
            yield f"{name}, {method}", getattr(models[0], method), getattr(models[1], method)


def _lightgbm(tables: Tables, n_trees: int, rows: Sequence[Any]) -> list[Requests]:
    """Which of its settings for threads is faster depends on the machine."""
    import lightgbm

    parameters = {"objective": "binary", "num_leaves": LEAVES, "verbose": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(tables.numbers, tables.y > 0), n_trees)
    return [
        Requests(booster.predict, rows),
        Requests(partial(booster.predict, num_threads=1), rows),
    ]


def interleaved(entries: dict[Any, Requests], rounds: int) -> dict[Any, float]:
    """The median seconds for a row. All take turns, so that a busy moment slows them alike."""
    seconds = defaultdict(list)
    for _ in range(rounds):
        for key, requests in entries.items():
            seconds[key].append(timed(requests.answers).least / len(requests.rows))
    return {key: median(times) for key, times in seconds.items()}


@app.command()
def main(
    rounds: Annotated[int, typer.Option(min=1)] = 15,
    scale: Annotated[float, typer.Option(min=0, max=1, help="Shrinks tables and models.")] = 1.0,
    markdown: MarkdownOption = None,
) -> None:
    """Time one row at a time on the CPU. Exit with 1 unless every target holds."""
    n_trees, n_requests = max(2, round(scale * TREES)), max(5, round(scale * 300))
    tables = make_tables(max(200, round(scale * TRAINING_ROWS)))
    numbers, raw = tables.numbers[:n_requests], tables.raw[:n_requests]
    arrays = list(numbers[:, None])
    frames = [raw.iloc[[i]] for i in range(n_requests)]
    peers = _lightgbm(tables, n_trees, arrays)
    entries: dict[Any, Requests] = dict(enumerate(peers))
    are_same = {}
    for name, on_numbers, on_raw in _ours(tables, n_trees):
        entries[name, "array"] = Requests(on_numbers, arrays)
        entries[name, "dict"] = Requests(on_raw, raw.to_dict("records"))
        entries[name, "frame"] = Requests(on_raw, frames)
        expected = on_numbers(numbers), on_raw(raw), on_raw(raw)
        answers = [np.concatenate(entries[name, form].answers()) for form in FORMS]
        are_same[name] = all(map(np.array_equal, answers, expected))

    seconds = interleaved(entries, rounds)
    peer = min(seconds[i] for i in range(len(peers)))
    rows = []
    for name, is_same in are_same.items():
        times = [seconds[name, form] for form in FORMS]
        cells = [f"{1e6 * time:.1f} µs, {peer / time:.2f}x" for time in times]
        rows.append([name, *cells, "yes" if is_same else "NO"])
    boosters = [name for name in are_same if name.startswith("Boosted")]
    is_met = all(
        peer / seconds[name, form] >= TARGETS[form] for name in boosters for form in TARGETS
    )
    notes = [
        f"Every model has {n_trees} trees of {LEAVES} leaves on {COLUMNS} columns. The dict and "
        f"the pandas frame hold raw values, with a column of {tables.raw['column_0'].nunique():,} "
        f"categories. Each time is the median of {rounds} turns over {n_requests} rows.",
        f"Speed-ups are over LightGBM's Booster.predict on one numeric row: {1e6 * peer:.1f} µs.",
        machine.describe(),
    ]
    header = ["Model and method", "Array", "Dict", "Frame", "Same as a table"]
    conclude([Grid("One row", header, rows, notes)], markdown, is_met and all(are_same.values()))


if __name__ == "__main__":
    app(prog_name="python -m bench.serving")
