"""Sharing the columns of a table among threads, for work in which NumPy or Arrow frees the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gputree.kernels import devices
from gputree.kernels.numba.interrupts import result_of

Item = TypeVar("Item")
Result = TypeVar("Result")

_MIN_STEPS = 1 << 20  # Less work than this is done before threads could start.
_TASKS_PER_THREAD = 8  # so that a few slow columns do not keep one thread busy alone


def for_each(
    work: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, steps_each: int
) -> list[Result]:
    """``work`` on each item, which takes about so many simple steps. The first error is raised."""
    is_short = steps_each * len(items) <= _MIN_STEPS
    if is_short or (n_threads := min(devices.thread_count(n_jobs), len(items))) <= 1:
        return list(map(work, items))
    size = max(1, len(items) // (_TASKS_PER_THREAD * n_threads))
    tasks = (items[first : first + size] for first in range(0, len(items), size))
    pool = ThreadPoolExecutor(n_threads, "gputree")
    try:
        parts = [pool.submit(list, map(work, task)) for task in tasks]
        return [result for part in parts for result in result_of(part)]
    finally:
        pool.shutdown(cancel_futures=True)
