"""A file's columns as a model takes them.

This only gives the cells their types. The model then checks and codes the table as it does any
table in Python, so that both give one answer.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli._terminal import count, note
from gputree.data.files import Kind, ReadOptions, Rows, TableFile, category_text
from gputree.data.files._cells import as_text, first_row, map_distinct
from gputree.data.files._options import remembered_notations, with_remembered
from gputree.model.schema import Schema


def open_as_trained(path: Path, given: ReadOptions, schema: Schema) -> TableFile:
    """Open a table with the reading options of training, and its markers and categories."""
    options = with_remembered(given, schema.reading)
    texts = (known.values for known in schema.categories.values() if known.are_text)
    literal = {category_text(value) for values in texts for value in values}
    # The model itself applies the markers that are numbers.
    markers = [marker for marker in schema.missing_values if isinstance(marker, str)]
    options = replace(
        options, missing=(*markers, *options.missing), literal=(*literal, *options.literal)
    )
    notations = remembered_notations(schema.reading)
    return TableFile(path, options, notations=notations, keeps_sparse=schema.absent_is_missing)


def kinds_of(schema: Schema, recorded: Mapping[str, Kind]) -> list[Kind | None]:
    """How to read each feature. `recorded` has the kinds that a training file's columns had.

    None lets the cells show whether they are numbers or booleans.
    """
    kinds = [recorded.get(schema.name(j)) for j in range(schema.n_features)]
    if schema.times is None:  # Before format 3, durations were recorded as numbers.
        kinds = [None if kind == "number" else kind for kind in kinds]
    for j, known in schema.categories.items():
        if known.are_text or not known.values:
            kinds[j] = "category"
    for j, time in (schema.times or {}).items():
        kinds[j] = time.kind
    for j in schema.blank:  # It was empty in training, so it may hold anything now.
        kinds[j] = "category"
    return kinds


class Features:
    """Reads a model's columns from batches of rows, and counts the categories that are new."""

    def __init__(
        self, file: TableFile, schema: Schema, recorded: Mapping[str, Kind], others: Iterable[str]
    ) -> None:
        names = file.features(schema.names, schema.n_features, others)
        self.kinds = dict(zip(names, kinds_of(schema, recorded), strict=True))
        # Before format 3, training on the command line tidied the text of every kind of file.
        self.tidies = file.is_text or (schema.times is None and bool(recorded))
        self._names = schema.all_names()
        self._spellings = {
            j: Spellings(known.values, self.tidies, j in (schema.with_missing or ()))
            for j, known in schema.categories.items()
            if known.are_text
        }
        self._unseen: dict[str, tuple[int, str]] = {}

    def read(self, rows: Rows) -> pa.Table:
        """The columns under the model's names."""
        table = rows.table(self.kinds)
        for j, spellings in self._spellings.items():
            name = table.field(j).name
            column = spellings.read(rows, name, table[j])
            is_known = pc.is_in(column, pa.array(spellings.known, pa.string()))
            if len(unseen := column.filter(pc.invert(is_known)).drop_null()):
                number, example = self._unseen.get(name, (0, unseen[0].as_py()))
                self._unseen[name] = (number + len(unseen), example)
            table = table.set_column(j, name, column)
        return table.rename_columns(self._names)

    def note_unseen(self) -> None:
        """Tell the user of the categories, among the rows read so far, that count as missing."""
        for name, (number, example) in self._unseen.items():
            note(
                f"Column {name!r} has {count(number, 'value')} that training never saw, "
                f"such as {example!r}. These count as missing."
            )


class Spellings:
    """Undoes the reader's tidying, for a model that was fitted on values such as " Oslo" or "3.0".

    An empty cell is the category "" if there is one, and is in doubt if training also `had_gaps`.
    """

    def __init__(self, known: Sequence[str], tidies: bool, had_gaps: bool = False) -> None:
        self.known = known
        self._tidies = tidies
        self._alike: defaultdict[str, list[str | None]] = defaultdict(list)
        for value in known:
            self._alike[category_text(value)].append(value)
        if had_gaps:
            self._alike[""].append(None)

    def read(self, rows: Rows, name: str, tidied: pa.ChunkedArray | None = None) -> pa.ChunkedArray:
        """A column of categories as text, in the spelling of training."""
        column = as_text(rows.column(name, "category") if tidied is None else tidied)
        if not self._tidies:
            return column
        cells = as_text(rows.verbatim(name))

        def spelt(cell: str) -> str | None:
            alike = self._alike.get(category_text(cell), [None])
            first, *others = [v for v in alike if (v or "").strip() == cell] or alike
            if others:
                other = "a missing value" if others[0] is None else repr(others[0])
                complaint = (
                    f"could be the model's {first!r} or {other}, which delimited text does not "
                    "tell apart. Use Parquet, or train on one spelling"
                )
                raise rows.error(name, first_row(cells, cell), complaint)
            return first

        respelt = map_distinct(cells, spelt, pa.string())
        # A cell that an option declares to be missing stays so.
        is_kept = pc.or_kleene(column.is_valid(), pc.equal(cells, ""))
        return pc.if_else(is_kept, pc.coalesce(respelt, column), column)
