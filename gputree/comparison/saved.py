"""A model that is trained already, as a contestant. It only predicts each fold's test rows."""

import copy
import os
import pickle
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor

import gputree
from gputree.comparison.contestants import OURS, Contestant
from gputree.comparison.problem import Problem
from gputree.comparison.runner import Facts
from gputree.comparison.timer import timed
from gputree.comparison.trial import Split, Trial, take
from gputree.estimators._core.estimator import Estimator
from gputree.model.file import is_container

_CHECKED_ROWS = 1000
_LISTED_CLASSES = 6


class Saved(NamedTuple):
    """A model, with the table as that model reads it."""

    model: Any
    X: Any
    y: np.ndarray | None = None  # if the model spells the classes otherwise than the user's y does


def open_model(source: Any) -> Any:
    """One of gputree's estimators, from its own file, or from a peer's file or model."""
    if isinstance(source, str | os.PathLike):
        return gputree.load(source) if is_container(Path(source)) else gputree.import_model(source)
    return source if isinstance(source, Estimator) else gputree.import_model(source)


def open_models(models: Any, X: Any) -> dict[str, Saved]:
    if not isinstance(models, Mapping):
        sources = list(models) if isinstance(models, list | tuple) else [models]
        names = [str(s) if isinstance(s, str | os.PathLike) else type(s).__name__ for s in sources]
        if len(set(names)) < len(names):
            raise ValueError("Two of the models have one name. Pass a dict, as {name: model}.")
        models = dict(zip(names, sources, strict=True))
    return {
        str(name): source if isinstance(source, Saved) else Saved(open_model(source), X)
        for name, source in models.items()
    }


class SavedTrial(Trial):
    def __init__(
        self, name: str, saved: Saved, problem: Problem, threads: int, device: str
    ) -> None:
        """Refuse a model that cannot predict this target, before any library has been trained."""
        super().__init__(Contestant(OURS), problem.metrics, threads, device)
        self.steps = ("predict", "save")
        self.model = copy.copy(saved.model)
        try:
            self._columns = _columns_of_classes(saved, problem)
            pickle.dumps(self.model)  # as it must be, to reach its process
        except (ValueError, TypeError, AttributeError, pickle.PicklingError) as error:
            raise ValueError(f"The model {name} cannot be compared. {error}") from error

    def load(self, split: Split) -> Facts:
        self.test = split[1]
        return {}

    def warm_up(self) -> Facts:
        self.model.set_params(device=self.device, n_jobs=self.threads)
        timing = timed(lambda: self._predict(self.test.X), cold=True)
        facts = {"warm-up seconds": timing.median, "compile seconds": timing.compiling}
        return facts | {"device": self.device}

    def _predict(self, X: Any) -> Any:
        predicted = super()._predict(X)
        return predicted if self._columns is None else predicted[:, self._columns]


def split_for(saved: Saved, problem: Problem, fold: int) -> Split:
    test = problem.folds[fold][1]
    labels = replace(problem.rows, X=problem.positions).take(test)
    rows = replace(labels, X=take(saved.X, labels.X))
    return rows, rows


def _columns_of_classes(saved: Saved, problem: Problem) -> list[int] | None:
    """For each class of the problem, its column among the model's probabilities."""
    model = saved.model
    if not (is_classifier(model) or is_regressor(model)):
        raise ValueError("Its scores only order the rows, and are no estimate of the target.")
    if model.predict(take(saved.X, problem.positions[:_CHECKED_ROWS])).ndim != 1:
        raise ValueError("It predicts several values for each row, and compare takes one.")
    if is_classifier(model) == (problem.classes is None):
        own, other = ("classes", "numbers") if is_classifier(model) else ("numbers", "classes")
        raise ValueError(f"It predicts {own}, but the target is taken for {other}. Set the task.")
    if problem.classes is None:
        return None
    firsts = problem.positions[np.unique(problem.rows.y, return_index=True)[1]]
    classes = (problem.classes if saved.y is None else saved.y[firsts]).tolist()
    known = model.classes_.tolist()
    if unknown := [label for label in classes if label not in known]:
        listed = ", ".join(map(repr, known[:_LISTED_CLASSES]))
        raise ValueError(
            f"The target holds {unknown[0]!r}, but the model's classes are {listed}"
            f"{', ...' * (len(known) > _LISTED_CLASSES)}. Write the target as in training, or "
            "import the model with its classes."
        )
    return [known.index(label) for label in classes]
