"""The log of boosting rounds on the device, in the layout of ``round_log.cuh``."""

import math
from typing import NamedTuple

import numpy as np

from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.layouts import QUANTIZATION_SCALE, SPLIT, Array, RawTrees

_ROUND, _PHASE, _FIRST_LOGGED, _PROGRESS_WORDS = range(4)
BETWEEN_ROUNDS, IN_ROUND, OVERFLOWED = range(3)  # the phases
_LOSS_FIELDS = "max_abs", "shift", "sum"
_LOSS_SUM = np.dtype({"names": _LOSS_FIELDS, "formats": ("f8", "i8", "i8")})


class DeviceRoundLog(NamedTuple):
    words: Array
    round_size: np.int64
    tree_size: np.int64
    node_size: np.int32
    n_sets: np.int32


class LoggedRounds:
    """The rounds that one read found complete."""

    def __init__(self, records: np.ndarray, overflowed: bool) -> None:
        self._records = records
        self.n_rounds = len(records)
        self.overflowed = overflowed  # in the round after these

    def most_levels(self) -> int:
        return int(self._records["trees"]["n_levels"].max())

    def scales(self) -> np.ndarray:
        return self._records["trees"]["scale"].flatten()

    def raw_trees(self) -> RawTrees:
        trees = self._records["trees"]
        nodes = trees["nodes"]
        return RawTrees(
            trees["root"].flatten(),
            nodes["split"].flatten(),
            nodes["set"].copy().reshape(nodes.size, nodes["set"].shape[-1]),
            nodes["totals"].copy().reshape(nodes.size, 3),
            nodes["step"].flatten(),
        )

    def losses(self, total_weights: list[float]) -> np.ndarray:
        """The mean loss of each evaluation set: float64 [rounds, sets]."""
        means = np.empty((self.n_rounds, len(total_weights)))
        for i, sums in enumerate(self._records["losses"]):
            for j, (max_abs, shift, total) in enumerate(sums.tolist()):
                is_finite = math.isfinite(max_abs)
                means[i, j] = math.ldexp(total / total_weights[j], -shift) if is_finite else max_abs
        return means


class RoundLog:
    """Room for the rounds between two reads. Its ``capacity`` is from 1 to ``n_rounds``."""

    def __init__(
        self, gpu: Gpu, n_rounds: int, n_trees: int, n_nodes: int, set_words: int, n_sets: int
    ) -> None:
        self._gpu = gpu
        node = np.dtype(
            [("split", SPLIT), ("totals", "i8", (3,)), ("step", "f8"), ("set", "u4", (set_words,))],
            align=True,
        )
        header = [("scale", QUANTIZATION_SCALE), ("root", "i4"), ("n_levels", "i4")]
        tree = np.dtype([*header, ("nodes", node, (n_nodes,))], align=True)
        self._round = np.dtype(
            [("losses", _LOSS_SUM, (n_sets,)), ("trees", tree, (n_trees,))], align=True
        )
        self.capacity = max(1, min(n_rounds, tuning.LOG_BYTES // self._round.itemsize))
        self._round_size = self._round.itemsize // 8
        self.argument = DeviceRoundLog(
            gpu.zeros(_PROGRESS_WORDS + self.capacity * self._round_size, np.int64),
            np.int64(self._round_size),
            np.int64(tree.itemsize // 8),
            np.int32(node.itemsize // 8),
            np.int32(n_sets),
        )

    def set_round(self, number: int) -> None:
        """Give the first round of the fit its number."""
        self.argument.words[_ROUND : _ROUND + 1].fill(number)

    def first_losses(self, field: str) -> Array:
        """A view of one field of each evaluation set's loss in the log's first round, as int64."""
        first = _PROGRESS_WORDS + _LOSS_FIELDS.index(field)
        step = len(_LOSS_FIELDS)
        return self.argument.words[first : first + step * int(self.argument.n_sets) : step]

    def read(self, n_queued: int) -> LoggedRounds:
        used = self.argument.words[: _PROGRESS_WORDS + n_queued * self._round_size]
        words = self._gpu.read(used)
        records = words[_PROGRESS_WORDS:].view(self._round)
        n_rounds = words[_ROUND] - words[_FIRST_LOGGED]
        return LoggedRounds(records[:n_rounds], words[_PHASE] == OVERFLOWED)
