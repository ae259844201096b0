"""From the rows of a file to a fitted model and its score."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import gputree
from gputree.cli._flags import fold_path
from gputree.cli._models import NegativeWeights, Pruning, Task
from gputree.cli._terminal import count, note
from gputree.cli.inputs.examples import Examples
from gputree.cli.inputs.problem import Problem
from gputree.cli.inputs.saved import SavedModel, Training, digest
from gputree.cli.inputs.streaming import Streamed, binned
from gputree.cli.training.divider import Divider, find_copies
from gputree.cli.training.folds import Folds, cross_predict, fold_models
from gputree.cli.training.scores import (
    Outputs,
    Scores,
    compare,
    constant_outputs,
    order_scores,
    predict,
)
from gputree.cli.training.splits import Split
from gputree.data.dataset import Dataset
from gputree.data.tables.frames import SparseFrame
from gputree.estimators._core.fit_data import binning_options, compiling_ahead
from gputree.kernels import devices
from gputree.metrics import remember_features
from gputree.model.schema import as_markers

_VALIDATION_SHARE = 0.25  # of the rows that are not held out for the score


@dataclass(frozen=True)
class Outcome:
    """A fitted model, with the facts of its training."""

    model: Any
    task: Task
    rows: Split
    seconds: float
    outputs: Outputs | None = None  # for the scored rows
    scores: Scores | None = None
    constant: Scores | None = None  # of a model that knows only the training rows' targets


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """A client of that Dask scheduler, if there is one."""
    if address is None:
        yield None
        return
    from gputree.distributed._cluster import Client

    with Client(address, set_as_default=False) as client:
        yield client


@dataclass(frozen=True)
class Trainer:
    """Fits copies of an estimator to rows of a file."""

    estimator: Any
    task: Task
    seed: int
    pruning: Pruning | None
    client: Any = None

    @property
    def _stops_early(self) -> bool:
        is_tree = hasattr(type(self.estimator), "tree_")
        return is_tree and bool(getattr(self.estimator, "n_iter_no_change", None))

    def compiling(self, rows: Examples) -> AbstractContextManager[None]:
        """Dividing the rows bins them, so a first fit on the CPU starts to compile before that."""
        self.estimator._validate_params()
        self.estimator._check_parameters()
        device, n_jobs = map(self.estimator._setting, ("device", "n_jobs"))
        if (
            not devices.is_surely_cpu(device)
            or self.client is not None
            or isinstance(rows.X, SparseFrame)
        ):
            return nullcontext()
        return compiling_ahead(self.estimator, devices.cpu(n_jobs), rows)

    def set_aside(self, rows: Examples) -> tuple[Examples, Examples | None]:
        """The rows to grow on, and any rows that are needed to choose the size of a single tree."""
        if not (self._stops_early or (self.pruning and self.pruning.needs_validation)):
            return rows, None
        copies = find_copies(rows, as_markers(self.estimator.missing_values))
        fold = Divider(rows, self.task, self.seed, copies).hold_out(_VALIDATION_SHARE)
        if not fold.held.any():
            raise ValueError("There are too few rows to set some aside for validation.")
        aside = count(int(fold.held.sum()), "row")
        note(f"Setting aside {aside} of the training data to choose the size of the tree.")
        return rows.where(~fold.untrained), rows.where(fold.held)

    def fit(self, rows: Examples, validation: Examples | None) -> Any:
        """A new fitted estimator, from the two results of `set_aside`."""
        model = clone(self.estimator)
        if not has_fit_parameter(model, "groups"):  # Only boosters hold out rows of their own.
            rows = replace(rows, group=None, time=None)
        seen = rows.X
        if self.client is None and not isinstance(rows.X, Streamed | Dataset):
            model.fit(rows.X, **rows.arguments(), **self._stopping_rows(validation))
        else:
            model._validate_params()  # before the long read
            seen = dataset = binned(rows, binning_options(model), model._setting("n_jobs"))
            if self.client is None:
                model.fit(dataset)
            else:
                gputree.distributed.fit(model, dataset, client=self.client)
        if self.pruning is not None:
            model = self._pruned(model, self.pruning, rows, validation)
        remember_features(model, seen)
        return model

    @staticmethod
    def _pruned(model: Any, pruning: Pruning, rows: Examples, validation: Examples | None) -> Any:
        given = validation if validation and pruning.needs_validation else rows
        given = given.under(NegativeWeights(model.negative_weights))
        pruned = model.prune(pruning.value, given.X, given.y, given.weight)
        before = model.get_n_leaves()
        note(f"Pruned by {pruning}, from {before:,} leaves to {pruned.get_n_leaves():,}.")
        return pruned

    def __call__(self, rows: Examples) -> Any:
        """Set rows aside, and fit."""
        return self.fit(*self.set_aside(rows))

    def _stopping_rows(self, held: Examples | None) -> dict[str, Any]:
        if held is None or not self._stops_early:
            return {}
        return {"X_val": held.X, "y_val": held.y, "sample_weight_val": held.weight}


def train_and_score(
    problem: Problem, trainer: Trainer, rows: Split, out: Path, folder: Path | None = None
) -> Outcome:
    """Fit, save, and only then score, so that an interruption there loses nothing.

    The models of any folds are saved in `folder`, if there is one.
    """
    training, validation = trainer.set_aside(rows.training)
    if validation is not None:
        description = f"{rows.description}, with {count(len(validation), 'row')} for validation"
        rows = replace(rows, training=training, description=description)
    start = time.perf_counter()
    model = trainer.fit(training, validation)
    outcome = Outcome(model, trainer.task, rows, time.perf_counter() - start)
    record = _record(problem, rows, trainer.pruning)
    _save(model, problem, record, out)
    scoring = rows.scoring if rows.valid is None else _read_valid(model, problem, rows.valid)
    if scoring is None:
        return outcome

    if rows.folds is None:
        outputs = predict(model, scoring.X)
    else:
        models = fold_models(trainer, problem.examples, rows.folds)
        if folder is not None:
            models = _saving(models, problem, rows.folds, record, folder)
        classes = getattr(model, "classes_", None)
        outputs = cross_predict(models, problem.examples, rows.folds, classes)
    if trainer.task.is_ordering:
        scores = order_scores(trainer.task, scoring, outputs.predicted)
        tied = order_scores(trainer.task, scoring, np.ones(len(scoring)))
        return replace(outcome, outputs=outputs, scores=scores, constant=tied)
    blind = constant_outputs(training, outputs.classes, len(scoring), outputs.quantiles)
    constant = compare(scoring, blind)
    return replace(outcome, outputs=outputs, scores=compare(scoring, outputs), constant=constant)


def _read_valid(model: Any, problem: Problem, path: Path) -> Examples:
    """As ``gputree evaluate`` reads a file, so that the two give one score."""
    saved = SavedModel(model)
    keys = problem.keys.for_scoring(problem.target.task)
    file = saved.open(path, problem.reading)
    return saved.examples(file, problem.target.name, problem.weight, NegativeWeights.KEEP, keys)


def _save(model: Any, problem: Problem, record: Training, path: Path) -> None:
    model._fitted_model = model._model.with_schema(reading=problem.remembered)
    record.store(model)
    model.save(path)


def _saving(
    models: Iterator[Any], problem: Problem, folds: Folds, record: Training, folder: Path
) -> Iterator[Any]:
    folder.mkdir(exist_ok=True)
    for k, model in enumerate(models):
        n_rows = count(int((~folds.parts[k].untrained).sum()), "row")
        trained_on = f"{n_rows} of {problem.path.name}, without fold {k} of {folds.describe()}"
        _save(model, problem, replace(record, fold=k, trained_on=trained_on), fold_path(folder, k))
        yield model


def _record(problem: Problem, rows: Split, pruning: Pruning | None) -> Training:
    files, n_rows = problem.files, len(problem.examples)
    return Training(
        target=problem.target.name,
        weight=problem.weight,
        columns=problem.columns,
        missing=list(problem.reading.missing),
        trained_on=rows.description,
        digest=digest(files[0], problem.reading, n_rows) if len(files) == 1 else None,
        holdout=rows.holdout,
        seed=rows.seed,
        folds=0 if rows.folds is None else rows.folds.count,
        fold_by=None if rows.folds is None else rows.folds.by,
        pruning=None if pruning is None else pruning.value,
        copies=rows.n_copies,
        **problem.keys._asdict(),
    )
