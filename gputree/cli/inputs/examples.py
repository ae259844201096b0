"""Rows of a file as an estimator takes them: features, target and weights."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gputree.cli._models import NegativeWeights, Task
from gputree.cli._terminal import count, listed, note
from gputree.data.files import Kind, Rows, TableFile, kind_of
from gputree.data.files._cells import as_text
from gputree.data.labels.classes import are_numbered_classes, are_whole
from gputree.data.labels.record import Labels
from gputree.data.labels.targets import as_floats
from gputree.data.labels.weights import apply_weight_policy
from gputree.data.tables.columns import text_array
from gputree.losses._queries import MAX_GRADE, is_grade


@dataclass(frozen=True)
class Examples(Labels):
    """Rows whose target is known."""

    X: Any = field(kw_only=True)  # a table, or `Streamed` features, or a binned dataset

    def where(self, mask: NDArray[np.bool_]) -> "Examples":
        """The rows that `mask` marks."""
        return self if mask.all() else replace(self.take(mask), X=self.X.filter(mask))

    def under(self, policy: NegativeWeights) -> "Examples":
        """The same rows, with their negative weights kept, dropped or made positive."""
        if self.weight is None:
            return self
        return replace(self, weight=apply_weight_policy(self.weight, policy, "The weight"))

    def weights_or_ones(self) -> NDArray[np.float64]:
        return np.ones(len(self)) if self.weight is None else self.weight


@dataclass(frozen=True)
class Target:
    """The column to predict, and how to read it; or several columns of labels."""

    name: str
    kind: Kind
    task: Task
    labels: tuple[str, ...] = ()  # if several; ``name`` is then these, joined by commas

    @classmethod
    def of_labels(cls, names: Sequence[str]) -> "Target":
        return cls(",".join(names), "number", Task.CLASSIFICATION, tuple(names))

    @property
    def names(self) -> tuple[str, ...]:
        return self.labels or (self.name,)

    def is_known(self, rows: Rows) -> NDArray[np.bool_]:
        """Which rows have a target. Every row must have all its labels."""
        if self.labels:
            return np.ones(len(rows), np.bool_)
        return rows.column(self.name, self.kind).is_valid().to_numpy()


class Keys(NamedTuple):
    """The columns that say which rows may be held out from which, and which are censored."""

    group: str | None = None
    time: str | None = None
    event: str | None = None

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, self)))

    def for_scoring(self, task: Task) -> "Keys":
        """Those that a score needs."""
        if task is Task.RANKING and self.group is None:
            raise ValueError(
                "Ranking needs the query of each row. Name their column with --group or, in a "
                "LIBSVM file, give every line a qid: of at most 15 digits."
            )
        if (task is Task.SURVIVAL) != (self.event is not None):
            raise ValueError(
                f"The task is {task}, but --event is {'given' if self.event else 'missing'}. "
                "Survival needs the time as --target, and a column of 1 and 0 as --event."
            )
        return Keys(self.group if task is Task.RANKING else None, None, self.event)


NO_KEYS = Keys()


def find_columns(file: TableFile, arguments: Iterable[str]) -> list[str]:
    """The columns that a repeatable flag names, each use with one name or a list with commas."""
    return list(dict.fromkeys(map(file.find, listed_names(file, arguments))))


def match_columns(file: TableFile, arguments: Iterable[str]) -> list[str]:
    """As `find_columns`, where a name may also be a pattern with the shell's wildcards."""
    found = []
    for text in listed_names(file, arguments):
        if text in file or not any(mark in text for mark in "*?["):
            found.append(file.find(text))
        elif matches := [name for name in file.names if fnmatchcase(name, text.strip())]:
            found += matches
        else:
            raise ValueError(
                f"No column of {file.path} matches {text!r}. Its columns are {listed(file.names)}."
            )
    return found


def listed_names(file: TableFile, arguments: Iterable[str]) -> list[str]:
    return [name for text in arguments for name in ([text] if text in file else text.split(","))]


