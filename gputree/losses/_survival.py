"""The targets of survival analysis, and Harrell's concordance.

Only the order of the times matters. So a row's time and event become one *code*: twice the place of
its time among the distinct times, plus 1 if it is censored. A row with an event is then known to
have failed before exactly the rows of greater code.
"""

import math

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.labels.targets import as_floats, output_columns
from gputree.data.statistics import relative_weights
from gputree.kernels import devices
from gputree.kernels.layouts import Array
from gputree.kernels.numba.jit import kernel


def survival_codes(y: np.ndarray, name: str) -> np.ndarray:
    """Check columns of time and event, and return their codes: float64 [rows]."""
    if y.ndim != 2 or y.shape[1] != 2:
        raise ValueError(
            f"{name} has shape {y.shape}, but survival needs two columns: the time, and then 1 for "
            "an event or 0 for a censored row. Pass frame[['time', 'event']], for example."
        )
    columns = output_columns(y, name)
    if columns[0].dtype.kind == "M":
        raise ValueError(f"The first column of {name} holds dates. Subtract each row's start.")
    times = as_floats(columns[0], f"The time in {name}")
    events = as_floats(columns[1], f"The event in {name}")
    if (is_wrong := (events != 0) & (events != 1)).any():
        row = int(is_wrong.argmax())
        raise ValueError(
            f"The second column of {name} is {events[row]:g} in row {row}, but an event is 1 and a "
            "censored row 0. The time goes in the first column."
        )
    if (is_wrong := times < 0).any():
        row = int(is_wrong.argmax())
        raise ValueError(
            f"{name} has the negative time {times[row]:g} in row {row}. Give the time since the "
            "row's start, and mark a censored row with 0 in the second column, not with a sign."
        )
    return 2.0 * np.unique(times, return_inverse=True)[1] + (1.0 - events)


def has_event(codes: Array) -> Array:
    return codes.astype(np.int64) & 1 == 0


class Concordance:
    """The weighted share of pairs in which the row that failed first has the greater risk.

    A tie of risks counts as half. It is NaN if no row is known to have failed before another. It is
    found on the host, wherever the risks are.
    """

    def __init__(self, labels: Labels) -> None:
        codes, weights = devices.to_host(labels.y), devices.to_host(relative_weights(labels.weight))
        self._rows = np.argsort(-codes, kind="stable")
        self._codes = codes[self._rows].astype(np.int64)
        self._weights = np.ones(len(codes)) if weights is None else weights[self._rows]

    def __call__(self, risks: Array) -> float:
        places = np.unique(devices.to_host(risks)[self._rows], return_inverse=True)[1]
        right, total = _count_pairs(self._codes, places, self._weights)
        return right / total if total > 0 else math.nan


@kernel
def _count_pairs(codes: np.ndarray, places: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Take the rows latest first, and keep the weight of the later ones by the place of their risk.

    ``partial`` is a Fenwick tree, which sums the places below any one in logarithmic time.
    """
    at_place = np.zeros(len(codes))
    partial = np.zeros(len(codes) + 1)
    right = total = later = 0.0
    n_added = 0
    for i in range(len(codes)):
        if codes[i] & 1:
            continue
        while codes[n_added] > codes[i]:
            weight = weights[n_added]
            later += weight
            at_place[places[n_added]] += weight
            k = places[n_added] + 1
            while k < len(partial):
                partial[k] += weight
                k += k & -k
            n_added += 1
        beaten = 0.5 * at_place[places[i]]
        k = places[i]
        while k:
            beaten += partial[k]
            k &= k - 1
        right += weights[i] * beaten
        total += weights[i] * later
    return right, total
