"""Time the CUDA back end's tuning constants on the card at hand: `python -m bench.sweep`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple
from unittest import mock

import typer
from rich.console import Console
from typer import Option

import gputree
from bench.output import Grid, check_choices
from bench.tables import events
from bench.timer import timed
from gputree.kernels import devices
from gputree.kernels.cuda import tuning

FOREST = "forest"
BOOSTING = "boosting"
LEAFWISE = "31 leaves"

# The values to try, and the fits that feel them.
SWEEPS: dict[str, tuple[list[float], list[str]]] = {
    "BLOCK": ([128, 256, 512], [FOREST, BOOSTING]),
    "HISTOGRAM_THREADS": ([256, 512, 1024], [FOREST, BOOSTING]),
    "HISTOGRAM_BYTES": ([24 << 10, 48 << 10, 96 << 10], [BOOSTING]),
    "HISTOGRAM_TILES_PER_SM": ([2, 4, 8, 16], [FOREST, BOOSTING]),
    "HISTOGRAM_MIN_TILE": ([1024, 4096, 16384], [BOOSTING, LEAFWISE]),
    "HISTOGRAM_NODE_COST": ([128, 512, 2048], [FOREST, BOOSTING]),
    "ROWS_PER_THREAD": ([2, 4, 8], [FOREST, BOOSTING]),
    "SUBTREE_ROWS": ([512, 1024, 2048, 4096], [FOREST]),
    "SUBTREE_WARPS": ([4, 8, 12, 16], [FOREST]),
    "SUBTREE_BYTES": ([56 << 10, 74 << 10, 112 << 10, 226 << 10], [FOREST]),
    "WARP_SUBTREE_ROWS": ([0, 16, 32], [FOREST]),
    "RESIDENT_WARPS": ([16, 32, 48, 64], [FOREST]),
    "CONCURRENT_BATCHES": ([1, 2, 4, 8], [FOREST]),
    "BATCH_ROWS": ([1 << 25, 1 << 26, 1 << 27, 1 << 28], [FOREST]),
    "PLAN_THREADS": ([64, 256, 512], [FOREST, LEAFWISE]),
    "ROUNDS_PER_READ": ([4, 16, 64], [BOOSTING, LEAFWISE]),
    "BEST_FIRST_SPLITS": ([2, 3, 5], [LEAFWISE]),
    "SPECULATION": ([0.0, 0.05, 0.2, 0.5], [LEAFWISE]),
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Timing(NamedTuple):
    seconds: float
    fingerprint: str


def estimators(n_trees: int) -> dict[str, Any]:
    common: dict[str, Any] = {"device": "cuda", "random_state": 0}
    booster = partial(
        gputree.HistGradientBoostingClassifier, max_iter=n_trees, early_stopping=False, **common
    )
    return {
        FOREST: gputree.RandomForestClassifier(n_trees, max_depth=16, **common),
        BOOSTING: booster(max_depth=8, max_leaf_nodes=None),
        LEAFWISE: booster(max_leaf_nodes=31),
    }


def measure(estimator: Any, X: Any, y: Any, repeats: int) -> Timing:
    """The fastest of some fits, after one that may have had to compile."""
    times = timed(partial(estimator.fit, X, y), repeats + 1).times
    return Timing(min(times[1:]), estimator.fingerprint_)


def timer(n_rows: int, n_trees: int, repeats: int) -> Callable[[str], Timing]:
    """Put a table on the device, and return a function that times a fit of it by name."""
    X, y = map(devices.cuda(0).upload, events(n_rows, seed=0))
    fits = estimators(n_trees)
    return lambda fit: measure(fits[fit], X, y, repeats)


def sweep(name: str, time_fit: Callable[[str], Timing]) -> Grid:
    """Try each value of one constant, with all the others as they are."""
    values, fits = SWEEPS[name]
    present = getattr(tuning, name)
    timings = {}
    for value in sorted({present, *values}):
        with mock.patch.object(tuning, name, value):
            timings[value] = [time_fit(fit) for fit in fits]
    rows = []
    for value, row in timings.items():
        pairs = list(zip(row, timings[present], strict=True))
        if any(own.fingerprint != usual.fingerprint for own, usual in pairs):
            raise RuntimeError(f"{name} = {value} changes the model, which is a bug in a kernel.")
        cells = [f"{own.seconds:.3f} s ({own.seconds / usual.seconds:.2f})" for own, usual in pairs]
        rows.append([f"{value}{' (now)' if value == present else ''}", *cells])
    return Grid(name, ["Value", *fits], rows, [])


@app.command()
def main(
    constant: Annotated[
        list[str] | None, Option(help=f"Any of {', '.join(SWEEPS)}. Default: all.")
    ] = None,
    rows: Annotated[int, Option(min=100, help="Of the events table.")] = 11_000_000,
    trees: Annotated[int, Option(min=1, help="Or rounds, in each fit.")] = 100,
    repeats: Annotated[int, Option(min=1, help="Timed fits for each value.")] = 2,
) -> None:
    """Vary one constant of kernels/cuda/tuning.py at a time, with the data on the device."""
    console = Console(markup=False, highlight=False)
    names = check_choices("--constant", constant, SWEEPS)
    if problem := devices.cuda_problem():
        console.print(f"There is no GPU to tune for: {problem}.")
        raise typer.Exit(1)
    time_fit = timer(rows, trees, repeats)
    console.print(
        f"{devices.gpu_names()[0]}. In brackets, the time relative to the present value's."
    )
    for name in names:
        sweep(name, time_fit).show(console)


if __name__ == "__main__":
    app(prog_name="python -m bench.sweep")
