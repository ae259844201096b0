"""What boosting prepares before its first round, and keeps for further fits on the same rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gputree.data.category_ordinals import OrdinalOptions, OrdinalTable, ordinal_table
from gputree.data.copies import first_copies
from gputree.data.labels.classes import count_true
from gputree.data.labels.record import Labels
from gputree.data.shard import collective_property
from gputree.data.statistics import greatest_size, order_free_mean, relative_weights
from gputree.ensemble.context import FitContext
from gputree.ensemble.folds import ByGroup, ByTime, Fold, by_labels
from gputree.ensemble.hold_out import Strata
from gputree.kernels.layouts import Array
from gputree.losses import Loss
from gputree.losses._given import CoupledLoss, Derive

_FEW_ROWS = 20  # A total that rests on fewer is uncertain by more than a fifth.
_FEW_SHARE = 0.05  # of the positive targets, so that rare events are not taken for outliers


class PreparedTarget:
    """One column of ``y``, and all that follows from it whatever the settings of the booster.

    The ``untrained`` rows have a weight of 0, and so get raw scores only. ``units`` is as for
    ``ordinal_table``.
    """

    def __init__(
        self,
        context: FitContext,
        loss: Loss,
        rows: Labels,
        untrained: Array | None,
        units: np.ndarray | None,
    ) -> None:
        self.data = context.data
        self.loss = loss
        self._untrained = untrained
        self._units = units
        self._ordinals: dict[OrdinalOptions | None, OrdinalTable | None] = {}
        self._backend = context.backend
        self._communicator = communicator = rows.communicator
        weights = rows.weight
        if untrained is not None:
            weights = ~untrained if weights is None else weights * ~untrained
        self.weight_unit = 1.0 if rows.weight is None else greatest_size(weights, communicator)
        self._rows = replace(rows, weight=relative_weights(weights, communicator))
        self.labels = loss.kernel_inputs(rows.y, self._rows.weight)
        self.offset = rows.offset

    def with_ordinals(self, context: FitContext) -> FitContext:
        """The context in which to grow its trees. The latest ordinals of categories are kept."""
        context = context._replace(data=self.data)
        if (options := context.params.ordinals) not in self._ordinals:
            self._ordinals.clear()
            rows = self._untrained, self._units
            self._ordinals[options] = ordinal_table(context.backend, self.data, options, *rows)
        return context.with_ordinals(self._ordinals[options])

    @collective_property
    def min_hessian(self) -> float:
        return self.loss.min_hessian(self._backend, self._rows)

    @collective_property
    def baseline(self) -> np.ndarray:
        if self.offset is None:
            return self.loss.baseline(self._backend, self._rows)
        return self.loss.baseline_beside(self._backend, self._rows)

    @collective_property
    def derive(self) -> Derive | None:
        """Only a loss that couples rows has one."""
        if not isinstance(self.loss, CoupledLoss):
            return None
        return self.loss.deriver(self._backend, self._rows)

    @collective_property
    def mean_target(self) -> float:
        return order_free_mean(self._rows.y, self._rows.weight, self._communicator)

    @collective_property
    def has_reliable_total(self) -> bool:
        """False if the total of ``y`` is 0, or is mostly that of a few outliers."""
        rows, communicator = self._rows, self._communicator
        terms = rows.y if rows.weight is None else rows.y * rows.weight
        if not (n_positive := count_true(terms > 0, communicator)):
            return False
        terms = terms / greatest_size(terms, communicator)
        mean = order_free_mean(terms, None, communicator)
        mean_square = order_free_mean(terms * terms, None, communicator)
        n_effective = rows.n_rows * mean * mean / mean_square  # Kish's effective sample size
        return n_effective >= min(_FEW_ROWS, _FEW_SHARE * n_positive)

    @collective_property
    def excess_loss(self) -> float:
        """The baseline's mean loss, beyond that of exact predictions; or 1 if there is none."""
        backend = self._backend
        targets, offset = self._rows.y, self._rows.offset
        raw_scores = np.tile(backend.upload(self.baseline), (len(targets), 1))
        raw_scores += 0.0 if offset is None else offset
        losses = self.loss.value(backend, targets, raw_scores)
        losses -= self.loss.least_value(backend, targets)
        excess = abs(order_free_mean(losses, self._rows.weight, self._communicator))
        return excess if 0 < excess < math.inf else 1.0


