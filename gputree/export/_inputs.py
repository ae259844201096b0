"""The input of an exported model: float64 columns, with categories as codes."""

from typing import Any

import numpy as np

from gputree.model.model import model_of


def encode(estimator: Any, X: Any) -> np.ndarray:
    """A table as the estimator's exports take it.

    Returns
    -------
    ndarray of float64, of shape (n_rows, n_features)
        Columns in the order of training, and categories as codes. NaN stands for a missing value
        and for a category that training never saw.

    Examples
    --------
    >>> from gputree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1, "blue"], [2, "red"]], [0, 1])
    >>> encode(tree, [[5, "red"], [6, "green"]])
    array([[ 5.,  1.],
           [ 6., nan]])
    """
    from gputree.kernels import devices

    schema, table = model_of(estimator).schema, estimator._open(X)
    block = table.block(slice(None), range(schema.n_features), schema.categories)
    return np.array(devices.to_host(block), np.float64, order="C")


def metadata(estimator: Any) -> dict[str, Any]:
    """What a program without gputree needs, to do as ``encode`` does and to name the outputs."""
    schema = model_of(estimator).schema
    categories = {
        schema.name(j): [[value, code] for value, code in zip(*known, strict=True) if code >= 0]
        for j, known in schema.categories.items()
    }
    return {
        "features": [schema.name(j) for j in range(schema.n_features)],
        "categories": categories,
        "classes": estimator.classes_.tolist() if hasattr(estimator, "classes_") else None,
        "fingerprint": estimator.fingerprint_,
    }
