"""What a comparison found, as records and as text."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from math import isfinite, nan
from statistics import fmean
from typing import Any

import numpy as np

from gputree._atomic import atomic_write
from gputree._extras import import_extra
from gputree.comparison.words import duration, format_of_losses, percent, size
from gputree.export.text import printable

CONSTANT = "a constant"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One contestant's row of a `Comparison`. A figure that was not measured is None.

    Attributes
    ----------
    name : str
    kind : "trained", "saved" or "constant"
    version : str
        Of its library.
    device : "cpu" or "cuda"
    losses, scores : list of float
        For each fold. They are empty if it has a `problem`.
    fit_seconds, predict_seconds : float
        The medians over the folds, without any compiling.
    peak_bytes : int
        The most host memory that a fit took, beyond the table. It is measured on Linux.
    model_bytes : int
        The size of the saved model, as the median over the folds.
    warm_up_seconds : float
        A first small fit, and any later compiling. `compile_seconds` is Numba's part of that.
    problem : str
        Why it has no result, such as an error or the time limit.
    """

    name: str
    kind: str
    version: str | None = None
    device: str | None = None
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    fit_seconds: float | None = None
    predict_seconds: float | None = None
    peak_bytes: int | None = None
    model_bytes: int | None = None
    warm_up_seconds: float | None = None
    compile_seconds: float | None = None
    problem: str | None = None

    @property
    def loss(self) -> float | None:
        """The mean over the folds."""
        return fmean(self.losses) if self.losses else None

    @property
    def spread(self) -> float | None:
        """The standard deviation of the loss over the folds, if there are several."""
        return float(np.std(self.losses, ddof=1)) if len(self.losses) > 1 else None


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The result of `gputree.compare`. It prints as a table, and `result[name]` is an `Entry`.

    Attributes
    ----------
    entries : list of Entry
        The trained models from the lowest loss up, then the saved ones, and then a constant.
    loss_name, score_name : str
        Such as "log loss" and "AUC".
    setup : dict
        The sizes of the table, the folds, the mode and the machine, in words.
    notes : list of str
        What a reader must know to judge the figures.
    folds : list of (train, test)
        The positions of each fold's rows. scikit-learn takes this as `cv`.
    """

    entries: list[Entry]
    loss_name: str
    score_name: str
    setup: dict[str, str]
    notes: list[str]
    folds: list[tuple[np.ndarray, np.ndarray]]

    def __getitem__(self, name: str) -> Entry:
        by_name = {entry.name: entry for entry in self.entries}
        if name not in by_name:
            raise KeyError(f"{name!r} is none of {', '.join(map(repr, by_name))}.")
        return by_name[name]

    def excess(self, name: str) -> list[float]:
        """In each fold, how far a loss is above the best trained model's, as a share of its mean.

        Folds differ more than good models do, so this shows a difference that the spreads hide.
        """
        best = self.entries[0]
        if best.kind != "trained" or not (any(best.losses) and self[name].losses):
            return []
        pairs = zip(self[name].losses, best.losses, strict=True)
        return [(own - least) / fmean(best.losses) for own, least in pairs]

    def to_dict(self) -> dict[str, Any]:
        """All the figures, as `gputree compare --json` prints them."""
        entries = [
            asdict(e) | {"loss": e.loss, "spread": e.spread, "excess": self.excess(e.name)}
            for e in self.entries
        ]
        shown = ("loss_name", "score_name", "setup", "notes")
        return {"entries": entries} | {name: getattr(self, name) for name in shown}

    def save_page(self, path: str | os.PathLike[str], title: str = "Comparison") -> None:
        """Write the table and its charts as one HTML file, which needs no other."""
        import_extra("matplotlib", "compare")
        from gputree.comparison.page import render

        with atomic_write(path) as file:
            file.write(render(self, title).encode())

    def _table(self) -> list[list[str]]:
        figures = ["fit", "predict", "memory", "size", "warm-up"]
        header = ["", self.loss_name, "above the best", self.score_name, *figures]
        return [header, *map(self._cells, self.entries)]

    def _cells(self, entry: Entry) -> list[str]:
        """A row of the table. It has only two cells if the contestant has no result."""
        is_apart = entry.device == "cpu" and any(e.device == "cuda" for e in self.entries)
        name = printable(entry.name) + " (CPU)" * is_apart + " (saved)" * (entry.kind == "saved")
        if entry.loss is None:
            return [name, printable(entry.problem)]
        above = "best" if entry is self.entries[0] else ""
        if entry is not self.entries[0] and (excess := self.excess(entry.name)):
            above = percent(fmean(excess))
            if abs(fmean(excess)) < 1 and len(excess) > 1:
                above += f" +-{np.std(excess, ddof=1):.1%}"
        score = fmean([score for score in entry.scores if isfinite(score)] or [nan])
        digits = format_of_losses(min(fmean(e.losses) for e in self.entries if e.losses))
        return [
            name,
            f"{entry.loss:{digits}}"
            + ("" if entry.spread is None else f" +-{entry.spread:{digits}}"),
            above,
            f"{score:.4f}" if isfinite(score) else "",
            *_shown(duration, entry.fit_seconds, entry.predict_seconds),
            *_shown(size, entry.peak_bytes, entry.model_bytes),
            *_shown(duration, entry.warm_up_seconds),
        ]

    def __repr__(self) -> str:
        rows = self._table()
        whole = [row for row in rows if len(row) > 2]
        widths = [max(map(len, column)) for column in zip(*whole, strict=True)]
        first = max(len(row[0]) for row in rows)
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths[1:])]).rstrip()
            for name, *cells in rows
        ]
        said = (self.setup[part] for part in ("Folds", "Mode"))
        return "\n".join([" ".join(said), *lines, *map(printable, self.notes)])


def _shown(show: Callable[[float], str], *values: float | None) -> list[str]:
    return ["" if value is None else show(value) for value in values]
