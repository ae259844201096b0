"""A model's predictions for a file, a batch at a time."""

from collections.abc import Iterator

import pyarrow as pa

from gputree.cli._models import Task
from gputree.cli._saved import SavedModel
from gputree.cli._terminal import note
from gputree.data.files import TableFile


class Predictions:
    """Tables with a row for each row of the file: kept columns, prediction, probabilities."""

    def __init__(self, saved: SavedModel, file: TableFile, keep: list[str], proba: bool) -> None:
        if proba and saved.task is Task.REGRESSION:
            raise ValueError("--proba needs a classifier, but this model predicts numbers.")
        self._saved = saved
        self._file = file
        self._keep = keep
        self._proba = proba
        labels = saved.model.classes_.tolist() if proba else []
        added = ["prediction", *(f"probability_{label}" for label in labels)]
        if taken := [name for name in keep if name in added]:
            raise ValueError(f"Cannot keep {taken[0]!r}: the output has a column of that name.")
        self.names = [*keep, *added]
        self.rows_done = 0

    def __iter__(self) -> Iterator[pa.Table]:
        model = self._saved.model
        features = self._saved.features(self._file, others=self._keep)
        for rows in self._file.batches([*features.kinds, *self._keep]):
            X = features.read(rows)
            columns = [*map(rows.verbatim, self._keep), model.predict(X)]
            if self._proba:
                columns.extend(model.predict_proba(X).T)
            yield pa.table(columns, names=self.names)
            self.rows_done += len(rows)
        for text in dict.fromkeys(self._file.notes):
            note(text)
        features.note_unseen()
