"""The evaluation sets of a booster, and scikit-learn's scorers on them."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from gputree.data.dataset import Dataset
from gputree.data.labels.device_y import on_host
from gputree.data.labels.record import Labels, check_labels
from gputree.data.labels.targets import check_n_outputs, check_offset
from gputree.data.labels.weights import check_weights
from gputree.data.shard import among_all
from gputree.ensemble.context import FitContext
from gputree.ensemble.evaluation import EvalSet, Scorer
from gputree.ensemble.folds import Fold
from gputree.ensemble.metrics import METRICS, Metric, find_metric
from gputree.estimators._core.class_weights import class_factors, weights_times
from gputree.kernels import devices
from gputree.kernels.layouts import Array, Trees
from gputree.model.model import Model
from gputree.model.trees import NO_TREES, TreeBuffer
from gputree.prediction.inputs import open_input
from gputree.prediction.outputs import OutputTransform

# A sample of this size gives ``train_score_`` when early stopping does not use it.
_TRAINING_ROWS = 10_000


ValidationRows = tuple[Any, Labels]  # X and its labels, as the user passed them


def named_sets(eval_set: Any, X_val: Any, single: Labels) -> dict[str, ValidationRows]:
    """The sets of ``fit``'s ``eval_set``, followed by ``X_val`` and its companions."""
    if (X_val is None and single.present()) or (X_val is not None and single.y is None):
        raise ValueError(
            "X_val and y_val go together, and the other arguments that end in _val need both."
        )
    if not isinstance(eval_set, Mapping):
        eval_set = {f"validation_{i}": rows for i, rows in enumerate(eval_set or ())}
    sets = {}
    for name, rows in eval_set.items():
        if isinstance(rows, Dataset):
            sets[str(name)] = rows, rows._binned.given_on_host
            continue
        if not isinstance(rows, tuple | list) or not 2 <= len(rows) <= 5:
            raise ValueError(
                f"The set {name!r} of eval_set is not a tuple (X, y), which sample_weight, offset "
                "and groups may follow. Pass a list or a dict of such tuples."
            )
        sets[str(name)] = rows[0], Labels(*rows[1:])
    if X_val is not None and "validation" in sets:
        raise ValueError("X_val has the name 'validation'. Give the set in eval_set another name.")
    return sets if X_val is None else {**sets, "validation": (X_val, single)}


def suffix_of(name: str) -> str:
    """What ends the names of a validation set's arguments in messages."""
    return "_val" if name == "validation" else f" of {name}"


def named_metrics(scoring: Any) -> dict[str, Any]:
    """The metrics of ``scoring``, in order. Each is "loss", or what ``check_scoring`` takes."""
    if isinstance(scoring, Mapping):
        return dict(scoring)
    listed = scoring if isinstance(scoring, list | tuple) else [scoring]
    names = [m if isinstance(m, str) else getattr(m, "__name__", "score") for m in listed]
    return {
        f"{name}_{i}" if name in names[:i] else name: metric
        for i, (name, metric) in enumerate(zip(names, listed, strict=True))
    }


def check_metrics(scoring: Any) -> None:
    names = list(named_metrics(scoring).values())
    if not names:
        raise ValueError("scoring is empty. Name at least one metric, such as 'loss'.")
    for name in (name for name in names if isinstance(name, str) and name != "loss"):
        if not find_metric(name) and not _is_scikit_learns(name):
            raise ValueError(
                f"scoring={name!r} is unknown. Use 'loss', one of the built-in metrics "
                f"{[*METRICS, 'ndcg@10']}, or any other of sklearn.metrics.get_scorer_names()."
            )


def _is_scikit_learns(name: str) -> bool:
    from sklearn.metrics import get_scorer_names

    return name in get_scorer_names()


def has_callable(scoring: Any) -> bool:
    return any(map(callable, named_metrics(scoring).values()))


def collects_rows(scoring: Any) -> bool:
    """Whether a metric is not built in, so that it needs all of a set's rows in one process."""
    return any(m != "loss" and not find_metric(m) for m in named_metrics(scoring).values())


