"""An estimator as a JSON document and arrays, and back. ``docs/file-format.md`` has the rules."""

import warnings
from collections.abc import Collection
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
    state = {**estimator._state(), "_fitted_model": estimator._model}
    _check(estimator)  # or an attribute changed since the fit would show only at loading
    arrays: list[np.ndarray] = []
    document = _describe(estimator, arrays)
    document["fitted"] = {name: _encode(value, name, arrays) for name, value in state.items()}
    file.write(path, document, arrays)


def _check(estimator: Estimator) -> None:
    estimator._validate_params()
    estimator._check_parameters()
    estimator._check_state()


def _public_class(name: str) -> type[Estimator] | None:
    is_estimator = name in gputree.__all__ and name.endswith(("Classifier", "Regressor"))
    return getattr(gputree, name) if is_estimator else None


def _describe(estimator: Estimator, arrays: list[np.ndarray]) -> dict[str, Any]:
    """A user's subclass is code, so the file holds the public estimator from which it derives."""
    kind: Any = next(k for k in type(estimator).__mro__ if _public_class(k.__name__) is k)
    given = {k: _encode(getattr(estimator, k), k, arrays) for k in kind._get_param_names()}
    subclass = {} if kind is type(estimator) else {"subclass": type(estimator).__name__}
    return {"class": kind.__name__, **subclass, "parameters": given}


def _encode(value: Any, name: str, arrays: list[np.ndarray]) -> Any:
    """Scalars and lists are JSON's own. Anything else is an object whose one key is its kind."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, name, arrays) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT" and value.ndim == 1:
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
    is_flat = getattr(value, "ndim", 1) == 1 and not isinstance(value, bytes)
    if isinstance(value, Collection) and is_flat:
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
    document, listed = file.read(path)
    arrays = dict(enumerate(listed))
    try:
        require("class" in document, "it holds no estimator")
        estimator = _build(document, arrays)
        for name, value in document["fitted"].items():
            require(is_fitted_name(name) and not hasattr(type(estimator), name), f"stray {name!r}")
            setattr(estimator, name, _decode(value, arrays))
        require(isinstance(estimator._model, Model), "no trees")
        _check(estimator)
    except _MALFORMED as error:
        raise ValueError(f"{path} is not a valid gputree model: {error!s:.300}") from error
    if "subclass" in document:
        warnings.warn(
            f"{path} was saved by the subclass {document['subclass']!r:.80}, and opens as a "
            f"{document['class']}, without the subclass's own methods and parameters.",
            stacklevel=2,
        )
    return estimator


def _build(document: Any, arrays: dict[int, np.ndarray]) -> Estimator:
    if (kind := _public_class(document["class"])) is None:
        raise ValueError(f"{document['class']!r:.80} is not one of gputree's estimators")
    given = {name: _decode(value, arrays) for name, value in document["parameters"].items()}
    return kind(**given)


def _decode(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "estimator":
        return _build(content, arrays)
    content = _decode(content, arrays)
    if kind == "array":  # each is used once, so the work of checking is bounded by the file's size
        require(content in arrays, "an array is missing, or is used twice")
        return arrays.pop(content)
    require(isinstance(content, list), f"a {kind!r} that is not a list")
    if kind == "objects":
        return np.fromiter(content, object, len(content))
    if kind == "model":
        return _model(*content)
    if kind == "random_state":
        name, words, position, *rest = content
        require(0 <= position <= len(words) == 624, "an impossible random_state")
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
