"""From a file and the roles of its columns to a fitted model and its score."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import gputree
from gputree.cli._examples import (
    Examples,
    Target,
    find_columns,
    hold_out,
    infer_target,
    read_examples,
)
from gputree.cli._models import Family, Pruning, Task, make_estimator
from gputree.cli._saved import Training, digest
from gputree.cli._scores import RegressionScores, Scores, score
from gputree.cli._streaming import binned, should_stream, stream_examples
from gputree.cli._terminal import count, listed, note
from gputree.data.files import Kind, ReadOptions, TableFile, kind_of
from gputree.data.streams import FileStream

_VALIDATION_SHARE = 0.25  # of the rows that are not held out for the score


@dataclass(frozen=True)
class Roles:
    """What the flags say of the columns. The rest are features, of the kinds that they show."""

    target: str | None  # a binned dataset knows its own
    weight: str | None
    ignore: list[str]
    categorical: list[str]
    task: Task | None


@dataclass(frozen=True)
class Problem:
    """A training file, read."""

    path: Path
    reading: ReadOptions
    examples: Examples
    target: Target
    weight: str | None
    columns: dict[str, Kind]


@dataclass(frozen=True)
class Split:
    """The rows to train on, a description of them, and the rows to score on."""

    training: Examples
    scoring: Examples | None
    description: str
    holdout: float = 0.0
    seed: int = 0
    validation: Examples | None = None  # for pruning, or for stopping a tree's growth


@dataclass(frozen=True)
class Outcome:
    """A fitted model, with the facts of its training."""

    model: Any
    task: Task
    rows: Split
    seconds: float
    scores: Scores | None


def read_problem(
    path: Path, roles: Roles, reading: ReadOptions, stream: bool, *, in_memory: bool = False
) -> Problem:
    """Read the file, and tell the user what was inferred."""
    files = FileStream(path, reading)
    file = files.first
    name = file.find(roles.target or "")
    weight = None if roles.weight is None else file.find(roles.weight)
    ignored = find_columns(file, roles.ignore)
    categorical = find_columns(file, roles.categorical)
    if name == weight or name in ignored:
        raise ValueError(f"{name!r} is the target, so it cannot also be the weight or be ignored.")
    kinds: dict[str, Kind | None] = {
        column: "category" if column in categorical else None
        for column in file.names
        if column not in (name, weight, *ignored)
    }
    if not kinds:
        raise ValueError(f"{path} has no column left to predict {name!r} from.")

    as_text = name in categorical
    if in_memory and len(files.files) > 1:
        raise ValueError(f"{path} is several files, but this needs one table in memory. Name one.")
    if not in_memory and should_stream(files, stream):
        columns = files.settle(kinds)
        examples, target, reason = stream_examples(
            files, columns, (name, weight), roles.task, as_text
        )
    else:
        rows = file.read([*kinds, name, *filter(None, [weight])])
        target, reason = infer_target(rows, name, roles.task, as_text)
        examples = read_examples(rows, rows.table(kinds), target, weight)
        columns = {field.name: kind_of(field.type) or "number" for field in examples.X.schema}

    problem = Problem(path, reading, examples, target, weight, columns)
    if target.task is Task.CLASSIFICATION and (examples.y == examples.y[0]).all():
        raise ValueError(f"The target {name!r} is {examples.y[0].item()!r} in every row.")
    _announce(problem, reason)
    return problem


def _announce(problem: Problem, reason: str) -> None:
    examples = problem.examples
    target = problem.target
    weighted = "" if problem.weight is None else f", weighted by {problem.weight!r}"
    note(f"Read {count(len(examples), 'row')} from {problem.path}{weighted}.")
    note(f"Task: {target.task} of {target.name!r} ({reason}).")
    if target.task is Task.CLASSIFICATION:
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


def split(problem: Problem, valid: Path | None, share: float, seed: int) -> Split:
    """Score on the file `valid` if there is one, or else on a share of the training file."""
    examples = problem.examples
    name = problem.path.name
    everything = f"all {count(len(examples), 'row')} of {name}"
    if valid is not None:
        if not problem.columns:
            raise ValueError(f"{problem.path} has no column names to find in --valid.")
        rows = TableFile(valid, problem.reading).read(
            [*problem.columns, problem.target.name, *filter(None, [problem.weight])]
        )
        scoring = read_examples(rows, rows.table(problem.columns), problem.target, problem.weight)
        return Split(examples, scoring, everything)
    held = hold_out(examples, share, problem.target.task, seed)
    if not held.any():
        return Split(examples, None, everything)
    training = examples.where(~held)
    note(f"Holding out {count(int(held.sum()), 'row')} for the score; --holdout 0 trains on all.")
    description = f"a random {len(training):,} of the {count(len(examples), 'row')} of {name}"
    return Split(training, examples.where(held), description, share, seed)


def with_validation(rows: Split, task: Task, seed: int) -> Split:
    """Set some training rows aside, so that the score's rows do not influence the tree's size."""
    held = hold_out(rows.training, _VALIDATION_SHARE, task, seed)
    if not held.any():
        raise ValueError("There are too few rows to set some aside for validation.")
    aside = count(int(held.sum()), "row")
    note(f"Setting aside {aside} of the training data to choose the size of the tree.")
    return replace(
        rows,
        training=rows.training.where(~held),
        validation=rows.training.where(held),
        description=f"{rows.description}, with {aside} for validation",
    )


def _stopping_rows(model: Any, held: Examples | None) -> dict[str, Any]:
    if held is None or not getattr(model, "n_iter_no_change", None):
        return {}
    return {"X_val": held.X, "y_val": held.y, "sample_weight_val": held.weight}


def _pruned(model: Any, rows: Split, method: Pruning) -> Any:
    given = rows.validation if rows.validation and method.needs_validation else rows.training
    pruned = model.prune(method.value, given.X, given.y, given.weight)
    note(f"Pruned by {method}, from {model.get_n_leaves():,} leaves to {pruned.get_n_leaves():,}.")
    return pruned


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """A client of that Dask scheduler, if there is one."""
    if address is None:
        yield None
        return
    from gputree.distributed._cluster import Client

    with Client(address, set_as_default=False) as client:
        yield client


def fit(
    problem: Problem,
    rows: Split,
    family: Family,
    parameters: dict[str, Any],
    out: Path,
    client: Any,
    pruning: Pruning | None = None,
) -> Outcome:
    """Fit, save, and only then score, so that an interruption there loses nothing."""
    model = make_estimator(family, problem.target.task, parameters)
    missing = list(problem.reading.missing)
    start = time.perf_counter()
    if client is None and isinstance(rows.training.X, pa.Table):
        model.set_params(missing_values=missing or None)
        stopping = _stopping_rows(model, rows.validation)
        model.fit(rows.training.X, rows.training.y, rows.training.weight, **stopping)
    else:
        model._validate_params()  # before the long read
        dataset = binned(
            rows.training, model._setting("max_bins"), missing, model._setting("n_jobs")
        )
        if client is None:
            model.fit(dataset)
        else:
            gputree.distributed.fit(model, dataset, client=client)
    if pruning is not None:
        model = _pruned(model, rows, pruning)
    seconds = time.perf_counter() - start
    Training(
        target=problem.target.name,
        weight=problem.weight,
        columns=problem.columns,
        missing=missing,
        trained_on=rows.description,
        digest=digest(problem.path, problem.reading, len(problem.examples)),
        holdout=rows.holdout,
        seed=rows.seed,
    ).store(model)
    model.save(out)
    scores = None if rows.scoring is None else score(model, rows.scoring)
    if scores is not None and _is_too_good(scores):
        note(
            "A score this good often means that a column gives the target away. "
            "'gputree show' lists the model's columns, and --ignore leaves one out."
        )
    return Outcome(model, problem.target.task, rows, seconds, scores)


def _is_too_good(scores: Scores) -> bool:
    result = scores.r2 if isinstance(scores, RegressionScores) else min(scores.auc, scores.accuracy)
    return scores.rows >= 500 and result >= 0.9999
