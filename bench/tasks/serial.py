"""The share of a large fit that runs on one thread, which limits what more cores can gain."""

import sys
from collections.abc import Callable
from functools import partial
from time import perf_counter
from types import FrameType
from typing import Annotated, Any

import typer

import gputree
from bench import tables
from bench.output import Grid, MarkdownOption, conclude
from bench.timer import timed
from gputree.comparison import machine
from gputree.kernels.cpu.runtime.thread_pool import parallel_run
from gputree.kernels.numba.interrupts import result_of

_MAX_SHARE = 0.03


def serial_seconds(fit: Callable[[], Any]) -> float:
    """The time in which the calling thread neither shares a kernel nor waits for other threads.

    The profiler slows Python, and other threads may work meanwhile, so this is an upper bound.
    """
    shared = 0.0

    def watch(frame: FrameType, event: str, _: Any) -> None:
        nonlocal shared
        is_kernel = frame.f_code is parallel_run.__code__ and frame.f_locals["n_threads"] > 1
        if (is_kernel or frame.f_code is result_of.__code__) and event in ("call", "return"):
            shared += perf_counter() if event == "return" else -perf_counter()

    start = perf_counter()
    sys.setprofile(watch)
    try:
        fit()
    finally:
        sys.setprofile(None)
    return perf_counter() - start - shared


def main(
    scale: Annotated[float, typer.Option(min=0, help="Multiplies the rows.")] = 1.0,
    markdown: MarkdownOption = None,
) -> None:
    """The share of a large default fit that runs on one thread."""
    booster = gputree.HistGradientBoostingClassifier
    forest = partial(gputree.RandomForestClassifier, 16)
    cases: dict[str, tuple[Callable[..., Any], Callable[..., Any], int]] = {
        "Boosting, an array": (booster, tables.events, 3_000_000),
        "Boosting, a frame with categories": (booster, tables.event_frame, 4_000_000),
        "A forest of 16 trees, an array": (forest, tables.events, 1_000_000),
    }
    rows, shares = [], []
    for name, (kind, make_table, n_rows) in cases.items():
        X, y = make_table(max(1000, round(scale * n_rows)), 0)
        one, two = (partial(kind(device="cpu", n_jobs=n, random_state=0).fit, X, y) for n in (1, 2))
        whole = timed(one).least
        serial = timed(partial(serial_seconds, two)).result
        shares.append(serial / whole)
        rows.append([name, f"{len(y):,}", f"{whole:.2f} s", f"{serial:.2f} s", f"{shares[-1]:.1%}"])
    header = ["Fit", "Rows", "On one thread", "Not shared among threads", "Share"]
    grid = Grid("The serial share", header, rows, [machine.describe()])
    conclude([grid], markdown, max(shares) < _MAX_SHARE)
