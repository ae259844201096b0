"""From a file and the roles of its columns to the rows that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli._models import NegativeWeights, Task
from gputree.cli._terminal import count, listed, note
from gputree.cli.inputs.examples import (
    NO_KEYS,
    Examples,
    Keys,
    Target,
    find_columns,
    infer_target,
    listed_names,
    match_columns,
    read_examples,
)
from gputree.cli.inputs.streaming import should_stream, stream_examples
from gputree.data.dataset import Dataset
from gputree.data.files import Kind, ReadOptions, TableFile, kind_of
from gputree.data.files._options import remembered
from gputree.data.streams import FileStream
from gputree.model.schema import Reading

_MANY_CLASSES = 100  # With fewer, a mistaken target costs little time and memory.


@dataclass(frozen=True)
class Roles:
    """What the flags say of the columns. The rest are features, of the kinds that they show."""

    target: str | None  # a binned dataset knows its own
    weight: str | None
    features: list[str]  # names and patterns; none means all columns
    ignore: list[str]
    categorical: list[str]
    task: Task | None
    negative_weights: NegativeWeights | None
    fold_by: str | None = None
    keys: Keys = NO_KEYS


@dataclass(frozen=True)
class Problem:
    """A training file, read. Its weights keep their signs until a model is fitted."""

    path: Path
    reading: ReadOptions
    examples: Examples
    target: Target
    weight: str | None
    columns: dict[str, Kind]
    negative_weights: NegativeWeights
    files: Sequence[TableFile] = ()  # none for a binned dataset
    keys: Keys = NO_KEYS

    @property
    def remembered(self) -> Reading:
        """What a model keeps of how the rows were read."""
        if isinstance(self.examples.X, Dataset):
            return self.examples.X._binned.schema.reading
        return remembered(self.reading, self.files[0].notations)


def read_problem(
    path: Path,
    roles: Roles,
    reading: ReadOptions,
    stream: bool,
    *,
    in_memory: bool = False,
    takes_labels: bool = False,
) -> Problem:
    """Read the file, and tell the user what was inferred."""
    files = FileStream(path, reading)
    file = files.first
    name, *others = targets = _targets(file, roles, stream or len(files.files) > 1)
    if others and not takes_labels:
        raise ValueError(f"This command takes one --target column, not {listed(targets)}.")
    file.check_header(name)
    weight = files.weight if roles.weight is None else file.find(roles.weight)
    policy = roles.negative_weights or NegativeWeights.ERROR
    if weight is None and policy is not NegativeWeights.ERROR:
        raise ValueError("--negative-weights needs weights. Name their column with --weight.")
    keys = Keys(*(key and file.find(key) for key in roles.keys))
    keys = keys._replace(group=keys.group or files.group)
    task = roles.task or (Task.SURVIVAL if keys.event else None)
    if task is not None:
        keys.for_scoring(task)  # Refuse the flags before the long read.
    categorical = find_columns(file, roles.categorical)
    kinds: dict[str, Kind | None] = {
        column: "category" if column in categorical else None
        for column in _features(file, roles, targets, weight, keys)
    }

    as_text = name in categorical
    if in_memory and len(files.files) > 1:
        raise ValueError(f"{path} is several files, but this needs one table in memory. Name one.")
    if not (in_memory or others) and should_stream(files, stream):
        columns = files.settle(kinds)
        examples, target, reason = stream_examples(
            files, columns, (name, weight), keys, task, as_text, policy
        )
    else:
        rows = file.read([*kinds, *targets, *filter(None, [weight, *keys])])
        if others:
            target, reason = Target.of_labels(targets), "each column is a label"
        else:
            target, reason = infer_target(rows, name, task, as_text)
        examples = read_examples(rows, rows.table(kinds), target, weight, policy, keys)
        columns = {field.name: kind_of(field.type) or "number" for field in examples.X.schema}

    problem = Problem(path, reading, examples, target, weight, columns, policy, files.files, keys)
    if target.task is Task.CLASSIFICATION:
        _check_classes(examples, target, is_inferred=task is None and not as_text)
    _announce(problem, reason)
    return problem


def _check_classes(examples: Examples, target: Target, is_inferred: bool) -> None:
    y = examples.y
    if (y == y[0]).all():
        raise ValueError(f"The target {target.name!r} is {y[0].tolist()!r} in every row.")
    if is_inferred and not target.labels and len(np.unique(y)) > max(_MANY_CLASSES, len(y) / 2):
        raise ValueError(
            f"Most rows have a value of their own in the target {target.name!r}, as in a column of "
            "names or ids. Name another column or, if each is a class, pass --task classification."
        )


def _targets(file: TableFile, roles: Roles, streams: bool) -> list[str]:
    """The target's column, or those of several labels."""
    names = find_columns(file, [roles.target or ""])
    if len(names) > 1 and (
        streams or roles.keys.event or roles.task not in (None, Task.CLASSIFICATION)
    ):
        raise ValueError(
            "Several --target columns are labels of 0 or 1, which are read from one file in "
            "memory. Name one file, and leave out --stream, --task and --event."
        )
    return names


def _features(
    file: TableFile, roles: Roles, targets: list[str], weight: str | None, keys: Keys
) -> list[str]:
    """The columns to learn from, in the file's order. A pattern never selects one with a role.

    The group and the time are features only where ``--features`` has their very names.
    """
    fold_by = None if roles.fold_by is None else file.find(roles.fold_by)
    left_out = {weight, fold_by, keys.event, *find_columns(file, roles.ignore)}
    if taken := [name for name in targets if name in left_out or name in keys]:
        raise ValueError(
            f"{taken[0]!r} is the target, so it cannot also be the weight, group, time or event, "
            "give the folds or be ignored."
        )
    named = {file.find(text) for text in listed_names(file, roles.features) if text in file}
    left_out |= set(keys.names) - named
    chosen = set(match_columns(file, roles.features) or file.names) - left_out - set(targets)
    if not chosen:
        raise ValueError(f"{file.path} has no column left to predict {targets[0]!r} from.")
    return [column for column in file.names if column in chosen]


def _announce(problem: Problem, reason: str) -> None:
    examples = problem.examples
    target = problem.target
    weighted = "" if problem.weight is None else f", weighted by {problem.weight!r}"
    note(f"Read {count(len(examples), 'row')} from {problem.path}{weighted}.")
    if negative := int((examples.weights_or_ones() < 0).sum()):
        policy = f"--negative-weights {problem.negative_weights}"
        note(f"Found {count(negative, 'negative weight')}. Training follows {policy}.")
    for role, name in problem.keys._asdict().items():
        if name is not None and name not in problem.columns and role != "event":
            note(f"{name!r} gives the {role}, and is no feature unless --features names it.")
    note(f"Task: {target.task} of {target.name!r} ({reason}).")
    if target.task is Task.CLASSIFICATION and not target.labels:
        classes = np.unique(examples.y).tolist()
        note(f"Classes ({len(classes):,}): {listed(classes)}")
    for kind in dict.fromkeys(problem.columns.values()):
        names = [name for name, its_kind in problem.columns.items() if its_kind == kind]
        note(f"{kind.capitalize()} columns ({len(names):,}): {listed(names)}")
        for name in names if kind == "category" and isinstance(examples.X, pa.Table) else []:
            _note_case_twins(name, pc.unique(examples.X[name]).drop_null().to_pylist())


def _note_case_twins(column: str, values: list[str]) -> None:
    first: dict[str, str] = {}
    for value in values:
        if (twin := first.setdefault(value.casefold(), value)) != value:
            note(f"Column {column!r} holds both {twin!r} and {value!r}, which count as different.")
            return
