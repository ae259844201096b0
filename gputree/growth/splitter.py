"""The level loop, and the splitter for binary trees."""

import math
import time
from typing import Protocol

import numpy as np

from gputree.kernels.builder import TreeBuilder
from gputree.kernels.communicator import LOCAL, Communicator


class Splitter(Protocol):
    """Decides the splits of the nodes in a builder's table."""

    def find_splits(self, builder: TreeBuilder) -> None:
        """Search the open nodes."""

    def select_nodes(self, builder: TreeBuilder) -> np.ndarray:
        """The nodes to split in this level, or none if the trees are complete."""

    def apply_splits(self, builder: TreeBuilder, ids: np.ndarray) -> None:
        """Give those nodes their children, which become the open nodes."""


def grow_levels(
    builder: TreeBuilder,
    splitter: Splitter,
    deadline: float = math.inf,
    communicator: Communicator = LOCAL,
) -> None:
    """Grow a started builder's trees. The roots are split even if the deadline has passed."""
    while True:
        splitter.find_splits(builder)
        ids = splitter.select_nodes(builder)
        if not len(ids):
            return
        splitter.apply_splits(builder, ids)
        if deadline < math.inf and communicator.any(time.monotonic() > deadline):
            builder.stop()
            return


class BinarySplitter:
    """Binary splits, which the back end's own kernels find."""

    def find_splits(self, builder: TreeBuilder) -> None:
        while builder.build_histograms():
            builder.find_splits()

    def select_nodes(self, builder: TreeBuilder) -> np.ndarray:
        return builder.select_nodes()

    def apply_splits(self, builder: TreeBuilder, ids: np.ndarray) -> None:
        builder.apply_splits(ids)
