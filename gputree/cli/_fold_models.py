"""The folder that ``train --save-folds`` writes, and predicting with it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import gputree
from gputree.cli._flags import FOLD_TABLE, fold_path
from gputree.cli._predictions import Predictions
from gputree.cli._terminal import note
from gputree.cli.inputs.examples import event_numbers
from gputree.cli.inputs.saved import SavedModel, Training
from gputree.data.files import TableFile


def fold_paths(folder: Path) -> list[Path]:
    """The file of each fold's model, once they are known to come from one run of ``train``."""
    if not fold_path(folder, 0).is_file():
        raise ValueError(
            f"{folder} is a folder with no {fold_path(folder, 0).name}. Name a model, or the "
            "folder of 'gputree train --save-folds'."
        )
    first = _record(fold_path(folder, 0))
    paths = [fold_path(folder, k) for k in range(max(first.folds, 1))]
    for k, path in enumerate(paths):
        if _record(path) != replace(first, fold=k):
            raise ValueError(
                f"{path} is not fold {k} of the run that wrote {paths[0]}. Train the folds again."
            )
    return paths


def _record(path: Path) -> Training:
    return replace(SavedModel(gputree.load(path)).training, trained_on=None, columns={})


def fold_facts(model: Any) -> dict[str, Any]:
    """For an export: which rows a fold's model is for. Other models have no such facts."""
    record = SavedModel(model).training
    if record.fold is None:
        return {}
    rows = f"that {FOLD_TABLE} puts in fold {record.fold}"
    if record.fold_by is not None:
        rows = f"whose {record.fold_by!a} mod {record.folds} is {record.fold}"
    rule = f"This model never saw the rows {rows}."
    return {
        "fold": record.fold,
        "folds": record.folds,
        "fold_by": record.fold_by,
        "fold_rule": rule,
    }


class FoldPredictions:
    """As `Predictions`, with each row's fold, and each predicted by the model of that fold."""

    def __init__(
        self, models: list[SavedModel], file: TableFile, keep: list[str], proba: bool
    ) -> None:
        if (by := models[0].training.fold_by) is None:
            raise ValueError(
                f"These folds were made without --fold-by, so only {FOLD_TABLE} beside them tells "
                "a row's fold. It also has each row's prediction. For new rows, use the main model."
            )
        self._each = [Predictions(saved, file, keep, proba, shap=False) for saved in models]
        if "fold" in keep:
            raise ValueError("Cannot keep 'fold': the output has a column of that name.")
        self._models = models
        self._file = file
        self._by = file.find(by)
        self._keep = keep
        # A rare class may be missing from a fold's training rows, and has probability 0 there.
        self._added = list(dict.fromkeys(n for own in self._each for n in own.names[len(keep) :]))
        self.names = [*keep, "fold", *self._added]
        self.rows_done = 0

    def __iter__(self) -> Iterator[pa.Table]:
        readers = [saved.features(self._file, [*self._keep, self._by]) for saved in self._models]
        for rows in self._file.batches([*readers[0].kinds, *self._keep, self._by]):
            fold = event_numbers(rows, np.ones(len(rows), bool), self._by) % len(readers)
            parts = [
                self._predicted(self._each[k], readers[k].read(rows).filter(fold == k))
                for k in np.unique(fold)
            ]
            joined = pa.concat_tables(parts).take(np.argsort(np.argsort(fold, kind="stable")))
            yield pa.table([*map(rows.verbatim, self._keep), fold, *joined.columns], self.names)
            self.rows_done += len(rows)
        for text in dict.fromkeys(self._file.notes):
            note(text)

    def _predicted(self, predictions: Predictions, X: pa.Table) -> pa.Table:
        found = dict(
            zip(predictions.names[len(self._keep) :], predictions._columns(X), strict=True)
        )
        return pa.table({name: found.get(name, np.zeros(len(X))) for name in self._added})
