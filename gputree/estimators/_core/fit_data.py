"""From the arguments of ``fit`` to the binned data that it trains on."""

import copy
import math
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.data.binned_table import check_same_zeros
from gputree.data.dataset import Dataset
from gputree.data.labels.record import Labels
from gputree.data.tables.kinds import open_table
from gputree.data.times import check_same_times
from gputree.data.training_data import BinningOptions, TrainingData, bin_data
from gputree.kernels import costs, devices
from gputree.kernels.backend import Backend
from gputree.model.recoding import recoded
from gputree.model.schema import Schema, as_markers
from gputree.prediction.inputs import open_columns

Estimator = Any  # the class in ``estimator.py``, which imports this module
_NOT_CONTINUED = (
    "warm_start needs the columns, missing_values and classes of the earlier fit. Pass the same, "
    "or set warm_start=False."
)


def bin_for_fit(
    estimator: Estimator,
    X: Any,
    given: Labels,
    earlier: Estimator,
    device: str,
    scope: ExitStack | None = None,
) -> tuple[Backend, TrainingData]:
    """Choose a back end, and bin the table there. ``earlier`` is the fit of a warm start.

    Until ``scope`` ends, another process may compile kernels for the fit.
    """
    n_jobs = estimator._setting("n_jobs")
    options = binning_options(estimator)
    schema = None if earlier is None else earlier._model.schema
    if isinstance(X, Dataset):
        data = dataset_for_fit(estimator, X, given)
        steps = estimator._steps_for_a_gpu(*X.shape, data.n_outputs)
        work = costs.Work(steps, math.prod(X.shape), data.is_sparse)  # A bin is about a byte.
        return devices.for_training(device, n_jobs, work, data.gpu), binned_for(schema, data)
    if schema is None:
        table = open_table(X, None, options.markers, n_jobs)
    else:
        table = open_columns(schema, X, type(estimator).__name__, n_jobs)
    n_outputs = math.prod(getattr(given.y, "shape", ())[1:])
    steps = estimator._steps_for_a_gpu(table.n_rows, table.n_columns, n_outputs)
    backend = devices.for_training(device, n_jobs, costs.training(table, steps), table.gpu)
    if scope and not table.is_sparse:
        scope.enter_context(compiling_ahead(estimator, backend, given))
    return backend, bin_data(table, given, backend, options, n_jobs, schema)


def compiling_ahead(
    estimator: Estimator, backend: Backend, given: Labels
) -> AbstractContextManager[None]:
    """Surround a fit on a dense table. If it is the first on the CPU, several cores compile it."""
    n_outputs = math.prod(getattr(given.y, "shape", ())[1:])
    main_kernel = estimator._main_kernel(n_outputs, is_weighted=given.weight is not None)
    is_rehearsed = main_kernel is not None and estimator._setting("max_bins") <= 255
    return devices.compiling_ahead(backend, *([main_kernel, "finish"] if is_rehearsed else []))


def binning_options(estimator: Estimator) -> BinningOptions:
    return BinningOptions(
        max_bins=estimator._setting("max_bins"),
        categorical_features=estimator._setting("categorical_features"),
        markers=as_markers(estimator._setting("missing_values")),
        negative_weights=estimator._setting("negative_weights"),
    )


def dataset_for_fit(estimator: Estimator, dataset: Dataset, given: Labels) -> TrainingData:
    if estimator._owner("max_bins").max_bins not in (None, dataset.max_bins):
        raise ValueError(
            f"max_bins={estimator._setting('max_bins')}, but the Dataset was binned with "
            f"max_bins={dataset.max_bins}. Set it on the Dataset, and leave it out here."
        )
    if estimator._owner("categorical_features")._is_set("categorical_features"):
        raise ValueError("A Dataset is already binned. Set categorical_features on it instead.")
    is_signed = given.weight is None and dataset._binned.is_signed
    if is_signed and estimator._setting("negative_weights") != "keep":
        raise ValueError(
            "The Dataset holds negative weights. Set negative_weights='keep' on the estimator, "
            "or 'drop' or 'absolute' on the Dataset."
        )
    markers = dataset._binned.schema.missing_values
    if as_markers(estimator._setting("missing_values")) not in ((), markers):
        raise ValueError(
            f"missing_values={estimator._setting('missing_values')!r}, but the Dataset was binned "
            f"with missing_values={list(markers) or None}. Set it on the Dataset."
        )
    return dataset._training_data(given, estimator._setting("negative_weights"))


def binned_for(earlier: Schema | None, data: TrainingData) -> TrainingData:
    """A table that came binned, as a fit reads it. ``earlier`` is the schema of a warm start."""
    if earlier is None:
        return data
    if replace(data.schema, categories={}) != replace(earlier, categories={}):
        raise ValueError(_NOT_CONTINUED)
    check_same_times(data.schema, earlier)
    check_same_zeros(data, earlier)
    return data.continuing(earlier)


def continued(estimator: Estimator, data: TrainingData) -> Estimator:
    """A copy of the estimator that a warm start adds to, under the categories of ``data``."""
    model = estimator._model
    if estimator._n_outputs(data) != model.n_outputs:
        raise ValueError(
            f"y has {data.n_outputs} column(s), but warm_start needs the {model.n_outputs} of "
            "the earlier fit. Pass the same, or set warm_start=False."
        )
    same_classes = model.classes is None or (
        all(map(np.array_equal, model.classes, estimator._classes(data)))
        if model.n_outputs > 1
        else np.array_equal(model.classes, estimator._classes(data))
    )
    markers = as_markers(estimator._setting("missing_values"))
    same_markers = markers in ((), model.schema.missing_values)
    if not same_classes or not same_markers:
        raise ValueError(_NOT_CONTINUED)
    earlier = copy.copy(estimator)
    earlier._fitted_model = recoded(model, data.schema)
    return earlier
