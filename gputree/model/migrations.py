"""Bringing the model files, dataset files and pickles of earlier releases up to date.

Other modules read only the current version, and ``tests/compatibility`` has files of the others.
All versions have the same container and tree arrays.

Version 2, of release 0.2, lacks the keys that ``_parse_version_2`` adds, and ``path``. Some values
of its parameters meant "not set", as ``_unset_defaults`` lists.

Version 1, of release 0.1, has those differences too. In place of ``model``, ``training`` and
``user_attributes``, its document has ``fitted``: the estimator's attributes by their names in
Python. The classes and the trees' weights are among those, and the aggregation and the link follow
from the estimator. It lacks ``with_missing``, so a printed tree says "or missing" for every column.
Its dataset files lack the markers, ``ordered``, ``blank`` and the rows of weight 0.

A pickle also names classes by their modules. So a class that a user can reach keeps its module, or
leaves an alias there, as ``Binned`` and ``Bins`` do. A new field of such a class comes last, and
has a default.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from gputree.kernels.layouts import Trees
from gputree.model import format
from gputree.model.format import EstimatorSpec, SavedEstimator
from gputree.model.model import EMPTY, Model
from gputree.model.schema import Markers, Schema, as_markers

_NO_MEANINGS: dict[str, Any] = {"times": None, "reading": []}


# Files


def parse_model_file(document: Any, arrays: list[np.ndarray], version: int) -> SavedEstimator:
    """``format.parse``, for a file of any version."""
    if version > 2:
        return format.parse(document, arrays)
    saved = (_parse_version_1 if version == 1 else _parse_version_2)(document, arrays)
    _unset_defaults(saved.spec.parameters, [saved.spec.name])
    return saved


def dataset_document(document: dict[str, Any], version: int) -> dict[str, Any]:
    """The document of a dataset file of any version, with the keys of the current one."""
    if version == 1:
        markers = _markers_in_metadata(document["metadata"])
        document = document | {"missing_values": markers, "ordered": [], "blank": []}
    return _NO_MEANINGS | document if version <= 2 else document


def _parse_version_2(document: Any, arrays: list[np.ndarray]) -> SavedEstimator:
    added = {
        "has_offset": False,
        "absent_is_missing": False,
        "output_scales": [],
        "mean_weights": {"array": len(arrays)},
    }
    model = _NO_MEANINGS | added | document["model"]
    saved = format.parse(document | {"model": model}, [*arrays, EMPTY])
    _move_n_models(saved.attributes)
    return saved


def _parse_version_1(document: Any, arrays: list[np.ndarray]) -> SavedEstimator:
    decoder = _Version1Decoder(arrays)
    spec = decoder.spec(document)
    attributes = decoder.values(document["fitted"])
    _upgrade_version_1(attributes)
    spec.parameters["missing_values"] = attributes.pop("missing_values")
    return SavedEstimator(spec, attributes.pop("_fitted_model"), attributes, is_complete=False)


class _Version1Decoder(format.Decoder):
    def value(self, value: Any) -> Any:
        if not (isinstance(value, dict) and value.keys() == {"model"}):
            return super().value(value)
        n_features, names, categories, n_classes, criterion, *trees = self.value(value["model"])
        schema = format.parse_columns(n_features, names, categories)
        return Model(schema, Trees(*trees), n_classes, criterion)


# Pickles


def upgrade_estimator(state: dict[str, Any], kind: type) -> None:
    """Bring the attributes of a pickled estimator up to date."""
    version = state.pop("_format_version", 2 if "missing_values" in state else 1)
    if version == 1:
        _upgrade_version_1(state)
    if version <= 2:
        _unset_defaults(state, [base.__name__ for base in kind.__mro__])
        _move_n_models(state)


def dataset_schema(schema: Schema, metadata: Any) -> Schema:
    """The schema of a pickled ``Dataset``, which in version 1 had no markers."""
    if "missing_values" in vars(schema):
        return schema
    return replace(schema, missing_values=_markers_in_metadata(metadata))


def upgrade_training_data(state: dict[str, Any], labels_class: type) -> None:
    """Up to version 2, a pickled ``Dataset`` held ``y``, and the weights that are not 0, apart."""
    if "_y" in state:
        y, weights = state.pop("_y"), state["weights"]
        if state["kept"] is not None:
            weights = np.zeros(len(y))
            weights[state["kept"]] = state["weights"]
        state["given"] = labels_class(y, weights)


class Draws(tuple[Any, ...]):
    """A ``SamplingRecord`` of version 1. It opens as the plain tuple that a model file gives."""

    def __new__(cls, *fields: Any) -> Any:
        return fields


sys.modules["gputree.estimators.draws"] = sys.modules[__name__]  # where pickles look for ``Draws``


# The steps that files and pickles share


def _unset_defaults(parameters: dict[str, Any], kinds: list[str]) -> None:
    """Up to version 2, these values meant "not set". ``kinds`` names the class and its bases."""
    is_quinlan = "ID3Classifier" in kinds or "C45Classifier" in kinds
    unset = {
        "max_bins": 65_535 if is_quinlan else 255,
        "negative_weights": "error",
        "tol": 1e-7,
        "tweedie_variance_power": 1.5,
    }
    for name, value in unset.items():
        if np.array_equal(parameters.get(name, ()), value):
            parameters[name] = None
    is_automatic = "AutoBoostingClassifier" in kinds or "AutoBoostingRegressor" in kinds
    if is_automatic and not parameters.get("keep_best"):
        parameters["keep_best"] = "auto"
    if isinstance(tree := parameters.get("estimator"), EstimatorSpec):
        _unset_defaults(tree.parameters, [tree.name])


def _move_n_models(state: dict[str, Any]) -> None:
    """Up to version 2, ``chosen_params_`` also held the number of boosters."""
    if "n_models" in state.get("chosen_params_", ()):
        state["chosen_params_"] = dict(state["chosen_params_"])
        state["n_models_"] = state["chosen_params_"].pop("n_models")


def _upgrade_version_1(state: dict[str, Any]) -> None:
    """In version 1, the baseline and the markers stood beside the model."""
    state["missing_values"] = None
    if "_fitted_draws" in state:
        state["_fitted_sampling"] = state.pop("_fitted_draws")
    if (model := state.get("_fitted_model")) is None:
        return
    if "_fitted_baseline" in state:
        model = replace(model, baseline=state.pop("_fitted_baseline"))
    if markers := _markers_in_metadata(state.get("metadata_")):
        model = model.with_schema(missing_values=markers)
        state["missing_values"] = list(markers)
    state["_fitted_model"] = model


def _markers_in_metadata(metadata: Any) -> Markers:
    """Version 1 kept the values of ``--missing`` only in the metadata of a model or dataset."""
    listed = metadata.get("missing") if isinstance(metadata, dict) else None
    is_from_flags = isinstance(listed, list) and all(isinstance(item, str) for item in listed)
    return as_markers(listed) if is_from_flags else ()
