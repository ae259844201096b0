"""A saved model, and what it remembers of the table that it was trained on."""

import hashlib
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

import gputree
from gputree.cli._models import NegativeWeights, task_of
from gputree.cli._terminal import listed
from gputree.cli.inputs.examples import (
    NO_KEYS,
    Examples,
    Keys,
    Target,
    find_columns,
    quantity,
    read_examples,
)
from gputree.cli.inputs.features import Features, Spellings, open_as_trained
from gputree.data.files import Kind, ReadOptions, Rows, TableFile, category_text, kind_of
from gputree.data.tables.columns import text_array
from gputree.model.model import model_of

_LABEL_KINDS: dict[type, Kind] = {str: "category", bool: "boolean"}


@dataclass(frozen=True)
class Training:
    """What ``gputree train`` keeps in a model's ``metadata_``. One fitted in Python has none."""

    target: str | None = None
    weight: str | None = None
    columns: dict[str, Kind] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    trained_on: str | None = None
    digest: str | None = None  # of the file; with the next two, it tells which rows were held out
    holdout: float = 0.0
    seed: int = 0
    folds: int = 0  # with the next two, it tells how to fit the folds' models again
    fold_by: str | None = None
    pruning: str | None = None
    group: str | None = None
    time: str | None = None
    event: str | None = None
    copies: int = 0  # the rows that went with an earlier copy of theirs
    fold: int | None = None  # set in the model of one fold

    @property
    def keys(self) -> Keys:
        return Keys(self.group, self.time, self.event)

    def store(self, model: Any) -> None:
        """Put the record where ``model.save`` finds it."""
        model.metadata_.update(asdict(self))


def digest(file: TableFile, reading: ReadOptions, n_rows: int) -> str:
    """Tells whether a file or a folder, and the rows read from it, are the same as before."""
    hashed = hashlib.sha256()
    for path in file.parts:
        with path.open("rb") as stream:
            hashlib.file_digest(stream, lambda: hashed)
    hashed.update(repr((reading.root_tree, n_rows)).encode())
    return hashed.hexdigest()


