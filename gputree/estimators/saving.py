"""An estimator as a JSON document and arrays, and back. ``docs/file-format.md`` has the rules."""

from typing import Any

import numpy as np

import gputree
from gputree.estimators.base import Estimator, is_fitted_name
from gputree.kernels.layouts import Trees
from gputree.model import file
from gputree.model.checks import check_model, require
from gputree.model.model import Model
from gputree.model.schema import Categories, Schema

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


def save(estimator: Estimator, path: file.StrPath) -> None:
    arrays: list[np.ndarray] = []
    document = _describe(estimator, arrays)
    state = {**estimator._state(), "_fitted_model": estimator._model}
    document["fitted"] = {name: _encode(value, name, arrays) for name, value in state.items()}
    file.write(path, document, arrays)


def _class_named(name: Any) -> type[Estimator]:
    found = getattr(gputree, name) if name in gputree.__all__ else None
    if not (isinstance(found, type) and issubclass(found, Estimator)):
        raise TypeError(f"{name!r} is not one of gputree's own estimators")
    return found


def _describe(estimator: Estimator, arrays: list[np.ndarray]) -> dict[str, Any]:
    name, given = type(estimator).__name__, estimator.get_params(deep=False)
    _class_named(name)
    return {"class": name, "parameters": {k: _encode(v, k, arrays) for k, v in given.items()}}


def _encode(value: Any, name: str, arrays: list[np.ndarray]) -> Any:
    """Scalars and lists are JSON's own. Anything else is an object whose one key is its kind."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, name, arrays) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return {"objects": each(value.tolist())}
        arrays.append(value.astype(value.dtype.newbyteorder("<"), copy=False))
        return {"array": len(arrays) - 1}
    if isinstance(value, Model):
        schema = value.schema
        parts = schema.n_features, schema.names, schema.categories, value.n_classes, value.criterion
        return {"model": each([*parts, *value.trees])}
    if isinstance(value, Estimator):
        return {"estimator": _describe(value, arrays)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": each(value.get_state())}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if np.iterable(value) and not isinstance(value, bytes):
        return each(value)
    raise TypeError(
        f"{name} holds a {type(value).__name__}, and a model file holds only data. Set {name} to "
        "a plain value before saving, or pickle the estimator."
    )


def load(path: file.StrPath) -> Any:
    """Open a model that ``save`` wrote. The file is checked whole, and no code in it is run.

    Examples
    --------
    >>> import gputree, tempfile
    >>> path = tempfile.mkdtemp() + "/tree.gputree"
    >>> gputree.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]).save(path)
    >>> gputree.load(path).predict([[0.9]])
    array(['yes'], dtype='<U3')
    """
    document, arrays = file.read(path)
    try:
        estimator = _build(document, arrays)
        for name, value in document["fitted"].items():
            require(is_fitted_name(name) and not hasattr(type(estimator), name), f"stray {name!r}")
            setattr(estimator, name, _decode(value, arrays))
        require(isinstance(estimator._model, Model), "no trees")
        estimator._validate_params()
        estimator._check_parameters()
        estimator._check_state()
    except _MALFORMED as error:
        raise ValueError(f"{path} is not a valid gputree model: {error}") from error
    return estimator


def _build(document: Any, arrays: list[np.ndarray]) -> Estimator:
    given = {name: _decode(value, arrays) for name, value in document["parameters"].items()}
    return _class_named(document["class"])(**given)


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "estimator":
        return _build(content, arrays)
    content = _decode(content, arrays)
    if kind == "array":
        return arrays[content]
    if kind == "objects":
        return np.array(content, object)
    if kind == "model":
        return _model(*content)
    if kind == "random_state":
        name, words, position, *rest = content
        require(0 <= position <= len(words), "an impossible random_state")
        state = np.random.RandomState()
        state.set_state((name, words, position, *rest))
        return state
    return {"dict": dict, "tuple": tuple}[kind](content)


def _model(
    n: int, names: Any, categories: Any, n_classes: int, criterion: str, *trees: Any
) -> Model:
    known = {j: Categories(*map(tuple, pair)) for j, pair in categories.items()}
    schema = Schema(n, None if names is None else tuple(names), known)
    model = Model(schema, Trees(*trees), n_classes, criterion)
    check_model(model)
    return model
