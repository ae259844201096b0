"""Lazy prediction, a partition at a time."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np

from gputree.data.labels.targets import side_by_side
from gputree.estimators._core.estimator import Estimator
from gputree.estimators._core.tasks import Classifier
from gputree.estimators.quantile_forest import QuantileForestRegressor, check_quantiles


def predict(model: Estimator, X: Any, *, proba: bool = False, quantiles: Any = None) -> Any:
    """Predict each row of a Dask collection, lazily.

    Parameters
    ----------
    model : a fitted gputree estimator
    X : Dask array or Dask data frame
    proba : bool, default=False
        Give each class's probability, in place of the class. For several labels that are 0 or
        1, give each label's probability of 1.
    quantiles : float or list of floats, optional
        Give these quantiles of a ``QuantileForestRegressor``, in place of the mean.

    Returns
    -------
    A Dask array for an array. For a data frame, a series or a frame with the same index.

    Examples
    --------
    >>> import dask.array as da, gputree
    >>> tree = gputree.DecisionTreeClassifier().fit([[0], [3]], ["low", "high"])
    >>> gputree.distributed.predict(tree, da.arange(4, chunks=2)[:, None]).compute()
    array(['low', 'low', 'high', 'high'], dtype='<U4')
    """
    if not dask.is_dask_collection(X) or getattr(X, "ndim", 0) != 2:
        raise TypeError(
            f"X must be a 2D Dask array or a Dask data frame, not this {type(X).__name__}. For a "
            "table in memory, call the model's own predict."
        )
    predictor = _Predictor(model, proba, quantiles)
    shared = dask.delayed(predictor, pure=False, traverse=False)  # one copy for each worker
    if not isinstance(X, da.Array):
        meta = _for_frame(X._meta, predictor)
        return X.map_partitions(_for_frame, shared, meta=meta, enforce_metadata=False)
    rows = X.rechunk({1: -1})
    none = predictor.no_rows
    is_table = none.ndim == 2
    shape = {"chunks": (rows.chunks[0], none.shape[1:])} if is_table else {"drop_axis": 1}
    return rows.map_blocks(_for_array, shared, dtype=none.dtype, meta=none, **shape)


class _Predictor:
    def __init__(self, model: Estimator, proba: bool, quantiles: Any) -> None:
        if not isinstance(model, Estimator):
            raise TypeError(f"model is a {type(model).__name__}. Use one of gputree's.")
        if proba and not isinstance(model, Classifier):
            raise ValueError("proba=True needs a classifier, but this model predicts numbers.")
        if quantiles is not None and not isinstance(model, QuantileForestRegressor):
            raise ValueError(
                f"quantiles needs a QuantileForestRegressor, not a {type(model).__name__}."
            )
        n_outputs = model.n_outputs_  # This raises if the model is not fitted.
        if proba and n_outputs > 1 and not getattr(model, "_is_multilabel", False):
            raise ValueError(
                "proba=True needs a model of one output, or of labels that are 0 or 1. For others, "
                "call its predict_proba on each partition."
            )
        self.model = copy.copy(model)
        self.proba = proba
        self.model.n_jobs = model._setting("n_jobs") or 1  # Dask runs a task on each thread
        self.options = {} if quantiles is None else {"quantiles": check_quantiles(quantiles)}
        self.columns = model.classes_ if proba and n_outputs == 1 else self.options.get("quantiles")
        if self.columns is not None:
            self.no_rows = np.empty((0, *self.columns.shape))
        elif proba or not isinstance(model, Classifier):
            self.no_rows = np.empty((0, n_outputs) if n_outputs > 1 else 0)
        elif model._model.is_multilabel:
            self.no_rows = np.empty((0, n_outputs), np.int64)
        elif n_outputs > 1:
            self.no_rows = side_by_side([classes[:0] for classes in model.classes_])
        else:
            self.no_rows = model.classes_[:0]


def _for_array(block: Any, predictor: _Predictor) -> Any:
    if not block.shape[0]:
        return predictor.no_rows
    method = getattr(predictor.model, "_proba_matrix" if predictor.proba else "predict")
    return method(block, **predictor.options)


def _for_frame(frame: Any, predictor: _Predictor) -> Any:
    values = _for_array(frame, predictor)
    if values.ndim == 2:
        return frame._constructor(values, frame.index, predictor.columns)
    return frame._constructor_sliced(values, frame.index, name="prediction")
