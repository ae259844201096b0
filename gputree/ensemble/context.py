"""What every fit loop is given."""

import math
from typing import NamedTuple

import numpy as np

from gputree.data.dataset import TrainingData
from gputree.ensemble.callbacks import Callback, History
from gputree.growth.params import TreeParams
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.layouts import Array, BinnedData


class FitContext(NamedTuple):
    backend: Backend
    data: TrainingData
    params: TreeParams
    seed: int
    callbacks: tuple[Callback, ...] = ()
    deadline: float = math.inf  # by ``time.monotonic``, for a fit of one tree

    @property
    def bins(self) -> BinnedData:
        return self.data.bins(self.backend)

    @property
    def stored_bins(self) -> BinnedData:
        """The bins, which may be sparse."""
        return self.data.stored_bins(self.backend)

    @property
    def communicator(self) -> Communicator:
        return self.data.shard.communicator

    def upload_rows(self, by_row: np.ndarray) -> Array:
        """Send the back end its part of a host array that has an element for each row."""
        return self.backend.upload(self.data.shard.select(by_row))

    def all_features(self, n_trees: int) -> np.ndarray:
        return np.tile(np.arange(self.data.schema.n_features, dtype=np.int32), (n_trees, 1))

    def should_stop(self, n_rounds: int, history: History | None = None) -> bool:
        """Call every callback, and tell whether any of them ends the fit."""
        answers = [callback(n_rounds, history or {}) for callback in self.callbacks]
        return any(answers)
