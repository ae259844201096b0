"""Choosing how a cluster trains an estimator."""

import copy
import inspect
import logging
import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

import dask
from distributed import Client, Future
from sklearn.base import clone

from gputree.data.dataset import Dataset
from gputree.data.labels.record import ARGUMENTS, Labels
from gputree.data.training_data import BinningOptions
from gputree.distributed._binning import bin_partitions, scatter_rows, whole_table
from gputree.distributed._cards import warn_of_shared_cards
from gputree.distributed._cluster import (
    MAX_ATTEMPTS,
    WorkerLostError,
    connected,
    released_on_error,
    workers,
)
from gputree.distributed._partitions import partition
from gputree.distributed._sharded import ShardedFit
from gputree.distributed._shares import ValidationSet, in_memory
from gputree.distributed._whole import fit_whole
from gputree.ensemble.callbacks import checked_callbacks
from gputree.estimators._boosting.booster import Boosted
from gputree.estimators._boosting.eval_sets import collects_rows, has_callable, scores_queries
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.fit_data import binning_options, dataset_for_fit
from gputree.estimators.adaboost import AdaBoostClassifier
from gputree.estimators.auto import AutoBoostingClassifier, AutoBoostingRegressor
from gputree.estimators.survival import HistGradientBoostingSurvival
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.kernels.numba.interrupts import interruptible

AnyEstimator = TypeVar("AnyEstimator", bound=Estimator)

# Each node costs every worker a histogram, so a tree with more leaves is cheaper on one worker.
_MOST_LEAVES = 1 << 12
# On a smaller table, the many rounds of an automatic booster would mostly wait for the network.
_AUTO_SHARDED_CELLS = 10_000_000
_log = logging.getLogger("gputree.distributed")
_VALIDATION_FIELDS = ("y", "weight", "offset", "group")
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
        ``eval_set``. They may be Dask collections too, and then stay in their partitions.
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
    fit_params = {name: value for name, value in fit_params.items() if value is not None}
    given = Labels(y, sample_weight, **_take_labels(fit_params, "offset", "group", "time"))
    with connected(client) as client:
        try:
            warn_of_shared_cards(client, working_copy.device)
            training = _Training(client, working_copy, fit_params, callbacks)
            if isinstance(X, Dataset):
                data = dataset_for_fit(estimator, X, given.map(partial(in_memory, client)))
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


def _take_labels(fit_params: dict[str, Any], *fields: str) -> dict[str, Any]:
    return {field: fit_params.pop(ARGUMENTS[field], None) for field in fields}


@dataclass
class _Training:
    """A working copy that is ready to fit, with the rows apart or on the whole table."""

    client: Client
    working_copy: Estimator
    fit_params: dict[str, Any]
    callbacks: list[Callable[..., object]]

    @property
    def _keeps_queries(self) -> bool:
        return isinstance(self.working_copy, Boosted) and scores_queries(self.working_copy)

    def _sharded(self, n_cells: int, n_outputs: int) -> ShardedFit | None:
        estimator = self.working_copy
        if not isinstance(estimator, Boosted):
            is_apart = n_outputs == 1 and not self.fit_params and _has_few_leaves(estimator)
            return ShardedFit(self.client, estimator, {}, [], False) if is_apart else None
        given = self.fit_params.get
        single = Labels(*(given(f"{ARGUMENTS[name]}_val") for name in _VALIDATION_FIELDS))
        sets = estimator._validation_sets(given("eval_set"), given("X_val"), single)
        validation = {
            name: ValidationSet(self.client, name, rows, self._keeps_queries)
            for name, rows in sets.items()
        }
        alone = _boosts_on_one_worker(estimator, n_cells, len(workers(self.client)))
        return ShardedFit(self.client, estimator, validation, self.callbacks, alone)

    def _whole(self, table: Future) -> Estimator:
        fit_params = {name: in_memory(self.client, own) for name, own in self.fit_params.items()}
        return fit_whole(self.client, self.working_copy, table, fit_params)

    def on_collection(self, X: Any, given: Labels, options: BinningOptions) -> Estimator:
        if not dask.is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
            raise TypeError(
                f"X must be a 2D Dask array, a Dask data frame or a Dataset, not this "
                f"{type(X).__name__}. For a table in memory, call the estimator's own fit."
            )
        if given.y is None:
            raise ValueError("y is None. Pass a target for each row of X.")
        client = self.client
        binned = bin_partitions(client, partition(client, X, given, self._keeps_queries), options)
        n_cells = int(binned.partitions.bounds[-1]) * binned.plan.schema.n_features
        with released_on_error() as futures:
            futures += binned.partitions.X + binned.partitions.labels
            if sharded := self._sharded(n_cells, binned.n_outputs):
                return sharded.run(lambda: binned, options.max_bins)
        with released_on_error() as futures:
            futures += [table := whole_table(client, binned, options), *binned.partitions.labels]
            binned.partitions.X.clear()  # so that the workers may drop them
            return self._whole(table)

    def on_dataset(self, dataset: Dataset) -> Estimator:
        """The client has the bins, so it sends them again if the cluster loses them."""
        client = self.client
        if sharded := self._sharded(math.prod(dataset.shape), dataset._binned.n_outputs):
            send = partial(scatter_rows, client, dataset, self._keeps_queries)
            return sharded.run(send, dataset.max_bins)

        def attempt() -> Estimator:
            table = client.scatter(dataset, list(workers(client)), broadcast=True, hash=False)
            return self._whole(table)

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


def _has_few_leaves(estimator: Estimator) -> bool:
    """Whether it is a tree, or AdaBoost on one, that is cheaper to grow with the rows apart."""
    tree = estimator._template if isinstance(estimator, AdaBoostClassifier) else estimator
    if not isinstance(tree, DecisionTreeClassifier | DecisionTreeRegressor) or tree._needs_all_rows:
        return False
    by_depth = 1 << min(int(tree.max_depth or 32), 32)
    return min(by_depth, tree.max_leaf_nodes or by_depth) <= _MOST_LEAVES


def _boosts_on_one_worker(booster: Boosted, n_cells: int, n_workers: int) -> bool:
    """Under ``max_time``, an automatic booster or one with ``cv`` chooses among its fits by the
    clock, which no replay could repeat."""
    is_automatic = isinstance(booster, AutoBoostingClassifier | AutoBoostingRegressor)
    if is_automatic and n_cells < _AUTO_SHARDED_CELLS:
        return True
    reasons = {
        "Cox's risk sets span all the rows": isinstance(booster, HistGradientBoostingSurvival),
        "a callable scoring is given X": has_callable(booster.scoring),
        "cv lists rows, and is not a number of folds": not isinstance(booster.cv, Integral | None),
        "max_time chooses among several fits": booster.max_time
        and (is_automatic or booster.cv is not None),
    }
    reason = next(filter(reasons.get, reasons), None)
    if n_workers > 1 and reason:
        _log.warning("One worker trains on the whole table, because %s.", reason)
    elif n_workers > 1 and collects_rows(booster.scoring):
        _log.warning("One worker collects all scored rows, because scoring is not built in.")
    return reason is not None
