"""The one timer. It leaves out the calls in which Numba compiles or loads a kernel."""

from collections.abc import Callable
from math import inf
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

from numba.core.event import install_timer

from gputree.comparison import machine


class Timing(NamedTuple):
    times: list[float]  # of the calls that count
    result: Any  # of the last call
    peak_bytes: int | None  # in the first call that counts, beyond what was held before it
    compiling: float  # the seconds in which Numba compiled or loaded kernels

    @property
    def median(self) -> float:
        return median(self.times)

    @property
    def least(self) -> float:
        return min(self.times)


def timed(
    call: Callable[[], Any],
    repeats: int = 1,
    *,
    at_least: float = 0.0,
    at_most: float = inf,
    clock: Callable[[], float] = perf_counter,
    cold: bool = False,
    memory: bool = False,
) -> Timing:
    """Time ``repeats`` calls, as in ``timed(lambda: model.fit(X, y), 3).median``.

    Quick calls are repeated until they have taken ``at_least`` seconds, and no call begins once
    they have taken ``at_most``. A call that had to compile is made again, unless ``cold`` is set.
    With ``memory``, the peak is measured too, where the system allows it.
    """
    times: list[float] = []
    compiling: list[float] = []
    total = 0.0
    peak_bytes = None
    must_count = cold
    while not times or ((len(times) < repeats or total < at_least) and total < at_most):
        result = None  # The last call's result must not stay in memory during the next.
        held = machine.resident_bytes() if memory and not times else None
        n_compilations = len(compiling)
        with install_timer("numba:compiler_lock", compiling.append):
            began = clock()
            result = call()
            seconds = clock() - began
        if len(compiling) > n_compilations and not must_count:
            must_count = True  # A function that compiles in every call must still get a time.
            continue
        must_count = cold
        if held is not None:
            peak_bytes = max(0, machine.peak_bytes() - held)
        times.append(seconds)
        total += seconds
    return Timing(times, result, peak_bytes, sum(compiling))
