"""Choosing how a cluster trains an estimator."""

import copy
import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import dask
from distributed import Client
from sklearn.base import clone

from gputree.data.dataset import Dataset
from gputree.data.labels.record import Labels
from gputree.data.training_data import BinningOptions
from gputree.distributed._binning import bin_collection, scatter_rows, whole_table
from gputree.distributed._cards import warn_of_shared_cards
from gputree.distributed._cluster import MAX_ATTEMPTS, WorkerLostError, connected, workers
from gputree.distributed._sharded import ShardedFit
from gputree.distributed._whole import fit_whole
from gputree.ensemble.callbacks import checked_callbacks
from gputree.estimators._boosting.booster import Boosted
from gputree.estimators._boosting.eval_sets import has_callable
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.fit_data import binning_options, dataset_for_fit
from gputree.estimators.adaboost import AdaBoostClassifier
from gputree.estimators.auto import AutoBoostingClassifier, AutoBoostingRegressor
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.kernels.numba.interrupts import interruptible

AnyEstimator = TypeVar("AnyEstimator", bound=Estimator)

# Each node costs every worker a histogram, so a tree with more leaves is cheaper on one worker.
_MOST_LEAVES = 1 << 12
# On a smaller table, the many rounds of an automatic booster would mostly wait for the network.
_AUTO_SHARDED_CELLS = 10_000_000
_SETTINGS = (
    "device",
    "max_bins",
    "categorical_features",
    "missing_values",
    "negative_weights",
    "n_jobs",
    "random_state",
)


@interruptible()
def fit(
    estimator: AnyEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    client: Client | None = None,
    **fit_params: Any,
) -> AnyEstimator:
    """Fit an estimator on a Dask cluster, and return it. The model is that of a fit in memory.

    Forests are shared out by trees. Boosting and single trees of limited size leave the rows where
    they are. If a worker dies, training goes on from the last finished round or batch of trees.

    Parameters
    ----------
    estimator : a gputree estimator
        Its ``device`` and ``n_jobs`` apply to each worker.
    X : Dask array, Dask data frame or Dataset
    y, sample_weight : Dask collection or array
        As for the estimator's ``fit``, and partitioned in any way. A ``Dataset`` holds its own, for
        any that is left out.
    client : distributed.Client, optional
        By default the current one; with none, a cluster on loopback starts and stops.

    **fit_params
        Further arguments of the estimator's ``fit``, such as ``groups``, ``offset`` and
        ``eval_set``. Dask collections among them are computed, and every worker gets them whole.
        Callbacks are called once for each round, in this process.

    Raises
    ------
    RuntimeError
        If a dead worker held data that Dask cannot compute again. The estimator is then unchanged.

    Examples
    --------
    >>> import dask.array as da, gputree
    >>> X = da.arange(100, chunks=30)[:, None]
    >>> forest = gputree.distributed.fit(gputree.RandomForestClassifier(), X, X[:, 0] > 49)
    >>> forest.predict([[3], [80]])
    array([False,  True])
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator is a {type(estimator).__name__}. Use one of gputree's.")
    estimator._validate_params()
    estimator._check_parameters()
    _check_fit_params(estimator, fit_params)
    working_copy = _working_copy(estimator)
    callbacks = _take_callbacks(working_copy, fit_params)
    with connected(client) as client:
        try:
            warn_of_shared_cards(client, working_copy.device)
            fit_params = _in_memory(client, fit_params)
            training = _Training(client, working_copy, fit_params, callbacks)
            given = Labels(y, sample_weight)
            if isinstance(X, Dataset):
                data = dataset_for_fit(estimator, X, given.map(partial(_in_memory, client)))
                fitted = training.on_dataset(Dataset._wrap(data, X.max_bins))
            else:
                fitted = training.on_collection(X, given, binning_options(estimator))
        except CancelledError as error:
            raise WorkerLostError(
                "A worker was lost with data that the cluster cannot compute again, such as "
                "scattered rows. Training has stopped, and the estimator is unchanged. Load the "
                "table from files, or replicate it, and fit again."
            ) from error
    estimator._take_over(fitted)._show_path()
    return estimator


def _check_fit_params(estimator: Estimator, fit_params: dict[str, Any]) -> None:
    if unknown := fit_params.keys() - inspect.signature(estimator.fit).parameters.keys():
        raise TypeError(
            f"{type(estimator).__name__}.fit has no argument {min(unknown)!r}. Leave it out."
        )


def _take_callbacks(working_copy: Any, fit_params: dict[str, Any]) -> list[Callable[..., object]]:
    """Remove the user's callbacks from all that goes to the workers, and return them."""
    if not isinstance(working_copy, Boosted):
        return []
    own = checked_callbacks(working_copy.callbacks)
    working_copy.callbacks = None
    return own + checked_callbacks(fit_params.pop("callbacks", None))


