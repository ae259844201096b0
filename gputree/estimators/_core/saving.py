"""Saving an estimator, and loading it. ``model/format.py`` has the file's keys."""

from typing import Any

from sklearn.base import BaseEstimator

import gputree
from gputree.data.cautions import warn
from gputree.estimators._core.parameters import is_fitted_name
from gputree.model import file, format, migrations
from gputree.model.checks import check_model, check_outputs, require
from gputree.model.format import EstimatorSpec, SavedEstimator
from gputree.model.model import Model


def save(estimator: Any, path: file.StrPath) -> None:
    model = estimator._model.without_unused_values()  # One of an earlier release has them.
    check_outputs(model)
    _check(estimator)  # An attribute that was changed after the fit must not fail only at loading.
    # The model holds the first two. The last has a prediction for each training row.
    left_out = ("_fitted_model", "classes_", "_fitted_folds")
    attributes = {name: value for name, value in estimator._state().items() if name not in left_out}
    format.write(path, SavedEstimator(_describe(estimator), model, attributes))


def _check(estimator: Any) -> None:
    estimator._validate_params()
    estimator._check_parameters()
    check_model(estimator._model)
    estimator._check_state()


def _public_class(name: str) -> Any:
    found = getattr(gputree, name) if name in gputree.__all__ else None
    return found if isinstance(found, type) and issubclass(found, BaseEstimator) else None


def _describe(estimator: Any) -> EstimatorSpec:
    """A user's subclass is code, so the file holds the public estimator from which it derives."""
    kind: Any = next(k for k in type(estimator).__mro__ if _public_class(k.__name__) is k)
    parameters = {name: getattr(estimator, name) for name in kind._get_param_names()}
    parameters |= estimator._saved_parameters()
    if isinstance(parameters.get("estimator"), BaseEstimator):
        parameters["estimator"] = _describe(parameters["estimator"])
    subclass = None if kind is type(estimator) else type(estimator).__name__
    return EstimatorSpec(kind.__name__, parameters, subclass)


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
    document, arrays, version = file.read(path)
    try:
        require("class" in document, "it holds no estimator")
        saved = migrations.parse_model_file(document, arrays, version)
        estimator = restore(saved)
    except format.MALFORMED as error:
        raise ValueError(f"{path} is not a valid gputree model: {error!s:.300}") from error
    if saved.spec.subclass is not None:
        warn(
            f"{path} was saved by the subclass {saved.spec.subclass!r:.80}, and opens as a "
            f"{saved.spec.name}, without the subclass's own methods and parameters."
        )
    return estimator


def restore(saved: SavedEstimator) -> Any:
    """The fitted estimator, once all its parts are checked."""
    estimator = _build(saved.spec)
    for name in saved.attributes:
        is_allowed = is_fitted_name(name) and not hasattr(type(estimator), name)
        require(is_allowed, f"an unexpected attribute {name!r}")
    require(isinstance(saved.model, Model), "no trees")
    state = {**saved.attributes, "_fitted_model": saved.model}
    if saved.model.classes is not None:
        state["classes_"] = saved.model.classes
    vars(estimator).update(state)
    _check(estimator)
    model = estimator._model
    agrees = (model.aggregation, model.link) == (saved.model.aggregation, saved.model.link)
    agrees &= model.fingerprint == saved.model.fingerprint if len(model.tree_weights) else True
    require(agrees or not saved.is_complete, "the model and its estimator disagree")
    estimator._fitted_model = model
    return estimator


def _build(spec: EstimatorSpec) -> Any:
    if (kind := _public_class(spec.name)) is None:
        raise ValueError(f"{spec.name!r:.80} is not one of gputree's estimators")
    parameters = dict(spec.parameters)
    if isinstance(parameters.get("estimator"), EstimatorSpec):
        parameters["estimator"] = _build(parameters["estimator"])
    return kind(**parameters)
