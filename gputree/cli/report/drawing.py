"""What the report's pictures share: their place on the page, and the rows that they draw."""

from collections.abc import Iterator
from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from gputree.cli.inputs.examples import Examples
from gputree.cli.report.rows import Study
from gputree.metrics._measures import Measure

_MOST_ROWS = 10_000  # for a picture that predicts them again and again


class Section(StrEnum):
    """The parts of ``page.html`` that hold pictures."""

    SCORES = auto()
    CUT = auto()
    OVERTRAINING = auto()
    FEATURES = auto()
    EFFECTS = auto()
    MODEL = auto()


class Drawing(NamedTuple):
    section: Section
    title: str
    caption: str
    ax: Axes


Drawings = Iterator[Drawing]


def sample(model: Any, rows: Examples, most: int = _MOST_ROWS) -> Examples | None:
    """Random rows that count, of the model's classes. None if they cannot give a score."""
    counted = rows.weights_or_ones() != 0
    if is_classifier(model):
        counted &= np.isin(rows.y, model.classes_)
    counted[np.random.default_rng(0).permutation(np.flatnonzero(counted))[most:]] = False
    return rows.where(counted) if rows.weights_or_ones()[counted].sum() > 0 else None


def note_of_sample(*all_rows: Examples) -> str:
    """A sentence for the caption of a picture of a `sample`, if one is needed."""
    is_sampled = max(map(len, all_rows)) > _MOST_ROWS
    return f" At most {_MOST_ROWS:,} random rows are used." if is_sampled else ""


def loss_of(model: Any) -> Measure | None:
    """None for a model of a single class."""
    if not is_classifier(model):
        return Measure(model, "rmse", "auto")
    return Measure(model, "log_loss", "auto") if len(model.classes_) > 1 else None


def which_model(study: Study) -> str:
    """A sentence for the caption of a picture of `study.comparison`, if one is needed."""
    return " This is the model of the first fold." if study.has_folds else ""
