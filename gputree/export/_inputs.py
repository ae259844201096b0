"""The input of an exported model: float64 columns, with categories as codes."""

from typing import Any

import numpy as np

from gputree.kernels import devices
from gputree.model.model import Model, model_of
from gputree.prediction.inputs import open_input


def encode(estimator: Any, X: Any) -> np.ndarray:
    """A table as the estimator's exports take it.

    Returns
    -------
    ndarray of float64, of shape (n_rows, n_features)
        Columns in the order of training, and categories as codes. NaN stands for a missing value,
        for any of ``missing_values``, and for a category that training never saw or whose column
        no split uses.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1, "blue"], [1, "red"]], [0, 1])
    >>> encode(tree, [[5, "red"], [6, "green"]])
    array([[ 5.,  1.],
           [ 6., nan]])
    """
    schema = model_of(estimator).schema
    table = open_input(schema, X, type(estimator).__name__)
    block = table.block(slice(None), range(schema.n_features), schema.categories)
    return np.array(devices.to_host(block), np.float64, order="C")


def labels_by_output(model: Model) -> list[list[Any]]:
    """The class labels of each column of ``y``; an empty list where an output is one number."""
    if model.classes is None or model.is_multilabel:
        return []
    by_output = model.classes if model.n_outputs > 1 else [model.classes]
    return [labels.tolist() for labels in by_output]


def metadata(model: Model) -> dict[str, Any]:
    """What a program without gputree needs, to do as ``encode`` does and to name the outputs."""
    schema = model.schema
    categories = {
        schema.name(j): [[value, code] for value, code in zip(*known, strict=True) if code >= 0]
        for j, known in schema.categories.items()
    }
    labels = labels_by_output(model)
    return {
        "features": schema.all_names(),
        "categories": categories,
        **({"missing_values": list(schema.missing_values)} if schema.missing_values else {}),
        "classes": labels[0] if len(labels) == 1 else labels or None,
        "fingerprint": model.fingerprint,
    }
