"""Which rows a report judges a model on, and which it compares them with."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputree.cli._models import NegativeWeights, Pruning
from gputree.cli._terminal import count, listed, note
from gputree.cli.inputs.examples import Examples
from gputree.cli.inputs.saved import SavedModel, digest
from gputree.cli.training.divider import Divider, find_copies
from gputree.cli.training.fitting import Trainer
from gputree.cli.training.folds import Folds, cross_predict, fold_models, make_folds
from gputree.cli.training.scores import Outputs, Scores, compare, constant_outputs, predict
from gputree.data.files import ReadOptions, category_text
from gputree.ensemble.folds import Fold

_ANSWERS = ("yes", "no", "true", "false", "y", "n")


class Request(NamedTuple):
    """The command's arguments."""

    model: Path
    file: Path
    train: Path | None
    signal: str | None  # from --signal or --positive
    wants_cut: bool | None  # None leaves it to the rows' weights
    target: str | None
    weight: str | None
    unweighted: bool
    negative_weights: NegativeWeights


class Comparison(NamedTuple):
    """A model, rows that it never saw and, if they are available, its training rows."""

    model: Any
    test: Examples
    train: Examples | None


class Scored(NamedTuple):
    """Rows, and their probabilities of each of the saved model's classes."""

    rows: Examples
    proba: np.ndarray


@dataclass(frozen=True)
class Study:
    """A model's outputs for the rows that it is scored on."""

    name: str
    saved: SavedModel
    target: str
    signal: Any  # the class of interest, or None
    is_physics: bool  # whether the page has the best cut, and speaks of signal and background
    rows: Examples
    whole: Examples  # the sample that `rows` stand for; larger if they were held out of it
    description: str  # of `rows`
    outputs: Outputs
    scores: Scores
    constant_outputs: Outputs  # the training rows' constant or, without those, the best one
    constant: Scores
    comparison: Comparison  # for pictures that predict again; under folds, it has the first fold
    trained: Scored | None  # training rows, each with the outputs of a model that learnt it
    is_training_file: bool
    warning: str | None = None

    @property
    def has_folds(self) -> bool:
        return self.comparison.model is not self.saved.model

    def probability(self, label: Any) -> np.ndarray:
        """That of one class, for each of `rows`."""
        return self.outputs.proba[:, self.saved.classes().index(label)]

    def name_of(self, label: Any) -> str:
        """A class in a sentence. One such as 1 or "yes" says nothing without its column."""
        text = str(label)
        is_bare = text.lower() in _ANSWERS or not any(map(str.isalpha, text))
        return f"{self.target} = {text}" if is_bare else text

    def largest_classes(self) -> list[Any]:
        """The classes that have some of the scored rows' weight but not all, from the heaviest."""
        y, weights = self.rows.y, self.rows.weights_or_ones()
        totals = {label: weights[y == label].sum() for label in self.saved.classes()}
        present = [c for c, total in totals.items() if total > 0 and weights[y != c].sum() > 0]
        return sorted(present, key=lambda c: -totals[c])


class _File(NamedTuple):
    path: Path
    target: str
    weight: str | None
    examples: Examples
    original: Examples | None  # the rows as ``train`` read them, if this is the file of training


def gather(request: Request, device: str, reading: ReadOptions) -> Study:
    """Read the files, and score the model."""
    saved = SavedModel.load(request.model, device)
    if saved.task.is_ordering:
        raise ValueError(f"There is no report for {saved.task}. Use 'gputree evaluate' or 'show'.")
    signal = _signal(saved, request.signal)
    file = _read(saved, request.file, request, reading)
    is_own_train = request.train is not None and request.train.samefile(request.file)
    is_training_file = file.original is not None or is_own_train
    warning = None
    if file.original is not None and saved.training.folds and saved.training.fold is None:
        folds = _folds(saved, file, file.original, reading)
        rows = file.examples.where(folds.scored)
        outputs, comparison, trained = _out_of_fold(saved, file, file.original, folds)
        scored = f"{folds.describe_rows()} of {file.path.name}, held out in {folds.describe()}"
    else:
        fold = _held_out(saved, file, reading)
        held = fold.held
        rows = file.examples.where(held) if held.any() else file.examples
        train = file.examples.where(~fold.untrained) if held.any() else None
        if request.train is not None and not is_own_train:
            other = _read(saved, request.train, request, reading)
            train = other.examples.where(~_held_out(saved, other, reading).untrained)
        outputs = predict(saved.model, rows.X)
        comparison = Comparison(saved.model, rows, train)
        trained = Scored(train, predict(saved.model, train.X).proba) if train else None
        which = f"the {count(len(rows), 'held-out row')}" if held.any() else count(len(rows), "row")
        scored = f"{which} of {file.path.name}"
        if is_training_file and not held.any():
            warning = "The model was trained on these very rows, so its scores flatter it."
            note(f"Warning: {warning} Report on another file, or train with --holdout or --folds.")

    known = (comparison.model is saved.model and comparison.train) or rows
    constant = constant_outputs(known, outputs.classes, len(rows))
    return Study(
        name=request.model.name,
        saved=saved,
        target=file.target,
        signal=signal,
        is_physics=file.weight is not None if request.wants_cut is None else request.wants_cut,
        rows=rows,
        whole=file.examples,
        description=scored if file.weight is None else f"{scored}, weighted by {file.weight!r}",
        outputs=outputs,
        scores=compare(rows, outputs),
        constant_outputs=constant,
        constant=compare(rows, constant),
        comparison=comparison,
        trained=trained,
        is_training_file=is_training_file,
        warning=warning,
    )


