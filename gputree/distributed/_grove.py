"""Trees whose entries are on the workers, and whose splits are chosen on the client."""

from collections.abc import Callable

import numpy as np

from gputree.data.binning import with_columns
from gputree.distributed._crew import Crew, Held
from gputree.kernels import devices
from gputree.kernels.backend import Backend, Grove
from gputree.kernels.layouts import ROWS, Bins, Found, Planting, cell_count

_POOL_BYTES = 256 << 20
_REPLY_BYTES = 256 << 20  # from all workers together


class SummedGrove:
    """See ``gputree.kernels.backend.Grove``. No node is small, so ``subtrees`` is never called."""

    small = 0

    def __init__(self, crew: Crew, planting: Planting) -> None:
        bins, rules, n_trees = planting.bins, planting.rules, len(planting.features)
        self._crew, self._has_targets = crew, planting.targets is not None
        sent = planting._replace(bins=crew.bins)  # type: ignore[arg-type]
        self._parts = Held(crew, crew.defer(_Part, crew.backend, sent))
        self.root_totals = np.sum(crew.ask(_Part.root_totals, self._parts), axis=0)
        self.root_starts = np.arange(n_trees) * (len(bins.by_row) + 1)
        self._tell(_Part.number, self.root_starts, self.root_totals[:, ROWS])

        shape = rules.n_drawn, cell_count(bins), rules.width
        self._slot_bytes = 8 * int(np.prod(shape))
        self.n_slots = max(1, min(_POOL_BYTES // self._slot_bytes, 1 << 14))
        self._pool = np.empty((self.n_slots, *shape), np.int64)
        self._judge = _judge(planting)

    def _tell(self, method: Callable[..., None], *arguments: object) -> None:
        self._crew.tell(method, self._parts, *arguments)

    def histogram(self, nodes: np.ndarray, first_rank: int) -> None:
        step = max(1, _REPLY_BYTES // (self._slot_bytes * len(self._crew)))
        for some in (nodes[first : first + step] for first in range(0, len(nodes), step)):
            total, *others = self._crew.ask(_Part.histograms, self._parts, some, first_rank)
            for other in others:
                total += other
            self._pool[some["slot"]] = total
            subtracts = some["sibling_slot"] >= 0
            self._pool[some["sibling_slot"][subtracts]] -= total[subtracts]

    def split(self, nodes: np.ndarray, totals: np.ndarray, first_rank: int) -> Found:
        self._judge.load_histograms(self._pool[nodes["slot"]])
        found = self._judge.split(_in_first_slots(nodes), totals, first_rank)
        if self._has_targets:
            found.splits["feature"][~np.isnan(self.uniform_targets(nodes))] = -1
        return found

    def partition(self, nodes: np.ndarray, found: Found) -> None:
        self._tell(_Part.partition, nodes, found)

    def uniform_targets(self, nodes: np.ndarray) -> np.ndarray:
        bounds = np.array(self._crew.ask(_Part.target_bounds, self._parts, nodes))
        low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
        return np.where(low == high, low, np.nan)


def _judge(planting: Planting) -> Grove:
    """A grove of one row on the client's CPU, which is there for its ``split``."""
    bins: Bins = planting.bins
    bins = with_columns(bins, np.zeros((len(bins.n_bins), 1), bins.by_column.dtype))
    statistics = np.ones((1, 1, 2), planting.statistics.dtype)
    alone = planting._replace(bins=bins, statistics=statistics, draws=None, targets=None)
    return devices.cpu().plant(alone)


def _in_first_slots(nodes: np.ndarray) -> np.ndarray:
    nodes = nodes.copy()
    nodes["slot"], nodes["sibling_slot"] = np.arange(len(nodes)), -1
    return nodes


class _Part:
    """A worker's own grove.

    The grower gives each node a range of all the entries. ``_places`` maps the ends of those
    ranges to the ends of this worker's, and each partition adds one.
    """

    def __init__(self, backend: Backend, planting: Planting) -> None:
        self._backend, self._grove = backend, backend.plant(planting)
        self._shape = planting.rules.n_drawn, cell_count(planting.bins), planting.rules.width
        self._places: dict[int, int] = {}

    def root_totals(self) -> np.ndarray:
        return self._grove.root_totals

    def number(self, starts: np.ndarray, sizes: np.ndarray) -> None:
        own = self._grove.root_starts
        self._note(starts, own)
        self._note(starts + sizes, own + self._grove.root_totals[:, ROWS])

    def _note(self, places: np.ndarray, own: np.ndarray) -> None:
        self._places.update(zip(places.tolist(), own.tolist(), strict=True))

    def _own(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes with this worker's ranges, and which of them are not empty."""
        own = nodes.copy()
        for end in ("start", "stop"):
            own[end] = [self._places[place] for place in nodes[end].tolist()]
        return own, np.flatnonzero(own["stop"] > own["start"])

    def histograms(self, nodes: np.ndarray, first_rank: int) -> np.ndarray:
        (own, filled), grove = self._own(nodes), self._grove
        histograms = np.zeros((len(nodes), *self._shape), np.int64)
        for first in range(0, len(filled), grove.n_slots):
            some = filled[first : first + grove.n_slots]
            grove.histogram(_in_first_slots(own[some]), first_rank)
            histograms[some] = grove.read_slots(len(some))
        return histograms

    def partition(self, nodes: np.ndarray, found: Found) -> None:
        own, filled = self._own(nodes)
        middles = own["start"].copy()
        if len(filled):
            tests = Found(*(array[filled] for array in found))
            tests.left[:, ROWS] = -1
            middles[filled] += self._backend.read(self._grove.partition(own[filled], tests))[:, 0]
        self._note(nodes["start"] + found.left[:, ROWS], middles)

    def target_bounds(self, nodes: np.ndarray) -> np.ndarray:
        """[2, nodes]: the target twice where the rows here share one; else all targets, or none."""
        own, filled = self._own(nodes)
        bounds = np.full((2, len(nodes)), [[np.inf], [-np.inf]])
        if len(filled):
            shared = self._grove.uniform_targets(own[filled])
            bounds[:, filled] = np.where(np.isnan(shared), -bounds[:, filled], shared)
        return bounds
