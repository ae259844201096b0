"""One column of a data frame or of an object array, as numbers or as labels."""

import itertools
import sys
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels.layouts import Array
from gputree.model.schema import Markers, Time, numeric_markers


class CategoricalColumn(NamedTuple):
    """A column of text, or of declared categories. Its indices are its library's own."""

    values: list[Any]  # distinct; in their declared order, or sorted
    indices: Array  # integers, into ``places``. One outside its range, such as -1, is missing
    declared: bool = False
    ordered: bool = False  # whether the declared order is that of a scale
    # If numbers stood among the text and became text, the error to raise unless that was meant.
    complaint: str | None = None
    # The place among the values that each index means, or -1; None if an index is that place.
    places: np.ndarray | None = None
    time: Time | None = None  # if the values are the seconds of dates or durations
    texts: dict[float, str] | None = None  # of those, by which models of formats 1 and 2 know them

    @property
    def are_text(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)

    def by_index(self, by_value: np.ndarray) -> np.ndarray:
        """Given a float for each value, the float for each index."""
        if self.places is None:
            return by_value
        return np.append(by_value, by_value.dtype.type(np.nan))[self.places]

    def with_values(self, values: list[Any]) -> "CategoricalColumn":
        """The same rows, with these of its values in this order. The others become missing."""
        moved = _places(self.values, values)
        places = moved if self.places is None else np.append(moved, -1)[self.places]
        return self._replace(values=values, places=places)

    def read_as(self, given: list[Any]) -> "CategoricalColumn":
        """The same rows, with another value for each of its own. They may repeat, or be NaN."""
        return self._replace(values=given).with_values(_distinct(given))


class TimeColumn(NamedTuple):
    seconds: Array
    time: Time


class NullableColumn(NamedTuple):
    """Integers, of which some are missing."""

    values: Array
    null: int  # It stands in the missing rows, and in no other, even once rounded to float64.


Column = Array | NullableColumn | CategoricalColumn
GivenColumn = Column | TimeColumn  # A table keeps the kinds of its times apart from their seconds.
EXACT_INTEGERS = 1 << 53  # float64 holds every integer up to this
_WIDEST_TEXT = 64  # characters


def index_type(n_values: int) -> np.dtype:
    """The narrowest signed integers that can number so many values."""
    return np.min_scalar_type(-n_values - 1)


def large_integers(numbers: Array) -> bool:
    """Whether an array holds integers that float64 would round."""
    if numbers.dtype.kind not in "iuO" or numbers.dtype.itemsize < 8 or not numbers.size:
        return False
    return max(-int(numbers.min()), int(numbers.max())) > EXACT_INTEGERS


def with_nulls(values: Array, is_null: Array) -> NullableColumn:
    """Integers or booleans, with an integer that they lack in the missing rows.

    Unlike NaN, it needs no wider type, unless both ends of the type's range are in use.
    """
    if values.dtype.kind == "b":
        values = values.view(np.uint8)
    if values.dtype.kind == "O":
        null = int(values.min()) - 1
        return NullableColumn(np.where(is_null, np.array(null, object), values), null)
    limits = np.iinfo(values.dtype)
    if float(values.max()) < float(limits.max):
        null = limits.max
    elif values.itemsize == 8:  # Kernels compare float64, whose steps are up to 2,048 here.
        floats = values.astype(np.float64)
        null = next(n for n in itertools.count(limits.max, -2048) if not (floats == float(n)).any())
    elif int(values.min()) > limits.min:
        null = limits.min
    else:
        return with_nulls(values.astype(f"i{2 * values.itemsize}"), is_null)
    return NullableColumn(np.where(is_null, values.dtype.type(null), values), null)


def from_series(series: Any, name: str, markers: Markers = ()) -> GivenColumn:
    """Convert a narwhals series."""
    import narwhals as nw

    if nw.dependencies.is_pandas_series(native := series.to_native()):
        return from_pandas(native, name, markers)
    if nw.dependencies.is_pyarrow_chunked_array(native):
        return from_arrow(native, name)
    if series.dtype in (nw.Int128, nw.UInt128):  # Arrow has no such type.
        return from_array(np.array(series.to_list(), object), name)
    array = series.to_arrow()
    if series.implementation.is_polars() and series.dtype == nw.Categorical:
        # Its order, and any values that no row has, are accidents of the process.
        column = _from_dictionary(array)
        present = array.dictionary.take(array.indices.unique().drop_null()).to_pylist()
        return column.with_values(sorted(present))._replace(declared=False, ordered=False)
    return from_arrow(array, name)


def from_pandas(series: Any, name: str, markers: Markers) -> GivenColumn:
    import pandas as pd
    import pyarrow as pa

    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if isinstance(series.dtype, np.dtype | pd.SparseDtype):
        return from_array(series.to_numpy(), name, markers)
    if isinstance(series.dtype, pd.CategoricalDtype):
        array = series.array
        return declared_categories(array.categories, array.codes, bool(array.ordered))
    return from_arrow(pa.array(series), name)


