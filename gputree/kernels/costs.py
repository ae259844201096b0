"""Whether a GPU should finish some work sooner than the CPU, with its start-up counted.

The CPU's rates come from the benchmarks in ``docs/results.md``. **The GPU's are estimates**, since
no card has been timed. They lean towards the CPU, whose speed is known.
"""

import math
from typing import NamedTuple, Protocol

# On one thread. A step is one value of the table in one boosted tree, or one value in one level
# of any other tree. The benchmarks of both give 1.5 to 3.4 ns.
STEP_SECONDS = 2.5e-9
_STEPS_TO_PASS_A_NODE = 0.4  # for one row, in prediction
_STEPS_TO_EXPLAIN_A_NODE = 3.5  # for one row, in SHAP values
_THREAD_SCALING = 0.8  # Two threads train about 2^0.8 times as fast as one.

# Estimates. A multiprocessor counts as one thread: 40 on a T4, and 132 on an H100.
_START_SECONDS = 1.0  # importing CuPy, and making a context
_COMPILE_SECONDS = 6.0  # our modules, and the kernels that CuPy compiles for its array operations
_CALL_SECONDS = 0.05  # launches, reads and allocations, however small the work
_BUS_BYTES_PER_SECOND = 5e9  # as fast as one thread fills a pinned buffer
_NODE_BYTES = 16


class TableSize(Protocol):
    n_rows: int
    n_columns: int
    itemsize: int
    is_sparse: bool


class Work(NamedTuple):
    """A fit or a prediction whose table is on the host."""

    steps: float
    n_bytes: int  # that would cross the bus
    is_sparse: bool = False
    main_file: str = "levels/loop"  # the ``.cu`` file that takes longest to compile


class GpuState(NamedTuple):
    """The defaults are the best case, for which CuPy need not be imported."""

    has_started: bool = True
    is_compiled: bool = True
    multiprocessors: int = 192


def gpu_wins(work: Work, n_threads: int, gpu: GpuState) -> bool:
    """A sparse table never gains: on a GPU it would be dense."""
    one_thread = work.steps * STEP_SECONDS
    on_gpu = one_thread / gpu.multiprocessors + work.n_bytes / _BUS_BYTES_PER_SECOND + _CALL_SECONDS
    on_gpu += _START_SECONDS * (not gpu.has_started) + _COMPILE_SECONDS * (not gpu.is_compiled)
    return not work.is_sparse and on_gpu < one_thread / n_threads**_THREAD_SCALING


def training(table: TableSize, steps: float) -> Work:
    return Work(steps, table.n_rows * table.n_columns * table.itemsize, table.is_sparse)


def predicting(table: TableSize, n_trees: int, n_nodes: int) -> Work:
    """``n_nodes`` counts those of all the trees."""
    depth = math.log2(1 + n_nodes / max(n_trees, 1))
    steps = table.n_rows * n_trees * depth * _STEPS_TO_PASS_A_NODE
    n_bytes = table.n_rows * table.n_columns * table.itemsize + _NODE_BYTES * n_nodes
    return Work(steps, n_bytes, table.is_sparse, "predict/predictor")


def explaining(table: TableSize, n_trees: int, n_nodes: int) -> Work:
    """As ``predicting``, for SHAP values. They come back as a float64 for each value sent."""
    steps = table.n_rows * n_nodes * _STEPS_TO_EXPLAIN_A_NODE
    n_bytes = table.n_rows * table.n_columns * (table.itemsize + 8) + _NODE_BYTES * n_nodes
    return Work(steps, n_bytes, table.is_sparse, "shap")