class SavedModel:
    """A fitted estimator that reads files as its training file was read."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.fitted = model_of(model)
        self.schema = self.fitted.schema
        self.n_trees = len(self.fitted)
        self.task = task_of(model)
        self.quantiles: list[float] = np.ravel(getattr(model, "quantiles_", ())).tolist()
        self.is_multilabel: bool = getattr(model, "_is_multilabel", False)
        stored = {f.name for f in fields(Training)} & model.metadata_.keys()
        self.training = Training(**{name: model.metadata_[name] for name in stored})

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> "SavedModel":
        """Load a model to predict on `device`, wherever it was trained."""
        saved = cls(gputree.load(path).set_params(device=device, verbose=0))
        if saved.schema.has_offset:
            raise ValueError(
                f"{path} was trained with an offset, which a command cannot add. Predict in Python "
                "or, for an offset of 0, use the file of model.without_offset().save(path)."
            )
        return saved

    def open(self, path: Path, reading: ReadOptions) -> TableFile:
        """Open a table, whose cells mean what those of training did."""
        labels = [category_text(label) for label in self.classes() if isinstance(label, str)]
        return open_as_trained(
            path, replace(reading, literal=(*labels, *reading.literal)), self.schema
        )

    def features(self, file: TableFile, others: list[str]) -> Features:
        """Find the model's columns: by name or, if there are none, as all columns but `others`."""
        return Features(file, self.schema, self.training.columns, others)

    def roles(
        self,
        file: TableFile,
        target: str | None,
        weight: str | None,
        unweighted: bool,
        *,
        takes_columns: bool = False,
    ) -> tuple[str, str | None]:
        """The target and the weights to score with: those given, or else those of training.

        A command that ``takes_columns`` can score several quantiles or labels.
        """
        n_outputs = self.model.n_outputs_
        noun = "quantiles" if self.quantiles else "labels" if self.is_multilabel else "targets"
        if n_outputs > 1 and not (takes_columns and noun != "targets"):
            other = "predict" if noun == "targets" else "evaluate"
            raise ValueError(
                f"The model predicts {n_outputs} {noun}, and this command scores one. "
                f"Use 'gputree {other}', or score the model in Python."
            )
        if unweighted and weight is not None:
            raise ValueError("Pass --weight or --unweighted, not both.")
        if (target := target or self.training.target) is None:
            raise ValueError("The model does not name its target. Pass --target COLUMN.")
        if weight is None and not unweighted:
            weight = self.training.weight or file.weight
            if weight is not None and weight not in file:
                raise ValueError(
                    f"{file.path} has no column {weight!r}, which gave the weights in training. "
                    "Pass --weight COLUMN or --unweighted."
                )
        return target, weight

    def _target_columns(self, file: TableFile, target: str) -> list[str]:
        names = find_columns(file, [target]) if self.is_multilabel else [target]
        if self.is_multilabel and len(names) != self.model.n_outputs_:
            raise ValueError(
                f"The model predicts {self.model.n_outputs_} labels, but --target names "
                f"{len(names)}. List them with commas, in the order of training."
            )
        trained = (self.training.target or "").split(",")
        if self.is_multilabel and any(
            name in trained and name != own for name, own in zip(names, trained, strict=False)
        ):
            raise ValueError(
                f"--target has the labels in another order than training: {self.training.target}. "
                "Use that order, or leave --target out."
            )
        return names

    def output_names(self) -> list[Any]:
        """What tells the columns of several predictions apart."""
        named = (self.training.target or "").split(",")
        n_outputs = self.model.n_outputs_
        return self.quantiles or (named if len(named) == n_outputs else list(range(n_outputs)))

    def target(self, rows: Rows, name: str) -> Target:
        """How to read that column, so that its labels have the type of the model's."""
        if self.is_multilabel:
            return Target.of_labels(self._target_columns(rows.file, name))
        if not (labels := self.classes()):
            return quantity(rows, name, self.task)
        kind = _LABEL_KINDS.get(type(labels[0]), "number")
        is_imported = "imported_from" in self.model.metadata_
        if is_imported and kind == "number" and kind_of(rows.column(name).type) == "category":
            raise ValueError(
                f"The target {name!r} holds text, but the model knows its classes only as "
                f"{listed(labels)}. Name them in that order, with 'gputree import --classes'."
            )
        return Target(name, kind, self.task)

    def examples(
        self,
        file: TableFile,
        target: str,
        weight: str | None,
        policy: NegativeWeights,
        keys: Keys = NO_KEYS,
    ) -> Examples:
        """Read a file whose target is known, to score the model on it."""
        others = [*self._target_columns(file, target), *filter(None, [weight])]
        unused = keys.names if self.task.is_ordering else []
        features = self.features(file, [*others, *unused])
        rows = file.read([*features.kinds, *others, *keys.names])
        read_as = self.target(rows, target)
        examples = read_examples(rows, features.read(rows), read_as, weight, policy, keys)
        examples = examples.under(policy)
        features.note_unseen()
        if (total := examples.weights_or_ones().sum()) <= 0:
            raise ValueError(
                f"{file.path}: the weights in {weight!r} add up to {total:g}, and a score needs a "
                "positive total. Check their signs, or pass --negative-weights absolute."
            )
        if read_as.kind == "category":
            spelt = Spellings(list(filter(str.strip, self.classes())), features.tidies).read(
                rows, target
            )
            return replace(examples, y=text_array(spelt.drop_null().to_numpy()))
        return examples

    def classes(self) -> list[Any]:
        """Their labels; none for regression, or for several outputs."""
        classes = self.fitted.classes
        return (
            classes.tolist() if isinstance(classes, np.ndarray) and not self.is_multilabel else []
        )
