"""``LeafTargets``: the training targets in each leaf of a quantile forest."""

from typing import NamedTuple

import numpy as np

from gputree.model.checks import require

NO_SHARES = np.empty(0, np.float32)


class LeafTargets(NamedTuple):
    """An entry stands for one training row in one tree. A leaf's entries ascend by their target."""

    values: np.ndarray  # float64 [distinct targets], ascending
    starts: np.ndarray  # int64 [leaves + 1]: each leaf's first entry, tree after tree
    indices: np.ndarray  # int32 [entries]: the target's position in ``values``
    # float32 [entries]: the share of the leaf's weight up to and including the entry. It is empty
    # if all rows weigh the same.
    shares: np.ndarray

    def followed_by(self, later: "LeafTargets") -> "LeafTargets":
        """The targets of these trees and of some more, which may have grown on other rows."""
        both = self, later
        values = np.union1d(self.values, later.values)
        indices = [
            np.searchsorted(values, own.values).astype(np.int32)[own.indices] for own in both
        ]
        is_weighted = len(self.shares) or len(later.shares)
        return LeafTargets(
            values,
            np.append(self.starts, later.starts[1:] + self.starts[-1]),
            np.concatenate(indices),
            np.concatenate([own._shares_in_full() for own in both]) if is_weighted else NO_SHARES,
        )

    def _shares_in_full(self) -> np.ndarray:
        if len(self.shares):
            return self.shares
        sizes = np.diff(self.starts)
        counts = np.arange(1, len(self.indices) + 1) - self.starts[:-1].repeat(sizes)
        return (counts / sizes.repeat(sizes)).astype(np.float32)

    def check(self, n_leaves: int) -> None:
        """Raise a ValueError unless a kernel that checks no bounds may read these arrays."""
        for array, dtype in zip(self, (np.float64, np.int64, np.int32, np.float32), strict=True):
            is_typed = isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == 1
            require(is_typed, "the leaves' targets have the wrong type")
        values, starts, indices, shares = self
        require(np.isfinite(values).all(), "impossible targets")
        require((values[1:] > values[:-1]).all(), "targets out of order")
        require(len(starts) == n_leaves + 1, "targets for the wrong number of leaves")
        require(starts[0] == 0 and starts[-1] == len(indices), "the wrong number of targets")
        require((starts[1:] > starts[:-1]).all(), "a leaf with no targets")
        require(indices.min() >= 0 and indices.max() < len(values), "an unknown target")
        require(self._ascends_in_leaves(indices), "a leaf's targets are out of order")
        if len(shares):
            require(len(shares) == len(indices), "weights for only some targets")
            is_whole = shares.min() >= 0 and (shares[starts[1:] - 1] == 1).all()
            require(is_whole and self._ascends_in_leaves(shares), "impossible weights of targets")

    def _ascends_in_leaves(self, by_entry: np.ndarray) -> bool:
        ascends = by_entry[1:] >= by_entry[:-1]
        ascends[self.starts[1:-1] - 1] = True
        return bool(ascends.all())
