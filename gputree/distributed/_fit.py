"""Choosing how a cluster trains an estimator."""

import copy
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from distributed import Client
from sklearn.base import clone

from gputree.data.dataset import Dataset
from gputree.data.parts import BinningOptions
from gputree.distributed._binning import bin_collection, scatter_rows, whole_table
from gputree.distributed._cluster import WorkerLostError, connected, workers
from gputree.distributed._sharded import fit_sharded
from gputree.distributed._whole import fit_whole
from gputree.estimators.adaboost import AdaBoostClassifier
from gputree.estimators.base import Estimator
from gputree.estimators.boosted import Boosted
from gputree.estimators.eval_sets import has_callable
from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
from gputree.kernels.interrupts import interruptible
from gputree.model.schema import as_markers

AnyEstimator = TypeVar("AnyEstimator", bound=Estimator)

# Each node costs every worker a histogram, so a tree with more leaves is cheaper on one worker.
_MOST_LEAVES = 1 << 12
_SETTINGS = (
    "device",
    "max_bins",
    "categorical_features",
    "missing_values",
    "negative_weights",
    "n_jobs",
    "random_state",
    "verbose",
)


@interruptible()
def fit(
    estimator: AnyEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    client: Client | None = None,
) -> AnyEstimator:
    """Fit an estimator on a Dask cluster, and return it. The model is that of a fit in memory.

    Forests are shared out by trees, and survive the death of a worker. Boosting and single trees
    of limited size leave the rows where they are, and raise a RuntimeError if a worker dies.

    Parameters
    ----------
    estimator : a gputree estimator
        Its ``device`` and ``n_jobs`` apply to each worker.
    X : Dask array, Dask data frame or Dataset
    y, sample_weight : Dask array or series, or array, of shape (n_rows,)
        Partitioned in any way. Left out with a ``Dataset``, which holds its own.
    client : distributed.Client, optional
        By default the current one; with none, a cluster on loopback starts and stops.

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
    if isinstance(X, Dataset):
        estimator._check_dataset(X, y, sample_weight)
    if has_callable(getattr(estimator, "scoring", None)):
        raise ValueError("A callable scoring needs all of X in one place. Use a scorer's name.")
    with connected(client) as client:
        try:
            fitted = _fit_working_copy(client, estimator, X, y, sample_weight)
        except CancelledError as error:
            raise WorkerLostError(
                "The cluster has lost data that it cannot compute again. Training has stopped, and "
                "the estimator is unchanged. Fit again."
            ) from error
    return estimator._take_over(fitted)


def _fit_working_copy(
    client: Client, estimator: Estimator, X: Any, y: Any, weights: Any
) -> Estimator:
    working_copy = _working_copy(estimator)
    by_rows = _keeps_rows_apart(estimator)
    if isinstance(X, Dataset):
        if by_rows:
            return fit_sharded(client, working_copy, scatter_rows(client, X), X.max_bins)
        table = client.scatter(X, workers=list(workers(client)), broadcast=True, hash=False)
        return fit_whole(client, working_copy, table)
    options = BinningOptions(
        working_copy.max_bins,
        estimator._setting("categorical_features"),
        as_markers(working_copy.missing_values),
        working_copy.negative_weights,
        estimator._max_category_codes,
    )
    partitioned = bin_collection(client, X, y, weights, options)
    if by_rows:
        return fit_sharded(client, working_copy, partitioned, working_copy.max_bins)
    table = whole_table(client, partitioned, options)
    del partitioned  # so that the workers may drop them
    return fit_whole(client, working_copy, table)


def _working_copy(estimator: Estimator) -> Estimator:
    """A copy to fit on bins, which holds every setting itself, and whose seed is drawn."""
    working_copy = copy.copy(estimator)
    continues = getattr(estimator, "warm_start", False)
    for name in _SETTINGS:
        setattr(working_copy, name, estimator._setting(name))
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


def _keeps_rows_apart(estimator: Estimator) -> bool:
    if isinstance(estimator, Boosted):
        return True
    tree = estimator._template if isinstance(estimator, AdaBoostClassifier) else estimator
    if not isinstance(tree, DecisionTreeClassifier | DecisionTreeRegressor) or tree._needs_all_rows:
        return False
    by_depth = 1 << min(int(tree.max_depth or 32), 32)
    return min(by_depth, tree.max_leaf_nodes or by_depth) <= _MOST_LEAVES
