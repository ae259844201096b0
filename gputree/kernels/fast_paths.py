"""The CPU's fast paths, and a switch that turns each one off.

A fast path gives the same result as the more general code beside it. ``python -m bench.fast_paths``
checks that, and measures the gain that stands in the header of the path's file. One that gains
under 5% on the work that it is for is deleted.

Python tests ``is_on``. A kernel is passed a mask of the paths, so the switch compiles nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto

from gputree.kernels.numba.jit import inline


class FastPath(IntEnum):
    # Trees and forests
    SMALL_BATCHES = auto()
    SUBTREES = auto()
    SUBTRACTION = auto()
    FEW_ROWS = auto()
    TWO_ROWS = auto()
    COUNTS = auto()
    RANDOM_CUTS = auto()
    CONSTANT_FEATURES = auto()
    ROW_MARKS = auto()
    BY_ROW = auto()
    PACKED_SUMS = auto()
    CONTIGUOUS = auto()
    SPARSE_TREES = auto()
    MULTIWAY_ROWS = auto()
    # Boosting
    WHOLE_ROUNDS = auto()
    GATHERED_ROWS = auto()
    VECTOR_CUTS = auto()
    FEATURE_RUNS = auto()
    RANDOM_SUMS = auto()
    SHORT_KEYS = auto()
    SPARSE_FEATURES = auto()
    UNBINNED = auto()
    COLUMN_BOUNDS = auto()
    # Prediction
    SWEEP = auto()
    SWEPT_ROUTES = auto()
    PACKED_TREES = auto()
    SPARSE_WALK = auto()


_off: set[FastPath] = set()


def is_on(path: FastPath) -> bool:
    return path not in _off


def mask_without(*unsuited: FastPath) -> int:
    """A bit for each path, which is set unless it is off or is one of these."""
    return ~sum(1 << path for path in _off.union(unsuited))


@inline
def uses(mask: int, path: FastPath) -> bool:
    return mask >> path.value & 1 == 1


@contextmanager
def turned_off(path: FastPath) -> Iterator[None]:
    """Within it, no thread of this process takes the path."""
    _off.add(path)
    try:
        yield
    finally:
        _off.remove(path)
