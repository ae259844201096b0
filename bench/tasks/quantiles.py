"""One model of three quantiles, beside a LightGBM fit to each: pinball loss on the real tables."""

from pathlib import Path

import numpy as np
from sklearn.metrics import mean_pinball_loss

import gputree
from bench import tables
from bench.output import DataOption, Grid, MarkdownOption, ThreadsOption, conclude

_QUANTILES = [0.05, 0.5, 0.95]
_TABLES = [name for name in tables.REGRESSIONS if name in tables.ALL_TARGETS]
_N_SPLITS = 3
_MAX_EXCESS = 0.01


def _figures(name: str, data: Path | None, threads: int, seed: int) -> list[list[float]]:
    """For each library: the pinball loss, the coverage, and the share of rows that cross."""
    from lightgbm import LGBMRegressor

    train, test = tables.quartered(tables.real(name, data), seed)
    ours = gputree.HistGradientBoostingRegressor(
        "quantile", quantile=_QUANTILES, n_jobs=threads, device="cpu", random_state=seed
    )
    theirs = [
        LGBMRegressor(objective="quantile", alpha=q, n_jobs=threads, verbose=-1) for q in _QUANTILES
    ]
    figures = []
    for models in ([ours], theirs):
        columns = np.column_stack([own.fit(train.X, train.y).predict(test.X) for own in models]).T
        losses = [
            mean_pinball_loss(test.y, column, alpha=q)
            for column, q in zip(columns, _QUANTILES, strict=True)
        ]
        is_covered = (columns[0] <= test.y) & (test.y <= columns[-1])
        crosses = (np.diff(columns, axis=0) < 0).any(axis=0)
        figures.append([float(np.mean(each)) for each in (losses, is_covered, crosses)])
    return figures


def main(
    data: DataOption = None, threads: ThreadsOption = 2, markdown: MarkdownOption = None
) -> None:
    """Pinball loss of several quantiles, beside separate LightGBM fits."""
    rows, excesses = [], []
    for name in _TABLES:
        by_split = [_figures(name, data, threads, seed) for seed in range(_N_SPLITS)]
        losses, coverages, crossings = np.mean(by_split, axis=0).T
        excesses.append(losses[0] / losses[1] - 1)
        shares = [" / ".join(f"{share:.1%}" for share in pair) for pair in (coverages, crossings)]
        rows.append([name, *(f"{loss:.4g}" for loss in losses), f"{excesses[-1]:+.1%}", *shares])
    header = ["table", "gputree", "LightGBM", "excess", "coverage", "rows that cross"]
    note = (
        f"Means of {_N_SPLITS} splits that each hold out a quarter, at the defaults. The last two "
        "columns give gputree's share, and then LightGBM's."
    )
    grid = Grid(f"Mean pinball loss of the quantiles {_QUANTILES}", header, rows, [note])
    conclude([grid], markdown, max(excesses) <= _MAX_EXCESS)
