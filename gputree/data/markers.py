"""Turning the values that ``missing_values`` names into missing values."""

import numpy as np

from gputree.data.columns import CategoricalColumn, Column, exact_float
from gputree.kernels.layouts import Array
from gputree.model.schema import Markers, numeric_markers


def comparable(numbers: Array) -> Array:
    """Floats that keep their values in comparisons: CuPy takes a float32 subnormal for zero."""
    if isinstance(numbers, np.ndarray) or numbers.dtype != np.float32:
        return numbers
    bits = numbers.view(np.int32)
    size = bits & 0x7FFFFFFF
    subnormal = np.where(bits < 0, -size, size).astype(np.float64) * 2.0**-149
    return np.where(size < 1 << 23, subnormal, numbers.astype(np.float64))


def mask_numbers(floats: Array, markers: Markers) -> Array:
    """NaN in place of each marker, on either back end. A marker is first rounded to the dtype."""
    for marker in numeric_markers(markers):
        with np.errstate(over="ignore"):
            rounded = float(floats.dtype.type(marker))
        if np.isfinite(rounded) == np.isfinite(marker):
            floats = np.where(comparable(floats) == rounded, floats.dtype.type(np.nan), floats)
    return floats


def mask_column(column: Column, markers: Markers) -> Column:
    if not markers:
        return column
    if not isinstance(column, CategoricalColumn):
        return mask_numbers(column.astype(exact_float(column.dtype), copy=False), markers)
    unwanted = {*markers, *numeric_markers(markers)}
    kept = np.array([value not in unwanted for value in column.values], np.bool_)
    new_indices = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)
    values = [value for value in column.values if value not in unwanted]
    return column._replace(values=values, indices=new_indices[column.indices])
