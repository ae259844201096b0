"""Gradient boosting that orders the rows of each query."""

from typing import Any, ClassVar

import numpy as np

from gputree.data.cautions import check_row_order
from gputree.data.dataset import Dataset
from gputree.data.labels.device_y import DeviceY, on_host
from gputree.data.labels.targets import as_floats
from gputree.data.shard import Shard
from gputree.data.training_data import TrainingData
from gputree.estimators._boosting.coupled import CoupledBoosted
from gputree.estimators._core.parameters import integers, one_of, parameter, parameters
from gputree.estimators._core.tasks import scored_labels
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.losses import Loss, find_loss, loss_names
from gputree.metrics._orders import ndcg
from gputree.prediction import outputs


@parameters
class HistGradientBoostingRanker(CoupledBoosted):
    """LambdaMART: gradient-boosted trees that put the most relevant rows of a query first.

    ``fit(X, y, groups=query)`` takes each row's grade of relevance, a whole number from 0 to 31,
    and the name or number of its query. The rows may come in any order. Early stopping holds out
    whole queries. A weight counts for a query, so it must be the same in all its rows, or 0.

    It takes the parameters of ``HistGradientBoostingClassifier`` but for ``class_weight``, and:

    Parameters
    ----------
    loss : "lambdarank"
    truncation_level : int, default=32
        Training compares each of this many first rows of a query with all its other rows. Keep it
        somewhat above the number of positions that matter to you.
    scoring : str, callable, None, or a list or dict of them, default="ndcg@10"
        "ndcg@K" for any K, "ndcg" for whole queries, None for the method ``score``, or a function
        ``scorer(model, X, y, groups)``.

    Examples
    --------
    >>> from gputree import HistGradientBoostingRanker
    >>> X, y = [[0.1], [0.9], [0.5]] * 30, [0, 2, 1] * 30
    >>> query = [row // 3 for row in range(90)]
    >>> model = HistGradientBoostingRanker().fit(X, y, groups=query)
    >>> (-model.predict([[0.5], [0.1], [0.9]])).argsort()
    array([2, 0, 1])
    >>> round(model.score(X, y, groups=query), 6)
    1.0
    """

    loss: str = parameter(one_of(*loss_names("ranking")), default="lambdarank", kw_only=False)
    truncation_level: int = parameter(integers(1), default=32)
    scoring: Any = "ndcg@10"

    _own_metrics = ("ndcg",)
    _needs_groups = True
    __metadata_request__score: ClassVar[dict[str, bool]] = {"groups": True}

    def _loss(self) -> Loss:
        return find_loss(self.loss, "ranking")(self.truncation_level)

    def _encode(self, backend: Backend, y: np.ndarray | DeviceY, name: str, shard: Shard) -> Array:
        with shard.checking():
            grades = as_floats(on_host(y), name)
            self._loss().check_targets(grades, name, shard.communicator)
        return backend.upload(grades)

    def _training_rows(
        self, data: TrainingData, backend: Backend
    ) -> tuple[Array, np.ndarray | None, Array]:
        if data.given.group is None:
            raise ValueError(
                "A ranker needs the query of each row. Pass fit(X, y, groups=query), with a name "
                "or number for each row; numpy.repeat makes those from the sizes of the queries. "
                "scikit-learn's searches pass them on only under "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        grades = data.targets
        with data.checking():
            self._loss().check_targets(grades, "y", data.communicator)
        is_relevant = (grades > 0).astype(np.uint8)
        return data.targets_on(backend), data.weights, backend.upload(is_relevant)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Each row's score, plus any offset. Within a query, a higher score comes first.

        It needs no queries. Scores of different queries cannot be compared.
        """
        return self._predict(X, outputs.values, offset)

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        groups: Any = None,
        k: int | None = 10,
    ) -> float:
        """The mean NDCG@k of the queries in ``groups``, as ``gputree.metrics.ndcg`` defines it."""
        y, sample_weight = scored_labels(X, y, sample_weight)
        check_row_order(X, groups=groups)
        groups = X.groups if groups is None and isinstance(X, Dataset) else groups
        if groups is None:
            raise ValueError(
                "A ranker's score needs the query of each row. Pass groups=. In scikit-learn's "
                "searches, that takes sklearn.set_config(enable_metadata_routing=True)."
            )
        return ndcg(y, self.predict(X, offset), groups, k, sample_weight)
