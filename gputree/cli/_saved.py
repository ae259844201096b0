"""A saved model, and what it remembers of the table that it was trained on."""

from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from sklearn.base import is_classifier

import gputree
from gputree.cli._examples import Examples, Target, read_examples
from gputree.cli._models import Task
from gputree.data.files import Kind, ReadOptions, Rows, TableFile


@dataclass(frozen=True)
class Training:
    """What ``gputree train`` keeps in a model's ``metadata_``. One fitted in Python has none."""

    target: str | None = None
    weight: str | None = None
    columns: dict[str, Kind] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    literal: list[str] = field(default_factory=list)
    trained_on: str | None = None

    def store(self, model: Any) -> None:
        """Put the record where ``model.save`` finds it."""
        model.metadata_.update(asdict(self))


class SavedModel:
    """A fitted estimator that reads files as its training file was read."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.task = Task.CLASSIFICATION if is_classifier(model) else Task.REGRESSION
        stored = {f.name for f in fields(Training)} & model.metadata_.keys()
        self.training = Training(**{name: model.metadata_[name] for name in stored})

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> "SavedModel":
        """Load a model to predict on `device`, wherever it was trained."""
        return cls(gputree.load(path).set_params(device=device, verbose=0))

    def open(self, path: Path, reading: ReadOptions) -> TableFile:
        """Open a table. What counted as missing in training still does."""
        missing = (*self.training.missing, *reading.missing)
        literal = (*self.training.literal, *reading.literal)
        return TableFile(path, replace(reading, missing=missing, literal=literal))

    def kinds(self) -> dict[str, Kind | None]:
        """The model's columns, and their kinds where those are known."""
        if not hasattr(self.model, "feature_names_in_"):
            raise ValueError(
                "This model was fitted on an array, so its columns cannot be found by name. "
                "Fit it on a data frame, or predict with it in Python."
            )
        return {
            name: self.training.columns.get(name, "category" if is_categorical else None)
            for name, is_categorical in zip(
                self.model.feature_names_in_.tolist(), self.model.is_categorical_, strict=True
            )
        }

    def features(self, rows: Rows) -> pa.Table:
        """The model's columns, as it takes them."""
        return rows.table(self.kinds())

    def examples(self, file: TableFile, target: str, weight: str | None) -> Examples:
        """Read a file whose target is known, with labels of the same type as the model's."""
        kind: Kind = "number"
        if self.task is Task.CLASSIFICATION:
            label = self.model.classes_.tolist()[0]
            if isinstance(label, str | bool):
                kind = "category" if isinstance(label, str) else "boolean"
        rows = file.read([*self.kinds(), target, *([] if weight is None else [weight])])
        return read_examples(rows, self.kinds(), Target(target, kind, self.task), weight)