def scores_queries(booster: Any) -> bool:
    names = map(str, named_metrics(booster.scoring).values())
    return booster._needs_groups or any(name.startswith("ndcg") for name in names)


def _as_scorer(metric: Metric) -> Scorer:
    return lambda buffer, raw_scores: metric(raw_scores)


def _whole_queries(training: Labels, first_row: Array, step: int, skipped: Array) -> Array:
    """The rows of one query in every ``step``, among them that of the ``first_row``.

    That array is empty on the workers that do not hold the row.
    """
    first_query = training.communicator.total(int(training.group[first_row].sum()))
    is_chosen = (training.group - first_query) % step == 0
    is_chosen[skipped] = False
    return np.flatnonzero(is_chosen)


class KnownScores(NamedTuple):
    """Stands in for the ``PredictInput`` of a table whose raw scores the fit already has."""

    model: Model
    X: Any
    raw_scores: np.ndarray

    def predict(self, transform: OutputTransform) -> np.ndarray:
        return transform(self.model, devices.cpu(1), self.raw_scores.copy())


class EvalSets:
    """``booster`` is the estimator that is being fitted, and ``X`` is the user's training table."""

    def __init__(self, booster: Any, context: FitContext, baseline: np.ndarray, X: Any) -> None:
        self._booster = booster
        self._context = context
        self._baseline = baseline
        self._X = X

    def build(
        self, training: Labels, fold: Fold | None, given: Mapping[str, ValidationRows]
    ) -> dict[str, EvalSet]:
        """The training rows, and then any held-out rows or ``given`` validation tables."""
        backend = self._context.backend
        skipped = backend.empty((0,), np.int64) if fold is None else np.flatnonzero(fold.untrained)
        rows = self._scored_training_rows(training, skipped, fold is not None or bool(given))
        eval_sets = {"train": self._of_rows(rows, training)}
        if fold is not None:
            held_rows = skipped if fold.trained is None else np.flatnonzero(fold.held)
            eval_sets["validation"] = self._of_rows(held_rows, training)
        for name, (X, labels) in given.items():
            if training.offset is not None and labels.offset is None:
                raise ValueError(
                    f"The fit has an offset, but the set {name!r} has none. Pass offset_val, or a "
                    "fourth element in its tuple of eval_set."
                )
            eval_sets[name] = self._of_table(X, labels, suffix_of(name))
        return eval_sets

    def _scored_training_rows(self, training: Labels, skipped: Array, may_sample: bool) -> Array:
        trained = training.shard.drop(skipped)
        n_trained = trained.total(n_own := len(training) - len(skipped))

        def positions(among_trained: np.ndarray) -> Array:
            return among_all(self._context.backend.upload(among_trained), skipped)

        if not may_sample or n_trained <= _TRAINING_ROWS:
            return positions(np.arange(n_own))
        sample = np.arange(_TRAINING_ROWS) * n_trained // _TRAINING_ROWS
        if training.group is None or not scores_queries(self._booster):
            return positions(trained.locate(sample)[1])
        first_row = positions(trained.locate(sample[:1])[1])
        return _whole_queries(training, first_row, n_trained // _TRAINING_ROWS, skipped)

    def _of_rows(self, rows: Array, training: Labels) -> EvalSet:
        data = self._context.data
        labels = replace(training, offset=None).take(rows)  # Their raw scores hold the offset.

        @cache
        def on_the_host() -> tuple[Any, np.ndarray]:
            positions = devices.to_host(rows)
            users_rows = positions if data.kept is None else data.kept[positions]
            is_read = has_callable(self._booster.scoring)
            X = _safe_indexing(self._X, users_rows) if is_read else None
            return X, data.all_y[users_rows]

        return EvalSet(rows, labels, self._scorers(labels, on_the_host))

    def _of_table(self, X: Any, given: Labels, suffix: str) -> EvalSet:
        booster = self._booster
        shard = given.shard
        with shard.checking():
            table = open_input(self._context.data.schema, X, type(booster).__name__)
        if not shard.total(n_rows := table.n_rows):
            raise ValueError(f"X{suffix} has no rows. Give it some, or leave it out.")
        backend = self._context.backend
        policy = booster._setting("negative_weights")
        checked = check_labels(given, X, n_rows, backend, policy, suffix=suffix)
        y, weights = checked.y, checked.weight
        if not self._context.data.is_one_target:
            check_n_outputs(y, self._context.data.n_outputs, f"y{suffix}")
        with shard.checking():
            offset = check_offset(checked.offset, n_rows, len(self._baseline), f"offset{suffix}")
        targets = booster._encode(backend, y, f"y{suffix}", shard)
        if (class_weight := getattr(booster, "class_weight", None)) is not None:
            labels = backend.read(targets).astype(np.intp)
            factors = class_factors(class_weight, self._context.data, labels=labels)
            weights = weights_times(weights, factors, shard.communicator)
            weights = check_weights(weights, n_rows, f"class_weight of y{suffix}", "keep", shard)
        others = replace(checked, y=None, weight=weights, offset=offset).map(backend.upload)
        encoded = replace(others, y=targets)
        return EvalSet(table, encoded, self._scorers(encoded, lambda: (X, on_host(y))))

    def _scorers(
        self, labels: Labels, on_the_host: Callable[[], tuple[Any, np.ndarray]]
    ) -> dict[str, Scorer | None]:
        """``on_the_host`` gives the set's X and y as the user has them, for scikit-learn."""
        scorers: dict[str, Scorer | None] = {}
        for name, metric in named_metrics(self._booster.scoring).items():
            if metric == "loss":
                own = self._booster._loss_metric(self._context.backend, labels)
                scorers[name] = own and _as_scorer(own)
            elif scorer := self._built_in(metric, labels):
                scorers[name] = scorer
            else:
                scorers[name] = self._of_scikit_learn(metric, labels, *on_the_host())
        return scorers

    def _built_in(self, name: Any, labels: Labels) -> Scorer | None:
        if not (make_metric := find_metric(name)):
            return None
        model = self._with_trees(NO_TREES)._model
        if metric := make_metric(model, self._context.backend, labels):
            return _as_scorer(metric)
        if not (_is_scikit_learns(name) and is_classifier(self._booster)):
            raise ValueError(
                f"scoring={name!r} cannot judge this {type(self._booster).__name__}. Use 'loss', "
                "or a metric for its kind of y."
            )
        return None

    def _with_trees(self, trees: Trees) -> Any:
        so_far = copy.copy(self._booster)
        so_far._keep(self._context, trees, so_far._loss_name, baseline=self._baseline)
        return so_far

    def _of_scikit_learn(self, metric: Any, labels: Labels, X: Any, y: np.ndarray) -> Scorer:
        """Such a scorer takes all of a set's rows at once, so the first worker collects them."""
        from sklearn.metrics import check_scoring

        collect, communicator = labels.shard.collect, labels.communicator
        groups = labels.group if self._booster._needs_groups else None
        others = Labels(None, labels.weight, group=groups).map(devices.to_host).map(collect)
        y = collect(y)
        # A named scorer only passes X on to the estimator, so any array of that length will do.
        X = X if callable(metric) else np.empty((len(y), 0))

        def score(buffer: TreeBuffer, raw_scores: Array) -> float:
            raw_scores = collect(self._context.backend.read(raw_scores))
            if communicator.rank:
                return communicator.gather(None)[0]
            # Only a callable could predict on another table, and so need a copy of the trees.
            needs_trees = callable(metric) and len(buffer)
            so_far = self._with_trees(buffer.snapshot() if needs_trees else NO_TREES)
            so_far._known_scores = KnownScores(so_far._model, X, raw_scores)
            value = check_scoring(so_far, metric)(so_far, X, y, **others.arguments())
            return communicator.gather(float(value))[0]

        return score
