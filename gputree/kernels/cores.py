"""How many threads this process may run now. Any of the limits can change while it runs."""

import os
import time
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController


def usable_cores() -> int:
    """The cores that the process's affinity and its container's quota leave to it."""
    n_bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return _count_cores(n_bound, int(time.monotonic()))


@lru_cache(maxsize=1)
def _count_cores(n_bound: int | None, second: int) -> int:
    """Reading the quota takes as long as predicting a row, so an answer lasts for a second."""
    return cpu_count()


def allowed_threads() -> int:
    """The usable cores, or fewer if ``OMP_NUM_THREADS`` or threadpoolctl says so.

    gputree has threads of its own, but OpenMP's limit is how joblib, Dask and job schedulers share
    a machine among processes.
    """
    return min([initial_threads(), *(library.num_threads for library in _openmp_libraries())])


def initial_threads() -> int:
    """``allowed_threads`` before the program has set any limit. This one imports nothing."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(outermost) if outermost.isdecimal() else 0
    return min(usable_cores(), limit) if limit else usable_cores()


@cache
def _openmp_libraries() -> list[Any]:
    """threadpoolctl limits every library that is loaded, so scikit-learn's will always tell."""
    import_module("sklearn")
    return ThreadpoolController().select(user_api="openmp").lib_controllers