def index_values(index: Any) -> list[Any]:
    """``tolist`` of a pandas index. Its own takes text out of Arrow one value at a time."""
    in_arrow = (
        getattr(index.dtype, "storage", None) == "pyarrow" and index.inferred_type == "string"
    )
    if in_arrow and not (texts := index.array.__arrow_array__()).null_count:
        return texts.to_numpy().tolist()
    return index.tolist()


def declared_categories(categories: Any, codes: Array, ordered: bool) -> CategoricalColumn:
    """A column from a pandas index of categories, and each row's place in it."""
    import pyarrow as pa

    if categories.inferred_type == "string":  # pandas keeps them distinct, and none is missing.
        return CategoricalColumn(index_values(categories), codes, declared=True, ordered=ordered)
    if categories.inferred_type in ("mixed", "mixed-integer"):
        categories = list(map(str, categories))  # such as 1, 2 and "3+", which Arrow refuses
    return _declared(pa.array(categories), codes, ordered)


def from_array(array: np.ndarray, name: str, markers: Markers = ()) -> GivenColumn:
    """``markers`` may be of another type than the other values, as "?" among numbers is."""
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "Mm":
        return TimeColumn(seconds(array), Time("date" if array.dtype.kind == "M" else "duration"))
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split column {name} into two real ones.")
    import pyarrow as pa

    try:
        return _with_one_zone(from_arrow(pa.array(array, from_pandas=True), name), array, name)
    except (pa.ArrowException, OverflowError):
        if not markers:
            return _from_objects(array, name)
    unwanted = {*markers, *numeric_markers(markers)}
    is_marker = [isinstance(value, str | Real) and value in unwanted for value in array]
    masked = array.astype(object)
    masked[is_marker] = None
    return from_array(masked, name)


def _with_one_zone(column: GivenColumn, objects: np.ndarray, name: str) -> GivenColumn:
    """Arrow would take a date with no zone for UTC, among dates that have one."""
    if isinstance(column, TimeColumn):
        filled = objects[~np.isnan(column.seconds)]
        if len({getattr(value, "tzinfo", None) is None for value in filled}) > 1:
            raise ValueError(
                f"Column {name} holds dates with a time zone and dates with none. Give a zone to "
                "every date or to none."
            )
    return column


def is_missing(value: Any) -> bool:
    """True of None, NaN, NaT and pandas' NA."""
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return np.ndim(differs := value != value) == 0 and bool(differs)


def _from_objects(array: np.ndarray, name: str) -> GivenColumn:
    """Convert Python objects that Arrow refuses, or name the first bad one."""
    kinds = [_kind(value) for value in array]
    present = set(kinds) - {None}
    known = np.array([kind is not None for kind in kinds])
    if present == {"period"}:
        starts = np.full(len(array), np.nan)
        starts[known] = seconds(np.array([p.start_time.to_datetime64() for p in array[known]]))
        return TimeColumn(starts, Time("date"))
    if present == {"number"}:
        if all(isinstance(value, Integral) for value in array[known]):
            return with_nulls(np.where(known, array, 0), ~known)
        return np.where(known, array, np.nan).astype(np.float64)
    if present == {"text"}:
        raise ValueError(f"Column {name} holds text that is not valid Unicode. Decode it again.")
    usual = max(("number", "text"), key=kinds.count)
    row = next(row for row, kind in enumerate(kinds) if kind not in (None, usual))
    complaint = (
        f"Column {name} holds {array[row]!r:.60} in row {row}. Every value of the argument must "
        "be a string, or every value a number, within a column. Mend that value, or mark it "
        "missing with None."
    )
    if present != {"number", "text"}:
        raise TypeError(complaint)
    texts = [str(value) if kind else None for value, kind in zip(array, kinds, strict=True)]
    column = from_array(np.array(texts, object), name)
    assert isinstance(column, CategoricalColumn)
    advice = " If the column holds categories, name it in categorical_features."
    return column._replace(complaint=complaint + advice)


def _kind(value: Any) -> str | None:
    if is_missing(value):
        return None
    if isinstance(value, str):
        return "text"
    if isinstance(value, getattr(sys.modules.get("pandas"), "Period", ())):
        return "period"
    try:
        value.__float__()
    except (AttributeError, TypeError, OverflowError):
        return "other"
    return "number"


def from_arrow(array: Any, name: str) -> GivenColumn:
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        join = one_dictionary if pa.types.is_dictionary(array.type) else type(array).combine_chunks
        array = array.chunk(0) if array.num_chunks == 1 else join(array)
    kind = array.type
    types = pa.types
    if types.is_dictionary(kind):
        return _from_dictionary(array)
    texts = pa.string(), pa.large_string(), pa.string_view()
    binaries = pa.binary(), pa.large_binary(), pa.binary_view()
    if kind in texts or kind in binaries or types.is_fixed_size_binary(kind):
        return _from_text(array)
    if types.is_integer(kind) or types.is_boolean(kind):
        if not array.null_count:
            return array.to_numpy(zero_copy_only=False)
        filled = array.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
        return with_nulls(filled, array.is_null().to_numpy(zero_copy_only=False))
    if types.is_floating(kind):
        return array.to_numpy(zero_copy_only=False)
    if types.is_decimal(kind):
        return from_arrow(decimals_as_numbers(array), name)
    if types.is_null(kind):
        return np.full(len(array), np.nan, np.float32)
    if times := _from_times(array):
        return times
    raise TypeError(
        f"Column {name} has type {kind}. Every value of the argument must be a string, a number "
        "or a date. Convert that column, or leave it out."
    )


