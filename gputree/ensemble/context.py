"""What every fit loop is given."""

import math
import time
from typing import NamedTuple

import numpy as np

from gputree.data.category_ordinals import OrdinalTable, ordinal_table
from gputree.data.training_data import TrainingData
from gputree.ensemble.callbacks import Callback, History
from gputree.growth.params import TreeParams
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator
from gputree.kernels.fit_path import NotePath, ignore_path
from gputree.kernels.layouts import NEWTON, BinnedData, Trees
from gputree.model.ordinal_splits import with_sets


class FitContext(NamedTuple):
    backend: Backend
    data: TrainingData
    params: TreeParams
    seed: int
    callbacks: tuple[Callback, ...] = ()
    deadline: float = math.inf  # by ``time.monotonic``
    note_path: NotePath = ignore_path  # is told how each batch of trees or rounds ran
    ordinals: OrdinalTable | None = None  # set by ``with_ordinals``

    def with_ordinal_categories(self) -> "FitContext":
        """The context in which to grow trees. Pass them through ``model_trees`` afterwards."""
        return self.with_ordinals(ordinal_table(self.backend, self.data, self.params.ordinals))

    def with_ordinals(self, ordinals: OrdinalTable | None) -> "FitContext":
        n_own = self.data.schema.n_features
        n_added = 0 if ordinals is None else len(ordinals.bins.n_bins) - n_own
        params = self.params
        if n_added:  # Nodes draw the same share of the features, and the new ones are not limited.
            constraints = params.split_params.constraints
            directions = constraints.monotonic
            params = params.with_split_params(
                max_features=params.split_params.max_features * (n_own + n_added) // n_own,
                constraints=constraints._replace(
                    monotonic=np.pad(directions, (0, n_added if len(directions) else 0))
                ),
            )
        return self._replace(params=params, ordinals=ordinals)

    def model_trees(self, trees: Trees) -> Trees:
        """Trees that were grown on ``bins``, as a model holds them."""
        if self.ordinals is None:
            return trees
        return with_sets(trees, self.ordinals.columns, self.data.schema)

    @property
    def bins(self) -> BinnedData:
        return self._as_searched(
            self.ordinals.bins if self.ordinals else self.data.bins(self.backend)
        )

    @property
    def stored_bins(self) -> BinnedData:
        """The bins, which may be sparse."""
        own = self.ordinals.bins if self.ordinals else self.data.stored_bins(self.backend)
        return self._as_searched(own)

    def _as_searched(self, bins: BinnedData) -> BinnedData:
        """A booster draws a random cut among the bins, so that skewed columns lose nothing."""
        params = self.params.split_params
        if not params.random_cuts or params.criterion != NEWTON:
            return bins
        n_features, length = bins.bin_centres.shape
        return bins._replace(bin_centres=np.tile(np.arange(float(length)), (n_features, 1)))

    @property
    def communicator(self) -> Communicator:
        return self.data.shard.communicator

    def all_features(self, n_trees: int) -> np.ndarray:
        n_features = (
            len(self.ordinals.bins.n_bins) if self.ordinals else self.data.schema.n_features
        )
        return np.tile(np.arange(n_features, dtype=np.int32), (n_trees, 1))

    def is_late(self) -> bool:
        """Whether the deadline has passed on any worker."""
        return self.communicator.any(time.monotonic() > self.deadline)

    def should_stop(self, n_rounds: int, history: History | None = None) -> bool:
        """Call every callback, and tell whether any of them ends the fit."""
        answers = [callback(n_rounds, history or {}) for callback in self.callbacks]
        return any(answers)
