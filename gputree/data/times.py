"""Holding a table's dates and durations to the kinds that they had in training.

Trees see only seconds, so a date without its zone or a number in another unit would be predicted
wrongly, and with no error.
"""

from collections.abc import Mapping

from gputree.data.tables.columns import TimeColumn, from_arrow
from gputree.data.tables.table import ALL_ROWS, Table
from gputree.model.schema import Reading, Schema, Time, described


def match_times(table: Table, schema: Schema) -> None:
    """Read text as times where training had times, and refuse any other change of kind."""
    if schema.times is None:
        return
    for j in sorted((schema.times.keys() | table.times.keys()) - set(schema.blank)):
        wanted = schema.times.get(j)
        labels = table.labels(j)
        if wanted and labels and labels.are_text:
            parsed = _parse(labels.values, wanted, schema.reading, table.label(j), schema.name(j))
            table.read_as_times(j, parsed.seconds.tolist(), parsed.time)
        given = table.times.get(j)
        if described(given) != described(wanted) and _has_values(table, j):
            raise _other_kind(table.label(j), given, wanted)


def check_same_times(own: Schema, model: Schema) -> None:
    """As ``match_times``, for a table that is binned already."""
    if own.times is None or model.times is None:
        return
    for j in sorted((own.times.keys() | model.times.keys()) - {*own.blank, *model.blank}):
        if described(own.times.get(j)) != described(model.times.get(j)):
            raise _other_kind(repr(own.name(j)), own.times.get(j), model.times.get(j))


def joined_times(earlier: Schema, own: Schema) -> Mapping[int, Time] | None:
    """The times of a warm start. A column that was blank takes the kind that it has now."""
    if earlier.times is None or own.times is None:
        return None
    kept = {j: time for j, time in earlier.times.items() if j not in earlier.blank}
    return kept | {j: time for j, time in own.times.items() if j in earlier.blank}


def _has_values(table: Table, j: int) -> bool:
    if labels := table.labels(j):
        return bool(table.count_labels(labels, ALL_ROWS).any())
    return not table.is_blank(j)


def _parse(texts: list[str], time: Time, reading: Reading, label: str, name: str) -> TimeColumn:
    """Read text as the cells of a file are read."""
    import pyarrow as pa

    from gputree.data.files._cells import CellError
    from gputree.data.files._columns import ColumnReader
    from gputree.data.files._options import ReadOptions, remembered_notations, with_remembered

    notations = remembered_notations(reading).get(name)
    reader = ColumnReader(with_remembered(ReadOptions(), reading), notations=notations)
    try:
        parsed = reader.from_text(pa.chunked_array([[text.strip() for text in texts]]), time.kind)
    except CellError as error:
        example = "2013-05-31 18:30" if time.kind == "date" else "1:02:10"
        raise ValueError(
            f"Column {label} held {described(time)} in training, and {texts[error.row]!r:.60} "
            f"cannot be read as one for certain. Convert the column, or write it as {example}."
        ) from None
    column = from_arrow(parsed, label)
    assert isinstance(column, TimeColumn)
    return column


def _other_kind(label: str, given: Time | None, wanted: Time | None) -> ValueError:
    if wanted is None:
        advice = "Convert it to the numbers or the text of training"
    elif given is None or given.kind != wanted.kind:
        advice = f"Convert it to {wanted.kind}s, since a number does not say its unit"
    elif wanted.zone is None:
        advice = "Convert them to the local time of training and drop the zone"
    else:
        advice = f"Give them their zone, which in training was {wanted.zone}"
    return ValueError(
        f"Column {label} holds {described(given)}, but in training it held {described(wanted)}. "
        f"{advice}."
    )
