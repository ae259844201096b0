"""The file that ``gputree bin`` writes, as a problem to train on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gputree.cli._models import NegativeWeights, Task
from gputree.cli._terminal import count, note
from gputree.cli.inputs.examples import Examples, Keys, Target
from gputree.cli.inputs.features import kinds_of
from gputree.cli.inputs.problem import Problem, Roles
from gputree.cli.inputs.streaming import binned
from gputree.data.dataset import Dataset
from gputree.data.files import Kind, ReadOptions
from gputree.data.files._numbers import markers_of
from gputree.data.files._options import with_remembered
from gputree.data.tables.columns import text_array
from gputree.data.training_data import BinningOptions
from gputree.model.schema import as_markers, marker_texts

_TARGET_KINDS: dict[str, Kind] = {"O": "category", "U": "category", "b": "boolean"}


def save_dataset(problem: Problem, max_bins: int, out: Path) -> Dataset:
    """Bin and save the rows, with all that a model must remember of their file."""
    markers = as_markers(markers_of(problem.reading))
    options = BinningOptions(max_bins, "from_dtype", markers, problem.negative_weights.value)
    dataset = binned(problem.examples, options)
    dataset._remember(problem.remembered)
    dataset.metadata.update(
        target=problem.target.name,
        task=problem.target.task,
        weight=problem.weight,
        **problem.keys._asdict(),
        columns=problem.columns,
        missing=list(problem.reading.missing),
    )
    dataset.save(out)
    return dataset


def open_dataset(path: Path, roles: Roles, reading: ReadOptions) -> Problem:
    """A dataset that was saved in Python has no metadata, and needs --target and --task."""
    dataset = Dataset.open(path)
    known = dataset.metadata
    data = dataset._binned
    name = known.get("target", roles.target)
    task = roles.task or known.get("task")
    renamed = roles.target not in (None, name) or roles.weight not in (None, known.get("weight"))
    keys = Keys(*map(known.get, Keys._fields))
    renamed |= any(given not in (None, own) for given, own in zip(roles.keys, keys, strict=True))
    if renamed or roles.features or roles.ignore or roles.categorical:
        raise ValueError(
            f"{path} is binned already, so its target, weight and columns are settled. Give "
            "those flags to 'gputree bin'."
        )
    kind = _TARGET_KINDS.get(data.all_y.dtype.kind, "number")
    if name is None or (task is None and kind == "number"):
        raise ValueError(f"{path} was not written by 'gputree bin'. Pass --target NAME and --task.")
    y = text_array(data.all_y) if data.all_y.dtype == object else data.all_y
    examples = Examples(np.asarray(y), dataset.sample_weight, X=dataset)

    schema = data.schema
    kinds = kinds_of(schema, known.get("columns", {}))
    columns = {
        name: kind or "number" for name, kind in zip(schema.names or (), kinds, strict=False)
    }
    missing = (*marker_texts(schema.missing_values), *reading.missing)
    reading = replace(with_remembered(reading, schema.reading), missing=missing)
    target = Target(name, kind, Task(task or Task.CLASSIFICATION))
    if y.ndim == 2 and target.task is Task.CLASSIFICATION and name.count(",") + 1 == y.shape[1]:
        target = Target.of_labels(name.split(","))
    note(f"Opened {count(len(examples), 'binned row')} from {path}, for {target.task} of {name!r}.")
    policy = _policy(path, data.is_signed, roles.negative_weights)
    return Problem(path, reading, examples, target, known.get("weight"), columns, policy, keys=keys)


def _policy(path: Path, is_signed: bool, given: NegativeWeights | None) -> NegativeWeights:
    if not is_signed:
        return given or NegativeWeights.ERROR
    if given not in (None, NegativeWeights.KEEP):
        raise ValueError(
            f"{path} was binned with its negative weights kept. Give --negative-weights {given} "
            "to 'gputree bin'."
        )
    return NegativeWeights.KEEP