def infer_target(
    rows: Rows, name: str, task: Task | None, is_categorical: bool
) -> tuple[Target, str]:
    """How to read the target, and the reason for its task."""
    given = "as --task says"
    if task not in (None, Task.CLASSIFICATION):
        if is_categorical:
            raise ValueError(f"--task {task} needs numbers, but {name!r} is --categorical.")
        return quantity(rows, name, task), "as --event says" if task is Task.SURVIVAL else given
    column = rows.column(name, "category" if is_categorical else None)
    kind = kind_of(column.type)
    if kind == "date":
        raise ValueError(
            f"The target {name!r} holds dates. Convert them to numbers or, to treat each date as "
            f"a class, pass --categorical {name!r}."
        )
    if kind == "duration":
        if task is None:
            return Target(name, kind, Task.REGRESSION), "the target holds times"
        return Target(name, "category", task), given
    if kind != "number":
        reason = "the target is true or false" if kind == "boolean" else "the target is text"
        return Target(name, kind or "category", Task.CLASSIFICATION), given if task else reason

    values = pc.unique(column).drop_null().to_numpy()
    is_whole = are_whole(values)
    reason = f"the target holds {count(len(values), 'distinct number')}; --task overrides"
    if task is None and not are_numbered_classes(values, len(column) - column.null_count):
        return Target(name, "number", Task.REGRESSION), reason
    # Classes such as 0.5 and 007 stay text, so that they come back as they were written.
    written = pc.unique(rows.verbatim(name)).cast(pa.string())
    is_plain = is_whole and not pc.any(pc.match_substring_regex(written, r"^0\d")).as_py()
    target = Target(name, "number" if is_plain else "category", Task.CLASSIFICATION)
    return target, given if task else reason


def quantity(rows: Rows, name: str, task: Task) -> Target:
    """A target that is no class: numbers, or times, which count as seconds."""
    with suppress(ValueError):  # The error is clearer once the column is read as numbers.
        if kind_of(rows.column(name).type) == "duration":
            return Target(name, "duration", task)
    return Target(name, "number", task)


def read_examples(
    rows: Rows,
    X: pa.Table,
    target: Target,
    weight: str | None,
    policy: NegativeWeights,
    keys: Keys = NO_KEYS,
) -> Examples:
    """Add the rows' targets to their features, where they have one. Prints the file's notes.

    Weights keep their signs. `policy` only decides whether a negative one is an error.
    """
    known = target.is_known(rows)
    for text in rows.file.notes:
        note(text)
    if not known.any():
        raise ValueError(f"{rows.file.path}: the target {target.name!r} has no values.")
    if not known.all():
        note(
            f"Left out {count(int((~known).sum()), 'row')} of {rows.file.path} with no "
            f"{target.name!r}, the first being row {known.argmin() + 1}."
        )
        X = X.filter(known)
    if target.labels:
        y = np.column_stack([_label(rows, name) for name in target.labels])
    else:
        y = _target_values(rows, target)
    weights = None if weight is None else _weights(rows, weight, known, policy)
    groups = None if keys.group is None else _groups(rows, keys.group, known)
    times = None if keys.time is None else _times(rows, keys.time, known)
    if target.task.is_ordering:
        _check_range(rows, target, known, y)
    if keys.event is not None:
        y = np.column_stack([y, _events(rows, keys.event, known)])
    return Examples(y, weights, group=groups, time=times, X=X)


def _check_range(rows: Rows, target: Target, used: NDArray[np.bool_], y: NDArray[Any]) -> None:
    is_bad, problem = y < 0, "is a negative time. Mark a censored row with --event, not with a sign"
    if target.task is Task.RANKING:
        is_bad, problem = ~is_grade(y), f"is no grade. Use whole numbers from 0 to {MAX_GRADE}"
    if is_bad.any():
        raise rows.error(target.name, int(np.flatnonzero(used)[is_bad.argmax()]), problem)


