"""What boosting prepares before its first round, and keeps for further fits on the same rows."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gputree.data.category_ranks import RankedTable, RankingOptions, rank_categories
from gputree.data.copies import first_copies
from gputree.data.labels.classes import count_true
from gputree.data.labels.record import Labels
from gputree.data.statistics import greatest_size, order_free_mean, relative_weights
from gputree.ensemble.context import FitContext
from gputree.ensemble.hold_out import Strata
from gputree.kernels.layouts import Array
from gputree.losses import Loss

_FEW_ROWS = 20  # A total that rests on fewer is uncertain by more than a fifth.
_FEW_SHARE = 0.05  # of the positive targets, so that rare events are not taken for outliers


class PreparedTarget:
    """One column of ``y``, and all that follows from it whatever the settings of the booster.

    The rows that are ``held`` out have a weight of 0, and so get raw scores only.
    """

    def __init__(
        self,
        context: FitContext,
        loss: Loss,
        rows: Labels,
        held: Array | None,
        first_copies: np.ndarray | None,
    ) -> None:
        self.data = context.data
        self.loss = loss
        self._held = held
        self._first_copies = first_copies
        self._ranks: dict[RankingOptions | None, RankedTable | None] = {}
        self._backend = context.label_backend
        self._rows = rows
        weights = rows.weight
        if held is not None:
            weights = ~held if weights is None else weights * ~held
        self.weight_unit = 1.0 if rows.weight is None else greatest_size(weights)
        self._weights = relative_weights(weights)
        self.labels = loss.kernel_inputs(*map(context.own_rows, (rows.y, self._weights)))
        self.offset = context.own_rows(rows.offset)

    def ranked(self, context: FitContext) -> FitContext:
        """The context in which to grow its trees. The latest ranks of categories are kept."""
        context = context._replace(data=self.data)
        if (options := context.params.ranking) not in self._ranks:
            self._ranks.clear()
            rows = self._held, self._first_copies
            self._ranks[options] = rank_categories(context.backend, self.data, options, *rows)
        return context.with_ranks(self._ranks[options])

    @cached_property
    def min_hessian(self) -> float:
        return self.loss.min_hessian(self._backend, self._rows.y, self._weights)

    @cached_property
    def baseline(self) -> np.ndarray:
        targets, offset = self._rows.y, self._rows.offset
        if offset is None:
            return self.loss.baseline(self._backend, targets, self._weights)
        return self.loss.baseline_beside(self._backend, offset, targets, self._weights)

    @cached_property
    def mean_target(self) -> float:
        return order_free_mean(self._rows.y, self._weights)

    @cached_property
    def has_reliable_total(self) -> bool:
        """False if the total of ``y`` is 0, or is mostly that of a few outliers."""
        targets = self._rows.y
        terms = targets if self._weights is None else targets * self._weights
        if not (n_positive := count_true(terms > 0)):
            return False
        terms = terms / greatest_size(terms)
        mean, mean_square = order_free_mean(terms, None), order_free_mean(terms * terms, None)
        n_effective = len(terms) * mean * mean / mean_square  # Kish's effective sample size
        return n_effective >= min(_FEW_ROWS, _FEW_SHARE * n_positive)

    @cached_property
    def excess_loss(self) -> float:
        """The baseline's mean loss, beyond that of exact predictions; or 1 if there is none."""
        backend = self._backend
        targets, offset = self._rows.y, self._rows.offset
        raw_scores = np.tile(backend.upload(self.baseline), (len(targets), 1))
        raw_scores += 0.0 if offset is None else offset
        losses = self.loss.value(backend, targets, raw_scores)
        losses -= self.loss.least_value(backend, targets)
        excess = abs(order_free_mean(losses, self._weights))
        return excess if 0 < excess < math.inf else 1.0


class BoostingData:
    """The rows of one call of ``fit``. The automatic boosters train several models on them.

    ``rows`` and ``strata`` are on ``FitContext.label_backend``. ``make_loss`` gives the loss of a
    column of y.
    """

    def __init__(
        self, context: FitContext, rows: Labels, strata: Array, make_loss: Callable[[Labels], Loss]
    ) -> None:
        self.rows = rows
        self._context = context
        self._strata = strata
        by_output = context.data.by_output()
        self._columns = [
            (context._replace(data=data), rows if len(by_output) == 1 else rows.of_output(j))
            for j, data in enumerate(by_output)
        ]
        self._losses = [make_loss(own_rows) for _, own_rows in self._columns]
        self._grouped: Strata | None = None
        self._copies: np.ndarray | None = None  # known once there are strata
        self._drawn: dict[float, Array] = {}
        self._latest: tuple[Array | None, list[PreparedTarget]] | None = None

    @property
    def strata(self) -> Strata:
        # No ``cached_property``: this waits for the other workers, and where those are threads, the
        # lock that all instances share in Python 3.11 would keep them from arriving.
        if self._grouped is None:
            backend, data = self._context[:2]
            signed_weights = self.rows.weight if data.is_signed else None
            self._copies = copies = first_copies(backend, data, self.rows.y)
            label_backend = self._context.label_backend
            self._grouped = Strata(label_backend, self._strata, signed_weights, copies)
        return self._grouped

    def typical_hessian(self) -> float:
        """The least ``Loss.typical_hessian`` of any column of ``y``."""
        backend = self._context.label_backend
        weights = relative_weights(self.rows.weight)
        pairs = zip(self._columns, self._losses, strict=True)
        return min(loss.typical_hessian(backend, rows.y, weights) for (_, rows), loss in pairs)

    def hold_out(self, size: float | int) -> Array:
        """A mask of ``size`` rows, or of that share. The same size gives the same array."""
        if size not in self._drawn:
            self._drawn[size] = self.strata.hold_out(self._context.seed, size)
        return self._drawn[size]

    def targets(self, held: Array | None) -> list[PreparedTarget]:
        """One for each column of ``y``. They are kept until other rows are ``held`` out."""
        if self._latest is None or self._latest[0] is not held:
            self._latest = None  # Free the memory first.
            pairs = zip(self._columns, self._losses, strict=True)
            prepared = [
                PreparedTarget(own, loss, rows, held, self._copies) for (own, rows), loss in pairs
            ]
            self._latest = held, prepared
        return self._latest[1]
