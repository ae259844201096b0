"""The fast path for a single row, such as a server gets in a request.

It gives the answers of ``inputs.py``, bit for bit, without a table, a back end or a thread pool.
``python -m bench.serving`` measures both.
"""

from functools import cache
from typing import Any

import numpy as np

from gputree.kernels import devices
from gputree.kernels.backend import Backend
from gputree.kernels.cpu.predict.one_row import row_kernels
from gputree.model.checks import check_outputs
from gputree.model.model import Aggregation, Link, Model
from gputree.prediction import outputs
from gputree.prediction.row_reader import RowReader, is_pandas_frame


def predict_row(model: Model, X: Any, transform: outputs.OutputTransform) -> np.ndarray | None:
    """The result for ``X`` if that is a single usual row, and otherwise None."""
    if not _is_one_row(X) or model.mixes_missing or model.schema.has_offset:
        return None
    if (reader := model.cache.get("row_reader")) is None:
        reader = model.cache["row_reader"] = RowReader(model.schema)
    if (row := reader(X)) is None:
        return None
    check_outputs(model)
    mode = model.predict_mode()
    sums = np.empty((1, len(mode.initial)))
    row_kernels().sum_leaves(row, model.trees, mode, sums)

    if model.aggregation == Aggregation.SUM and model.n_outputs == 1:
        return _boosted(model, sums, transform)
    if model.classes is None and not np.isfinite(sums).all():
        return None  # The general path takes a mean whose sum overflows.
    return transform(model, _cpu(), sums)


def _boosted(model: Model, sums: np.ndarray, transform: outputs.OutputTransform) -> np.ndarray:
    """As ``transform``, with shortcuts where its NumPy calls would take as long as the trees."""
    if transform is outputs.probabilities and len(model.classes) > 1:
        shares = np.empty((1, len(model.classes)))
        row_kernels().softmax(sums, shares)
        return shares
    if transform is outputs.class_indices and len(model.classes) == 2:
        return np.array([int(sums.item() > 0)])
    if transform is outputs.values and model.link == Link.EXP:
        row_kernels().exponentiate(sums)
        return sums[:, 0]
    return transform(model, _cpu(), sums)


def _is_one_row(X: Any) -> bool:
    """A quick first test, so that a model which predicts only tables never builds a reader."""
    if type(X) is np.ndarray or is_pandas_frame(X):
        return X.shape[:1] == (1,)
    return type(X) is dict or (type(X) is list and len(X) == 1)


@cache
def _cpu() -> Backend:
    return devices.cpu(n_jobs=1)
