"""The document of a model file: its keys, and how values are written.

``docs/file-format.md`` has the rules. No key depends on the name of an attribute or a field.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels.layouts import Trees
from gputree.model import file
from gputree.model.checks import require
from gputree.model.model import Aggregation, Link, Model
from gputree.model.schema import Categories, Reading, Schema, Time

# The errors that a document with a valid checksum and the wrong content can cause.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

# The keys under "training", and the estimator's attribute that each one holds.
TRAINING_KEYS = {
    "device": "device_",
    "metadata": "metadata_",
    "seed": "_fitted_seed",
    "sampling": "_fitted_sampling",
    "out_of_bag_score": "oob_score_",
    "out_of_bag_probabilities": "oob_decision_function_",
    "out_of_bag_predictions": "oob_prediction_",
    "round_weights": "estimator_weights_",
    "round_errors": "estimator_errors_",
    "early_stopping": "do_early_stopping_",
    "train_scores": "train_score_",
    "validation_scores": "validation_score_",
    "history": "_fitted_history",
    "chosen_parameters": "chosen_params_",
    "n_models": "n_models_",
    "leaf_targets": "_fitted_leaf_targets",
}
_TREE_KEYS = ("starts", "nodes", "leaf_weights", "leaf_rows", "sets", "fractions")


class EstimatorSpec(NamedTuple):
    """An unfitted estimator: the name of a public class, and its parameters."""

    name: str
    parameters: dict[str, Any]
    subclass: str | None = None  # the name of the user's own class, if it was one


class SavedEstimator(NamedTuple):
    spec: EstimatorSpec
    model: Model
    attributes: dict[str, Any]  # the other fitted attributes, by their names in Python
    is_complete: bool = True  # If not, only the estimator knows the model's link and classes.


def write(path: file.StrPath, saved: SavedEstimator) -> None:
    encoder = _Encoder()
    document = encoder.spec(saved.spec)
    document["model"] = encoder.values(_model_document(saved.model))
    own = {name: encoder.value(value, name) for name, value in sorted(saved.attributes.items())}
    document["training"] = {k: own.pop(name) for k, name in TRAINING_KEYS.items() if name in own}
    if "_fitted_path" in own:
        document["path"] = own.pop("_fitted_path")
    document["user_attributes"] = own
    file.write(path, document, encoder.arrays)


def parse(document: Any, arrays: list[np.ndarray]) -> SavedEstimator:
    """What ``file.read`` gave, not yet checked. ``migrations.py`` reads earlier versions."""
    decoder = Decoder(arrays)
    spec = decoder.spec(document)
    model = _parse_model(decoder.values(document["model"]))
    training = {TRAINING_KEYS[k]: v for k, v in decoder.values(document["training"]).items()}
    if "path" in document:
        training["_fitted_path"] = decoder.value(document["path"])
    return SavedEstimator(spec, model, decoder.values(document["user_attributes"]) | training)


def _model_document(model: Model) -> dict[str, Any]:
    return {
        "n_features": model.schema.n_features,
        "feature_names": model.schema.names,
        "categories": dict(model.schema.categories),
        "missing_values": model.schema.missing_values,
        "ordered": model.schema.ordered,
        "blank": model.schema.blank,
        "with_missing": model.schema.with_missing,
        "with_close_values": model.schema.with_close_values,
        **meanings_document(model.schema),
        "has_offset": model.schema.has_offset,
        "absent_is_missing": model.schema.absent_is_missing,
        "classes": model.classes,
        "n_outputs": model.n_outputs,
        "leaf_classes": model.n_classes,
        "criterion": model.criterion,
        "aggregation": model.aggregation.value,
        "link": model.link.value,
        "baseline": model.baseline,
        "tree_weights": model.tree_weights,
        "output_scales": model.output_scales,
        "mean_weights": model.mean_weights,
        **dict(zip(_TREE_KEYS, model.trees, strict=True)),
    }


def _parse_model(document: dict[str, Any]) -> Model:
    columns = (document[key] for key in ("n_features", "feature_names", "categories"))
    return Model(
        schema=replace(
            parse_columns(*columns),
            missing_values=tuple(document["missing_values"]),
            ordered=tuple(document["ordered"]),
            blank=tuple(document["blank"]),
            with_missing=document["with_missing"],
            with_close_values=document["with_close_values"],
            has_offset=document["has_offset"],
            absent_is_missing=document["absent_is_missing"],
            **parse_meanings(document),
        ),
        trees=Trees(*(document[key] for key in _TREE_KEYS)),
        n_classes=document["leaf_classes"],
        criterion=document["criterion"],
        classes=document["classes"],
        aggregation=Aggregation(document["aggregation"]),
        link=Link(document["link"]),
        baseline=document["baseline"],
        tree_weights=document["tree_weights"],
        n_outputs=document["n_outputs"],
        output_scales=tuple(document["output_scales"]),
        mean_weights=document["mean_weights"],
    )


def meanings_document(schema: Schema) -> dict[str, Any]:
    """The keys that say what the columns meant, as plain JSON. A dataset file has them too."""
    times = None if schema.times is None else [[j, *time] for j, time in schema.times.items()]
    return {"times": times, "reading": [list(pair) for pair in schema.reading._asdict().items()]}


def parse_meanings(document: dict[str, Any]) -> dict[str, Any]:
    """The fields of ``Schema`` for those keys."""
    times = document["times"]
    reading = Reading(**dict(document["reading"]))
    notations = tuple((name, notation) for name, notation in reading.notations)
    return {
        "times": None if times is None else {j: Time(kind, zone) for j, kind, zone in times},
        "reading": reading._replace(literal=tuple(reading.literal), notations=notations),
    }


def parse_columns(n_features: int, names: Any, categories: Any) -> Schema:
    known = {j: Categories(*map(tuple, pair)) for j, pair in categories.items()}
    return Schema(n_features, None if names is None else tuple(names), known)


# Values


class _Encoder:
    """Scalars and lists are JSON's own. Any other value is an object whose one key is its kind."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def spec(self, spec: EstimatorSpec) -> dict[str, Any]:
        subclass = {} if spec.subclass is None else {"subclass": spec.subclass}
        return {"class": spec.name, **subclass, "parameters": self.values(spec.parameters)}

    def values(self, by_name: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value, name) for name, value in by_name.items()}

    def value(self, value: Any, name: str) -> Any:
        def each(items: Any) -> list[Any]:
            return [self.value(item, name) for item in items]

        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OT" and value.ndim == 1:
                return {"objects": each(value.tolist())}
            self.arrays.append(value.astype(value.dtype.newbyteorder("<"), copy=False))
            return {"array": len(self.arrays) - 1}
        if isinstance(value, EstimatorSpec):
            return {"estimator": self.spec(value)}
        if isinstance(value, np.random.RandomState):
            return {"random_state": each(value.get_state())}
        if isinstance(value, dict):
            return {"dict": [each(pair) for pair in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": each(value)}
        if isinstance(value, set | frozenset):  # Sorted, so that every process writes one file.
            return each(sorted(value, key=repr))
        is_flat = getattr(value, "ndim", 1) == 1 and not isinstance(value, bytes)
        if isinstance(value, Collection) and is_flat:
            return each(value)
        raise TypeError(
            f"{name} holds a {type(value).__name__}, and a model file holds only data. Set {name} "
            "to a plain value before saving, or pickle the estimator."
        )


class Decoder:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self._unused = dict(enumerate(arrays))

    def spec(self, document: Any) -> EstimatorSpec:
        parameters = self.values(document["parameters"])
        return EstimatorSpec(document["class"], parameters, document.get("subclass"))

    def values(self, by_name: dict[str, Any]) -> dict[str, Any]:
        return {name: self.value(value) for name, value in by_name.items()}

    def value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        [(kind, content)] = value.items()
        if kind == "estimator":
            return self.spec(content)
        content = self.value(content)
        if kind == "array":  # Each is used once, so the file's size bounds the work of checking.
            require(content in self._unused, "an array is missing, or is used twice")
            return self._unused.pop(content)
        require(isinstance(content, list), f"a {kind!r} that is not a list")
        if kind == "objects":
            return np.fromiter(content, object, len(content))
        if kind == "random_state":
            name, words, position, *rest = content
            require(0 <= position <= len(words) == 624, "an impossible random_state")
            state = np.random.RandomState()
            state.set_state((name, words, position, *rest))
            return state
        return {"dict": dict, "tuple": tuple}[kind](content)