class BoostingData:
    """The rows of one call of ``fit``. The automatic boosters train several models on them.

    ``rows`` and ``strata`` are on the back end. ``make_losses`` give the loss of each column of
    ``rows.y``. Those are the columns of the user's y, or copies of its only one.
    """

    def __init__(
        self,
        context: FitContext,
        rows: Labels,
        strata: Array,
        make_losses: Sequence[Callable[[Labels], Loss]],
    ) -> None:
        self.rows = rows
        self._context = context
        self._strata = strata
        by_output = context.data.by_output() * (len(make_losses) // context.data.n_outputs)
        self._columns = [
            (context._replace(data=data), rows if len(by_output) == 1 else rows.of_output(j))
            for j, data in enumerate(by_output)
        ]
        self._losses = [
            make(own) for make, (_, own) in zip(make_losses, self._columns, strict=True)
        ]
        self._make_losses = make_losses
        self._division: Strata | ByGroup | ByTime | None = None
        self._drawn: dict[float, Fold] = {}
        self._latest: tuple[Fold | None, list[PreparedTarget]] | None = None

    @property
    def division(self) -> Strata | ByGroup | ByTime:
        """What chooses the rows to hold out. Its ``units`` number the rows that stay together."""
        if self._division is None:
            backend, data = self._context[:2]
            if data.given.limits_hold_out:
                self._division = by_labels(data.groups_and_times, backend.read(self._strata))
            else:
                signed_weights = self.rows.weight if data.is_signed else None
                copies = first_copies(backend, data, self.rows.y)
                self._division = Strata(backend, self._strata, signed_weights, copies, data.shard)
        return self._division

    def typical_hessian(self) -> float:
        """The least ``Loss.typical_hessian`` of any column of ``y``."""
        backend = self._context.backend
        weights = relative_weights(self.rows.weight, self.rows.communicator)
        pairs = zip(self._columns, self._losses, strict=True)
        return min(
            loss.typical_hessian(backend, replace(rows, weight=weights))
            for (_, rows), loss in pairs
        )

    def hold_out(self, size: float | int) -> Fold:
        """About ``size`` rows, or that share. The same size gives the same object."""
        if size not in self._drawn:
            self._drawn[size] = self.checked(self.division.hold_out(self._context.seed, size))
        return self._drawn[size]

    def folds(self, n_folds: int) -> list[Fold]:
        return [self.checked(fold) for fold in self.division.folds(self._context.seed, n_folds)]

    def whole_folds(self, n_folds: int) -> list[Fold]:
        """As ``folds``, except that no stratum keeps a row from ever being held out."""
        if not isinstance(division := self.division, Strata):
            return self.folds(n_folds)
        shard = self.rows.shard
        units = (
            shard.numbers(np.arange(len(self.rows))) if division.units is None else division.units
        )
        strata = self._context.backend.read(self._strata)
        by_row = ByGroup(units, strata, "distinct row", shard.communicator)
        return [self.checked(fold) for fold in by_row.folds(self._context.seed, n_folds)]

    def checked(self, fold: Fold) -> Fold:
        """The fold on the back end, if both of its parts have weight."""
        upload = self._context.backend.upload
        fold = Fold(*(upload(mask) if isinstance(mask, np.ndarray) else mask for mask in fold))
        is_signed = self._context.data.is_signed
        if self.rows.weight is None or (isinstance(self._division, Strata) and not is_signed):
            return fold
        for part, rows in (("held-out", fold.held), ("remaining", ~fold.untrained)):
            mean = order_free_mean(self.rows.weight * rows, None, self.rows.communicator)
            if (total := mean * self.rows.n_rows) <= 0:
                kind = "signed weights" if is_signed else "weights"
                raise ValueError(
                    f"Rows are held out to choose the number of rounds, but the {kind} of "
                    f"the {part} rows add up to {total:g}. Pass a validation set of positive "
                    "weight, or change validation_fraction or cv."
                )
        return fold

    def targets(self, fold: Fold | None) -> list[PreparedTarget]:
        """One for each column of ``y``. They are kept until another fold is asked for."""
        if self._latest is None or self._latest[0] is not fold:
            self._latest = None  # Free the memory first.
            untrained = None if fold is None else fold.untrained
            units = None if self._division is None else self._division.units
            prepared = []
            for j, (context, rows) in enumerate(self._columns):
                loss = self._losses[j]
                if fold is not None and fold.trained is not None:
                    loss = self._make_losses[j](_weighing_only(rows, fold.trained))
                prepared.append(PreparedTarget(context, loss, rows, untrained, units))
            self._latest = fold, prepared
        return self._latest[1]


def _weighing_only(rows: Labels, trained: Array) -> Labels:
    """So that no default of a loss, such as Huber's delta, follows the rows of the future."""
    return replace(rows, weight=trained * (1.0 if rows.weight is None else rows.weight))
