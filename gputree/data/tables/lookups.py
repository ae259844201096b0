"""The lookups with which kernels turn a column's stored values into the codes of training."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gputree.data.tables.columns import CategoricalColumn
from gputree.kernels.chunks import Lookup
from gputree.model.schema import Categories, Markers, numeric_markers


def without_markers(column: CategoricalColumn, markers: Markers) -> CategoricalColumn:
    if not markers:
        return column
    unwanted = {*markers, *numeric_markers(markers)}
    return column.with_values([value for value in column.values if value not in unwanted])


def labels_as_numbers(column: CategoricalColumn) -> Lookup:
    """For declared categories that are numbers, in a feature that is not categorical."""
    return Lookup(column.by_index(np.array(column.values, np.float64)))


def codes_of_labels(column: CategoricalColumn, known: Categories) -> Lookup:
    if tuple(column.values) == known.values:
        return Lookup(column.by_index(_floats(known.codes)))
    codes = dict(zip(*known, strict=True))
    values = map(str, column.values) if known.are_text else column.values
    return Lookup(column.by_index(_floats([codes.get(value, -1) for value in values])))


def codes_of_numbers(known: Categories) -> Lookup:
    keys = np.array(known.values, np.float64)
    order = np.argsort(keys)
    return Lookup(_floats(known.codes)[order], keys[order])


def _floats(codes: tuple[int, ...] | list[int]) -> np.ndarray:
    """Codes as floats, with NaN for -1."""
    floats = np.fromiter(codes, np.int32, len(codes)).astype(np.float32)
    floats[floats < 0] = np.nan
    return floats


def whole_numbers(known: Categories) -> Categories:
    """Those text categories that a number can stand for, as 1 does among "1", "2" and "3+"."""
    pairs = [
        (int(value), code)
        for value, code in zip(*known, strict=True)
        if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", value)
    ]
    return Categories(tuple(value for value, _ in pairs), tuple(code for _, code in pairs))


def rounded_to(known: Categories, dtype: np.dtype) -> dict[float, Any]:
    """The numeric categories that a float type cannot hold, by the numbers that they become."""
    with np.errstate(over="ignore"):
        held = np.array(known.values, np.float64).astype(dtype).tolist()
    return {own: value for own, value in zip(held, known.values, strict=True) if own != value}


def rounded_category(
    known: Categories, dtype: np.dtype, distinct: Callable[[], np.ndarray]
) -> tuple[float, Any] | None:
    """A number of a column, and the ``known`` category that it differs from by rounding, if any.

    The column is read as ``dtype``. Its ``distinct`` numbers are asked for only if one may match.
    """
    lost = rounded_to(known, dtype)
    # If training had float32, a number may round to a category. Only fractions are checked for
    # that, because a whole number beside a known one is usually a new id.
    fractions = {value for value in known.values if value % 1 > 0}
    for number in distinct().tolist() if lost or fractions else ():
        if number in lost:
            return number, lost[number]
        if number % 1 > 0 and number not in fractions and float(np.float32(number)) in fractions:
            return number, float(np.float32(number))
    return None
