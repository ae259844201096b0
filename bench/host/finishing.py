"""The host's work in finishing a forest of unlimited trees on a GPU, measured with no card.

One real tree of a default forest is grown on the CPU. The CUDA back end's own host code then grows
a forest on a stand-in card, whose kernels hand it that tree again and again. The clock counts the
process's time from the first batch to the joined forest, on one thread, and stops while the
stand-in does what a card would do by itself: kernels, and copies into pinned memory. A read into
pageable memory counts as one copy, because the driver makes that copy on the calling thread. The
launches of the levels are left out, and no time is counted for waiting on the bus.
"""

from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import gputree
from bench.tables import events
from bench.timer import Clock
from gputree.ensemble.bagging import fit_bagged, grow_bagged
from gputree.ensemble.context import FitContext
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.builder import CpuTreeBuilder
from gputree.kernels.cuda import backend, tuning
from gputree.kernels.cuda.levels.loop import DeviceLevels
from gputree.kernels.cuda.runtime.gpu import Gpu
from gputree.kernels.cuda.subtree import grow as subtree
from gputree.kernels.layouts import LEAVES_AT, RawTrees, Trees
from gputree.kernels.rules.node_table import NodeTable
from gputree.model.trees import fingerprint, take

_BATCH_TREES = 5  # as on an H100, for 11 million rows


class Finishing(NamedTuple):
    seconds: float
    bytes_downloaded: int
    forest_bytes: int


class _Tree(NamedTuple):
    upper_nodes: NodeTable  # as the level loop leaves them
    subtrees: RawTrees  # with no gaps
    fitted: Trees


def measure(n_rows: int = 11_000_000, n_trees: int = 100) -> Finishing:
    """At the defaults this needs about 8 GB of memory. It takes at least 10,000 rows."""
    data = gputree.Dataset(*events(n_rows, seed=0))._binned
    forest = gputree.RandomForestClassifier()
    bagging = forest._bagging_params(data)
    context = FitContext(CpuBackend(1), data, forest._tree_params(data), seed=0)
    tree = _grow_on_cpu(lambda: next(grow_bagged(context, bagging, range(1))))

    card = _StandInCard(tree)
    with (
        mock.patch.object(type(data), "bins", return_value=context.bins),  # serve as the card's
        mock.patch.object(backend, "Gpu", return_value=card),
        mock.patch.object(DeviceLevels, "grow", lambda levels, *_: card.grow_levels(levels)),
        mock.patch.multiple(tuning, CONCURRENT_BATCHES=1, BATCH_ROWS=_BATCH_TREES * n_rows),
    ):
        context = context._replace(backend=backend.CudaBackend(0))
        trees = fit_bagged(context, grow_bagged(context, bagging, range(n_trees)), n_trees)
        seconds = card.clock() - card.start
    if fingerprint(take(trees, n_trees - 1, n_trees)) != fingerprint(tree.fitted):
        raise RuntimeError("The stand-in card did not reproduce the CPU's tree.")
    return Finishing(seconds, card.bytes_downloaded, sum(array.nbytes for array in trees))


def _grow_on_cpu(grow: Callable[[], Any]) -> _Tree:
    """Grow the tree with the GPU's division into levels and subtrees, and keep both parts."""
    parts: list[Any] = []
    subtrees = CpuTreeBuilder.subtrees

    def keep(builder: CpuTreeBuilder, *arguments: Any) -> RawTrees:
        raw_trees = subtrees(builder, *arguments)
        parts.append(NodeTable._make(array[: builder.n_nodes] for array in builder.table))
        parts.append(_without_gaps(raw_trees))
        return raw_trees

    with (
        mock.patch.object(CpuTreeBuilder, "_subtree_max_rows", return_value=tuning.SUBTREE_ROWS),
        mock.patch.object(CpuTreeBuilder, "subtrees", keep),
    ):
        fitted = grow()
    return _Tree._make([*parts, fitted])


def _without_gaps(raw: RawTrees) -> RawTrees:
    is_split, is_leaf = np.zeros((2, len(raw.splits)), np.bool_)
    references = raw.roots
    while len(references):
        is_leaf[~references[references < 0]] = True
        is_split[parents := references[references >= 0]] = True
        references = np.concatenate([raw.splits[side][parents] for side in ("left", "right")])
    # A negative reference ~i counts from the end, where the leaves are in reverse.
    renumbered = np.concatenate([is_split.cumsum() - 1, ~(is_leaf.cumsum() - 1)[::-1]])
    splits = raw.splits[is_split]
    for side in ("left", "right"):
        splits[side] = renumbered[splits[side]]
    kept = raw.sets[is_split], raw.leaves[is_leaf], raw.targets[is_leaf]
    return RawTrees(renumbered[raw.roots], splits, *kept)


