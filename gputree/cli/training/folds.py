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
from gputree.cli.training.divider import Divider
from gputree.cli.training.scores import Outputs, predict, prediction_names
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
    read = [file.read([*target.names, *filter(None, [by])]) for file in files]
    known = [target.is_known(rows) for rows in read]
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
    parts = []
    for model, (inside, _) in zip(models, folds.parts, strict=True):
        part = predict(model, examples.where(inside).X)
        if classes is not None and part.classes is not None:
            proba = np.zeros((len(part.proba), len(classes)))
            proba[:, np.isin(classes, part.classes)] = part.proba
            part = part._replace(proba=proba, classes=classes)
        parts.append(part)
    order = np.argsort(np.concatenate([np.flatnonzero(part.held) for part in folds.parts]))
    return parts[0]._replace(
        predicted=np.concatenate([part.predicted for part in parts])[order],
        proba=np.concatenate([part.proba for part in parts])[order],
    )


def fold_table(
    examples: Examples, folds: Folds, outputs: Outputs, targets: Sequence[str], weight: str | None
) -> pa.Table:
    """The scored rows' numbers, folds, labels and predictions, as ``--fold-predictions`` has."""
    given = {folds.keys.group: examples.group, folds.keys.time: examples.time}
    given[folds.by] = folds.events
    given |= dict(
        zip(filter(None, [*targets, folds.keys.event]), np.atleast_2d(examples.y.T), strict=True)
    )
    given[weight] = examples.weight
    labels = targets if outputs.classes is None else outputs.classes.tolist()
    names = prediction_names(outputs.quantiles or targets, bool(outputs.quantiles))
    scored = folds.scored
    columns: list[tuple[str, Any]] = [
        ("row", folds.row[scored]),
        ("fold", folds.fold[scored]),
        *zip(names, np.atleast_2d(outputs.predicted.T), strict=True),
        *((f"probability_{labels[k]}", shares) for k, shares in enumerate(outputs.proba.T)),
    ]
    taken = {name for name, _ in columns}
    columns[2:2] = [
        (f"input_{name}" if name in taken else name, values[scored])
        for name, values in given.items()
        if name is not None
    ]
    return pa.table([values for _, values in columns], names=[name for name, _ in columns])
