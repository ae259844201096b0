"""``Labels``: all that is known of some rows beside their features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gputree.data.cautions import check_row_order
from gputree.data.labels.device_y import open_y
from gputree.data.labels.groups import check_groups, check_times
from gputree.data.labels.weights import check_weights
from gputree.data.shard import WHOLE_TABLE, Shard
from gputree.kernels.backend import Backend
from gputree.kernels.communicator import Communicator

# The argument of ``fit`` that gives each field.
ARGUMENTS = {
    "y": "y",
    "weight": "sample_weight",
    "offset": "offset",
    "group": "groups",
    "time": "times",
}


@dataclass(frozen=True)
class Labels:
    """Each field has an element for each row, or is None.

    The fields start as the user passed them, and ``check_labels`` makes arrays of them. A booster
    then puts them on its back end, with ``y`` as its loss takes it. On a worker of a cluster, the
    rows are those of its ``shard``.
    """

    y: Any  # [rows], or [rows, outputs]
    weight: Any = None  # float64 [rows]
    offset: Any = None  # float64 [rows, raw scores]
    group: Any = None  # int32 [rows], in the order of the groups' names; some may not occur
    time: Any = None  # int32 [rows], in the order of the times
    shard: Shard = field(default=WHOLE_TABLE, kw_only=True)

    @classmethod
    def of(cls, fields: Mapping[str, Any], shard: Shard = WHOLE_TABLE) -> Self:
        """The inverse of ``present``."""
        return cls(*map(fields.get, ARGUMENTS), shard=shard)

    def __len__(self) -> int:
        return len(self.y)

    def __getstate__(self) -> dict[str, Any]:
        """A shard belongs to a fit that is running."""
        return {name: value for name, value in vars(self).items() if name != "shard"}

    @property
    def n_rows(self) -> int:
        """The rows of all workers."""
        return self.shard.total(len(self))

    @property
    def communicator(self) -> Communicator:
        return self.shard.communicator

    @property
    def limits_hold_out(self) -> bool:
        """Whether groups or times say which rows may be held out from which."""
        return self.group is not None or self.time is not None

    def present(self) -> dict[str, Any]:
        """The fields that are not None."""
        return {name: value for name in ARGUMENTS if (value := getattr(self, name)) is not None}

    def arguments(self, suffix: str = "") -> dict[str, Any]:
        """The fields that are not None, as arguments of ``fit``."""
        return {ARGUMENTS[name] + suffix: value for name, value in self.present().items()}

    def map(self, function: Callable[[Any], Any]) -> Self:
        """Apply a function to each field that is not None."""
        return replace(self, **{name: function(value) for name, value in self.present().items()})

    def take(self, rows: Any) -> Self:
        """The labels of some rows: an array of positions, a mask or a slice.

        Workers must all take rows at once, by ascending positions.
        """
        return replace(self.map(lambda values: values[rows]), shard=self.shard.take(rows))

    def of_output(self, output: int) -> Self:
        """The labels for one of several columns of ``y``."""
        offset = None if self.offset is None else self.offset[:, output : output + 1].copy()
        return replace(self, y=self.y[:, output].copy(), offset=offset)


def concatenate(parts: Sequence[Labels]) -> Labels:
    """Join host arrays. Empty parts are left out, because their dtype is often a guess.

    An offset may be one number for all rows.
    """
    filled = [part.present() for part in parts if len(part)] or [parts[0].present()]
    by_row = [name for name, values in filled[0].items() if values.ndim]
    joined = {name: np.concatenate([part[name] for part in filled]) for name in by_row}
    return Labels.of(filled[0] | joined)


def check_labels(
    given: Labels,
    X: Any,
    n_rows: int,
    backend: Backend,
    negative_weights: str,
    *,
    suffix: str = "",
    own: Labels | None = None,
) -> Labels:
    """Host arrays of what the user passed, except that a ``y`` on a GPU may stay there.

    A ``Dataset`` has its ``own`` labels, for any field that is left out. The offset is left to the
    booster, which knows how many raw scores a row has. ``suffix`` ends the names in messages.
    """
    check_row_order(X, **given.arguments(suffix))
    has_y = own is not None and given.y is None
    shard = given.shard
    with shard.checking():
        y = None if has_y else open_y(given.y, n_rows, backend, f"y{suffix}")
    weight_name = f"sample_weight{suffix}"
    checked = Labels(
        y=y,
        weight=check_weights(given.weight, n_rows, weight_name, negative_weights, shard),
        offset=given.offset,
        group=check_groups(given.group, n_rows, f"groups{suffix}", shard),
        time=check_times(given.time, n_rows, f"times{suffix}", shard),
        shard=shard,
    )
    return checked if own is None else replace(own, **checked.present())
