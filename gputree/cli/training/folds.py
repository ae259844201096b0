"""Score every row with a model that never saw it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gputree.cli._terminal import count, note
from gputree.cli.inputs.examples import Examples, Keys, Target, event_numbers
from gputree.cli.training.scores import Outputs, predict
from gputree.cli.training.splits import Divider
from gputree.data.files import TableFile
from gputree.ensemble.folds import Fold


@dataclass(frozen=True)
class Folds:
    """A division of the examples. By time, the earliest are held out in no fold."""

    parts: list[Fold]
    row: NDArray[np.int64]  # of each example in the files, from 1
    keys: Keys
    by: str | None
    events: NDArray[Any] | None  # the values of the column `by`

    @property
    def count(self) -> int:
        return len(self.parts)

    @cached_property
    def fold(self) -> NDArray[np.int64]:
        """Which fold holds each example out, from 0; or -1."""
        fold = np.full(len(self.row), -1)
        for k, part in enumerate(self.parts):
            fold[part.held] = k
        return fold

    @property
    def scored(self) -> NDArray[np.bool_]:
        return self.fold >= 0

    def describe(self) -> str:
        """The scored rows' folds, as in "held out in 5 folds by 'event'"."""
        names = self.keys._replace(event=None).names if self.by is None else [self.by]
        by = " and ".join(map(repr, names))
        return f"{self.count} " + (f"folds by {by}" if names else "random folds")

    def describe_rows(self) -> str:
        rows = count(len(self.row), "row")
        return f"all {rows}" if self.scored.all() else f"{self.scored.sum():,} of the {rows}"


def make_folds(
    files: Sequence[TableFile],
    examples: Examples,
    target: Target,
    n: int,
    by: str | None,
    keys: Keys,
    divider: Divider,
) -> Folds:
    """Folds by the remainder of the column `by`, or else those of `divider`."""
    read = [file.read([target.name, *filter(None, [by])]) for file in files]
    known = [rows.column(target.name, target.kind).is_valid().to_numpy() for rows in read]
    if n > len(examples):
        raise ValueError(f"--folds {n} is more than the {count(len(examples), 'row')}. Use fewer.")
    row = np.flatnonzero(np.concatenate(known)) + 1
    if by is None:
        return Folds(divider.folds(n), row, keys, None, None)
    events = np.concatenate([event_numbers(*part, by) for part in zip(read, known, strict=True)])
    fold = (events % n).astype(np.int64)
    if not (sizes := np.bincount(fold, minlength=n)).all():
        raise ValueError(
            f"Fold {sizes.argmin()} is empty: no value of {by!r} leaves that remainder when it is "
            f"divided by {n}. Choose another column, or another number of folds."
        )
    if examples.group is not None:
        _, firsts, groups = np.unique(examples.group, return_index=True, return_inverse=True)
        if (divides := fold != fold[firsts][groups]).any():
            raise ValueError(
                f"--fold-by {by} divides the group {str(examples.group[divides.argmax()])!r} of "
                f"{keys.group!r} among folds. Leave it out, or name the groups' numbers."
            )
    return Folds([Fold(fold == k) for k in range(n)], row, keys, by, events)


def fold_models(fit: Callable[[Examples], Any], examples: Examples, folds: Folds) -> Iterator[Any]:
    """For each fold, a model of its training rows."""
    for k, part in enumerate(folds.parts):
        training = examples.where(~part.untrained)
        note(f"Fold {k + 1} of {folds.count}: training on {count(len(training), 'row')}.")
        yield fit(training)


def cross_predict(
    models: Iterator[Any], examples: Examples, folds: Folds, classes: NDArray[Any] | None
) -> Outputs:
    """Each scored row's outputs from its fold's model. A class that it never saw gets 0."""
    predicted = np.empty(len(examples), np.float64 if classes is None else classes.dtype)
    proba = np.zeros((len(examples), 0 if classes is None else len(classes)))
    for model, (inside, _) in zip(models, folds.parts, strict=True):
        part = predict(model, examples.where(inside).X)
        predicted[inside] = part.predicted
        if classes is not None:
            proba[np.ix_(inside, np.isin(classes, model.classes_))] = part.proba
    return Outputs(predicted[folds.scored], proba[folds.scored], classes)


def fold_table(
    examples: Examples, folds: Folds, outputs: Outputs, target: str, weight: str | None
) -> pa.Table:
    """The scored rows' numbers, folds, labels and predictions, as ``--fold-predictions`` has."""
    given = {folds.keys.group: examples.group, folds.keys.time: examples.time}
    given |= {folds.by: folds.events, target: examples.y, weight: examples.weight}
    if folds.keys.event is not None:
        given |= {target: examples.y[:, 0], folds.keys.event: examples.y[:, 1]}
    labels = [] if outputs.classes is None else outputs.classes.tolist()
    scored = folds.scored
    columns: list[tuple[str, Any]] = [
        ("row", folds.row[scored]),
        ("fold", folds.fold[scored]),
        ("prediction", outputs.predicted),
        *((f"probability_{label}", outputs.proba[:, k]) for k, label in enumerate(labels)),
    ]
    taken = {name for name, _ in columns}
    columns[2:2] = [
        (f"input_{name}" if name in taken else name, values[scored])
        for name, values in given.items()
        if name is not None
    ]
    return pa.table([values for _, values in columns], names=[name for name, _ in columns])