class _StandInCard(Gpu):
    """An H100's limits, with NumPy's arrays for memory. Uploads and reads are ``Gpu``'s own."""

    def __init__(self, tree: _Tree) -> None:
        self.index = 0
        self.multiprocessors = 132
        self.shared_limit = 232_448
        self.bytes_downloaded = 0
        self.clock = Clock()
        self.start = 0.0  # of the first launch
        self._tree = tree
        self._cupy = _StandInCupy(self)

    def free_bytes(self) -> int:
        return 77 << 30

    def kernel(self, file: str, name: str, **defines: object) -> Any:
        def launch(grid: object, block: object, *arguments: Any, shared: int = 0) -> None:
            self.start = self.start or self.clock()
            with self.clock.stopped():
                getattr(self, f"_{name}", lambda *_: None)(*arguments)

        vars(launch)["bind"] = lambda *_, **__: None
        return launch

    def grow_levels(self, levels: DeviceLevels) -> np.ndarray:
        table = self._tree.upper_nodes
        with self.clock.stopped():
            nodes: np.ndarray = np.asarray(levels.argument.nodes).view(levels._node_dtype)
            records = nodes.reshape(-1, levels.bounds.n_nodes)[:, : len(table.states)]
            records["node"], records["split"] = table.nodes, table.splits
            records["state"], records["totals"] = table.states, table.totals
        return np.full(len(records), len(table.states))

    def _grow_subtrees(self, table: Any, params: Any, rows: Any, raw: Any, *_: Any) -> None:
        roots, splits, _sets, leaves, _targets = self._tree.subtrees
        counts = raw.counts[subtree.N_COUNTS :].reshape(-1, len(roots))
        for t in range(len(counts)):
            split_at, leaf_at = (int(raw.spare) + t * len(part) for part in (splits, leaves))
            raw.leaves[leaf_at : leaf_at + len(leaves)] = leaves
            own = np.asarray(raw.splits[split_at : split_at + len(splits)]).view(splits.dtype)[:, 0]
            own[:], counts[t] = splits, roots
            for references in (own["left"], own["right"], counts[t]):
                references += np.where(references < 0, -leaf_at, split_at)
        raw.counts[subtree.N_SPLITS] = len(counts) * len(splits)
        raw.counts[subtree.N_LEAVES] = len(counts) * len(leaves)

    def _measure_trees(self, raw: Any, sizes: np.ndarray) -> None:
        sizes[:, LEAVES_AT] = len(self._tree.fitted.leaf_rows)

    def _write_nodes(self, raw: Any, edges: Any, scales: Any, trees: Trees) -> None:
        for name in ("nodes", "leaf_weights", "leaf_rows"):
            own = getattr(self._tree.fitted, name).view(np.uint8)
            getattr(trees, name).view(np.uint8).reshape(-1, len(own))[:] = own


class _StandInCupy:
    """The part of CuPy that ``Gpu`` uses to allocate and to copy."""

    def __init__(self, card: _StandInCard) -> None:
        class DeviceArray(np.ndarray):
            def __getitem__(self, key: Any) -> Any:
                with card.clock.stopped() if isinstance(key, np.ndarray) else nullcontext():
                    return super().__getitem__(key)

            def set(self, host: np.ndarray, stream: object) -> None:
                with card.clock.stopped():
                    self[...] = host

            def get(self, stream: object = None, out: Any = None, blocking: bool = True) -> Any:
                card.bytes_downloaded += self.nbytes
                if out is None:
                    return np.array(self)
                with card.clock.stopped():
                    out[...] = self
                return out

        def on_card(make: Any) -> Callable[..., np.ndarray]:
            return card.clock.skipping(lambda *arguments: make(*arguments).view(DeviceArray))

        self.ndarray = DeviceArray
        self.empty = on_card(np.empty)
        self.zeros = on_card(np.zeros)
        self.concatenate = on_card(np.concatenate)
        self.asarray = lambda host: host.copy().view(DeviceArray)
        self.cuda = SimpleNamespace(
            Device=nullcontext,
            Event=_Idle,
            Stream=_Idle,
            get_current_stream=_Idle,
            alloc_pinned_memory=bytearray,
        )


class _Idle:
    """A stream or an event of a card that has always finished."""

    def __init__(self, *arguments: object, **options: object) -> None:
        pass

    record = synchronize = wait_event = __init__
