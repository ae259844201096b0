"""Reading a fitted forest or booster of scikit-learn."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier

from gputree.data.tables.columns import is_missing
from gputree.importing._peer import (
    CUSTOM,
    MANY_CLASSES,
    TWO_CLASSES,
    Objective,
    PeerModel,
    cannot_import,
    read_baseline,
    read_trees,
    treelite_for,
)
from gputree.model.model import Link

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_CLASSIC = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
KINDS = _FORESTS + _CLASSIC + _HISTOGRAM
# A tree of gputree under the absolute error also holds the medians of its splits, which these lack.
_CRITERIA = {
    "log_loss": "entropy",
    "friedman_mse": "squared_error",
    "absolute_error": "squared_error",
}


def from_object(source: Any) -> PeerModel:
    if isinstance(source, _HISTOGRAM):
        return _histogram_booster(source)
    shown = copy.copy(source)
    shown.n_estimators = len(source.estimators_)  # Treelite reads so many, even if it stopped.
    if isinstance(source, _FORESTS):
        forest = next(kind.__name__ for kind in _FORESTS if isinstance(source, kind))
        criterion = _CRITERIA.get(source.criterion, source.criterion)
        return replace(_parse(shown, Objective(criterion)), forest=forest)
    if source.init not in (None, "zero"):
        raise cannot_import(f"a booster that starts from another model, init={source.init!r:.80}")
    model = _parse(shown, _objective(source, getattr(source, "alpha", None)))
    model.baseline = model.baseline[: source.n_trees_per_iteration_]
    if source.loss == "exponential":  # Its raw scores are half the log odds.
        model.trees = [tree.scaled(2.0) for tree in model.trees]
        model.baseline *= 2.0
    return model


def _histogram_booster(source: Any) -> PeerModel:
    """Its trees see the categorical columns first, as codes. Treelite is given only that part."""
    shown = copy.copy(source)
    shown._preprocessor = None
    model = _parse(shown, _objective(source, getattr(source, "quantile", None)))
    if source.is_categorical_ is not None:
        features = np.argsort(~source.is_categorical_, kind="stable")
        model.trees = [replace(t, feature=np.append(features, -1)[t.feature]) for t in model.trees]
        encoder = source._preprocessor.named_transformers_["encoder"]
        for j, values in zip(features.tolist(), encoder.categories_, strict=False):
            model.categories[j] = {c: v for c, v in enumerate(values.tolist()) if not is_missing(v)}
    return model


def _objective(booster: Any, quantile: float | None) -> Objective:
    if not isinstance(booster.loss, str):
        raise cannot_import(f"a booster whose loss is an object, {type(booster.loss).__name__}")
    if is_classifier(booster):
        objective = MANY_CLASSES if len(booster.classes_) > 2 else TWO_CLASSES
        return objective if booster.loss == "log_loss" else objective._replace(loss=CUSTOM)
    link = Link.EXP if booster.loss in ("poisson", "gamma") else Link.IDENTITY
    options = {"quantile": float(quantile or 0)} if booster.loss == "quantile" else {}
    return Objective(booster.loss, link, options=options)


def _parse(source: Any, objective: Objective) -> PeerModel:
    with treelite_for("scikit-learn") as treelite:
        parsed = treelite.sklearn.import_model(source)
    trees = read_trees(parsed, is_float32=not isinstance(source, _HISTOGRAM))
    names = tuple(getattr(source, "feature_names_in_", ())) or None
    return PeerModel(
        "scikit-learn", trees, source.n_features_in_, names, objective, read_baseline(parsed)
    )
