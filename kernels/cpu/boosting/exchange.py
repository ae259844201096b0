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
from gputree.kernels.histogram_sums import NO_EXTRAS, HistogramSums
from gputree.kernels.layouts import COUNT

_SQUARES = "squares", "square_fractions"


class Exchange:
    """Answers the requests that ``run_rounds`` makes with ``call_python``."""

    def __init__(self, workspace: Workspace, communicator: Communicator) -> None:
        self._workspace = workspace
        self._communicator = communicator
        self._sums = HistogramSums(communicator, int(workspace.layout.offsets[-1]))
        sizes = workspace.max_leaves, workspace.pool.shape[1]
        self._batches = (
            BestFirstBatches(workspace.nodes, workspace.ranges, *sizes)
            if workspace.is_best_first
            else LevelBatches(workspace.nodes, *sizes, workspace.split_params.max_depth)
        )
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
        """The root's totals and the nodes' squares travel with the histograms."""
        ws = self._workspace
        built = ws.batch[0, :n_built].tolist()
        has_squares = ws.split_params.max_exhaustive > 0
        extras = [ws.nodes[name][0, built] for name in _SQUARES] if has_squares else [NO_EXTRAS]
        if is_root := built == [0]:
            slots, n_rows = np.array([[0, -1]]), np.array([ws.n_sampled])
            extras.append(ws.totals[0, 0])
        else:  # A left child has an odd number, and the larger child has its parent's slot.
            siblings = [[node, node + 1 if node % 2 else node - 1] for node in built]
            slots, n_rows = ws.nodes["slot"][0].take(siblings), ws.totals[0, :, COUNT].take(built)

        sums = self._sums.all_reduce(ws.pool[0], slots, n_rows, np.concatenate(extras))
        for k, name in enumerate(_SQUARES if has_squares else ()):
            ws.nodes[name][:, built] = sums[k * n_built : (k + 1) * n_built]
        if is_root:
            ws.totals[:, 0] = sums[-3:]
