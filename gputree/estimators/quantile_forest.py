"""The quantile regression forest."""

import hashlib
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from gputree.data.training_data import TrainingData
from gputree.ensemble.bagging import grow_bagged
from gputree.ensemble.context import FitContext
from gputree.ensemble.leaf_targets import collect_targets
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.parameters import parameters
from gputree.estimators.forest import ForestRegressor
from gputree.kernels.backend import Backend
from gputree.kernels.cpu.predict.quantiles import find_quantiles
from gputree.kernels.cpu.runtime.thread_pool import parallel_run, threads_for
from gputree.kernels.devices import thread_count
from gputree.kernels.layouts import Array
from gputree.model.leaf_targets import LeafTargets
from gputree.model.model import Model
from gputree.model.trees import take

_STEPS_PER_LEAF = 30  # for each quantile of a row
_LONG_CALL = 1 << 28  # steps


@parameters
class QuantileForestRegressor(ForestRegressor):
    """A random forest that predicts any quantile of ``y`` after one fit (Meinshausen, 2006).

    Each leaf keeps the targets of the training rows that fall in it. A row's distribution is the
    mean, over the trees, of the weighted distribution in its leaf. The model therefore holds 4
    bytes for each training row and tree, or 8 with weights, and so does its file.

    Without ``quantiles``, ``predict`` gives the forest's mean. ``score``, ``shap_values`` and the
    out-of-bag results are those of that mean. The model cannot be exported.

    The parameters are those of ``RandomForestRegressor``, without ``monotonic_cst``. It takes one
    output, and no negative weights.

    Parameters
    ----------
    min_samples_leaf : int or float, default=2
        Larger leaves give wider and smoother intervals.

    Examples
    --------
    >>> from gputree import QuantileForestRegressor
    >>> X, y = [[0]] * 100 + [[1]] * 100, [*range(1, 101), *range(10, 1001, 10)]
    >>> forest = QuantileForestRegressor(random_state=0).fit(X, y)
    >>> forest.predict([[0], [1]], quantiles=[0.05, 0.5, 0.95])
    array([[  5.,  50.,  95.],
           [ 50., 500., 950.]])
    """

    min_samples_leaf: float = 2
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]  # It would not hold for quantiles.

    _reason_against_exports: ClassVar[str] = (
        "A quantile forest cannot be exported, because no format holds the targets in its leaves. "
        "Deploy the file that save() writes, or export a RandomForestRegressor for the mean."
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _check_outputs(self, data: TrainingData) -> None:
        Estimator._check_outputs(self, data)
        if data.is_signed:
            raise ValueError(
                "A quantile forest cannot keep negative weights, under which quantiles are not "
                "defined. Set negative_weights='drop' or 'absolute'."
            )

    def _train(self, context: FitContext, earlier: Any, grow: Any = grow_bagged) -> None:
        super()._train(context, earlier, grow)
        model = self._model
        added = take(model.trees, 0 if earlier is None else len(earlier._model), len(model))
        targets = collect_targets(context, added, thread_count(self.n_jobs))
        if earlier is not None:
            targets = earlier._leaf_targets.followed_by(targets)
        self._fitted_leaf_targets = tuple(targets)

    @property
    def _leaf_targets(self) -> LeafTargets:
        self._require_fitted()
        return LeafTargets(*self._fitted_leaf_targets)

    def _check_state(self) -> None:
        super()._check_state()
        self._leaf_targets.check(len(self._model.trees.leaf_rows))

    @property
    def fingerprint_(self) -> str:
        """The hex SHA-256 of the trees and of their leaves' targets: equal on every device."""
        digest = hashlib.sha256(self._model.fingerprint.encode())
        for array in self._leaf_targets:
            digest.update(array.data)
        return digest.hexdigest()

    def predict(self, X: Any, quantiles: Any = None) -> Array:
        """The mean of ``y`` for each row, or some of its quantiles.

        A quantile is the least training target at which the row's distribution reaches that share,
        so quantiles never cross, and 0 and 1 give the extremes of the row's leaves.

        Parameters
        ----------
        X : array, sparse matrix, data frame, CUDA array or Dataset
        quantiles : float or list of floats from 0 to 1, optional

        Returns
        -------
        array of shape (n_rows,), or (n_rows, n_quantiles) for a list
        """
        if quantiles is None:
            return super().predict(X)
        wanted = check_quantiles(quantiles)
        targets = tuple(self._leaf_targets)

        def of_leaves(model: Model, backend: Backend, leaves: Array) -> Array:
            out = np.empty((len(leaves), wanted.size))
            steps = _STEPS_PER_LEAF * len(model) * out.size
            arguments = model.trees, targets, backend.read(leaves), wanted.reshape(-1), out
            n_threads = threads_for(steps, thread_count(self.n_jobs))
            parallel_run(n_threads, find_quantiles, *arguments, long=steps > _LONG_CALL)
            return backend.upload(out.reshape(len(out), *wanted.shape))

        return self._predict_input(X).from_leaves(of_leaves)


def check_quantiles(quantiles: Any) -> np.ndarray:
    """One number or a list of them, as float64."""
    given = np.asarray(quantiles)
    is_list = given.dtype.kind in "iuf" and given.ndim <= 1 and given.size > 0
    if not (is_list and ((given >= 0) & (given <= 1)).all()):
        raise ValueError(
            f"quantiles={quantiles!r:.80} is not a number from 0 to 1, or a list of them. For a "
            "90% interval, pass quantiles=[0.05, 0.95]."
        )
    return given.astype(np.float64)
