"""A model's predictions for a file, a batch at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from gputree.cli._models import Task
from gputree.cli._terminal import note
from gputree.cli.inputs.saved import SavedModel
from gputree.cli.training.scores import prediction_names
from gputree.data.files import TableFile, kind_of
from gputree.estimators.quantile_forest import QuantileForestRegressor, check_quantiles
from gputree.export.text import printable

_MOST_SHAP_CELLS = 1 << 24  # in one batch


class Predictions:
    """Tables with a row for each row of the file: kept columns, predictions, and explanations."""

    def __init__(
        self,
        saved: SavedModel,
        file: TableFile,
        keep: list[str],
        proba: bool,
        shap: bool,
        quantiles: str | None = None,
    ) -> None:
        if proba and saved.task is not Task.CLASSIFICATION:
            raise ValueError("--proba needs a classifier, but this model predicts numbers.")
        if (proba or shap) and saved.task is Task.CLASSIFICATION and not _is_named(saved, shap):
            raise ValueError(
                "--proba and --shap take a classifier of one target. For several, call "
                "predict_proba or shap_values in Python."
            )
        self._saved = saved
        self._file = file
        self._keep = keep
        self._proba = proba
        self._shap = shap
        self._quantiles = [] if quantiles is None else _read_quantiles(quantiles, saved.model)
        added = prediction_names(saved.output_names(), bool(saved.quantiles))
        added += [f"probability_{k}" for k in saved.classes() or saved.output_names() if proba]
        added += [f"quantile_{share}" for share in self._quantiles]
        added += _shap_names(saved) if shap else []
        if taken := [name for name in keep if name in added]:
            raise ValueError(f"Cannot keep {taken[0]!r}: the output has a column of that name.")
        if repeated := [name for name, number in Counter(added).items() if number > 1]:
            raise ValueError(
                f"The output would have two columns named {repeated[0]!r}. Rename the feature, or "
                "call shap_values in Python."
            )
        self.names = [*keep, *added]
        self.rows_done = 0

    def __iter__(self) -> Iterator[pa.Table]:
        features = self._saved.features(self._file, others=self._keep)
        for rows in self._file.batches([*features.kinds, *self._keep]):
            X = features.read(rows)
            step = max(1, _MOST_SHAP_CELLS // len(self.names)) if self._shap else len(rows)
            for start in range(0, len(rows), step):
                kept = [rows.verbatim(name).slice(start, step) for name in self._keep]
                yield pa.table([*kept, *self._columns(X.slice(start, step))], names=self.names)
            self.rows_done += len(rows)
        for text in dict.fromkeys(self._file.notes):
            note(text)
        features.note_unseen()

    def _columns(self, X: pa.Table) -> Iterator[Any]:
        model = self._saved.model
        yield from model.predict(X).reshape(len(X), -1).T
        if self._proba:
            yield from model._proba_matrix(X).T
        if self._quantiles:
            yield from model.predict(X, quantiles=self._quantiles).T
        if self._shap:
            values = np.atleast_3d(model.shap_values(X))
            for k, expected in enumerate(np.atleast_1d(model.expected_value_)):
                yield np.full(len(X), expected)
                yield from values[:, :, k].T


def _is_named(saved: SavedModel, shap: bool) -> bool:
    """Whether a classifier has a probability, or SHAP values, for each of its classes or labels."""
    return bool(saved.classes()) or (saved.is_multilabel and not (shap and saved.fitted.is_bagged))


def _read_quantiles(text: str, model: Any) -> list[float]:
    if not isinstance(model, QuantileForestRegressor):
        raise ValueError(
            f"--quantiles needs a quantile forest, but this is a {type(model).__name__}. Train "
            "with --model quantile-forest."
        )
    with suppress(ValueError):
        return check_quantiles(list(dict.fromkeys(map(float, text.split(","))))).tolist()
    raise ValueError(f"--quantiles takes numbers from 0 to 1, such as 0.05,0.95, not {text!r}.")


def _shap_names(saved: SavedModel) -> list[str]:
    """For each output, the expected value and then the features."""
    suffixes = [""]
    if np.ndim(saved.model.expected_value_):
        suffixes = [f"_{output}" for output in saved.classes() or saved.output_names()]
    features = [f"shap_{name}" for name in saved.schema.all_names()]
    return [name + suffix for suffix in suffixes for name in ("expected_value", *features)]


def for_terminal(table: pa.Table) -> pa.Table:
    """The table with its control characters escaped, in names and in cells."""

    def escaped(column: pa.ChunkedArray) -> Any:
        if kind_of(column.type) not in ("category", None):
            return column
        cells = column.cast(pa.string()).to_pylist()
        return pa.array([cell and printable(cell) for cell in cells], pa.string())

    names = [printable(name) for name in table.column_names]
    return pa.table([escaped(column) for column in table.columns], names=names)
