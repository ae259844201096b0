"""A ``y`` that is on a GPU, and stays there."""

from typing import Any

import numpy as np

from gputree.data.labels.classes import count_labels, count_true, number_classes
from gputree.data.labels.targets import as_floats, check_y
from gputree.data.tables.columns import CategoricalColumn
from gputree.data.tables.device_columns import gpu_of_series, is_cudf_series, read_series
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array


class DeviceY:
    """One column of numbers, or of indices into ``names``, which are on the host."""

    ndim = 1

    def __init__(self, backend: Backend, values: Array, names: np.ndarray | None = None) -> None:
        self._backend = backend
        self._values = values
        self._names = names
        self.dtype = (values if names is None else names).dtype

    def __len__(self) -> int:
        return len(self._values)

    def read(self) -> np.ndarray:
        """All of it on the host, for the options that work there."""
        values = self._backend.read(self._values)
        return values if self._names is None else self._names[values]

    def copy(self) -> "DeviceY":
        with self._backend.current():
            return DeviceY(self._backend, self._finished(self._values.copy()), self._names)

    def numbered(self) -> tuple[np.ndarray, Array]:
        """As ``number_classes``."""
        with self._backend.current():
            if self._names is None:
                classes, labels = number_classes(self._values)
            else:
                is_present = count_labels(self._values, len(self._names)) > 0
                classes, places = number_classes(self._names[is_present])
                by_name = np.zeros(len(self._names), places.dtype)
                by_name[is_present] = places
                labels = self._backend.upload(by_name)[self._values]
            return classes, self._finished(labels)

    def floats(self, name: str) -> Array:
        """As ``as_floats``."""
        with self._backend.current():
            if self._names is None:
                return _comparable(self._values).astype(np.float64)
            if self._names.dtype.kind in "biuf":
                return self._backend.upload(as_floats(self._names, name))[self._values]
        return self._backend.upload(check_y(as_floats(self.read(), name), len(self), name))

    def _finished(self, array: Array) -> Array:
        """Wait for an array that a ``Dataset`` may keep, and later use on another stream."""
        self._backend.read(array[:1])
        return array


def open_y(y: Any, n_rows: int, backend: Backend, name: str = "y") -> np.ndarray | DeviceY:
    """As ``check_y``, except that one column on a GPU goes straight to a CUDA back end."""
    if backend.name != "cpu" and (column := _device_column(y, name)) is not None:
        values, names = column
        with backend.current():
            values = backend.adopt(values)
            is_column = values.shape == (n_rows,) and values.dtype.kind in "biuf"
            if is_column and _is_complete(values, names):
                return DeviceY(backend, values, names)
    return check_y(y, n_rows, name, several_outputs=True)  # It also words every complaint.


def _is_complete(values: Array, names: np.ndarray | None) -> bool:
    if names is not None:
        return count_true(values >= 0) == len(values)
    return values.dtype.kind != "f" or count_true(np.isfinite(values)) == len(values)


def _device_column(y: Any, name: str) -> tuple[Any, np.ndarray | None] | None:
    if not is_cudf_series(y):
        return None if devices.gpu_of(y) is None else (y, None)
    if y.dtype.kind in "Mm":  # As classes, dates keep their type.
        return None
    with devices.cuda(gpu_of_series(y)).current():
        column = read_series(y, name)
    if not isinstance(column, CategoricalColumn):
        return column, None
    if column.time:
        return None
    return column.indices, np.array(column.values, object if column.are_text else None)


def on_host(y: np.ndarray | DeviceY) -> np.ndarray:
    return y.read() if isinstance(y, DeviceY) else y


def _comparable(numbers: Array) -> Array:
    """Floats that keep their values in comparisons: CuPy takes a float32 subnormal for zero."""
    if isinstance(numbers, np.ndarray) or numbers.dtype != np.float32:
        return numbers
    bits = numbers.view(np.int32)
    size = bits & 0x7FFFFFFF
    subnormal = np.where(bits < 0, -size, size).astype(np.float64) * 2.0**-149
    return np.where(size < 1 << 23, subnormal, numbers.astype(np.float64))
