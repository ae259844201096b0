"""LambdaMART beside LightGBM and XGBoost: NDCG@10 on real queries, and the time of a large fit."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from sklearn.model_selection import GroupShuffleSplit

import gputree
from bench import tables
from bench.output import DataOption, Grid, MarkdownOption, ThreadsOption, conclude
from bench.timer import timed
from gputree.metrics import ndcg

_LIBRARIES = ("gputree", "LightGBM", "XGBoost")
_N_SPLITS = 10
_MAX_SHORTFALL = 0.01
_MIN_SPEEDUP = 1.5
_Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # X, grades and queries, sorted by query


def _fit(library: str, rows: _Rows, threads: int, same_trees: bool = False) -> Any:
    """At the library's defaults, or with ``same_trees`` for 100 rounds of 31 leaves at 0.1."""
    X, y, queries = rows
    if library == "gputree":
        stops = False if same_trees else "auto"
        ranker = gputree.HistGradientBoostingRanker(early_stopping=stops, random_state=0)
        return ranker.set_params(n_jobs=threads, device="cpu").fit(X, y, groups=queries)
    if library == "LightGBM":
        from lightgbm import LGBMRanker

        sizes = np.unique(queries, return_counts=True)[1]
        return LGBMRanker(n_jobs=threads, verbose=-1).fit(X, y, group=sizes)
    from xgboost import XGBRanker

    shape = {"learning_rate": 0.1, "max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    return XGBRanker(n_jobs=threads, **shape if same_trees else {}).fit(X, y, qid=queries)


def _score(model: Any, rows: _Rows) -> float:
    X, y, queries = rows
    return ndcg(y, model.predict(X), queries)


def _real_scores(name: str, data: Path | None, threads: int) -> np.ndarray:
    """[splits, libraries]"""
    frame = tables.read_real(name, data).sort_values("qid", kind="stable")
    y, queries = frame.pop("relevance").to_numpy(), frame.pop("qid").to_numpy()
    X = frame.select_dtypes("number").to_numpy()
    scores = []
    for parts in GroupShuffleSplit(_N_SPLITS, test_size=0.25, random_state=0).split(X, y, queries):
        train, test = ((X[rows], y[rows], queries[rows]) for rows in parts)
        scores.append([_score(_fit(library, train, threads), test) for library in _LIBRARIES])
    return np.array(scores)


def _generated(n_rows: int, seed: int) -> _Rows:
    """28 columns, five grades of which the higher are rarer, and queries of 20 to 180 rows."""
    X, signal = tables.events(n_rows, seed, continuous=True)
    sizes = np.random.default_rng(seed).integers(20, 181, n_rows // 20 + 1)
    grades = np.digitize(signal, np.quantile(signal, [0.5, 0.8, 0.95, 0.99]))
    return X, grades, np.repeat(np.arange(len(sizes)), sizes)[:n_rows]


def _quality(data: Path | None, threads: int) -> tuple[Grid, bool]:
    rows, passed = [], True
    for name in ("rank_lightgbm", "rank_mq2008"):
        scores = _real_scores(name, data, threads)
        ours, *theirs = scores.mean(axis=0)
        leads = scores[:, 0] - scores[:, 1 + int(np.argmax(theirs))]
        lead = f"{leads.mean():+.4f} +- {leads.std(ddof=1) / len(leads) ** 0.5:.4f}"
        rows.append([name, *(f"{score:.4f}" for score in (ours, *theirs)), lead])
        passed &= bool(leads.mean() >= -_MAX_SHORTFALL)
    note = (
        f"Means of {_N_SPLITS} splits that each hold out a quarter of the queries, at the defaults."
    )
    return Grid("NDCG@10", ["table", *_LIBRARIES, "lead over the better"], rows, [note]), passed


def _speed(n_rows: int, threads: int) -> tuple[Grid, bool]:
    train, test = _generated(n_rows, 0), _generated(n_rows // 10, 1)
    fits = {name: timed(partial(_fit, name, train, threads, True)) for name in _LIBRARIES}
    rows = [[name, f"{t.median:.1f}", f"{_score(t.result, test):.4f}"] for name, t in fits.items()]
    ours, *theirs = (timing.median for timing in fits.values())
    title = f"100 rounds of 31 leaves on {n_rows:,} rows, with {threads} threads"
    note = f"gputree is {min(theirs) / ours:.2f} x as fast as the faster of the others."
    grid = Grid(title, ["library", "seconds", "held-out NDCG@10"], rows, [note])
    return grid, min(theirs) / ours >= _MIN_SPEEDUP


def main(
    rows: Annotated[int, typer.Option(min=1000, help="Of the timed fit.")] = 1_000_000,
    data: DataOption = None,
    threads: ThreadsOption = 2,
    markdown: MarkdownOption = None,
) -> None:
    """The ranker's NDCG and speed, beside LightGBM and XGBoost."""
    quality, is_as_good = _quality(data, threads)
    speed, is_faster = _speed(rows, threads)
    conclude([quality, speed], markdown, is_as_good and is_faster)
