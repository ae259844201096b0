"""Checking targets, and the offsets that a booster adds to its predictions of them."""

from datetime import date, timedelta
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from gputree.data.row_errors import ROW, RowError
from gputree.data.tables.columns import is_missing, seconds, text_array, times_of
from gputree.data.tables.device_columns import is_cudf_frame, is_cudf_series
from gputree.kernels import devices
from gputree.kernels.layouts import Array

_NOT_A_FLOAT = (ValueError, TypeError, OverflowError)


def host_array(values: Any) -> np.ndarray:
    """Any array, list, series or frame as a NumPy array."""
    if isinstance(values, list | tuple) and values and all(isinstance(v, str) for v in values):
        return text_array(values)
    is_cudf = is_cudf_series(values) or is_cudf_frame(values)
    return np.asarray(values.to_pandas() if is_cudf else devices.to_host(values))


def as_rows(values: Any, name: str, n_rows: int, several_outputs: bool = False) -> np.ndarray:
    """A host array with a value for each row. ``name`` is the argument that the user passed."""
    if np.ma.is_masked(values):
        raise missing_value(name, int(np.argwhere(np.ma.getmaskarray(values))[0, 0]), "masked")
    array = host_array(values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        given = np.array(values, object)  # NumPy has turned any number among the text into text
        array = array if (given == array).all() else given
    if array.ndim == 2 and array.shape[1] == 1 and name.startswith("y"):
        array = column_or_1d(array, warn=True)
    is_table = array.ndim == 2 and array.shape[1] > 1
    if array.ndim != 1 and not (is_table and several_outputs):
        hint = ", or a column for each output" if several_outputs else ""
        raise ValueError(
            f"{name} should be a 1d array, got shape {array.shape}. "
            f"Give one value for each row{hint}."
        )
    if len(array) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows and "
            f"{name} has {len(array)}. Give one value for each row."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    return array


def check_y(y: Any, n_rows: int, name: str = "y", several_outputs: bool = False) -> np.ndarray:
    """[rows], or with ``several_outputs`` also [rows, outputs] if there are two or more."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError(f"A sparse matrix is not supported as {name}. Pass {name}.toarray().")
    array = as_rows(y, name, n_rows, several_outputs)
    if array.ndim == 2:
        return side_by_side(output_columns(array, name))
    if array.dtype.kind == "O":
        array = _convert_objects(array, name)
    if array.dtype.kind in "fMm" and not (finite := np.isfinite(array)).all():
        raise missing_value(name, int(finite.argmin()), array[finite.argmin()])
    return array


def output_columns(y: np.ndarray, name: str = "y") -> list[np.ndarray]:
    """The checked columns of a [rows, outputs] array. Among objects, each gets its own dtype."""
    return [check_y(column, len(y), f"{name}[:, {j}]") for j, column in enumerate(y.T)]


def side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """[rows, outputs], as objects where one column holds text and another does not."""
    is_mixed = len({column.dtype.kind in "biuf" for column in columns}) > 1
    return np.stack(columns, axis=1, dtype=object if is_mixed else None)


def check_n_outputs(y: Any, n_outputs: int, name: str) -> None:
    if (given := 1 if y.ndim == 1 else y.shape[1]) != n_outputs:
        raise ValueError(
            f"{name} has {given} column(s), but the y of training has {n_outputs}. "
            "Give a column for each output."
        )


def missing_value(name: str, row: int, value: Any) -> ValueError:
    return RowError(
        row,
        f"Input {name} contains NaN, infinity or a missing value: row {ROW} is {value}. "
        "Drop that row, or fill it in.",
    )


def _convert_objects(array: np.ndarray, name: str) -> np.ndarray:
    """Text stays as objects; numbers get a numeric dtype."""
    is_text = np.array([isinstance(value, str) for value in array])
    if is_text.all():
        return array
    if all(isinstance(value, date | timedelta) for value in array):
        return times_of(array)
    for row in np.flatnonzero(~is_text):
        if is_missing(value := array[row]):
            raise missing_value(name, int(row), value)
        if not hasattr(value, "__float__"):
            problem = f"Unknown label type: row {ROW} of {name} holds {value!r:.60}."
            raise RowError(row, f"{problem} Use numbers or text.")
        if is_text.any():
            raise RowError(row, f"{name} mixes text with {value!r} in row {ROW}. Use one type.")
    numbers = np.array(array.tolist())
    return numbers if numbers.dtype.kind in "biuf" else as_floats(numbers, name)


def as_floats(array: np.ndarray, name: str) -> np.ndarray:
    """A float64 copy. Dates and durations are in seconds, whatever their unit."""
    if array.dtype.kind in "Mm":
        return seconds(array)
    if array.ndim == 2:
        return np.stack([as_floats(c, f"{name}[:, {j}]") for j, c in enumerate(array.T)], axis=1)
    try:
        return array.astype(np.float64)
    except _NOT_A_FLOAT:
        for row, value in enumerate(array.tolist()):
            try:
                float(value)
            except _NOT_A_FLOAT:
                hint = " For labels, use a classifier." if name.startswith("y") else ""
                problem = f"{name} must be numeric, but row {ROW} holds {value!r:.60}.{hint}"
                raise RowError(row, problem) from None
        raise


def refuse_targets(need: str, bad: Array, targets: Array, name: str) -> None:
    """Raise if any target is ``bad``."""
    if targets.ndim == 2:
        for j in range(targets.shape[1]):
            refuse_targets(need, bad[:, j], targets[:, j], f"{name}[:, {j}]")
    elif bad.any():
        row = int(bad.argmax())
        raise RowError(row, f"{need}, but {name} is {targets[row]} in row {ROW}. Use another loss.")


def check_offset(offset: Any, n_rows: int, n_outputs: int, name: str = "offset") -> Any:
    """Raw scores to add to a booster's own, as float64 [rows, outputs]. One number serves all."""
    if offset is None:
        return None
    array = host_array(offset)
    shape = (n_rows,) if n_outputs == 1 else (n_rows, n_outputs)
    array = array if array.ndim else np.broadcast_to(array, shape)
    if array.shape not in (shape, (n_rows, n_outputs)):
        each = "row" if n_outputs == 1 else "row and output"
        raise ValueError(
            f"{name} has shape {array.shape}, but {shape} is needed. Give a raw score for "
            f"each {each}."
        )
    floats = as_floats(array[:, 0] if array.shape[1:] == (1,) else array, name)
    floats = floats.reshape(n_rows, n_outputs)
    if not (is_finite := np.isfinite(floats)).all():
        raise RowError(
            int(is_finite.all(axis=1).argmin()),
            f"{name} is {floats[~is_finite][0]} in row {ROW}. Make it finite; if it is the "
            "logarithm of an exposure of 0, drop that row.",
        )
    return floats