def _events(rows: Rows, name: str, used: NDArray[np.bool_]) -> NDArray[np.float64]:
    column = rows.column(name)
    column = column if kind_of(column.type) == "boolean" else rows.column(name, "number")
    events = column.cast(pa.float64()).to_numpy()
    if (is_bad := used & (events != 0) & (events != 1)).any():
        advice = "is neither 1 for an event nor 0 for a censored row"
        raise rows.error(name, int(is_bad.argmax()), advice)
    return events[used]


def _groups(rows: Rows, name: str, used: NDArray[np.bool_]) -> NDArray[Any]:
    column = rows.column(name, "category")
    if (is_empty := used & column.is_null().to_numpy()).any():
        raise rows.error(name, int(is_empty.argmax()), "is no group. Give every row one")
    return _texts(column.filter(used))


def _times(rows: Rows, name: str, used: NDArray[np.bool_]) -> NDArray[Any]:
    column = rows.column(name)
    if kind_of(column.type) == "category":
        advice = "is no date or number, which --time needs. For dates, try --date-format"
        raise rows.error(name, int(column.is_valid().to_numpy().argmax()), advice)
    if (is_bad := used & column.is_null(nan_is_null=True).to_numpy()).any():
        raise rows.error(name, int(is_bad.argmax()), "is no time. Give every row one")
    return column.filter(used).to_numpy()


def event_numbers(rows: Rows, used: NDArray[np.bool_], name: str) -> NDArray[Any]:
    """The whole numbers of the column of ``--fold-by``."""
    column = rows.column(name, "number")
    values = column.to_numpy()  # floats, if any is missing
    is_exact = (np.abs(values) <= 2**53) | pa.types.is_integer(column.type)
    if len(bad := np.flatnonzero(used & ~(is_exact & (values == np.round(values))))):
        raise rows.error(name, int(bad[0]), "cannot give a fold. --fold-by needs whole numbers")
    events = column.filter(used).to_numpy()
    return events.astype(np.int64) if events.dtype.kind == "f" else events


def _texts(column: pa.ChunkedArray) -> NDArray[Any]:
    encoded = as_text(column).combine_chunks().dictionary_encode()
    return text_array(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]


def _label(rows: Rows, name: str) -> NDArray[np.int8]:
    kind: Kind = "boolean" if kind_of(rows.column(name).type) == "boolean" else "number"
    values = rows.column(name, kind).cast(pa.float64(), safe=False).to_numpy()
    if (is_bad := (values != 0) & (values != 1)).any():
        advice = "is no label. With several --target columns, each must be 0 or 1 in every row"
        raise rows.error(name, int(is_bad.argmax()), advice)
    return values.astype(np.int8)


def _target_values(rows: Rows, target: Target) -> NDArray[Any]:
    column = rows.column(target.name, target.kind)
    if target.kind == "number" and (row := pc.index(pc.is_inf(column), True).as_py()) >= 0:
        raise rows.error(target.name, row, "cannot be a target. Correct it, or leave it empty")
    column = column.drop_null()
    if target.kind == "category":
        return _texts(column)
    values = column.to_numpy()
    if target.task is not Task.CLASSIFICATION:
        return as_floats(values, target.name)
    return values.astype(np.int64) if values.dtype.kind == "f" and are_whole(values) else values


def _weights(
    rows: Rows, name: str, used: NDArray[np.bool_], policy: NegativeWeights
) -> NDArray[np.float64]:
    weights = rows.column(name, "number").to_numpy().astype(np.float64)
    if len(bad := np.flatnonzero(used & ~np.isfinite(weights))):
        raise rows.error(name, int(bad[0]), "cannot be a weight. Use a finite number")
    if policy is NegativeWeights.ERROR and len(bad := np.flatnonzero(used & (weights < 0))):
        advice = "If that is meant, pass --negative-weights keep, drop or absolute"
        raise rows.error(name, int(bad[0]), f"is a negative weight. {advice}")
    if not weights[used].any():
        raise ValueError(f"{rows.file.path}: every weight in {name!r} is 0.")
    return weights[used]
