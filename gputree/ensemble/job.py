"""What every kind of ensemble starts from."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.data.dataset import Binned
from gputree.growth.recipe import Recipe
from gputree.kernels import arithmetic
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Bins

# What a tree's own key is hashed with. The held-out rows take ROWS of tree -1.
ROWS, FEATURES, ROOT = range(3)


class Job(NamedTuple):
    backend: Backend
    data: Binned
    recipe: Recipe
    seed: int
    advance: Callable[[int, float | None], None]  # told of more rounds, and any validation score
    deadline: float = math.inf  # by ``time.monotonic``

    @property
    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def bins(self) -> Bins:
        return self.data.bins(self.backend)

    def all_features(self, n_trees: int) -> np.ndarray:
        return np.tile(np.arange(self.data.schema.n_features, dtype=np.int32), (n_trees, 1))


def keys(seed: int, trees: range, purpose: int) -> np.ndarray:
    """A key for each tree, which depends on its number alone."""
    return arithmetic.stream(np.uint64(seed), 4 * np.arange(trees.start, trees.stop) + purpose)
