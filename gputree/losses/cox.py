"""Cox's partial likelihood, with Breslow's rule for tied times. The raw score is the log hazard."""

import numpy as np

from gputree.data.labels.record import Labels
from gputree.data.statistics import order_free_mean, relative_weights
from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.losses._given import CoupledLoss, Derive
from gputree.losses._survival import has_event
from gputree.model.model import Link

_LEAST_LOG_HAZARD = -600.0  # beside the greatest, so that the inverses of hazards can be added up


class CoxLoss(CoupledLoss):
    """The targets are the codes of ``_survival.py``."""

    name = "cox"
    task = "survival"
    link = Link.EXP

    def deriver(self, backend: Backend, rows: Labels) -> Derive:
        risk_sets = RiskSets(backend, rows)
        if not risk_sets.has_events:
            raise ValueError(
                "No row that is trained on has an event, so there is no risk to learn. The second "
                "column of y must be 1 where the event happened, and 0 where the row is censored."
            )
        return risk_sets.derive


class RiskSets:
    """The rows that have weight, latest first. Those at risk at any time are then the first few."""

    def __init__(self, backend: Backend, labels: Labels) -> None:
        self._backend = backend
        codes, weights = devices.to_host(labels.y), devices.to_host(relative_weights(labels.weight))
        rows = np.arange(len(codes)) if weights is None else np.flatnonzero(weights)
        rows = rows[np.argsort(-codes[rows], kind="stable")]
        is_event = has_event(codes[rows])
        self.has_events = bool(is_event.any())
        negated_times = -(codes[rows] // 2)
        events = np.flatnonzero(is_event)
        # For each event, the last row at risk. For each row, the events until its time.
        last_at_risk = np.searchsorted(negated_times, negated_times[events], "right") - 1
        n_events_met = len(events) - np.searchsorted(negated_times[events], negated_times)
        weights = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
        self._rows, self._weights, self._events = map(backend.upload, (rows, weights, events))
        self._last_at_risk, self._n_events_met = map(backend.upload, (last_at_risk, n_events_met))
        self._observed = backend.upload(is_event.astype(np.float64))
        self._mean_weight = order_free_mean(weights, None)

    def _hazards(self, scores: Array) -> tuple[Array, Array]:
        """Each row's hazard, and for each event the weighted sum of those at risk, in one unit."""
        own = scores.take(self._rows)
        hazards = self._backend.exp(np.maximum(own - own.max(), _LEAST_LOG_HAZARD))
        return hazards, _running_sums(hazards * self._weights).take(self._last_at_risk)

    def derive(self, scores: Array, hessians: Array, neg_gradients: Array) -> None:
        """As for the Poisson loss, with the events that each row is expected to have had.

        Those are its hessian too. The exact one subtracts a term that depends on the other rows of
        the leaf, so this one errs towards shorter steps.
        """
        hazards, at_risk = self._hazards(scores)
        cumulative = np.zeros_like(at_risk, shape=len(at_risk) + 1)  # Breslow's baseline hazard
        cumulative[1:] = _running_sums((self._weights.take(self._events) / at_risk)[::-1])
        expected = hazards * cumulative.take(self._n_events_met)
        hessians[self._rows] = expected
        neg_gradients[self._rows] = self._observed - expected

    def mean_loss(self, scores: Array) -> float:
        """The negative log partial likelihood for each unit of weight, with a mean weight of 1."""
        hazards, at_risk = self._hazards(scores)
        logs = self._backend.log(at_risk / self._mean_weight / hazards.take(self._events))
        terms = logs * self._weights.take(self._events)
        return order_free_mean(terms, None) * len(terms) / (self._mean_weight * len(hazards))


def _running_sums(values: Array) -> Array:
    """``cumsum`` by pairs, in an order that is the same on every device.

    Integer sums would not do, because the hazards of the last rows at risk may be vanishingly small
    beside those of the first.
    """
    sums = values.copy()
    if len(values) > 1:
        sums[1::2] = by_pairs = _running_sums(values[:-1:2] + values[1::2])
        sums[2::2] += by_pairs[: (len(values) - 1) // 2]
    return sums
