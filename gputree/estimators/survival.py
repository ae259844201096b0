"""Gradient boosting for the time until an event, where some times are censored."""

from typing import Any

import numpy as np

from gputree.data.labels.device_y import DeviceY, on_host
from gputree.data.labels.record import Labels
from gputree.data.shard import Shard
from gputree.data.training_data import TrainingData
from gputree.ensemble.metrics import Metric, undefined
from gputree.estimators._boosting.coupled import CoupledBoosted
from gputree.estimators._core.parameters import one_of, parameter, parameters
from gputree.estimators._core.tasks import scored_labels
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.losses import Loss, find_loss, loss_names
from gputree.losses._survival import has_event, survival_codes
from gputree.losses.cox import RiskSets
from gputree.metrics._orders import concordance
from gputree.prediction import outputs


@parameters
class HistGradientBoostingSurvival(CoupledBoosted):
    """Cox's proportional hazards, with gradient-boosted trees for the logarithm of the risk.

    ``y`` has two columns: the time, and then 1 if the event happened at that time, or 0 if the row
    was only followed until then. Tied times follow Breslow's rule, under which a weight of 2 is the
    same as two rows.

    It takes the parameters of ``HistGradientBoostingClassifier`` but for ``class_weight``, and:

    Parameters
    ----------
    loss : "cox"
    scoring : str, callable, None, or a list or dict of them, default="loss"
        "loss" is the partial likelihood of a set's own rows, and "concordance" is ``score``.

    Examples
    --------
    >>> from gputree import HistGradientBoostingSurvival
    >>> X = [[age] for age in range(30, 90)]
    >>> y = [[100 - age, age % 3 > 0] for age in range(30, 90)]
    >>> young, old = HistGradientBoostingSurvival().fit(X, y).predict([[35], [85]])
    >>> bool(old > young)
    True
    """

    loss: str = parameter(one_of(*loss_names("survival")), default="cox", kw_only=False)

    _own_metrics = ("loss", "concordance")

    def _as_trained(self, data: TrainingData) -> TrainingData:
        survival_codes(data.all_y, "y")
        return data.as_one_target()

    def _loss(self) -> Loss:
        return find_loss(self.loss, "survival")()

    def _loss_metric(self, backend: Backend, labels: Labels) -> Metric:
        risk_sets = RiskSets(backend, labels)
        if not risk_sets.has_events:
            return undefined(labels, "has no event", "partial likelihood", "an event")
        return lambda raw_scores: -risk_sets.mean_loss(raw_scores.reshape(-1))

    def _encode(self, backend: Backend, y: np.ndarray | DeviceY, name: str, shard: Shard) -> Array:
        return backend.upload(survival_codes(on_host(y), name))

    def _training_rows(
        self, data: TrainingData, backend: Backend
    ) -> tuple[Array, np.ndarray | None, Array]:
        codes = survival_codes(data.all_y, "y")
        codes = codes if data.kept is None else codes[data.kept]
        strata = has_event(codes).astype(np.uint8)
        return backend.upload(codes), data.weights, backend.upload(strata)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Each row's risk: its hazard, as a multiple of one that all rows share.

        A higher risk means an earlier event. Only the ratios of risks have a meaning. ``offset`` is
        added to their logarithms.
        """
        return self._predict(X, outputs.values, offset)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> float:
        """Harrell's concordance, as ``gputree.metrics.concordance`` defines it."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        return concordance(y, self.predict(X, offset), sample_weight)
