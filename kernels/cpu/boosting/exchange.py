"""What a worker of a sharded fit does while its kernel has stopped.

The kernel's threads have already combined their results, and all of them wait. So each step reads
thread 0's part of the workspace, and writes to the parts of all threads that keep a copy.
"""

import ctypes
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gputree.kernels.communicator import Communicator
from gputree.kernels.cpu.boosting.barrier import CallbackFailed, PythonCallback
from gputree.kernels.cpu.boosting.batches import BestFirstBatches, LevelBatches
from gputree.kernels.cpu.boosting.workspace import (
    CHOOSE_NODES,
    MAX_GRADIENTS,
    MAX_LOSSES,
    SUM_HISTOGRAMS,
    Workspace,
)
from gputree.kernels.histogram_sums import sum_histograms
from gputree.kernels.layouts import COUNT


class Exchange:
    """Answers the requests that ``run_rounds`` makes with ``call_python``."""

    def __init__(self, workspace: Workspace, communicator: Communicator) -> None:
        self._workspace = workspace
        self._communicator = communicator
        self._batches = (BestFirstBatches if workspace.is_best_first else LevelBatches)(workspace)
        self.seconds = 0.0  # for which the latest call of the kernel stood still

    @contextmanager
    def serving(self) -> Iterator[Workspace]:
        """The workspace for one call of the kernel. An error in any step ends that call."""
        steps = {
            MAX_GRADIENTS: self._max_gradients,
            SUM_HISTOGRAMS: self._sum_histograms,
            CHOOSE_NODES: self._choose_nodes,
            MAX_LOSSES: self._max_losses,
        }
        errors: list[BaseException] = []

        def answer(request: int, n: int) -> int:
            start = time.perf_counter()
            try:
                return steps[request](n) or 0
            except BaseException as error:  # ctypes would print it, and let the kernel go on.
                errors.append(error)
                return -1
            finally:
                self.seconds += time.perf_counter() - start

        callback = PythonCallback(answer)
        address = ctypes.c_ssize_t.from_buffer(callback).value  # ``cast`` would make a cycle.
        self.seconds = 0.0
        try:
            yield self._workspace._replace(exchange=address)
        except CallbackFailed:
            raise errors.pop() from None

    def _max_gradients(self, n_outputs: int) -> None:
        max_abs = self._workspace.max_abs[0, :n_outputs]
        max_abs[:] = self._communicator.max(max_abs)

    def _max_losses(self, round_index: int) -> None:
        max_abs = self._workspace.loss_max_abs[round_index, 0]
        max_abs[:] = self._communicator.max(max_abs)

    def _choose_nodes(self, n_nodes: int) -> int:
        chosen = self._batches.choose(n_nodes)
        self._workspace.batch[:, : len(chosen)] = chosen
        return len(chosen)

    def _sum_histograms(self, n_built: int) -> None:
        """The nodes' squares and the root's totals travel with the histograms."""
        ws = self._workspace
        built = ws.batch[0, :n_built]
        nodes, totals, pool = ws.nodes[0], ws.totals[0], ws.pool[0]
        is_root = built[0] == 0
        slots = nodes["slot"][built]
        n_rows = np.array([ws.n_sampled]) if is_root else totals[built, COUNT]
        extras = np.zeros((n_built, 5), np.int64)
        if is_root:
            extras[0, 2:] = totals[0]
        if ws.split_params.max_exhaustive:
            extras[:, 0], extras[:, 1] = nodes["squares"][built], nodes["square_fractions"][built]

        n_positions = int(ws.layout.offsets[-1])
        extras = sum_histograms(self._communicator, pool, slots, n_rows, n_positions, extras)

        ws.nodes["squares"][:, built], ws.nodes["square_fractions"][:, built] = extras[:, :2].T
        if is_root:
            ws.totals[:, 0] = extras[0, 2:]
            return
        siblings = np.where(built % 2, built + 1, built - 1)  # Left children have odd numbers.
        for slot, parents_slot in zip(slots, nodes["slot"][siblings], strict=True):
            pool[parents_slot] -= pool[slot]
