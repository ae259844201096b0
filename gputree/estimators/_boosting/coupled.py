"""What the boosters share whose loss couples rows: ranking and survival."""

from collections.abc import Iterator
from typing import Any, ClassVar

from sklearn.utils import Tags

from gputree.data.labels.record import Labels
from gputree.data.labels.weights import needs_positive_weights
from gputree.estimators._boosting.booster import Boosted
from gputree.estimators._boosting.eval_sets import named_metrics
from gputree.kernels.backend import Backend
from gputree.kernels.layouts import Array
from gputree.losses import Loss
from gputree.losses._weights import has_negative
from gputree.model.model import Link
from gputree.prediction import outputs


class CoupledBoosted(Boosted):
    _own_metrics: ClassVar[tuple[str, ...]]  # A name in ``scoring`` must begin with one of these.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in named_metrics(self.scoring).values():
            if isinstance(name, str) and not name.startswith(self._own_metrics):
                raise ValueError(
                    f"scoring={name!r} cannot judge a {type(self).__name__}. Use "
                    f"{' or '.join(map(repr, self._own_metrics))}, or a function."
                )

    def _checked_loss(self, backend: Backend, rows: Labels) -> Loss:
        if has_negative(rows):
            raise needs_positive_weights(type(self).__name__)
        return self._loss()

    def _link(self) -> Link:
        return self._loss().link

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """``predict`` after each round."""
        return self._with_offset(X, offset).staged(outputs.values)
