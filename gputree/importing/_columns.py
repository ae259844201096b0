"""What a table of the training columns tells about a model whose own file does not say it."""

from collections.abc import Sequence
from typing import Any

from gputree.data.tables.kinds import open_table
from gputree.model.schema import column_label

PASS_X = "In Python, pass X: a frame with the columns and dtypes of training. It needs no rows."


def original_names(stored: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """Each stored name as the table spells it. LightGBM writes an underscore for each space."""
    spellings = {name.replace(" ", "_"): name for name in given} | {name: name for name in given}
    if absent := [name for name in stored if name not in spellings]:
        raise ValueError(
            f"The table lacks the column {absent[0]!r}, which the model was trained on."
        )
    return tuple(spellings[name] for name in stored)


class TrainingColumns:
    """The names of a model's columns, and the categories of those that had a categorical dtype.

    ``declared`` is None if there is no table to tell.
    """

    def __init__(self, X: Any, names: Sequence[str] | None, n_features: int) -> None:
        is_unnamed = not names or list(names) == list(map(str, range(n_features)))
        self.names = None if is_unnamed else tuple(names or ())
        self.declared: dict[int, list[Any]] | None = None
        if X is None:
            return
        table = open_table(X)
        if self.names is not None:
            table = open_table(X, original_names(self.names, table.names or self.names))
        if table.n_columns != n_features:
            raise ValueError(f"X has {table.n_columns} columns, but the model has {n_features}.")
        self.names = table.names or self.names
        labelled = {j: table.labels(j) for j in range(n_features)}
        self.declared = {j: own.values for j, own in labelled.items() if own and own.declared}
        if text := [j for j, own in labelled.items() if own and not own.declared]:
            raise ValueError(
                f"Column {table.label(text[0])} of X holds plain text. Give it the categorical "
                "dtype of training, whose order says which code each category had."
            )

    def label(self, j: int) -> str:
        return column_label(self.names, j)
