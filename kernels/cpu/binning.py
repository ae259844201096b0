"""From values to bins."""

import numpy as np
from numba import uint64

from gputree.kernels.cpu.team import threads_for, together
from gputree.kernels.intrinsics import fetch_add
from gputree.kernels.jit import inline, kernel, routine
from gputree.kernels.layouts import Bins

_TILE = 256


def as_strided(values: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """A table as read-only flat memory, its rows, and its steps between rows and columns.

    Kernels that take this compile once for each dtype, whatever the layout.
    """
    if not (values.flags.aligned and (values.flags.c_contiguous or values.flags.f_contiguous)):
        values = np.array(values, order="K")
    n_rows, n_columns = values.shape
    flat = values.ravel("K")
    flat.flags.writeable = False
    return (flat, n_rows, n_columns, 1) if values.flags.c_contiguous else (flat, n_rows, 1, n_rows)


def bin_values(values: np.ndarray, bins: Bins, first_row: int, n_threads: int) -> None:
    n_threads = threads_for(8 * values.size, n_threads)
    outputs = bins.by_row, bins.by_column, first_row
    together(n_threads, _bin, as_strided(values), bins.uppers, bins.n_bins, *outputs)


@inline
def _first_step(n_bins: int) -> int:
    step = 1
    while 2 * step < n_bins:
        step *= 2
    return uint64(step)


@kernel
def _bin(
    ticket: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    uppers: np.ndarray,
    n_bins: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
    first_row: int,
) -> None:
    flat, n_rows, row_step, column_step = table
    while True:
        start = fetch_add(ticket, 0, _TILE)
        if start >= n_rows:
            break
        first, last = first_row + start, first_row + min(start + _TILE, n_rows)
        rows = by_row[first:last]
        rows[:] = 0
        for feature in range(len(n_bins)):
            values = flat[start * row_step + feature * column_step :]
            column = by_column[feature, first:last]
            _bin_column(values, uint64(row_step), uppers[feature], n_bins[feature], column)
            for i in range(len(column) if by_row.shape[1] else 0):
                rows[i, feature] = column[i]


@routine
def _bin_column(
    values: np.ndarray, row_step: int, uppers: np.ndarray, n_bins: int, out: np.ndarray
) -> None:
    """Four binary searches run in step, so that none waits for its own loads."""
    one, last, top = uint64(1), len(out) - 1, _first_step(n_bins)
    for i in range(0, len(out), 4):
        i0, i1 = uint64(i), uint64(min(i + 1, last))
        i2, i3 = uint64(min(i + 2, last)), uint64(min(i + 3, last))
        w, x = np.float64(values[i0 * row_step]), np.float64(values[i1 * row_step])
        y, z = np.float64(values[i2 * row_step]), np.float64(values[i3 * row_step])
        a = b = c = d = uint64(0)
        step = top
        while step:
            probe = uppers[step - one :]
            a += step * uint64(probe[a] < w)
            b += step * uint64(probe[b] < x)
            c += step * uint64(probe[c] < y)
            d += step * uint64(probe[d] < z)
            step >>= one
        out[i0], out[i1] = a if w == w else uint64(n_bins), b if x == x else uint64(n_bins)
        out[i2], out[i3] = c if y == y else uint64(n_bins), d if z == z else uint64(n_bins)


def find_strays(
    values: np.ndarray, known: np.ndarray, n_known: np.ndarray, listed: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    table, room = as_strided(values), 1 << 16
    while True:
        count, features, strays = np.zeros(1, np.int64), np.empty(room, np.int32), np.empty(room)
        arguments = table, known, n_known, listed, count, features, strays
        together(threads_for(values.size, n_threads), _strays, *arguments)
        if count[0] <= room:
            return features[: count[0]], strays[: count[0]]
        room = int(count[0])


@kernel
def _strays(
    ticket: np.ndarray,
    table: tuple[np.ndarray, int, int, int],
    known: np.ndarray,
    n_known: np.ndarray,
    listed: np.ndarray,
    count: np.ndarray,
    features: np.ndarray,
    strays: np.ndarray,
) -> None:
    flat, n_rows, row_step, column_step = table
    places = np.empty(_TILE, np.uint32)
    while True:
        start = fetch_add(ticket, 0, _TILE)
        if start >= n_rows:
            break
        n = min(_TILE, n_rows - start)
        for feature in range(len(known)):
            values, seen = flat[start * row_step + feature * column_step :], known[feature]
            n_seen, exact = n_known[feature], listed[feature]
            least, greatest = seen[0], seen[max(n_seen - 1, 0)]
            if exact:
                _bin_column(values, uint64(row_step), seen, n_seen, places[:n])
            for i in range(n):
                value = values[uint64(i * row_step)]
                if exact:
                    stray = value == value and (places[i] >= n_seen or seen[places[i]] != value)
                else:
                    stray = (value < least) | (value > greatest)
                at = fetch_add(count, 0, 1) if stray else len(strays)
                if at < len(strays):
                    features[at], strays[at] = feature, value