def _in_memory(client: Client, value: Any) -> Any:
    """Compute the Dask collections in some arguments.

    One at a time, because ``dask.compute`` may change the order of a mix of frames and arrays.
    """
    if isinstance(value, Mapping):
        return {name: _in_memory(client, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_in_memory(client, item) for item in value]
    return client.compute(value, sync=True) if dask.is_dask_collection(value) else value


@dataclass
class _Training:
    """A working copy that is ready to fit, with the rows apart or on the whole table."""

    client: Client
    working_copy: Estimator
    fit_params: dict[str, Any]
    callbacks: list[Callable[..., object]]

    def _sharded(self, labels: Labels, n_features: int) -> ShardedFit | None:
        if not _keeps_rows_apart(self.working_copy, labels.y.ndim):
            return None
        alone = _boosts_on_one_worker(self.working_copy, len(labels) * n_features)
        return ShardedFit(self.client, self.working_copy, self.fit_params, self.callbacks, alone)

    def on_collection(self, X: Any, given: Labels, options: BinningOptions) -> Estimator:
        partitioned = bin_collection(self.client, X, given, options)
        if sharded := self._sharded(partitioned.plan.labels, partitioned.plan.schema.n_features):
            return sharded.run(lambda: partitioned, options.max_bins)
        table = whole_table(self.client, partitioned, options)
        partitioned.columns.clear()  # so that the workers may drop them
        return fit_whole(self.client, self.working_copy, table, self.fit_params)

    def on_dataset(self, dataset: Dataset) -> Estimator:
        """The client has the bins, so it sends them again if the cluster loses them."""
        client = self.client
        if sharded := self._sharded(dataset._binned.given, dataset.shape[1]):
            return sharded.run(partial(scatter_rows, client, dataset), dataset.max_bins)

        def attempt() -> Estimator:
            table = client.scatter(dataset, list(workers(client)), broadcast=True, hash=False)
            return fit_whole(client, self.working_copy, table, self.fit_params)

        for _ in range(MAX_ATTEMPTS - 1):
            with suppress(CancelledError):
                return attempt()
        return attempt()


def _working_copy(estimator: Estimator) -> Estimator:
    """A copy to fit on bins, which holds every setting itself, and whose seed is drawn."""
    working_copy = copy.copy(estimator)
    continues = getattr(estimator, "warm_start", False)
    for name in _SETTINGS:
        setattr(working_copy, name, getattr(estimator._owner(name), name))
    working_copy.categorical_features = Estimator.categorical_features
    working_copy.random_state = estimator._seed(
        estimator if continues and working_copy._is_fitted else None
    )
    if getattr(working_copy, "estimator", None) is not None:
        defaults = {name: getattr(Estimator, name) for name in _SETTINGS}
        working_copy.estimator = clone(working_copy.estimator).set_params(**defaults)
    if not continues:
        working_copy._forget()
    return working_copy


def _keeps_rows_apart(estimator: Estimator, y_ndim: int) -> bool:
    if isinstance(estimator, Boosted):
        return True
    if y_ndim > 1:
        return False
    tree = estimator._template if isinstance(estimator, AdaBoostClassifier) else estimator
    if not isinstance(tree, DecisionTreeClassifier | DecisionTreeRegressor) or tree._needs_all_rows:
        return False
    by_depth = 1 << min(int(tree.max_depth or 32), 32)
    return min(by_depth, tree.max_leaf_nodes or by_depth) <= _MOST_LEAVES


def _boosts_on_one_worker(estimator: Estimator, n_cells: int) -> bool:
    """A scorer of the user's own is given X, so it needs all the rows.

    Under ``max_time``, an automatic booster or one with ``cv`` chooses among its fits by the clock,
    which no replay could repeat.
    """
    is_automatic = isinstance(estimator, AutoBoostingClassifier | AutoBoostingRegressor)
    if is_automatic and (estimator.max_time or n_cells < _AUTO_SHARDED_CELLS):
        return True
    if estimator.max_time and getattr(estimator, "cv", None) is not None:
        return True
    return has_callable(getattr(estimator, "scoring", None))