def _from_times(array: Any) -> TimeColumn | None:
    import pyarrow as pa

    kind = array.type
    if not pa.types.is_temporal(kind) or pa.types.is_interval(kind):
        return None
    if pa.types.is_time(kind):
        array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    is_date = not pa.types.is_duration(array.type)
    time = Time("date", getattr(kind, "tz", None)) if is_date else Time("duration")
    return TimeColumn(seconds(array.to_numpy(zero_copy_only=False)), time)


def decimals_as_numbers(column: Any) -> Any:
    """Arrow's decimals as the nearest floats, which its own cast does not always give.

    Whole ones become integers where they fit, since databases keep their keys so.
    """
    import pyarrow as pa

    texts = column.cast(pa.string())
    if column.type.scale == 0:
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.int64())
    return texts.cast(pa.float64())


def one_dictionary(column: Any) -> Any:
    """The chunks of an Arrow column of categories, as one array.

    Arrow's own way refuses a null among the categories, and keeps an index type that is too narrow.
    """
    import pyarrow as pa

    def without_nulls(chunk: Any) -> Any:
        values = chunk.dictionary.dictionary_encode()
        indices = values.indices.take(chunk.indices)
        return pa.DictionaryArray.from_arrays(indices, values.dictionary, ordered=ordered)

    ordered = column.type.ordered
    wide = pa.dictionary(pa.int32(), column.type.value_type, ordered)
    return pa.chunked_array(list(map(without_nulls, column.chunks)), wide).combine_chunks()


def text_array(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """Text as NumPy's own type, unless a long one would set the width of every element."""
    is_short = max(map(len, texts), default=0) <= _WIDEST_TEXT
    return np.array(texts, str if is_short else object)


def _from_text(array: Any) -> CategoricalColumn:
    import pyarrow as pa

    encoded = array.cast(pa.large_binary()).dictionary_encode()
    texts = [value.decode(errors="backslashreplace") for value in encoded.dictionary.to_pylist()]
    values = sorted(set(texts))
    return CategoricalColumn(values, _indices(encoded), places=_places(texts, values))


def _from_dictionary(array: Any) -> CategoricalColumn:
    return _declared(array.dictionary, _indices(array), array.type.ordered)


def _indices(encoded: Any) -> np.ndarray:
    """The indices of an Arrow dictionary array, narrowed. A null gets the one after the last."""
    n_values = len(encoded.dictionary)
    indices = encoded.indices.cast(np.min_scalar_type(n_values).name, safe=False)
    return (indices.fill_null(n_values) if indices.null_count else indices).to_numpy()


def _declared(dictionary: Any, indices: Array, ordered: bool) -> CategoricalColumn:
    """The Arrow array may hold repeats, nulls, times, and objects that are known by their text."""
    given = dictionary.to_pylist()
    given = [v if v is None or isinstance(v, str | int | float) else str(v) for v in given]
    column = CategoricalColumn(given, indices, declared=True, ordered=ordered)
    if times := _from_times(dictionary):
        numbers = times.seconds.tolist()
        texts = dict(zip(numbers, given, strict=True))
        return column._replace(time=times.time, texts=texts).read_as(numbers)
    return column if len(_distinct(given)) == len(given) else column.read_as(given)


def _distinct(given: list[Any]) -> list[Any]:
    return [value for value in dict.fromkeys(given) if value is not None and value == value]


def _places(given: list[Any], values: list[Any]) -> np.ndarray:
    places = {value: place for place, value in enumerate(values)}
    return np.array([places.get(value, -1) for value in given], np.intp)


def times_of(objects: np.ndarray) -> np.ndarray:
    """Python's dates or durations as NumPy's. A date with a time zone is taken in UTC."""
    import pyarrow as pa

    times = pa.array(objects.ravel(), from_pandas=True).to_numpy(zero_copy_only=False)
    return times.reshape(objects.shape)


def seconds(times: np.ndarray) -> np.ndarray:
    """Seconds since 1970, or of a duration; the same float whatever the array's unit."""
    known = ~np.isnat(times)
    spans = times[known] - np.datetime64(0, "s") if times.dtype.kind == "M" else times[known]
    whole, part = divmod(spans, np.timedelta64(1, "s"))
    floats = np.full(times.shape, np.nan)
    floats[known] = whole + part / np.timedelta64(1, "s")
    return floats
