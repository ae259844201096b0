"""Fast decision trees, forests and boosting: the same model, bit for bit, on CPU and CUDA."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gputree import metrics
    from gputree.comparison.compare import compare
    from gputree.data.dataset import Dataset
    from gputree.estimators._core.class_weights import balanced_weights
    from gputree.estimators._core.saving import load
    from gputree.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
    from gputree.estimators.auto import AutoBoostingClassifier, AutoBoostingRegressor
    from gputree.estimators.bagging import BaggingClassifier, BaggingRegressor
    from gputree.estimators.boosting import (
        HistGradientBoostingClassifier,
        HistGradientBoostingRegressor,
    )
    from gputree.estimators.cross_validation import cv
    from gputree.estimators.forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from gputree.estimators.gains import split_gains
    from gputree.estimators.quantile_forest import QuantileForestRegressor
    from gputree.estimators.quinlan import C45Classifier, ID3Classifier
    from gputree.estimators.ranking import HistGradientBoostingRanker
    from gputree.estimators.survival import HistGradientBoostingSurvival
    from gputree.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
    from gputree.export.text import export_text
    from gputree.importing import import_model

__version__ = "0.3.0"

# Each name is imported on first use, so that the command line starts at once.
_HOMES = {
    "AdaBoostClassifier": "estimators.adaboost",
    "AdaBoostRegressor": "estimators.adaboost",
    "AutoBoostingClassifier": "estimators.auto",
    "AutoBoostingRegressor": "estimators.auto",
    "BaggingClassifier": "estimators.bagging",
    "BaggingRegressor": "estimators.bagging",
    "C45Classifier": "estimators.quinlan",
    "Dataset": "data.dataset",
    "DecisionTreeClassifier": "estimators.tree",
    "DecisionTreeRegressor": "estimators.tree",
    "ExtraTreesClassifier": "estimators.forest",
    "ExtraTreesRegressor": "estimators.forest",
    "HistGradientBoostingClassifier": "estimators.boosting",
    "HistGradientBoostingRanker": "estimators.ranking",
    "HistGradientBoostingRegressor": "estimators.boosting",
    "HistGradientBoostingSurvival": "estimators.survival",
    "ID3Classifier": "estimators.quinlan",
    "QuantileForestRegressor": "estimators.quantile_forest",
    "RandomForestClassifier": "estimators.forest",
    "RandomForestRegressor": "estimators.forest",
    "balanced_weights": "estimators._core.class_weights",
    "compare": "comparison.compare",
    "cv": "estimators.cross_validation",
    "export_text": "export.text",
    "import_model": "importing",
    "load": "estimators._core.saving",
    "split_gains": "estimators.gains",
}
_MODULES = ("distributed", "export", "metrics", "plot")

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoBoostingClassifier",
    "AutoBoostingRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "C45Classifier",
    "Dataset",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRanker",
    "HistGradientBoostingRegressor",
    "HistGradientBoostingSurvival",
    "ID3Classifier",
    "QuantileForestRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "balanced_weights",
    "compare",
    "cv",
    "export_text",
    "import_model",
    "load",
    "metrics",
    "split_gains",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"gputree.{name}")
    if name in _HOMES:
        return getattr(import_module(f"gputree.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gputree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*_HOMES, *_MODULES, "__version__"})
