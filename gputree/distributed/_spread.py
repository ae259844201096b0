"""Arrays whose rows are spread over the workers.

They serve the code above the back ends as CuPy's arrays do: NumPy's operators and functions act
on each worker's rows, and only order-free reductions come back.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gputree.distributed._crew import Crew, Held
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array


class Layout:
    """Rows ``bounds[i]..bounds[i + 1] - 1`` are on worker ``owners[i]``, in their order."""

    def __init__(self, bounds: np.ndarray, owners: np.ndarray) -> None:
        self.bounds, self.owners, self.n_rows = bounds, owners, int(bounds[-1])

    def runs(self) -> list[np.ndarray]:
        """Each worker's starts and stops: [runs, 2]."""
        runs = np.stack([self.bounds[:-1], self.bounds[1:]], axis=1)
        return [runs[self.owners == worker] for worker in range(self.owners.max() + 1)]

    def cut(self, array: np.ndarray, axis: int) -> Iterator[np.ndarray]:
        before = (slice(None),) * axis
        for runs in self.runs():
            pieces = [array[*before, start:stop] for start, stop in runs]
            yield np.ascontiguousarray(np.concatenate(pieces, axis))

    def join(self, pieces: list[np.ndarray], axis: int) -> np.ndarray:
        each_run = [
            iter(np.split(piece, np.cumsum(runs[:, 1] - runs[:, 0]), axis))
            for piece, runs in zip(pieces, self.runs(), strict=True)
        ]
        return np.concatenate([next(each_run[worker]) for worker in self.owners], axis)

    def select(self, rows: np.ndarray) -> tuple["Layout", np.ndarray]:
        """The layout of some ascending rows, and where each is among its worker's rows."""
        selected, sizes = (
            Layout(np.searchsorted(rows, self.bounds), self.owners),
            np.diff(self.bounds),
        )
        skipped = np.empty_like(sizes)
        for worker in range(self.owners.max() + 1):
            own = self.owners == worker
            skipped[own] = self.bounds[1:][own] - np.cumsum(sizes[own])
        return selected, rows - np.repeat(skipped, np.diff(selected.bounds))


class Spread(NDArrayOperatorsMixin, Held):
    """An array on the workers; or, until it first meets one, an upload that waits on the client.

    Only that meeting tells whether an upload has an element for each row, and is to be cut, or is
    a small table for all. Once it is spread, ``_local`` is the same array with no rows. Each
    operation is tried on that, which gives the result's dtype and shape without a call.
    """

    def __init__(
        self, crew: Crew, local: np.ndarray, layout: Layout | None = None, name: int | None = None
    ) -> None:
        super().__init__(crew, name)
        self._local, self.layout = local, layout

    def reference(self) -> Any:
        return self._local if self.name is None else self.name

    @property
    def dtype(self) -> np.dtype:
        return self._local.dtype

    @property
    def ndim(self) -> int:
        return self._local.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        n_rows = self.layout.n_rows if self.layout else 0
        return tuple(n or n_rows for n in self._local.shape)

    @property
    def _axis(self) -> int:
        return self._local.shape.index(0)

    def __len__(self) -> int:
        return self.shape[0]

    def spread(self, layout: Layout, axis: int = 0) -> "Spread":
        """Send each worker its rows, unless it has them."""
        if self.layout is None:
            self.name = self.crew.deal(_upload, layout.cut(self._local, axis), self.crew.backend)
            self._local, self.layout = self._local.take([], axis), layout
        return self

    def read(self) -> np.ndarray:
        if self.layout is None:
            return self._local
        return self.layout.join(self.crew.ask(_read, self.crew.backend, self), self._axis)

    def apply(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> "Spread":
        """Call a function that treats each row on its own."""
        operands = list(_operands((arguments, options)))
        lead = max(operands, key=lambda operand: (operand.layout is not None, operand.ndim))
        for operand in operands if lead.layout else ():
            axis = lead._axis + operand.ndim - lead.ndim  # as in broadcasting
            if axis >= 0 and operand.shape[axis] == lead.shape[lead._axis]:
                operand.spread(lead.layout, axis)  # type: ignore[arg-type]
        return self._call(lead.layout, function, *arguments, **options)

    def _call(
        self, layout: Layout | None, function: Callable[..., Any], *arguments: Any, **options: Any
    ) -> Any:
        local = function(*_locals(arguments), **_locals(options))
        if layout is None:
            return Spread(self.crew, local) if isinstance(local, np.ndarray) else local
        if local is not None and np.shape(local).count(0) != 1:
            raise TypeError(f"{function} mixes rows, which are on different workers.")
        return Spread(self.crew, local, layout, self.crew.defer(function, *arguments, **options))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self.apply(ufunc, *inputs, **options) if method == "__call__" else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.apply(function, *arguments, **options)

    def __getitem__(self, key: Any) -> "Spread":
        """``key`` keeps all rows, or is an upload of ascending rows, or looks up a small table."""
        if not isinstance(key, Spread):
            return self._call(self.layout, operator.getitem, self, key)
        if self.layout is not None and key.layout is None:
            layout, key._local = self.layout.select(key._local)
            key.spread(layout)
        return self._call(key.layout, operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.apply(operator.setitem, self, key, value)

    def astype(self, dtype: Any, copy: bool = True) -> "Spread":
        return self.apply(operator.methodcaller("astype", dtype, copy=copy), self)

    def copy(self) -> "Spread":
        return self.apply(operator.methodcaller("copy"), self)

    def _reduce(self, name: str, axis: int | None = None) -> Any:
        if axis is not None or self.layout is None:
            return self.apply(operator.methodcaller(name, axis=axis), self)
        if name == "sum" and self.dtype.kind == "f":
            raise TypeError("A sum of floats would depend on how the rows are shared out.")
        answers = self.crew.ask(_reduced, self, name)
        return getattr(np.array([answer for answer in answers if answer is not None]), name)()

    all = partialmethod(_reduce, "all")
    any = partialmethod(_reduce, "any")
    max = partialmethod(_reduce, "max")
    min = partialmethod(_reduce, "min")
    sum = partialmethod(_reduce, "sum")


def _operands(value: Any) -> Iterator[Spread]:
    if isinstance(value, Spread):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _operands(item)


def _locals(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _locals(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(_locals, value))
    return value._local if isinstance(value, Spread) else value


def _upload(backend: Backend, array: np.ndarray) -> Array:
    return backend.upload(array)


def _read(backend: Backend, array: Array) -> np.ndarray:
    return backend.read(array)


def _reduced(array: Array, name: str) -> Any:
    return getattr(array, name)().item() if array.size else None
