"""Which rows a report judges a model on, and which it compares them with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputree.cli._examples import Examples, hold_out
from gputree.cli._saved import SavedModel, digest
from gputree.cli._scores import Scores, score
from gputree.cli._terminal import count, listed, note
from gputree.data.files import ReadOptions, category_text

_Read = tuple[str, str | None, Examples]  # the names of the target and the weights, and the rows


class Request(NamedTuple):
    """The command's arguments."""

    model: Path
    file: Path
    train: Path | None
    signal: str | None
    target: str | None
    weight: str | None
    unweighted: bool


@dataclass(frozen=True)
class Study:
    """A model, the rows that it is scored on and, if they are available, its training rows."""

    name: str
    saved: SavedModel
    target: str
    signal: Any  # a class, or None
    test: Examples
    train: Examples | None
    description: str  # of the test rows
    warning: str | None
    scores: Scores


def gather(request: Request, device: str, reading: ReadOptions) -> Study:
    """Read the files, and score the model."""
    saved = SavedModel.load(request.model, device)
    signal = _signal(saved, request.signal)
    target, weight, test = read = _read(saved, request.file, request, reading)
    held = _held_out(saved, request.file, reading, read)
    train = None
    rows = count(len(test), "row")
    warning = None
    if held is not None and held.any():
        train = test.where(~held)
        test = test.where(held)
        rows = f"the {count(len(test), 'held-out row')}"
    elif held is not None:
        warning = "The model was trained on these very rows, so its scores flatter it."
        note(f"Warning: {warning} Report on another file, or train with --holdout.")
    if request.train is not None:
        *_, train = read = _read(saved, request.train, request, reading)
        if (held := _held_out(saved, request.train, reading, read)) is not None:
            train = train.where(~held)
    weighted = "" if weight is None else f", weighted by {weight!r}"
    description = f"{rows} of {request.file.name}{weighted}"
    scores = score(saved.model, test)
    return Study(
        request.model.name, saved, target, signal, test, train, description, warning, scores
    )


def _signal(saved: SavedModel, given: str | None) -> Any:
    classes = saved.labels()
    if given is None:
        return classes[1] if len(classes) == 2 else None
    if not classes:
        raise ValueError("--signal is for classes, and this model predicts a number.")
    for label in classes:
        if given in (str(label), category_text(label)):
            return label
    raise ValueError(f"--signal {given!r} is none of the model's classes: {listed(classes)}.")


def _read(saved: SavedModel, path: Path, request: Request, reading: ReadOptions) -> _Read:
    table = saved.open(path, reading)
    target, weight = saved.roles(table, request.target, request.weight, request.unweighted)
    return target, weight, saved.examples(table, target, weight)


def _held_out(
    saved: SavedModel, path: Path, reading: ReadOptions, read: _Read
) -> np.ndarray | None:
    """If these are the rows that ``train`` read, a mask of those that it held out."""
    record = saved.training
    target, weight, examples = read
    if target != record.target or record.digest is None:
        return None
    if record.digest != digest(path, reading, len(examples)):
        return None
    if weight != record.weight:  # the split left rows of weight 0 aside
        examples = saved.examples(saved.open(path, reading), target, record.weight)
    return hold_out(examples, record.holdout, saved.task, record.seed)