def _signal(saved: SavedModel, given: str | None) -> Any:
    classes = saved.classes()
    if given is None:
        return classes[1] if len(classes) == 2 else None
    if not classes:
        raise ValueError("--signal and --positive name a class, and this model predicts a number.")
    for label in classes:
        text = str(label)
        if given in (text, category_text(text) if isinstance(label, str) else text.lower()):
            return label
    raise ValueError(f"{given!r} is none of the model's classes: {listed(classes)}.")


def _read(saved: SavedModel, path: Path, request: Request, reading: ReadOptions) -> _File:
    record = saved.training
    table = saved.open(path, reading)
    target, weight = saved.roles(table, request.target, request.weight, request.unweighted)
    examples = saved.examples(table, target, weight, request.negative_weights)
    is_same = target == record.target and record.digest is not None
    if not is_same or record.digest != digest(table, reading, len(examples)):
        return _File(path, target, weight, examples, None)
    original = examples
    is_as_trained = (weight, request.negative_weights) == (record.weight, NegativeWeights.KEEP)
    if record.keys.names or not is_as_trained:
        table = saved.open(path, reading)
        original = saved.examples(table, target, record.weight, NegativeWeights.KEEP, record.keys)
    return _File(path, target, weight, examples, original)


def _held_out(saved: SavedModel, file: _File, reading: ReadOptions) -> Fold:
    """The rows that ``train`` held out from this model. Another file has none."""
    if file.original is None:
        return Fold(np.zeros(len(file.examples), dtype=bool))
    if saved.training.fold is not None:
        return _folds(saved, file, file.original, reading).parts[saved.training.fold]
    return _divider(saved, file.original).hold_out(saved.training.holdout)


def _divider(saved: SavedModel, original: Examples) -> Divider:
    record = saved.training
    copies = find_copies(original, saved.schema.missing_values) if record.copies else None
    divider = Divider(original, saved.task, record.seed, copies)
    if divider.n_copies != record.copies:
        raise ValueError(
            f"Training found {count(record.copies, 'repeated row')} in this file, but there are "
            f"now {divider.n_copies:,}, so its held-out rows are unknown. Use the same flags."
        )
    return divider


def _folds(saved: SavedModel, file: _File, original: Examples, reading: ReadOptions) -> Folds:
    record = saved.training
    files = [saved.open(file.path, reading)]
    target = saved.target(files[0].read([file.target]), file.target)
    divider = _divider(saved, original)
    return make_folds(files, original, target, record.folds, record.fold_by, record.keys, divider)


def _out_of_fold(
    saved: SavedModel, file: _File, original: Examples, folds: Folds
) -> tuple[Outputs, Comparison, Scored | None]:
    """Fit the folds' models again. Training is deterministic, so they are those of ``train``."""
    record = saved.training
    pruning = None if record.pruning is None else Pruning(record.pruning)
    models = fold_models(Trainer(saved.model, saved.task, record.seed, pruning), original, folds)
    classes = saved.fitted.classes
    rows = file.examples
    comparisons: list[Comparison] = []
    proba = np.zeros((len(rows), len(saved.classes())))
    is_learnt = np.zeros(len(rows), dtype=bool)

    def observed() -> Iterator[Any]:
        """Each model also scores some of its training rows: those of the fold before its own."""
        for k, (model, part) in enumerate(zip(models, folds.parts, strict=True)):
            before = folds.parts[k - 1].held
            if k == 0:
                before = before | ~folds.scored  # By time, the earliest rows are in no fold.
                train = rows.where(~part.untrained)
                comparisons.append(Comparison(model, rows.where(part.held), train))
            if classes is not None and (own := before & ~part.untrained).any():
                is_learnt[own] = True
                cells = np.ix_(own, np.isin(classes, model.classes_))
                proba[cells] = model.predict_proba(rows.where(own).X)
            yield model

    outputs = cross_predict(observed(), original, folds, classes)
    trained = Scored(rows.where(is_learnt), proba[is_learnt]) if is_learnt.any() else None
    return outputs, comparisons[0], trained
