"""What a model knows of its columns."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

Markers = tuple[str | float, ...]  # values that mean "missing", besides NaN and null


class Categories(NamedTuple):
    """The values of a categorical column, and the code that trees see for each.

    The rarest values may share a code. A declared value that training never met has code -1,
    and counts as missing, unless the column is ordered: then it has its nearest neighbour's code.
    An id that training met once has code -1 too.
    """

    values: tuple[Any, ...]  # all text, or all numbers
    codes: tuple[int, ...]

    @property
    def n_codes(self) -> int:
        return max(self.codes, default=-1) + 1

    @property
    def are_text(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)

    def only_coded(self) -> "Categories":
        """Without the values of code -1, which count as missing whether or not they are known."""
        if -1 not in self.codes:
            return self
        has_code = [code >= 0 for code in self.codes]
        return Categories(*(tuple(compress(part, has_code)) for part in self))


NO_CATEGORIES = Categories((), ())


class Time(NamedTuple):
    """The kind of a column of times. Trees see seconds, whatever the unit of the column's type.

    Dates count from 1970, in UTC if they have a zone. A time of day is a duration since midnight.
    """

    kind: Literal["date", "duration"]
    zone: str | None = None


class Reading(NamedTuple):
    """The ``ReadOptions`` that gave the cells of the training file their meaning."""

    decimal: str | None = None
    date_format: str | None = None
    time_format: str | None = None
    first_year: int | None = None
    literal: tuple[str, ...] = ()
    # Pairs of a column's name and a notation that its cells showed, such as "hh:mm:ss".
    notations: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Schema:
    n_features: int
    names: tuple[str, ...] | None
    categories: Mapping[int, Categories]  # by feature; a model has no values of an unused one
    missing_values: Markers = ()
    # The categorical features whose codes are in the order of a scale. Only training reads this.
    ordered: tuple[int, ...] = field(default=(), compare=False)
    # These two describe the training rows, and decide only how a tree is printed.
    # The features that had missing values; None in a model of release 0.1, which did not note them.
    with_missing: tuple[int, ...] | None = field(default=None, compare=False)
    # The features with values that differ only in their last digits, such as 0.3 and 0.1 + 0.2.
    with_close_values: tuple[int, ...] = field(default=(), compare=False)
    # The features that held no value in training. Text in them is ignored, and not refused.
    blank: tuple[int, ...] = field(default=(), compare=False)
    # The features that held dates or durations; None before format 3, which did not note them.
    times: Mapping[int, Time] | None = field(default=None, compare=False)
    reading: Reading = field(default=Reading(), compare=False)
    # Whether a booster was trained with an offset, and so needs one to predict.
    has_offset: bool = field(default=False, compare=False)
    # Whether a value that a sparse matrix does not store is missing, as in XGBoost, and not 0.
    absent_is_missing: bool = field(default=False, compare=False)

    def name(self, feature: int) -> str:
        return f"feature_{feature}" if self.names is None else self.names[feature]

    def all_names(self) -> list[str]:
        return list(map(self.name, range(self.n_features)))

    def n_codes(self) -> np.ndarray:
        """The codes of each categorical feature, and 0 for the others: int64 [features]."""
        n_codes = np.zeros(self.n_features, np.int64)
        for feature, categories in self.categories.items():
            n_codes[feature] = categories.n_codes
        return n_codes

    def set_words(self) -> np.ndarray:
        """The words in a set of each feature's categories, and 0 for numbers: int64 [features]."""
        words = np.zeros(self.n_features, np.int64)
        for feature, categories in self.categories.items():
            words[feature] = words_for(categories.n_codes)
        return words


def words_for(n_codes: Any) -> Any:
    """The words of a set of that many categories; or of each, for an array."""
    return n_codes // 32 + 1


def described(time: Time | None) -> str:
    """What a column holds, in words. Two columns of times agree if these words do."""
    if time is None:
        return "no dates or durations"
    if time.kind == "duration":
        return "durations"
    return "dates with no time zone" if time.zone is None else "dates with a time zone"


def column_label(names: tuple[str, ...] | None, j: int) -> str:
    """A column as a message names it."""
    return str(j) if names is None else repr(names[j])


def column_position(
    column: Any, names: tuple[str, ...] | None, n_columns: int, parameter: str
) -> int:
    """The column that a parameter means. An integer is a position, if there is one so high."""
    if isinstance(column, Integral) and 0 <= int(column) < n_columns:
        return int(column)
    if names is not None and str(column) in names:
        return names.index(str(column))
    or_name = "" if names is None else "a column's name or "
    raise ValueError(
        f"{parameter} holds {column!r}, which is no column of X. "
        f"Use {or_name}a position from 0 to {n_columns - 1}."
    )


def as_markers(missing_values: Any) -> Markers:
    """The user's ``missing_values``, checked, without NaN and repeats, in a fixed order."""
    if missing_values is None:
        return ()
    is_list = isinstance(missing_values, list | tuple | set | frozenset | np.ndarray)
    markers: set[str | float] = set()
    for value in list(missing_values) if is_list else [missing_values]:
        if isinstance(value, str):
            markers.add(str(value))
        elif isinstance(value, Real) and not isinstance(value, bool):
            markers.add(float(value))
        elif value is not None:
            raise ValueError(
                f"missing_values holds {value!r:.60}. Use a number or a text, such as -999 or "
                "'unknown', or a list of them."
            )
    return tuple(sorted((marker for marker in markers if marker == marker), key=repr))


def numeric_markers(markers: Markers) -> list[float]:
    """The numbers that count as missing. The text "-999" also stands for the number -999."""
    numbers = set()
    for marker in markers:
        with suppress(ValueError):
            numbers.add(float(marker))
    return sorted(number for number in numbers if number == number)


def marker_texts(markers: Markers) -> tuple[str, ...]:
    """The markers as a file spells them."""
    return tuple(m if isinstance(m, str) else repr(m).removesuffix(".0") for m in markers)
