"""Score every row with a model that never saw it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gputree.cli._models import Task
from gputree.cli._terminal import count, note
from gputree.cli.inputs.examples import Examples, Target
from gputree.cli.training.scores import Outputs, predict
from gputree.data.files import Rows, TableFile


@dataclass(frozen=True)
class Folds:
    """A division of the examples into `count` parts."""

    count: int
    fold: NDArray[np.int64]  # of each example, from 0
    row: NDArray[np.int64]  # of each example in the files, from 1
    by: str | None
    events: NDArray[Any] | None  # the values of the column `by`

    def describe(self) -> str:
        return f"{self.count} " + ("random folds" if self.by is None else f"folds by {self.by!r}")


def make_folds(
    files: Sequence[TableFile],
    examples: Examples,
    target: Target,
    n: int,
    by: str | None,
    seed: int,
) -> Folds:
    """Folds by the remainder of the column `by`, or random ones that share out each class."""
    parts = [file.read([target.name, *filter(None, [by])]) for file in files]
    known = [rows.column(target.name, target.kind).is_valid().to_numpy() for rows in parts]
    if n > len(examples):
        raise ValueError(f"--folds {n} is more than the {count(len(examples), 'row')}. Use fewer.")
    events = None
    if by is None:
        order = np.random.default_rng(seed).permutation(len(examples))
        if target.task is Task.CLASSIFICATION:
            order = order[np.argsort(examples.y[order], kind="stable")]
        fold = np.argsort(order) % n
    else:
        events = np.concatenate([_events(*part, by) for part in zip(parts, known, strict=True)])
        fold = (events % n).astype(np.int64)
    if not (sizes := np.bincount(fold, minlength=n)).all():
        raise ValueError(
            f"Fold {sizes.argmin()} is empty: no value of {by!r} leaves that remainder when it is "
            f"divided by {n}. Choose another column, or another number of folds."
        )
    return Folds(n, fold, np.flatnonzero(np.concatenate(known)) + 1, by, events)


def _events(rows: Rows, used: NDArray[np.bool_], name: str) -> NDArray[Any]:
    column = rows.column(name, "number")
    values = column.to_numpy()  # floats, if any is missing
    is_exact = (np.abs(values) <= 2**53) | pa.types.is_integer(column.type)
    if len(bad := np.flatnonzero(used & ~(is_exact & (values == np.round(values))))):
        raise rows.error(name, int(bad[0]), "cannot give a fold. --fold-by needs whole numbers")
    events = column.filter(used).to_numpy()
    return events.astype(np.int64) if events.dtype.kind == "f" else events


def fold_models(fit: Callable[[Examples], Any], examples: Examples, folds: Folds) -> Iterator[Any]:
    """For each fold, a model of the rows outside it."""
    for k in range(folds.count):
        training = examples.where(folds.fold != k)
        note(f"Fold {k + 1} of {folds.count}: training on {count(len(training), 'row')}.")
        yield fit(training)


def cross_predict(
    models: Iterator[Any], examples: Examples, folds: Folds, classes: NDArray[Any] | None
) -> Outputs:
    """Each row's outputs from its fold's model. A class that it never saw has probability 0."""
    predicted = np.empty(len(examples), np.float64 if classes is None else classes.dtype)
    proba = np.zeros((len(examples), 0 if classes is None else len(classes)))
    for k, model in enumerate(models):
        inside = folds.fold == k
        part = predict(model, examples.where(inside).X)
        predicted[inside] = part.predicted
        if classes is not None:
            proba[np.ix_(inside, np.isin(classes, model.classes_))] = part.proba
    return Outputs(predicted, proba, classes)


def fold_table(
    examples: Examples, folds: Folds, outputs: Outputs, target: str, weight: str | None
) -> pa.Table:
    """The rows' numbers, folds, targets, weights and predictions, as ``--fold-predictions`` has."""
    given = [(folds.by, folds.events), (target, examples.y), (weight, examples.weight)]
    labels = [] if outputs.classes is None else outputs.classes.tolist()
    columns: list[tuple[str, Any]] = [
        ("row", folds.row),
        ("fold", folds.fold),
        ("prediction", outputs.predicted),
        *((f"probability_{label}", outputs.proba[:, k]) for k, label in enumerate(labels)),
    ]
    taken = {name for name, _ in columns}
    columns[2:2] = [(f"input_{n}" if n in taken else n, v) for n, v in given if n is not None]
    return pa.table([values for _, values in columns], names=[name for name, _ in columns])
